"""A small recorder's files, and ways to run on them and compare the stores."""

import os
import shutil
import socket
import subprocess
import sys
import time
import warnings
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import xarray as xr

from fgbg_dask.batch import api
from fgbg_dask.video.encoding import write_video

WORKFLOWS = Path(__file__).parents[2] / "workflows"
FPS, FRAMES, FILES = 5, 150, 6
SHAPE = (48, 64)
START = datetime(2025, 6, 1, 8)
# Short blocks, so that the files hold many and their edges fall inside chunks.
SETTINGS = {"window_seconds": 14}
OPTIONS = ["--window-seconds", "14"]


def film(path, first=0, count=FRAMES, shape=SHAPE, options=()):
    """Frames from `first` on of one endless scene, which a square crosses now and then."""
    background = np.random.default_rng(0).integers(70, 130, (*shape, 3))

    def frame(number):
        picture = background + np.random.default_rng(number).integers(-2, 3, (*shape, 1))
        if (x := number % 70 * 3) < shape[1]:
            picture[16:30, x : x + 12] = (250, 230, 30)
        return picture.astype(np.uint8)

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_video(path, map(frame, range(first, first + count)), FPS, options=["-g", "10", *options])
    return aged(path)


def aged(path):
    """A file that was finished long ago."""
    os.utime(path, (0, 0))
    return Path(path)


def name_at(seconds, start=START):
    return f"{start + timedelta(seconds=seconds):%Y%m%d_%H%M%S}.mp4"


def copy(files, folder):
    folder.mkdir(parents=True, exist_ok=True)
    return [Path(shutil.copy2(file, folder)) for file in files]


def run(inputs, output, **options):
    return api.run(inputs, output, **{"workers": 0} | SETTINGS | options)


def start(*arguments, **more):
    command = [sys.executable, "-m", "fgbg_dask", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes, **more)


def fgbg(*arguments, **more):
    """The exit status and output of the real command."""
    process = start(*arguments, **more)
    output = process.communicate(timeout=300)[0]
    assert "Traceback" not in output, output
    return process.returncode, output


def load(store):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return xr.open_zarr(store).load()


def assert_same(one, other):
    """The stores are identical, apart from where their sources were."""
    for group in (None, "summary"):
        pair = (xr.open_zarr(store, group=group) for store in (one, other))
        xr.testing.assert_identical(
            *(ds.drop_vars("file_location", errors="ignore") for ds in pair)
        )


def contents(store):
    files = (path for path in Path(store).rglob("*") if path.is_file())
    return {path.relative_to(store): path.read_bytes() for path in files}


def until(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def workflow(script, *arguments):
    command = [sys.executable, WORKFLOWS / script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    return done.returncode, done.stdout + done.stderr
