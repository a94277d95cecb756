"""Divide a camera's frames among the days of its timezone."""

from dataclasses import fields, replace
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from fgbg_dask.errors import InputError
from fgbg_dask.settings import Reading
from fgbg_dask.video.index import NANOS, FileIndex
from fgbg_dask.video.placing import place
from fgbg_dask.video.sources import Source
from fgbg_dask.video.timeline import Timeline


def own_start(source: Source, index: FileIndex, settings: Reading) -> tuple[int, int]:
    """A file's start and length in nanoseconds, by its own clock.

    A timeline nudges files to fit their neighbours, and two days' timelines would not agree.
    Going by each file alone, every frame is in exactly one day.
    """
    [file], _ = place([source], [index], settings)
    if file.start is None:
        raise InputError(index.problem or "it has no time in its name or metadata")
    return file.start, file.length


def days_of(source: Source, index: FileIndex, settings: Reading) -> list[date]:
    """The days in which a file can have frames."""
    start, length = own_start(source, index, settings)
    zone = ZoneInfo(settings.timezone)
    first, last = (
        datetime.fromtimestamp(nanos // NANOS, zone).date() for nanos in (start, start + length - 1)
    )
    return [first + timedelta(days) for days in range((last - first).days + 1)]


def cut_to_day(timeline: Timeline, day: date, settings: Reading) -> Timeline:
    """The rows of one day, with any time that was nudged past a midnight kept inside it."""
    zone = ZoneInfo(settings.timezone)
    low, high = (
        int(datetime.combine(day + timedelta(days), time(), zone).timestamp()) * NANOS
        for days in (0, 1)
    )
    files = zip(timeline.sources, timeline.indexes, strict=True)
    starts = np.array([own_start(source, index, settings)[0] for source, index in files])
    own = starts[timeline.source] + np.round(timeline.source_seconds * NANOS).astype(np.int64)
    inside = (low <= own) & (own < high)
    columns = {
        field.name: column[inside]
        for field in fields(timeline)
        if isinstance(column := getattr(timeline, field.name), np.ndarray)
    }
    ramp = np.arange(inside.sum()) * 1000
    nanos = np.clip(columns["time"].view(np.int64), low + ramp, high - 1000 - ramp[::-1])
    columns["time"] = nanos.view("M8[ns]")
    columns["recording"] = np.unique(columns["recording"], return_inverse=True)[1].astype(np.int32)
    return replace(timeline, **columns)
