"""Each model's kernels against the plain equations."""

import pickle

import literal
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fgbg_dask import Settings
from fgbg_dask.frames import Frames
from fgbg_dask.kernels import gaussian, mixture, sliding
from fgbg_dask.kernels.evidence import Evidence, p_of, score_of, surprise_of
from fgbg_dask.kernels.levels import Table
from fgbg_dask.models import load_model

seeds = st.integers(0, 2**32 - 1)


def varied(random, count, *shape):
    """Samples with one or two modes of any width, some against the ends of the range."""
    modes = random.integers(0, 256, (2, *shape))
    centre = np.where(random.random((count, *shape)) < random.random(shape) * 2, *modes)
    noise = random.normal(size=centre.shape) * random.uniform(0, 6, shape)
    return (centre + noise).round().clip(0, 255).astype(np.uint8)


def every_level(table):
    levels = np.repeat(np.arange(256, dtype=np.uint8)[:, None], table.origin.size, axis=1)
    score, surprise = np.empty(levels.shape, np.uint8), np.empty(levels.shape, np.int16)
    table.look_up(levels, 0, score, surprise)
    return score.T, surprise.T


def assert_steps_agree(ours, theirs):
    apart = np.abs(ours.astype(int) - theirs)
    assert apart.max() <= 1 and apart.mean() < 0.01


def sliding_model(samples, **values):
    chosen = Settings(model="sliding", history=len(samples), **values)
    model = load_model(chosen, samples.shape, colour=samples.chroma is not None)
    return model.fit(samples, None, (slice(0, samples.shape[0]), slice(0, samples.shape[1])))


def evidence(fitted, frame, exact=True):
    out = Evidence.blank(frame.luma.shape)
    fitted.score(frame, None, out, exact=exact)
    return out


@settings(max_examples=10)
@given(seeds)
def test_a_table_holds_equation_4_at_every_level(seed):
    densities = literal.kernel_density(varied(np.random.default_rng(seed), 20, 30))
    score, surprise = every_level(Table.of(densities))
    p = np.stack([literal.p_score(densities, np.full(30, level)) for level in range(256)], axis=1)
    assert (score <= score_of(p).astype(int) + 1).all()
    # Near the highest score, masses are so few units that more of them tie.
    assert_steps_agree(score.clip(max=220), score_of(p).clip(max=220))
    counted = densities > 1e-17
    assert_steps_agree(surprise[counted], surprise_of(densities)[counted])
    assert (surprise[~counted] >= surprise_of(1e-17)).all()


@pytest.mark.parametrize("p_star", [0.3, 0.01, 1e-6])
def test_water_fills_each_density_up_to_p_star(p_star):
    densities = literal.kernel_density(varied(np.random.default_rng(1), 20, 50))
    densities /= densities.sum(axis=1, keepdims=True)
    cutoff = score_of(p_star)
    theta = Table.of(densities).water_level(cutoff)[:, None]
    assert ((densities * (densities <= theta * 0.99)).sum(axis=1) <= p_of(cutoff)).all()
    dry = np.where(densities > theta * 1.01, densities, np.inf).min(axis=1, keepdims=True)
    assert ((densities * (densities <= dry * 1.000001)).sum(axis=1) > p_of(cutoff)).all()


@settings(max_examples=12)
@given(seeds, st.integers(2, 40), st.sampled_from([0.25, 6.0, 400.0]), st.booleans())
def test_the_sliding_model_is_equation_1_with_channels_joined(seed, history, variance, colour):
    random = np.random.default_rng(seed)
    chroma = varied(random, history + 1, 2, 6, 7) if colour else None
    frames = Frames(varied(random, history + 1, 11, 13), chroma)
    found = evidence(sliding_model(frames[:-1], variance=variance), frames[-1:])

    planes = [frames.luma, *frames.chroma_planes.repeat(2, 2).repeat(2, 3).swapaxes(0, 1)]
    pairs = [(literal.kernel_density(p[:-1, :11, :13], variance), p[-1, :11, :13]) for p in planes]
    density = np.prod([literal.at(*pair) for pair in pairs], axis=0)
    assert np.abs(found.surprise[0] - surprise_of(density)).max() <= len(planes)
    p = [np.maximum(literal.p_score(*pair), p_of(255) * 0.999) for pair in pairs]
    lost = score_of(literal.fisher(*p)).astype(int) - found.score[0]
    assert lost.min() >= -1 and lost.max() <= len(planes) and (lost < 0).mean() < 0.02


@settings(max_examples=10)
@given(seeds, st.integers(2, 12))
def test_a_closed_loop_keeps_each_pixels_last_background_values(seed, history):
    random = np.random.default_rng(seed)
    frames = random.integers(0, 256, (3 * history, 9, 15), np.uint8)
    samples = frames[:history]
    fitted = sliding_model(Frames(samples))
    for frame in frames[history:]:
        held = random.random(frame.shape) < random.random()
        fitted.learn(Frames(frame[None]), held[None])
        samples = np.where(held, samples, np.concatenate([samples[1:], frame[None]]))
    fitted, fresh = pickle.loads(pickle.dumps(fitted)), sliding_model(Frames(samples))
    for model in (fitted, fresh):
        oldest_first = model.rings[0][:, model.order[::-1]].swapaxes(0, 1).reshape(history, -1)
        assert np.array_equal(oldest_first[:, : frame.size], samples.reshape(history, -1))
    np.testing.assert_allclose(fitted.background(None), samples.mean(axis=0), rtol=1e-6)


