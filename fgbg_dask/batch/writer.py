"""Change a store in an order that a kill at any moment leaves fit to resume.

A store is first marked incomplete. Frames that will be redone become pending before the ledger
forgets what they were made from, and a frame's status is written after all else about it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fgbg_dask.batch.days import days_of
from fgbg_dask.batch.execute import versions
from fgbg_dask.batch.files import File
from fgbg_dask.batch.job import Job
from fgbg_dask.batch.plan import LATE, Plan
from fgbg_dask.batch.tasks import Part
from fgbg_dask.frames import Bytes, Flags
from fgbg_dask.schema import FILES, TIMELINE, Status
from fgbg_dask.store.layout import Columns, Layout
from fgbg_dask.store.ledger import LEDGER, Entry, Ledger, write_ledger
from fgbg_dask.store.location import Location
from fgbg_dask.store.lock import Lease
from fgbg_dask.store.root import ROOT
from fgbg_dask.store.summary import GROUP, drop_summary, write_summary
from fgbg_dask.urls import public_url
from fgbg_dask.video.index import Geometry


def pending_frames(location: Location, plan: Plan) -> Flags:
    """The frames of the plan that the store does not have yet."""
    pending = np.ones(len(plan.timeline), bool)
    if plan.keep:
        status = np.asarray(Layout(location, {}, (1, 1)).array("status")[: plan.keep])
        pending[: len(status)] = status == Status.PENDING
    return pending


class Writer:
    """Takes a store from its `attributes` and `ledger` to those of `plan`."""

    def __init__(
        self, job: Job, plan: Plan, lease: Lease, attributes: dict[str, Any], ledger: Ledger
    ) -> None:
        self._job, self._plan, self.lease = job, plan, lease
        self.attributes, self.ledger = attributes, ledger
        geometry = plan.timeline.geometry
        self.variables = job.variables(colour=geometry.colour)
        self._layout = Layout(job.output, self.variables, geometry.shape)

    def begin(self) -> None:
        """Lay the store out for the plan."""
        job, plan, old = self._job, self._plan, self.ledger
        timeline, geometry = plan.timeline, plan.timeline.geometry
        self.lease.check()
        if self.attributes:
            self._layout.publish(self.attributes | {"complete": False})
            drop_summary(job.output.url)
        if not old.geometry or Geometry.from_json(old.geometry) != geometry:
            self._wipe()
            old = Ledger()
        self.ledger = Ledger(
            self._entries(old), plan.hashes, plan.breaks, asdict(geometry), old.scene
        )
        columns = vars(timeline) | {"key_frame": timeline.key}
        self._layout.lay_out(columns, self._file_table(), plan.keep)
        self.attributes = job.identity | {
            "versions": versions(),
            "source_shape": geometry.source_shape,
            "levels": geometry.levels,
            "wall_clock": timeline.wall_clock,
            "complete": False,
            "frames": {},
        }
        self._layout.publish(self.attributes)
        write_ledger(job.output, self.ledger)

    def _wipe(self) -> None:
        """Remove all that we wrote, and nothing else."""
        output = self._job.output
        fields = self.attributes.get("settings", {}).get("fields", ())
        ours = {*self.variables, *fields, *TIMELINE, *FILES, "chroma", "scene", GROUP}
        output.remove(LEDGER)
        output.remove(ROOT)
        for name in ours.intersection(output.names()):
            output.remove_folder(name)

    def _entries(self, old: Ledger) -> list[Entry]:
        plan = self._plan
        entries = [
            _entry(file, frames, file.index.problem or "")
            for file, frames in zip(plan.files, np.diff(plan.edges).tolist(), strict=True)
        ]
        entries += [_entry(f, 0, plan.timeline.skipped[f.source.name]) for f in plan.skipped]
        entries += [replace(_entry(file, 0, LATE), late=True) for file in plan.late]
        seen = {(entry.size, entry.digest) for entry in entries}
        return entries + [e for e in old.files if e.late and (e.size, e.digest) not in seen]

    def _file_table(self) -> Columns:
        plan, entries = self._plan, self.ledger.files
        table = {
            f"file_{name}": np.array([getattr(entry, name) for entry in entries])
            for name in ("size", "frames")
        } | {
            f"file_{name}": _text([getattr(entry, name) for entry in entries])
            for name in ("name", "location", "digest", "reason")
        }
        start = np.full(len(entries), "NaT", plan.timeline.time.dtype)
        has_frames = np.flatnonzero(table["file_frames"])
        start[has_frames] = plan.timeline.time[plan.edges[has_frames]]
        clocks = plan.timeline.clocks + ["none"] * (len(entries) - len(plan.files))
        return table | {"file_start": start, "file_clock": _text(clocks)}

    def files_with(self, indexes: Mapping[str, bytes]) -> list[File]:
        """The store's files as they now stand, with these new indexes in place of theirs."""
        plan, files = self._plan, []
        for file, entry in zip([*plan.files, *plan.skipped], self.ledger.files, strict=False):
            old = replace(file, entry=entry, replaces=None)
            index = indexes.get(file.source.name)
            files.append(File(file.source, index, replaces=old) if index else old)
        return files

    def record(self, parts: Sequence[Part]) -> None:
        """Mark the frames of finished parts as done."""
        if parts := [part for part in parts if len(part.rows)]:
            self.lease.check()
            columns = {
                name: np.concatenate([part.columns[name] for part in parts])
                for name in parts[0].columns
            }
            self._layout.record(np.concatenate([part.rows for part in parts]), columns)

    def set_scene(self, picture: Bytes, scene_hash: str) -> None:
        self._layout.array("scene")[:] = picture
        self.ledger = replace(self.ledger, scene=scene_hash)

    def _final_status(self) -> Bytes:
        """A frame or two that midnight cut off a healthy file are warm-up, and no fault."""
        plan, stored = self._plan, self._layout.array("status")
        status = np.array(stored[:])
        for row in np.flatnonzero(status == Status.TOO_SHORT).tolist() if self._job.day else ():
            file = plan.files[plan.timeline.source[row]]
            if len(days_of(file.source, file.index, plan.settings)) > 1:
                stored[row] = status[row] = Status.WARM_UP
        return status

    def finish(self, failures: Mapping[int, str]) -> None:
        """Say for each file what is wrong with it, summarise, and mark the store complete."""
        plan, output = self._plan, self._job.output
        self.lease.check()
        status = self._final_status()
        entries, complete = list(self.ledger.files), True
        faulty = (status != Status.ANALYSED) & (status != Status.WARM_UP)
        for number in np.unique(plan.timeline.source[faulty]).tolist():
            start, stop = plan.edges[number : number + 2]
            counts = np.bincount(status[start:stop], minlength=len(Status))
            reasons = [entries[number].reason] if entries[number].reason else []
            if undecoded := counts[Status.DAMAGED] - plan.timeline.lost[start:stop].sum():
                reasons.append(f"{undecoded} of {stop - start} frames could not be decoded")
            if counts[Status.TOO_SHORT]:
                reasons.append("it is too short to model: a recording needs 3 frames")
            if counts[Status.PENDING] and plan.is_gone(number):
                reasons.append(f"it was gone before {counts[Status.PENDING]} frames were read")
            elif counts[Status.PENDING]:
                reasons.append(failures[max(row for row in failures if row < stop)])
                complete = False
            entries[number] = replace(entries[number], reason="; ".join(reasons))
        self.ledger = replace(self.ledger, files=entries)
        self._layout.array("file_reason")[:] = _text([entry.reason for entry in entries])
        write_ledger(output, self.ledger)
        if self._job.kind == "result":
            write_summary(output.url)
        counts = np.bincount(status, minlength=len(Status))
        frames = {each.name.lower(): int(counts[each]) for each in Status}
        self.attributes |= {"complete": complete, "frames": frames}
        self._layout.publish(self.attributes)


def _entry(file: File, frames: int, reason: str) -> Entry:
    source = file.source
    location = public_url(source.url)
    return Entry(
        source.name, location, source.size, source.digest, file.packed_index, frames, reason
    )


def _text(values: Sequence[str]) -> Any:
    """File names can hold bytes that are not UTF-8, which Zarr cannot store."""
    return np.array([value.encode(errors="replace").decode() for value in values], "T")
