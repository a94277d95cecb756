"""Events: stretches of time with motion in a zone. And the stretches of which nothing is known."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fgbg_dask.analysis import results
from fgbg_dask.analysis.results import SECOND, STRETCH_FRAMES, Result
from fgbg_dask.analysis.zones import least_areas, measure_whole_frame, measure_zones, place_zones
from fgbg_dask.errors import SettingsError
from fgbg_dask.frames import Indices
from fgbg_dask.schema import Status
from fgbg_dask.settings.events import EventSettings
from fgbg_dask.store.archive import Moment, instant, time_span

GAP, NOT_READ = "no footage", "not read"
UNANALYSED_COLUMNS = [
    *("start_time", "end_time", "start_seconds", "end_seconds", "duration_seconds"),
    *("start_frame", "end_frame", "status", "source", "reason"),
]
_SLACK_SECONDS = 1e-3  # frame times and durations are rounded
_SHORTEST_GAP_SECONDS = 2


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


def find_unanalysed(result: Result, *, start: Moment = None, end: Moment = None) -> pd.DataFrame:
    """One row per stretch in which an event could not have been found, with the reason.

    These are frames that are not analysed, files without frames, and gaps in the footage.
    """
    result = results.as_result(result, start, end)
    span = time_span(result, start, end)
    times = result["time"].values
    runs, before, lengths = [], [], []
    for part in results.stretches(result, STRETCH_FRAMES, span):
        status = result["status"][part].values
        frames = np.flatnonzero(status != Status.ANALYSED)
        source = result["source"][part].values[frames] if results.is_stored(result) else 0
        run = pd.DataFrame({"status": status[frames], "source": source})
        runs.append(_join_runs(run.assign(first=frames + part.start, last=frames + part.start)))
        steps = np.diff(times[part.start : min(part.stop + 1, span.stop)]) / SECOND
        missing = steps - results.durations(result)[part].values[: len(steps)]
        gaps = np.flatnonzero(missing > _SHORTEST_GAP_SECONDS)
        before.append(gaps + part.start)
        lengths.append(missing[gaps])
    run = _join_runs(pd.concat(runs))
    frames_table = _extent(result, run["first"].to_numpy(), run["last"].to_numpy())
    frames_table["status"] = pd.array([results.status_text(n) for n in run["status"]], "str")
    frames_table["reason"] = results.file_texts(result, "file_reason", run["first"].to_numpy())

    gap_ends = times[np.concatenate(before) + 1]
    gap_starts = gap_ends - _as_timedelta(np.concatenate(lengths))
    if results.has_clock(result):
        last_end = _frame_ends(result, np.array([span.stop - 1]))[0]
        first = times[span.start] if start is None else instant(result, start)
        last = last_end if end is None else instant(result, end, end=True)
        gap_starts = np.append(gap_starts, [first, last_end])
        gap_ends = np.append(gap_ends, [times[span.start], last])
    real = (gap_ends - gap_starts) / SECOND > _SHORTEST_GAP_SECONDS
    tables = [frames_table, _times(result, gap_starts[real], gap_ends[real]).assign(status=GAP)]
    if results.is_stored(result):
        tables.append(_unread_files(result))
    table = pd.concat(tables).sort_values("start_seconds", kind="stable", ignore_index=True)
    table = table.astype({"start_frame": "Int64", "end_frame": "Int64"})
    table = table.fillna({"source": "", "reason": ""})
    return table[UNANALYSED_COLUMNS]


def align_events(result: Result, events: pd.DataFrame) -> tuple[xr.Dataset, pd.DataFrame]:
    """The result, and `events` in its frame numbers, which differ between ranges of days."""
    if events.empty or events["start_time"].isna().any():
        result = results.as_result(result)
        starts = result["time"].values[0] + _as_timedelta(events["start_seconds"].to_numpy())
    else:
        first, last = (
            pd.to_datetime(events[name], utc=True) for name in ("start_time", "end_time")
        )
        result = results.as_result(result, first.min(), last.max())
        starts = first.dt.tz_convert(None).to_numpy()
    times = result["time"].values
    if results.is_stored(result) and times.dtype.kind == starts.dtype.kind:
        shift = times.searchsorted(starts - _as_timedelta(np.array(_SLACK_SECONDS)))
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


def is_incomplete(unanalysed: pd.DataFrame) -> bool:
    """Whether footage that exists was not analysed. Gaps and warm-up do not count."""
    return not unanalysed["status"].isin([GAP, "warm up"]).all()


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
    events = _extent(result, first, last)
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


def _extent(result: xr.Dataset, first: Indices, last: Indices) -> pd.DataFrame:
    """The columns that place the frames `first` to `last` in time and in a file."""
    table = _times(result, result["time"].values[first], _frame_ends(result, last))
    return table.assign(
        start_frame=first, end_frame=last, source=results.file_texts(result, "file_name", first)
    )


def _times(result: xr.Dataset, starts: np.ndarray, ends: np.ndarray) -> pd.DataFrame:
    origin = result["time"].values[0]
    return pd.DataFrame(
        {
            "start_time": results.local_times(result, starts),
            "end_time": results.local_times(result, ends),
            "start_seconds": ((starts - origin) / SECOND).round(6),
            "end_seconds": ((ends - origin) / SECOND).round(6),
            "duration_seconds": ((ends - starts) / SECOND).round(6),
        }
    )


def _frame_ends(result: xr.Dataset, frames: Indices) -> np.ndarray:
    lengths = _as_timedelta(results.values_at(results.durations(result), frames))
    return result["time"].values[frames] + lengths


def _as_timedelta(seconds: np.ndarray) -> np.ndarray:
    return np.rint(seconds.astype(np.float64) * 1e6).astype("timedelta64[us]")


def _join_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Join consecutive frames of one status and file."""
    runs = runs.reset_index(drop=True)
    previous = runs.shift().assign(first=runs["last"].shift() + 1)
    keys = ["status", "source", "first"]
    groups = runs.groupby((runs[keys] != previous[keys]).any(axis="columns").cumsum())
    return groups.agg(dict.fromkeys(keys, "min") | {"last": "max"})


def _unread_files(result: xr.Dataset) -> pd.DataFrame:
    """The files that have a reason not to have frames in the store."""
    files = np.flatnonzero(
        (result["file_frames"].values == 0) & (result["file_reason"].values != "")
    )
    unknown = np.full(len(files), "NaT", result["time"].dtype)
    starts = result["file_start"].values[files] if results.has_clock(result) else unknown
    return _times(result, starts, unknown).assign(
        status=NOT_READ,
        source=pd.array(result["file_name"].values[files].tolist(), "str"),
        reason=pd.array(result["file_reason"].values[files].tolist(), "str"),
    )
