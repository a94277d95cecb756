"""What is stored about each mask: how much foreground it has, and where."""

import numpy as np

from fgbg_dask.frames import Bytes, Flags, Indices
from fgbg_dask.kernels.compile import kernel


def count_and_box(labels: Flags) -> tuple[Indices, Indices]:
    """Each frame's number of set pixels, and the x, y, width and height of the box around them."""
    out = np.zeros((len(labels), 5), np.int64)
    _count_and_box(np.require(labels.view(np.uint8), requirements=["C", "W"]), out)
    return out[:, 0], out[:, 1:]


@kernel
def _count_and_box(labels: Bytes, out: Indices) -> None:
    count, height, width = labels.shape
    columns = np.empty(width, np.uint8)
    for time in range(count):
        columns[:] = 0
        top = bottom = 0
        for y in range(height):
            row, total = labels[time, y], np.int32(0)
            for x in range(width):
                total = np.int32(total + row[x])
                columns[x] |= row[x]
            if total:
                top, bottom = top if bottom else y, y + 1
                out[time, 0] += total
        if bottom:
            left, right = 0, width
            while not columns[left]:
                left += 1
            while not columns[right - 1]:
                right -= 1
            out[time, 1], out[time, 2] = left, top
            out[time, 3], out[time, 4] = right - left, bottom - top
