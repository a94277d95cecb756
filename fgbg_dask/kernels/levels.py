"""Densities over the 256 levels of one channel, and their p-scores."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Indices
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.evidence import MAX_SURPRISE, SCORE_STEPS, SCORES, SURPRISE_STEPS, score_of
from fgbg_dask.kernels.lanes import bits, cast, fill, fold_sum, load, lowest_bit, store, where

Floats = NDArray[np.float64]

LEVELS = 256
RUN = 32  # levels worked on at once
WHOLE = 2.0**60  # a density's mass is shared out in whole units, whose sums are exact
NEGLIGIBLE = 1e-17  # all 256 levels at this density still have the highest score
TIE = 20  # densities that agree to this many bits are equal: rounding must not split a pair


@kernel
def new_counter() -> Bytes:
    """Room for `count_levels`: four histograms, as equal samples would queue for a single one."""
    return np.zeros((4, LEVELS), np.uint8)


@inner
def count_levels(samples: Bytes, counter: Bytes, levels: Indices, counts: Indices) -> int:
    """List the distinct `levels` of up to 255 samples in order, and return how many there are."""
    for i in range(samples.size):
        counter[i & 3, samples[i]] += 1
    size = 0
    for first in range(0, LEVELS, 64):
        totals = none = fill(np.uint8(0), 64)
        for row in range(4):
            totals += load(counter, (row, first), 64)
            store(counter, (row, first), none)
        seen = bits(totals > 0)
        while seen:
            levels[size], counts[size] = first + lowest_bit(seen), totals[lowest_bit(seen)]
            size, seen = size + 1, seen & seen - np.uint64(1)
    return size


@inner
def surprise_steps(density: float) -> int:
    """`evidence.surprise_of` for one density."""
    steps = -math.log(max(density, 1e-300)) * SURPRISE_STEPS
    return int(min(max(steps + 0.5, 0.0), MAX_SURPRISE))


@inner
def score_steps(tail: int) -> int:
    """`evidence.score_of` for a share of `WHOLE`."""
    return int(min(max(math.log(WHOLE / max(tail, 1)) * SCORE_STEPS, 0.0), SCORES - 1))


@inner
def tied(mass: int) -> int:
    """The greatest mass that counts as equal to this, for one or for lanes of them."""
    return mass + (mass >> TIE) + 1


@inner
def tail_score(density: Floats, total: float, level: int) -> int:
    """The score of p, the chance of a level no more likely than this (FDR paper, equation 4).

    `density` has whole runs, and sums to `total`.
    """
    scale, tail = WHOLE / total, fill(np.int64(0), RUN)
    limit = tied(np.int64(density[level] * scale))
    for start in range(0, density.size, RUN):
        masses = cast(load(density, start, RUN) * scale, np.int64)
        tail += where(masses <= limit, masses, 0)
    return score_steps(fold_sum(tail, 1)[0])


def fisher(p_product: Floats) -> Floats:
    """Fisher's method: the p-score of three independent channels, from the product of theirs."""
    x = -np.log(p_product)
    return p_product * (1 + x + x**2 / 2)


@cache
def joint_scores(*, colour: bool) -> Bytes:
    """The score of a pixel, by the sum of its channels' scores."""
    if not colour:
        return np.arange(SCORES, dtype=np.uint8)
    return score_of(fisher(np.exp(np.arange(3 * SCORES) / -SCORE_STEPS)))
