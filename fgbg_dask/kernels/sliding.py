"""The kernel density over each pixel's N most recent samples (equation 1), for one channel.

The samples lie in a ring of (group, slot, lane), where a group is `LANES` consecutive pixels, and
`order` lists the slots from the newest to the oldest. Sums follow that order, so they do not depend
on where the ring happens to start.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Indices
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.evidence import SCORES
from fgbg_dask.kernels.levels import (
    LEVELS,
    NEGLIGIBLE,
    Floats,
    Steps,
    count_levels,
    share_out,
    surprise_steps,
    tail_score,
)
from fgbg_dask.kernels.rows import any_set, count_neighbours, list_set, slide_down

Words = NDArray[np.uint64]
Pixels = NDArray[np.uint32]

LANES = 64  # a cache line
WORDS = LANES // 8
ROUND = 8  # samples between looks at whether a group is settled
TRIANGLE = 2.2  # standard deviations: a triangle this wide on each side fits under the Gaussian
MAX_REACH = 255 // ROUND  # so that a round's sum fits a byte


def empty_ring(pixels: int, history: int) -> Bytes:
    """A ring whose slots begin where cache lines do."""
    groups = -(-pixels // LANES)
    room = np.zeros((groups * history + 1) * LANES, np.uint8)
    return room[-room.ctypes.data % LANES :][: room.size - LANES].reshape(groups, history, LANES)


@kernel
def push(ring: Words, order: Words, levels: Words, held: Words) -> None:
    """Put `levels` (group, word) in the oldest slot, which becomes the newest. A word is 8 pixels.

    A `held` pixel keeps its samples: each moves to the next newer slot, and so stays as old.
    """
    oldest, newer = order[-1], order[-2::-1].copy()
    newest = levels.copy()
    for group in range(len(ring)):
        for word in range(WORDS):
            hold = held[group, word] * np.uint64(255)
            if hold:
                carried = ring[group, oldest, word]
                for slot in newer:
                    old = ring[group, slot, word]
                    ring[group, slot, word], carried = old & ~hold | carried & hold, old
                newest[group, word] = newest[group, word] & ~hold | carried & hold
    for group in range(len(ring)):  # a loop without branches, so that its cache misses overlap
        for word in range(WORDS):
            ring[group, oldest, word] = newest[group, word]


@kernel
def unsettled(ring: Bytes, order: Words, levels: Bytes, reach: int, enough: int) -> Bytes:
    """The pixels where the sum of max(reach - |level - sample|, 0) over `order` is below `enough`.

    That triangle bounds the kernel from below, and most groups have enough after one round.
    """
    lacking, groups = np.full(levels.size, enough, np.uint16), np.arange(len(ring))
    for age in range(0, order.size - ROUND + 1, ROUND):
        groups = groups[: _round(ring, order[age:], levels, np.uint8(reach), lacking, groups)]
    out = np.empty(levels.size, np.uint8)
    for pixel in range(out.size):
        out[pixel] = lacking[pixel] > 0
    return out


@inner
def _round(
    ring: Bytes, s: Words, levels: Bytes, reach: int, lacking: NDArray[np.uint16], groups: Indices
) -> int:
    """Take some slots off `lacking`, move the groups still lacking to the front and count them."""
    slots = s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]  # a tuple stays in registers
    left = 0
    for group in groups:
        most = np.uint16(0)
        for lane in range(LANES):
            pixel = np.uint64(group * LANES + lane)
            level, gained = levels[pixel], np.uint8(0)
            for k in range(ROUND):
                sample = ring[np.uint64(group), slots[k], lane]
                apart: Any = np.uint8(max(level, sample) - min(level, sample))
                gained = np.uint8(gained + reach - min(apart, reach))
            lack = np.uint16(lacking[pixel] - min(lacking[pixel], np.uint16(gained)))
            lacking[pixel], most = lack, np.uint16(most | lack)
        groups[left] = group
        left += int(most > 0)
    return left


@kernel
def with_majorities(labels: Bytes, passes: int, radius: int) -> Bytes:
    """`labels` (y, x), joined in each pass by the pixels that have most neighbours among them."""
    height, width = labels.shape
    columns, counts = np.empty(width + 2 * radius, np.uint8), np.empty(width, np.int16)
    places, busy = np.arange(width), np.empty(height, np.uint8)
    across = (np.minimum(places, radius) + np.minimum(places[::-1], radius) + 1).astype(np.int16)
    for _ in range(passes):
        columns[:], grown = 0, labels.copy()
        for y in range(height):
            busy[y] = any_set(labels[y])
        for y in range(height):
            if slide_down(labels, busy, y, radius, columns):
                count_neighbours(columns, labels[y], radius, counts)
                row, down = grown[y], np.int16(min(y, radius) + min(height - 1 - y, radius) + 1)
                for x in range(width):
                    row[x] |= np.int16(2 * counts[x]) >= np.int16(down * across[x])
        labels = grown
    return labels


@kernel
def listed(flags: Bytes) -> Pixels:
    """The places of the ones in whole groups of `flags`."""
    found = np.empty(flags.size + 1, np.uint32)
    return found[: list_set(flags, flags.view(np.uint64), found)]


@kernel
def surprises(
    ring: Bytes, order: Words, levels: Bytes, pixels: Pixels, weights: Floats, out: Steps
) -> None:
    """Write the surprise of some `pixels`. `weights` is K / N at the differences -255 to 255."""
    _surprises(ring.ravel(), order * np.uint64(LANES), levels, pixels, weights, out)


@inner
def _surprises(
    flat: Bytes, offsets: Words, levels: Bytes, pixels: Pixels, weights: Floats, out: Steps
) -> None:
    last, size = pixels.size - 1, offsets.size * LANES
    for at in range(0, pixels.size, 4):  # four at a time, as one sum would wait for each addition
        a, b = pixels[at], pixels[min(at + 1, last)]
        c, d = pixels[min(at + 2, last)], pixels[min(at + 3, last)]
        about_a, of_a = weights[255 - levels[a] :], flat[a // LANES * size + a % LANES :]
        about_b, of_b = weights[255 - levels[b] :], flat[b // LANES * size + b % LANES :]
        about_c, of_c = weights[255 - levels[c] :], flat[c // LANES * size + c % LANES :]
        about_d, of_d = weights[255 - levels[d] :], flat[d // LANES * size + d % LANES :]
        sum_a = sum_b = sum_c = sum_d = 0.0
        for slot in offsets:
            sum_a += about_a[of_a[slot]]
            sum_b += about_b[of_b[slot]]
            sum_c += about_c[of_c[slot]]
            sum_d += about_d[of_d[slot]]
        out[a], out[b] = surprise_steps(sum_a), surprise_steps(sum_b)
        out[c], out[d] = surprise_steps(sum_c), surprise_steps(sum_d)


@inner
def _add_density(
    samples: Bytes, weights: Floats, reach: int, levels: Indices, counts: Indices, density: Floats
) -> tuple[int, int]:
    """Add the kernel about each sample, and return the span of levels that this touches."""
    size = count_levels(samples, levels, counts)
    for i in range(size):
        first, stop = max(levels[i] - reach, 0), min(levels[i] + reach + 1, LEVELS)
        target, source = density[first:stop], weights[LEVELS - 1 + first - levels[i] :]
        count = np.float64(counts[i])
        for level in range(target.size):
            target[level] += count * source[level]
    return max(levels[0] - reach, 0), min(levels[size - 1] + reach + 1, LEVELS)


@kernel
def scores(ring: Bytes, levels: Bytes, pixels: Pixels, weights: Floats) -> Bytes:
    """The score of some `pixels`, from their density at every level, and zero for the rest."""
    out, density = np.zeros(levels.size, np.uint8), np.zeros(LEVELS)
    distinct, counts, masses = np.empty((3, LEVELS), np.int64)
    reach = np.count_nonzero(weights * ring.shape[1] >= NEGLIGIBLE) // 2
    for pixel in pixels:
        first, stop = _add_density(
            ring[pixel // LANES, :, pixel % LANES], weights, reach, distinct, counts, density
        )
        out[pixel] = SCORES - 1
        if density[levels[pixel]]:
            share_out(density[first:stop], masses)
            out[pixel] = tail_score(masses[: stop - first], levels[pixel] - first)
        density[first:stop] = 0
    return out


@kernel
def densities(ring: Bytes, weights: Floats) -> Floats:
    """(pixel, level): the whole density of every pixel."""
    out = np.zeros((len(ring) * LANES, LEVELS))
    distinct, counts = np.empty((2, LEVELS), np.int64)
    for pixel in range(len(out)):
        _add_density(
            ring[pixel // LANES, :, pixel % LANES], weights, LEVELS, distinct, counts, out[pixel]
        )
    return out
