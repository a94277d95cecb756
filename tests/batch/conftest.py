import os

import pytest
from recorder import FILES, FPS, FRAMES, film, name_at, run

FAULT = """
import os, signal, time
from fgbg_dask.video.decoding import Decoder

decode = Decoder.frame

def frame(self, packet, until=None):
    name, number = self.track.source.name, packet + self.track.first
    {fault}
    return decode(self, packet, until)

Decoder.frame = frame
"""


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """Three minutes from one camera, in contiguous files."""
    folder = tmp_path_factory.mktemp("camera")
    return [film(folder / name_at(n * FRAMES / FPS), n * FRAMES) for n in range(FILES)]


@pytest.fixture(scope="session")
def camera(files):
    return files[0].parent


@pytest.fixture(scope="session")
def reference(camera, tmp_path_factory):
    """The store of one undisturbed run."""
    store = tmp_path_factory.mktemp("reference") / "result.zarr"
    assert run(camera, store).exit_status == 0
    return store


@pytest.fixture
def store(tmp_path):
    return tmp_path / "result.zarr"


@pytest.fixture
def faulty(tmp_path):
    """An environment in which every process runs a line of code before it decodes a frame."""

    def environment(fault):
        (tmp_path / "faults").mkdir(exist_ok=True)
        (tmp_path / "faults/sitecustomize.py").write_text(FAULT.format(fault=fault))
        return os.environ | {"PYTHONPATH": str(tmp_path / "faults")}

    return environment
