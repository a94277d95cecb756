import shutil

import numpy as np
import pytest
import xarray as xr
from recorder import FILES, FRAMES, aged, assert_same, contents, copy, film, load, name_at, run

from fgbg_dask.batch.api import ingest
from fgbg_dask.schema import Status

PER_FRAME = ["mask", "status", "foreground_fraction", "source_frame"]


def assert_stands(before, store):
    """The frames of an earlier result are still in the store, unchanged."""
    now = load(store)[PER_FRAME].sel(time=before.time)
    xr.testing.assert_equal(now, before[PER_FRAME])


@pytest.mark.parametrize("order", [(0, 1, 2, 4, 5, 3), (1, 2, 3, 4, 5, 0)])
def test_files_added_one_at_a_time_with_one_late_give_the_same_store(
    files, reference, store, tmp_path, order
):
    for number in order:
        copy([files[number]], tmp_path / "camera")
        assert run(tmp_path / "camera", store).exit_status == 0
    assert_same(store, reference)


def test_files_named_one_at_a_time_give_the_same_store(files, reference, store):
    for file in files:
        run(file, store)
    assert_same(store, reference)


def test_appending_redoes_only_what_looks_ahead_into_the_new_file(files, store):
    run(files[:-1], store)
    assert FRAMES < run(files, store).processed <= FRAMES + 2 * 70


def test_ingesting_appends_too(files, reference, store, tmp_path):
    frames = tmp_path / "frames.zarr"
    for chosen, new in ((files[:2], 2), (files[:3] + files[4:], 3), (files, 3)):
        assert ingest(chosen, frames, workers=0).processed == new * FRAMES
        run(frames, store)
    assert_same(store, reference)


def test_a_run_with_nothing_new_changes_nothing(camera, reference, store):
    shutil.copytree(reference, store)
    outcome = run(camera, store)
    assert outcome.processed == 0 and "Nothing new" in str(outcome)
    assert contents(store) == contents(reference)


def test_moved_and_touched_sources_are_not_redone(files, reference, store, tmp_path):
    shutil.copytree(reference, store)
    moved = copy(files, tmp_path / "disk/2025")
    moved[2].touch()
    assert run(tmp_path / "disk", store).processed == 0
    assert load(store).file_location.values.tolist() == list(map(str, moved))
    assert_same(store, reference)


def test_deleting_the_oldest_file_each_night_changes_no_result(files, reference, store, tmp_path):
    present = copy(files[:3], tmp_path / "camera")
    run(tmp_path / "camera", store)
    for file in files[3:]:
        present.pop(0).unlink()
        present += copy([file], tmp_path / "camera")
        assert run(tmp_path / "camera", store).exit_status == 0
    assert_same(store, reference)


@pytest.mark.parametrize("settings", [{}, {"preset": "paper"}, {"empty_seconds": (7, 9)}])
def test_footage_after_deleted_files_starts_a_new_recording(files, store, tmp_path, settings):
    folder = tmp_path / "camera"
    copy(files[:2], folder)
    run(folder, store, **settings)
    before = load(store)
    shutil.rmtree(folder)
    for file in files[2:4]:
        copy([file], folder)
        assert run(folder, store, **settings).exit_status == 0
    assert_stands(before, store)
    assert load(store).recording.values.tolist() == [0] * 2 * FRAMES + [1] * 2 * FRAMES


def test_a_file_that_belongs_before_deleted_ones_is_reported(files, store, tmp_path):
    folder = tmp_path / "camera"
    gone, _ = copy(files[1:3], folder)
    run(folder, store)
    before = load(store).isel(time=slice(FRAMES))
    gone.unlink()
    copy([files[0], files[3]], folder)
    for _ in range(2):
        outcome = run(folder, store)
        assert outcome.exit_status == 3 and "store of its own" in outcome.problems[files[0].name]
    assert_stands(before, store)
    assert load(store).file_frames.values.tolist() == [FRAMES] * 3 + [0]
    copy([files[1]], folder)
    assert run(folder, store).exit_status == 0
    assert_same(store, run(folder, tmp_path / "once.zarr").store)


def test_a_file_that_was_completed_replaces_its_first_part(files, reference, store, tmp_path):
    last = copy(files, tmp_path / "camera")[-1]
    last.unlink()
    film(last, (FILES - 1) * FRAMES, count=40)
    run(last.parent, store)
    copy(files[-1:], last.parent)
    run(last.parent, store)
    assert_same(store, reference)


def test_a_source_that_was_emptied_keeps_its_results(files, store, tmp_path):
    first, _ = copy(files[:2], tmp_path / "camera")
    run(first.parent, store)
    before = load(store)
    first.write_bytes(b"")
    assert "old content stand" in run(aged(first).parent, store).problems[first.name]
    assert_stands(before, store)


def test_a_recorder_that_reuses_a_name_loses_nothing(store, tmp_path):
    for hour in (1, 2, 3):
        (path := tmp_path / "card/REC.mp4").unlink(missing_ok=True)
        film(path, hour, 30, options=["-metadata", f"creation_time=2025-06-01T0{hour}:00:00Z"])
        assert run(path.parent, store).processed == 30
    assert run(path.parent, store).processed == 0
    assert np.unique(load(store).time.dt.hour).tolist() == [1, 2, 3]


def test_a_file_being_written_waits_and_one_just_copied_does_not(files, reference, store, tmp_path):
    *_, before_last, last = copy(files, tmp_path / "camera")
    before_last.touch()
    data = last.read_bytes()
    with last.open("wb", buffering=0) as recording:
        recording.write(data[:5000])
        outcome = run(last.parent, store)
        recording.write(data[5000:])
    assert outcome.exit_status == 0 and outcome.processed == (FILES - 1) * FRAMES
    assert f"{last.name}: still being written" in str(outcome)
    run(last.parent, store)
    assert_same(store, reference)


def test_frames_of_another_size_are_scaled_and_flagged(files, store, tmp_path):
    copy(files[:1], tmp_path / "camera")
    run(tmp_path / "camera", store)
    film(tmp_path / "camera" / name_at(30), count=40, shape=(96, 128))
    run(tmp_path / "camera", store)
    result = load(store)
    assert result.resized.values.tolist() == [False] * FRAMES + [True] * 40
    assert (result.status == Status.ANALYSED).all() and result.recording[-1] == 1
