"""`run_batch`: many cameras, to a store for each camera and day."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from difflib import get_close_matches
from os import fspath
from pathlib import Path
from typing import Any

from fgbg_dask.batch.api import RUN_MODULES, Place
from fgbg_dask.batch.catalogue import catalogue
from fgbg_dask.batch.job import Job
from fgbg_dask.batch.outcome import Outcome, estimate_text, notes
from fgbg_dask.batch.progress import counted
from fgbg_dask.batch.update import update
from fgbg_dask.batch.workers import Workers
from fgbg_dask.errors import FgbgError, SettingsError, StoreError
from fgbg_dask.settings.cameras import Camera, load_batch
from fgbg_dask.store.location import Location, storage_errors
from fgbg_dask.store.root import ROOT
from fgbg_dask.urls import public
from fgbg_dask.video.sources import find_sources


@dataclass
class CameraOutcome:
    """What happened to each day of a camera, and to the files that are in no day."""

    camera: Camera
    days: dict[date, Outcome] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    error: str | None = None

    @property
    def exit_status(self) -> int:
        own = 1 if self.error else 3 if self.problems else 0
        return _worst([own, *(day.exit_status for day in self.days.values())])

    def __str__(self) -> str:
        news = [day for day in self.days.values() if day.is_news]
        head = (
            f"failed: {self.error}"
            if self.error
            else f"footage of {counted(len(self.days), 'day')}"
        )
        if len(news) < len(self.days):
            head += f", {len(self.days) - len(news)} with nothing new"
        lines = [f"{self.camera.name}: {head}", *notes(self.problems, self.waiting)]
        return "\n".join(lines + [f"  {line}" for day in news for line in str(day).splitlines()])


@dataclass
class BatchOutcome:
    """What a batch did. `report` is where its JSON report is, unless it was a dry run."""

    started: datetime
    cameras: list[CameraOutcome]
    seconds: float
    report: str | None = None

    @property
    def exit_status(self) -> int:
        """1 if any camera or day failed, else 3 if any footage is not analysed, else 0."""
        return _worst([camera.exit_status for camera in self.cameras])

    def as_dict(self) -> dict[str, Any]:
        """The run report."""
        return {
            "started": self.started.isoformat(timespec="seconds"),
            "seconds": round(self.seconds, 3),
            "exit_status": self.exit_status,
            "cameras": [
                {
                    "camera": each.camera.name,
                    "exit_status": each.exit_status,
                    "error": each.error,
                    "problems": each.problems,
                    "waiting": each.waiting,
                }
                for each in self.cameras
            ],
            "events": {
                each.camera.name: each.camera.events.model_dump(mode="json")
                for each in self.cameras
            },
            "stores": [
                {"camera": each.camera.name, "day": day.isoformat()} | outcome.as_dict()
                for each in self.cameras
                for day, outcome in each.days.items()
            ],
        }

    def __str__(self) -> str:
        days = [day for camera in self.cameras for day in camera.days.values()]
        estimates = [day.estimate for day in days if day.estimate]
        last = f"Report: {self.report}" if self.report else f"In all: {estimate_text(estimates)}"
        return "\n".join([*map(str, self.cameras), last])


def _worst(statuses: Sequence[int]) -> int:
    return 1 if 1 in statuses else max(statuses, default=0)


def run_batch(
    file: Place,
    output: Place | None = None,
    *,
    cameras: Sequence[str] = (),
    first_day: date = date.min,
    last_day: date = date.max,
    overwrite: bool = False,
    dry_run: bool = False,
    progress: bool = False,
    **options: Any,
) -> BatchOutcome:
    """Bring the archive of a batch file up to date. A camera or day that fails stops no other.

    `output` and `options` (fields of `Settings` and `Execution`) win over the file. `cameras`,
    `first_day` and `last_day` choose a part of the work.
    """
    started, clock = datetime.now(UTC), time.monotonic()
    batch = load_batch(file, options)
    if not (output := output or batch.output):
        raise SettingsError(
            f'{file} names no archive. Add output = "FOLDER" at its top, or give -o.'
        )
    archive = Location(fspath(output))
    if archive.exists(ROOT) or Path(archive.url).is_file():
        raise StoreError(f"{archive} is a file or a store. An archive is a folder of stores.")
    known = [camera.name for camera in batch.cameras]
    for name in set(cameras).difference(known):
        close = get_close_matches(name, known, n=1) or known
        raise SettingsError(f"{file} has no camera {name!r}. Did you mean {close[0]!r}?")

    outcomes = [CameraOutcome(c) for c in batch.cameras if not cameras or c.name in cameras]
    with Workers(batch.execution, RUN_MODULES) as workers:
        for outcome in outcomes:
            camera = outcome.camera
            try:
                sources = storage_errors()(find_sources)(camera.inputs)
                found = catalogue(camera, sources, archive, workers, show=progress, dry_run=dry_run)
            except (FgbgError, OSError) as error:
                outcome.error = public(error)
                continue
            outcome.problems, outcome.waiting = found.problems, found.waiting
            for day in sorted(day for day in found.days if first_day <= day <= last_day):
                store = Location(f"{archive.url}/{camera.name}/{day}.zarr")
                job = Job(
                    found.days[day], store, camera.settings, overwrite,
                    indexes=found.indexes, camera=camera.name, day=day,
                )  # fmt: skip
                try:
                    outcome.days[day] = update(job, workers, show=progress, dry_run=dry_run)
                except FgbgError as error:
                    outcome.days[day] = Outcome(store, error=public(error))
    result = BatchOutcome(started, outcomes, time.monotonic() - clock)
    if not dry_run:
        key = f"reports/{started:%Y%m%dT%H%M%S.%f}Z.json"
        archive.write(key, json.dumps(result.as_dict(), indent=1).encode())
        result.report = f"{archive}/{key}"
    return result
