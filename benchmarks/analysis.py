"""Time the analyses on generated stores, and a new zone against detection on a real video.

    python benchmarks/analysis.py WORK_FOLDER [--video traffic.mp4 --region X,Y,W,H]

The generated stores are kept in WORK_FOLDER and reused. Commands run as new processes, so their
times include start-up.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import fgbg_dask
from fgbg_dask.analysis.events import find_events
from fgbg_dask.schema import DETECTED, chunk_frames
from fgbg_dask.store.chunks import Chunks
from fgbg_dask.store.generate import generate_store
from fgbg_dask.store.location import Location
from fgbg_dask.video.encoding import ffmpeg_path, run_ffmpeg

SHAPE = (720, 1280)
YEAR_PLOT = """
import sys, fgbg_dask
fgbg_dask.open_summary(sys.argv[1]).fgbg.plot_activity("1h").figure.savefig(sys.argv[2])
"""


def generate_day(path: Path, day: np.datetime64, rate: float, events: int, *, masks: bool) -> None:
    """A day in 10-minute files, in which `events` objects each cross the frame in 2 seconds."""
    count, random = round(86_400 * rate), np.random.default_rng(day.astype(int))
    box, length = np.zeros((count, 4), np.int32), max(round(2 * rate), 1)
    for first in random.choice(count // (3 * length), events, replace=False) * 3 * length:
        box[first : first + length] = (0, random.integers(300, 600), 120, 80)
        box[first : first + length, 0] = np.linspace(0, 1100, length)
    generate_store(
        path,
        day + (np.arange(count) * 1e9 / rate).astype("timedelta64[ns]"),
        SHAPE,
        source=np.arange(count) * 144 // count,
        box=box,
        foreground_fraction=box[:, 2] * box[:, 3] / np.prod(SHAPE),
    )
    size = chunk_frames(SHAPE)
    writer = Chunks(Location(str(path)), "mask", DETECTED["mask"], SHAPE)
    chunk = np.zeros((size, *SHAPE), bool)
    for number in np.unique(np.flatnonzero(box[:, 2]) // size) if masks else ():
        chunk[:] = False
        for mask, (x, y, width, height) in zip(chunk, box[number * size :], strict=False):
            mask[y : y + height, x : x + width] = True
        writer.write(number, chunk)


def measure(name: str, work: Callable[[], object]) -> float:
    """Print the wall-clock and CPU time of `work` and its child processes. Gives the latter."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    work()
    wall, cpu = time.perf_counter() - wall, sum(os.times()[:4]) - cpu
    print(f"{name:62} {wall:7.2f} s wall {cpu:7.2f} s CPU", flush=True)
    return cpu


def python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


fgbg = partial(python, "-m", "fgbg_dask")


def generated(folder: Path) -> None:
    day, year, first = folder / "day.zarr", folder / "year", np.datetime64("2026-01-01")
    if not day.exists():
        generate_day(day, first, 25, 300, masks=True)
    # A summary has a row a minute at any frame rate, so a low rate only saves time here.
    for date in first + np.arange(365):
        if not (path := year / f"{date}.zarr").exists():
            generate_day(path, date, 0.1, 300, masks=False)
    measure("fgbg events, a day of 2,160,000 frames and 300 events", partial(fgbg, "events", day))
    measure("  from Python", partial(find_events, day))
    measure(
        "  in a zone that half of them cross",
        partial(fgbg, "events", day, "--region", "600,0,100,450"),
    )
    measure("fgbg objects, that day", partial(fgbg, "objects", day))
    measure(
        "fgbg report, that day",
        partial(fgbg, "report", day, "-o", folder / "day.html", "--overwrite"),
    )
    measure(
        "hourly plot of a year, new process",
        partial(python, "-c", YEAR_PLOT, year, folder / "year.png"),
    )


def real(folder: Path, video: Path, region: str, repeats: int) -> None:
    long, store = folder / "long.mp4", folder / "long.zarr"
    loop = ["-stream_loop", str(repeats - 1), "-i", ffmpeg_path(video)]
    run_ffmpeg([*loop, "-c", "copy", ffmpeg_path(long)])
    fgbg_dask.run([video], store, overwrite=True, workers=0)  # compiles the kernels
    run = measure(
        f"fgbg run, {video.name} {repeats} times over",
        partial(fgbg, "run", long, "-o", store, "--overwrite"),
    )
    zone = measure("fgbg events in a new zone", partial(fgbg, "events", store, "--region", region))
    inside = measure("  from Python", partial(find_events, store, zones=region))
    print(
        f"a new zone takes 1/{run / zone:.0f} of the CPU time, and 1/{run / inside:.0f} from Python"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--video", type=Path, help="time a new zone on this video instead")
    parser.add_argument("--region", default="631,532,210,127")
    parser.add_argument("--repeats", type=int, default=13, help="of the video, end to end")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    if given.video:
        real(given.folder, given.video, given.region, given.repeats)
    else:
        generated(given.folder)
