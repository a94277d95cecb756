"""Clips, overlays, pictures and the report, from real runs on footage whose frames are numbered."""

import shutil

import av
import numpy as np
import pytest
from generated import command
from PIL import Image

from fgbg_dask.analysis.clips import save_clips
from fgbg_dask.analysis.events import find_events
from fgbg_dask.batch.api import run
from fgbg_dask.errors import InputError
from fgbg_dask.store.opening import open_result
from fgbg_dask.video.encoding import ffmpeg_path, run_ffmpeg, write_video
from fgbg_dask.video.sources import find_sources

NAMES = ["-y l'été [a];%d 2026-03-02_10-00-00.mp4", "-y l'été [a];%d 2026-03-02_10-00-06.mp4"]
COUNTER = "0,0,128,16"


def frames():
    """12 s at 10 frames a second. A square crosses in frames 50 to 69, and the top rows count."""
    pictures = np.random.default_rng(0).normal(90, 2, (120, 96, 128)).astype(np.uint8)
    for number, picture in enumerate(pictures):
        picture[:12] = np.unpackbits(np.uint8(number)).repeat(16) * 255
        if 50 <= number < 70:
            picture[40:60, 5 * (number - 50) :][:, :20] = 220
    return pictures


def number(picture):
    return int(np.packbits(np.asarray(picture)[5, 8::16, 1] > 128)[0])


