import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import twins
import xarray as xr
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import fgbg_dask
from fgbg_dask import InputError, SettingsError, Status, detect
from fgbg_dask.graph.arrays import ArrayReader, Footage
from fgbg_dask.graph.detector import Detector
from fgbg_dask.graph.method import Method


def refuse_to_compute(*_, **__):
    raise AssertionError("something was computed")


@settings(max_examples=8)
@given(
    shape=st.tuples(st.integers(31, 60), st.integers(41, 80)),
    tile=st.tuples(st.integers(11, 64), st.integers(15, 64)),
    colour=st.booleans(),
    ignore=st.sampled_from([(), "3,5,9,7", "20,17,15,14"]),
    seed=st.integers(0, 100),
)
def test_results_do_not_depend_on_tiling(shape, tile, colour, ignore, seed):
    frames, _ = twins.street(40, shape, colour=colour, seed=seed, noise=4)
    frames[25:] = frames[25:] * 0.6
    values = {"ignore": ignore, "alpha": 0.2, "window_seconds": 1}
    whole = detect(frames, **values).compute()
    assert whole.mask.any()
    xr.testing.assert_identical(whole, detect(frames, tile=tile, **values).compute())

    footage = Footage.of(frames, options := fgbg_dask.Settings(**values))
    ignored = fgbg_dask.regions.ignored_pixels(options.ignore, shape)
    detector = Detector(options, shape, colour, tile, ignored)
    for block in footage.blocks:
        out = detector.allocate(block.stop - block.start)
        detector.run(ArrayReader(frames), block, block.start, block.stop, out)
        for name, values in out.items():
            np.testing.assert_array_equal(values, whole[name][block.start : block.stop])


def test_worker_processes_give_the_same_result():
    frames, _ = twins.street(150)
    expected = detect(frames, window_seconds=2).compute()
    lazy = da.from_array(frames, chunks=(37, 20, 30, 3))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        for tile in (None, (24, 40)):
            xr.testing.assert_identical(
                expected, detect(lazy, window_seconds=2, tile=tile).compute()
            )


def test_a_result_that_is_persisted_on_a_cluster_can_be_analysed():
    result = detect(twins.street()[0])
    expected = result.compute().fgbg.objects()
    with Client(n_workers=1, processes=False, dashboard_address=None):
        pd.testing.assert_frame_equal(result.persist().fgbg.objects(), expected)
    assert len(expected) == 60


def test_the_stages_are_lazy_and_add_up_to_detect():
    frames, truth = twins.street()
    with dask.config.set(scheduler=refuse_to_compute):
        scores = fgbg_dask.score_background(da.from_array(frames), tile=(20, 30))
        tested = fgbg_dask.threshold_scores(scores)
        refined, whole = fgbg_dask.refine_labels(tested), detect(da.from_array(frames))
    xr.testing.assert_identical(refined[list(whole)].compute(), whole.compute())
    assert scores.p_score.values[truth].max() < 1e-6
    unrefined = fgbg_dask.refine_labels(tested.compute(), foreground_passes=0, mrf_passes=0)
    np.testing.assert_array_equal(unrefined.mask, tested.first_test)
    with pytest.raises(SettingsError, match="score_background"):
        fgbg_dask.threshold_scores(scores, alpha=0.5)


@pytest.mark.parametrize("tile", [None, (24, 40)])
def test_a_dataset_scores_each_pixel_once(tile, monkeypatch):
    pixels, score = [], Method.score

    def counting(self, fitted, frames, *arguments, **options):
        pixels.append(frames.luma.size)
        score(self, fitted, frames, *arguments, **options)

    monkeypatch.setattr(Method, "score", counting)
    result = detect(twins.street(150)[0], window_seconds=2, tile=tile).compute()
    assert sum(pixels) == result.mask.size


@pytest.mark.parametrize("tile", [None, (24, 40)])
def test_longer_footage_adds_no_layers_to_the_graph(tile):
    short, long = (detect(np.zeros((n, 48, 64), np.uint8), tile=tile) for n in (100, 10_000))
    assert len(long.mask.data.dask.layers) == len(short.mask.data.dask.layers)
    assert long.mask.data.npartitions > 5 * short.mask.data.npartitions


def test_statistics_describe_the_mask():
    result = detect(twins.street()[0], fields="labels_0").compute()
    np.testing.assert_allclose(result.foreground_fraction, result.mask.mean(("y", "x")), rtol=1e-6)
    np.testing.assert_array_equal(result.discoveries, result.labels_0.sum(("y", "x")))
    y, x = np.nonzero(result.mask[30].values)
    assert result.box[30].values.tolist() == [x.min(), y.min(), np.ptp(x) + 1, np.ptp(y) + 1]


