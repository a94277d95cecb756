"""What the archive benchmarks share: generated footage, and a measured run of the command."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import psutil

from fgbg_dask.video.encoding import ffmpeg_path, run_ffmpeg, write_video

FGBG = (sys.executable, "-m", "fgbg_dask")
FPS = 25


def film(path: Path, frames: int, shape: tuple[int, int]) -> Path:
    """A noisy scene that a square crosses every four seconds, with a key frame every two."""
    height, width = shape
    noise = np.random.default_rng(0)
    tiles = noise.integers(70, 130, (height // 8 + 1, width // 8 + 1, 3), np.uint8)
    background = tiles.repeat(8, 0).repeat(8, 1)[:height, :width]

    def frame(number: int) -> np.ndarray:
        picture = background + noise.integers(0, 3, (*shape, 1), np.uint8)
        x = number % 100 * width // 40
        picture[height // 3 : height // 2, x : x + width // 10] = (250, 230, 30)
        return picture

    options = ["-g", "50", "-preset", "ultrafast"]
    write_video(path, map(frame, range(frames)), FPS, crf=28, options=options)
    return path


def encoded(clip: Path, height: int, seconds: float, folder: Path, noise: int = 0) -> Path:
    """H.264 with a key frame every 50, as a camera writes it, looped to `seconds`."""
    name = f"{clip.stem}-{height}-{noise}"
    once, looped = (folder / f"{name}-{kind}.mp4" for kind in ("once", seconds))
    filters = f"scale={height * 16 // 9}:{height},noise=alls={noise}:allf=t"
    size = ["-vf", filters, "-an", "-pix_fmt", "yuv420p"]
    codec = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "23", "-g", "50"]
    run_ffmpeg(["-y", "-i", ffmpeg_path(clip), "-t", "60", *size, *codec, ffmpeg_path(once)])
    loop = ["-y", "-stream_loop", "-1", "-i", ffmpeg_path(once), "-t", str(seconds), "-c", "copy"]
    run_ffmpeg([*loop, ffmpeg_path(looped)])
    return looped


def timed_name(seconds: float) -> str:
    return f"{datetime(2025, 6, 1) + timedelta(seconds=seconds):%Y%m%d_%H%M%S}.mp4"


def recorder(folder: Path, clip: Path, count: int, every_seconds: float) -> Path:
    """A folder that holds `clip` again and again, under names that give its time."""
    folder.mkdir()
    os.utime(clip, (0, 0))
    for number in range(count):
        (folder / timed_name(number * every_seconds)).hardlink_to(clip)
    return folder


@dataclass(frozen=True)
class Run:
    """`peak_bytes` is the most that all processes held together, and `largest_bytes` one alone."""

    status: int
    output: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    largest_bytes: int


def measure(*arguments: object) -> Run:
    """Run one of the `fgbg` commands that write stores."""
    return measure_process([*FGBG, *map(str, arguments), "--quiet"])


def measure_process(command: Sequence[str], folder: Path | None = None) -> Run:
    """Run a program in `folder` to its end, looking at its memory five times a second."""
    before, started = _children_cpu(), time.monotonic()
    process = psutil.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=folder
    )
    peak = largest = 0
    while True:
        try:
            output = process.communicate(timeout=0.2)[0]
            break
        except subprocess.TimeoutExpired:
            pass
        with suppress(psutil.Error):
            held = [each.memory_info().rss for each in (process, *process.children(recursive=True))]
            peak, largest = max(peak, sum(held)), max(largest, *held)
    seconds = time.monotonic() - started
    return Run(process.returncode, output, seconds, _children_cpu() - before, peak, largest)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def contents(store: Path) -> dict[Path, bytes]:
    return {p.relative_to(store): p.read_bytes() for p in store.rglob("*") if p.is_file()}
