"""A plot for each statistic. Matplotlib is imported when the first is drawn."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import numpy as np
import xarray as xr

from fgbg_dask.analysis import results
from fgbg_dask.analysis.results import SECOND
from fgbg_dask.analysis.zones import bounds
from fgbg_dask.errors import SettingsError
from fgbg_dask.regions import rasterise
from fgbg_dask.settings.events import parse_zones

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEGEND_COLUMNS = 6
ANALYSED, UNANALYSED, MISSING = "#3b7dbd", "#e0574f", "#d4d7dc"


def plot_activity(activity: xr.DataArray, ax: Axes | None = None) -> Axes:
    """Draw the output of `activity` as steps."""
    ax = ax or _new_axes(10, 3.2)
    edges = time_axis(ax, activity)
    lines = []
    for values in activity.transpose("zone", "time").values:
        heights = np.repeat(values, 2)
        lines += ax.plot(np.repeat(edges, 2)[1:-1], heights, linewidth=1.2)
    if len(lines) > 1:
        _legend(ax, lines, activity["zone"].values)
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_formatter(_percent)
    ax.set_ylabel(activity.attrs["long_name"])
    return ax


def plot_coverage(coverage: xr.Dataset, ax: Axes | None = None) -> Axes:
    """Draw the output of `coverage`, stacked."""
    ax = ax or _new_axes(10, 2.4)
    edges = time_axis(ax, coverage)
    shares = np.repeat(coverage[["analysed", "unanalysed", "missing"]].to_array().values, 2, axis=1)
    layers = ax.stackplot(np.repeat(edges, 2)[1:-1], shares, colors=[ANALYSED, UNANALYSED, MISSING])
    _legend(ax, layers, ["analysed", "not analysed", "no footage"])
    ax.set(ylim=(0, 1), ylabel="share of time")
    ax.yaxis.set_major_formatter(_percent)
    return ax


def plot_weekly_profile(profile: xr.DataArray, ax: Axes | None = None) -> Axes:
    """Draw one zone of the output of `weekly_profile`. Hours never analysed are grey."""
    if profile.sizes.get("zone", 1) > 1:
        raise SettingsError("a weekly profile is plotted for one zone at a time.")
    ax = ax or _new_axes(10, 3.2)
    image = ax.imshow(profile.values.reshape(7, 24), vmin=0, extent=(0, 24, 6.5, -0.5))
    ax.set(facecolor=MISSING, aspect="auto", xticks=range(0, 25, 3))
    ax.set_xlabel(f"hour ({profile.attrs['timezone']})")
    ax.set_yticks(range(7), profile["weekday"].values)
    ax.figure.colorbar(image, ax=ax, label=profile.attrs["long_name"], format=_formatter())
    return ax


def plot_heat_map(
    heat: xr.DataArray, result: xr.Dataset, zones: Any = (), ax: Axes | None = None
) -> Axes:
    """Draw the output of `heat_map` over the scene of `result`, in pixels of the source."""
    height, width = shape = results.source_shape(result)
    ax = ax or _new_axes(8, 6.6 * min(height / width, 1.3) + 0.4)
    extent = (0, width, height, 0)
    scene = result["scene"].values.mean(axis=2) if "scene" in result.coords else [[96]]
    ax.imshow(scene, cmap="gray", vmin=0, vmax=320, extent=extent)
    shares = heat.values
    top = np.quantile(shares[shares > 0], 0.995) if (shares > 0).any() else 1
    opacity = 0.85 * np.sqrt(np.clip(np.nan_to_num(shares) * 4 / top, 0, 1))
    image = ax.imshow(shares, cmap="plasma", vmin=0, vmax=top, alpha=opacity, extent=extent)
    ax.figure.colorbar(image, ax=ax, label=heat.attrs["long_name"], format=_formatter(), shrink=0.8)
    for zone in parse_zones(zones):
        left, y, right, bottom = bounds(inside := rasterise(zone, shape))
        xs, ys = np.arange(left, right + 2) - 0.5, np.arange(y, bottom + 2) - 0.5
        outlined = np.pad(inside[y:bottom, left:right], 1)
        ax.contour(xs, ys, outlined, [0.5], colors="white", linewidths=1)
        x = int(inside[y].argmax())
        box = {"facecolor": "black", "alpha": 0.6, "linewidth": 0, "pad": 1.5}
        ax.text(x, y, zone.label, color="white", va="top", size=8, bbox=box, parse_math=False)
    ax.set(xlim=(0, width), ylim=(height, 0))
    return ax


def time_positions(times: np.ndarray) -> np.ndarray:
    """Where values of `time` lie on the horizontal axis of these plots."""
    from matplotlib.dates import date2num

    return date2num(times) if times.dtype.kind == "M" else times / SECOND


def time_axis(ax: Axes, periods: Any) -> np.ndarray:
    """Label the axis with the camera's clock, and give the periods' edges on it."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    edges = time_positions(np.append(periods["time"].values, periods["end"].values[-1]))
    if results.has_clock(periods):
        zone = ZoneInfo(periods.attrs["timezone"])
        ax.xaxis.set_major_locator(locator := AutoDateLocator(zone, minticks=4))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone, show_offset=False))
        first = periods["local_time"].values[0].astype("datetime64[m]")
        ax.set_xlabel(f"time ({zone}), from {str(first).replace('T', ' ')}")
    elif edges[-1] < 600:
        ax.set_xlabel("seconds from the start")
    else:
        ax.xaxis.set_major_formatter(lambda seconds, _: str(timedelta(seconds=round(seconds))))
        ax.set_xlabel("time from the start")
    ax.set_xlim(edges[0], edges[-1])
    ax.spines[["top", "right"]].set_visible(False)
    return edges


def _legend(ax: Axes, handles: Any, labels: Any) -> None:
    legend = ax.legend(
        handles,
        list(labels),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=LEGEND_COLUMNS,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def _new_axes(width: float, height: float) -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def _percent(share: float, _: Any) -> str:
    return f"{100 * share:.3g}%"


def _formatter() -> Any:
    from matplotlib.ticker import FuncFormatter

    return FuncFormatter(_percent)
