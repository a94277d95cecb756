import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from click.testing import CliRunner
from PIL import Image
from recorder import FILES, FRAMES, OPTIONS, SHAPE, assert_same, contents, fgbg, film, load, run

from fgbg_dask.batch.api import ingest
from fgbg_dask.cli import COMMANDS
from fgbg_dask.cli import fgbg as group
from fgbg_dask.errors import InputError, SettingsError, StoreError
from fgbg_dask.schema import Status
from fgbg_dask.store.coverage import describe
from fgbg_dask.video.pictures import read_rgb

VIDEOS = Path(__file__).parents[3] / "shared/data/videos"


def invoke(*arguments):
    result = CliRunner().invoke(group, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.output


def test_plain_xarray_opens_a_result_with_masks_times_and_files(reference, files):
    result = load(reference)
    assert result.mask.shape == (FILES * FRAMES, *SHAPE)
    assert (result.status == 0).all() and (result.recording == 0).all()
    assert result.time[0] == np.datetime64("2025-06-01T08:00:00")
    assert (np.diff(result.time) == np.timedelta64(200, "ms")).all()
    assert result.file_name.values.tolist() == [file.name for file in files]
    assert (result.source * FRAMES + result.source_frame == np.arange(FILES * FRAMES)).all()
    assert result.mask[75, 18:28, 17:25].all() and not result.mask[110].any()
    np.testing.assert_allclose(result.foreground_fraction, result.mask.mean(["y", "x"]), 1e-6)
    assert abs(result.scene.mean() - 100) < 5


def test_an_ingested_store_gives_the_same_result_as_its_video(camera, reference, store, tmp_path):
    frames = ingest(camera, tmp_path / "frames.zarr", workers=0)
    assert load(frames.store).luma.shape == (FILES * FRAMES, *SHAPE)
    run(frames.store, store)
    assert contents(store) == contents(reference)


def test_a_run_takes_its_reading_settings_from_the_ingested_store(files, store, tmp_path):
    frames = ingest(files[0], tmp_path / "frames.zarr", workers=0, stride=3, scale=0.5).store
    with pytest.raises(SettingsError, match=r"stride=3.*stride=2"):
        run(frames, store, stride=2)
    run(frames, store)
    assert_same(store, run(files[0], tmp_path / "direct.zarr", stride=3, scale=0.5).store)
    assert load(store).mask.shape == (FRAMES // 3, 24, 32)


def test_real_workers_and_tiles_change_no_byte(camera, reference, store):
    status, output = fgbg("run", camera, "-o", store, *OPTIONS, "--workers", 2, "--tile", "21x30")
    assert status == 0 and "900 analysed" in output and "Warning" not in output
    assert contents(store) == contents(reference)


@pytest.mark.parametrize("settings", [{"preset": "paper"}, {"model": "sliding"}])
def test_sliding_models_do_not_depend_on_how_the_work_is_split(
    files, tmp_path, settings, monkeypatch
):
    inputs = files[:2] + files[3:]
    whole = run(inputs, tmp_path / "whole.zarr", **settings)
    monkeypatch.setattr("fgbg_dask.batch.split.LONGEST_TASK_FRAMES", 130)
    assert_same(whole.store, run(inputs, tmp_path / "split.zarr", **settings).store)
    assert whole.frames["warm_up"] > 0 and whole.exit_status == 0


def test_a_folder_of_images_runs(files, store, tmp_path):
    (tmp_path / "frames").mkdir()
    for number, picture in enumerate(read_rgb(files[0], range(70))):
        Image.fromarray(picture).save(tmp_path / f"frames/in{number}.png")
    assert run(tmp_path / "frames", store).frames["analysed"] == 70
    assert load(store).mask[5, 18:28, 17:25].all()


def test_the_empty_scene_counts_by_its_content(files, store, tmp_path):
    empty, busy = (Image.fromarray(picture) for picture in read_rgb(files[0], [40, 75]))
    empty.save(tmp_path / "a.png")
    run(files[0], store, empty_scene=tmp_path / "a.png")
    (tmp_path / "a.png").rename(tmp_path / "b.png")
    assert run(files[0], store, empty_scene=tmp_path / "b.png").processed == 0
    busy.save(tmp_path / "b.png")
    with pytest.raises(StoreError, match="empty_scene="):
        run(files[0], store, empty_scene=tmp_path / "b.png")


def test_other_settings_are_refused_with_the_difference_unless_overwriting(files, store):
    run(files[0], store, alpha=0.01)
    (store / "notes.txt").write_text("mine")
    before = contents(store)
    with pytest.raises(
        StoreError, match=r"made with alpha=0.01, and this run asks for alpha=0.001"
    ):
        run(files[0], store, alpha=0.001)
    assert contents(store) == before
    assert run(files[0], store, alpha=0.001, overwrite=True).processed == FRAMES
    assert load(store).settings["alpha"] == 0.001
    assert (store / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "message"),
    [("algorithm_version", "algorithm_version=99"), ("format_version", "Upgrade")],
)
def test_a_store_of_another_version_is_not_added_to(camera, reference, store, name, message):
    shutil.copytree(reference, store)
    root = json.loads((store / "zarr.json").read_text())
    root["attributes"][name] = 99
    (store / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(StoreError, match=message):
        run(camera, store)


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_output_that_holds_something_else_is_left_alone(files, tmp_path, overwrite):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/thesis.txt").write_text("text")
    zarr.create_group(tmp_path / "other.zarr").create_array("mask", data=np.ones(3))
    ingest(files[0], tmp_path / "frames.zarr", workers=0)
    before = contents(tmp_path)
    for output in ("folder", "folder/thesis.txt", "other.zarr", "frames.zarr"):
        with pytest.raises(StoreError, match="left alone"):
            run(files[0], tmp_path / output, overwrite=overwrite)
    assert contents(tmp_path) == before


def test_an_unrelated_clip_is_not_added_to_a_store(store, tmp_path):
    run(film(tmp_path / "a/street.mp4", count=20), store)
    with pytest.raises(StoreError, match=r"holds other footage \(street.mp4\)"):
        run(film(tmp_path / "b/garden.mp4", 5, count=20), store)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "does not exist"), (b"", "empty"), (b"words" * 99, "cannot be read")],
)
def test_bad_input_is_named_and_leaves_no_store(store, tmp_path, content, message):
    if content is not None:
        (tmp_path / "clip.mp4").write_bytes(content)
    status, output = invoke("run", tmp_path / "clip.mp4", "-o", store, "--workers", 0)
    assert status == 1 and "clip.mp4" in output and message in output
    assert not store.exists()


