"""Operations over the square about each element of small pictures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def around(values: NDArray[Any], radius: int, combine: np.ufunc) -> NDArray[Any]:
    """`combine` over the square about each element of the last two axes, clipped at the edges."""
    for axis in (-2, -1):
        source, values = values.swapaxes(axis, -1), values.copy()
        out = values.swapaxes(axis, -1)
        for shift in range(1, radius + 1):
            combine(out[..., :-shift], source[..., shift:], out=out[..., :-shift])
            combine(out[..., shift:], source[..., :-shift], out=out[..., shift:])
    return values


def grow(values: NDArray[Any], radius: int) -> NDArray[Any]:
    return around(values, radius, np.maximum)


def shrink(values: NDArray[Any], radius: int) -> NDArray[Any]:
    return around(values, radius, np.minimum)


def blur(values: NDArray[Any], radius: int) -> NDArray[np.float32]:
    counts = around(np.ones(values.shape[-2:], np.float32), radius, np.add)
    return around(values.astype(np.float32), radius, np.add) / counts
