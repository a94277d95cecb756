"""`dataset.fgbg`: the analyses as methods of a result or a summary."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from fgbg_dask.analysis import activity, plots
from fgbg_dask.analysis.activity import Measure
from fgbg_dask.analysis.events import find_events
from fgbg_dask.analysis.objects import find_objects
from fgbg_dask.analysis.unanalysed import find_unanalysed

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@xr.register_dataset_accessor("fgbg")
class Analyses:
    """Events, statistics and plots. Zones are spelled as in `EventSettings`."""

    def __init__(self, result: xr.Dataset) -> None:
        self._result = result

    def events(self, **settings: Any) -> pd.DataFrame:
        """One row per event: see `find_events`."""
        return find_events(self._result, **settings)

    def unanalysed(self) -> pd.DataFrame:
        """One row per stretch of footage that is missing or not analysed."""
        return find_unanalysed(self._result)

    def objects(self, **settings: Any) -> pd.DataFrame:
        """One row per connected patch of foreground in each frame: see `find_objects`."""
        return find_objects(self._result, **settings)

    def activity(
        self, period: str = "1h", zones: Any = (), measure: Measure = "active"
    ) -> xr.DataArray:
        """The share of time with motion, or the mean "foreground" fraction, by (time, zone)."""
        return activity.activity(self._result, period, zones, measure)

    def weekly_profile(self, zones: Any = (), measure: Measure = "active") -> xr.DataArray:
        """Activity by (weekday, hour, zone), on the camera's local clock."""
        return activity.weekly_profile(self._result, zones, measure)

    def coverage(self, period: str = "1h") -> xr.Dataset:
        """The `analysed`, `unanalysed` and `missing` share of each period."""
        return activity.coverage(self._result, period)

    def totals(self, period: str = "1h", zones: Any = ()) -> xr.Dataset:
        """The analysed, unanalysed, active and foreground seconds of each period."""
        return activity.totals(self._result, period, zones)

    def heat_map(self) -> xr.DataArray:
        """The share of the analysed time in which each pixel was foreground."""
        return activity.heat_map(self._result)

    def plot_activity(
        self,
        period: str = "1h",
        zones: Any = (),
        measure: Measure = "active",
        ax: Axes | None = None,
    ) -> Axes:
        """A line per zone, broken where nothing was analysed."""
        return plots.plot_activity(self.activity(period, zones, measure), ax)

    def plot_weekly_profile(
        self, zone: Any = (), measure: Measure = "active", ax: Axes | None = None
    ) -> Axes:
        """Weekdays by hours, for the whole frame or one zone."""
        return plots.plot_weekly_profile(self.weekly_profile(zone, measure), ax)

    def plot_coverage(self, period: str = "1h", ax: Axes | None = None) -> Axes:
        """The shares of `coverage`, stacked."""
        return plots.plot_coverage(self.coverage(period), ax)

    def plot_heat_map(self, zones: Any = (), ax: Axes | None = None) -> Axes:
        """The heat map over the scene, with the outlines of `zones`."""
        return plots.plot_heat_map(self.heat_map(), self._result, zones, ax)
