"""How time, memory and the scheduler's load follow the footage.

python benchmarks/archive_scale.py tenfold many-files clips uhd
python benchmarks/archive_scale.py cluster CLIP
"""

import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import click
import psutil
from archive_tools import Run, film, measure, recorder
from distributed import Client

import fgbg_dask
from fgbg_dask.batch import cluster
from fgbg_dask.batch.tasks import Part, Stretch

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@click.group(help=__doc__, chain=True)
@click.pass_context
def main(context: click.Context) -> None:
    scratch = context.obj = Path(context.with_resource(TemporaryDirectory()))
    measure("run", film(scratch / "warm.mp4", 50, (48, 64)), "-o", scratch / "warm.zarr")


def show(label: str, run: Run) -> Run:
    assert run.status == 0, run.output
    print(
        f"{label}: {run.seconds:.1f} s, {run.cpu_seconds:.1f} s of CPU, "
        f"{run.peak_bytes / 1e6:,.0f} MB in all, {run.largest_bytes / 1e6:,.0f} MB in one process"
    )
    return run


@main.command()
@click.option("--minutes", default=20)
@click.pass_obj
def tenfold(scratch: Path, minutes: int) -> None:
    """Contiguous one-minute files at 320x180, and ten times as many."""
    clip, runs = film(scratch / "minute.mp4", 1500, (180, 320)), []
    for count in (minutes, 10 * minutes):
        camera = recorder(scratch / f"minutes{count}", clip, count, 60)
        run = measure("run", camera, "-o", f"{camera}.zarr", "--workers", 2)
        runs.append(show(f"{count} minutes", run))
    small, large = runs
    print(
        f"ten times the footage: {large.cpu_seconds / small.cpu_seconds:.1f} times the CPU time, "
        f"{large.peak_bytes / small.peak_bytes:.2f} times the memory"
    )


@main.command()
@click.option("--count", default=10000)
@click.pass_obj
def many_files(scratch: Path, count: int) -> None:
    """A run with nothing new over many tiny files, and then a batch."""
    camera = recorder(scratch / "many", film(scratch / "second.mp4", 25, (16, 16)), count, 1)
    store = scratch / "archive/gate/2025-06-01.zarr"
    (scratch / "cameras.toml").write_text('output = "archive"\n[cameras.gate]\ninputs = "many"')
    show(f"{count:,} files, first run", measure("run", camera, "-o", store))
    show("run with nothing new", measure("run", camera, "-o", store))
    show("first batch", measure("batch", scratch / "cameras.toml", "--overwrite"))
    show("batch with nothing new", measure("batch", scratch / "cameras.toml"))


@main.command()
@click.option("--count", default=1000)
@click.pass_obj
def clips(scratch: Path, count: int) -> None:
    """Separate 10-second clips at 160x120, as a camera trap leaves them."""
    camera = recorder(scratch / "trap", film(scratch / "clip.mp4", 250, (120, 160)), count, 600)
    for share in (10, 1):
        files = sorted(camera.iterdir())[: count // share]
        show(f"{len(files):,} clips", measure("run", *files, "-o", scratch / f"trap{share}.zarr"))


@main.command()
@click.pass_obj
def uhd(scratch: Path) -> None:
    """Four seconds at 3840x2160, on a worker that is killed if it passes 4 GB."""
    arguments = ("run", film(scratch / "uhd.mp4", 100, (2160, 3840)), "-o", scratch / "uhd.zarr")
    print(measure(*arguments, "--memory-limit", "1GB").output.strip())
    show("4K", measure(*arguments, "--workers", 1, "--memory-limit", "4GB"))


@main.command("cluster")
@click.argument("clip", type=click.Path(exists=True, path_type=Path))
@click.pass_obj
def on_cluster(scratch: Path, clip: Path) -> None:
    """What CLIP costs a real scheduler with one worker, and the bytes that detection moves."""
    where = ("--scheduler-file", str(scratch / "scheduler.json"))
    moved: Counter[str] = Counter()
    pack, unpack = cluster.pack, cluster.unpack

    def counted_pack(task: Any) -> bytes:
        packed = pack(task)
        if isinstance(task, Stretch):
            moved.update(tasks=1, sent=len(packed))
        return packed

    def counted_unpack(data: bytes) -> Any:
        parts = unpack(data)
        if parts and isinstance(parts[0], Part):
            moved.update(messages=1, received=len(data))
        return parts

    with ExitStack() as stack:
        processes = []
        for role in (["scheduler", "--port", "0"], ["worker", "--nthreads", "1", "--no-nanny"]):
            command = [sys.executable, "-m", "dask", *role, *where, *LOOPBACK]
            processes.append(stack.enter_context(psutil.Popen(command, stderr=subprocess.DEVNULL)))
            stack.callback(processes[-1].terminate)
        with Client(scheduler_file=where[1], set_as_default=False) as client:
            client.wait_for_workers(1)
        fgbg_dask.run(scratch / "warm.mp4", scratch / "warm2.zarr", scheduler=where[1])
        stack.enter_context(patch.multiple(cluster, pack=counted_pack, unpack=counted_unpack))
        processes.append(psutil.Process())

        def cpu() -> list[float]:
            return [sum(process.cpu_times()[:2]) for process in processes]

        idle = cpu()
        time.sleep(10)
        before = cpu()
        outcome = fgbg_dask.run(clip, scratch / "cluster.zarr", scheduler=where[1])
        used = [after - start for start, after in zip(before, cpu(), strict=True)]
    stored = sum(path.stat().st_size for path in (scratch / "cluster.zarr").rglob("*"))
    print(f"{outcome.processed:,} frames in {outcome.seconds:.0f} s: {dict(moved)}")
    print("CPU seconds: scheduler {:.2f}, worker {:.1f}, client {:.2f}".format(*used))
    print(f"an idle scheduler uses {(before[0] - idle[0]) / 10:.3f} of a core")
    print(f"source {clip.stat().st_size:,} bytes, store {stored:,} bytes")


if __name__ == "__main__":
    main()
