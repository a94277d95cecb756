"""What is stored about each mask: how much foreground it has, and where."""

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Flags, Indices
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.lanes import bits, count_bits, load_inside


def count_and_box(labels: Flags) -> tuple[Indices, Indices]:
    """Each frame's number of set pixels, and the x, y, width and height of the box around them."""
    out = np.zeros((len(labels), 5), np.int64)
    _count_and_box(np.require(labels.view(np.uint8), requirements=["C", "W"]), out)
    return out[:, 0], out[:, 1:]


@inner
def _is_set(words: NDArray[np.uint64], place: int) -> bool:
    return words[place // 64] >> np.uint64(place % 64) & np.uint64(1) > 0


@kernel
def _count_and_box(labels: Bytes, out: Indices) -> None:
    count, height, width = labels.shape
    columns = np.empty(-(-width // 64), np.uint64)
    for time in range(count):
        columns[:] = 0
        top = bottom = 0
        for y in range(height):
            total = 0
            for strip in range(columns.size):
                word = bits(load_inside(labels, (time, y, 64 * strip), 64) > 0)
                total, columns[strip] = total + count_bits(word), columns[strip] | word
            if total:
                top, bottom = top if bottom else y, y + 1
                out[time, 0] += total
        if bottom:
            left, right = 0, width
            while not _is_set(columns, left):
                left += 1
            while not _is_set(columns, right - 1):
                right -= 1
            out[time, 1], out[time, 2] = left, top
            out[time, 3], out[time, 4] = right - left, bottom - top
