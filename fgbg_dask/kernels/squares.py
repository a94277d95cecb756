"""Operations over the square about each element of small pictures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Indices
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.lanes import Lanes, load, load_inside, store_inside, where

OPERATIONS = np.add, np.maximum, np.minimum
ADD, MAXIMUM = map(OPERATIONS.index, (np.add, np.maximum))
LANES = 32
PLACES = np.arange(LANES, dtype=np.int32)


@inner
def _combined(a: Lanes, b: Lanes, operation: int) -> Lanes:
    return a + b if operation == ADD else max(a, b) if operation == MAXIMUM else min(a, b)


@inner
def _combine_squares(
    picture: NDArray[Any], shifts: Indices, operation: int, columns: NDArray[Any], out: NDArray[Any]
) -> None:
    """Combine each element with those at `shifts`, in order: down into `columns` and then along."""
    height, width = picture.shape
    for y in range(height):
        for x in range(0, width, LANES):
            result = load_inside(picture, (y, x), LANES)
            for shift in shifts:
                if 0 <= y + shift < height:
                    other = load_inside(picture, (y + shift, x), LANES)
                    result = _combined(result, other, operation)
            store_inside(columns, (y, x), result)
    for y in range(height):
        for x in range(0, width, LANES):
            result = load_inside(columns, (y, x), LANES)
            for shift in shifts:
                other = load_inside(columns, (y, x + shift), LANES)
                if operation != ADD:  # to a sum, the zeros beyond the edge do no harm
                    places = load(PLACES, 0, LANES) + (x + shift)
                    other = where((places >= 0) & (places < width), other, result)
                result = _combined(result, other, operation)
            store_inside(out, (y, x), result)


@kernel
def _around(pictures: NDArray[Any], shifts: Indices, operation: int) -> NDArray[Any]:
    out, columns = np.empty_like(pictures), np.empty(pictures.shape[1:], pictures.dtype)
    for i in range(len(pictures)):
        _combine_squares(pictures[i], shifts, operation, columns, out[i])
    return out


def around(values: NDArray[Any], radius: int, combine: np.ufunc) -> NDArray[Any]:
    """`combine` over the square about each element of the last two axes, clipped at the edges."""
    pictures = np.ascontiguousarray(values.view(np.uint8) if values.dtype == bool else values)
    shifts = np.array(sorted(range(radius, -radius - 1, -1), key=abs)[1:], np.int64)
    out = _around(pictures.reshape(-1, *values.shape[-2:]), shifts, OPERATIONS.index(combine))
    return out.reshape(values.shape).view(values.dtype)


def grow(values: NDArray[Any], radius: int) -> NDArray[Any]:
    return around(values, radius, np.maximum)


def shrink(values: NDArray[Any], radius: int) -> NDArray[Any]:
    return around(values, radius, np.minimum)


def blur(values: NDArray[Any], radius: int) -> NDArray[np.float32]:
    counts = around(np.ones(values.shape[-2:], np.float32), radius, np.add)
    return around(values.astype(np.float32), radius, np.add) / counts
