"""The exact density, surprise and score of the pixels that need them.

Sums go by the samples' age or level, so they do not depend on where the ring happens to start.
"""

import math

import numpy as np

from fgbg_dask.frames import Bytes, Indices, aligned_bytes
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.evidence import (
    MAX_SURPRISE,
    SCORES,
    SURPRISE_STEPS,
    Steps,
    density_of,
    score_of,
)
from fgbg_dask.kernels.labels import Words
from fgbg_dask.kernels.lanes import bits, fill, fold_sum, load, prefetch, store, unbits, where
from fgbg_dask.kernels.levels import (
    LEVELS,
    NEGLIGIBLE,
    RUN,
    Floats,
    count_levels,
    new_counter,
    surprise_steps,
    tail_score,
)
from fgbg_dask.kernels.places import Places, list_bits
from fgbg_dask.kernels.sliding.ring import LANES

HOPELESS = math.ceil(-math.log(NEGLIGIBLE) * SURPRISE_STEPS)  # a surprise with the highest score
LINE = 8  # numbers in a cache line
ALONG = np.arange(RUN)


def most_scores(weights: Floats, history: int, variance: float) -> Bytes:
    """By surprise, the highest score that a level can have, whatever the samples are.

    The density falls no faster than one kernel does. So beside the levels that are at least as
    likely as this one there lies at least one kernel's tail, as far as there are levels left.
    """
    peak, mass = weights.max() * history, weights.sum() * history
    density = np.minimum(density_of(np.arange(HOPELESS) + 1), peak)[:, None]
    distance, steps = np.sqrt(2 * variance * np.log(peak / density)), np.arange(1, RUN)
    tail = peak * np.exp((distance + steps) ** 2 / (-2 * variance))
    tail *= steps <= LEVELS - mass / density
    most = np.full(MAX_SURPRISE + 1, SCORES - 1, np.uint8)
    most[:HOPELESS] = score_of((density[:, 0] + tail.sum(axis=1)) / mass)
    return most


@kernel
def _listed(flags: Words) -> Places:
    out, count = np.empty(flags.size * LANES, np.uint32), 0
    for group in range(flags.size):
        count = list_bits(flags[group], group * LANES, out, count)
    return out[:count]


@kernel
def recall(old_levels: Bytes, old: Steps, known: Words, levels: Bytes, out: Steps) -> Words:
    """Copy the `known` surprises of pixels whose level is the same again, and flag them."""
    same = np.zeros_like(known)
    for group in np.flatnonzero(known):
        at = group * LANES
        same[group] = known[group] & bits(load(levels, at, LANES) == load(old_levels, at, LANES))
        store(out, at, where(unbits(same[group]), load(old, at, LANES), load(out, at, LANES)))
    return same


@kernel
def surprises(
    ring: Bytes, order: Words, levels: Bytes, flags: Words, weights: Floats, out: Steps
) -> None:
    """Write the flagged pixels' surprise. `weights` is K / N at the differences -255 to 255."""
    _surprises(ring.ravel(), order * np.uint64(LANES), levels, _listed(flags), weights, out)


@inner
def _surprises(
    flat: Bytes, offsets: Words, levels: Bytes, pixels: Places, weights: Floats, out: Steps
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
        following = flat[pixels[min(at + 7, last)] // LANES * size :]
        for slot in offsets:
            prefetch(following, slot)
            sum_a += about_a[of_a[slot]]
            sum_b += about_b[of_b[slot]]
            sum_c += about_c[of_c[slot]]
            sum_d += about_d[of_d[slot]]
        out[a], out[b] = surprise_steps(sum_a), surprise_steps(sum_b)
        out[c], out[d] = surprise_steps(sum_c), surprise_steps(sum_d)


def shifted(weights: Floats, least: float = 0) -> Floats:
    """`weights` from `least` up, in rows that each start one later, so that loads are aligned."""
    padded = np.pad(np.where(weights >= least, weights, 0), (0, RUN + LINE))
    rows = np.lib.stride_tricks.sliding_window_view(padded, padded.size - LINE + 1)
    out = aligned_bytes((rows.nbytes,)).view(np.float64).reshape(rows.shape)
    out[:] = rows
    return out


@inner
def _set_density(
    levels: Indices, counts: Indices, kernels: Floats, reach: int, density: Floats
) -> tuple[int, int, float]:
    """Set whole runs of `density`, from the first level within `reach` of a sample.

    Returns that level, how many follow in those runs, and their sum. `kernels` are `shifted`.
    """
    first, stop = max(levels[0] - reach, 0), min(levels[-1] + reach + 1, LEVELS)
    total, low, size = fill(0.0, RUN), 0, 0
    for start in range(first, stop, RUN):
        while levels[low] + reach < start:
            low += 1
        run = fill(0.0, RUN)
        for i in range(np.uint64(low), np.uint64(levels.size)):
            at = LEVELS - 1 + start - levels[i]
            if levels[i] - reach >= start + RUN:
                break
            run += load(kernels, (at & LINE - 1, at & -LINE), RUN) * counts[i]
        run = where(load(ALONG, 0, RUN) < stop - start, run, 0)
        store(density, size, run)
        total, size = total + run, size + RUN
    return first, size, fold_sum(total, 1)[0]


@kernel
def scores(ring: Bytes, levels: Bytes, surprise: Steps, flags: Words, kernels: Floats) -> Bytes:
    """The score of the flagged pixels, from their density at every level. The rest are not set."""
    out, density, counter = np.empty(levels.size, np.uint8), np.empty(LEVELS), new_counter()
    distinct, counts = np.empty((2, LEVELS), np.int64)
    reach = np.count_nonzero(kernels[0]) // 2
    for pixel in _listed(flags):
        out[pixel] = SCORES - 1
        if surprise[pixel] <= HOPELESS:
            seen = count_levels(ring[pixel // LANES, :, pixel % LANES], counter, distinct, counts)
            first, size, total = _set_density(distinct[:seen], counts, kernels, reach, density)
            if first <= levels[pixel] < first + size:
                out[pixel] = tail_score(density[:size], total, levels[pixel] - first)
    return out


@kernel
def densities(ring: Bytes, kernels: Floats) -> Floats:
    """(pixel, level): the whole density of every pixel."""
    out, counter = np.empty((len(ring) * LANES, LEVELS)), new_counter()
    distinct, counts = np.empty((2, LEVELS), np.int64)
    for pixel in range(len(out)):
        seen = count_levels(ring[pixel // LANES, :, pixel % LANES], counter, distinct, counts)
        _set_density(distinct[:seen], counts, kernels, LEVELS, out[pixel])
    return out
