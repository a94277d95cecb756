import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from generated import SHAPE, clock, command, masks, store, two_days
from hypothesis import given, settings
from hypothesis import strategies as st

from fgbg_dask.analysis import events as events_module
from fgbg_dask.analysis.events import align_events, find_events
from fgbg_dask.analysis.objects import find_objects
from fgbg_dask.analysis.unanalysed import find_unanalysed
from fgbg_dask.batch.api import run
from fgbg_dask.errors import SettingsError
from fgbg_dask.schema import Status
from fgbg_dask.store.generate import generate_store
from fgbg_dask.store.opening import open_result

TRAFFIC = Path(__file__).parents[3] / "shared/data/videos/dvrscan_traffic_camera.mp4"
LEFT, RIGHT = (2, 3, 4, 5), (20, 10, 6, 6)


def spans(events):
    return list(zip(events["start_frame"], events["end_frame"], strict=True))


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    """A minute in two files: a visit on the left, a flicker, and a visit across the join."""
    patches = [(10, 29, *LEFT), (20, 20, 2, 3, 8, 5), (40, 49, *LEFT), (150, 150, *LEFT)]
    path = tmp_path_factory.mktemp("yard") / "yard.zarr"
    files = {"source": np.arange(600) // 300, "files": ["a.mp4", "b.mp4"]}
    return store(path, 600, *patches, (250, 319, *RIGHT), timezone="Europe/Paris", **files)


def test_an_event_says_when_where_and_in_which_file(yard):
    first, second = find_events(yard).to_dict("records")
    assert first == {
        "event": 1,
        "zone": "all",
        "start_time": pd.Timestamp("2026-03-02 11:00:01", tz="Europe/Paris"),
        "end_time": pd.Timestamp("2026-03-02 11:00:05", tz="Europe/Paris"),
        "start_seconds": 1,
        "end_seconds": 5,
        "duration_seconds": 4,
        "start_frame": 10,
        "end_frame": 49,
        "source": "a.mp4",
        "source_start_seconds": 1,
        "end_source": "a.mp4",
        "source_end_seconds": 5,
        "active_seconds": 3,
        "peak_frame": 20,
        "peak_area": 40,
        "x": 2,
        "y": 3,
        "width": 8,
        "height": 5,
        "lighting_change": False,
    }
    place = ["source", "source_start_seconds", "end_source", "source_end_seconds"]
    assert [second[name] for name in place] == ["a.mp4", 25, "b.mp4", 2]


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ({"merge_gap": 1}, [(10, 49), (250, 319)]),
        ({"merge_gap": 0.9}, [(10, 29), (40, 49), (250, 319)]),
        ({"merge_gap": 0, "min_duration": 2}, [(10, 29), (250, 319)]),
        ({"min_duration": 0}, [(10, 49), (150, 150), (250, 319)]),
        ({"min_area": 36}, [(250, 319)]),
        ({"min_area": "4%"}, [(250, 319)]),
        ({"min_area": 41}, []),
        ({"zones": "16,0,16,24"}, [(250, 319)]),
        ({"zones": "0,20,4,4"}, []),
        ({"start": "2026-03-02 11:00:04", "end": 26}, [(40, 49), (250, 259)]),
    ],
)
def test_settings_choose_the_events(yard, chosen, expected):
    assert spans(find_events(yard, **chosen)) == expected


def test_a_zone_counts_only_its_own_pixels(yard):
    events = find_events(
        open_result(yard), zones={"corner": "20,10 26,10 20,16", "west": "0,0,4,24"}
    )
    table = events[["zone", "peak_area", "x", "y", "width", "height"]]
    assert table.to_numpy().tolist() == [["west", 10, 2, 3, 2, 5], ["corner", 15, 20, 10, 5, 5]]


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(0, 4), st.booleans())
def test_events_match_a_plain_loop_however_the_frames_are_chunked(seed, chunk, gap, zoned):
    random = np.random.default_rng(seed)
    widths = random.integers(1, 9, 80) * (random.random(80) < 0.3)
    result = detected(masks(80, *[(n, n, 0, 0, width, 1) for n, width in enumerate(widths)]))
    expected = []
    for frame in np.flatnonzero(widths >= 3):
        if expected and frame - expected[-1][-1] - 1 <= gap:
            expected[-1].append(frame)
        else:
            expected.append([frame])
    expected = [frames for frames in expected if len(frames) >= 2]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(events_module, "STRETCH_FRAMES", 25)
        chosen = {"min_area": 3, "merge_gap": gap / 10, "zones": ["0,0,9,9"] * zoned}
        events = find_events(result.chunk(time=chunk), min_duration=0.2, **chosen)
    assert spans(events) == [(frames[0], frames[-1]) for frames in expected]
    assert list(events["peak_frame"]) == [frames[widths[frames].argmax()] for frames in expected]