def test_bad_input_does_not_cost_the_store_that_it_would_overwrite(reference, store, tmp_path):
    shutil.copytree(reference, store)
    (tmp_path / "clip.mp4").write_bytes(b"words")
    with pytest.raises(InputError):
        run(tmp_path / "clip.mp4", store, overwrite=True)
    assert contents(store) == contents(reference)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--alpha", "2"], "alpha"),
        (["--tile", "big"], "256x256"),
        (["--ignore", "60,0,20,20"], "outside the frame"),
        (["--memory-limit", "100MB"], "a worker needs"),
        (["--workers", "2", "--scheduler", "tcp://127.0.0.1:1"], "workers or scheduler"),
    ],
)
def test_impossible_options_are_wrong_usage(files, store, options, message):
    status, output = invoke("run", files[0], "-o", store, *options)
    assert status == 2 and message in output
    assert not store.exists()


def test_the_memory_that_a_refusal_names_is_accepted(files, store):
    with pytest.raises(SettingsError) as refusal:
        run(files[0], store, memory_limit="100MB")
    needed = str(refusal.value).partition("needs ")[2].split()[0]
    assert run(files[0], store, memory_limit=needed).exit_status == 0


def test_4k_fits_in_4_gb(store, tmp_path):
    clip = film(tmp_path / "uhd.mp4", count=1, shape=(2160, 3840), options=["-preset", "ultrafast"])
    assert run(clip, store, dry_run=True).estimate.worker_bytes < 4e9


def test_a_local_cluster_shrinks_to_the_machines_memory(camera, reference, store, monkeypatch):
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 825 * 10**6)
    assert run(camera, store, workers=2).exit_status == 0
    assert contents(store) == contents(reference)


def test_options_win_over_the_settings_file(files, store, tmp_path):
    config = tmp_path / "my settings.toml"
    config.write_text('alpha = 0.02\nmrf-passes = 1\nworkers = 0\n[zones]\ndoor = "0,0,9,9"\n')
    assert invoke("run", files[0], "-o", store, "--config", config, "--alpha", 0.03)[0] == 0
    assert {"alpha": 0.03, "mrf_passes": 1}.items() <= load(store).settings.items()
    config.write_text("alfa = 0.02")
    status, output = invoke("run", files[0], "-o", store, "--config", config)
    assert status == 2 and "Did you mean 'alpha'?" in output


def test_a_dry_run_estimates_and_writes_nothing(camera, store):
    estimate = ingest(camera, store, dry_run=True, workers=0).estimate
    assert not store.exists()
    assert estimate.frames == FILES * FRAMES
    assert estimate.disk_bytes == pytest.approx(FILES * FRAMES * 48 * 64 * 1.5, rel=0.01)


def test_a_recording_of_two_frames_is_not_passed_off_as_quiet(store, tmp_path):
    outcome = run(film(tmp_path / "blink.mp4", count=2), store)
    assert outcome.exit_status == 3 and "too short" in outcome.problems["blink.mp4"]
    result = load(store)
    assert (result.status == Status.TOO_SHORT).all() and result.foreground_fraction.isnull().all()


def test_info_shows_gaps(files, store):
    run([files[0], files[2]], store, timezone="Europe/Berlin")
    [gap] = describe(store)["gaps"]
    assert gap["start"] == "2025-06-01T08:00:30.000+02:00" and gap["seconds"] == 30
    status, output = invoke("info", store)
    assert status == 0 and "0:01:00 of footage, 1 gap" in output


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name):
    status, output = invoke(name, "--help")
    assert status == 0 and "Usage" in output


def test_help_imports_nothing_heavy():
    _, imports = fgbg("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "click" in imports and "numpy" not in imports and "pydantic" not in imports


@pytest.mark.skipif(not VIDEOS.is_dir(), reason="the test videos are not beside the checkout")
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("otvision_truck_rotate.mov", (60, 800, 600)),
        ("thermimage_CSQconverted.avi", (7, 768, 1024)),
    ],
)
def test_real_files_run_with_default_options(store, name, shape):
    assert run(VIDEOS / name, store, window_seconds=60).exit_status == 0
    assert load(store).mask.shape == shape


def test_a_scale_that_leaves_no_picture_is_refused(files, store):
    with pytest.raises(SettingsError, match="6x5 pixels"):
        run(files[0], store, scale=0.1)
    assert not store.exists()


def test_small_amounts_are_worded_well(store, tmp_path):
    clip = film(tmp_path / "one.mp4", count=1)
    assert "1 frame to do: about 0:00:01" in str(run(clip, store, dry_run=True))
    assert "1 frame, " in str(run(clip, store))
