"""Index, plan, run the tasks and record their results, until nothing more can be done."""

import posixpath
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fgbg_dask.batch.files import File, merge
from fgbg_dask.batch.indexing import guarded_index, index_sources
from fgbg_dask.batch.job import Job
from fgbg_dask.batch.outcome import Outcome, size_text
from fgbg_dask.batch.pixels import FromFiles, FromStore
from fgbg_dask.batch.plan import Plan, make_plan
from fgbg_dask.batch.progress import progress
from fgbg_dask.batch.scene import empty_scene, scene_picture, scene_rows
from fgbg_dask.batch.split import Estimate, estimate, split
from fgbg_dask.batch.tasks import Copier, Labeller, Part, Stretch
from fgbg_dask.batch.workers import Died, Workers
from fgbg_dask.batch.writer import Writer, pending_frames
from fgbg_dask.errors import FgbgError, InputError, StoreError
from fgbg_dask.frames import Flags
from fgbg_dask.regions import ignored_pixels
from fgbg_dask.settings import Settings
from fgbg_dask.store.ledger import Ledger
from fgbg_dask.store.lock import Lease
from fgbg_dask.video.index import Geometry
from fgbg_dask.video.sources import Source, public_url

MOST_DEATHS = 4
RECORD_SECONDS = 1.0


