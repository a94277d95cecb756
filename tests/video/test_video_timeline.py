from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fgbg_dask.errors import InputError, SettingsError
from fgbg_dask.settings import Reading
from fgbg_dask.video.clock import read_name
from fgbg_dask.video.index import FRAME, NANOS, FileIndex, Geometry
from fgbg_dask.video.sources import Source
from fgbg_dask.video.timeline import build_timeline

BERLIN = ZoneInfo("Europe/Berlin")


def video(seconds=10, shape=(48, 64), created=None):
    """The index of a file of 5 frames a second."""
    frames = np.array([(n, n * NANOS // 5, n % 10 == 0) for n in range(int(5 * seconds))], FRAME)
    return FileIndex(Geometry(shape, True), frames, step_nanos=NANOS // 5, created=created)


def picture():
    return FileIndex(Geometry((48, 64), True), np.array([(0, 0, True)], FRAME))


def build(files, breaks=(), **values):
    if not isinstance(files, dict):
        files = {name: picture() if name.endswith(".jpg") else video() for name in files}
    sources = [Source(name, f"/footage/{name}", 1, "") for name in files]
    return build_timeline(sources, list(files.values()), Reading(**values), breaks=breaks)


def starts(timeline):
    return [str(time) for time in timeline.time[timeline.source_frame == 0].astype("M8[s]")]


@pytest.mark.parametrize(
    "name",
    [
        "20240131_130530.mp4",
        "20240131130530.mp4",
        "20240131T130530.mkv",
        "2024-01-31 13.05.30.mov",
        "2024-01-31T13:05:30.mp4",
        "2024_01_31-13_05_30.mp4",
        "2024-01-31--13-05-30.mp4",
        "gate_2024-01-31_13h05m30s.ts",
        "Recording 2024-01-31 at 1.05.30 PM.mov",
        "RecM01_20240131_130530_131030_6D28808_1A468F9.mp4",
        "NVR_ch1_main_20240131130530_20240131140000.dav",
        "192.168.1.64_01_20240131130530.mp4",
        "01-20240131130530-02.jpg",
        "A240131_130530_130544.265",
        "20240131-130530-1310.mp4",
        "31.01.2024 13-05-30.avi",
        "31-01-2024_13-05-30.avi",
        "01-31-2024_13-05-30.avi",
        "31Jan2024_130530.mp4",
        "January 31, 2024 13.05.30.mp4",
        "2024年01月31日13时05分30秒.mp4",
        "2024-01-31/130530.mp4",
        "2024/01/31/13-05-30.mp4",
        "2024/01/31/13/05/30.jpg",
        "20240131/gate/rec_13.05.30.mp4",
        "2024-01-31/13/gate/05.30.mp4",
        "2024-01-31/001/dav/13/13.05.30-13.10.00[R][0@0][0].dav",
        "2024Y01M31D13H/05M30S.mp4",
        "2024013113/05M30S_1706706330.mp4",
        "2024-01-31_13-05-30/front.mp4",
        "1706706330.mp4",
        "cam-1706706330000.ts",
        "2024-01-31T13:05:30Z.mp4",
        "2024-01-31T14-05-30+0100.mp4",
        "20240131T080530-0500.mp4",
    ],
)
def test_recorders_spellings_of_one_time(name):
    timeline = build([name])
    assert timeline.time[0] == np.datetime64("2024-01-31T13:05:30")
    assert timeline.clocks == ["name"]


@pytest.mark.parametrize(
    "name",
    [
        "in000123.jpg",
        "EK000059.AVI",
        "2024-01-31.mp4",
        "2024-01-31/000123.jpg",
        "20240231_130530.mp4",
        "1920x1080_202401.mp4",
    ],
)
def test_numbers_are_not_taken_for_times(name):
    assert not build([name]).wall_clock


def test_fractions_minutes_and_folders_above_the_input():
    assert build(["20240131_130530.250.mp4"]).time[0] == np.datetime64("2024-01-31T13:05:30.250")
    assert starts(build(["20240131/13/05.mp4", "2024-01-31_13-06.mp4"])) == [
        "2024-01-31T13:05:00",
        "2024-01-31T13:06:00",
    ]
    found = read_name("130530.mp4", "/gate/2024-01-31/130530.mp4", None)
    assert found.time == datetime(2024, 1, 31, 13, 5, 30)
    assert read_name("clip.mp4", "/backup-20240131-130530/clip.mp4", None) is None


def test_an_ambiguous_date_asks_for_a_pattern():
    name = "gate 02-01-2024 (main) 1.05.30pm.mp4"
    with pytest.raises(InputError, match="day-month or month-day"):
        build(["02-01-2024_13-05-30.mp4"])
    assert starts(build([name], name_pattern="%d-%m-%Y * %I.%M.%S%p")) == ["2024-01-02T13:05:30"]
    with pytest.raises(InputError, match="no file's name has a time"):
        build([name], name_pattern="%Y%j")


@pytest.mark.parametrize(
    "values",
    [
        {"timezone": "Mars/Olympus"},
        {"timezone": "../etc"},
        {"name_pattern": "%H%M"},
        {"name_pattern": "%Y%m%d%Q"},
        {"name_pattern": "%Y%m%d_%Y"},
        {"start": "2024-01-01T00:00", "clock": "name"},
        {"thermal_range": (9, 5)},
        {"fps": 0},
        {"scale": 2},
        {"stride": 0},
    ],
)
def test_impossible_settings_are_named(values):
    with pytest.raises(SettingsError, match=next(iter(values))):
        Reading(**values)


def test_the_clock_that_was_used_is_recorded():
    created = "2020-05-01T10:00:00+00:00"
    named, plain = (
        {"20240131_130530.mp4": video(created=created)},
        {"a.mp4": video(created=created)},
    )
    for files, values, clock, start in [
        (named, {"timezone": "Europe/Berlin"}, "name", "2024-01-31T12:05:30"),
        (named, {"clock": "container"}, "container", "2020-05-01T10:00:00"),
        (plain, {"timezone": "Asia/Tokyo"}, "container", "2020-05-01T10:00:00"),
        (
            named,
            {"start": "2021-07-01T12:00", "timezone": "Europe/Berlin"},
            "start",
            "2021-07-01T10:00:00",
        ),
    ]:
        timeline = build(files, **values)
        assert (timeline.clocks, starts(timeline)) == ([clock], [start])
    assert build(named, clock="none").time.dtype == "m8[ns]"


def test_contiguous_files_share_a_recording_and_gaps_stay_gaps():
    files = {
        "20240131_130000.mp4": video(9.6),
        "20240131_130010.mp4": video(),
        "20240131_130018.mp4": video(),
        "20240131_130100.mp4": video(),
        "20240131_130110.mp4": video(shape=(96, 128)),
        "20240131_130120.mp4": video(shape=(96, 128)),
    }
    timeline = build(files)
    assert timeline.recording[timeline.source_frame == 0].tolist() == [0, 0, 0, 1, 2, 2]
    assert len(timeline) == sum(map(len, files.values()))
    assert timeline.duration.max() == pytest.approx(0.2)
    assert timeline.seconds[timeline.source == 2][-1] == pytest.approx(27.8)
    assert timeline.duration[timeline.recording == 0].sum() == pytest.approx(28)
    assert len(build(files, breaks={"20240131_130120.mp4"}).recordings()) == 4


def test_parts_that_all_carry_the_start_follow_each_other():
    in_folder = build(["20240131_130000/1.mp4", "20240131_130000/2.mp4"])
    tagged = build({f"GH0{n}.mp4": video(created="2024-01-31T13:00:00+00:00") for n in (1, 2)})
    for timeline in (in_folder, tagged):
        assert starts(timeline) == ["2024-01-31T13:00:00", "2024-01-31T13:00:10"]
        assert timeline.clocks[1] == "previous"


@pytest.mark.parametrize(
    "names",
    [
        ["gate_20240131_130000.mp4", "yard_20240131_130003.mp4"],
        ["gate/20240131_130000.mp4", "yard/20240131_130000.mp4"],
        ["ch1_20240131_130000.mp4", "ch2_20240131_140000.mp4", "ch1_20240131_150000.mp4"],
        ["cam1/a.mp4", "cam1/b.mp4", "cam2/a.mp4"],
    ],
)
def test_two_cameras_get_a_message(names):
    with pytest.raises(InputError, match="two cameras"):
        build(names)


def test_a_clock_set_back_starts_a_recording():
    timeline = build(["20240131_130000.mp4", "20240131_130002.mp4"])
    assert timeline.recordings() == [(0, 50), (50, 100)]
    assert (np.diff(timeline.seconds) > 0).all()


def test_one_wrong_length_does_not_move_the_files_after_it():
    names = [f"20240131_1300{n}0_{n}.mp4" for n in range(3)]
    timeline = build(dict(zip(names, [video(5000), video(), video()], strict=True)))
    assert starts(timeline) == [f"2024-01-31T13:00:{n}0" for n in range(3)]
    assert timeline.duration.sum() == pytest.approx(30)


def test_a_stray_file_without_a_time_is_reported():
    timeline = build(["20240131_130000.mp4", "20240131_130010.mp4", "export.mp4"])
    assert list(timeline.skipped) == ["export.mp4"]
    assert len(timeline) == 100


@pytest.mark.parametrize(
    ("first", "seconds", "count"),
    [
        ("2024-03-31T00:40:00", 600, 5),
        ("2024-10-26T23:40:00", 601, 16),
        ("2024-10-26T23:40:00", 420, 24),
        ("2024-10-27T00:59:40", 10, 4),
        ("2024-10-27T01:59:40", 10, 4),
    ],
)
def test_times_are_right_when_clocks_change(first, seconds, count):
    first = datetime.fromisoformat(first).replace(tzinfo=UTC)
    times = [first + timedelta(seconds=seconds * n) for n in range(count)]
    index = video(seconds)
    files = {f"{time.astimezone(BERLIN):%Y%m%d_%H%M%S}.mp4": index for time in times}
    timeline = build(files, timezone="Europe/Berlin")
    assert starts(timeline) == [f"{time:%Y-%m-%dT%H:%M:%S}" for time in times]
    assert len(timeline.recordings()) == 1


def test_the_repeated_hour_is_told_by_duplicates_or_metadata():
    twice = dict.fromkeys(["20241027_021000.mp4", "20241027_021000_1.mp4"], video())
    tagged = {"20241027_021000.mp4": video(created="2024-10-27T01:10:02+00:00")}
    assert starts(build(twice, timezone="Europe/Berlin")) == [
        "2024-10-27T00:10:00",
        "2024-10-27T01:10:00",
    ]
    assert starts(build(tagged, timezone="Europe/Berlin")) == ["2024-10-27T01:10:00"]


def test_pictures_take_their_rate_from_names_or_fps():
    lapse = [f"20240131_13{minute:02}00.jpg" for minute in (0, 1, 2, 3, 50, 51, 52)]
    timeline = build(lapse)
    assert (timeline.seconds / 60).tolist() == [0, 1, 2, 3, 50, 51, 52]
    assert timeline.recordings() == [(0, 4), (4, 7)]
    assert timeline.duration[1:].tolist() == [60] * 6
    assert build(lapse, fps=2).seconds.tolist() == [n / 2 for n in range(7)]
    slower = [f"20240131_1300{n:02}.jpg" for n in (0, 1, 2, 3, 10, 20, 30, 40, 50)]
    assert build(slower).recordings()[-1] == (5, 9)
    burst = build([f"20240131130000-0{n}.jpg" for n in range(3)])
    np.testing.assert_allclose(burst.seconds, [0, 0.04, 0.08])


def test_pictures_in_unrelated_folders_get_a_message():
    with pytest.raises(InputError, match="groundtruth/, input/"):
        build(["input/1.jpg", "groundtruth/1.jpg"])
    assert len(build(["100CANON/1.jpg", "101CANON/1.jpg"])) == 2


def test_fps_replaces_a_videos_own_rate():
    timeline = build(["a.mp4", "b.mp4"], fps=20)
    np.testing.assert_allclose(timeline.seconds, np.arange(100) / 20)
    np.testing.assert_allclose(timeline.source_seconds[50:], np.arange(50) / 20)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.integers(1, 30), st.sampled_from([0, 0.2, 2.4, 5.8])), min_size=1, max_size=8
    ),
    st.sampled_from(["mp4", "jpg"]),
    st.integers(1, 4),
)
def test_time_increases_and_a_later_file_changes_no_earlier_row(steps, suffix, stride):
    files, time, before = {f"20240131_000000.{suffix}": video(0.2)}, datetime(2024, 1, 31), None
    for step, seconds in steps:
        time += timedelta(seconds=step)
        readable = video(seconds) if suffix == "mp4" else picture()
        files[f"{time:%Y%m%d_%H%M%S}.{suffix}"] = readable if seconds else FileIndex(problem="bad")
        timeline = build(files, stride=stride)
        assert (np.diff(timeline.seconds) > 0).all()
        assert (timeline.duration > 0).all()
        for name, column in vars(before or timeline).items():
            if isinstance(column, np.ndarray):
                np.testing.assert_array_equal(getattr(timeline, name)[: len(column)], column)
        before = timeline