def watch(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two files that join at frame 60. Only the second has sound: a tone from 1 s to 1.5 s."""
    root = tmp_path_factory.mktemp("seeing")
    (root / "footage").mkdir()
    write_video(root / "footage" / NAMES[0], frames()[:60], 10)
    write_video(root / "silent.mp4", frames()[60:], 10)
    tone = ["-f", "lavfi", "-i", "aevalsrc='sin(2000*t)*between(t,1,1.5)/2':d=6:s=8000"]
    output = ["-c:v", "copy", ffmpeg_path(root / "footage" / NAMES[1])]
    run_ffmpeg(["-i", ffmpeg_path(root / "silent.mp4"), *tone, *output])
    run([root / "footage"], root / "r.zarr", ignore=COUNTER, workers=0)
    return root


def test_a_clip_is_padded_crosses_the_join_and_keeps_its_sound_in_step(folder, tmp_path):
    done = command("clips", folder / "r.zarr", "-o", tmp_path, "--region", "../a: b=0,20,128,70")
    [clip] = tmp_path.iterdir()
    assert (done.exit_code, clip.name) == (0, "0001_2026-03-02_100005_a-b.mp4")
    assert [number(picture) for picture in watch(clip)] == list(range(30, 90))
    with av.open(str(clip)) as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    loud = np.flatnonzero(abs(samples) > 0.1) / 48_000
    np.testing.assert_allclose(loud[[0, -1]], [4, 4.5], atol=0.03)


def test_a_clip_has_every_frame_at_full_size_when_the_run_skipped_and_shrank_them(folder, tmp_path):
    run(
        [folder / "footage"],
        store := tmp_path / "r.zarr",
        ignore=COUNTER,
        stride=2,
        scale=0.5,
        workers=0,
    )
    [clip] = save_clips(store, find_events(store), tmp_path / "clips", pad_seconds=0)
    assert [number(picture) for picture in watch(clip)] == list(range(50, 70))


def test_the_overlay_tints_the_foreground_alone(folder, tmp_path):
    command("overlay", folder / "r.zarr", "-o", tmp_path / "o.mp4", "--from", 4, "--to", 7)
    pictures = np.array(watch(tmp_path / "o.mp4"), int)
    assert [number(picture) for picture in pictures] == list(range(40, 70))
    redness = pictures[..., 0] - pictures[..., 1]
    assert redness[20, 45:55, 55:65].min() > 40
    assert redness[:10].max() < 10
    assert redness[20, 70:].max() < 10


def test_a_thumbnail_shows_the_peak_frame(folder, tmp_path):
    command("thumbnails", folder / "r.zarr", "-o", tmp_path)
    [path] = tmp_path.iterdir()
    assert [number(Image.open(path))] == find_events(folder / "r.zarr")["peak_frame"].tolist()


def test_masks_are_named_and_coded_as_cdnet_expects(folder, tmp_path):
    assert command("masks", folder / "r.zarr", "-o", tmp_path).exit_code == 0
    paths = sorted(tmp_path.iterdir())
    assert [path.name for path in paths] == [f"bin{n:06}.png" for n in range(1, 121)]
    stored = open_result(folder / "r.zarr")["mask"].values
    assert stored.any()
    np.testing.assert_array_equal([Image.open(path) for path in paths], stored * 255)


@pytest.mark.parametrize("name", ["footage", "r.zarr"])
def test_the_preview_draws_regions_where_their_coordinates_say(folder, tmp_path, name):
    options = ["--region", "100,70,20,20", "--at", "8", "--no-grid", "-o", tmp_path / "p.png"]
    assert "128 pixels wide and 96 high" in command("preview", folder / name, *options).stdout
    picture = np.asarray(Image.open(tmp_path / "p.png"), int)
    blue = picture[..., 2] - picture[..., 0] > 20
    assert blue[89, 100:120].all()
    assert not blue[:68].any()


def test_a_moved_source_is_named_and_can_be_pointed_at_under_any_name(folder, tmp_path):
    shutil.copytree(folder / "footage", tmp_path / "old")
    run([tmp_path / "old"], store := tmp_path / "r.zarr", ignore=COUNTER, workers=0)
    (tmp_path / "old").rename(tmp_path / "new")
    for arguments in (["clips"], ["thumbnails"], ["overlay", "--to", 1], ["preview", "--at", 0]):
        output = tmp_path / {"overlay": "o.mp4", "preview": "p.png"}.get(arguments[0], arguments[0])
        done = command(*arguments, store, "-o", output)
        assert done.exit_code == 1
        assert "2026-03-02_10-00-0" in done.stderr
        assert "--source" in done.stderr
        assert not output.is_file()
        assert command(*arguments, store, "-o", output, "--source", tmp_path / "new").exit_code == 0

    (tmp_path / "new" / NAMES[0]).rename(renamed := tmp_path / "renamed.mp4")
    early = find_events(store, end=5.9)
    [clip] = save_clips(store, early, tmp_path / "early", sources=[renamed])
    assert [number(picture) for picture in watch(clip)] == list(range(30, 60))

    (tmp_path / "old").mkdir()
    shutil.copy(folder / "silent.mp4", tmp_path / "old" / NAMES[0])
    with pytest.raises(InputError, match="has changed since the run"):
        save_clips(store, early, tmp_path / "wrong")


@pytest.mark.parametrize("name", ["overlay", "events"])
def test_footage_is_never_overwritten(folder, name):
    source = folder / "footage" / NAMES[0]
    before = source.read_bytes()
    done = command(name, folder / "r.zarr", "-o", source, "--overwrite")
    assert (done.exit_code, source.read_bytes()) == (1, before)
    assert "is footage" in done.stderr


def test_nothing_that_we_write_is_taken_for_footage(folder, tmp_path):
    outputs = [("overlay", f"overlay.{suffix}") for suffix in ("mp4", "mkv", "mov", "avi")]
    outputs += [("preview", "preview.png"), ("preview", "preview.jpg")]
    for name, output in [*outputs, ("clips", "c"), ("thumbnails", "t"), ("masks", "m")]:
        assert command(name, folder / "r.zarr", "-o", tmp_path / output).exit_code == 0
    command("overlay", folder / "r.zarr", "--to", "2", "-o", tmp_path / "silent.mp4")
    Image.new("L", (8, 8)).save(tmp_path / "frame.png")
    assert [source.name for source in find_sources([tmp_path])] == ["frame.png"]
    assert [source.name for source in find_sources([tmp_path / "silent.mp4"])] == ["silent.mp4"]
