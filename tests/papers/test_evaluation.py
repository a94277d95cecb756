"""Scores against ground truth, and the sequences whose truth is exact."""

import json

import numpy as np
import pytest
import xarray as xr
import zarr
from click.testing import CliRunner
from PIL import Image

import fgbg_dask
from fgbg_dask import InputError, SettingsError, Status, evaluate, objects_over, squares_on_noise
from fgbg_dask.cli import fgbg
from fgbg_dask.store.generate import generate_store
from fgbg_dask.video.encoding import write_video


def dataset(masks, status=0, **settings):
    status = np.broadcast_to(np.uint8(status), len(masks))
    variables = {"mask": (("time", "y", "x"), np.array(masks, bool)), "status": ("time", status)}
    return xr.Dataset(variables, attrs={"settings": settings})


def save(folder, prefix, pictures, first):
    folder.mkdir(parents=True)
    for number, picture in enumerate(pictures, first):
        levels = picture * np.uint8(255) if picture.dtype == bool else picture
        Image.fromarray(levels).save(folder / f"{prefix}{number:06}.png")


@pytest.fixture(scope="module")
def squares():
    """No two frames have the same truth, so a wrong numbering shows."""
    return squares_on_noise(1, frames=12, shape=(48, 64), size=12)


def test_a_store_is_scored_a_chunk_at_a_time(tmp_path, monkeypatch):
    truth = np.random.default_rng(0).random((700, 4, 6)) < 0.5
    generate_store(tmp_path, np.arange(700).astype("m8[s]"), mask=truth)
    lengths, read = [], zarr.Array.__getitem__

    def watched(array, key):
        values = read(array, key)
        lengths.extend([len(values)] * (array.name == "/mask"))
        return values

    monkeypatch.setattr(zarr.Array, "__getitem__", watched)
    assert evaluate(tmp_path, truth).f_measure == 1
    assert sorted(lengths) == [188, 256, 256]


def test_each_measure_follows_its_definition():
    labels = np.array([[[255, 255, 255, 0, 50, 0, 85, 170]], [[255, 0, 0, 0, 0, 0, 0, 0]]], "u1")
    scores = evaluate(dataset([[[1, 1, 0, 1, 1, 0, 1, 1]], [[0] * 8]]), labels)
    assert scores.summary() == {
        "scored_frames": 2,
        "unanalysed_frames": {},
        "true_positives": 2,
        "false_positives": 2,
        "false_negatives": 2,
        "true_negatives": 8,
        "precision": 0.5,
        "recall": 0.5,
        "f_measure": 0.5,
        "fpr": 2 / 14,
        "fnr": 2 / 14,
        "total_error": 4 / 14,
        "fdr": (2 / 4 + 0) / 2,
    }


def test_unanalysed_frames_are_reported_and_never_counted(squares):
    status = [Status.WARM_UP] * 3 + [Status.DAMAGED] + [Status.ANALYSED] * 6
    scores = evaluate(dataset(squares.truth[:10], status), squares.truth, first_number=0)
    assert scores.unanalysed == {"warm up": 3, "damaged": 1, "not in the result": 2}
    assert scores.frames.tolist() == [4, 5, 6, 7, 8, 9]
    assert scores.pixels.sum() == 6 * 48 * 64


@pytest.mark.parametrize(("first", "with_inputs"), [(0, False), (1, False), (0, True), (500, True)])
def test_frames_are_numbered_as_the_sequence_numbers_them(squares, tmp_path, first, with_inputs):
    skipped = 4 if with_inputs or first else 0
    save(tmp_path / "groundtruth", "gt", squares.truth[skipped:], first + skipped)
    if with_inputs:
        save(tmp_path / "input", "in", squares.frames, first)
    (tmp_path / "temporalROI.txt").write_text(f"{first + 6} {first + 12}\r\n")
    for folder in (tmp_path, tmp_path / "groundtruth"):
        scores = evaluate(dataset(squares.truth).chunk(time=5, y=20), folder)
        assert scores.frames.tolist() == list(range(first + 6, first + 12))
        assert scores.f_measure == 1 and not scores.unanalysed
    assert (
        len(evaluate(dataset(squares.truth), tmp_path, frames=(0, first + 4)).frames) == 5 - skipped
    )