@dataclass
class Work:
    """One run on one store. Without a `lease` it is a dry run."""

    job: Job
    workers: Workers
    lease: Lease | None
    attributes: dict[str, Any]
    ledger: Ledger
    outcome: Outcome
    show: bool
    deaths: Counter[int] = field(default_factory=Counter)

    def carry_out(self, known: list[File], new: list[Source], *, settled: bool) -> None:
        """`settled` says that the store is finished for the `known` files."""
        job, outcome = self.job, self.outcome
        # The last file stands for them all, since a recorder deletes the first ones.
        self.workers.require(
            [job.ingested[0].url if job.ingested else job.sources[-1].url], self.lease
        )
        if not self.lease:
            outcome.estimate = Estimate(0, 0, 0, 0)
        indexed = index_sources(
            new, job.indexes, job.sources, self.workers, folder=job.folder, show=self.show
        )
        if job.ingested:  # The files themselves are not read, so those that it lacks are gone.
            known = [replace(file, may_exist=False) for file in known]
        files, left_out = merge(known, indexed.files)
        left_out |= indexed.failed
        outcome.waiting = indexed.waiting
        if not any(file.index.readable for file in files) and (job.day or indexed.waiting):
            left_out |= {file.source.name: file.index.problem or "" for file in files}
        elif not files:
            name, reason = next(iter(left_out.items()))
            raise InputError(f"{name} cannot be read ({reason}).")
        elif not settled or any(not file.entry for file in files):
            self._refuse_other_footage(known, files)
            while files := self._bring_to(self._plan(files)):
                pass
        outcome.problems |= left_out

    def _refuse_other_footage(self, known: list[File], files: list[File]) -> None:
        """A mistyped output must not quietly add one camera's clip to another's store."""
        if (
            not known
            or self.job.day
            or any(file.replaces or (file.entry and file.listed) for file in files)
        ):
            return
        new = [file for file in files if not file.entry and file.index.geometry]
        folders = {posixpath.dirname(file.source.url) for file in known}
        beside = any(posixpath.dirname(public_url(f.source.url)) in folders for f in new)
        shape = tuple(self.ledger.geometry["source_shape"])
        alike = any(file.index.geometry and file.index.geometry.shape == shape for file in new)
        timed = self.attributes["wall_clock"]
        if new and not (alike and (beside or timed)) and not (beside and timed and self.job.folder):
            raise StoreError(
                f"{self.job.output} holds other footage ({known[0].source.name}). Write to another "
                "store, name both inputs to join them, or pass --overwrite to start again."
            )

    def _plan(self, files: Sequence[File]) -> Plan:
        job = self.job
        origin = job.ingested[1] if job.ingested else Ledger()
        geometry = Geometry.from_json(origin.geometry) if origin.geometry else None
        return make_plan(
            files, self.ledger, job.settings, geometry=geometry, breaks=origin.breaks, day=job.day
        )

    def _bring_to(self, plan: Plan) -> list[File]:
        """Carry out a plan. If it must be made again, gives the files to make it from."""
        job, lease = self.job, self.lease
        if not len(plan.timeline):
            return []
        geometry = plan.timeline.geometry
        variables = job.variables(colour=geometry.colour)
        todo = plan.readable(pending_frames(job.output, plan))
        cost = estimate(plan, variables, todo)
        ignored = None
        if isinstance(job.settings, Settings):
            ignored = ignored_pixels(job.settings.ignore, geometry.source_shape, geometry.shape)
        if not lease:
            self.outcome.estimate = cost
            return []
        if cost.frames:
            self.workers.prepare(cost.cpu_seconds, cost.worker_bytes)
            _check_room(job, cost)
        pixels = FromStore(plan, *job.ingested) if job.ingested else FromFiles(plan)
        new_labeller: Callable[[], Labeller] = partial(Copier, geometry.shape, geometry.colour)
        if isinstance(job.settings, Settings):
            from fgbg_dask.graph.detector import Detector

            colour = job.settings.colour and geometry.colour
            empty = empty_scene(plan, pixels, self.workers, job.output, colour=colour)
            tile = self.workers.execution.tile
            new_labeller = partial(
                Detector, job.settings, geometry.shape, colour, tile, ignored, empty
            )

        writer = Writer(job, plan, lease, self.attributes, self.ledger)
        writer.begin()

        def tasks() -> Iterator[Stretch]:
            for share in split(plan, todo.copy(), self.workers.slots):
                lost = np.resize(
                    plan.timeline.lost[share.start :][: len(share.todo)], len(share.todo)
                )
                reader = pixels.reader(*plan.reach(share.blocks))
                yield Stretch(
                    lease, variables, geometry.shape, share.start, share.todo, lost,
                    share.blocks, plan.chained, reader, new_labeller,
                )  # fmt: skip

        failures: dict[int, str] = {}
        label = f"{job.camera} {job.day}" if job.day else posixpath.basename(str(job.output))
        with progress(
            label, cost.frames, "frames", show=self.show and bool(cost.frames)
        ) as advance:
            while todo.any() and (dead := self._run(tasks(), writer, todo, failures, advance)):
                if guarded := self._find_crashes(plan, dead, todo):
                    self.attributes, self.ledger = writer.attributes, writer.ledger
                    return writer.files_with(guarded)

        rows = scene_rows(plan)
        if len(rows) and (scene := plan.hash_of(rows)) != writer.ledger.scene:
            picture = scene_picture(plan, rows, pixels, self.workers)
            if picture is not None:
                writer.set_scene(picture, scene)
        writer.finish(failures)
        self.outcome.frames = writer.attributes["frames"]
        self.outcome.problems = {e.name: e.reason for e in writer.ledger.files if e.reason}
        return []

    def _run(
        self,
        tasks: Iterator[Stretch],
        writer: Writer,
        todo: Flags,
        failures: dict[int, str],
        advance: Callable[[int], object],
    ) -> list[Stretch]:
        """Run tasks, and strike the frames that they finish from `todo`. Gives those that died."""
        dead = []
        parts: list[Part] = []
        due = time.monotonic() + RECORD_SECONDS
        try:
            for task, part in self.workers.stream(tasks):
                if isinstance(part, Died):
                    dead.append(task)
                    continue
                parts.append(part)
                todo[part.rows] = False
                failures |= part.failures
                self.outcome.processed += len(part.rows)
                advance(len(part.rows))
                if (now := time.monotonic()) > due:
                    writer.record(parts)
                    # However slow the store is, recording takes at most a fiftieth of the time.
                    parts, due = [], now + max(RECORD_SECONDS, 50 * (time.monotonic() - now))
        finally:
            writer.record(parts)
        return dead

    def _find_crashes(self, plan: Plan, dead: list[Stretch], todo: Flags) -> dict[str, bytes]:
        """New indexes for files that crash the decoder.

        Workers also die by chance, so files are tried out only after two deaths at the same frame.
        """
        guarded = {}
        for task in dead:
            rows = task.start + np.flatnonzero(task.todo)
            if not len(rows := rows[todo[rows]]):
                continue
            self.deaths[rows[0]] += 1
            if self.deaths[rows[0]] == MOST_DEATHS:
                name = plan.files[plan.timeline.source[rows[0]]].source.name
                raise FgbgError(
                    f"workers keep dying at {name}, which decodes well, so they probably run out "
                    "of memory. With more, or fewer --workers, the same command carries on."
                )
            if self.deaths[rows[0]] == 2 and not self.job.ingested:
                blocks = [block for block in task.blocks if block.stop > rows[0]]
                for number in plan.files_of(*plan.reach(blocks)):
                    file = plan.files[number]
                    index = "" if file.gone else guarded_index(file.source)
                    if isinstance(index, bytes) and index != file.packed_index:
                        guarded[file.source.name] = index
                        self.deaths[rows[0]] = 1
                        break
        return guarded


def _check_room(job: Job, cost: Estimate) -> None:
    if job.kind == "frames" and job.output.is_local and not job.overwrite:
        free = shutil.disk_usage(job.output.url).free
        if free < cost.disk_bytes:
            raise StoreError(
                f"the frames need {size_text(cost.disk_bytes)}, and the disk of {job.output} has "
                f"{size_text(free)} free. `fgbg run` reads video directly, and stores no frames."
            )
