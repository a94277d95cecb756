"""Row operations that several kernels share, written so that they vectorise."""

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.compile import inner


@inner
def any_set(row: Bytes) -> bool:
    seen = np.uint8(0)
    for x in range(row.size):
        seen = np.uint8(seen | row[x])
    return bool(seen)


@inner
def list_set(flags: Bytes, words: NDArray[np.uint64], found: NDArray[np.uint32]) -> np.int64:
    """Write the places of the ones in a row of flags to `found`, and return how many there are."""
    count = np.uint64(0)
    for word in range(words.size):
        if words[word]:
            for byte in range(8):
                found[count] = 8 * word + byte
                count += flags[np.uint64(8 * word + byte)]
    return np.int64(count)


@inner
def slide_down(labels: Bytes, busy: Bytes, y: int, radius: int, columns: Bytes) -> bool:
    """Make `columns` the column sums of the rows within `radius` of y, given those of y - 1.

    `columns` has `radius` zeros at each end, and `busy` says which rows have labels. Returns
    whether any of the summed rows has.
    """
    height, width = labels.shape
    sums = columns[radius : radius + width]
    for entering in range(y + radius if y else 0, min(y + radius + 1, height)):
        if busy[entering]:
            row = labels[entering]
            for x in range(width):
                sums[x] += row[x]
    if y > radius and busy[y - radius - 1]:
        row = labels[y - radius - 1]
        for x in range(width):
            sums[x] -= row[x]
    return any_set(busy[max(y - radius, 0) : y + radius + 1])


@inner
def count_neighbours(columns: Bytes, centre: Bytes, radius: int, counts: NDArray[np.int16]) -> None:
    """Finish the sums of `slide_down` along the row, leaving each pixel itself out."""
    a, b, c = columns, columns[1:], columns[2:]
    if radius % 2:
        for x in range(counts.size):
            counts[x] = np.int16(np.uint8(a[x] + b[x] + c[x]) - centre[x])
    else:
        for x in range(counts.size):
            counts[x] = np.int16(a[x] - centre[x])
    for shift in range(3 if radius % 2 else 1, 2 * radius, 4):  # four sums still fit a byte
        a, b, c, d = (
            columns[shift:],
            columns[shift + 1 :],
            columns[shift + 2 :],
            columns[shift + 3 :],
        )
        for x in range(counts.size):
            counts[x] += np.uint8(a[x] + b[x] + c[x] + d[x])
