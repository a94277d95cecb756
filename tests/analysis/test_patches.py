import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from fgbg_dask.analysis.patches import PatchFinder
from fgbg_dask.analysis.zones import Zone


def twin(frames, masks, zones):
    for frame, mask in zip(frames, masks, strict=True):
        labels, _ = ndimage.label(mask, np.ones((3, 3)))
        for number, zone in enumerate(zones):
            for label, (y, x) in enumerate(ndimage.find_objects(labels), 1):
                if (zone.pixels & (patch := labels == label)).any():
                    yield [frame, number, patch.sum(), x.start, y.start, x.stop, y.stop]


@settings(deadline=None)
@given(st.integers(1, 12), st.integers(1, 12), st.floats(0, 1), st.integers(0, 2**16))
def test_patches_are_those_that_labelling_each_pixel_gives(height, width, share, seed):
    random = np.random.default_rng(seed)
    frames, masks = np.array([3, 4, 9]), random.random((3, height, width)) < share
    zones = [Zone("", random.random((height, width)) < part, (0, 0, 0, 0)) for part in (0.1, 1)]
    assert PatchFinder(zones)(frames, masks).tolist() == list(twin(frames, masks, zones))
