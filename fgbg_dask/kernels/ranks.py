"""The value of a given rank in each column, found a bit at a time, which needs no sorting."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.lanes import Lanes, cast, fill, load, load_inside, store, store_inside, where

COLUMNS = 256  # at a time: several registers, so that no sum waits for the one before


@inner
def ranked(rows: NDArray[Any], ranks: Lanes) -> Lanes:
    """For up to 255 flattened `rows` of `COLUMNS` unsigned numbers. Ranks count from 0."""
    found = load(rows, 0, COLUMNS) * 0
    for shift in range(8 * rows.itemsize - 1, -1, -1):
        trial, below = found | 1 << shift, ranks * 0
        for at in range(0, rows.size, COLUMNS):
            below += cast(load(rows, at, COLUMNS) < trial, np.uint8)
        found = where(below <= ranks, trial, found)
    return found


@kernel
def _of_rank(values: NDArray[np.uint16], rank: int) -> NDArray[np.uint16]:
    count, size = values.shape
    rows, out = np.empty(count * COLUMNS, np.uint16), np.empty(size, np.uint16)
    for i in range(0, size, COLUMNS):
        for row in range(count):
            store(rows, row * COLUMNS, load_inside(values, (row, i), COLUMNS))
        store_inside(out, i, ranked(rows, fill(np.uint8(rank), COLUMNS)))
    return out


def of_rank(values: NDArray[np.int16], rank: int) -> NDArray[np.int16]:
    """As `np.sort(values, axis=0)[rank]`, for values that are not negative."""
    flat = np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint16)
    return _of_rank(flat, rank).view(np.int16).reshape(values.shape[1:])
