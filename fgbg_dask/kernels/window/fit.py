"""Build each pixel's kernel density from the samples that show the background.

Pixels are handled in 2x2 quads, which share their chroma: a quad has four luma planes and, in
colour, Cb and Cr. Kernels here take them flattened, as (sample, plane, quad).
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.kernels.compile import gufunc, inner, kernel
from fgbg_dask.kernels.lanes import (
    Lanes,
    apart,
    bits,
    cast,
    fill,
    load_inside,
    store,
    store_inside,
    unbits,
    view_as,
    where,
)
from fgbg_dask.kernels.window.grids import Picture

SLOTS = 48  # samples in every density. A dropped one is replaced by the last that was kept.
LUMA_PLANES = 4
GROUPS, GROUP = 3, 16  # the slots are stored in groups, each of which spans the whole window
SHARPNESS = 256  # a bandwidth h is stored as the whole number nearest to SHARPNESS / h
NAT = 512  # d^2 / 2 is held in this many steps: the square of d in sixteenths of a bandwidth
LOG_COUNTS = np.array([-99, *map(math.log, range(1, SLOTS + 1))], np.float32)
FIT_HALO = 2  # pixels
QUADS, PIXELS = 64, 128  # along a row, fitted at a time

# A bandwidth in levels is the root sum of squares of a floor and a share of the mean change between
# samples. Luma adds a share of its brightness, with which light, shadows and reflections all scale.
LUMA_FLOOR, LUMA_PER_CHANGE, LUMA_PER_LEVEL = 2.2, 0.3, 0.02
CHROMA_FLOOR, CHROMA_PER_CHANGE = 2.0, 0.7


class Density(NamedTuple):
    """The kernel densities of one tile, with v and u counting quads down and across."""

    samples: Bytes
    """(v, u, plane * SLOTS). A group has four levels of luma for each slot, then Cb and Cr."""
    sharpness: Bytes
    """(2, v, u): of luma and of chroma."""
    luma: Bytes
    """(y, x): the centre, which is the mean of the samples that lie close together."""
    chroma: Bytes
    """(plane, v, u): the same."""
    room: NDArray[np.int16]
    """(v, u): within this d^2 / 2 of the centre, in `NAT`s, a quad is certainly quiet."""

    @classmethod
    def empty(cls, rows: int, columns: int, planes: int) -> Self:
        return cls(
            np.empty((rows, columns, planes * SLOTS), np.uint8),
            np.empty((2, rows, columns), np.uint8),
            np.empty((2 * rows, 2 * columns), np.uint8),
            np.empty((planes - LUMA_PLANES, rows, columns), np.uint8),
            np.empty((rows, columns), np.int16),
        )

    def crop(self, rows: slice, columns: slice) -> Self:
        """A view of some quads."""
        pixels = (slice(2 * side.start, 2 * side.stop) for side in (rows, columns))
        return type(self)(
            self.samples[rows, columns],
            self.sharpness[:, rows, columns],
            self.luma[*pixels],
            self.chroma[:, rows, columns],
            self.room[rows, columns],
        )


@gufunc("u1[:,:], u1[:,:,:], u1[::1], u1[:,:,:]", "(y,x),(c,v,u),(p)->(p,v,u)")
def _split(luma: Bytes, chroma: Bytes, _planes: Bytes, quads: Bytes) -> None:
    for v, u in np.ndindex(quads.shape[1], -(-quads.shape[2] // QUADS)):
        for y in range(2):
            pairs = view_as(load_inside(luma, (2 * v + y, u * PIXELS), PIXELS), np.uint16)
            store_inside(quads, (2 * y, v, u * QUADS), cast(pairs, np.uint8))
            store_inside(quads, (2 * y + 1, v, u * QUADS), cast(pairs >> 8, np.uint8))
        for plane in range(len(chroma)):
            tints = load_inside(chroma, (plane, v, u * QUADS), QUADS)
            store_inside(quads, (LUMA_PLANES + plane, v, u * QUADS), tints)


def split_quads(frames: Frames) -> Bytes:
    """Even-sized frames as (sample, plane, v, u)."""
    count, planes, rows, columns = frames.chroma_planes.shape
    quads = np.empty((count, LUMA_PLANES + planes, rows, columns), np.uint8)
    _split(frames.luma, frames.chroma_planes, np.empty(quads.shape[1], np.uint8), quads)
    return quads


def as_slots(samples: Bytes) -> Bytes:
    """Exactly `SLOTS` samples, by repeating them evenly."""
    return samples if len(samples) == SLOTS else samples[np.arange(SLOTS) * len(samples) // SLOTS]


@inner
def _word(slots: Bytes, word: int, i: int) -> Lanes:
    """The bytes `8 * word` to `8 * word + 8` of `Density.samples`, for some quads."""
    group, first = divmod(8 * word, GROUP * slots.shape[1])
    words, tints = fill(np.uint64(0), QUADS), first - GROUP * LUMA_PLANES
    for byte in range(8):
        if tints < 0:
            member, plane = (first + byte) // LUMA_PLANES, byte % LUMA_PLANES
        else:
            member, plane = (tints + byte) // 2, LUMA_PLANES + byte % 2
        values = load_inside(slots, (member * GROUPS + group, plane, i), QUADS)
        words |= cast(values, np.uint64) << 8 * byte
    return words


@kernel
def _pack(slots: Bytes, samples: Bytes) -> Bytes:
    """Turn (slot, plane, quad) to the order of `Density.samples`, and return the rounded means."""
    _, planes, size = slots.shape
    mean, out = np.empty((planes, size), np.uint8), samples.view(np.uint64)
    words = np.empty((out.shape[1], QUADS), np.uint64)  # eight bytes move at once
    for i in range(0, size, QUADS):
        for word in range(len(words)):
            store(words, (word, 0), _word(slots, word, i))
        for quad in range(min(QUADS, size - i)):
            row = out[i + quad]
            for word in range(len(words)):
                row[word] = words[word, quad]
        for plane in range(planes):
            total = fill(np.uint16(SLOTS // 2), QUADS)
            for slot in range(SLOTS):
                total += cast(load_inside(slots, (slot, plane, i), QUADS), np.uint16)
            store_inside(mean, (plane, i), cast(cast(total, np.float32) / SLOTS, np.uint8))
    return mean


@kernel
def _core_moments(slots: Bytes, mean: Bytes, reach: Bytes) -> tuple[Bytes, Picture]:
    """How many samples are within `reach` of the mean in every plane, and their two moments."""
    _, planes, size = slots.shape
    counts, moments = np.empty(size, np.uint8), np.empty((2, planes, size), np.float32)
    close = np.empty(SLOTS, np.uint64)
    for i in range(0, size, QUADS):
        close[:] = ~np.uint64(0)
        for plane in range(planes):
            centre = load_inside(mean, (plane, i), QUADS)
            limit = load_inside(reach, (plane // LUMA_PLANES, i), QUADS)
            for slot in range(SLOTS):
                levels = load_inside(slots, (slot, plane, i), QUADS)
                close[slot] &= bits(apart(levels, centre) <= limit)
        count = fill(np.uint8(0), QUADS)
        for slot in range(SLOTS):
            count += cast(unbits(close[slot]), np.uint8)
        store_inside(counts, i, count)
        for plane in range(planes):
            centre = load_inside(mean, (plane, i), QUADS)
            total, squares = fill(np.int16(0), QUADS), fill(np.int32(0), QUADS)
            for slot in range(SLOTS):
                away = load_inside(slots, (slot, plane, i), QUADS) - centre
                offset = cast(view_as(where(unbits(close[slot]), away, 0), np.int8), np.int16)
                total, squares = total + offset, squares + cast(offset * offset, np.int32)
            divisor = cast(max(count, 1), np.float32)
            store_inside(moments, (0, plane, i), cast(total, np.float32) / divisor)
            store_inside(moments, (1, plane, i), cast(squares, np.float32) / divisor)
    return counts, moments


def fit_rows(
    quads: Bytes, change: Picture, rows: slice, quiet: float, scale: float, out: Density, at: int
) -> None:
    """Fit the `rows` of cleaned quads into `out`, from its row `at`, with bandwidths times `scale`.

    By Jensen's inequality, any n samples alone give a kernel sum of n exp(-(d^2 + variance) / 2) or
    more at distance d from their mean, all in bandwidths. That shows where it is above exp(-quiet).
    """
    _, planes, _, columns = quads.shape
    here = slice(at, at + rows.stop - rows.start)
    slots = as_slots(quads[:, :, rows]).reshape(SLOTS, planes, -1)
    mean = _pack(slots, out.samples[here].reshape(-1, planes * SLOTS))

    luma, chroma = slice(LUMA_PLANES), slice(LUMA_PLANES, None)
    change = change[:, rows].reshape(planes, -1)
    floor = LUMA_FLOOR**2 + (LUMA_PER_LEVEL * mean[luma].mean(axis=0, dtype=np.float32)) ** 2
    squared = [
        floor + (LUMA_PER_CHANGE * change[luma].mean(axis=0)) ** 2,
        CHROMA_FLOOR**2 + (CHROMA_PER_CHANGE / 2 * change[chroma].sum(axis=0)) ** 2,
    ]
    sharpness = np.clip(np.rint(SHARPNESS / scale / np.sqrt(squared)), 8, 255)
    out.sharpness[:, here] = sharpness.reshape(2, -1, columns)

    reach = (3 * SHARPNESS / sharpness).astype(np.uint8)
    close, (shift, square) = _core_moments(slots, mean, reach)
    variance = square - shift**2
    spread = (sharpness / SHARPNESS) ** 2 * [variance[luma].max(0), variance[chroma].sum(0)]
    room = quiet + LOG_COUNTS[close] - spread.sum(axis=0) / 2
    centre = np.rint(mean + shift).reshape(planes, -1, columns)
    for plane in range(LUMA_PLANES):
        out.luma[plane // 2 :: 2, plane % 2 :: 2][here] = centre[plane]
    out.chroma[:, here] = centre[chroma]
    out.room[here] = np.maximum(room * NAT - 2, -1).reshape(-1, columns)
