"""What a plan's pending frames will cost, and how to divide them among tasks. Pure."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.batch.plan import Plan
from fgbg_dask.batch.workers import PROCESS_BYTES
from fgbg_dask.frames import Flags
from fgbg_dask.graph.blocks import Block
from fgbg_dask.schema import Variable, chunk_frames
from fgbg_dask.settings import Settings

# A task's first model costs about 300 frames of work, so at this length it adds little.
LONGEST_TASK_FRAMES = 12000
SHORTEST_TASK_FRAMES = 128
KEPT_BYTES = 2**28

# Rough costs on one core, for choosing the number of workers and for dry runs.
DECODING_SECONDS_PER_PIXEL = 9e-10
DECODING_SECONDS_PER_BYTE = 3e-8
WINDOW_SECONDS_PER_PIXEL = 1e-9
OTHER_MODELS_SECONDS_PER_PIXEL = 1e-8
SECONDS_PER_FRAME = 2e-4
FRAMES_PER_MODEL = 100
MASK_BYTES_PER_PIXEL = 0.004
TABLE_BYTES_PER_FRAME = 20
DECODER_BYTES_PER_PIXEL = 60


@dataclass(frozen=True)
class Estimate:
    """The frames to do, their time on one core, their disk space, and one worker's memory."""

    frames: int
    cpu_seconds: float
    disk_bytes: int
    worker_bytes: int


def kept_frames(plan: Plan) -> int:
    """How many decoded frames a task may hold for a second use. Only samples are wanted twice."""
    if not isinstance(plan.settings, Settings) or plan.settings.model == "sliding":
        return 0
    longest = max(block.stop - block.start for block in plan.blocks)
    return min(longest, KEPT_BYTES // _plane_bytes(plan))


def _plane_bytes(plan: Plan) -> int:
    geometry = plan.timeline.geometry
    return math.prod(geometry.shape) * (3 if geometry.colour else 2) // 2


def estimate(
    plan: Plan, variables: dict[str, Variable], todo: Flags, model_bytes: int, kept: int
) -> Estimate:
    """Disk space is exact for ingesting. For masks it is that of busy footage."""
    geometry = plan.timeline.geometry
    frames, source_pixels = int(todo.sum()), math.prod(geometry.source_shape)
    frame_bytes = {
        name: math.prod(variable.shape(1, geometry.shape)) * np.dtype(variable.dtype).itemsize
        for name, variable in variables.items()
        if variable.has_pixels
    }
    disk = sum(frame_bytes.values()) - frame_bytes.get("mask", 0) * (1 - MASK_BYTES_PER_PIXEL)
    # The chunk being labelled, the one being written, and the old content of that one.
    memory = 3 * chunk_frames(geometry.shape) * sum(frame_bytes.values())
    memory += kept * _plane_bytes(plan)
    memory += PROCESS_BYTES + model_bytes + DECODER_BYTES_PER_PIXEL * source_pixels
    seconds = int(_work(plan, todo).sum()) * _frame_seconds(plan)
    return Estimate(frames, seconds, round(frames * (disk + TABLE_BYTES_PER_FRAME)), memory)


def _frame_seconds(plan: Plan) -> float:
    geometry, settings = plan.timeline.geometry, plan.settings
    size = sum(file.source.size for file in plan.files) / sum(map(len, plan.timeline.indexes))
    decoding = DECODING_SECONDS_PER_PIXEL * math.prod(geometry.source_shape)
    seconds = SECONDS_PER_FRAME + settings.stride * (decoding + DECODING_SECONDS_PER_BYTE * size)
    if isinstance(settings, Settings):
        window = settings.model == "window"
        per_pixel = WINDOW_SECONDS_PER_PIXEL if window else OTHER_MODELS_SECONDS_PER_PIXEL
        seconds += per_pixel * math.prod(geometry.shape)
    return seconds


def _work(plan: Plan, todo: Flags) -> NDArray[np.uint8]:
    """What each frame to do costs, in frames. A block's last frame bears the cost of its model."""
    work = np.ones(len(todo), np.uint8)
    if isinstance(plan.settings, Settings):
        work[[block.stop - 1 for block in plan.blocks]] += FRAMES_PER_MODEL
    return work * todo


@dataclass(frozen=True)
class Share:
    """One task's whole chunks from frame `start` on: see `Stretch`."""

    start: int
    todo: Flags
    blocks: list[Block]


def split(plan: Plan, todo: Flags, slots: int) -> Iterator[Share]:
    """Shares of equal cost, as many as keep `slots` tasks busy to the end. None share a chunk."""
    size, pending = chunk_frames(plan.timeline.geometry.shape), np.flatnonzero(todo)
    count = slots * math.ceil(len(pending) / slots / LONGEST_TASK_FRAMES)
    count = max(1, min(count, len(pending) // SHORTEST_TASK_FRAMES))
    work = _work(plan, todo)[pending].cumsum(dtype=np.int64)
    cuts = pending[work.searchsorted(work[-1:] * np.arange(1, count) // count)]
    if plan.chained:
        recordings = np.array([start for start, _ in plan.timeline.recordings()])
        # Just after a recording's start, where the next task has the least to go through again.
        cuts = recordings[np.searchsorted(recordings, cuts, "right") - 1] + size - 1
    else:
        cuts += size // 2
    stops = np.array([block.stop for block in plan.blocks])
    for rows in np.split(pending, np.searchsorted(pending, np.unique(cuts // size * size))):
        if not len(rows):
            continue
        start = int(rows[0]) // size * size
        mine = np.zeros((rows[-1] // size + 1) * size - start, bool)
        mine[rows - start] = True
        numbers = np.unique(np.searchsorted(stops, rows, "right"))
        yield Share(start, mine, [plan.blocks[number] for number in numbers])
