"""Corrupt real clips at random, and count what gets through: corruption.py VIDEO_FOLDER

Each case puts one corrupted clip between two intact ones and runs the folder. It fails on a hang,
a traceback, a neighbour that is not fully analysed, or a verdict that depends on where reading
starts. Frames that are called intact but differ from the original are counted as missed.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import traceback
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from fgbg_dask.errors import InputError
from fgbg_dask.frames import Frames
from fgbg_dask.settings import Reading
from fgbg_dask.video.reader import VideoReader, open_timeline
from fgbg_dask.video.timeline import Timeline

KINDS = ("zeros", "garbage", "removed", "truncated", "bit flips", "header")
LIMIT_SECONDS = 300


def corrupt(data: bytes, kind: str, rng: np.random.Generator) -> bytes:
    start, length = int(rng.integers(len(data))), int(rng.choice([512, 4096, 32768]))
    before, hit, after = data[:start], data[start : start + length], data[start + length :]
    if kind == "truncated":
        return before
    if kind in ("zeros", "garbage", "removed"):
        middle = {"zeros": bytes(len(hit)), "garbage": rng.bytes(len(hit)), "removed": b""}
        return before + middle[kind] + after
    changed = np.frombuffer(data, np.uint8).copy()
    # A container keeps its header and index at one end or the other.
    places = rng.integers(-2000, 2000, 8) if kind == "header" else rng.integers(len(data), size=8)
    changed[places] ^= 1 << rng.integers(8, size=8, dtype=np.uint8)
    return changed.tobytes()


def checksums(timeline: Timeline, rows: np.ndarray, method: str = "read") -> list[int | None]:
    """A checksum of each frame, or None where it is damaged."""
    out = Frames.empty(1, timeline.geometry.shape, colour=timeline.geometry.colour)
    sums = []
    with VideoReader(timeline) as reader:
        for row in rows:
            [intact] = getattr(reader, method)(np.array([row]), out)
            sums.append(zlib.crc32(out.luma) if intact else None)
    return sums


def opened(path: Path) -> Timeline:
    """With a fixed 16-bit mapping, which losing frames would otherwise change."""
    return open_timeline([path], Reading(thermal_range=(0, 65535)))


def judge_reader(path: Path, original: set[int], rng: np.random.Generator) -> Counter[str]:
    try:
        timeline = opened(path)
    except InputError:
        return Counter(reported=1)
    whole = checksums(timeline, np.arange(len(timeline)))
    missed = [row for row, value in enumerate(whole) if value and value not in original]
    suspects = [row for row, value in enumerate(whole) if value is None or row in missed]
    near = np.array(suspects or [0])[rng.integers(len(suspects) or 1, size=6)]
    rows = np.unique(np.clip(near + rng.integers(-8, 9, 6), 0, len(whole) - 1))
    pairs = list(zip(checksums(timeline, rows, "sample"), np.array(whole)[rows], strict=True))
    return Counter(
        {
            "reported": None in whole,
            "with missed frames": bool(missed),
            "missed frames": len(missed),
            "frames": len(whole),
            "other pixels": any(one and other and one != other for one, other in pairs),
            "FAILED verdict": any((one is None) != (other is None) for one, other in pairs),
        }
    )


def judge_store(store: Path) -> Counter[str]:
    from fgbg_dask.store.opening import open_result

    result = open_result(str(store))
    names = result["file_name"].values[result["source"].values]
    neighbours = [result["status"].values[np.char.startswith(list(names), n)] for n in "13"]
    return Counter({"FAILED neighbour": any(not len(s) or s.any() for s in neighbours)})


def lay_out(folder: Path, clip: Path, neighbour: Path, seed: int) -> Path:
    folder.mkdir(exist_ok=True)
    for hour in (1, 3):
        name = f"{hour} 2025-01-01 0{hour}.00.00{neighbour.suffix}"
        (folder / name).write_bytes(neighbour.read_bytes())
    bad = folder / f"2 2025-01-01 02.00.00{clip.suffix}"
    bad.write_bytes(
        corrupt(clip.read_bytes(), KINDS[seed % len(KINDS)], np.random.default_rng(seed))
    )
    return bad


def case(root: Path, bad: Path, original: set[int], seed: int, run: bool) -> Counter[str]:
    try:
        counts = judge_reader(bad, original, np.random.default_rng(seed))
        if run:
            from fgbg_dask.batch.api import run as run_detection

            run_detection([str(bad.parent)], str(root / "result.zarr"), workers=0)
            counts.update(judge_store(root / "result.zarr"))
    except Exception:
        traceback.print_exc()
        return Counter({"FAILED traceback": 1})
    return counts


def after_crash(root: Path, folder: Path) -> Counter[str]:
    """The case killed or hung its process. The command has to get through it all the same."""
    store = root / "again.zarr"
    command = [sys.executable, "-m", "fgbg_dask", "run", folder, "-o", store]
    try:
        done = subprocess.run(command, capture_output=True, timeout=3 * LIMIT_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        return Counter({"FAILED hang": 1})
    if done.returncode != 3 or b"Traceback" in done.stderr:
        return Counter({"FAILED traceback": 1})
    return judge_store(store) + Counter({"crashed": 1, "reported": 1})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", type=int, default=500)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--most-pixels", type=float, default=6e7, help="leave out larger clips")
    parser.add_argument("--no-run", action="store_true", help="only read; do not detect")
    options = parser.parse_args()

    originals, pixels = {}, {}
    for clip in sorted(options.folder.iterdir()):
        try:
            timeline = opened(clip)
        except InputError:
            continue
        pixels[clip] = len(timeline) * np.prod(timeline.geometry.shape)
        if pixels[clip] <= options.most_pixels and len(timeline) > 2 and not timeline.lost.any():
            originals[clip] = set(checksums(timeline, np.arange(len(timeline))))
    clips, neighbour = list(originals), min(originals, key=pixels.__getitem__)

    totals: dict[str, Counter[str]] = defaultdict(Counter)
    context = multiprocessing.get_context("spawn")
    pool = context.Pool(1)
    for seed in range(options.first, options.first + options.cases):
        clip, kind = clips[seed // len(KINDS) % len(clips)], KINDS[seed % len(KINDS)]
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch)
            bad = lay_out(root / "camera", clip, neighbour, seed)
            arguments = root, bad, originals[clip], seed, not options.no_run
            try:
                counts = pool.apply_async(case, arguments).get(LIMIT_SECONDS)
            except multiprocessing.TimeoutError:
                pool.terminate()
                pool, counts = context.Pool(1), after_crash(root, bad.parent)
        totals[kind].update(+counts + Counter(cases=1))
        if notable := {
            name: n for name, n in (+counts).items() if name not in ("frames", "reported")
        }:
            print(f"seed {seed}, {kind} in {clip.name}: {notable}", flush=True)
    pool.terminate()

    total = sum(totals.values(), Counter())
    columns = ["cases", "reported", "with missed frames", "missed frames", "frames"]
    columns += sorted(set(total) - set(columns))
    print(f"\n{len(clips)} clips\n| kind | {' | '.join(columns)} |")
    for kind, counts in (*totals.items(), ("all", total)):
        print(f"| {kind} | {' | '.join(str(counts[name]) for name in columns)} |")
    sys.exit(any(name.startswith("FAILED") for name in total))


if __name__ == "__main__":
    main()
