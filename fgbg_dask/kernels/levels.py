"""Densities over the 256 levels of one channel: their p-scores and their water levels."""

import math
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Indices
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.evidence import (
    MAX_SURPRISE,
    SCORE_STEPS,
    SCORES,
    SURPRISE_STEPS,
    Steps,
    score_of,
)

Floats = NDArray[np.float64]
ENTRY = np.dtype([("score", np.uint8), ("surprise", np.int16)])  # together: one cache miss
Entries = NDArray[np.void]

LEVELS = 256
WHOLE = 2.0**60  # a density's mass is shared out in whole units, whose sums are exact
NEGLIGIBLE = 1e-17  # all 256 levels at this density still have the highest score
TIE = 20  # densities that agree to this many bits are equal: rounding must not split a pair


@inner
def count_levels(samples: Bytes, levels: Indices, counts: Indices) -> int:
    """List the distinct `levels` of one pixel's samples in order, and return how many there are."""
    low, high = LEVELS, 0
    for sample in samples:
        low, high = min(low, sample), max(high, sample)
    counts[low : high + 1] = 0
    for sample in samples:
        counts[sample] += 1
    size = 0
    for level in range(low, high + 1):
        levels[size], counts[size] = level, counts[level]
        size += counts[size] > 0
    return size


@inner
def surprise_steps(density: float) -> int:
    """`evidence.surprise_of` for one density."""
    steps = -math.log(max(density, 1e-300)) * SURPRISE_STEPS
    return int(min(max(steps + 0.5, 0.0), MAX_SURPRISE))


@inner
def support(density: Floats) -> tuple[int, int]:
    """The first and last level that matter, with a negligible one on each side if there is one."""
    low, high = 0, LEVELS - 1
    while low < high and max(density[low], density[low + 1]) < NEGLIGIBLE:
        low += 1
    while low < high and max(density[high], density[high - 1]) < NEGLIGIBLE:
        high -= 1
    return low, high


@inner
def share_out(density: Floats, masses: Indices) -> None:
    """Divide `WHOLE` among the levels in proportion to their density."""
    scale = WHOLE / density.sum()
    for level in range(density.size):
        masses[level] = np.int64(density[level] * scale)


@inner
def tail_score(masses: Indices, level: int) -> int:
    """The score of p, the chance of a level no more likely than this (FDR paper, equation 4)."""
    limit, tail = masses[level] + (masses[level] >> TIE) + 1, 0
    for other in range(masses.size):
        tail += masses[other] if masses[other] <= limit else 0
    return int(min(max(math.log(WHOLE / max(tail, 1)) * SCORE_STEPS, 0.0), SCORES - 1))


def fisher(p_product: Floats) -> Floats:
    """Fisher's method: the p-score of three independent channels, from the product of theirs."""
    x = -np.log(p_product)
    return p_product * (1 + x + x**2 / 2)


@cache
def fisher_scores() -> Bytes:
    """The score of a colour, by the sum of its channels' scores."""
    return score_of(fisher(np.exp(np.arange(3 * SCORES) / -SCORE_STEPS)))


@kernel
def add_chroma(luma: Steps, blue: Steps, red: Steps, by_sum: Steps) -> None:
    """Replace luma's evidence (y, x) by the colour's: `by_sum` at the sum of the channels'."""
    height, width = luma.shape
    for y in range(height):
        row, blues, reds = luma[y], blue[y >> 1], red[y >> 1]
        for x in range(width):
            u = np.uint64(x >> 1)
            row[x] = by_sum[np.uint64(min(row[x] + blues[u] + reds[u], by_sum.size - 1))]


class Table(NamedTuple):
    """The evidence of each level at each of some pixels.

    Pixel i has entries for the levels `low[i]` to `high[i]`, at `origin[i]` + level. Levels beyond
    them have a `NEGLIGIBLE` density, and share the nearest entry.
    """

    origin: NDArray[np.int32]
    low: Bytes
    high: Bytes
    entries: Entries

    @classmethod
    def of(cls, densities: Floats) -> Self:
        """From (pixel, level)."""
        return cls(*_tabulate(densities))

    def look_up(self, levels: Bytes, start: int, score: Bytes, surprise: Steps) -> None:
        """Fill in the evidence of `levels` (time, pixel), in which ours begin at `start`."""
        _look_up(*self, levels, start, score, surprise)

    def water_level(self, cutoff: int) -> Floats:
        """Each pixel's highest density among the levels that reach the score `cutoff`, or zero."""
        return _water_level(*self, cutoff)


@kernel
def _tabulate(densities: Floats) -> tuple[NDArray[np.int32], Bytes, Bytes, Entries]:
    pixels, size = len(densities), 0
    origin = np.empty(pixels, np.int32)
    low, high = np.empty(pixels, np.uint8), np.empty(pixels, np.uint8)
    for pixel in range(pixels):
        first, last = support(densities[pixel])
        origin[pixel], low[pixel], high[pixel] = size - first, first, last
        size += last + 1 - first
    entries = np.empty(size, ENTRY)
    room = np.empty(LEVELS, np.int64)
    for pixel in range(pixels):
        density = densities[pixel, low[pixel] : high[pixel] + 1]
        masses, at = room[: density.size], origin[pixel] + low[pixel]
        share_out(density, masses)
        for level in range(density.size):
            entries[at + level]["score"] = tail_score(masses, level)
            entries[at + level]["surprise"] = surprise_steps(density[level])
    return origin, low, high, entries


@kernel
def _look_up(
    origin: NDArray[np.int32],
    low: Bytes,
    high: Bytes,
    entries: Entries,
    levels: Bytes,
    start: int,
    score: Bytes,
    surprise: Steps,
) -> None:
    for time in range(len(levels)):
        seen, score_out, surprise_out = (
            levels[time, start:],
            score[time, start:],
            surprise[time, start:],
        )
        for i in range(origin.size):
            entry = entries[np.uint64(origin[i] + min(max(seen[i], low[i]), high[i]))]
            score_out[i], surprise_out[i] = entry["score"], entry["surprise"]


@kernel
def _water_level(
    origin: NDArray[np.int32], low: Bytes, high: Bytes, entries: Entries, cutoff: int
) -> Floats:
    level = np.zeros(origin.size)
    for i in range(origin.size):
        least = MAX_SURPRISE + 1
        for entry in entries[origin[i] + low[i] : origin[i] + high[i] + 1]:
            if entry["score"] >= cutoff:
                least = min(least, entry["surprise"])
        if least <= MAX_SURPRISE:
            level[i] = math.exp(least / -SURPRISE_STEPS)
    return level
