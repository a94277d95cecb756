"""Time every command, function, model and kind of input, at one size and at ten times that.

    python benchmarks/wide.py CLIP [--only PATTERN] [--folder FOLDER]

Each cell is the CPU time of a new process and its workers, start-up included, so a growth above
ten is faster than the input's. Inputs that are found in FOLDER are not made again.
"""

import re
import shlex
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from archive_tools import FGBG, Run, encoded, measure, measure_process, recorder

import fgbg_dask
from fgbg_dask.schema import DETECTED, chunk_frames
from fgbg_dask.store.chunks import Chunks
from fgbg_dask.store.generate import generate_store
from fgbg_dask.store.location import Location
from fgbg_dask.video.encoding import ffmpeg_path, run_ffmpeg
from fgbg_dask.video.pictures import read_rgb

DAY_SHAPE = (720, 1280)
DAY_EVENTS = 40
COMPILING = re.compile("--model|--preset|jpg|detect|stages")  # Their first run is not timed.
PYTHON = """
import numpy as np, fgbg_dask as fg
def grey(): return np.load("grey.npy")
def rgb(): return np.load("rgb.npy")
def stages(frames): return fg.refine_labels(fg.threshold_scores(fg.score_background(frames)))
def days(): return fg.open_archive("days").fgbg
def months(): return fg.open_summary("months").fgbg
zone = "600,0,100,450"
"""
# The work, by its small size and the unit of that. Commands start with `fgbg`; the rest is Python.
WORK = {
    (10, "s of 360p"): [
        "fgbg run video.mp4 -o out",
        "fgbg run video.mp4 -o out --scale 0.5",
        "fgbg run video.mp4 -o out --stride 5",
        "fgbg run video.mp4 -o out --model gaussian",
        "fgbg run video.mp4 -o out --model mixture",
        "fgbg run video.mp4 -o out --preset paper",
        "fgbg ingest video.mp4 -o out",
        "fgbg run frames.zarr -o out",
        "fgbg run video.mp4 -o result.zarr",  # which has nothing new
        "fgbg preview result.zarr -o out/preview.png",
        "fgbg thumbnails result.zarr -o out",
        "fgbg clips result.zarr -o out",
        "fgbg overlay result.zarr -o out/overlay.mp4",
        "fgbg masks result.zarr -o out",
        "fgbg evaluate result.zarr truth",
        "fgbg events result.zarr --region 315,266,105,64",
        "fgbg objects result.zarr -o out/objects.csv",
    ],
    (100, "frames of 360p"): [
        "fgbg run jpg -o out",
        "fgbg run png -o out",
        "fg.detect(grey()).compute()",
        "fg.detect(rgb()).compute()",
        "stages(grey()).mask.compute()",
        "stages(rgb()).mask.compute()",
        "fg.objects_over(rgb())",
        "fg.squares_on_noise(10, frames=len(grey()), shape=(360, 640))",
    ],
    (10, "s of 180p"): ["fgbg run small.mp4 -o out --model sliding"],
    (100, "clips of 2 s at 90p"): ["fgbg run clips -o out"],
    (1, "d of 10 such clips"): ["fgbg batch cameras.toml -o out"],
    (1, "d of 720p results"): [
        "fgbg info days",
        "fgbg events days",
        "fgbg events days --region 600,0,100,450",
        "fgbg objects days -o out/objects.csv",
        "fgbg report days -o out/report.html",
        "days().unanalysed()",
        "days().plot_activity(zones=zone)",
        "d = days(); d.plot_activity(); d.plot_weekly_profile(); d.plot_coverage()",
        "days().plot_heat_map()",
    ],
    (10, "d of summaries"): ["months().plot_activity()"],
}


