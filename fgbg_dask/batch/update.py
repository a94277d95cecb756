"""Bring one store up to date: the same steps for a first run, a resumed one and an appended one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from fgbg_dask.batch.files import recognise
from fgbg_dask.batch.job import Job, check_output, standing
from fgbg_dask.batch.outcome import Outcome
from fgbg_dask.batch.workers import Workers
from fgbg_dask.errors import StoreError
from fgbg_dask.store.ledger import LEDGER
from fgbg_dask.store.location import LEDGER_FOLDER, Location, storage_errors
from fgbg_dask.store.lock import Lease, locked
from fgbg_dask.urls import public, public_url


def update(job: Job, workers: Workers, *, show: bool = False, dry_run: bool = False) -> Outcome:
    """Do what is missing from the job's store. A dry run only estimates that."""
    started = time.monotonic()
    outcome = Outcome(job.output, job.kind)
    try:
        check_output(job)
        with storage_errors(), nullcontext() if dry_run else _writing(job.output) as lease:
            attributes, ledger = standing(job)
            known, new = recognise(ledger.files, job.sources)
            outcome.frames = attributes["frames"] if ledger.files else {}
            outcome.problems = ledger.problems
            moved = any(f.entry and f.entry.location != public_url(f.source.url) for f in known)
            settled = ledger.files and attributes["complete"] and not outcome.frames["pending"]
            if new or moved or not settled or dry_run:
                workers.expect([file for file in new if file.name not in job.indexes], job.kind)
                # Most nights, most stores have nothing new, and need none of what this imports.
                from fgbg_dask.batch.work import Work

                work = Work(job, workers, lease, attributes, ledger, outcome, show)
                work.carry_out(known, new, settled=bool(settled) and not moved)
    except OSError as error:
        raise StoreError(
            public(f"{job.output} cannot be written: {error}\n")
            + "Nothing is lost: put that right, and the same command carries on."
        ) from None
    if job.ingested:
        outcome.problems |= {e.name: e.reason for e in job.ingested[1].files if e.late}
    outcome.seconds = time.monotonic() - started
    return outcome


@contextmanager
def _writing(location: Location) -> Iterator[Lease]:
    """The store's lock. A run that never gets to write leaves no empty store behind."""
    existed = location.exists()
    with locked(location) as lease:
        try:
            yield lease
        finally:
            with suppress(OSError):
                if location.names() == [LEDGER_FOLDER] and not location.exists(LEDGER):
                    location.remove_folder(LEDGER_FOLDER)
                    if location.is_local and not existed:
                        Path(location.url).rmdir()
