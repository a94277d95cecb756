import numpy as np
import pytest
import twins
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from fgbg_dask.frames import Frames
from fgbg_dask.kernels.evidence import Evidence
from fgbg_dask.kernels.foreground import foreground_density
from fgbg_dask.kernels.refinement import Refinement
from fgbg_dask.settings import Detection


def blotches(shape, colour, seed, share=1.0):
    """One frame of ambiguous evidence in patches, so that every pass has labels to change."""
    rng = np.random.default_rng(seed)
    frames = Frames.empty(1, shape, colour=colour)
    frames.luma[:] = rng.integers(90, 120, frames.luma.shape)
    frames.chroma_planes[:] = rng.integers(120, 130, frames.chroma_planes.shape)
    patches = 8 * ndimage.gaussian_filter(rng.normal(size=shape), 2) + rng.normal(size=shape)
    islands = ndimage.gaussian_filter(rng.normal(size=shape), 6)
    patches[islands > np.quantile(islands, share)] = -9
    nats = (12 if colour else 6) + 4 * patches
    surprise = np.where(patches > -1, nats * 64, 0).clip(0).astype(np.int16)[None]
    doubt = (rng.integers(0, 56, surprise.shape) * rng.integers(2)).astype(np.uint8)
    return frames, Evidence.of(np.zeros_like(doubt), surprise, doubt), patches[None] > 1


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 200)),
    colour=st.booleans(),
    seed=st.integers(0, 1000),
    share=st.sampled_from([0.03, 0.2, 1]),
    values=st.fixed_dictionaries(
        {
            "foreground_passes": st.integers(0, 3),
            "foreground_size": st.sampled_from([3, 5, 7, 9, 31]),
            "foreground_variance": st.sampled_from([6, 64]),
            "mrf_passes": st.integers(0, 5),
            "mrf_size": st.sampled_from([3, 5, 7, 9, 11, 17, 31]),
            "gamma": st.sampled_from([0.75, 2, 5.5]),
            "robust": st.booleans(),
        }
    ),
)
def test_refinement_equals_its_numpy_twin(shape, colour, seed, share, values):
    frames, evidence, first = blotches(shape, colour, seed, share)
    refinement = Refinement.of(Detection(**values), shape)
    mask = np.ones_like(first)
    refinement.apply(frames, evidence, first, mask)
    picture = twins.channels(frames)[0]
    expected = twins.refine(picture, evidence.surprise[0], evidence.doubt[0], first[0], refinement)
    np.testing.assert_array_equal(mask[0], expected)


@pytest.mark.parametrize("colour", [False, True])
def test_foreground_density_is_equation_3(colour):
    frames, _, labels = blotches((21, 33), colour, 0)
    refinement = Refinement.of(Detection(), frames.shape)
    density = np.empty(labels.shape)
    model = refinement.foreground_radius, refinement.kernels, refinement.flat_share
    foreground_density(frames.luma, frames.chroma_planes, labels.view(np.uint8), *model, density)
    expected, _ = twins.foreground_density(twins.channels(frames)[0], labels[0], refinement)
    np.testing.assert_allclose(density[0], expected, rtol=1e-12)


def test_an_output_with_gaps_in_its_rows_is_refused_rather_than_overrun():
    frames, evidence, first = blotches((8, 8), False, 0)
    view = np.zeros((1, 8, 16), bool)[..., ::2]
    with pytest.raises(ValueError, match="contiguous"):
        Refinement.of(Detection(), (8, 8)).apply(frames, evidence, first, view)


def test_the_markov_neighbourhood_covers_as_much_of_a_larger_frame():
    radii = [Refinement.of(Detection(), (h, h * 16 // 9)).mrf_radius for h in (360, 720, 2160)]
    assert radii == [4, 4, 12]
