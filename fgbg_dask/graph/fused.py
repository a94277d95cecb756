"""The lazy result of an array of frames, with each stretch of whole frames fused into one task."""

import copy
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed

from fgbg_dask.frames import Frames
from fgbg_dask.graph.arrays import ArrayReader, Footage
from fgbg_dask.graph.blocks import Block
from fgbg_dask.graph.detector import Background, Detector
from fgbg_dask.graph.method import Method, Results
from fgbg_dask.schema import detected_variables


def fused_results(footage: Footage, detector: Detector) -> dict[str, da.Array]:
    """Every result variable, from copies of an unused `detector`."""
    settings, stretches = detector.method.settings, footage.stretches()
    unused = delayed(detector, traverse=False)
    if settings.model == "sliding":
        tasks = _sliding_tasks(footage, unused, settings.history, settings.closed_loop)
    else:
        samples = footage.gather([block.samples for block in footage.blocks])
        backgrounds = {
            block: delayed(_fit)(unused, pictures, np.array(block.samples, np.int64))
            for block, pictures in zip(footage.blocks, samples, strict=True)
        }
        parts = footage.gather([frames for _, frames in stretches])
        tasks = [
            delayed(_label)(unused, backgrounds[block], pictures, frames.start)
            for (block, frames), pictures in zip(stretches, parts, strict=True)
        ]
    return {
        name: da.concatenate(
            [
                da.from_delayed(
                    delayed(getitem)(task, name),
                    variable.shape(len(frames), footage.shape),
                    variable.dtype,
                )
                for task, (_, frames) in zip(tasks, stretches, strict=True)
            ]
        )
        for name, variable in detected_variables(settings.fields).items()
    }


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
    return results


def _sliding_tasks(footage: Footage, unused: Any, history: int, closed_loop: bool) -> list[Any]:
    """An open loop reads a halo of earlier frames. A closed one hands its model down a chain."""
    stretches, tasks, detector = footage.stretches(), [], unused
    halo = 0 if closed_loop else history
    reads = [range(max(b.recording_start, each.start - halo), each.stop) for b, each in stretches]
    for (block, frames), read, pictures in zip(
        stretches, reads, footage.gather(reads), strict=True
    ):
        if not closed_loop or frames.start == block.recording_start:
            detector = unused
        place = delayed(block, traverse=False), read.start, frames.start, frames.stop
        results, detector = delayed(_slide, nout=2)(detector, pictures, *place)
        tasks.append(results)
    return tasks


def _slide(
    earlier: Detector, pictures: Any, block: Block, first: int, start: int, stop: int
) -> tuple[Results, Detector]:
    detector = copy.deepcopy(earlier)  # a task may run twice, so its inputs must stay as they are
    results = detector.allocate(stop - start)
    detector.run(ArrayReader(pictures, first), block, start, stop, results)
    return results, detector