def test_a_stride_and_ignored_regions_are_left_out(squares):
    scores = evaluate(dataset(squares.truth[::3], stride=3, ignore=["0,0,32,48"]), squares.truth)
    assert scores.f_measure == 1 and scores.unanalysed == {"left out by the stride": 8}
    assert scores.true_positives.sum() == squares.truth[::3, :, 32:].sum()


@pytest.mark.parametrize("source", ["input", "clip.mp4"])
def test_the_command_scores_a_store(crossing, tmp_path, source):
    frames, truth = (each[:, :44, :58] for each in crossing)
    save(tmp_path / "groundtruth", "gt", truth, 1)
    save(tmp_path / "input", "in", frames, 1)
    write_video(tmp_path / "clip.mp4", frames, 25)
    if source == "input":  # a picture keeps its number when others are missing
        (tmp_path / "input" / "in000003.png").unlink()
    store = tmp_path / "r.zarr"
    mask = (
        fgbg_dask.run([tmp_path / source], store, workers=0, preset="paper", history=8).open().mask
    )
    printed = CliRunner().invoke(fgbg, ["evaluate", str(store), str(tmp_path), "--json"])
    assert printed.exit_code == (3 if source == "input" else 0)
    scores = json.loads(printed.stdout)
    assert scores["true_positives"] == (mask.values[-24:] & truth[-24:]).sum() > 1000
    text = CliRunner().invoke(fgbg, ["evaluate", str(store), str(tmp_path)]).stdout
    assert f"{scores['f_measure']:.4f}" in text and "8 (warm up)" in text


def test_unusable_truth_is_named(squares, tmp_path):
    result = dataset(squares.truth)

    def refused(truth, message, **options):
        with pytest.raises(InputError, match=message):
            evaluate(result, truth, **options)

    refused(tmp_path / "absent", "not a folder")
    refused(tmp_path, "no numbered pictures")
    refused(squares.truth[:5], "5 frames and the result has 12")
    refused(squares.truth[:, :40], "64x40, and the footage is 64x48")
    refused(squares.truth * 0.5, "float64")
    save(folder := tmp_path / "truth", "gt", squares.truth, 1)
    refused(folder, "no frame can be scored", frames=(40, 50))
    (folder / "gt000004.png").write_text("not a picture")
    refused(folder, r"gt000004\.png cannot be read")
    (folder / "temporalROI.txt").write_text("all")
    refused(folder, "first and last")


def test_squares_lie_on_noise_of_the_stated_variance():
    frames, truth = squares_on_noise(1, frames=30, shape=(60, 80))
    assert (truth.sum(axis=(1, 2)) == 900).all()
    assert len(np.unique(frames[truth])) == 158
    variance = np.ma.array(frames, mask=truth).var(axis=0, ddof=1).mean()
    assert variance == pytest.approx(6 + 1 / 12, rel=0.02)
    with pytest.raises(SettingsError, match="cannot be placed"):
        squares_on_noise(1, shape=(20, 20))


@pytest.mark.parametrize("shape", [(30, 40, 50), (30, 40, 50, 3)])
def test_objects_change_exactly_the_pixels_of_their_truth(shape):
    background = np.zeros(shape, np.uint8)
    frames, truth = objects_over(background, size=14, speed=4, start=5)
    assert np.array_equal(frames.reshape(*truth.shape, -1).any(axis=-1), truth)
    assert not truth[:5].any() and (truth[5:-1] != truth[6:]).any(axis=(1, 2)).all()
    assert not background.any()