def generate_day(path: Path, day: np.datetime64, rate: float, *, masks: bool) -> None:
    """A day in 10-minute files, in which a few objects each cross the frame in 2 seconds."""
    count, random = round(86_400 * rate), np.random.default_rng(day.astype(int))
    box, length = np.zeros((count, 4), np.int32), max(round(2 * rate), 1)
    for first in random.choice(count // (3 * length), DAY_EVENTS, replace=False) * 3 * length:
        box[first : first + length] = (0, random.integers(300, 600), 120, 80)
        box[first : first + length, 0] = np.linspace(0, 1100, length)
    generate_store(
        path,
        day + (np.arange(count) * 1e9 / rate).astype("timedelta64[ns]"),
        DAY_SHAPE,
        source=np.arange(count) * 144 // count,
        box=box,
        foreground_fraction=box[:, 2] * box[:, 3] / np.prod(DAY_SHAPE),
    )
    size = chunk_frames(DAY_SHAPE)
    writer = Chunks(Location(str(path)), "mask", DETECTED["mask"], DAY_SHAPE)
    chunk = np.zeros((size, *DAY_SHAPE), bool)
    for number in np.unique(np.flatnonzero(box[:, 2]) // size) if masks else ():
        chunk[:] = False
        for mask, (x, y, width, height) in zip(chunk, box[number * size :], strict=False):
            mask[y : y + height, x : x + width] = True
        writer.update(number, chunk, np.ones(size, bool))


def make_inputs(clip: Path, folder: Path, times: int) -> None:
    """All that `WORK` names, at so many `times` its small size."""
    folder.mkdir(parents=True)
    video = encoded(clip, 360, 10 * times, folder).rename(folder / "video.mp4")
    measure("ingest", video, "-o", folder / "frames.zarr")
    measure("run", video, "-o", folder / "result.zarr")
    fgbg_dask.save_masks(folder / "result.zarr", folder / "truth")
    for kind in ("jpg", "png"):
        (folder / kind).mkdir()
        first = ["-i", ffmpeg_path(video), "-frames:v", str(100 * times), "-q:v", "3"]
        run_ffmpeg([*first, "-compression_level", "1", ffmpeg_path(folder / kind / f"%5d.{kind}")])
    rgb = np.array(list(read_rgb(video, range(100 * times))))
    np.save(folder / "rgb.npy", rgb)
    np.save(folder / "grey.npy", rgb[..., 1])
    encoded(clip, 180, 10 * times, folder).rename(folder / "small.mp4")
    short = encoded(clip, 90, 2, folder)
    recorder(folder / "clips", short, 100 * times, 60)
    recorder(folder / "trap", short, 10 * times, 8640)
    (folder / "cameras.toml").write_text('[cameras.trap]\ninputs = "trap"')
    days = np.datetime64("2026-01-01") + np.arange(10 * times)
    for day in days[:times]:
        generate_day(folder / f"days/{day}.zarr", day, 25, masks=True)
    # A summary has a row a minute at any frame rate, so a low rate only saves time here.
    for day in days:
        generate_day(folder / f"months/{day}.zarr", day, 0.1, masks=False)


def timed(work: str, folder: Path) -> Run:
    program, *arguments = shlex.split(work)
    command = [*FGBG, *arguments] if program == "fgbg" else [sys.executable, "-c", PYTHON + work]
    run = measure_process(command, folder)
    if run.status:
        raise click.ClickException(f"{work}: {run.output}")
    shutil.rmtree(folder / "out", ignore_errors=True)
    return run


def wide_rows(clip: Path, folder: Path, only: str = "") -> None:
    """Print the table for inputs made of `clip` in `folder`, or its rows that match `only`."""
    folders = {times: folder / f"wide{times}" for times in (1, 10)}
    for times, place in folders.items():
        if not place.exists():
            make_inputs(clip, place, times)
    click.echo("\n| Work | Small | CPU seconds | Large | CPU seconds | Growth | Peak memory, MB |")
    click.echo("|---" * 7 + "|")
    for (size, unit), works in WORK.items():
        for work in filter(re.compile(only).search, works):
            if COMPILING.search(work):
                timed(work, folders[1])
            small, large = (timed(work, place) for place in folders.values())
            click.echo(
                f"| `{re.sub(r' -o out[^ ]*', '', work)}` | {size} {unit} "
                f"| {small.cpu_seconds:.1f} | {10 * size:,} | {large.cpu_seconds:.1f} "
                f"| {large.cpu_seconds / small.cpu_seconds:.1f} | {large.peak_bytes / 1e6:,.0f} |"
            )


@click.command(help=__doc__)
@click.argument("clip", type=click.Path(exists=True, path_type=Path))
@click.option("--only", default="", metavar="PATTERN", help="Only the work that matches.")
@click.option("--folder", type=click.Path(path_type=Path), help="Keep the inputs here.")
def main(clip: Path, only: str, folder: Path | None) -> None:
    with TemporaryDirectory() as scratch:
        wide_rows(clip, folder or Path(scratch), only)


if __name__ == "__main__":
    main()
