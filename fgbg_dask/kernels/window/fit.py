"""Build each pixel's kernel density from the samples that show the background.

Pixels are handled in 2x2 quads, which share their chroma: a quad has four luma planes and, in
colour, Cb and Cr. Kernels here take them flattened, as (sample, plane, quad).
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Flags, Frames
from fgbg_dask.kernels.compile import kernel
from fgbg_dask.kernels.squares import grow
from fgbg_dask.kernels.window.grids import Picture

SLOTS = 48  # samples in every density. A dropped one is replaced by the last that was kept.
LUMA_PLANES = 4
LUMA_BYTES = LUMA_PLANES * SLOTS
SHARPNESS = 256  # a bandwidth h is stored as the whole number nearest to SHARPNESS / h
NAT = 512  # d^2 / 2 is held in this many steps: the square of d in sixteenths of a bandwidth
LOG_COUNTS = np.array([-99, *map(math.log, range(1, SLOTS + 1))], np.float32)
FIT_HALO = 2  # pixels

# A bandwidth in levels is the root sum of squares of a floor and a share of the mean change between
# samples. Luma adds a share of its brightness, with which light, shadows and reflections all scale.
LUMA_FLOOR, LUMA_PER_CHANGE, LUMA_PER_LEVEL = 2.2, 0.3, 0.02
CHROMA_FLOOR, CHROMA_PER_CHANGE = 2.0, 0.7
SMALL_OBJECT = 14  # levels from the median, plus several times the usual change


class Density(NamedTuple):
    """The kernel densities of one tile, with v and u counting quads down and across."""

    samples: Bytes
    """(v, u, plane * SLOTS): the four levels of luma of each slot, then Cb and Cr of each."""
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


@kernel
def _split(luma: Bytes, chroma: Bytes, quads: Bytes) -> None:
    count, planes, rows, columns = quads.shape
    for sample in range(count):
        for y in range(2 * rows):
            line = luma[sample, y]
            even, odd = quads[sample, 2 * (y % 2), y // 2], quads[sample, 2 * (y % 2) + 1, y // 2]
            for u in range(columns):
                even[u], odd[u] = line[2 * u], line[2 * u + 1]
        for plane in range(LUMA_PLANES, planes):
            source, out = chroma[sample, plane - LUMA_PLANES].ravel(), quads[sample, plane].ravel()
            for i in range(out.size):
                out[i] = source[i]


def split_quads(frames: Frames) -> Bytes:
    """Even-sized frames as (sample, plane, v, u)."""
    count, planes, rows, columns = frames.chroma_planes.shape
    quads = np.empty((count, LUMA_PLANES + planes, rows, columns), np.uint8)
    _split(frames.luma, frames.chroma_planes, quads)
    return quads


@kernel
def _fill(quads: Bytes, kept: Bytes) -> Picture:
    """Overwrite dropped samples, and return the mean change between successive kept ones."""
    count, planes, size = quads.shape
    change, last = np.empty((planes, size), np.float32), np.empty(size, np.uint8)
    steps, total = np.zeros(size, np.uint8), np.empty(size, np.uint16)
    for sample in range(count):
        keep = kept[sample]
        for i in range(size):
            steps[i] += keep[i]
    for plane in range(planes):
        for sample in range(count - 1, -1, -1):  # so that `last` starts as the first kept sample
            values, keep = quads[sample, plane], kept[sample]
            for i in range(size):
                value, held = values[i], last[i]
                last[i] = value if keep[i] else held
        total[:] = 0
        for sample in range(count):
            values, keep = quads[sample, plane], kept[sample]
            for i in range(size):
                value, held = values[i], last[i]
                value = value if keep[i] else held
                total[i] += np.uint8(max(value, held) - min(value, held))
                values[i] = last[i] = value
        out = change[plane]
        for i in range(size):
            out[i] = np.float32(total[i]) / np.float32(max(steps[i] - 1, 1))
    return change


@kernel
def _outliers(quads: Bytes, kept: Bytes, tolerance: Bytes) -> Bytes:
    """(sample, quad): most of the luma, or the chroma, is far from the kept samples' median."""
    count, planes, size = quads.shape
    votes = np.zeros((count, size), np.uint8)
    median, below, half = (
        np.empty(size, np.uint8),
        np.empty(size, np.uint8),
        np.zeros(size, np.uint8),
    )
    for sample in range(count):
        keep = kept[sample]
        for i in range(size):
            half[i] += keep[i]
    for plane in range(planes):
        median[:] = 0
        for shift in range(7, -1, -1):  # one bit at a time, which needs no sorting
            bit = np.uint8(1 << shift)
            below[:] = 0
            for sample in range(count):
                values, keep = quads[sample, plane], kept[sample]
                for i in range(size):
                    below[i] += np.uint8(values[i] < np.uint8(median[i] | bit)) & keep[i]
            for i in range(size):
                median[i] |= bit if below[i] <= half[i] >> 1 else np.uint8(0)
        limit, weight = tolerance[plane], np.uint8(1 if plane < LUMA_PLANES else 3)
        for sample in range(count):
            values, out = quads[sample, plane], votes[sample]
            for i in range(size):
                apart = np.uint8(max(values[i], median[i]) - min(values[i], median[i]))
                out[i] += weight if apart > limit[i] else np.uint8(0)
    return votes