def detected(mask):
    """What `detect` gives for masks whose foreground lies at the start of the top row."""
    widths = mask.sum(axis=(1, 2))
    variables = {
        "mask": (("time", "y", "x"), mask),
        "status": ("time", np.zeros(len(mask), np.uint8)),
        "foreground_fraction": ("time", mask.mean(axis=(1, 2), dtype=np.float32)),
        "lighting_change": ("time", np.zeros(len(mask), bool)),
        "box": (("time", "edge"), np.c_[0 * widths, 0 * widths, widths, widths > 0]),
    }
    return xr.Dataset(variables, {"time": clock(None, len(mask))})


@pytest.mark.parametrize("zones", [(), "0,0,16,16"])
def test_an_event_continues_across_midnight(tmp_path, zones):
    [event] = find_events(two_days(tmp_path / "gate"), zones=zones).itertuples()
    assert (event.start_frame, event.end_frame, event.duration_seconds) == (280, 329, 5)
    assert (event.source, event.end_source) == ("02.mp4", "03.mp4")


def test_events_found_in_some_days_point_at_the_same_frames_of_the_whole_archive(tmp_path, yard):
    events = find_events(camera := two_days(tmp_path / "gate"), start="2026-03-03")
    assert spans(events) == [(0, 29)]
    assert spans(align_events(camera, events)[1]) == [(300, 329)]
    with pytest.raises(SettingsError, match="not all in this result"):
        align_events(yard, events)


def test_unrelated_clips_without_a_clock_do_not_share_an_event(tmp_path):
    halves = np.arange(100) // 50
    url = store(
        tmp_path / "r.zarr", 100, (40, 59, *LEFT), start=None, recording=halves, source=halves
    )
    events = find_events(url)
    assert spans(events) == [(40, 49), (50, 59)]
    assert events["start_time"].isna().all()


def test_places_and_areas_are_in_source_pixels_when_the_masks_are_smaller(yard):
    result = open_result(yard).assign_attrs(source_shape=[2 * side for side in SHAPE])
    for found in (find_events(result, zones="32,0,32,48"), find_events(result)[1:]):
        assert found[["peak_area", "x", "y", "width"]].to_numpy().tolist() == [[144, 40, 20, 12]]


def test_a_zone_smaller_than_the_usual_least_area_still_has_events(tmp_path):
    mask = np.zeros((10, 720, 1280), bool)
    mask[2:8, 100:103, 100:103] = True
    generate_store(url := tmp_path / "r.zarr", clock(None, 10), mask=mask)
    assert spans(find_events(url)) == []
    assert spans(find_events(url, zones="100,100,4,4")) == [(2, 7)]


def test_a_zone_in_an_ignored_region_is_not_passed_off_as_quiet(yard):
    result = open_result(yard).assign_attrs(settings={"ignore": ["0,0,16,24"]})
    with pytest.raises(SettingsError, match="'gate' lies in a region that the run ignored"):
        find_events(result, zones="gate=1,1,8,8")


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    time = np.r_[clock("2026-03-02T10:00", 100), clock("2026-03-02T10:01", 100)]
    status = np.zeros(200, np.uint8)
    status[20:30], status[150:] = Status.DAMAGED, Status.PENDING
    return store(
        tmp_path_factory.mktemp("damaged") / "r.zarr",
        200,
        (100, 120, *LEFT),
        time=time,
        status=status,
        source=np.arange(200) // 100,
        files=["a.mp4", "=HYPERLINK(1).mp4", "late.mp4"],
        file_reason=["truncated", "", "came late"],
    )


def test_what_was_not_analysed_is_listed_with_its_reason(damaged):
    table = find_unanalysed(damaged)
    assert table[["status", "source", "reason"]].to_numpy().tolist() == [
        ["damaged", "a.mp4", "truncated"],
        ["no footage", "", ""],
        ["pending", "=HYPERLINK(1).mp4", ""],
        ["not read", "late.mp4", "came late"],
    ]
    assert table[["start_seconds", "end_seconds"]][:3].to_numpy().tolist() == [
        [2, 3],
        [10, 60],
        [65, 70],
    ]


