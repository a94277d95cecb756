"""A mixture of Gaussians for each pixel, of which the heavy components are the background."""

import math

import numpy as np

from fgbg_dask.frames import Bytes, Indices
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.gaussian import LEAST_VARIANCE
from fgbg_dask.kernels.levels import LEVELS, Floats, count_levels, new_counter

ROUNDS = 4  # of expectation and maximisation
SEED_REACH = 8  # levels on each side of a component's first mean that it claims
BACKGROUND_SHARE = 0.6  # the strongest components, up to this much weight, are the background
REACH = 9.5  # standard deviations, beyond which a component adds nothing
WEIGHT, MEAN, VARIANCE = range(3)


@inner
def _seed(levels: Indices, counts: Indices, free: Indices, parts: Floats) -> int:
    """Start each component where most unclaimed samples are. Returns how many were needed."""
    for i in range(levels.size):
        free[i] = counts[i]
    for k in range(len(parts)):
        best = most = first = 0
        for i in range(levels.size):
            if free[i]:
                while levels[first] < levels[i] - SEED_REACH:
                    first += 1
                near = 0
                for j in range(first, min(i + SEED_REACH + 1, levels.size)):
                    near += free[j] * max(SEED_REACH + 1 - abs(levels[j] - levels[i]), 0)
                if near > most:
                    best, most = levels[i], near
        if not most:
            return k
        parts[k, WEIGHT], parts[k, MEAN], parts[k, VARIANCE] = most, best, SEED_REACH**2 / 4
        for j in range(levels.size):
            free[j] *= abs(levels[j] - best) > SEED_REACH
    return len(parts)


@inner
def _improve(levels: Indices, counts: Indices, parts: Floats, sums: Floats, shares: Floats) -> None:
    """One round of expectation and maximisation. Weights count samples."""
    sums[:] = 0
    for i in range(levels.size):
        nearest, total = np.inf, 0.0
        for k in range(len(parts)):
            shares[k] = (levels[i] - parts[k, MEAN]) ** 2 / (2 * parts[k, VARIANCE])
            nearest = min(nearest, shares[k])
        for k in range(len(parts)):
            beyond = shares[k] - nearest  # so that a level far from all of them cannot underflow
            decay = 1.0 if beyond == 0 else 0.0 if beyond > REACH**2 / 2 else math.exp(-beyond)
            shares[k] = decay * parts[k, WEIGHT] / math.sqrt(parts[k, VARIANCE])
            total += shares[k]
        for k in range(len(parts)):
            share = counts[i] * shares[k] / total
            sums[k, 0] += share
            sums[k, 1] += share * levels[i]
            sums[k, 2] += share * levels[i] ** 2
    for k in range(len(parts)):
        parts[k, WEIGHT] = weight = max(sums[k, 0], 1e-100)
        parts[k, MEAN] = mean = sums[k, 1] / weight
        parts[k, VARIANCE] = max(sums[k, 2] / weight - mean**2, 0.0) + LEAST_VARIANCE


@inner
def _keep_background(parts: Floats, total: int, kept: Floats) -> None:
    """Stauffer and Grimson's rule: take components by weight over width until they weigh enough."""
    kept[:] = 0
    while kept.sum() < BACKGROUND_SHARE * total:
        best, most = 0, 0.0
        for k in range(len(parts)):
            strength = parts[k, WEIGHT] / math.sqrt(parts[k, VARIANCE])
            if not kept[k] and strength > most:
                best, most = k, strength
        kept[best] = parts[best, WEIGHT]


@inner
def _add_gaussian(weight: float, mean: float, variance: float, density: Floats) -> None:
    """Add one component. From level to level its ratio changes by a constant factor."""
    reach = REACH * math.sqrt(variance)
    first, last = max(math.ceil(mean - reach), 0), min(math.floor(mean + reach), LEVELS - 1)
    value = math.exp((first - mean) ** 2 / (-2 * variance)) / math.sqrt(2 * math.pi * variance)
    ratio, factor = math.exp((mean - first - 0.5) / variance), math.exp(-1 / variance)
    for level in range(first, last + 1):
        density[level] += weight * value
        value *= ratio
        ratio *= factor


@kernel
def mixture_densities(samples: Bytes, components: int) -> Floats:
    """(pixel, level): the background's density, of up to `components` fitted to the samples."""
    total, pixels = samples.shape
    densities, counter = np.zeros((pixels, LEVELS)), new_counter()
    levels, counts, free = np.empty((3, LEVELS), np.int64)
    room, sums, shares = np.empty((components, 3)), np.empty((components, 3)), np.empty(components)
    for pixel in range(pixels):
        seen = levels[: count_levels(samples[:, pixel], counter, levels, counts)]
        parts = room[: _seed(seen, counts, free, room)]
        for _ in range(ROUNDS if len(parts) > 1 else 1):
            _improve(seen, counts, parts, sums, shares)
        _keep_background(parts, total, shares)
        for k in range(len(parts)):
            if shares[k]:
                weight = shares[k] / shares.sum()
                _add_gaussian(weight, parts[k, MEAN], parts[k, VARIANCE], densities[pixel])
    return densities
