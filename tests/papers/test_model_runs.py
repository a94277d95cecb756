"""The papers' models through the whole product."""

import subprocess
import sys
from pathlib import Path

import literal
import numpy as np
import pytest
import xarray as xr
from PIL import Image

import fgbg_dask
from fgbg_dask import SettingsError, Status, detect, evaluate
from fgbg_dask.graph import arrays
from fgbg_dask.models.channels import Tabulated
from fgbg_dask.models.sliding import SlidingFitted

MODELS = {
    "paper": {"preset": "paper", "history": 16},
    "open loop": {"preset": "paper", "history": 16, "closed_loop": False},
    "sliding in colour": {"model": "sliding", "history": 16},
    "closed loop in colour": {"model": "sliding", "history": 16, "closed_loop": True},
    "gaussian": {"model": "gaussian"},
    "grey gaussian": {"model": "gaussian", "colour": False, "centre": "mean", "variance": 40},
    "mixture": {"model": "mixture"},
    "own": {"model": "own_models:laplace", "threshold": "fpr"},
}
RESULTS = ["mask", "status", "p_threshold", "discoveries", "foreground_fraction"]


def assert_same(one, other):
    for name in RESULTS:
        np.testing.assert_array_equal(one[name], other[name], name)


def save_pictures(folder, frames):
    folder.mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"in{number:06}.png")
    return folder


@pytest.mark.parametrize("values", MODELS.values(), ids=MODELS)
def test_a_model_gives_one_answer_on_every_route(crossing, values, tmp_path, monkeypatch):
    whole = detect(crossing.frames, **values).compute()
    assert evaluate(whole, crossing.truth).precision > 0.5
    monkeypatch.setattr(arrays, "TASK_PIXELS", 23 * crossing.truth[0].size)
    assert_same(detect(crossing.frames, **values).compute(), whole)
    assert_same(detect(crossing.frames, tile=(26, 22), **values).compute(), whole)
    folder = save_pictures(tmp_path / "input", crossing.frames)
    stored = fgbg_dask.run([folder], tmp_path / "r.zarr", workers=0, fps=25, tile="14x32", **values)
    assert_same(stored.open(), whole)


@pytest.mark.parametrize("threshold", ["fixed", "fpr", "fdr"])
@pytest.mark.parametrize(
    "values",
    [
        {"preset": "paper"},
        {"preset": "paper", "foreground_passes": 0, "gamma": 0.3, "mrf_size": 5},
        {"preset": "paper", "colour": True, "theta": 0.05, "alpha": 0.2},
        {"model": "sliding", "variance": 30},
        {"model": "sliding", "closed_loop": True, "ignore": ["0,0,59,30"], "alpha": 0.1},
        {"model": "sliding", "colour": False, "mrf_passes": 2, "gamma": 1},
        {"model": "gaussian", "mrf_passes": 2, "gamma": 1},
        {"model": "gaussian", "preset": "paper"},
        {"model": "mixture", "colour": False, "alpha": 0.1},
    ],
)
def test_skipping_quiet_pixels_changes_no_result(crossing, threshold, values, monkeypatch):
    values = values | {"history": 24, "threshold": threshold}
    quick = detect(crossing.frames, **values).compute()
    assert quick.mask.any()
    for kind in (SlidingFitted, Tabulated):
        monkeypatch.setattr(
            kind, "score", lambda *a, exact, score=kind.score: score(*a, exact=True)
        )
    assert_same(detect(crossing.frames, **values).compute(), quick)


def test_the_first_frames_of_the_sliding_model_are_warm_up(crossing):
    result = detect(crossing.frames, **MODELS["paper"]).compute()
    assert result.status.values.tolist() == [Status.WARM_UP] * 16 + [Status.ANALYSED] * 28
    assert result.foreground_fraction[:16].isnull().all()


@pytest.mark.parametrize("name", ["open loop", "grey gaussian", "mixture", "own"])
def test_the_water_level_is_the_threshold_that_matches_p_star(crossing, name):
    fields = ("water_level", "background_density", "labels_0", "background")
    values = MODELS[name] | {"colour": False, "threshold": "fdr", "fields": fields}
    result = detect(crossing.frames[:26], **values).compute().isel(time=slice(20, None))
    assert result.labels_0.any()
    below = result.background_density <= result.water_level
    assert below.values[result.labels_0].all() and (below != result.labels_0).mean() < 1e-3
    assert np.abs(result.background - crossing.frames[:20].mean(axis=(0, 3))).mean() < 3