def clean(quads: Bytes, kept: Flags, restless: Picture) -> Picture:
    """Overwrite the foreground in `quads`, and return the background's (plane, v, u) mean change.

    `kept` (sample, v, u) comes from thumbnails, which miss small objects: those are found here.
    """
    flat = quads.reshape(*quads.shape[:2], -1)

    def flags(mask: Flags) -> Bytes:
        return mask.reshape(len(mask), -1).view(np.uint8)

    change = _fill(flat, flags(kept))
    tolerance = np.maximum(SMALL_OBJECT + 4 * change, 7 * restless.ravel())
    votes = _outliers(flat, flags(kept), np.minimum(tolerance, 255).astype(np.uint8))
    fewer = kept & ~grow(votes.reshape(kept.shape) >= 3, 1)
    kept = fewer | kept & ~fewer.any(axis=0)
    return _fill(flat, flags(kept)).reshape(quads.shape[1:])


def as_slots(samples: Bytes) -> Bytes:
    """A copy with exactly `SLOTS` samples, by repeating them evenly."""
    return samples[np.arange(SLOTS) * len(samples) // SLOTS]


@kernel
def _pack(slots: Bytes, samples: Bytes) -> Bytes:
    """Turn (slot, plane, quad) to (quad, plane * slot), and return the rounded means."""
    _, planes, size = slots.shape
    mean, total = np.empty((planes, size), np.uint8), np.empty(size, np.uint16)
    words, word = samples.view(np.uint64), np.zeros((planes * SLOTS // 8, size), np.uint64)
    for plane in range(planes):
        total[:] = SLOTS // 2
        for slot in range(SLOTS):
            place = 4 * slot + plane if plane < 4 else LUMA_BYTES + 2 * slot + plane - 4
            values, out, shift = slots[slot, plane], word[place // 8], np.uint64(8 * (place % 8))
            for i in range(size):
                total[i] += values[i]
                out[i] |= np.uint64(values[i]) << shift
        for i in range(size):
            mean[plane, i] = total[i] // np.uint16(SLOTS)
    for i in range(size):
        for part in range(len(word)):
            words[i, part] = word[part, i]
    return mean


@kernel
def _core_moments(slots: Bytes, mean: Bytes, reach: Bytes) -> tuple[Bytes, NDArray[np.int32]]:
    """How many samples are within `reach` of the mean in every plane, and their first two sums."""
    _, planes, size = slots.shape
    count, close = np.zeros(size, np.uint8), np.empty(size, np.uint8)
    sums = np.zeros((2, planes, size), np.int32)
    for slot in range(SLOTS):
        close[:] = 1
        for plane in range(planes):
            values, centre, limit = slots[slot, plane], mean[plane], reach[plane // LUMA_PLANES]
            for i in range(size):
                apart = np.uint8(max(values[i], centre[i]) - min(values[i], centre[i]))
                close[i] &= np.uint8(apart <= limit[i])
        for i in range(size):
            count[i] += close[i]
        for plane in range(planes):
            values, centre = slots[slot, plane], mean[plane]
            total, squares = sums[0, plane], sums[1, plane]
            for i in range(size):
                offset = np.int16(np.int16(values[i] - centre[i]) * close[i])
                total[i] += offset
                squares[i] += np.int16(offset * offset)
    return count, sums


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

    close, sums = _core_moments(slots, mean, (3 * SHARPNESS / sharpness).astype(np.uint8))
    shift, square = sums.astype(np.float32) / np.maximum(close, 1)
    variance = square - shift**2
    spread = (sharpness / SHARPNESS) ** 2 * [variance[luma].max(0), variance[chroma].sum(0)]
    room = quiet + LOG_COUNTS[close] - spread.sum(axis=0) / 2
    centre = np.rint(mean + shift).reshape(planes, -1, columns)
    for plane in range(LUMA_PLANES):
        out.luma[plane // 2 :: 2, plane % 2 :: 2][here] = centre[plane]
    out.chroma[:, here] = centre[chroma]
    out.room[here] = np.maximum(room * NAT - 2, -1).reshape(-1, columns)
