import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control

from fgbg_dask.kernels.evidence import p_of, score_of
from fgbg_dask.kernels.threshold import fdr_cutoff, fpr_cutoff, histogram


@given(
    seed=st.integers(0, 10_000),
    shape=st.tuples(st.integers(1, 50), st.integers(2, 50)),
    share=st.sampled_from([0, 0.01, 0.2, 1]),
    alpha=st.sampled_from([1e-4, 0.011, 0.05, 0.5]),
)
def test_summed_histograms_give_the_discoveries_of_sorted_benjamini_hochberg(
    seed, shape, share, alpha
):
    rng = np.random.default_rng(seed)
    p = rng.random((3, *shape)) ** np.where(rng.random((3, *shape)) < share, 12, 1)
    score = score_of(p)
    split = shape[1] // 2
    counts = histogram(score[..., :split]) + histogram(score[..., split:])
    cutoff = fdr_cutoff(counts, score[0].size, alpha)
    for frame, lowest in zip(score, cutoff, strict=True):
        rounded = p_of(frame).ravel()
        expected = false_discovery_control(rounded) <= alpha
        np.testing.assert_array_equal(frame.ravel() >= lowest, expected)
        if expected.any():
            assert p_of(lowest) == rounded[expected].max()


def test_histograms_count_every_score():
    score = np.random.default_rng(0).integers(0, 256, (2, 37, 19), np.uint8) // 3 * 3
    score[:, :20] = 0
    expected = [np.bincount(frame.ravel(), minlength=256) for frame in score]
    np.testing.assert_array_equal(histogram(score), expected)


def test_scores_round_p_up_and_reach_below_alpha_over_m_at_8k():
    p = np.geomspace(1e-13, 1, 1000)
    assert (p_of(score_of(p)) >= p * (1 - 1e-12)).all()
    assert (p_of(score_of(p)) < p * 1.14).all()
    assert p_of(255) < 1e-6 / (7680 * 4320)


@pytest.mark.parametrize("alpha", [1e-6, 0.01, 0.9])
def test_the_fpr_cutoff_is_the_first_score_within_alpha(alpha):
    assert p_of(fpr_cutoff(alpha)) <= alpha < p_of(fpr_cutoff(alpha) - 1)
