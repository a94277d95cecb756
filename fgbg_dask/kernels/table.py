"""The evidence of every level, worked out in advance from densities that do not change."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Indices
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.evidence import MAX_SURPRISE, SCORE_STEPS, SCORES, SURPRISE_STEPS
from fgbg_dask.kernels.lanes import (
    Lanes,
    apart,
    bits,
    cast,
    fill,
    load,
    load_inside,
    lowest_bit,
    store,
    view_as,
    where,
)
from fgbg_dask.kernels.levels import (
    LEVELS,
    NEGLIGIBLE,
    RUN,
    WHOLE,
    Floats,
    score_steps,
    surprise_steps,
    tied,
)

ENTRY = np.dtype([("score", np.uint8), ("surprise", np.int16)])  # together: one cache miss
Entries = NDArray[np.void]

ROOT_HALF = np.float64(math.sqrt(0.5)).view(np.int64)
SLACK = 1e-5  # of a step: more than the error of `_log`
ONE = np.uint64(1)


class Table(NamedTuple):
    """The evidence of each level at each of some pixels.

    Pixel i has entries for the levels `low[i]` to `high[i]`, at `origin[i]` + level. Levels beyond
    them have a `NEGLIGIBLE` density, and share the nearest entry.
    """

    origin: Indices
    low: Bytes
    high: Bytes
    mode: Bytes
    """The likeliest level."""
    entries: Entries

    @classmethod
    def of(cls, bands: Iterable[Floats], pixels: int) -> Self:
        """From the densities (pixel, level) of so many `pixels`, a band of them at a time."""
        origin, (low, high, mode) = np.empty(pixels, np.int64), np.empty((3, pixels), np.uint8)
        entries, done, size = np.empty(pixels * LEVELS, ENTRY), 0, 0  # unused pages cost nothing
        for band in bands:
            size = _tabulate(band, done, size, cls(origin, low, high, mode, entries))
            done += len(band)
        entries.resize(size, refcheck=False)
        return cls(origin, low, high, mode, entries)

    def water_level(self, cutoff: int) -> Floats:
        """Each pixel's highest density among the levels that reach the score `cutoff`, or zero."""
        return _water_level(self, cutoff)


@inner
def entry_index(table: Table, pixel: int, level: int) -> np.uint64:
    i = np.uint64(pixel)
    return np.uint64(table.origin[i] + min(max(level, table.low[i]), table.high[i]))


@inner
def _support(density: Floats) -> tuple[int, int]:
    """The first and last level that matter, with a negligible one on each side if there is one."""
    low, high = 0, LEVELS - 1
    while low < LEVELS - RUN and not bits(load(density, low, RUN) >= NEGLIGIBLE):
        low += RUN
    while low < high and density[low] < NEGLIGIBLE:
        low += 1
    while high - RUN >= low and not bits(load(density, high + 1 - RUN, RUN) >= NEGLIGIBLE):
        high -= RUN
    while low < high and density[high] < NEGLIGIBLE:
        high -= 1
    return max(low - 1, 0), min(high + 1, LEVELS - 1)


@inner
def _log(values: Lanes) -> Lanes:
    """The logarithm to within 4e-8, by the series of the inverse hyperbolic tangent."""
    raw = view_as(values, np.int64)
    exponent = raw - ROOT_HALF >> 52
    near_one = view_as(raw - (exponent << 52), np.float64)
    z = (near_one - 1) / (near_one + 1)
    square = z * z
    series = z * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))
    return cast(exponent, np.float64) * math.log(2) + series


@inner
def _round_down(steps: Lanes, most: int, out: Indices, at: int) -> np.uint64:
    """Store whole steps from 0 to `most`. Returns where an error of `SLACK` could change them."""
    steps = min(max(steps, 0.5), most + 0.5)
    whole = cast(steps, np.int64)
    store(out, at, whole)
    return bits(apart(steps - cast(whole, np.float64), 0.5) > 0.5 - SLACK)


@inner
def _set_evidence(density: Floats, masses: Indices, scores: Indices, surprises: Indices) -> None:
    """`tail_score` and `surprise_steps` at every level."""
    scale = WHOLE / density.sum()
    for start in range(0, density.size, RUN):
        store(masses, start, cast(load_inside(density, start, RUN) * scale, np.int64))
    for start in range(0, density.size, RUN):
        limits, tails = tied(load(masses, start, RUN)), fill(np.int64(0), RUN)
        for other in range(density.size):
            tails = where(masses[other] <= limits, tails + masses[other], tails)
        log_p = _log(cast(max(tails, 1), np.float64) * (1 / WHOLE))
        unsure = _round_down(log_p * -SCORE_STEPS, SCORES - 1, scores, start)
        run: Lanes = max(load_inside(density, start, RUN), 1e-300)
        unsure |= _round_down(0.5 - _log(run) * SURPRISE_STEPS, MAX_SURPRISE, surprises, start)
        while unsure:
            lane, unsure = lowest_bit(unsure), unsure & unsure - ONE
            scores[start + lane] = score_steps(tails[lane])
            surprises[start + lane] = surprise_steps(run[lane])


@inner
def _add_pixel(density: Floats, pixel: int, size: int, room: Indices, table: Table) -> int:
    low, high = _support(density)
    density, mode = density[low : high + 1], 0
    _set_evidence(density, room[0], room[1], room[2])
    entries, peak = table.entries[size:], 0.0
    for level in range(density.size):
        entries[level]["score"], entries[level]["surprise"] = room[1, level], room[2, level]
        mode, peak = level if density[level] > peak else mode, max(density[level], peak)
    table.origin[pixel], table.mode[pixel] = size - low, low + mode
    table.low[pixel], table.high[pixel] = low, high
    return size + density.size


@kernel
def _tabulate(densities: Floats, first: int, size: int, table: Table) -> int:
    """Add the pixels from `first` on to a table of `size` entries, and return its new size."""
    room = np.empty((3, LEVELS), np.int64)
    for i in range(len(densities)):
        size = _add_pixel(densities[i], first + i, size, room, table)
    return size


@kernel
def _water_level(table: Table, cutoff: int) -> Floats:
    origin, low, high, _, entries = table
    level = np.zeros(origin.size)
    for i in range(origin.size):
        least = MAX_SURPRISE + 1
        for entry in entries[origin[i] + low[i] : origin[i] + high[i] + 1]:
            if entry["score"] >= cutoff:
                least = min(least, entry["surprise"])
        if least <= MAX_SURPRISE:
            level[i] = math.exp(least / -SURPRISE_STEPS)
    return level
