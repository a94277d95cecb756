import json
import shutil
from datetime import date, datetime

import numpy as np
import pytest
from recorder import WORKFLOWS, aged, contents, copy, fgbg, film, load, name_at, workflow

from fgbg_dask.batch.nightly import run_batch
from fgbg_dask.errors import SettingsError
from fgbg_dask.schema import Status
from fgbg_dask.settings.cameras import load_batch
from fgbg_dask.settings.config import load_config
from fgbg_dask.store.archive import open_archive

CAMERAS = """
output = "archive"
timezone = "Europe/Berlin"
workers = 0
[cameras.gate]
inputs = "gate"
ignore = ["0,0,64,8"]
zones = { door = "0,10,20,20" }
[cameras."Hof süd"]
inputs = ["yard"]
alpha = 0.001
"""
EVENING = datetime(2025, 6, 1, 23, 59, 14)


@pytest.fixture
def night(tmp_path, files):
    """The gate records across midnight, in files whose names are up to a second off."""
    (tmp_path / "gate").mkdir()
    for file, seconds in zip(files, (0, 31, 60), strict=False):
        shutil.copy2(file, tmp_path / "gate" / name_at(seconds, EVENING))
    copy(files[:1], tmp_path / "yard")
    (tmp_path / "cameras.toml").write_text(CAMERAS, encoding="utf-8")
    return tmp_path / "cameras.toml"


def test_every_frame_is_in_the_store_of_its_camera_and_local_day(night, tmp_path):
    outcome = run_batch(night)
    assert outcome.exit_status == 0
    days = [load(tmp_path / f"archive/gate/2025-06-0{day}.zarr") for day in (1, 2)]
    assert days[0].time[-1] < np.datetime64("2025-06-01T22:00") <= days[1].time[0]
    frames = [
        frame
        for day in days
        for frame in zip(day.file_name[day.source].values, day.source_frame.values, strict=True)
    ]
    assert len(frames) == len(set(frames)) == 450
    assert days[0].settings["ignore"] == ["0,0,64,8"]
    assert load(tmp_path / "archive/Hof süd/2025-06-01.zarr").settings["alpha"] == 0.001
    both = open_archive(tmp_path / "archive/gate")
    assert both.sizes["time"] == 450 and both.indexes["time"].is_monotonic_increasing
    [report] = (tmp_path / "archive/reports").iterdir()
    stores = json.loads(report.read_text())["stores"]
    assert sum(store["frames"]["analysed"] for store in stores) == 600
    assert len(fgbg("info", tmp_path / "archive")[1].splitlines()) == 3


def test_the_next_night_adds_new_files_and_keeps_deleted_ones(night, files, tmp_path):
    run_batch(night)
    first_day = contents(tmp_path / "archive/gate/2025-06-01.zarr")
    (tmp_path / "gate" / name_at(0, EVENING)).unlink()
    shutil.copy2(files[3], tmp_path / "gate" / name_at(7200, EVENING))
    stores = run_batch(night).as_dict()["stores"]
    assert [store["processed"] for store in stores] == [0, 150, 0]
    assert contents(tmp_path / "archive/gate/2025-06-01.zarr") == first_day


def test_a_dry_run_estimates_and_writes_nothing(night, tmp_path):
    status, output = fgbg("batch", night, "--dry-run")
    assert status == 0 and "In all: 600 frames to do" in output and "of memory" in output
    assert not (tmp_path / "archive").exists()


def test_a_camera_that_fails_stops_no_other(night, tmp_path):
    shutil.rmtree(tmp_path / "gate")
    outcome = run_batch(night)
    assert outcome.exit_status == 1 and "gate does not exist" in str(outcome)
    assert outcome.as_dict()["stores"][0]["frames"]["analysed"] == 150


def test_files_that_fit_no_day_or_spoil_a_whole_one_are_reported(night, tmp_path):
    film(tmp_path / "yard/clip.mp4", count=10)
    (tmp_path / "yard/20250605_120000.mp4").write_bytes(b"junk")
    aged(tmp_path / "yard/20250605_120000.mp4")
    for _ in range(2):
        outcome = run_batch(night, cameras=["Hof süd"])
        assert outcome.exit_status == 3
        assert "clip.mp4: it is in no day" in str(outcome) and "120000.mp4: " in str(outcome)


def test_two_frames_past_midnight_are_no_fault(night, tmp_path):
    film(tmp_path / "yard/20250601_235950.mp4", count=52)
    for _ in range(2):
        assert run_batch(night, cameras=["Hof süd"]).exit_status == 0
    remainder = load(tmp_path / "archive/Hof süd/2025-06-02.zarr")
    assert remainder.status.values.tolist() == [Status.WARM_UP] * 2
    assert fgbg("events", tmp_path / "archive/Hof süd")[0] == 0


def test_a_cameras_zones_are_taken_from_the_batch_file(night, tmp_path):
    run_batch(night, cameras=["gate"])
    status, output = fgbg("events", tmp_path / "archive/gate", "--config", night)
    assert status == 0 and "door" in output
    status, output = fgbg("report", "--config", night, tmp_path / "archive")
    assert status == 2 and "(gate, Hof süd)" in output
    with pytest.raises(SettingsError, match="fgbg batch"):
        load_config(night)


def test_days_can_be_chosen(night, tmp_path):
    run_batch(night, first_day=date(2025, 6, 2))
    assert [path.name for path in tmp_path.glob("archive/*/*.zarr")] == ["2025-06-02.zarr"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("alpha = 0.1", r"\[cameras.gate\]"),
        ("[cameras.gate]\nalpha = 0.1", "'gate', its footage is missing"),
        ('[cameras.gate]\ninputs = "a"\nalfa = 0.1', "'gate'.*Did you mean 'alpha'"),
        ('[cameras.gate]\ninputs = "a"\nworkers = 2', "for all cameras"),
        ('[cameras."../up"]\ninputs = "a"', "cannot be used for a folder"),
        ('[cameras.gate]\ninputs = "C:\\video"', "Windows path"),
    ],
)
def test_a_wrong_batch_file_is_explained(tmp_path, text, message):
    (tmp_path / "cameras.toml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        load_batch(tmp_path / "cameras.toml")


def test_the_nightly_workflow_writes_a_page_and_is_silent_when_all_is_well(files, tmp_path):
    shutil.copytree(WORKFLOWS / "nightly", tmp_path, dirs_exist_ok=True)
    copy(files[:1], tmp_path / "recorder/gate")
    copy(files[1:2], tmp_path / "recorder/yard")
    assert workflow("nightly/nightly.py", tmp_path / "cameras.toml", tmp_path / "pages") == (0, "")
    [page] = (tmp_path / "pages").iterdir()
    assert "drive" in page.read_text(encoding="utf-8")
