"""Statistics over time. All are lazy, weigh frames by duration and count analysed frames only."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal
from uuid import uuid4

import dask
import numpy as np
import pandas as pd
import xarray as xr

from fgbg_dask.analysis import results
from fgbg_dask.analysis.results import SECOND
from fgbg_dask.analysis.zones import WHOLE_FRAME, Zone, measure_zones, place_zones
from fgbg_dask.errors import SettingsError
from fgbg_dask.schema import Status
from fgbg_dask.settings.events import parse_zones
from fgbg_dask.store.summary import VARIABLES, frame_seconds

Measure = Literal["active", "foreground"]
MEASURES = {"active": "share of time with motion", "foreground": "mean foreground fraction"}
WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
MOST_PERIODS = 10**7


def activity(
    result: xr.Dataset, period: str = "1h", zones: Any = (), measure: Measure = "active"
) -> xr.DataArray:
    """Activity (time, zone) in each `period`, NaN where nothing was analysed.

    `measure` is "active", the share of the analysed time in which the zone had any foreground, or
    "foreground", the mean share of the zone that was foreground.
    """
    return ratio(totals(result, period, zones), measure)


def weekly_profile(
    result: xr.Dataset, zones: Any = (), measure: Measure = "active"
) -> xr.DataArray:
    """`activity` by (weekday, hour, zone) of the camera's local time."""
    if not results.has_clock(result):
        raise SettingsError(
            "weekdays and hours need the wall clock, which is not known for this footage. "
            "Run it with --start, or with the time in its file names."
        )
    hourly = totals(result, "1h", zones)
    clock = results.local_times(result, hourly["time"].values)
    slots = xr.DataArray(np.arange(168).reshape(7, 24), {"weekday": WEEKDAYS, "hour": range(24)})
    in_slot = slots == xr.Variable("time", clock.day_of_week * 24 + clock.hour)
    summed = hourly.map(lambda seconds: xr.dot(in_slot, seconds, dim="time"))
    return ratio(summed.assign_attrs(hourly.attrs), measure).transpose("weekday", "hour", "zone")


def coverage(result: xr.Dataset, period: str = "1h") -> xr.Dataset:
    """The shares of each `period` that were `analysed`, `unanalysed`, and `missing` footage."""
    sums = totals(result, period)
    length = (sums["end"] - sums["time"]) / SECOND
    footage = sums["analysed_seconds"] + sums["unanalysed_seconds"]
    # A frame counts in the period in which it starts, so it can overfill that period.
    length = length.clip(min=footage)
    shares = {
        "analysed": sums["analysed_seconds"] / length,
        "unanalysed": sums["unanalysed_seconds"] / length,
        "missing": 1 - footage / length,
    }
    return xr.Dataset(
        {name: share.drop_attrs() for name, share in shares.items()}, attrs=sums.attrs
    )


def heat_map(result: xr.Dataset) -> xr.DataArray:
    """The share of the analysed time in which each pixel was foreground. NaN where ignored."""
    result = results.as_result(result)
    shape = results.mask_shape(result)
    parts = _over_masks(result, _foreground_time, lambda _: (1, *shape))
    seconds = xr.DataArray(parts.sum(axis=0), dims=("y", "x"))
    analysed = (
        results.durations(result).astype(float) * (result["status"] == Status.ANALYSED)
    ).sum()
    share = (seconds / analysed.variable.where(analysed > 0)).where(results.tested_pixels(result))
    return share.rename("heat_map").drop_attrs().assign_attrs(long_name="share of time in motion")


def totals(result: xr.Dataset, period: str, zones: Any = ()) -> xr.Dataset:
    """The variables of the summary, summed over each `period`, from a result or a summary.

    `time` is a period's start and `end` its end. Days, weeks and months are the camera's local
    ones, and `local_time` is the start on its clock.
    """
    edges = _period_edges(result, period)
    cuts = result["time"].values.searchsorted(edges)
    sums = {}
    for name, seconds in _seconds(result, zones).items():
        running = seconds.pad(time=(1, 0), constant_values=0).cumsum("time", skipna=False)
        at_cuts = running.isel(time=cuts)
        sums[name] = at_cuts[1:] - at_cuts[:-1]
    labels = [zone.label for zone in parse_zones(zones)] or [WHOLE_FRAME]
    coords = {"time": edges[:-1], "end": ("time", edges[1:]), "zone": labels}
    if results.has_clock(result):
        coords["local_time"] = ("time", results.local_times(result, edges[:-1]).tz_localize(None))
    return xr.Dataset(sums, coords, {"timezone": result.attrs.get("timezone", "UTC")})


