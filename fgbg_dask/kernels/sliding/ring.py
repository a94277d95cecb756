"""Each pixel's N most recent samples, and a tally of them that bounds the density cheaply.

The samples lie in a ring of (group, slot, lane), and `order` lists the slots from the newest to the
oldest. The tally (group, 4, lane) has an anchor level, and for the samples within a reach of it
their count and the sums of their offsets and of the squares of those.
"""

import math

import numpy as np

from fgbg_dask.frames import Bytes, aligned_bytes
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.evidence import MAX_SURPRISE, SURPRISE_STEPS, Steps
from fgbg_dask.kernels.labels import STRIP, Words
from fgbg_dask.kernels.lanes import (
    Lanes,
    apart,
    cast,
    fill,
    load,
    prefetch,
    store,
    unbits,
    view_as,
    where,
)

LANES = STRIP  # a cache line
ANCHOR, COUNT, SUM, SQUARES = range(4)
MAX_REACH = 11  # so that 255 squares fit 16 bits
AHEAD = 16  # groups: each has its oldest slot in another page, which no processor foresees


def start_ring(levels: Bytes, history: int) -> tuple[Bytes, Steps]:
    """A ring with `levels` in every slot, and its tally."""
    ring = aligned_bytes((levels.size // LANES, history, LANES))
    ring[:] = levels.reshape(-1, 1, LANES)
    tally = aligned_bytes((levels.size * 8,)).view(np.int16).reshape(-1, 4, LANES)
    tally[:, ANCHOR], tally[:, COUNT], tally[:, SUM:] = levels.reshape(-1, LANES), history, 0
    return ring, tally


@inner
def _terms(samples: Lanes, anchor: Lanes, reach: int) -> tuple[Lanes, Lanes, Lanes]:
    """What one sample of each pixel adds to `COUNT`, `SUM` and `SQUARES`."""
    near = apart(samples, anchor) <= reach
    offset = cast(view_as(where(near, samples - anchor, 0), np.int8), np.int16)
    return cast(near, np.int16), offset, offset * offset


@inner
def _hold(ring: Bytes, order: Words, group: int, held: Lanes) -> Lanes:
    """Move each `held` sample to the next newer slot, and return those that the newest had."""
    carried = load(ring, (group, order[-1], 0), LANES)
    for age in range(order.size - 2, -1, -1):
        at = group, order[np.uint64(age)], 0
        old = load(ring, at, LANES)
        store(ring, at, where(held, carried, old))
        carried = old
    return carried


@kernel
def push(ring: Bytes, tally: Steps, order: Words, levels: Bytes, held: Words, reach: int) -> None:
    """Put `levels` in the oldest slot, which becomes the newest. `held` pixels do not change."""
    oldest = order[-1]
    for group in range(len(ring)):
        prefetch(ring, (min(group + AHEAD, len(ring) - 1), oldest, 0))
        leaving = load(ring, (group, oldest, 0), LANES)
        entering = newest = load(levels, group * LANES, LANES)
        if held[group]:
            hold = unbits(held[group])
            entering = where(hold, leaving, entering)
            newest = where(hold, _hold(ring, order, group, hold), newest)
        store(ring, (group, oldest, 0), newest)

        anchor = cast(load(tally, (group, ANCHOR, 0), LANES), np.uint8)
        gained, lost = _terms(entering, anchor, reach), _terms(leaving, anchor, reach)
        for part in range(3):
            at = group, COUNT + part, 0
            store(tally, at, load(tally, at, LANES) + gained[part] - lost[part])


@inner
def _log_at_least(values: Lanes) -> Lanes:
    """A float's bits are its binary logarithm, drawn straight between the powers of two."""
    return cast(view_as(values, np.int32) - (127 << 23), np.float32) * (math.log(2) / 2**23)


@inner
def _bound(away: Lanes, sums: tuple[Lanes, Lanes, Lanes], peak: float, variance: float) -> Lanes:
    """The most that the surprise can be, so far `away` from the anchor. `peak` is log(K(0) / N).

    By Jensen's inequality, the tallied samples give at least the density that they would if each
    were at their root mean square distance from the level.
    """
    away, count = cast(away, np.float32), cast(sums[0], np.float32)
    cross = cast(sums[2], np.float32) - 2 * away * cast(sums[1], np.float32)
    nats = (away * away + cross / count) * (0.5 / variance) - _log_at_least(count) - peak
    steps = min(nats * SURPRISE_STEPS + 2, MAX_SURPRISE)
    return cast(where(count > 0, steps, MAX_SURPRISE), np.int16)


@inner
def _tallied(tally: Steps, group: int) -> tuple[Lanes, Lanes, Lanes]:
    count, total = load(tally, (group, COUNT, 0), LANES), load(tally, (group, SUM, 0), LANES)
    return count, total, load(tally, (group, SQUARES, 0), LANES)


@kernel
def bound_surprises(tally: Steps, levels: Bytes, peak: float, variance: float, out: Steps) -> None:
    """Bound every pixel's surprise, without reading a sample."""
    for group in range(len(tally)):
        level = cast(load(levels, group * LANES, LANES), np.int16)
        away = level - load(tally, (group, ANCHOR, 0), LANES)
        store(out, group * LANES, _bound(away, _tallied(tally, group), peak, variance))


@kernel
def tighten(
    ring: Bytes,
    tally: Steps,
    levels: Bytes,
    flags: Words,
    reach: int,
    peak: float,
    variance: float,
    out: Steps,
) -> None:
    """Lower the bounds in flagged groups, by tallying about their present `levels`.

    Those become the anchors of pixels where they have the lower bound and a fair share of samples.
    """
    groups, none = np.flatnonzero(flags), fill(np.int16(0), LANES)
    for i, group in enumerate(groups):
        level, following = load(levels, group * LANES, LANES), groups[min(i + 1, groups.size - 1)]
        sums = none, none, none
        for slot in range(ring.shape[1]):
            prefetch(ring, (following, slot, 0))
            terms = _terms(load(ring, (group, slot, 0), LANES), level, reach)
            sums = sums[0] + terms[0], sums[1] + terms[1], sums[2] + terms[2]
        old, new = load(out, group * LANES, LANES), _bound(none, sums, peak, variance)
        store(out, group * LANES, min(old, new))
        moved = (new < old) & (2 * sums[0] > load(tally, (group, COUNT, 0), LANES))
        for part, value in enumerate((cast(level, np.int16), sums[0], sums[1], sums[2])):
            store(
                tally, (group, part, 0), where(moved, value, load(tally, (group, part, 0), LANES))
            )
