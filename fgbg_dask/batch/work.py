"""The steps of a run that has something to do: index, plan, fill and finish."""

import posixpath
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import psutil

from fgbg_dask.batch.empty_scene import empty_scene
from fgbg_dask.batch.files import File, merge
from fgbg_dask.batch.filling import Filling
from fgbg_dask.batch.indexing import index_sources
from fgbg_dask.batch.job import Job
from fgbg_dask.batch.outcome import Outcome, size_text
from fgbg_dask.batch.pixels import FromFiles, FromStore, Pixels
from fgbg_dask.batch.plan import Plan, make_plan
from fgbg_dask.batch.progress import progress
from fgbg_dask.batch.scene import scene_picture, scene_rows
from fgbg_dask.batch.split import Estimate, estimate, kept_frames
from fgbg_dask.batch.tasks import Copier, DetectorNeeds, Labeller, new_detector
from fgbg_dask.batch.workers import Died, Workers
from fgbg_dask.batch.writer import Writer, pending_frames
from fgbg_dask.errors import InputError, StoreError
from fgbg_dask.regions import ignored_pixels
from fgbg_dask.settings import Settings
from fgbg_dask.store.ledger import Ledger
from fgbg_dask.store.lock import Lease
from fgbg_dask.urls import public_url
from fgbg_dask.video.index import Geometry
from fgbg_dask.video.sources import Source

PLAN_BYTES_PER_FRAME = 150


@dataclass
class Work:
    """One run on a store that has these `attributes` and `ledger`. A dry run has no `lease`."""

    job: Job
    workers: Workers
    lease: Lease | None
    attributes: dict[str, Any]
    ledger: Ledger
    outcome: Outcome
    show: bool

    def carry_out(self, known: list[File], new: list[Source], *, settled: bool) -> None:
        """`settled` says that the store is finished for the `known` files."""
        job, outcome = self.job, self.outcome
        # The last file stands for them all, since a recorder deletes the first ones.
        self.workers.require(
            job.ingested[0].url if job.ingested else job.sources[-1].url, self.lease
        )
        if not self.lease:
            outcome.estimate = Estimate(0, 0, 0, 0)
        indexed = index_sources(
            new, job.indexes, job.sources, self.workers, folder=job.folder, show=self.show
        )
        if job.ingested:  # The files themselves are not read, so those that it lacks are gone.
            known = [replace(file, may_exist=False) for file in known]
        wall_clock = self.attributes.get("wall_clock", False)
        files, left_out = merge(known, indexed.files, job, wall_clock=wall_clock)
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
        new = [file for file in files if not file.entry and file.index.readable]
        shared = any(file.listed for file in known) or any(file.replaces for file in new)
        if shared or not known or not new or self.job.day:
            return
        folders = {posixpath.dirname(file.source.url) for file in known}
        beside = any(posixpath.dirname(public_url(file.source.url)) in folders for file in new)
        shape = tuple(self.ledger.geometry["source_shape"])
        alike = any(file.index.geometry and file.index.geometry.shape == shape for file in new)
        if alike:
            same_camera = self.attributes["wall_clock"] or (beside and not self.job.is_one_clip)
        else:
            same_camera = beside and self.job.folder
        if not same_camera:
            raise StoreError(
                f"{self.job.output} holds other footage ({known[0].source.name}). Write to another "
                "store, name both inputs to join them, or pass --overwrite to start again."
            )

    def _plan(self, files: list[File]) -> Plan:
        job = self.job
        frames = sum(len(file.index) for file in files)
        if frames * PLAN_BYTES_PER_FRAME > psutil.virtual_memory().total:
            raise InputError(
                f"{frames:,} frames are too many to plan as one store in this machine's memory. "
                "`fgbg batch` writes a store for each day."
            )
        origin = job.ingested[1] if job.ingested else Ledger()
        geometry = Geometry.from_json(origin.geometry) if origin.geometry else None
        return make_plan(
            files, self.ledger, job.settings, geometry=geometry, breaks=origin.breaks, day=job.day
        )

    def _bring_to(self, plan: Plan) -> list[File]:
        """Carry out a plan. If it must be made again, gives the files to make it from."""
        job, workers, outcome = self.job, self.workers, self.outcome
        if not len(plan.timeline):
            return []
        todo = plan.readable(pending_frames(job.output, plan))
        variables = job.variables(colour=plan.timeline.geometry.colour)
        # Kept frames only save time, so they get no memory where that is rationed.
        rationed = workers.execution.memory_limit or workers.execution.scheduler
        kept = 0 if rationed or job.ingested else kept_frames(plan)
        cost = estimate(plan, variables, todo, self._model_bytes(plan) if todo.any() else 0, kept)
        if not self.lease:
            outcome.estimate = cost
            return []
        if cost.frames:
            workers.prepare(cost.cpu_seconds, cost.worker_bytes)
            _check_room(job, cost)
        pixels = FromStore(plan, *job.ingested) if job.ingested else FromFiles(plan)
        new_labeller = self._labeller(plan, pixels)

        writer = Writer(job, plan, self.lease, self.attributes, self.ledger)
        writer.begin()
        filling = Filling(plan, todo, pixels, kept, new_labeller, workers, writer)
        label = f"{job.camera} {job.day}" if job.day else posixpath.basename(str(job.output))
        with progress(label, cost.frames, "frames", show=self.show) as advance:
            guarded = filling.run(advance)
        outcome.processed += cost.frames - int(todo.sum())
        if guarded:
            self.attributes, self.ledger = writer.attributes, writer.ledger
            return writer.files_with(guarded)

        rows = scene_rows(plan)
        changed = len(rows) and plan.hash_of(rows) != writer.ledger.scene
        if changed and (picture := scene_picture(plan, rows, pixels, workers)) is not None:
            writer.set_scene(picture, plan.hash_of(rows))
        writer.finish(filling.failures)
        outcome.frames, outcome.problems = writer.attributes["frames"], writer.ledger.problems
        return []

    def _model_bytes(self, plan: Plan) -> int:
        settings, geometry = plan.settings, plan.timeline.geometry
        if not isinstance(settings, Settings):
            return 0
        task = DetectorNeeds(settings, geometry.shape, settings.colour and geometry.colour)
        (_, answer), *_ = self.workers.stream([task])
        size, compiled = next(iter(task)) if isinstance(answer, Died) else answer
        if self.show and self.lease and not compiled:
            print("Compiling the kernels, as no cache holds them yet.", file=sys.stderr)
        return size

    def _labeller(self, plan: Plan, pixels: Pixels) -> Callable[[], Labeller]:
        """How each task makes its own. Bad regions and pictures show here, before any writing."""
        settings, geometry, workers = plan.settings, plan.timeline.geometry, self.workers
        if not isinstance(settings, Settings):
            return partial(Copier, geometry.shape, geometry.colour)
        colour = settings.colour and geometry.colour
        ignored = ignored_pixels(settings.ignore, geometry.source_shape, geometry.shape)
        empty = empty_scene(plan, pixels, workers, self.job.output, colour=colour)
        tile = workers.execution.tile
        return partial(new_detector, settings, geometry.shape, colour, tile, ignored, empty)


def _check_room(job: Job, cost: Estimate) -> None:
    if job.kind == "frames" and job.output.is_local and not job.overwrite:
        free = shutil.disk_usage(job.output.url).free
        if free < cost.disk_bytes:
            raise StoreError(
                f"the frames need {size_text(cost.disk_bytes)}, and the disk of {job.output} has "
                f"{size_text(free)} free. `fgbg run` reads video directly, and stores no frames."
            )