def ratio(sums: xr.Dataset, measure: Measure) -> xr.DataArray:
    """A measure of activity from `totals`."""
    if measure not in MEASURES:
        raise SettingsError(f"there is no measure {measure!r}. Use 'active' or 'foreground'.")
    analysed = sums["analysed_seconds"]
    ratio = sums[f"{measure}_seconds"] / analysed.where(analysed > 0)
    return ratio.rename(measure).drop_attrs().assign_attrs(sums.attrs, long_name=MEASURES[measure])


def _seconds(result: xr.Dataset, zones: Any) -> dict[str, xr.Variable]:
    """What each row adds to the totals. The variables that depend on the zone have that axis."""
    regions = parse_zones(zones)
    if not regions and "status" not in result:
        seconds = {name: result[name].variable for name in VARIABLES}
    else:
        result = results.as_result(result) if regions else result
        fraction = result["foreground_fraction"].variable
        if regions:
            measure = partial(_zone_fractions, zones=place_zones(result, regions))
            shares = _over_masks(result, measure, lambda count: (count, len(regions)))
            fraction = xr.Variable(("time", "zone"), shares)
        duration = results.durations(result).variable
        seconds = frame_seconds(result["status"].variable, duration, fraction)
    for name in ("active_seconds", "foreground_seconds"):
        seconds[name] = seconds[name] * xr.Variable("zone", np.ones(len(regions) or 1))
    return seconds


def _period_edges(result: xr.Dataset, period: str) -> np.ndarray:
    """The values of `time` between the periods that cover the result."""
    if not result.sizes["time"]:
        raise SettingsError("the selection holds no frames. Check its range of times.")
    ends = result["time"].values[[0, -1]]
    clock = results.has_clock(result)
    index = results.local_times(result, ends) if clock else pd.TimedeltaIndex(ends)
    try:
        step = pd.tseries.frequencies.to_offset(period)
        if not 0 < (index[1] - index[0] + pd.Timedelta(1)) / _length(step) <= MOST_PERIODS:
            raise ValueError(f"it must give from 1 to {MOST_PERIODS:,} periods")
        starts = pd.Series(0, index).resample(step).size().index
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise SettingsError(
            f"the period {period!r} cannot be used. Give one such as '15min', '1h', '1D', 'W' or "
            f"'MS'. ({error})"
        ) from None
    if "status" not in result and _length(step) % pd.Timedelta(minutes=1):
        raise SettingsError(
            f"a summary has whole minutes, so it cannot give periods of {period!r}. "
            "Use `open_archive` for those."
        )
    edges = starts.append(starts[-1:] + step)
    if pd.Grouper(freq=step).closed == "right":  # pandas labels weeks and months by their last day
        edges = edges - step + pd.DateOffset(days=1)
    return (edges.tz_convert(None) if clock else edges).as_unit("ns").to_numpy()


def _length(step: pd.DateOffset) -> pd.Timedelta:
    """How long a period is, or for months and years about how long."""
    origin = pd.Timestamp(0) + step
    return origin + step - origin


def _zone_fractions(result: xr.Dataset, span: slice, zones: Sequence[Zone]) -> np.ndarray:
    areas, _ = measure_zones(result, span, zones)
    return areas / [np.count_nonzero(zone.pixels) for zone in zones]


def _foreground_time(result: xr.Dataset, span: slice) -> np.ndarray:
    total = np.zeros(results.mask_shape(result))
    boxes, duration = results.load(result["box"][span]), results.load(result["duration"][span])
    frames = results.frames_with_foreground(result, span)
    for row, mask in zip(frames - span.start, results.each_mask(result, frames), strict=True):
        x, y, width, height = boxes[row]
        window = np.s_[y : y + height, x : x + width]
        np.add(total[window], duration[row], out=total[window], where=mask[window])
    return total[None]


def _over_masks(
    result: xr.Dataset, function: Callable[..., Any], shape: Callable[[int], tuple[int, ...]]
) -> Any:
    """The Dask array of `function(result, span)`, of `shape(frames)`, for each stretch in turn.

    A store's masks are kept out of the graph, so that a task reads only the chunks that it needs.
    Masks that are still to be detected are in the graph, and so are detected once.
    """
    import dask.array as da  # half a second, which a summary does not need

    frames = result[["mask", "box", "status"]].assign(duration=results.durations(result))
    frames = frames.drop_vars(list(frames.coords))
    stored = results.is_stored(result)
    hidden = dask.delayed(partial(function, frames), name=f"masks-{uuid4().hex}")
    parts = []
    length = len(frames["mask"]) // results.MOST_STRETCHES + 1 if stored else 1
    for span in results.stretches(result, length):
        count = span.stop - span.start
        if stored:
            task = dask.delayed(operator.call)(hidden, span)
        else:
            task = dask.delayed(function)(frames.isel(time=span), slice(0, count))
        parts.append(da.from_delayed(task, shape(count), float))
    return da.concatenate(parts)
