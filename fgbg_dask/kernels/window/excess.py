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
from fgbg_dask.kernels.window.fit import LUMA_BYTES, LUMA_PLANES, NAT, SLOTS, Density
from fgbg_dask.kernels.window.quiet import squared

FAR = 24  # nats: for a quad this far from all samples, each is taken to be as near as the nearest
WHOLE = 1024  # a kernel's weight at the nearest sample
LOG_SUMS = np.rint(NAT * np.log(np.arange(8, SLOTS * WHOLE, 16) / WHOLE).clip(0)).astype(np.int16)

BATCH = 64  # quads, whose squares stay in cache from one step to the next
SPARE = 32  # quads after a row, so that lanes may run past its end
CACHE_LINE = 64

# The samples are taken 16 at a time, which is this many levels of luma and of chroma.
LEVELS, TINTS = 64, 32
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
    """(BATCH * LUMA_BYTES): d^2 / 2 from each sample to each pixel."""
    nearest: Squares
    """(BATCH * LUMA_PLANES): the least of them."""
    near: Places
    sums: Squares
    steps: NDArray[np.int32]


@kernel
def new_row(columns: int) -> Row:
    return Row(
        np.zeros((2, columns + SPARE), np.uint8),
        np.zeros(columns + SPARE, np.int32),
        np.zeros((2, 2 * (columns + SPARE)), np.int32),
        np.empty(BATCH * LUMA_BYTES, np.uint16),
        np.empty(BATCH * LUMA_PLANES, np.uint16),
        np.empty(BATCH, np.uint32),
        np.empty(BATCH * LUMA_PLANES, np.uint16),
        np.empty(2 * SPARE, np.int32),
    )


@inner
def _compare(luma: Bytes, chroma: Bytes, samples: Bytes, v: int, u: int, i: int, row: Row) -> None:
    """Set the `squares` and the `nearest` of quad (v, u), which is number `i` in its batch."""
    above = view_as(load(luma, (2 * v, 2 * u), 2), np.uint16)[0]
    below = view_as(load(luma, (2 * v + 1, 2 * u), 2), np.uint16)[0]
    levels = view_as(fill(np.uint32(above | below << 16), 16), np.uint8)
    tint = np.uint16(chroma[0, v, u] | chroma[1, v, u] << 8 if len(chroma) else 0)
    least = fill(np.uint16(0xFFFF), LEVELS)
    for at in range(0, LUMA_BYTES, LEVELS):
        away = apart(load(samples, (u, at), LEVELS), levels)
        squares = squared(cast(away, np.uint16) * row.sharpness[0, u])
        if len(chroma):
            tints = load(samples, (u, LUMA_BYTES + at // 2), TINTS)
            off = apart(tints, view_as(fill(tint, 16), np.uint8))
            each = squared(cast(off, np.uint16) * row.sharpness[1, u])
            squares += _for_each_pixel(each + _other_channel(each))
        store(row.squares, i * LUMA_BYTES + at, squares)
        least = min(least, squares)
    store(row.nearest, i * LUMA_PLANES, fold_min(least, LUMA_PLANES))


@inner
def _kernel_sums(squares: Squares, first: int, nearest: Lanes) -> Lanes:
    """For each pixel of a quad, the sum of exp(nearest - square), with `WHOLE` for 1."""
    sums = fill(np.uint16(0), LEVELS)
    for at in range(0, LUMA_BYTES, LEVELS):
        z = min(load(squares, first + at, LEVELS) - _per_sample(nearest), 12 * NAT) * 8
        weights = 0xFFFF - z + (high_product(z, z) >> 1)
        for _ in range(4):  # exp(-16 z) is close to (1 - z + z^2 / 2)^16
            weights = high_product(weights, weights)
        sums += weights >> 6
    return fold_sum(sums, LUMA_PLANES)


@inner
def measure(
    luma: Bytes, chroma: Bytes, density: Density, v: int, quads: Places, limit: int, row: Row
) -> None:
    """Set the excess of up to `BATCH` quads of row `v`. One that is below `limit` is not exact.

    The samples are seldom in cache, so those of the row below, likely the next, are sent for too.
    """
    samples, below = density.samples[v], density.samples[min(v + 1, len(density.samples) - 1)]
    for i, u in enumerate(quads):
        for line in range(0, LUMA_BYTES + 2 * SLOTS, CACHE_LINE):
            prefetch(below, (u, min(line, below.shape[1] - 1)))
        _compare(luma, chroma, samples, v, u, i, row)

    count = 0
    for i, u in enumerate(quads):
        nearest = load(row.nearest, i * LUMA_PLANES, LUMA_PLANES)
        excess = cast(nearest, np.int32) - LOG_SUMS[-1]
        store(row.excess, (0, 2 * u), _upper(excess))
        store(row.excess, (1, 2 * u), _lower(excess))
        row.near[np.uint64(count)] = i
        count += (bits(nearest >= max(limit + 1, 0)) > 0) & (bits(nearest < FAR * NAT) > 0)
    for i in row.near[:count]:
        nearest = load(row.nearest, i * LUMA_PLANES, LUMA_PLANES)
        store(row.sums, i * LUMA_PLANES, _kernel_sums(row.squares, i * LUMA_BYTES, nearest) >> 4)
    for i in row.near[:count]:
        for pixel in range(LUMA_PLANES):
            place, x = np.uint64(i * LUMA_PLANES + pixel), np.uint64(2 * quads[i] + pixel % 2)
            row.excess[pixel // 2, x] = np.int64(row.nearest[place]) - LOG_SUMS[row.sums[place]]
