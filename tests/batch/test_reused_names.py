"""New content under the name of a file whose results are stored."""

import pytest
import xarray as xr
from PIL import Image
from recorder import aged, assert_same, contents, copy, film, load, run

from fgbg_dask.batch.api import ingest
from fgbg_dask.errors import StoreError
from fgbg_dask.video.encoding import ffmpeg_path, run_ffmpeg


def record(path, first, count=20, options=()):
    path.unlink(missing_ok=True)
    return film(path, first, count, options=options)


@pytest.mark.parametrize("options", [["-c:v", "mjpeg", "-strict", "-1"], ["-c:v", "rawvideo"]])
@pytest.mark.parametrize("ingested", [False, True])
def test_an_emptied_card_adds_its_clips_behind_the_old_ones(store, tmp_path, options, ingested):
    card, frames = tmp_path / "card", tmp_path / "frames.zarr"

    def fill(first, *numbers):
        for number in numbers:
            record(card / f"PICT{number}.avi", first + 3 * number, options=options)
        if ingested:
            ingest(card, frames, workers=0)
        assert run(frames if ingested else card, store).exit_status == 0
        return load(store)

    before = fill(0, 0, 1)
    fill(7, 0, 1, 2)
    fill(7, 3)
    after = fill(20, 0, 1, 2, 3)
    names = [f"PICT{number}.avi" for number in range(4)]
    later = [f"~{turn}/{name}" for turn in (2, 3) for name in names]
    assert after.file_name.values.tolist() == names[:2] + later
    if not ingested:  # Ingested frames are not gone, so their model can take in the new ones.
        xr.testing.assert_equal(after.mask[:40], before.mask)
    assert run(frames if ingested else card, store).processed == 0


def test_a_ring_without_a_clock_stays_in_the_order_of_recording(store, tmp_path):
    for turn, names in enumerate(("ab", "ca", "b", "ca")):
        for name in names:
            record(tmp_path / f"ring/{name}.mkv", 4 * turn + ord(name) % 4)
        assert run(tmp_path / "ring", store).exit_status == 0
    order = ["a", "b", "c", "~2/a", "~2/b", "~2/c", "~3/a"]
    assert load(store).file_name.values.tolist() == [f"{name}.mkv" for name in order]


def test_a_single_clip_overwritten_by_another_is_refused(store, tmp_path):
    run(record(tmp_path / "clip.mp4", 0), store)
    before = contents(store)
    clip = record(tmp_path / "clip.mp4", 5, 30)
    with pytest.raises(StoreError, match=r"clip\.mp4.*--overwrite"):
        run(clip, store)
    assert contents(store) == before
    assert run(clip, store, overwrite=True).frames["analysed"] == 30


def test_a_clip_without_a_clock_is_not_joined_to_the_one_beside_it(store, tmp_path):
    run(road := record(tmp_path / "road.mp4", 0), store)
    with pytest.raises(StoreError, match="holds other footage"):
        run(yard := record(tmp_path / "yard.mp4", 5), store)
    assert run([road, yard], store).frames["analysed"] == 40


def test_replaced_pictures_are_refused(store, tmp_path):
    (folder := tmp_path / "frames").mkdir()

    def shoot(level):
        for number in range(5):
            Image.new("L", (32, 24), level + number).save(folder / f"{number}.png")

    shoot(50)
    run(folder, store)
    before = contents(store)
    shoot(150)
    with pytest.raises(StoreError, match=r"0\.png.*--overwrite"):
        run(folder, store)
    assert contents(store) == before


@pytest.mark.parametrize("suffix", [".ts", ".y4m", ".mkv"])
def test_a_clip_that_grew_or_was_finalised_replaces_its_start(files, store, tmp_path, suffix):
    clip = tmp_path / f"clip{suffix}"
    for count in ("60", "150"):
        codec = [] if suffix == ".y4m" else ["-c", "copy"]
        run_ffmpeg(["-i", ffmpeg_path(files[0]), *codec, "-frames:v", count, ffmpeg_path(clip)])
        run(aged(clip), store)
    assert_same(store, run(clip, tmp_path / "once.zarr").store)


@pytest.mark.parametrize("name", [None, "clip.mp4"])
def test_a_source_that_was_cut_short_keeps_its_results(files, store, tmp_path, name):
    [clip] = copy(files[:1], tmp_path / "camera")
    clip = clip.rename(clip.with_name(name or clip.name))
    run(clip.parent, store)
    before = contents(store)
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size * 2 // 3])
    assert "old content stand" in run(aged(clip).parent, store).problems[clip.name]
    assert contents(store) == before
