"""Compare quads with their samples: the sum S of equation 1, as the excess -log S."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.lanes import (
    Lanes,
    apart,
    bits,
    cast,
    fill,
    fold_min,
    fold_sum,
    high_product,
    load,
    prefetch,
    shuffle,
    store,
    view_as,
)
from fgbg_dask.kernels.places import Places
from fgbg_dask.kernels.window.fit import GROUP, GROUPS, LUMA_PLANES, NAT, SLOTS
from fgbg_dask.kernels.window.grids import Cells, Picture
from fgbg_dask.kernels.window.quiet import Line, squared

FAR = 24  # nats: for a quad this far from all samples, each is taken to be as near as the nearest
WHOLE = 1024  # a kernel's weight at the nearest sample
LOG_SUMS = np.rint(NAT * np.log(np.arange(8, SLOTS * WHOLE, 16) / WHOLE).clip(0)).astype(np.int16)

BATCH = 64  # quads, whose squares stay in cache from one step to the next
SPARE = 32  # quads after a row, so that lanes may run past its end
CACHE_LINE = 64
AHEAD = 8  # quads: how early their samples are sent for, since those are seldom in cache

LEVELS, TINTS = GROUP * LUMA_PLANES, GROUP * 2  # in a group of samples
SQUARES = GROUPS * LEVELS
_per_sample = shuffle(np.arange(LEVELS) % LUMA_PLANES)
_other_channel = shuffle(np.arange(TINTS) ^ 1)
_for_each_pixel = shuffle(np.arange(LEVELS) // 2)
_upper, _lower = shuffle([0, 1]), shuffle([2, 3])

Squares = NDArray[np.uint16]


class Row(NamedTuple):
    """What is known of one row of quads in one frame. Logs are in `NAT`s."""

    sharpness: Bytes
    """(2, u): of luma and of chroma."""
    log_total: NDArray[np.int32]
    """(u,): of what divides S to give P_B."""
    excess: NDArray[np.int32]
    """(2, x): zero for quads that were not measured."""
    squares: Squares
    """(BATCH * SQUARES): d^2 / 2 from each sample to each pixel."""
    nearest: Squares
    """(BATCH * LUMA_PLANES): the least of them."""
    near: Places
    """The quads of the batch that are neither quiet nor `FAR`."""
    sums: Squares
    """For each of their pixels, its place in `LOG_SUMS`."""


@kernel
def new_row(columns: int) -> Row:
    return Row(
        np.zeros((2, columns + SPARE), np.uint8),
        np.zeros(columns + SPARE, np.int32),
        np.zeros((2, 2 * (columns + SPARE)), np.int32),
        np.empty(BATCH * SQUARES, np.uint16),
        np.empty(BATCH * LUMA_PLANES, np.uint16),
        np.empty(BATCH, np.uint32),
        np.empty(BATCH * LUMA_PLANES, np.uint16),
    )


@inner
def _squares(line: Line, u: int, group: int, row: Row) -> Lanes:
    """d^2 / 2 from each sample of a group to each pixel of a quad."""
    luma, chroma, density, v, _ = line
    above = view_as(load(luma, (2 * v, 2 * u), 2), np.uint16)[0]
    below = view_as(load(luma, (2 * v + 1, 2 * u), 2), np.uint16)[0]
    levels = view_as(fill(np.uint32(above | below << 16), GROUP), np.uint8)
    first = group * (LEVELS + TINTS if len(chroma) else LEVELS)
    away = apart(load(density.samples, (v, u, first), LEVELS), levels)
    squares = squared(cast(away, np.uint16) * row.sharpness[0, u])
    if len(chroma):
        tints = view_as(fill(np.uint16(chroma[0, v, u] | chroma[1, v, u] << 8), GROUP), np.uint8)
        off = apart(load(density.samples, (v, u, first + LEVELS), TINTS), tints)
        each = squared(cast(off, np.uint16) * row.sharpness[1, u])
        squares += _for_each_pixel(each + _other_channel(each))
    return squares


@inner
def _narrowed(sharpness: int, factor: float) -> np.uint8:
    return np.uint8(max(np.float32(sharpness) * factor, np.float32(1)))


@inner
def sift(line: Line, narrowing: Picture, cells: Cells, quads: Places, row: Row) -> int:
    """Keep at the start of `quads` those that the first group of samples does not make quiet.

    One sample within the limit of a pixel is enough. This also sets their sharpness in this frame.
    """
    samples, sharpness, count = line.density.samples[line.v], line.density.sharpness[:, line.v], 0
    for u in quads:
        row.sharpness[0, u] = _narrowed(sharpness[0, u], narrowing[0, cells[u]])
        row.sharpness[1, u] = _narrowed(sharpness[1, u], narrowing[1, cells[u]])
    for i, u in enumerate(quads):
        later = quads[np.uint64(min(i + AHEAD, len(quads) - 1))]
        prefetch(samples, (later, 0))
        prefetch(samples, (later, LEVELS + TINTS - 1))
        matched = bits(_squares(line, u, 0, row) < max(line.limit + 1, 0))
        for shift in (32, 16, 8, 4):  # any sample, for each of the four pixels
            matched |= matched >> np.uint64(shift)
        quads[np.uint64(count)] = u
        count += matched & np.uint64(15) != 15
    return count


@inner
def _kernel_sums(squares: Squares, first: int, nearest: Lanes) -> Lanes:
    """For each pixel of a quad, the sum of exp(nearest - square), with `WHOLE` for 1."""
    sums = fill(np.uint16(0), LEVELS)
    for at in range(0, SQUARES, LEVELS):
        z = min(load(squares, first + at, LEVELS) - _per_sample(nearest), 12 * NAT) * 8
        weights = 0xFFFF - z + (high_product(z, z) >> 1)
        for _ in range(4):  # exp(-16 z) is close to (1 - z + z^2 / 2)^16
            weights = high_product(weights, weights)
        sums += weights >> 6
    return fold_sum(sums, LUMA_PLANES)


@inner
def measure(line: Line, quads: Places, row: Row) -> None:
    """Set the excess of up to `BATCH` quads. A quiet quad's is only some value within the limit.

    The samples of the row below, likely the next to be needed, are sent for meanwhile.
    """
    below = line.density.samples[min(line.v + 1, len(line.density.samples) - 1)]
    for i, u in enumerate(quads):
        for byte in range(0, GROUPS * (LEVELS + TINTS), CACHE_LINE):
            prefetch(below, (u, min(byte, below.shape[1] - 1)))
        least = fill(np.uint16(0xFFFF), LEVELS)
        for group in range(GROUPS):
            squares = _squares(line, u, group, row)
            store(row.squares, i * SQUARES + group * LEVELS, squares)
            least = min(least, squares)
        store(row.nearest, i * LUMA_PLANES, fold_min(least, LUMA_PLANES))

    # Each loop is short and has no branch, so that the processor can overlap its turns.
    count = 0
    for i, u in enumerate(quads):
        nearest = load(row.nearest, i * LUMA_PLANES, LUMA_PLANES)
        excess = cast(nearest, np.int32) - LOG_SUMS[-1]
        store(row.excess, (0, 2 * u), _upper(excess))
        store(row.excess, (1, 2 * u), _lower(excess))
        row.near[np.uint64(count)] = i
        count += (bits(nearest >= max(line.limit + 1, 0)) > 0) & (bits(nearest < FAR * NAT) > 0)
    for i in row.near[:count]:
        nearest = load(row.nearest, i * LUMA_PLANES, LUMA_PLANES)
        store(row.sums, i * LUMA_PLANES, _kernel_sums(row.squares, i * SQUARES, nearest) >> 4)
    for i in row.near[:count]:
        for pixel in range(LUMA_PLANES):
            place, x = np.uint64(i * LUMA_PLANES + pixel), np.uint64(2 * quads[i] + pixel % 2)
            row.excess[pixel // 2, x] = np.int64(row.nearest[place]) - LOG_SUMS[row.sums[place]]
