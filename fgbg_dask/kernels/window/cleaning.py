"""Take the foreground out of a block's samples, which are (sample, plane, v, u): see `fit`."""

import numpy as np

from fgbg_dask.frames import Bytes, Flags
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.lanes import (
    Lanes,
    apart,
    cast,
    fill,
    load_inside,
    store,
    store_inside,
    where,
)
from fgbg_dask.kernels.ranks import COLUMNS, ranked
from fgbg_dask.kernels.squares import grow
from fgbg_dask.kernels.window.fit import LUMA_PLANES
from fgbg_dask.kernels.window.grids import Picture

SMALL_OBJECT = 14  # levels from the median, plus several times the usual change
QUADS = COLUMNS  # cleaned at a time


@inner
def _count(kept: Bytes, i: int) -> Lanes:
    count = fill(np.uint8(0), QUADS)
    for sample in range(len(kept)):
        count += load_inside(kept, (sample, i), QUADS)
    return count


@kernel
def _fill(quads: Bytes, kept: Bytes) -> Picture:
    """Overwrite dropped samples, and return the mean change between successive kept ones."""
    count, planes, size = quads.shape
    change = np.empty((planes, size), np.float32)
    for i in range(0, size, QUADS):
        steps = cast(max(_count(kept, i), 2) - 1, np.float32)
        for plane in range(planes):
            last, total = fill(np.uint8(0), QUADS), fill(np.uint16(0), QUADS)
            for sample in range(count - 1, -1, -1):  # so that `last` starts as the first kept
                keep = load_inside(kept, (sample, i), QUADS) > 0
                last = where(keep, load_inside(quads, (sample, plane, i), QUADS), last)
            for sample in range(count):
                keep = load_inside(kept, (sample, i), QUADS) > 0
                values = where(keep, load_inside(quads, (sample, plane, i), QUADS), last)
                total, last = total + cast(apart(values, last), np.uint16), values
                store_inside(quads, (sample, plane, i), values)
            store_inside(change, (plane, i), cast(total, np.float32) / steps)
    return change


@kernel
def _outliers(quads: Bytes, kept: Bytes, tolerance: Bytes) -> Bytes:
    """(sample, quad): votes for being far from the kept samples' median. Chroma has three each."""
    count, planes, size = quads.shape
    votes, column = np.zeros((count, size), np.uint8), np.empty(count * QUADS, np.uint8)
    for i in range(0, size, QUADS):
        middle = _count(kept, i) >> 1
        for plane in range(planes):
            for sample in range(count):
                keep = load_inside(kept, (sample, i), QUADS) > 0
                values = load_inside(quads, (sample, plane, i), QUADS)
                store(column, sample * QUADS, where(keep, values, 255))
            median, limit = ranked(column, middle), load_inside(tolerance, (plane, i), QUADS)
            for sample in range(count):
                far = apart(load_inside(quads, (sample, plane, i), QUADS), median) > limit
                before = load_inside(votes, (sample, i), QUADS)
                more = before + (1 if plane < LUMA_PLANES else 3)
                store_inside(votes, (sample, i), where(far, more, before))
    return votes


def clean(quads: Bytes, kept: Flags, restless: Picture) -> Picture:
    """Overwrite the foreground in `quads`, and return the background's (plane, v, u) mean change.

    `kept` (sample, v, u) comes from thumbnails, which miss small objects: those are found here.
    """
    flat = quads.reshape(*quads.shape[:2], -1)

    def flags(mask: Flags) -> Bytes:
        return mask.reshape(len(mask), -1).view(np.uint8)

    change = _fill(flat, flags(kept))
    tolerance = np.maximum(SMALL_OBJECT + 4 * change, 7 * restless.ravel())
    votes = _outliers(flat, flags(kept), np.minimum(tolerance, 255).astype(np.uint8))
    fewer = kept & ~grow(votes.reshape(kept.shape) >= 3, 1)
    kept = fewer | kept & ~fewer.any(axis=0)
    return _fill(flat, flags(kept)).reshape(quads.shape[1:])
