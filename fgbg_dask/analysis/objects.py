"""Objects: the connected patches of foreground in each frame."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fgbg_dask.analysis import results
from fgbg_dask.analysis.results import Result
from fgbg_dask.analysis.zones import Zone, bounds, least_areas, place_zones
from fgbg_dask.frames import Flags, Indices
from fgbg_dask.settings.events import EventSettings
from fgbg_dask.store.archive import Moment, time_span


def find_objects(
    result: Result, *, start: Moment = None, end: Moment = None, **settings: Any
) -> pd.DataFrame:
    """One row per frame, zone and patch of at least `min_area` that reaches into the zone.

    Patches are not tracked from frame to frame. `settings` are those of `EventSettings`.
    """
    result = results.as_result(result, start, end)
    tables = object_tables(result, time_span(result, start, end), EventSettings(**settings))
    return pd.concat(tables, ignore_index=True)


def object_tables(result: xr.Dataset, span: slice, chosen: EventSettings) -> Iterator[pd.DataFrame]:
    """The rows of `find_objects`, a stretch at a time."""
    result = results.with_statistics(result)
    zones = place_zones(result, chosen.zones)
    least = least_areas(result, zones, chosen)

    def label(frames: Indices, masks: list[Flags]) -> list[tuple[int, ...]]:
        pairs = zip(frames, masks, strict=True)
        return [(frame, *patch) for frame, mask in pairs for patch in _patches(mask, zones)]

    for part in results.stretches(result, 2**14, span):
        wanted = results.frames_with_foreground(result, part, [zone.box for zone in zones])
        chunks = results.map_masks(label, result, wanted, apply=results.threaded)
        rows = np.array([row for chunk in chunks for row in chunk], np.int64).reshape(-1, 7)
        rows[:, 2], rows[:, 3:] = results.source_pixels(result, rows[:, 2], rows[:, 3:])
        frames, zone, area, left, top, right, bottom = rows[rows[:, 2] >= least[rows[:, 1]]].T
        times = result["time"].values
        yield pd.DataFrame(
            {
                "frame": frames,
                "time": results.local_times(result, times[frames]),
                "seconds": ((times[frames] - times[0]) / results.SECOND).round(6),
                "source": results.file_texts(result, "file_name", frames),
                "zone": pd.array(np.array([zone.name for zone in zones])[zone], "str"),
                "area": area,
                "x": left,
                "y": top,
                "width": right - left,
                "height": bottom - top,
            }
        )


def _patches(mask: Flags, zones: list[Zone]) -> Iterator[tuple[int, ...]]:
    """The zone, area, left, top, right and bottom of each 8-connected patch in each zone."""
    from scipy import ndimage

    left, top, right, bottom = bounds(mask)
    window = np.s_[top:bottom, left:right]
    labels, _ = ndimage.label(mask[window], np.ones((3, 3)))
    places = ndimage.find_objects(labels)
    ys, xs = np.divmod(np.flatnonzero(mask), mask.shape[1])
    patch = labels[ys - top, xs - left]
    areas = np.bincount(patch)
    for n, zone in enumerate(zones):
        for found in np.flatnonzero(np.bincount(patch[zone.pixels[ys, xs]])):
            y, x = places[found - 1]
            yield n, areas[found], left + x.start, top + y.start, left + x.stop, top + y.stop