def test_fields_agree_with_the_labels_and_leave_the_mask_alone():
    frames, _ = twins.street(noise=5, colour=False)
    result = detect(frames, fields="all", robust=False).compute()
    np.testing.assert_array_equal(result.mask, detect(frames, robust=False).mask)
    np.testing.assert_array_equal(result.labels_7, result.mask)
    np.testing.assert_array_equal(result.labels_0, result.p_score <= result.p_threshold)
    below_water = result.background_density <= result.water_level
    assert twins.f_measure(below_water, result.labels_0.values) > 0.99
    below_threshold = result.background_density < result.effective_threshold
    assert twins.f_measure(below_threshold, result.mask.values) > 0.99
    assert np.abs(result.background - np.median(frames, axis=0)).mean() < 1.5


def test_what_happens_in_an_ignored_region_changes_nothing():
    frames, _ = twins.street()
    other = frames.copy()
    other[:, 30:, 10:50] = np.random.default_rng(0).integers(0, 256, (60, 18, 40, 3))
    results = [detect(each, ignore="10,30,40,18").compute() for each in (frames, other)]
    xr.testing.assert_identical(*results)
    assert results[0].mask.any()
    assert not results[0].mask[:, 30:, 10:50].any()


@pytest.mark.parametrize("tile", [None, (20, 20)])
def test_a_recording_of_two_frames_is_not_reported_as_still(tile):
    frames, _ = twins.street(22)
    seconds = np.r_[np.arange(20) / 10, 500, 500.1]
    time = pd.Timestamp("2025-01-01") + pd.to_timedelta(seconds, "s")
    array = xr.DataArray(frames, {"time": time}, ("time", "y", "x", "rgb"))
    result = detect(array.transpose("rgb", "x", "time", "y"), tile=tile).compute()
    assert result.status.values.tolist() == [Status.ANALYSED] * 20 + [Status.TOO_SHORT] * 2
    assert result.foreground_fraction.isnull().values.tolist() == [False] * 20 + [True] * 2
    np.testing.assert_array_equal(result.time, time)


@pytest.mark.parametrize("shape", [(3, 1, 1), (5, 1, 40), (5, 33, 2, 3), (4, 3, 3, 1)])
def test_the_smallest_frames_run(shape):
    result = detect(np.full(shape, 7, np.uint8)).compute()
    assert (result.foreground_fraction == 0).all()


@pytest.mark.parametrize("given_as", ["picture", "seconds"])
def test_an_empty_scene_reveals_an_object_that_hardly_leaves(given_as, tmp_path):
    frames, _ = twins.street(200, (96, 128), size=0)
    Image.fromarray(frames[0]).save(tmp_path / "empty.png")
    frames[3:, 30:60, 40:70] = (200, 40, 40)
    if given_as == "picture":
        result = detect(frames[3:], empty_scene=str(tmp_path / "empty.png"))
        assert not detect(frames[3:]).mask.any()
    else:
        result = detect(frames, empty_seconds=(0, 0.1)).isel(time=slice(3, None))
    truth = np.zeros(result.mask.shape, bool)
    truth[:, 30:60, 40:70] = True
    assert twins.f_measure(result.mask, truth) > 0.97


@pytest.mark.parametrize(
    ("frames", "values", "error", "message"),
    [
        (np.zeros((5, 8, 8)), {}, InputError, "uint8"),
        (np.zeros((8, 8), np.uint8), {}, InputError, r"\(time, y, x\)"),
        (np.zeros((0, 8, 8), np.uint8), {}, InputError, "no pixels"),
        (np.zeros((5, 8, 8), np.uint8), {"alpha": 2}, SettingsError, "alpha = 2"),
        (np.zeros((5, 8, 8), np.uint8), {"alhpa": 0.1}, SettingsError, "mean 'alpha'"),
        (np.zeros((5, 8, 8), np.uint8), {"mrf_size": 4}, SettingsError, "odd"),
        (np.zeros((5, 8, 8), np.uint8), {"scale": 0.5}, SettingsError, "applies to files"),
        (np.zeros((5, 8, 8), np.uint8), {"empty_seconds": (9, 10)}, SettingsError, "ends at"),
    ],
)
def test_bad_input_is_named(frames, values, error, message):
    with pytest.raises(error, match=message):
        detect(frames, **values)
