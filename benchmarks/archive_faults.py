"""Kill runs and fill their disk, and check that nothing is lost.

python benchmarks/archive_faults.py kills
python benchmarks/archive_faults.py full-disk FOLDER_ON_A_SMALL_DISK
"""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import click
import psutil
from archive_tools import FGBG, contents, film, measure, recorder

KILLS_PER_STORE = 5


@click.group(help=__doc__)
@click.pass_context
def main(context: click.Context) -> None:
    context.obj = Path(context.with_resource(TemporaryDirectory()))


def undisturbed(scratch: Path) -> tuple[Path, dict[Path, bytes], float]:
    """Some footage, its store, and how long a run takes once the kernels are compiled."""
    camera = recorder(scratch / "camera", film(scratch / "clip.mp4", 500, (120, 160)), 12, 20)
    for _ in range(2):
        run = measure("run", camera, "-o", scratch / "calm.zarr", "--workers", 2, "--overwrite")
        assert run.status == 0, run.output
    return camera, contents(scratch / "calm.zarr"), run.seconds


@main.command()
@click.option("--count", default=50)
@click.pass_obj
def kills(scratch: Path, count: int) -> None:
    """SIGKILL whole runs at random moments, several times a store, and then single workers."""
    camera, expected, seconds = undisturbed(scratch)
    random, store = Random(0), scratch / "killed.zarr"
    command = [*FGBG, "run", camera, "-o", store, "--workers", "2", "--quiet"]
    killed = stores = 0
    while killed < count:
        for _ in range(KILLS_PER_STORE):
            process = subprocess.Popen(command, start_new_session=True, stdout=subprocess.DEVNULL)
            with suppress(subprocess.TimeoutExpired):
                process.wait(random.uniform(0.1, 1) * seconds)
                break
            os.killpg(process.pid, signal.SIGKILL)
            killed += process.wait() == -signal.SIGKILL
        assert subprocess.run(command, stdout=subprocess.DEVNULL).returncode == 0
        assert contents(store) == expected
        shutil.rmtree(store)
        stores += 1
    print(f"{killed} kills of the whole run: all {stores} stores identical, byte for byte")

    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    for chunks in (2, 7, 12):
        while len(list(store.glob("mask/c.*"))) < chunks and process.poll() is None:
            time.sleep(0.01)
        random.choice([c for c in process.children() if "spawn_main" in str(c.cmdline())]).kill()
    assert process.wait() == 0 and contents(store) == expected
    print("3 workers killed in one run: the store is identical")


@main.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.pass_obj
def full_disk(scratch: Path, folder: Path) -> None:
    """Fill the disk of FOLDER, such as a tmpfs of 4 MB, leaving ever more room for a run."""
    if shutil.disk_usage(folder).free > 10**8:
        raise click.UsageError("this fills the disk, so give one with under 100 MB free.")
    camera, expected, _ = undisturbed(scratch)
    needed = sum(-(-len(data) // 4096) * 4096 for data in expected.values())
    for share in (0, 0.2, 0.4, 0.6, 0.8, 0.95):
        with TemporaryDirectory(dir=folder) as disk:
            store, ballast = Path(disk, "result.zarr"), Path(disk, "ballast")
            ballast.write_bytes(bytes(shutil.disk_usage(disk).free - int(share * needed)))
            run = measure("run", camera, "-o", store)
            assert run.status == 1 and "No space left" in run.output, run.output
            assert "Traceback" not in run.output, run.output
            ballast.unlink()
            assert measure("run", camera, "-o", store).status == 0
            assert contents(store) == expected
            print(f"full at {share:.0%} of the store: resumed to an identical one")


if __name__ == "__main__":
    main()
