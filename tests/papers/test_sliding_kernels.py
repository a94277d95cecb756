"""The sliding model against the plain equations, and its shortcuts against what they bound."""

import pickle
from copy import deepcopy

import literal
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import seeds, varied
from scipy import ndimage

from fgbg_dask import Settings
from fgbg_dask.frames import Frames
from fgbg_dask.kernels.evidence import Evidence, p_of, score_of, surprise_of
from fgbg_dask.kernels.sliding import density, ring, stakes
from fgbg_dask.models import load_model

variances = st.sampled_from([0.25, 6.0, 400.0])


def sliding_model(samples, **values):
    chosen = Settings(model="sliding", history=len(samples), **values)
    model = load_model(chosen, samples.shape, colour=samples.chroma is not None)
    return model.fit(samples, None, (slice(0, samples.shape[0]), slice(0, samples.shape[1])))


def evidence(fitted, frame, exact=True):
    out = Evidence.blank(frame.luma.shape)
    fitted.score(frame, None, out, exact=exact)
    return out


@settings(max_examples=12)
@given(seeds, st.integers(2, 40), variances, st.booleans())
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
        oldest_first = model.samples[:, model.order[::-1]].swapaxes(0, 1)
        assert np.array_equal(oldest_first[..., : frame.shape[1]], samples)
    np.testing.assert_allclose(fitted.background(None), samples.mean(axis=0), rtol=1e-6)


@settings(max_examples=15)
@given(seeds, st.sampled_from([2, 7, 80, 255]), variances)
def test_the_tally_keeps_up_with_the_ring_and_bounds_the_surprise(seed, history, variance):
    random = np.random.default_rng(seed)
    frames = varied(random, history + 12, 3, ring.LANES)
    fitted = sliding_model(Frames(frames[:history]), variance=variance)
    samples, tally, model = fitted.samples, fitted.tally, fitted.model
    kernel, flags = (np.log(model.weights.max()), variance), np.array([1, 0, 9], np.uint64)
    for frame in frames[history:]:
        loose = np.empty(frame.size, np.int16)
        ring.bound_surprises(tally, frame.ravel(), *kernel, loose)
        tight = loose.copy()
        ring.tighten(samples, tally, frame.ravel(), flags, model.reach, *kernel, tight)
        exact = surprise_of(literal.kernel(samples - frame[:, None].astype(int), variance).mean(1))
        assert (exact.ravel() <= tight).all() and (tight <= loose).all()

        fitted.learn(Frames(frame[None]), random.random((1, *frame.shape)) < 0.2)
        offsets = samples - tally[:, :1]
        near = np.abs(offsets) <= model.reach
        sums = [(near * offsets**power).sum(axis=1) for power in range(3)]
        assert np.array_equal(tally[:, 1:], np.stack(sums, axis=1))


def test_a_surprise_is_reused_only_while_its_samples_and_its_level_stay():
    random = np.random.default_rng(0)
    fitted = sliding_model(Frames(varied(random, 9, 6, 70)), threshold="fixed", theta=1)
    frame = Frames(varied(random, 1, 6, 70))
    for _ in range(6):
        quick = evidence(fitted, frame, exact=False)
        assert np.array_equal(quick.surprise, evidence(deepcopy(fitted), frame).surprise)
        fitted.learn(frame, random.random(frame.luma.shape) < 0.5)
        frame.luma[random.random(frame.luma.shape) < 0.3] += 1


def test_the_bound_is_close_on_plain_noise():
    frames = np.random.default_rng(0).normal(100, 1.5, (81, 4, 64)).round().astype(np.uint8)
    fitted, bound = sliding_model(Frames(frames[:-1])), np.empty(256, np.int16)
    peak = np.log(fitted.model.weights.max())
    ring.bound_surprises(fitted.tally, frames[-1].ravel(), peak, 6.0, bound)
    assert np.median(bound - evidence(fitted, Frames(frames[-1:])).surprise.ravel()) < 12


@settings(max_examples=15)
@given(seeds, st.sampled_from([2, 7, 80]), variances)
def test_no_level_scores_more_than_its_surprise_allows(seed, history, variance):
    samples = varied(np.random.default_rng(seed), history, 1, 40)
    samples[..., :4] = 0, 255, 1, 128
    samples[::2, :, 2] = 254
    model = sliding_model(Frames(samples), variance=variance).model
    most = density.most_scores(model.weights, history, variance)
    densities = literal.kernel_density(samples[:, 0], variance)
    p = np.stack([literal.p_score(densities, np.full(40, level)) for level in range(256)], axis=1)
    assert (score_of(p) <= most[surprise_of(densities)]).all()
    assert (np.diff(most.astype(int)) >= 0).all()


def unpacked(words, width):
    return np.unpackbits(words.view(np.uint8), axis=-1, bitorder="little")[..., :width] > 0


@pytest.mark.parametrize("shape", [(1, 1), (21, 131), (16, 64)])
@pytest.mark.parametrize(("passes", "radius"), [(0, 1), (3, 1), (6, 4), (2, 11)])
def test_majorities_grow_pass_by_pass(shape, passes, radius):
    flags = np.random.default_rng(radius).random(shape) < np.linspace(0, 0.7, shape[1])
    words = stakes.pack(flags.view(np.uint8))
    assert stakes.count(words) == flags.sum()
    around = np.ones((2 * radius + 1,) * 2)
    around[radius, radius] = 0
    for _ in range(passes):
        flags = flags | (ndimage.correlate(2 * flags - 1, around, mode="constant") > 0)
    grown = stakes.with_majorities(words, shape[1], passes, radius)
    assert np.array_equal(unpacked(grown, shape[1]), flags)


def test_a_pixel_is_loud_by_its_joint_surprise_or_by_its_scores():
    random = np.random.default_rng(0)
    luma = random.integers(0, 900, (5, 192), np.int16)
    chroma = random.integers(0, 300, (2, 3, 128), np.int16)
    among, most = random.random((5, 131)) < 0.8, random.integers(0, 50, 900, np.uint8)

    def joined(own, tints):
        return own[:, :131] + tints.sum(axis=0).repeat(2, 0).repeat(2, 1)[:5, :131]

    surprise, score = joined(luma, chroma), joined(most[luma], most[chroma])
    loud = stakes.louder(luma, chroma, stakes.pack(among.view(np.uint8)), 500, 1000, most, 80)
    expected = among & ((surprise > 1000) | (surprise > 500) & (score >= 80))
    assert np.array_equal(unpacked(loud, 131), expected)
    quads = np.pad(expected, [(0, 1), (0, 1)]).reshape(3, 2, -1, 2).any(axis=(1, 3))
    tints = stakes.flag_channels(loud, 2)[loud.size :].reshape(2, 3, 2)
    assert np.array_equal(unpacked(tints, 66), [quads, quads])