@pytest.mark.parametrize("name", ["sliding in colour", "gaussian"])
def test_the_water_level_in_colour_is_near_the_first_test(crossing, name):
    fields = ("water_level", "background_density", "labels_0")
    result = detect(crossing.frames[:23], fields=fields, **MODELS[name]).compute().isel(time=[20])
    below = result.background_density <= result.water_level
    assert (below != result.labels_0).sum() < 0.1 * result.labels_0.sum()


def test_the_discrete_tail_is_calibrated_and_erfc_is_bolder(tmp_path):
    from fgbg_dask.analysis.synthetic import still_background

    frames, _ = fgbg_dask.squares_on_noise(0, frames=20, shape=(100, 100))
    Image.fromarray(still_background((100, 100))).save(tmp_path / "scene.png")
    known = {"model": "gaussian", "variance": 6, "empty_scene": str(tmp_path / "scene.png")}
    discrete, erfc = (
        fgbg_dask.score_background(frames, tail=tail, **known).p_score.values
        for tail in ("discrete", "erfc")
    )
    for p in np.unique(discrete[discrete > 1e-3]):
        assert 0.8 * p < (discrete <= p).mean() < 1.1 * p
    assert (erfc <= 0.017).mean() > 0.02


def test_an_own_model_is_found_in_the_current_folder_by_worker_processes(crossing, tmp_path):
    (tmp_path / "mine.py").write_text(Path(__file__).with_name("own_models.py").read_text())
    save_pictures(tmp_path / "input", crossing.frames)
    options = "run input -o r.zarr --model mine:laplace --fps 25 --workers 1"
    subprocess.run(
        [sys.executable, "-P", "-m", "fgbg_dask", *options.split()], cwd=tmp_path, check=True
    )
    expected = detect(crossing.frames, model="own_models:laplace").compute()
    assert_same(xr.open_zarr(tmp_path / "r.zarr"), expected)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("no_such_module:f", "cannot be imported"),
        ("own_models:missing", "no function named missing"),
        ("own_models:transposed", r"must return \(pixels, 256\)"),
        ("own_models:negative", "not negative"),
        ("own_models:undefined", "finite"),
        ("own_models:failing", "no_such_thing"),
    ],
)
def test_a_mistake_in_an_own_model_is_named_before_anything_is_written(
    crossing, tmp_path, model, message
):
    folder = save_pictures(tmp_path / "input", crossing.frames[:4])
    with pytest.raises(SettingsError, match=message):
        fgbg_dask.run([folder], tmp_path / "r.zarr", model=model, workers=0)
    assert not (tmp_path / "r.zarr").exists()


def assert_is_the_transcription(frames):
    ours = detect(frames, preset="paper").mask.values
    assert ours.mean() > 0.01
    # Fed the same labels, only pixels within the rounding of a threshold can differ.
    assert (literal.paper_masks(frames, feedback=ours) != ours).sum() < 0.002 * ours.sum()
    assert (literal.paper_masks(frames) != ours).sum() < 0.005 * ours.sum()


def test_the_preset_is_the_papers_equations():
    scene, _ = fgbg_dask.squares_on_noise(0, frames=150, shape=(40, 56), variance=12)
    assert_is_the_transcription(fgbg_dask.objects_over(scene, size=16, start=70).frames)


def test_the_preset_is_the_papers_equations_on_real_footage(shared_data):
    paths = sorted((shared_data / "labelled/highway/input").iterdir())[700:900]
    frames = np.stack([np.asarray(Image.open(path).convert("L")) for path in paths])
    assert_is_the_transcription(frames[:, 20:100, 160:260].copy())


def test_the_preset_finds_the_cars_on_the_highway(shared_data, tmp_path):
    highway = shared_data / "labelled/highway"
    fgbg_dask.run([highway / "input"], tmp_path / "r.zarr", preset="paper", workers=0)
    assert evaluate(tmp_path / "r.zarr", highway).f_measure >= 0.88
