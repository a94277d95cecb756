"""Random samples for the models' kernels."""

import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 2**32 - 1)


def varied(random, count, *shape):
    """Samples with one or two modes of any width, some against the ends of the range."""
    modes = random.integers(0, 256, (2, *shape))
    centre = np.where(random.random((count, *shape)) < random.random(shape) * 2, *modes)
    noise = random.normal(size=centre.shape) * random.uniform(0, 6, shape)
    return (centre + noise).round().clip(0, 255).astype(np.uint8)
