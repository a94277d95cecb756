"""The Markov random field: each pixel's threshold leans toward its neighbours' labels."""

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.rows import any_set, count_neighbours, slide_down


@inner
def _within(place: int, radius: int, size: int) -> int:
    return min(place + radius + 1, size) - max(place - radius, 0)


@kernel
def mrf_pass(
    ratio: NDArray[np.int16],
    hopeful: Bytes,
    labels: Bytes,
    busy: Bytes,
    radius: int,
    coupling: float,
    out: Bytes,
    out_busy: Bytes,
) -> None:
    """Equation 8 for all pixels at once: foreground where ratio + coupling (Q_F - Q_B) > 0.

    `coupling` is 1 / gamma in the ratio's steps. Places outside the frame are not neighbours.
    `hopeful`, `busy` and `out_busy` say which rows have a positive ratio, labels and new labels.
    """
    height, width = labels.shape
    columns, counts = np.zeros(width + 2 * radius, np.uint8), np.zeros(width, np.int16)
    across = np.empty(width, np.int16)
    for x in range(width):
        across[x] = _within(x, radius, width)
    strength = np.float32(coupling)
    for y in range(height):
        new, ratios = out[y], ratio[y]
        if slide_down(labels, busy, y, radius, columns):
            count_neighbours(columns, labels[y], radius, counts)
        elif hopeful[y]:
            counts[:] = 0
        else:
            new[:] = 0
            out_busy[y] = False
            continue
        down = np.int16(_within(y, radius, height))
        for x in range(width):
            against = np.int16(down * across[x] - 1 - 2 * counts[x])  # Q_B - Q_F
            new[x] = np.float32(ratios[x]) > strength * np.float32(against)
        out_busy[y] = any_set(new)
