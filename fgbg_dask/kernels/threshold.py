"""The first test: histograms of scores, and the Benjamini-Hochberg threshold from their sum."""

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Flags, Indices
from fgbg_dask.kernels.compile import gufunc, kernel
from fgbg_dask.kernels.evidence import SCORES, p_of
from fgbg_dask.kernels.lanes import bits, count_bits, load_inside, lowest_bit

P_VALUES = p_of(np.arange(SCORES))
HIGHEST = SCORES - 1
NOTHING = SCORES  # the cutoff that no score reaches


@gufunc("u1[:,:], u1[:], f8[::1], i8[::1]", "(y,x),(y),(s)->(s)")
def _count_scores(
    score: Bytes, marked: Bytes, _p_values: NDArray[np.float64], counts: Indices
) -> None:
    counts[:] = 0
    for y in range(len(score)):
        for x in range(0, score.shape[1] if marked[y] else 0, 64):
            scores = load_inside(score, (y, x), 64)
            counts[HIGHEST] += count_bits(bits(scores == HIGHEST))  # as most of an object is
            others = bits((scores > 0) & (scores < HIGHEST))
            while others:
                counts[score[y, x + lowest_bit(others)]] += 1
                others &= others - np.uint64(1)
    counts[0] = score.size - counts.sum()


def histogram(score: Bytes, marked: Bytes | None = None) -> Indices:
    """How many pixels of each frame have each score: (time, y, x) to (time, SCORES)."""
    counts = np.empty((len(score), SCORES), np.int64)
    rows = np.ones(score.shape[:2], np.uint8) if marked is None else marked
    _count_scores(score, rows, P_VALUES, counts)
    return counts


@kernel
def label_above(
    values: NDArray[np.integer], marked: Bytes, limits: NDArray[np.integer], out: Flags
) -> Indices:
    """Label the `values` above each frame's limit, and count them. Only `marked` rows are set."""
    counts = np.zeros(len(values), np.int64)
    for time, y in np.ndindex(marked.shape):
        if marked[time, y]:
            row, limit, labels, count = values[time, y], limits[time], out[time, y], np.int32(0)
            for x in range(row.size):
                labels[x] = label = row[x] > limit
                count = np.int32(count + label)
            counts[time] += count
    return counts


def at_least(counts: Indices) -> Indices:
    """How many pixels reach each score: (time, SCORES) in and out."""
    return counts[:, ::-1].cumsum(axis=1)[:, ::-1]


def fdr_cutoff(counts: Indices, tested: int, alpha: float) -> Indices:
    """Each frame's lowest significant score, by Benjamini-Hochberg over M = `tested` pixels.

    Pixels of equal score have consecutive ranks, of which only the last matters, so the histogram
    gives the same p* as sorting would.
    """
    passes = (counts > 0) & (P_VALUES * tested <= alpha * at_least(counts))
    passes[:, 0] = False  # p = 1, which is also where ignored pixels lie
    return np.where(passes.any(axis=1), passes.argmax(axis=1), NOTHING)


def fpr_cutoff(alpha: float) -> int:
    """The lowest score with p <= alpha."""
    return int(np.argmax(alpha >= P_VALUES))
