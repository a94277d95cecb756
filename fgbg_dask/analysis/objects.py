"""Objects: the connected patches of foreground in each frame."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fgbg_dask.analysis import results
from fgbg_dask.analysis.patches import PatchFinder
from fgbg_dask.analysis.results import STRETCH_FRAMES, Result
from fgbg_dask.analysis.zones import Zone, least_areas, place_zones
from fgbg_dask.frames import Indices
from fgbg_dask.settings.events import EventSettings
from fgbg_dask.store.archive import Moment, time_span

_TABLE_ROWS = 2**16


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
    for rows in _patches(result, span, zones):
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


def _patches(result: xr.Dataset, span: slice, zones: list[Zone]) -> Iterator[Indices]:
    """The rows of `PatchFinder`, a table's worth at a time. The last table may be empty."""
    find, empty = PatchFinder(zones), np.empty((0, 7), np.int64)
    found, count = [empty], 0
    for part in results.stretches(result, STRETCH_FRAMES, span):
        wanted = results.frames_with_foreground(result, part, [zone.box for zone in zones])
        for rows in results.map_masks(find, result, wanted, apply=results.threaded):
            found.append(rows)
            if (count := count + len(rows)) >= _TABLE_ROWS:
                yield np.concatenate(found)
                found, count = [empty], 0
    yield np.concatenate(found)
