"""One Gaussian for each pixel: its fit, its p-score and the closed forms between theta and p."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.evidence import score_of, surprise_of
from fgbg_dask.kernels.lanes import (
    Lanes,
    apart,
    cast,
    fill,
    load,
    load_inside,
    store,
    store_inside,
    where,
)
from fgbg_dask.kernels.levels import LEVELS, Floats
from fgbg_dask.kernels.ranks import COLUMNS, ranked
from fgbg_dask.kernels.table import ENTRY, Table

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
def _mean(total: Lanes, count: int) -> Lanes:
    """To the nearest level, and a half to the even one."""
    return cast(cast(total, np.float32) / count + 2.0**23 - 2.0**23, np.uint8)


@inner
def _median(rows: Bytes) -> Lanes:
    """The middle level of flattened `rows`, or the mean of the middle two."""
    count = rows.size // COLUMNS
    lower = ranked(rows, fill(np.uint8((count - 1) // 2), COLUMNS))
    upper = ranked(rows, fill(np.uint8(count // 2), COLUMNS))
    return _mean(cast(lower, np.uint16) + cast(upper, np.uint16), 2)


@inner
def _variance(deviations: Bytes) -> Lanes:
    """The mean square of the deviations that are not outliers, starting from their median."""
    sigma = MAD_TO_SIGMA * cast(_median(deviations), np.float64)
    variance = sigma * sigma
    for _ in range(3):
        limit = cast(min(OUTLIER**2 * (variance + LEAST_VARIANCE), 255**2), np.uint16)
        squares, kept = fill(np.int32(0), COLUMNS), fill(np.uint16(0), COLUMNS)
        for at in range(0, deviations.size, COLUMNS):
            size = cast(load(deviations, at, COLUMNS), np.uint16)
            squares += cast(where(size * size <= limit, size * size, 0), np.int32)
            kept += cast(size * size <= limit, np.uint16)
        variance = cast(squares, np.float64) / cast(max(kept, 1), np.float64)
    return variance + LEAST_VARIANCE


@kernel
def centres(samples: Bytes, median: bool) -> Bytes:
    """The background image: the median or the mean of (sample, pixel), to the nearest level."""
    count, pixels = samples.shape
    rows, out = np.empty(count * COLUMNS, np.uint8), np.empty(pixels, np.uint8)
    for first in range(0, pixels, COLUMNS):
        total = fill(np.uint16(0), COLUMNS)
        for i in range(count):
            levels = load_inside(samples, (i, first), COLUMNS)
            store(rows, i * COLUMNS, levels)
            total += cast(levels, np.uint16)
        store_inside(out, first, _median(rows) if median else _mean(total, count))
    return out


@kernel
def variances(samples: Bytes, centre: Bytes) -> Floats:
    """Each pixel's variance about its centre, with foreground samples left out."""
    count, pixels = samples.shape
    rows, out = np.empty(count * COLUMNS, np.uint8), np.empty(pixels)
    for first in range(0, pixels, COLUMNS):
        middle = load_inside(centre, first, COLUMNS)
        for i in range(count):
            store(rows, i * COLUMNS, apart(load_inside(samples, (i, first), COLUMNS), middle))
        store_inside(out, first, _variance(rows))
    return out


def gaussian_table(centre: Bytes, variance: Floats | float, *, discrete: bool) -> Table:
    """The evidence of every level at each pixel. Fitted variances are rounded up a little."""
    if isinstance(variance, float):
        rows, distinct = np.zeros(centre.size, np.int64), np.array([[variance]])
    else:
        rows = np.ceil(np.log2(variance / LEAST_VARIANCE) * VARIANCE_STEPS).astype(np.int64)
        distinct = LEAST_VARIANCE * 2 ** (np.arange(rows.max() + 1)[:, None] / VARIANCE_STEPS)
    differences = np.arange(1 - LEVELS, LEVELS)
    density = np.exp(differences**2 / (-2 * distinct)) / np.sqrt(2 * math.pi * distinct)
    p = (discrete_p_score if discrete else erfc_p_score)(differences, distinct)
    origin = rows * differences.size + (LEVELS - 1) - centre
    low, high = np.zeros_like(centre), np.full_like(centre, LEVELS - 1)
    entries = np.empty(p.size, ENTRY)
    entries["score"], entries["surprise"] = score_of(p).ravel(), surprise_of(density).ravel()
    return Table(origin, low, high, centre, entries)
