import dask
import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from generated import clock, store, two_days

import fgbg_dask.analysis.accessor  # noqa: F401
from fgbg_dask.errors import SettingsError, StoreError
from fgbg_dask.schema import Status
from fgbg_dask.store.archive import open_archive, open_summary
from fgbg_dask.store.generate import generate_store
from fgbg_dask.store.opening import open_result
from fgbg_dask.store.summary import drop_summary

matplotlib.use("agg")
ZONES = {"west": "0,0,16,24", "east $\\frac$": "16,0,16,24"}


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """Minute 0: 10 s busy at 10 frames a second, then 50 s quiet at 1. Minute 1: 30 s damaged, then
    30 s busy. Minute 2: no footage. Minute 3: 30 s quiet."""
    starts = [("00:00", 100, 0.1), ("00:10", 110, 1), ("03:00", 30, 1)]
    time = np.concatenate([clock(f"2026-03-02T10:{at}", n, step) for at, n, step in starts])
    duration = np.concatenate([[step] * n for _, n, step in starts])
    status = np.where((np.arange(240) >= 150) & (np.arange(240) < 180), Status.DAMAGED, 0)
    patches = (0, 99, 0, 0, 8, 12), (150, 209, 0, 0, 8, 12)
    path = tmp_path_factory.mktemp("uneven") / "r.zarr"
    return store(path, 240, *patches, time=time, duration=duration, status=status)


@pytest.mark.parametrize("opener", [open_result, open_archive, open_summary])
def test_activity_weighs_frames_by_duration_and_counts_analysed_ones_only(uneven, opener):
    analyses, expected = opener(uneven).fgbg, np.array([1 / 6, 1, np.nan, 0])
    np.testing.assert_allclose(analyses.activity("1min").sel(zone="all"), expected, 1e-6)
    fractions = analyses.activity("1min", measure="foreground")
    np.testing.assert_allclose(fractions.sel(zone="all"), expected / 8, 1e-6)
    shares = [[1, 0.5, 0, 0.5], [0, 0.5, 0, 0], [0, 0, 1, 0.5]]
    np.testing.assert_allclose(analyses.coverage("1min").to_array(), shares, atol=1e-6)


@pytest.mark.parametrize("dropped", [[], ["source"]], ids=["stored", "detected"])
def test_zones_and_heat_maps_are_lazy_and_right(uneven, dropped):
    def refuse(*_, **__):
        raise AssertionError("computed")

    result = open_result(uneven).drop_vars(dropped).chunk(time=70)
    with dask.config.set(scheduler=refuse):
        activity = result.fgbg.activity("1min", ZONES, "foreground")
        heat, coverage = result.fgbg.heat_map(), result.fgbg.coverage()
        profile = result.fgbg.weekly_profile(ZONES)
    expected = [[1 / 24, 0], [1 / 4, 0], [np.nan, np.nan], [0, 0]]
    np.testing.assert_allclose(activity, expected, 1e-6)
    np.testing.assert_allclose(heat[11:13, 7:9], [[1 / 3, 0], [0, 0]], 1e-6)
    np.testing.assert_allclose(profile.sel(weekday="Mon", hour=10), [1 / 3, 0], 1e-6)
    np.testing.assert_allclose(coverage["analysed"], [1 / 30], 1e-6)


def test_a_selection_in_time_is_analysed_on_its_own(uneven):
    part = open_result(uneven).sel(time=slice("2026-03-02 10:00:05", "2026-03-02 10:00:19"))
    np.testing.assert_allclose(part.fgbg.activity(zones=ZONES), [[1 / 3, 0]], 1e-6)
    np.testing.assert_allclose(part.fgbg.heat_map().max(), 1 / 3, 1e-6)


@pytest.fixture(scope="module")
def spring(tmp_path_factory):
    """A frame a minute for 16 days around the change to summer time, busy from 08:00 to 09:00."""
    time = clock("2026-03-20T23:00", 16 * 1440 - 60, 60)
    busy = pd.DatetimeIndex(time, tz="UTC").tz_convert("Europe/Paris").hour == 8
    path = tmp_path_factory.mktemp("spring") / "r.zarr"
    generate_store(path, time, timezone="Europe/Paris", foreground_fraction=busy / 10)
    return open_summary(path)


def test_days_weeks_and_hours_follow_the_cameras_clock(spring):
    daily = spring.fgbg.activity("1D").sel(zone="all")
    assert (daily["local_time"].dt.hour == 0).all()
    np.testing.assert_allclose(daily, [1 / 24] * 8 + [1 / 23] + [1 / 24] * 7)
    np.testing.assert_allclose(spring.fgbg.coverage("1D")["analysed"], 1)
    weekly = spring.fgbg.coverage("W")
    assert weekly["local_time"].dt.day.values.tolist() == [16, 23, 30]
    np.testing.assert_allclose(weekly["analysed"], [2 / 7, 1, 1])
    for month in ("MS", "ME"):
        assert spring.fgbg.activity(month)["local_time"].dt.day.values.tolist() == [1, 1]
    profile = spring.fgbg.weekly_profile().sel(zone="all")
    assert (profile == (profile["hour"] == 8)).all()


