"""The ratio test: log(theta P_F / P_B), which is positive where equation 4 says foreground."""

import math
from typing import NamedTuple

import numpy as np

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.compile import inner
from fgbg_dask.kernels.evidence import SURPRISE_STEPS, Steps
from fgbg_dask.kernels.foreground import Model, Room, densities_in_cell
from fgbg_dask.kernels.labels import (
    BAND,
    MARGIN,
    ROWS,
    STRIP,
    Labels,
    count_neighbours,
    place_of,
    prepare_counts,
    relabel,
)
from fgbg_dask.kernels.lanes import apart, bits, cast, fill, load, load_inside, store, unbits, where
from fgbg_dask.kernels.places import Places, list_bits


class Pixels(NamedTuple):
    """What the test reads of one frame."""

    luma: Bytes
    chroma: Bytes
    surprise: Steps
    first: Bytes


class Bounds(NamedTuple):
    """All in `SURPRISE_STEPS`. Each of `alone` to `twin`, added to a surprise, bounds a ratio."""

    log_theta: int
    floor: int
    ceiling: int
    alone: int
    """Without foreground neighbours."""
    least: int
    most: int
    """With any."""
    twin: int
    """The least with one neighbour of the pixel's own colour."""
    fall: float
    """From that, times the square of the neighbour's difference in luma."""


@inner
def _steps(density: float) -> int:
    return round(math.log(max(density, 1e-300)) * SURPRISE_STEPS)


@inner
def bounds_of(model: Model, tints: int, log_theta: int, floor: int, ceiling: int) -> Bounds:
    peak = model.kernels[0, 0] * model.kernels[1, 0] ** tints
    peak, flat = (1 - model.flat_share) * peak, model.flat_share * model.uniform
    return Bounds(
        log_theta,
        floor,
        ceiling,
        log_theta + _steps(model.uniform),
        max(log_theta + _steps(flat), -32_000),
        log_theta + _steps(max(peak + flat, model.uniform)) + 1,
        log_theta + _steps(peak / (2 * model.radius + 1) ** 2) - 2,
        math.log(model.kernels[0, 0] / model.kernels[0, 1]) * SURPRISE_STEPS * 1.001,
    )


@inner
def _settled_by_twin(
    pixels: Pixels, labels: Labels, bounds: Bounds, strip: int, y: int
) -> np.uint64:
    """Where the ratio is at its ceiling by one neighbour: that above or below, of equal chroma."""
    at, other = (y, strip * STRIP), (min(y ^ 1, labels.height - 1), strip * STRIP)
    own, twins = load_inside(pixels.luma, at, STRIP), load_inside(pixels.luma, other, STRIP)
    away = cast(apart(own, twins), np.float32)
    least = cast(load_inside(pixels.surprise, at, STRIP), np.float32) - bounds.fall * away * away
    return bits(least >= bounds.ceiling - bounds.twin) & labels.words[1 + strip, MARGIN + (y ^ 1)]


@inner
def _bound_row(
    pixels: Pixels, labels: Labels, bounds: Bounds, strip: int, y: int, ratio: Steps
) -> np.uint64:
    """Set a row of a cell where bounds decide the ratio, and return where they do not."""
    surprise = load_inside(pixels.surprise, (y, strip * STRIP), STRIP)
    counted = load(labels.counts, (y % BAND, 0), STRIP) > 0
    value = min(where(counted, surprise + bounds.least, surprise + bounds.alone), bounds.ceiling)
    passed = load_inside(pixels.first, (y, strip * STRIP), STRIP) > 0
    value = where(counted | passed, value, min(value, 0))
    value = where(surprise > 0, max(value, bounds.floor), bounds.floor)
    unsure = (
        counted
        & (surprise > 0)
        & (value < bounds.ceiling)
        & (surprise + bounds.most > bounds.floor)
    )
    settled = bits(unsure) and bits(unsure) & _settled_by_twin(pixels, labels, bounds, strip, y)
    store(ratio, (strip, y, 0), where(unbits(settled), bounds.ceiling, value))
    return bits(unsure) ^ settled


@inner
def rate(
    pixels: Pixels,
    labels: Labels,
    model: Model,
    bounds: Bounds,
    cells: Places,
    room: Room,
    ratio: Steps,
) -> None:
    """Set the `ratio` (strip, y, x) of some cells, held between its floor and its ceiling.

    A pixel with no foreground neighbours stays at or below zero unless it passed the first test,
    and one with no surprise is at the floor. P_F is worked out only where it can matter.
    """
    if model.radius:
        prepare_counts(labels, cells, model.radius)
    else:
        labels.counts[:] = 0
    for cell in cells:
        strip, band = place_of(labels, cell)
        top, left, count = band * BAND, strip * STRIP, 0
        if model.radius:
            count_neighbours(labels, strip, band, model.radius)
        for y in range(top, min(top + BAND, labels.height)):
            unsure = _bound_row(pixels, labels, bounds, strip, y, ratio)
            count = list_bits(unsure, (y - top) * STRIP, room.places, count)
        if count:
            densities_in_cell(pixels.luma, pixels.chroma, labels, model, top, left, count, room)
        for i in range(count):
            y, x = top + room.places[i] // STRIP, room.places[i] % STRIP
            value = pixels.surprise[y, left + x] + bounds.log_theta + _steps(room.densities[i])
            ratio[strip, y, x] = min(max(value, bounds.floor), bounds.ceiling)


@inner
def label_by_ratio(ratio: Steps, cells: Places, radius: int, labels: Labels) -> None:
    """Apply equation 4 to some cells."""
    for cell in cells:
        (strip, band), words = place_of(labels, cell), fill(np.uint64(0), BAND)
        for y in range(band * BAND, min((band + 1) * BAND, labels.height)):
            word = bits(load(ratio, (strip, y, 0), STRIP) > 0)
            words = where(load(ROWS, 0, BAND) == y % BAND, word, words)
        relabel(labels, strip, band, words, radius)
