"""The first test: histograms of scores, and the Benjamini-Hochberg threshold from their sum."""

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Indices
from fgbg_dask.kernels.compile import gufunc
from fgbg_dask.kernels.evidence import SCORES, p_of

P_VALUES = p_of(np.arange(SCORES))
NOTHING = SCORES  # the cutoff that no score reaches


@gufunc("u1[:,::1], f8[::1], i8[::1]", "(y,x),(s)->(s)")
def _count_scores(score: Bytes, _p_values: NDArray[np.float64], counts: Indices) -> None:
    flat = score.ravel()
    whole = flat.size // 8 * 8
    words = flat[:whole].view(np.uint64)
    lanes = np.zeros((8, SCORES), np.uint32)  # so that equal neighbours do not wait for each other
    for word in words:
        if word:  # most scores are zero
            for byte in range(8):
                lanes[byte, (word >> np.uint64(8 * byte)) & np.uint64(255)] += 1
    for value in flat[whole:]:
        lanes[0, value] += 1
    total = 0
    for value in range(1, SCORES):
        counts[value] = lanes[:, value].sum()
        total += counts[value]
    counts[0] = flat.size - total


def histogram(score: Bytes) -> Indices:
    """How many pixels of each frame have each score: (time, y, x) to (time, SCORES)."""
    counts = np.empty((len(score), SCORES), np.int64)
    _count_scores(score, P_VALUES, counts)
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
