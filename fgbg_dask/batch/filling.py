"""Run the tasks that fill a plan's pending frames, through the deaths of their workers."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from fgbg_dask.batch.indexing import guarded_index
from fgbg_dask.batch.pixels import FromFiles, Pixels
from fgbg_dask.batch.plan import Plan
from fgbg_dask.batch.split import split
from fgbg_dask.batch.tasks import Labeller, Part, Stretch
from fgbg_dask.batch.workers import Died, Workers
from fgbg_dask.batch.writer import Writer
from fgbg_dask.errors import FgbgError
from fgbg_dask.frames import Flags

MOST_DEATHS = 4
RECORD_SECONDS = 1.0


@dataclass
class Filling:
    """Frames are struck from `todo` as they finish. `failures` is that of all their `Part`s."""

    plan: Plan
    todo: Flags
    pixels: Pixels
    kept_frames: int
    new_labeller: Callable[[], Labeller]
    workers: Workers
    writer: Writer
    failures: dict[int, str] = field(default_factory=dict)
    _deaths: Counter[int] = field(default_factory=Counter)

    def run(self, advance: Callable[[int], object]) -> dict[str, bytes]:
        """Do all frames, or stop and give new indexes for the files that crash the decoder."""
        while self.todo.any() and (dead := self._run_once(advance)):
            if guarded := dict(filter(None, map(self._find_crash, dead))):
                return guarded
        return {}

    def _tasks(self) -> Iterator[Stretch]:
        plan = self.plan
        for share in split(plan, self.todo.copy(), self.workers.slots):
            rows = share.start + np.arange(len(share.todo))
            yield Stretch(
                lease=self.writer.lease,
                variables=self.writer.variables,
                shape=plan.timeline.geometry.shape,
                start=share.start,
                todo=share.todo,
                lost=plan.timeline.lost.take(rows, mode="clip"),
                key=plan.timeline.key.take(rows, mode="clip"),
                blocks=share.blocks,
                chained=plan.chained,
                reader=self.pixels.reader(*plan.reach(share.blocks)),
                kept_frames=self.kept_frames,
                new_labeller=self.new_labeller,
            )

    def _run_once(self, advance: Callable[[int], object]) -> list[Stretch]:
        """Record results as they come, and give the tasks that died."""
        dead = []
        parts: list[Part] = []
        due = time.monotonic() + RECORD_SECONDS
        try:
            for task, part in self.workers.stream(self._tasks()):
                if isinstance(part, Died):
                    dead.append(task)
                    continue
                parts.append(part)
                self.todo[part.rows] = False
                self.failures |= part.failures
                advance(len(part.rows))
                if (now := time.monotonic()) > due:
                    self.writer.record(parts)
                    # However slow the store is, recording takes at most a fiftieth of the time.
                    parts, due = [], now + max(RECORD_SECONDS, 50 * (time.monotonic() - now))
        finally:
            self.writer.record(parts)
        return dead

    def _find_crash(self, task: Stretch) -> tuple[str, bytes] | None:
        """The name and new index of the file that killed a task, if one did.

        Workers also die by chance, so files are tried out only after two deaths at the same frame.
        """
        plan, rows = self.plan, task.start + np.flatnonzero(task.todo)
        if not len(rows := rows[self.todo[rows]]):
            return None
        self._deaths[rows[0]] += 1
        if self._deaths[rows[0]] == MOST_DEATHS:
            name = plan.files[plan.timeline.source[rows[0]]].source.name
            raise FgbgError(
                f"workers keep dying at {name}, which decodes well, so they probably run out "
                "of memory. With more, or fewer --workers, the same command carries on."
            )
        if self._deaths[rows[0]] == 2 and isinstance(self.pixels, FromFiles):
            for number in plan.files_of(*plan.reach(b for b in task.blocks if b.stop > rows[0])):
                file = plan.files[number]
                index = None if file.gone else guarded_index(file.source)
                if isinstance(index, bytes) and index != file.packed_index:
                    return file.source.name, index
        return None
