import numpy as np
import pytest
import twins
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, stats
from scipy.special import logsumexp

from fgbg_dask.frames import Frames
from fgbg_dask.kernels import squares
from fgbg_dask.kernels.colour import planes_from_rgb
from fgbg_dask.kernels.evidence import Evidence, p_of
from fgbg_dask.kernels.ranks import of_rank
from fgbg_dask.kernels.window import cleaning, excess, fit, scene, score
from fgbg_dask.kernels.window.grids import Grid, probes_of
from fgbg_dask.kernels.window.light import Light

shapes = st.tuples(st.integers(1, 40), st.integers(1, 70))


def noise(count, shape, colour, seed, spread=4.0):
    rng = np.random.default_rng(seed)
    frames = Frames.empty(count, shape, colour=colour)
    for planes in (frames.luma, frames.chroma_planes):
        planes[:] = rng.normal(120, spread, planes.shape).clip(0, 255).round()
    return frames


def fitted(samples, quiet=score.QUIET):
    quads = fit.split_quads(samples)
    change = np.abs(np.diff(quads.astype(np.float32), axis=0)).mean(axis=0)
    density = fit.Density.empty(*quads.shape[2:], quads.shape[1])
    fit.fit_rows(quads, change, slice(0, quads.shape[2]), quiet, 1, density, 0)
    return density


def scored(frames, density, quiet):
    out = Evidence.blank(frames.luma.shape)
    cells = tuple(np.zeros(size, np.uint32) for size in density.room.shape)
    narrowing = np.ones((len(frames), 2, 1, 1), np.float32)
    doubts = np.full(density.room.shape, 3, np.uint8)
    score.score_frames(frames.luma, frames, narrowing, cells, density, doubts, quiet, out)
    return out


def kernel_sum(frames, samples, density):
    """log S of each pixel, and the log of what divides S to give equation 1."""
    pictures, slots = twins.channels(frames), twins.channels(samples)
    widths = 256 / density.sharpness[[0, 1, 1][: pictures.shape[1]]].repeat(2, 1).repeat(2, 2)
    apart = ((pictures[:, None] - slots) / widths) ** 2
    total = np.log(len(slots) * np.prod(np.sqrt(2 * np.pi) * widths, axis=0))
    return logsumexp(-apart.sum(axis=2) / 2, axis=1), total


@given(shape=shapes, seed=st.integers(0, 100))
def test_rgb_becomes_bt601_planes(shape, seed):
    rgb = np.random.default_rng(seed).integers(0, 256, (2, *shape, 3), np.uint8)
    frames = Frames.empty(2, shape, colour=True)
    planes_from_rgb(rgb, frames)
    luma = rgb @ [0.299, 0.587, 0.114]
    chroma = np.stack([(rgb[..., 2] - luma) / 1.772, (rgb[..., 0] - luma) / 1.402], axis=1) + 128
    chroma = np.pad(chroma, [(0, 0), (0, 0), (0, shape[0] % 2), (0, shape[1] % 2)], "edge")
    quads = sum(chroma[..., y::2, x::2] for y, x in np.ndindex(2, 2)) / 4
    np.testing.assert_allclose(frames.luma, luma, atol=1)
    np.testing.assert_allclose(frames.chroma, quads, atol=1.1)


@pytest.mark.parametrize("colour", [False, True])
def test_surprise_is_the_kernel_density_of_equation_1(colour):
    samples, frames = noise(48, (20, 30), colour, 0), noise(5, (20, 30), colour, 1, spread=10)
    frames.luma[:] = np.maximum(frames.luma, 240 - frames.luma) + 3  # brighter, so never a shadow
    density = fitted(samples)
    log_sum, log_total = kernel_sum(frames, samples, density)
    evidence = scored(frames, density, -np.inf)
    near = -log_sum < excess.FAR - score.LOG_SLOTS
    error = (evidence.surprise / 64 - (log_total - log_sum))[near]
    assert near.mean() > 0.8
    assert error.min() > -0.65  # distances round down, to a sixteenth of a bandwidth
    assert error.max() < 0.03
    bound = stats.chi2.sf(-2 * log_sum.clip(None, 0), 3 if colour else 1)
    assert (p_of(evidence.score) >= bound * 0.97).all()
    assert (p_of(evidence.score)[near] < 2.2 * bound[near]).all()