@pytest.mark.parametrize("period", ["hourly", "0h", "-1h", "1ns", "30s"])
def test_a_period_that_cannot_work_is_named(spring, period):
    with pytest.raises(SettingsError, match=repr(period)):
        spring.fgbg.activity(period)


def test_footage_without_a_clock_has_activity_but_no_weekdays(tmp_path):
    url = store(tmp_path / "r.zarr", 1200, (0, 299, 0, 0, 4, 4), start=None)
    for result in (open_result(url), open_summary(url)):
        np.testing.assert_allclose(result.fgbg.activity("1min"), [[0.5], [0]])
    with pytest.raises(SettingsError, match="wall clock"):
        result.fgbg.weekly_profile()


def test_each_plot_draws_its_statistic(uneven):
    analyses = open_result(uneven).fgbg
    activity, heat = analyses.plot_activity("1min", ZONES), analyses.plot_heat_map(ZONES)
    profile, coverage = analyses.plot_weekly_profile(), analyses.plot_coverage("1min")
    np.testing.assert_allclose(activity.lines[0].get_ydata()[::2], [1 / 6, 1, np.nan, 0], 1e-6)
    assert [text.get_text() for text in heat.texts] == list(ZONES)
    assert profile.images[0].get_array()[0, 10] == pytest.approx(1 / 3)
    assert len(coverage.collections) == 3
    for ax in (activity, heat, profile, coverage):
        ax.figure.canvas.draw()


def test_an_archive_is_its_days_end_to_end(tmp_path):
    archive = open_archive(camera := two_days(tmp_path / "gate"))
    days = [xr.open_zarr(f"{camera}/2026-03-0{day}.zarr") for day in (2, 3)]
    assert archive["mask"].chunksizes["time"] == (256, 44, 256, 44)
    for name in ("mask", "box", "time"):
        whole = np.concatenate([day[name] for day in days])
        for rows in (slice(None), slice(295, 320, 7), 300, slice(None, None, -9), [3, 599]):
            np.testing.assert_array_equal(archive[name][rows], whole[rows])
    assert archive["file_name"][archive["source"][[0, -1]].compute()].values.tolist() == [
        "02.mp4",
        "03.mp4",
    ]


def test_plain_xarray_calls_work_on_an_archive(tmp_path):
    archive = open_archive(two_days(tmp_path / "gate"))
    assert archive.resample(time="1h").sum()["mask"].sum(["y", "x"]).values.tolist() == [320, 480]
    assert archive.groupby("time.hour").mean()["hour"].values.tolist() == [22, 23]
    assert archive.sel(time="2026-03-02 23").sizes["time"] == 300


@pytest.mark.parametrize(
    ("start", "end", "count"),
    [
        ("2026-03-03", None, 300),
        (None, "2026-03-02", 300),
        ("2026-03-02 23:59:59", "2026-03-03T00:00:02", 30),
        ("2026-03-02T23:00:10Z", "2026-03-02T23:00:11Z", 10),
    ],
)
def test_a_range_is_on_the_cameras_clock_unless_it_says_otherwise(tmp_path, start, end, count):
    assert open_archive(two_days(tmp_path / "gate"), start, end).sizes["time"] == count


def test_a_summary_is_plain_xarray_and_is_computed_where_it_is_missing(tmp_path):
    summary = open_summary(camera := two_days(tmp_path / "gate"))
    np.testing.assert_allclose(summary["active_seconds"], [2, 3])
    stored = xr.open_zarr(f"{camera}/2026-03-02.zarr", group="summary")
    xr.testing.assert_equal(stored, summary.isel(time=[0]))
    drop_summary(f"{camera}/2026-03-02.zarr")
    xr.testing.assert_identical(open_summary(camera), summary)


def test_an_archive_that_cannot_be_opened_says_why(tmp_path):
    camera = two_days(tmp_path / "gate")
    with pytest.raises(StoreError, match="Name the folder of one camera in it: gate"):
        open_archive(tmp_path)
    with pytest.raises(StoreError, match="runs from 2026-03-02 to 2026-03-03"):
        open_archive(camera, "2026-04-01")
    generate_store(f"{camera}/2026-03-04.zarr", clock("2026-03-04", 5), shape=(48, 64))
    with pytest.raises(StoreError, match=r"2026-03-04\.zarr has another frame size"):
        open_archive(camera)
