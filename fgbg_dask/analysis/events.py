"""Events: stretches of time with motion in a zone."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fgbg_dask.analysis import results
from fgbg_dask.analysis.extents import as_timedelta, frame_columns
from fgbg_dask.analysis.results import SECOND, STRETCH_FRAMES, Result
from fgbg_dask.analysis.unanalysed import find_unanalysed
from fgbg_dask.analysis.zones import least_areas, measure_whole_frame, measure_zones, place_zones
from fgbg_dask.errors import SettingsError
from fgbg_dask.frames import Indices
from fgbg_dask.settings.events import EventSettings
from fgbg_dask.store.archive import Moment, time_span

_SLACK_SECONDS = 1e-3  # frame times and durations are rounded


def find_events(
    result: Result, *, start: Moment = None, end: Moment = None, **settings: Any
) -> pd.DataFrame:
    """One row per event, in order of time. `settings` are those of `EventSettings`.

    A frame is active when a zone holds `min_area` of foreground. Active frames up to `merge_gap`
    apart form an event, which is kept if they last `min_duration` in all. Frame numbers are
    positions along the result's `time`. `attrs["unanalysed_seconds"]` sums `find_unanalysed`.
    """
    chosen = EventSettings(**settings)
    result = results.as_result(result, start, end)
    span = time_span(result, start, end)
    zones = place_zones(result, chosen.zones)
    least = least_areas(result, zones, chosen)
    result = results.with_statistics(result)
    found = []
    for part in results.stretches(result, STRETCH_FRAMES, span):
        if chosen.zones:
            measured = measure_zones(result, part, zones, results.threaded)
        else:
            measured = measure_whole_frame(result, part, zones[0])
        frames = _active_frames(result, part, *results.source_pixels(result, *measured), least)
        found.append(_merge(frames, chosen.merge_gap))
    merged = _merge(pd.concat(found, ignore_index=True), chosen.merge_gap)
    kept = merged[merged["active_seconds"] >= chosen.min_duration - _SLACK_SECONDS]
    events = _describe(result, kept.sort_values(["first", "zone"]), [zone.name for zone in zones])
    unanalysed = find_unanalysed(result, start=start, end=end).groupby("status")["duration_seconds"]
    events.attrs["unanalysed_seconds"] = unanalysed.sum().to_dict()
    return events


def align_events(result: Result, events: pd.DataFrame) -> tuple[xr.Dataset, pd.DataFrame]:
    """The result, and `events` in its frame numbers, which differ between ranges of days."""
    if events.empty or events["start_time"].isna().any():
        result = results.as_result(result)
        starts = result["time"].values[0] + as_timedelta(events["start_seconds"].to_numpy())
    else:
        first, last = (
            pd.to_datetime(events[name], utc=True) for name in ("start_time", "end_time")
        )
        result = results.as_result(result, first.min(), last.max())
        starts = first.dt.tz_convert(None).to_numpy()
    times = result["time"].values
    if results.is_stored(result) and times.dtype.kind == starts.dtype.kind:
        shift = times.searchsorted(starts - as_timedelta(np.array(_SLACK_SECONDS)))
        shift = shift - events["start_frame"]
        moved = events.assign(
            **{name: events[name] + shift for name in ("start_frame", "end_frame", "peak_frame")}
        )
        if (moved["end_frame"] < len(times)).all() and np.allclose(
            results.values_at(result["source_seconds"], moved["start_frame"].to_numpy()),
            events["source_start_seconds"],
            rtol=0,
            atol=_SLACK_SECONDS,
        ):
            return result, moved
    raise SettingsError(
        "these events are not all in this result. Give the stored result in which they were found."
    )


def _active_frames(
    result: xr.Dataset, part: slice, areas: Indices, boxes: Indices, least: np.ndarray
) -> pd.DataFrame:
    """Each active frame of each zone, as an event of its own."""
    zone, row = np.nonzero(least[:, None] <= areas.T)
    times = result["time"].values
    seconds = (times[part][row] - times[0]) / SECOND
    duration = results.durations(result)[part].values[row].astype(np.float64)
    # Without a wall clock, nothing says that one recording follows soon after another.
    separate = results.is_stored(result) and not results.has_clock(result)
    return pd.DataFrame(
        {
            "zone": zone,
            "recording": result["recording"][part].values[row] if separate else 0,
            "first": row + part.start,
            "last": row + part.start,
            "begins": seconds,
            "ends": seconds + duration,
            "active_seconds": duration,
            "peak_frame": row + part.start,
            "peak_area": areas[row, zone],
            "lighting_change": result["lighting_change"][part].values[row],
        }
        | dict(zip(("left", "top", "right", "bottom"), boxes[row, zone].T, strict=True))
    )


def _merge(events: pd.DataFrame, gap_seconds: float) -> pd.DataFrame:
    """Join the events of a zone that are close in time. Merging in stages gives the same rows."""
    events = events.sort_values("zone", kind="stable", ignore_index=True)
    previous = events.shift()
    apart = (events["begins"] - previous["ends"] > gap_seconds + _SLACK_SECONDS) | (
        events[["zone", "recording"]] != previous[["zone", "recording"]]
    ).any(axis="columns")
    groups = events.groupby(apart.cumsum())
    merged = groups.agg(
        dict.fromkeys(["zone", "recording", "first", "begins", "left", "top"], "min")
        | dict.fromkeys(["last", "ends", "peak_area", "lighting_change", "right", "bottom"], "max")
        | {"active_seconds": "sum"}
    )
    return merged.assign(peak_frame=events["peak_frame"].to_numpy()[groups["peak_area"].idxmax()])


def _describe(result: xr.Dataset, merged: pd.DataFrame, zones: list[str]) -> pd.DataFrame:
    merged = merged.reset_index(drop=True)
    first, last = merged["first"].to_numpy(), merged["last"].to_numpy()
    events = frame_columns(result, first, last)
    events.insert(0, "event", np.arange(1, len(events) + 1))
    events.insert(1, "zone", pd.array(np.array(zones)[merged["zone"]], "str"))
    if results.is_stored(result):
        into_file = results.values_at(result["source_seconds"], last)
        events["source_start_seconds"] = results.values_at(result["source_seconds"], first).round(6)
        events["end_source"] = results.file_texts(result, "file_name", last)
        events["source_end_seconds"] = (
            into_file + results.values_at(result["duration"], last)
        ).round(6)
    return events.assign(
        active_seconds=merged["active_seconds"].round(3),
        peak_frame=merged["peak_frame"],
        peak_area=merged["peak_area"],
        x=merged["left"],
        y=merged["top"],
        width=merged["right"] - merged["left"],
        height=merged["bottom"] - merged["top"],
        lighting_change=merged["lighting_change"],
    )
