from pathlib import Path

import numpy as np
import pytest

from fgbg_dask.analysis.synthetic import objects_over, still_background


@pytest.fixture(scope="session")
def crossing():
    """RGB of an odd size. Its left is restless, and objects cross it from frame 20."""
    random = np.random.default_rng(3)
    shape = 45, 59
    noise = random.normal(size=(44, *shape, 3)) * np.linspace(9, 1, shape[1])[:, None]
    scene = (still_background(shape)[..., None] + noise).round().astype(np.uint8)
    return objects_over(scene, 2, size=16, speed=2.5, start=20, seed=1)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the labelled sequences are not here")
    return folder
