"""Many day stores of one camera, opened as one dataset."""

import re
from datetime import date, datetime, time, timedelta
from os import PathLike, fspath
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
import xarray as xr
from xarray.core import indexing
from xarray.indexes import PandasIndex

from fgbg_dask.errors import SettingsError, StoreError
from fgbg_dask.store.location import Location
from fgbg_dask.store.opening import open_group
from fgbg_dask.store.summary import VARIABLES, read_summary, summarise
from fgbg_dask.urls import public

Url = str | PathLike[str]
Moment = str | float | date | timedelta | np.datetime64 | None
_DAY_STORE = re.compile(r"\d{4}-\d\d-\d\d\.zarr")
_DAY = timedelta(days=1)


def open_archive(camera: Url, start: Moment = None, end: Moment = None) -> xr.Dataset:
    """The results of a camera's folder of day stores, or of one store, as one lazy Dataset.

    `start` and `end` are dates or times in the camera's time zone, and a date includes its whole
    day. Only `time` and the file table are loaded; use `open_summary` for months or years.
    """
    result = open_days(camera, start, end)
    # A name spares Dask from hashing every store's times.
    chunks = {
        name: array.variable.chunk(array.encoding["preferred_chunks"], f"{name}-{uuid4().hex}")
        for name, array in result.data_vars.items()
    }
    return result.assign(chunks).isel(time=time_span(result, start, end))


def open_days(camera: Url, start: Moment = None, end: Moment = None) -> xr.Dataset:
    """As `open_archive`, but whole days, read on indexing and without Dask."""
    urls = day_stores(camera, start, end)
    days = [
        xr.open_zarr(
            open_group(url).store, chunks=None, zarr_format=3, create_default_indexes=len(urls) == 1
        )
        for url in urls
    ]
    for url, day in zip(urls, days, strict=True):
        if _geometry(day) != _geometry(days[0]):
            raise StoreError(
                f"{public(url)} has another frame size, clock or ignored regions than "
                f"{public(urls[0])}. Choose a start and an end on one side of that change."
            )
    return days[0] if len(days) == 1 else _join(days)


def open_summary(camera: Url, start: Moment = None, end: Moment = None) -> xr.Dataset:
    """The per-minute summaries of a camera's day stores, or of one store, in memory."""
    days = []
    for url in day_stores(camera, start, end):
        if (group := read_summary(url)) is None:
            group = open_group(url)
            times, values = group["time"], summarise(group)
        else:
            times = group["time"]
            values = {name: np.asarray(group[name]) for name in VARIABLES}
            values["time"] = np.asarray(times)
        days.append(values)
        timezone = group.attrs["timezone"]
    joined = {name: np.concatenate([day[name] for day in days]) for name in days[0]}
    kind = "datetime64[ns]" if "since" in str(times.attrs["units"]) else "timedelta64[ns]"
    summary = xr.Dataset(
        {
            name: ("time", joined[name], {"long_name": meaning, "units": "s"})
            for name, meaning in VARIABLES.items()
        },
        {"time": joined["time"].view(kind)},
        {"timezone": timezone},
    )
    return summary.isel(time=time_span(summary, start, end))


def day_stores(camera: Url, start: Moment = None, end: Moment = None) -> list[str]:
    """The URLs of a camera's stores from `start` to `end`, in order. A store gives itself."""
    url = fspath(camera).rstrip("/")
    names = Location(url).names()
    days = sorted(filter(_DAY_STORE.fullmatch, names))
    if not days:
        if "zarr.json" not in names and (inside := cameras(url)):
            raise StoreError(
                f"{public(url)} is an archive. Name the folder of one camera in it: "
                f"{', '.join(inside)}."
            )
        return [url]
    first, last = _local_day(start, -_DAY) or "0", _local_day(end, _DAY) or "9"
    if chosen := [f"{url}/{day}" for day in days if first <= day[:10] <= last]:
        return chosen
    raise StoreError(
        f"{public(url)} has no results in that range. It runs from {days[0][:10]} to "
        f"{days[-1][:10]}."
    )


def is_result(url: Url) -> bool:
    """Whether `url` is a store or a camera's folder of them, rather than footage."""
    return any(
        name == "zarr.json" or _DAY_STORE.fullmatch(name) for name in Location(fspath(url)).names()
    )


def cameras(archive: Url) -> list[str]:
    """The names of the folders in `archive` that hold day stores."""
    url = fspath(archive).rstrip("/")
    names = Location(url).names()
    if "zarr.json" in names:
        return []
    return [name for name in names if any(map(_DAY_STORE.fullmatch, Location(url).names(name)))]


def time_span(result: xr.Dataset, start: Moment = None, end: Moment = None) -> slice:
    """The positions along `time` from `start` until `end`."""
    times = result["time"].values
    first = 0 if start is None else int(times.searchsorted(instant(result, start)))
    stop = len(times) if end is None else int(times.searchsorted(instant(result, end, end=True)))
    if first >= stop and (start, end) != (None, None):
        raise SettingsError(
            f"there is no footage from {start or 'the start'} to {end or 'the end'}. "
            "`fgbg info` shows what a store covers."
        )
    return slice(first, stop)


