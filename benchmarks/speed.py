"""Time fgbg beside its peers, in CPU seconds, and print the ratios.

    python benchmarks/speed.py BUSY QUIET [MORE...] [--part detection|command|wide]

BUSY and QUIET are clips of a fixed camera. They are rescaled and looped into the longer files.
MORE clips are timed in the detection table at their own size. DVR-Scan is used if on the PATH.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
from archive_tools import FGBG, Run, encoded, measure
from wide import wide_rows

import fgbg_dask
from fgbg_dask.frames import Bytes, Flags, Frames, Indices
from fgbg_dask.graph.blocks import plan_blocks
from fgbg_dask.graph.detector import Detector
from fgbg_dask.kernels.colour import planes_from_rgb
from fgbg_dask.video.pictures import read_rgb
from fgbg_dask.video.reader import open_timeline

PARTS = ("detection", "command", "wide")
HEIGHTS = (360, 720, 1080, 2160)
MOST_PIXELS = 1.5e9
LONG_SECONDS = 300
NOISE = 6  # for FFmpeg's filter of that name: enough to bring the bit rate up to a camera's
DECODE = """
import av, sys
with av.open(sys.argv[1]) as file:
    file.streams.video[0].thread_count = 1
    for frame in file.decode(video=0): pass
"""


class Decoded:
    """A `FrameReader` of planes in memory."""

    def __init__(self, frames: Frames) -> None:
        self.frames = frames

    def read(self, indices: Indices, out: Frames) -> Flags:
        for place, index in enumerate(indices):
            out[place : place + 1] = self.frames[index : index + 1]
        return np.ones(len(indices), bool)

    sample = read


def cpu_seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    """The least of several timings of this process and its children."""

    def now() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    timings = []
    for _ in range(repeats):
        began = now()
        work()
        timings.append(now() - began)
    return min(timings)


def detect_planes(frames: Frames, seconds: Any, *, colour: bool) -> None:
    """What a task of `fgbg run` does between the decoder and the store."""
    settings = fgbg_dask.Settings()
    detector, reader = Detector(settings, frames.shape, colour), Decoded(frames)
    room = detector.allocate(8)
    for block in plan_blocks(seconds, np.ones(len(frames), bool), settings):
        for start in range(block.start, block.stop, 8):
            stop = min(start + 8, block.stop)
            out = {name: values[: stop - start] for name, values in room.items()}
            detector.run(reader, block, start, stop, out)


def mog2(pictures: Bytes) -> None:
    subtractor = cv2.createBackgroundSubtractorMOG2(detectShadows=False)
    for picture in pictures:
        subtractor.apply(picture)


def detection_row(clip: Path, height: int | None) -> None:
    timeline = open_timeline([clip])
    shape = timeline.geometry.shape if height is None else (height, height * 16 // 9)
    count = min(len(timeline), int(MOST_PIXELS / np.prod(shape)))
    rgb = np.empty((count, *shape, 3), np.uint8)
    for index, picture in enumerate(read_rgb(clip, range(count), shape)):
        rgb[index] = picture
    planes, seconds = Frames.empty(count, shape, colour=True), timeline.seconds[:count]
    planes_from_rgb(rgb, planes)

    def through_python(pictures: Bytes) -> Any:
        result = fgbg_dask.detect(pictures, fps=(count - 1) / seconds[-1])
        return result.mask.compute(scheduler="synchronous")

    cells = []
    for pictures in (rgb, planes.luma):
        colour = pictures is rgb
        through_python(pictures[:8])  # loads the kernels
        ours = cpu_seconds(lambda c=colour: detect_planes(planes, seconds, colour=c), 2)
        python = cpu_seconds(lambda p=pictures: through_python(p), 2)
        theirs = cpu_seconds(lambda p=pictures: mog2(p))
        cells += [
            f"{ours / planes.luma.size * 1e9:.1f}",
            f"{theirs / ours:.1f}",
            f"{theirs / python:.1f}",
        ]
    click.echo(f"| {clip.stem} | {shape[1]}x{shape[0]} | {count} | {' | '.join(cells)} |")


def detection_rows(clips: tuple[Path, ...]) -> None:
    click.echo(
        "| Clip | Size | Frames | Colour, ns a pixel | Times MOG2 | From RGB arrays ", nl=False
    )
    click.echo("| Grey, ns a pixel | Times MOG2 | From arrays |\n" + "|---" * 9 + "|")
    for number, clip in enumerate(clips):
        for height in HEIGHTS if number < 2 else [None]:
            detection_row(clip, height)


def silently(*command: Any) -> Callable[[], Any]:
    return lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True)


def dvr_scan_seconds(video: Path) -> float:
    """Its start-up, plus a tenth of the file times ten: the whole would take many minutes."""
    command = "dvr-scan", "-i", video, "-so", "-df", "1", "-q", "-et"
    start_up, tenth = (
        cpu_seconds(silently(*command, end)) for end in ("1", f"{LONG_SECONDS / 10}s")
    )
    return start_up + 10 * (tenth - start_up)


def fgbg(command: str, video: Path, *options: Any) -> Run:
    store = video.with_suffix(".zarr")
    run = measure(command, video, "-o", store, *options)
    if run.status:
        raise click.ClickException(run.output)
    shutil.rmtree(store)
    return run


def command_rows(busy: Path, quiet: Path, folder: Path) -> None:
    short = encoded(busy, 360, 10, folder)
    fgbg("run", short)  # compiles, if it must
    click.echo("\n| Five minutes of | Mbit/s | Decoding, CPU seconds | Run, CPU seconds ", nl=False)
    click.echo("| Of DVR-Scan's | Of decoding's | Peak memory, MB |\n" + "|---" * 7 + "|")
    kinds = {"Quiet": (quiet, 0), "Quiet, with noise": (quiet, NOISE), "Busy": (busy, 0)}
    videos, runs, decoding = {}, {}, {}
    for (kind, (clip, noise)), height in product(kinds.items(), (720, 1080)):
        video = videos[kind, height] = encoded(clip, height, LONG_SECONDS, folder, noise)
        run = runs[video] = fgbg("run", video)
        decoding[video] = cpu_seconds(silently(sys.executable, "-c", DECODE, video))
        share = "not installed"
        if shutil.which("dvr-scan"):
            share = f"{run.cpu_seconds / dvr_scan_seconds(video):.2f}"
        click.echo(
            f"| {kind}, {height}p | {video.stat().st_size * 8e-6 / LONG_SECONDS:.1f} "
            f"| {decoding[video]:.1f} | {run.cpu_seconds:.1f} | {share} "
            f"| {run.cpu_seconds / decoding[video]:.2f} | {run.peak_bytes / 1e6:,.0f} |"
        )

    long, medium = videos["Busy", 1080], videos["Busy", 720]
    longer = encoded(busy, 1080, 3 * LONG_SECONDS, folder)
    one, two, longer_one, longer_two = (
        fgbg("run", video, "--workers", workers).seconds
        for video, workers in product((long, longer), (1, 2))
    )
    tiled, ingest = fgbg("run", long, "--tile", "256x256"), fgbg("ingest", medium)
    began = time.monotonic()
    silently(*FGBG, "--help")()
    rows = {
        "`fgbg --help`, seconds": time.monotonic() - began,
        "A 10-second 360p clip, seconds": fgbg("run", short).seconds,
        "Two workers on 5 minutes, times as fast as one": one / two,
        "Two workers on 15 minutes": longer_one / longer_two,
        "`--tile 256x256` at 1080p, of one tile's CPU time": tiled.cpu_seconds
        / runs[long].cpu_seconds,
        "`fgbg ingest` at 720p, of decoding's CPU time": ingest.cpu_seconds / decoding[medium],
    }
    click.echo("\n| Measure | Figure |\n|---|---|")
    for name, figure in rows.items():
        click.echo(f"| {name} | {figure:.2f} |")


@click.command(help=__doc__)
@click.argument("clips", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--part", type=click.Choice(PARTS), help="Only these tables.")
def main(clips: tuple[Path, ...], part: str | None) -> None:
    if len(clips) < 2:
        raise click.UsageError("give a busy clip and a quiet one.")
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        if part in (None, "detection"):
            detection_rows(clips)
        if part in (None, "command"):
            command_rows(clips[0], clips[1], Path(folder))
        if part in (None, "wide"):
            wide_rows(clips[0], Path(folder))


if __name__ == "__main__":
    main()
