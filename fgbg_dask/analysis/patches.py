"""The 8-connected patches of masks, found from their runs so that the cost follows the outlines."""

from collections.abc import Sequence

import numpy as np

from fgbg_dask.analysis.zones import Zone, bounds
from fgbg_dask.frames import Flags, Indices


class PatchFinder:
    """Finds the patches that reach into each of some zones."""

    def __init__(self, zones: Sequence[Zone]) -> None:
        self._counts = [
            np.pad(zone.pixels.cumsum(axis=1, dtype=np.int32), [(0, 0), (1, 0)]) for zone in zones
        ]

    def __call__(self, frames: Indices, masks: Sequence[Flags]) -> Indices:
        """A row of frame, zone, area, left, top, right and bottom for each, in reading order."""
        height, width = masks[0].shape
        runs = list(map(_runs, masks))
        number = np.repeat(np.arange(len(masks)), [each.shape[1] for each in runs])
        y, left, right = np.concatenate(runs, axis=1)
        # All rows lie end to end, with a pixel between rows and a row between masks.
        origin = (number * (height + 1) + y) * (width + 1)
        patch = _connect(origin + left, origin + right, width + 1)
        order = np.argsort(patch, kind="stable")
        firsts = np.flatnonzero(np.diff(patch[order], prepend=-1))

        def each(reduction: np.ufunc, values: Indices) -> Indices:
            return reduction.reduceat(values[order], firsts)

        lows = [each(np.minimum, values) for values in (frames[number], left, y)]
        highs = [each(np.maximum, values) for values in (right, y + 1)]
        table = np.stack([lows[0], each(np.add, right - left), *lows[1:], *highs], axis=1)
        inside = [each(np.add, counts[y, right] - counts[y, left]) for counts in self._counts]
        zone, found = np.nonzero(inside)
        rows = np.insert(table[found], 1, zone, axis=1)
        return rows[np.lexsort((order[firsts][found], zone, rows[:, 0]))]


def _runs(mask: Flags) -> Indices:
    """The row, first column and end of each horizontal run of foreground, as three rows."""
    left, top, right, bottom = bounds(mask) if mask.any() else (0, 0, 0, 0)
    rows = np.zeros((bottom - top, right - left + 2), bool)
    rows[:, 1:-1] = mask[top:bottom, left:right]
    y, x = np.divmod(np.flatnonzero(rows.ravel()[1:] != rows.ravel()[:-1]), rows.shape[1])
    return np.array([y[::2] + top, x[::2] + left, x[1::2] + left])


def _connect(starts: Indices, ends: Indices, row_length: int) -> Indices:
    """A label for each run, which it shares with those that it touches in the next row."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    first = ends.searchsorted(starts + row_length)
    counts = starts.searchsorted(ends + row_length, "right") - first
    edges = np.r_[0, counts.cumsum()]
    below = np.arange(edges[-1]) + np.repeat(first - edges[:-1], counts)
    touching = csr_array((np.ones(len(below)), below, edges), shape=(len(starts), len(starts)))
    return connected_components(touching, directed=False)[1]