def instant(result: xr.Dataset, moment: Moment, *, end: bool = False) -> Any:
    """`moment` as a value of the result's `time`. As an `end`, a date means its last midnight."""
    value, times = _parse(moment), result["time"].values
    if isinstance(value, timedelta):
        return times[0] + np.timedelta64(value)
    if times.dtype.kind == "m":
        raise SettingsError(
            f"{moment} cannot be found, because the clock of this footage is not known. "
            "Give seconds or H:MM:SS from its start."
        )
    if not isinstance(value, datetime):
        value = datetime.combine(value + _DAY * end, time())
    stamp = pd.Timestamp(value)
    if stamp.tz is None:
        zone = result.attrs.get("timezone", "UTC")
        stamp = stamp.tz_localize(zone, ambiguous=not end, nonexistent="shift_forward")
    return stamp.tz_convert(None).to_datetime64()


def _parse(moment: Moment) -> date | timedelta:
    if isinstance(moment, date | timedelta):
        return moment
    text = str(moment).strip()
    try:
        if re.fullmatch(r"(\d{1,4}:){0,2}\d{1,7}(\.\d*)?", text):
            parts = reversed(text.split(":"))
            return timedelta(seconds=sum(float(part) * 60**n for n, part in enumerate(parts)))
        return date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
    except ValueError:
        raise SettingsError(
            f"{text!r} is not a time. Write it as 2026-03-01, as 2026-03-01T18:30, or as seconds "
            "or H:MM:SS from the start of the footage."
        ) from None


def _local_day(moment: Moment, margin: timedelta) -> str | None:
    """The name of the day that holds `moment`, or of its neighbour if the time zone may differ."""
    if moment is None:
        return None
    value = _parse(moment)
    if isinstance(value, timedelta):
        raise SettingsError(f"{moment} needs a date, as in 2026-03-01T18:30, to choose among days.")
    return (value + margin if getattr(value, "tzinfo", None) else value).isoformat()[:10]


def _geometry(day: xr.Dataset) -> tuple[Any, ...]:
    ignored = day.attrs["settings"].get("ignore")
    return day["mask"].shape[1:], day.attrs["source_shape"], day["time"].dtype.kind, ignored


def _join(days: list[xr.Dataset]) -> xr.Dataset:
    """Concatenate without reading. `source` and `recording` count on from day to day."""
    shifts = {
        "source": np.cumsum([0] + [day.sizes["file"] for day in days]),
        "recording": np.cumsum([0] + [int(day["recording"][-1:].sum()) + 1 for day in days]),
    }
    joined = {}
    for name, last in days[-1].variables.items():
        if name == "time" or not all(name in day.variables for day in days):
            continue
        parts = [day.variables[name] for day in days]
        if "file" in last.dims:
            values = np.concatenate([part.values for part in parts])
            joined[name] = xr.Variable(last.dims, values, last.attrs)
        elif "time" in last.dims:
            lengths = tuple(length for part in parts for length in _chunk_lengths(part))
            array = indexing.LazilyIndexedArray(_Joined(parts, shifts.get(str(name))))
            encoding = {"preferred_chunks": last.encoding["preferred_chunks"] | {"time": lengths}}
            joined[name] = xr.Variable(last.dims, array, last.attrs, encoding)
        else:
            joined[name] = last
    attrs = days[-1].attrs | {"complete": all(day.attrs["complete"] for day in days)}
    result = xr.Dataset(joined, _joined_times(days), attrs)
    return result.set_coords(set(days[-1].coords) & set(joined))


def _joined_times(days: list[xr.Dataset]) -> xr.Coordinates:
    """The index of all days. It is most of an archive's memory, so it is made without a copy."""
    parts = [day.variables["time"] for day in days]
    edges = np.cumsum([0, *map(len, parts)])
    values = np.empty(edges[-1], parts[0].dtype)
    for part, start, stop in zip(parts, edges, edges[1:], strict=False):
        values[start:stop] = part[:].values  # The slice keeps the day from caching them.
    times = xr.Coordinates.from_xindex(PandasIndex(pd.Index(values, copy=False), "time"))
    times.variables["time"].attrs = parts[-1].attrs
    return times


def _chunk_lengths(variable: xr.Variable) -> list[int]:
    size = variable.encoding["preferred_chunks"]["time"]
    whole, rest = divmod(len(variable), size)
    return [size] * whole + [rest] * (rest > 0)


class _Joined(xr.backends.BackendArray):
    """Variables laid end to end along their first axis, each with a `shift` added to its values."""

    def __init__(self, parts: list[xr.Variable], shifts: np.ndarray | None) -> None:
        self.parts, self.shifts = parts, shifts
        self.edges = np.cumsum([0] + [len(part) for part in parts])
        self.shape, self.dtype = (int(self.edges[-1]), *parts[0].shape[1:]), parts[0].dtype

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        rows, *others = key
        if not isinstance(rows, slice):
            return self._read((slice(rows, rows + 1), *others))[0, ...]
        start, stop, step = rows.indices(self.shape[0])
        pieces = []
        for n, (part, edge) in enumerate(zip(self.parts, self.edges, strict=False)):
            first = start - edge if start >= edge else (start - edge) % step
            if first < min(stop - edge, len(part)):
                values = part[(slice(first, stop - edge, step), *others)].values
                pieces.append(values if self.shifts is None else values + int(self.shifts[n]))
        if len(pieces) == 1:
            return pieces[0]
        return np.concatenate(pieces or [self.parts[0][(slice(0), *others)].values])
