"""Each model's kernels against the plain equations."""

import literal
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import seeds, varied
from scipy import stats

from fgbg_dask.kernels import gaussian, lookup, mixture
from fgbg_dask.kernels.evidence import Evidence, p_of, score_of, surprise_of
from fgbg_dask.kernels.levels import joint_scores
from fgbg_dask.kernels.table import Table


def every_level(table):
    """The scores and the surprises, as (pixel, level)."""
    levels = literal.LEVELS.clip(table.low[:, None], table.high[:, None])
    entries = table.entries[table.origin[:, None] + levels]
    return entries["score"], entries["surprise"]


def table_of(densities):
    return Table.of(np.array_split(densities, 3), len(densities))


def assert_steps_agree(ours, theirs):
    apart = np.abs(ours.astype(int) - theirs)
    assert apart.max() <= 1 and apart.mean() < 0.01


@settings(max_examples=10)
@given(seeds)
def test_a_table_holds_equation_4_at_every_level(seed):
    densities = literal.kernel_density(varied(np.random.default_rng(seed), 20, 30))
    score, surprise = every_level(table_of(densities))
    p = np.stack([literal.p_score(densities, np.full(30, level)) for level in range(256)], axis=1)
    assert (score <= score_of(p).astype(int) + 1).all()
    # Near the highest score, masses are so few units that more of them tie.
    assert_steps_agree(score.clip(max=220), score_of(p).clip(max=220))
    counted = densities > 1e-17
    assert_steps_agree(surprise[counted], surprise_of(densities)[counted])
    assert (surprise[~counted] >= surprise_of(1e-17)).all()


def test_a_table_rounds_as_the_exact_logarithm_does():
    steps = np.arange(200, 2400) + 0.5
    densities = np.zeros((steps.size, 256))
    densities[:, 7], densities[:, 8] = np.exp(-(steps - 1e-9) / 64), np.exp(-(steps + 1e-9) / 64)
    densities[:, 9] = 0.9
    table = table_of(densities)
    assert np.array_equal(every_level(table)[1][:, 7:9], steps[:, None] + [-0.5, 0.5])
    assert (table.mode == 9).all() and (table.low == 6).all() and (table.high == 10).all()


@settings(max_examples=10)
@given(seeds, st.sampled_from([(1, 1), (5, 131), (4, 64)]), st.sampled_from([0, 2]), st.booleans())
def test_looking_up_leaves_out_only_evidence_below_the_least(seed, shape, tints, every):
    random, (height, width) = np.random.default_rng(seed), shape
    luma = varied(random, 9, *shape)
    chroma = varied(random, 9, tints, (height + 1) // 2, (width + 1) // 2)
    flat = np.hstack([luma.reshape(9, -1), chroma.reshape(9, -1)])
    table, size = table_of(literal.kernel_density(flat[:6])), flat.shape[1]
    ranges, least = np.empty((2, size), np.uint8), (20 * (tints + 1), 300 * (tints + 1))
    lookup.set_quiet_ranges(table, 0, size, 19, 299, ranges)
    least = (0, 0) if every else least
    out, by_sum = Evidence.blank(luma.shape), joint_scores(colour=tints > 0)
    lookup.look_up(table, ranges, luma, chroma, by_sum, least, out)

    def joined(values):
        own, tint = np.split(values[np.arange(size), flat].astype(int), [height * width], axis=1)
        tint = tint.reshape(chroma.shape).sum(axis=1).repeat(2, 1).repeat(2, 2)
        return own.reshape(luma.shape) + tint[:, :height, :width]

    score, surprise = map(joined, every_level(table))
    assert np.array_equal(out.score, by_sum[score] * (score >= least[0]))
    assert np.array_equal(out.surprise, surprise.clip(max=32_000) * (surprise >= least[1]))
    assert out.marked[(out.score | out.surprise).any(axis=2)].all()


@pytest.mark.parametrize("p_star", [0.3, 0.01, 1e-6])
def test_water_fills_each_density_up_to_p_star(p_star):
    densities = literal.kernel_density(varied(np.random.default_rng(1), 20, 50))
    densities /= densities.sum(axis=1, keepdims=True)
    cutoff = score_of(p_star)
    theta = table_of(densities).water_level(cutoff)[:, None]
    assert ((densities * (densities <= theta * 0.99)).sum(axis=1) <= p_of(cutoff)).all()
    dry = np.where(densities > theta * 1.01, densities, np.inf).min(axis=1, keepdims=True)
    assert ((densities * (densities <= dry * 1.000001)).sum(axis=1) > p_of(cutoff)).all()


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