def test_a_range_that_reaches_past_the_footage_has_gaps_at_its_ends(yard):
    table = find_unanalysed(yard, start="2026-03-02", end="2026-03-02")
    assert table["duration_seconds"].tolist() == [11 * 3600, 13 * 3600 - 60]


def test_the_command_reports_unanalysed_footage_beside_the_events(damaged):
    done = command("events", damaged)
    assert done.exit_code == 3
    assert "damaged at 2026-03-02 10:00:02 for 1.0 s: a.mp4: truncated" in done.stderr
    assert [row["start_frame"] for row in csv.DictReader(io.StringIO(done.stdout))] == ["100"]
    listed = json.loads(command("events", damaged, "--format", "json").stdout)
    assert listed["events"][0]["start_time"] == "2026-03-02T10:01:00.000+00:00"
    assert listed["events"][0]["source"] == "=HYPERLINK(1).mp4"
    assert [row["start_frame"] for row in listed["unanalysed"]] == [20, None, 150, None]


def test_names_are_not_formulas_in_a_spreadsheet(damaged):
    done = command("events", damaged, "--region", '@SUM(1,"é")=0,0,9,9')
    [row] = csv.DictReader(io.StringIO(done.stdout))
    assert (row["zone"], row["source"]) == ('\'@SUM(1,"é")', "'=HYPERLINK(1).mp4")


def test_no_events_still_gives_the_header(yard):
    done = command("events", yard, "--min-area", "50%")
    assert (done.exit_code, done.stderr) == (0, "")
    assert done.stdout.strip().split(",") == list(find_events(yard))


def test_zones_come_from_the_settings_file_and_can_be_chosen_by_name(yard, tmp_path):
    config = tmp_path / "yard.toml"
    config.write_text(
        'alpha = 0.01\nmerge_gap = 0\n[zones]\nwest = [0,0,16,24]\neast = "16,0,16,24"'
    )
    for extra, expected in [([], ["west", "west", "east"]), (["--region", "east"], ["east"])]:
        done = command("events", yard, "--config", config, *extra)
        assert list(pd.read_csv(io.StringIO(done.stdout))["zone"]) == expected


def test_an_existing_file_is_replaced_only_on_request(yard, tmp_path):
    (path := tmp_path / "events.json").write_text("notes")
    assert command("events", yard, "-o", path).exit_code == 1
    assert path.read_text() == "notes"
    assert command("events", yard, "-o", path, "--overwrite").exit_code == 0
    assert len(json.loads(path.read_text())["events"]) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--region", "gate=30,0,9,9"], "'gate' reaches outside the frame"),
        (["--from", "01/02/2026"], "Write it as 2026-03-01"),
        (["--from", "2027-01-01"], "no footage from 2027-01-01"),
        (["--merge-gap", "soon"], "merge_gap = 'soon'"),
    ],
)
def test_wrong_usage_is_explained(yard, arguments, message):
    done = command("events", yard, *arguments)
    assert done.exit_code == 2
    assert message in done.stderr


@pytest.mark.skipif(not TRAFFIC.exists(), reason="needs the shared videos")
def test_the_traffic_camera_has_the_three_events_that_dvr_scan_finds(tmp_path):
    run([TRAFFIC], tmp_path / "r.zarr", workers=0)
    done = command("events", tmp_path / "r.zarr", "--region", "631,532,210,127")
    found = np.array(spans(pd.read_csv(io.StringIO(done.stdout))))
    np.testing.assert_allclose(found[:, 0], [9, 358, 542], atol=12)
    padding = [149, 491, 576] - found[:, 1]
    assert ((padding >= 0) & (padding <= 60)).all()


def test_objects_are_the_connected_patches_of_each_frame(tmp_path):
    url = store(tmp_path / "r.zarr", 600, (300, 301, *LEFT), (301, 301, *RIGHT), (5, 5, 0, 0, 1, 1))
    columns = ["frame", "area", "x", "y", "width", "height"]
    expected = [[300, 20, *LEFT], [301, 20, *LEFT], [301, 36, *RIGHT]]
    assert find_objects(url, min_area=2)[columns].to_numpy().tolist() == expected
    listed = pd.read_csv(io.StringIO(command("objects", url, "--region", "25,0,7,24").stdout))
    assert listed[columns].to_numpy().tolist() == expected[2:]