@settings(max_examples=10)
@given(seeds, st.integers(1, sliding.MAX_REACH), st.integers(1, 300))
def test_the_quick_bound_is_a_sum_of_triangles(seed, reach, enough):
    random = np.random.default_rng(seed)
    values = varied(random, 25, 5, sliding.LANES)
    ring, order = values[1:].swapaxes(0, 1).copy(), random.permutation(24).astype(np.uint64)
    total = np.maximum(reach - np.abs(values[1:].astype(int) - values[0]), 0).sum(axis=0)
    found = sliding.unsettled(ring, order, values[0].ravel(), reach, enough)
    assert np.array_equal(found, total.ravel() < enough)


def test_the_triangle_lies_under_the_kernel():
    x = np.linspace(0, 4, 1000)
    assert (1 - x / sliding.TRIANGLE <= np.exp(-(x**2) / 2)).all()


@settings(max_examples=10)
@given(seeds, st.integers(3, 48))
def test_the_gaussian_fit_matches_numpy(seed, count):
    samples = varied(np.random.default_rng(seed), count, 200)
    assert np.array_equal(gaussian.centres(samples, False), samples.mean(axis=0).round())
    centre = gaussian.centres(samples, True)
    assert np.array_equal(centre, np.median(samples, axis=0).round())
    apart = np.abs(samples - centre.astype(float))
    variance = (gaussian.MAD_TO_SIGMA * np.median(apart, axis=0).round()) ** 2
    for _ in range(3):
        kept = apart**2 <= gaussian.OUTLIER**2 * (variance + gaussian.LEAST_VARIANCE)
        variance = (apart**2 * kept).sum(axis=0) / kept.sum(axis=0)
    np.testing.assert_allclose(
        gaussian.variances(samples, centre), variance + gaussian.LEAST_VARIANCE
    )


@pytest.mark.parametrize(("discrete", "allowance"), [(False, 0), (True, 0.5)])
def test_the_gaussian_p_score_is_both_tails(discrete, allowance):
    centre = np.array([0, 90, 255], np.uint8)
    score, surprise = every_level(gaussian.gaussian_table(centre, 6.0, discrete=discrete))
    apart = np.abs(literal.LEVELS - centre[:, None])
    assert_steps_agree(score, score_of(2 * stats.norm.sf((apart - allowance).clip(0) / 6**0.5)))
    assert_steps_agree(surprise, surprise_of(literal.kernel(apart)))


def test_a_fitted_variance_is_rounded_up_by_under_five_percent():
    variance = np.geomspace(gaussian.LEAST_VARIANCE, 6e4, 100)
    _, surprise = every_level(gaussian.gaussian_table(np.zeros(100, "u1"), variance, discrete=True))
    excess = surprise[:, 0] - surprise_of(literal.kernel(0, variance))
    assert excess.min() >= 0 and excess.max() <= 2


def test_theta_and_p_convert_both_ways():
    apart = np.arange(0, 15.0)
    theta, p = literal.kernel(apart), 2 * stats.norm.sf(apart / 6**0.5)
    np.testing.assert_allclose(gaussian.theta_from_p(p, 6), theta, rtol=1e-9)
    np.testing.assert_allclose(gaussian.p_from_theta(theta, 6), p, rtol=1e-6)
    assert gaussian.p_from_theta([0, 1], 6).tolist() == [0, 1]


def plain_mixture(samples, components):
    samples, reach, floor = (
        np.sort(samples).astype(float),
        mixture.SEED_REACH,
        gaussian.LEAST_VARIANCE,
    )
    free, seeded = samples, []
    while len(free) and len(seeded) < components:
        near = np.maximum(reach + 1 - np.abs(free - free[:, None]), 0).sum(axis=1)
        seeded.append((near.max(), free[near.argmax()], reach**2 / 4))
        free = free[np.abs(free - free[near.argmax()]) > reach]
    weight, mean, variance = np.array(seeded).T[..., None]
    for _ in range(mixture.ROUNDS):
        log_share = np.log(weight) + stats.norm.logpdf(samples, mean, np.sqrt(variance))
        share = np.exp(log_share - log_share.max(axis=0))
        share /= share.sum(axis=0)
        weight = share.sum(axis=1, keepdims=True)
        mean = (share * samples).sum(axis=1, keepdims=True) / weight
        variance = (share * (samples - mean) ** 2).sum(axis=1, keepdims=True) / weight + floor
    order = np.argsort(-(weight / np.sqrt(variance)).ravel(), kind="stable")
    before = np.cumsum(weight[order]) - weight[order].ravel()
    kept = order[before < mixture.BACKGROUND_SHARE * len(samples)]
    parts = weight * literal.kernel(literal.LEVELS - mean, variance)
    return parts[kept].sum(axis=0) / weight[kept].sum()


@pytest.mark.parametrize("components", [1, 2, 5])
def test_the_mixture_matches_plain_expectation_maximisation(components):
    samples = varied(np.random.default_rng(components), 48, 120)
    plain = [plain_mixture(column, components) for column in samples.T]
    np.testing.assert_allclose(mixture.mixture_densities(samples, components), plain, atol=1e-9)


def test_the_mixture_keeps_two_backgrounds_and_drops_a_passer_by():
    samples = np.repeat(np.array([60, 140, 220], np.uint8), [22, 20, 6])[:, None]
    [density] = mixture.mixture_densities(samples, 3)
    assert min(density[60], density[140]) > 0.05 and density[[100, 220]].max() < 1e-17