def test_the_p_score_is_no_smaller_than_the_integral_of_equation_4():
    samples = noise(48, (6, 8), False, 0, spread=12)
    density = fitted(samples)
    levels = Frames(np.arange(256, dtype=np.uint8).repeat(48).reshape(256, 6, 8))
    log_sum, log_total = kernel_sum(levels, samples, density)
    table = np.exp(log_sum - log_total)
    integral = (table[None] * (table[None] < table[:, None])).sum(axis=1)
    p = p_of(scored(levels, density, -np.inf).score)
    assert (p >= integral).all()
    assert p.min() < 1e-12


@settings(max_examples=30)
@given(shape=shapes, colour=st.booleans(), spread=st.sampled_from([0, 1, 4, 25]))
def test_skipping_quiet_pixels_changes_no_other_pixel(shape, colour, spread):
    shape = (2 * shape[0], 2 * shape[1])
    density = fitted(noise(48, shape, colour, 0, spread))
    frames = noise(3, shape, colour, 1, spread + 6)
    quick = scored(frames, density, score.QUIET)
    no_room = density._replace(room=np.full_like(density.room, -1))
    for ours, theirs in zip(quick, scored(frames, no_room, score.QUIET), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    exact = scored(frames, density, -np.inf)
    significant = p_of(exact.score) < 0.004
    np.testing.assert_array_equal(quick.score[significant], exact.score[significant])


def test_a_textured_shadow_is_background_and_a_plain_object_as_dark_is_not():
    texture = np.random.default_rng(0).integers(90, 170, (1, 16, 16), np.uint8)
    density = fitted(Frames(texture.repeat(48, axis=0)))
    shadow = scored(Frames((texture * 0.6).round().astype(np.uint8)), density, score.QUIET)
    plain = scored(Frames(np.full_like(texture, 70)), density, score.QUIET)
    assert (p_of(shadow.score) > 0.01).mean() > 0.95
    assert (p_of(plain.score) < 0.01).mean() > 0.95


@given(seed=st.integers(0, 100), count=st.integers(3, 49), size=st.integers(1, 150))
def test_dropped_samples_take_the_value_of_the_last_kept(seed, count, size):
    rng = np.random.default_rng(seed)
    quads = rng.integers(0, 256, (count, 4, size), np.uint8)
    kept = rng.random((count, size)) < 0.6
    kept[rng.integers(count)] = True
    filled = quads.copy()
    change = cleaning._fill(filled, kept.view(np.uint8))
    for i in range(size):
        places = np.flatnonzero(kept[:, i])
        latest = places[(np.searchsorted(places, np.arange(count), "right") - 1).clip(0)]
        np.testing.assert_array_equal(filled[..., i], quads[latest, :, i])
        steps = np.abs(np.diff(quads[places, :, i].astype(int), axis=0)).sum(axis=0)
        np.testing.assert_allclose(change[:, i], steps / max(len(places) - 1, 1), rtol=1e-6)


def test_outliers_are_judged_against_the_median_of_the_kept_samples():
    rng = np.random.default_rng(0)
    quads = rng.integers(0, 256, (21, 6, 90), np.uint8)
    kept, tolerance = rng.random((21, 90)) < 0.7, rng.integers(0, 100, (6, 90), np.uint8)
    values = np.where(kept[:, None], quads, np.nan)
    far = np.abs(quads - np.nanquantile(values, 0.5, axis=0, method="higher")) > tolerance
    expected = np.tensordot([1, 1, 1, 1, 3, 3], far, (0, 1))
    np.testing.assert_array_equal(
        cleaning._outliers(quads, kept.view(np.uint8), tolerance), expected
    )


@pytest.mark.parametrize("shape", [(240, 320), (239, 317), (5, 3), (720, 1280)])
def test_thumbnails_are_cell_means_and_probes_are_some_of_them(shape):
    frames, grid = noise(2, shape, True, 0, 30), Grid.of(shape)
    pictures, step = grid.thumbnails(frames), grid.step
    rows, columns = (size // step for size in shape)
    whole = twins.channels(frames)[..., : rows * step, : columns * step]
    expected = whole.reshape(2, 3, rows, step, columns, step).mean(axis=(3, 5))
    np.testing.assert_allclose(pictures[..., :rows, :columns], expected, rtol=1e-5)
    np.testing.assert_array_equal(grid.probes(frames), probes_of(pictures))


@given(shape=shapes, radius=st.integers(1, 5))
def test_square_operations_match_scipy(shape, radius):
    values, size = np.random.default_rng(0).integers(0, 99, shape), 2 * radius + 1
    np.testing.assert_array_equal(
        squares.grow(values, radius), ndimage.maximum_filter(values, size)
    )
    sums = ndimage.correlate(values, np.ones((size, size), int), mode="constant")
    np.testing.assert_array_equal(squares.around(values, radius, np.add), sums)


def test_novelty_is_the_distance_to_the_nearest_sample_not_close_in_time():
    flat = np.random.default_rng(0).integers(0, 900, (33, 3, 70), np.int16)
    apart = np.abs(flat[:, None] - flat).sum(axis=2)
    close = np.abs(np.arange(33)[:, None] - np.arange(33)) <= 2
    np.testing.assert_array_equal(
        scene._novelty(scene._flat(flat[..., None])), np.where(close[..., None], 4000, apart).min(1)
    )


def test_the_background_is_found_where_it_shows_in_a_quarter_of_the_samples():
    rng = np.random.default_rng(0)
    background = rng.integers(200, 800, (1, 20, 30), np.int16)
    thumbnails = rng.integers(0, 1020, (48, 1, 20, 30), np.int16)
    thumbnails[::4, ..., :15], thumbnails[1::4, ..., 15:] = (
        background[..., :15],
        background[..., 15:],
    )
    found = scene.recurring_background(thumbnails)
    np.testing.assert_array_equal(found[..., :12], background[..., :12])
    np.testing.assert_array_equal(found[..., 18:], background[..., 18:])


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.6, 0), (1.3, 0), (1, 25), (0.8, -10)])
def test_light_is_measured_past_an_object_and_undone(gain, offset):
    pictures, _ = twins.street(1, (240, 320), size=0, noise=0)
    reference, lit = (Frames.empty(1, (240, 320), colour=True) for _ in range(2))
    planes_from_rgb(pictures, reference)
    changed = (pictures * float(gain) + offset).round().clip(0, 255).astype(np.uint8)
    changed[:, :120, :160] = (250, 240, 10)
    planes_from_rgb(changed, lit)
    grid = Grid.of(lit.shape)
    light = Light.measure(grid.probes(lit), grid.probes(reference)[0])
    undone = light.undo(lit, *(grid.probe_cells(slice(0, size)) for size in lit.shape))
    error = np.abs(twins.channels(undone) - twins.channels(reference))[..., 120:, :]
    assert error.mean() < 0.7
    assert error.max() <= 4


@given(count=st.integers(1, 49), shape=shapes, top=st.sampled_from([2, 300, 2**15]))
def test_a_rank_is_what_sorting_gives(count, shape, top):
    rng = np.random.default_rng(count)
    values, rank = rng.integers(0, top, (count, *shape), np.int16), int(rng.integers(count))
    np.testing.assert_array_equal(of_rank(values, rank), np.sort(values, axis=0)[rank])


def test_recurrence_weighs_each_match_by_how_far_apart_in_time_it_is():
    thumbnails = np.random.default_rng(0).integers(0, 1500, (5, 3, 9, 23), np.int16)
    apart = np.abs(thumbnails[:, None] - thumbnails).clip(0, 800).sum(axis=2)
    patches = sliding_window_view(apart, (5, 5), axis=(2, 3)).sum(axis=(4, 5))
    weights = np.sqrt(np.abs(np.arange(5)[:, None] - np.arange(5)))[..., None, None]
    scores = scene._recurrence(scene._flat(thumbnails), 23).reshape(5, 9, 23)[:, :5, :19]
    np.testing.assert_allclose(scores, (weights / (patches + scene.ALIKE) ** 2).sum(1), rtol=1e-5)
