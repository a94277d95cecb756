"""Lists of places in a picture, so that a step can visit the few that need it."""

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.lanes import bits, load_inside, lowest_bit

Places = NDArray[np.uint32]
"""Indices into a row, or into a flattened picture."""


@inner
def list_bits(word: np.uint64, first: int, out: Places, count: int) -> int:
    """Append the places of the ones in `word`, which starts at `first`. Returns the new count."""
    while word:
        out[np.uint64(count)] = first + lowest_bit(word)
        count, word = count + 1, word & (word - np.uint64(1))
    return count


@kernel
def listed(flags: Bytes) -> Places:
    """The places where a contiguous picture is not zero."""
    flat, out, count = flags.ravel(), np.empty(flags.size, np.uint32), 0
    for first in range(0, flat.size, 64):
        count = list_bits(bits(load_inside(flat, first, 64) > 0), first, out, count)
    return out[:count]


@inner
def first_bits(count: int) -> np.uint64:
    """A word with `count` ones, from 1 to all that fit."""
    return ~np.uint64(0) >> np.uint64(max(64 - count, 0))
