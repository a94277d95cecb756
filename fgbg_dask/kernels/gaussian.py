"""One Gaussian for each pixel: its fit, its p-score and the closed forms between theta and p."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fgbg_dask.frames import Bytes, Indices
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.evidence import score_of, surprise_of
from fgbg_dask.kernels.levels import ENTRY, LEVELS, Floats, Table, count_levels

LEAST_VARIANCE = 6.0  # added to a fitted variance: few samples, or compressed ones, understate it
VARIANCE_STEPS = 16  # per doubling. Pixels of like variance share a table
OUTLIER = 3.0  # standard deviations, beyond which a sample is taken for foreground
MAD_TO_SIGMA = 1.4826


def erfc_p_score(difference: ArrayLike, variance: ArrayLike) -> Floats:
    """The chance of a Gaussian deviation at least this large (FDR paper, equation 5)."""
    from scipy.special import erfc

    return erfc(np.abs(difference) / np.sqrt(np.multiply(2, variance)))


def discrete_p_score(difference: ArrayLike, variance: ArrayLike) -> Floats:
    """The same for noise rounded to whole levels, where 7 stands for all above 6.5."""
    return erfc_p_score(np.maximum(np.abs(difference) - 0.5, 0), variance)


def theta_from_p(p: ArrayLike, variance: float) -> Floats:
    """The threshold on a Gaussian P_B that has the false positive rate `p`.

    >>> round(float(theta_from_p(0.0143, 6)), 5)
    0.00811
    """
    from scipy.special import erfcinv

    return np.exp(-(erfcinv(p) ** 2)) / math.sqrt(2 * math.pi * variance)


def p_from_theta(theta: ArrayLike, variance: float) -> Floats:
    """The false positive rate of the threshold `theta` on a Gaussian P_B.

    >>> round(float(p_from_theta(0.00811, 6)), 4)
    0.0143
    """
    with np.errstate(divide="ignore"):
        squared = -2 * np.log(np.multiply(theta, math.sqrt(2 * math.pi * variance)))
    return erfc_p_score(np.sqrt(np.maximum(squared, 0)), 1)


@inner
def _median(levels: Indices, counts: Indices, total: int) -> int:
    """The middle sample's level, or the mean of the middle two."""
    seen, lower = 0, -1
    for i in range(levels.size):
        seen += counts[i]
        if lower < 0 and 2 * seen >= total:
            lower = levels[i]
        if 2 * seen > total:
            return round((lower + levels[i]) / 2)
    return lower


@inner
def _variance(levels: Indices, counts: Indices, total: int) -> float:
    """The mean square of the deviations that are not outliers, starting from their median."""
    variance = (MAD_TO_SIGMA * _median(levels, counts, total)) ** 2
    for _ in range(3):
        limit, squares, kept = OUTLIER**2 * (variance + LEAST_VARIANCE), 0, 0
        for i in range(levels.size):
            if levels[i] ** 2 <= limit:
                squares += counts[i] * levels[i] ** 2
                kept += counts[i]
        variance = squares / max(kept, 1)
    return variance + LEAST_VARIANCE


@kernel
def centres(samples: Bytes, median: bool) -> Bytes:
    """The background image: the median or the mean of (sample, pixel), to the nearest level."""
    total, pixels = samples.shape
    levels, counts = np.empty(LEVELS, np.int64), np.empty(LEVELS, np.int64)
    out = np.empty(pixels, np.uint8)
    for pixel in range(pixels):
        if median:
            size = count_levels(samples[:, pixel], levels, counts)
            out[pixel] = _median(levels[:size], counts, total)
        else:
            out[pixel] = round(samples[:, pixel].sum() / total)
    return out


@kernel
def variances(samples: Bytes, centre: Bytes) -> Floats:
    """Each pixel's variance about its centre, with foreground samples left out."""
    total, pixels = samples.shape
    levels, counts = np.empty(LEVELS, np.int64), np.empty(LEVELS, np.int64)
    apart, out = np.empty(total, np.uint8), np.empty(pixels)
    for pixel in range(pixels):
        for i in range(total):
            apart[i] = abs(np.int64(samples[i, pixel]) - centre[pixel])
        size = count_levels(apart, levels, counts)
        out[pixel] = _variance(levels[:size], counts, total)
    return out


def gaussian_table(centre: Bytes, variance: Floats | float, *, discrete: bool) -> Table:
    """The evidence of every level at each pixel. Fitted variances are rounded up a little."""
    if isinstance(variance, float):
        rows, distinct = np.zeros(centre.size, np.int32), np.array([[variance]])
    else:
        rows = np.ceil(np.log2(variance / LEAST_VARIANCE) * VARIANCE_STEPS).astype(np.int32)
        distinct = LEAST_VARIANCE * 2 ** (np.arange(rows.max() + 1)[:, None] / VARIANCE_STEPS)
    differences = np.arange(1 - LEVELS, LEVELS)
    density = np.exp(differences**2 / (-2 * distinct)) / np.sqrt(2 * math.pi * distinct)
    p = (discrete_p_score if discrete else erfc_p_score)(differences, distinct)
    origin = rows * differences.size + (LEVELS - 1) - centre
    low, high = np.zeros_like(centre), np.full_like(centre, LEVELS - 1)
    entries = np.empty(p.size, ENTRY)
    entries["score"], entries["surprise"] = score_of(p).ravel(), surprise_of(density).ravel()
    return Table(origin, low, high, entries)
