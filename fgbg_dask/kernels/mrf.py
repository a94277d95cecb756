"""The Markov random field: each pixel's threshold leans toward its neighbours' labels."""

from typing import NamedTuple

import numpy as np

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.compile import inner
from fgbg_dask.kernels.evidence import SCORE_STEPS, SURPRISE_STEPS, Steps
from fgbg_dask.kernels.labels import (
    BAND,
    ROWS,
    STRIP,
    Labels,
    count_neighbours,
    place_of,
    prepare_counts,
    relabel,
)
from fgbg_dask.kernels.lanes import Lanes, bits, cast, fill, load, load_inside, where
from fgbg_dask.kernels.places import Places

COLUMNS = np.arange(STRIP, dtype=np.int32)


class Markov(NamedTuple):
    radius: int
    gamma: float
    framed: bool
    """Places outside the frame are background. Otherwise they are not neighbours."""
    ceiling: int
    """Of the ratio, where there is no doubt."""


@inner
def _within(place: Lanes, size: int, field: Markov) -> Lanes:
    """How many rows, or columns, of a neighbourhood count, for one place or for lanes of them."""
    beyond = max(field.radius - place, 0) + max(place + field.radius + 1 - size, 0)
    return 2 * field.radius + 1 - beyond * (not field.framed)


@inner
def mrf_pass(
    ratio: Steps, doubt: Bytes, doubting: bool, field: Markov, cells: Places, labels: Labels
) -> None:
    """Apply equation 8 to the labels of all `cells` at once.

    It says foreground where ratio + (Q_F - Q_B) / gamma > 0, and Q_F + Q_B is known. Doubt lowers
    the ratio's ceiling, so that small patches in restless places wear away.
    """
    per_doubt, per_step = doubting * SURPRISE_STEPS // SCORE_STEPS, field.gamma / SURPRISE_STEPS
    prepare_counts(labels, cells, field.radius)
    for cell in cells:
        strip, band = place_of(labels, cell)
        count_neighbours(labels, strip, band, field.radius)
        left, top, words = strip * STRIP, band * BAND, fill(np.uint64(0), BAND)
        across = cast(_within(left + load(COLUMNS, 0, STRIP), labels.width, field), np.float32)
        for y in range(top, min(top + BAND, labels.height)):
            doubts = cast(load_inside(doubt, (y, left), STRIP), np.int16)
            held = min(load(ratio, (strip, y, 0), STRIP), field.ceiling - per_doubt * doubts)
            neighbours = across * _within(y, labels.height, field) - 1
            twice = cast(2 * load(labels.counts, (y - top, 0), STRIP), np.float32)
            word = bits(twice > neighbours - cast(held, np.float32) * per_step)
            words = where(load(ROWS, 0, BAND) == y - top, word, words)
        relabel(labels, strip, band, words, field.radius)
