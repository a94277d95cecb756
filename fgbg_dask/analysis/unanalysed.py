"""The stretches of which nothing is known, so that they are never taken for quiet ones."""

import numpy as np
import pandas as pd
import xarray as xr

from fgbg_dask.analysis import results
from fgbg_dask.analysis.extents import as_timedelta, frame_columns, frame_ends, time_columns
from fgbg_dask.analysis.results import SECOND, STRETCH_FRAMES, Result
from fgbg_dask.schema import Status
from fgbg_dask.store.archive import Moment, instant, time_span

GAP, NOT_READ = "no footage", "not read"
UNANALYSED_COLUMNS = [
    *("start_time", "end_time", "start_seconds", "end_seconds", "duration_seconds"),
    *("start_frame", "end_frame", "status", "source", "reason"),
]
_SHORTEST_GAP_SECONDS = 2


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
    frames_table = frame_columns(result, run["first"].to_numpy(), run["last"].to_numpy())
    frames_table["status"] = pd.array([results.status_text(n) for n in run["status"]], "str")
    frames_table["reason"] = results.file_texts(result, "file_reason", run["first"].to_numpy())

    gap_ends = times[np.concatenate(before) + 1]
    gap_starts = gap_ends - as_timedelta(np.concatenate(lengths))
    if results.has_clock(result):
        last_end = frame_ends(result, np.array([span.stop - 1]))[0]
        first = times[span.start] if start is None else instant(result, start)
        last = last_end if end is None else instant(result, end, end=True)
        gap_starts = np.append(gap_starts, [first, last_end])
        gap_ends = np.append(gap_ends, [times[span.start], last])
    real = (gap_ends - gap_starts) / SECOND > _SHORTEST_GAP_SECONDS
    tables = [
        frames_table,
        time_columns(result, gap_starts[real], gap_ends[real]).assign(status=GAP),
    ]
    if results.is_stored(result):
        tables.append(_unread_files(result))
    table = pd.concat(tables).sort_values("start_seconds", kind="stable", ignore_index=True)
    table = table.astype({"start_frame": "Int64", "end_frame": "Int64"})
    table = table.fillna({"source": "", "reason": ""})
    return table[UNANALYSED_COLUMNS]


def is_incomplete(unanalysed: pd.DataFrame) -> bool:
    """Whether footage that exists was not analysed. Gaps and warm-up do not count."""
    return not unanalysed["status"].isin([GAP, "warm up"]).all()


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
    return time_columns(result, starts, unknown).assign(
        status=NOT_READ,
        source=pd.array(result["file_name"].values[files].tolist(), "str"),
        reason=pd.array(result["file_reason"].values[files].tolist(), "str"),
    )
