"""The lazy result of an array of frames, with each stretch of whole frames fused into one task."""

import copy
import mmap
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np

from fgbg_dask.frames import Frames
from fgbg_dask.graph.arrays import ArrayReader, Footage
from fgbg_dask.graph.blocks import Block
from fgbg_dask.graph.detector import Background, Detector
from fgbg_dask.graph.method import Method, Results
from fgbg_dask.graph.tasks import Tasks
from fgbg_dask.schema import Variable, detected_variables


def fused_results(footage: Footage, detector: Detector) -> dict[str, da.Array]:
    """Every result variable, from copies of an unused `detector`."""
    settings, stretches, tasks = detector.method.settings, footage.stretches(), Tasks()
    unused = tasks.constant(detector)
    if settings.model == "sliding":
        results = _sliding_results(footage, unused, settings.history, settings.closed_loop, tasks)
    else:
        samples = footage.gather([block.samples for block in footage.blocks], tasks)
        backgrounds = {
            block: tasks.call(_fit, unused, pictures, np.array(block.samples, np.int64))
            for block, pictures in zip(footage.blocks, samples, strict=True)
        }
        parts = footage.gather([frames for _, frames in stretches], tasks)
        results = [
            tasks.call(_label, unused, backgrounds[block], pictures, frames.start)
            for (block, frames), pictures in zip(stretches, parts, strict=True)
        ]
    times = tuple(len(frames) for _, frames in stretches)
    return {
        name: by_stretch(name, variable, results, times, footage.shape, tasks)
        for name, variable in detected_variables(settings.fields).items()
    }


def by_stretch(
    name: str,
    variable: Variable,
    results: list[Any],
    times: tuple[int, ...],
    shape: tuple[int, int],
    tasks: Tasks,
) -> da.Array:
    """One variable of the `Results` of some stretches, which have `times` frames."""
    chunks = times, *((size,) for size in variable.shape(1, shape)[1:])
    parts = [tasks.call(getitem, each, name) for each in results]
    return tasks.array(name, parts, chunks, variable.dtype)


def planes(method: Method, pictures: Any) -> Frames:
    """Grey or RGB pictures as the method takes them."""
    frames = Frames.empty(len(pictures), method.shape, colour=method.colour)
    ArrayReader(pictures).read(np.arange(len(pictures)), frames)
    method.blank_ignored(frames)
    return frames


def _fit(detector: Detector, pictures: Any, indices: Any) -> Background | None:
    return detector.fit(planes(detector.method, pictures), indices)


def _label(unused: Detector, background: Background | None, pictures: Any, start: int) -> Results:
    detector = copy.copy(unused)
    results = detector.allocate(len(pictures))
    detector.label(background, ArrayReader(pictures, start), start, start + len(pictures), results)
    return _compact(results)


def _sliding_results(
    footage: Footage, unused: Any, history: int, closed_loop: bool, tasks: Tasks
) -> list[Any]:
    """An open loop reads a halo of earlier frames. A closed one hands its model down a chain."""
    stretches, results, detector = footage.stretches(), [], unused
    halo = 0 if closed_loop else history
    reads = [range(max(b.recording_start, each.start - halo), each.stop) for b, each in stretches]
    for (block, frames), read, pictures in zip(
        stretches, reads, footage.gather(reads, tasks), strict=True
    ):
        if not closed_loop or frames.start == block.recording_start:
            detector = unused
        both = tasks.call(_slide, detector, pictures, block, read.start, frames.start, frames.stop)
        results.append(tasks.call(getitem, both, 0))
        detector = tasks.call(getitem, both, 1)
    return results


def _slide(
    earlier: Detector, pictures: Any, block: Block, first: int, start: int, stop: int
) -> tuple[Results, Detector]:
    detector = copy.deepcopy(earlier)  # a task may run twice, so its inputs must stay as they are
    results = detector.allocate(stop - start)
    detector.run(ArrayReader(pictures, first), block, start, stop, results)
    return _compact(results), detector


def _compact(results: Results) -> Results:
    """The same, with a mask that takes memory only in its rows with foreground.

    Dask holds the masks of all stretches until the last is done. A new mapping reads as zeros, and
    gets a page only where it is written. `np.zeros` would ask for huge pages.
    """
    mask = results["mask"]
    pages = mmap.mmap(-1, mask.nbytes, access=mmap.ACCESS_COPY)
    compact = np.frombuffer(pages, bool).reshape(mask.shape)
    for time, (_, top, _, height) in enumerate(results["box"]):
        rows = top + np.flatnonzero(mask[time, top : top + height].any(axis=1))
        compact[time, rows] = mask[time, rows]
    return results | {"mask": compact}
