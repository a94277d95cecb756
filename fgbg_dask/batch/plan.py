"""What a store should hold, and how much of what it holds can stay.

Resuming, appending and late files are one mechanism: each block has a hash of everything that its
frames depend on, and the leading blocks whose hashes are in the store's ledger stand.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from hashlib import blake2b
from itertools import pairwise

import numpy as np

from fgbg_dask.batch.days import cut_to_day
from fgbg_dask.batch.files import File
from fgbg_dask.errors import StoreError
from fgbg_dask.frames import Flags, Indices
from fgbg_dask.graph.blocks import Block, middle_frame, plan_blocks
from fgbg_dask.settings import Reading, Settings
from fgbg_dask.store.ledger import Ledger
from fgbg_dask.video.index import Geometry
from fgbg_dask.video.timeline import Timeline, build_timeline

LATE = (
    "it belongs before footage whose source is gone, and whose results must stand. "
    "Run it into a store of its own"
)


@dataclass(eq=False)
class Plan:
    """A store's frames. `files` are in the timeline's order, and the first `keep` frames stand."""

    settings: Reading
    timeline: Timeline
    files: list[File]
    skipped: list[File]
    breaks: list[str]
    late: Sequence[File] = ()
    keep: int = 0

    @property
    def chained(self) -> bool:
        """Whether each frame depends on all before it in its recording."""
        return isinstance(self.settings, Settings) and self.settings.closed_loop

    @cached_property
    def edges(self) -> Indices:
        """File `n` has the frames from `edges[n]` to `edges[n + 1]`."""
        return np.searchsorted(self.timeline.source, np.arange(len(self.files) + 1, dtype=np.int32))

    @cached_property
    def blocks(self) -> list[Block]:
        """The detector's blocks. Ingesting needs no model, so there each file is a block."""
        timeline, settings = self.timeline, self.settings
        if not isinstance(settings, Settings):
            return [Block(a, b, a, ()) for a, b in pairwise(self.edges.tolist()) if a < b]
        blocks = []
        for start, stop in timeline.recordings():
            seconds = (timeline.time[start:stop] - timeline.time[start]) / np.timedelta64(1, "s")
            blocks += plan_blocks(seconds, timeline.key[start:stop], settings, start)
        return blocks

    @cached_property
    def empty_row(self) -> int | None:
        """The frame that the settings name as the empty scene, if they do."""
        span = getattr(self.settings, "empty_seconds", None)
        return middle_frame(self.timeline.seconds, span) if span else None

    @cached_property
    def _file_keys(self) -> Indices:
        contents = (f"{file.source.size} {file.source.digest}".encode() for file in self.files)
        return np.frombuffer(b"".join(blake2b(c, digest_size=8).digest() for c in contents), "<i8")

    def hash_of(self, rows: slice | Indices | list[int], extra: bytes = b"") -> str:
        """A hash of which frames these are."""
        timeline = self.timeline
        keys = self._file_keys[timeline.source[rows]]
        columns = np.array([keys, timeline.source_frame[rows], timeline.lost[rows]], "<i8")
        return blake2b(columns.tobytes() + extra, digest_size=10).hexdigest()

    @cached_property
    def hashes(self) -> list[tuple[int, str]]:
        """Each block's end and hash."""
        shared = b"" if self.empty_row is None else self.hash_of([self.empty_row]).encode()
        time, hashes = self.timeline.time.view(np.int64), []
        for block in self.blocks:
            rows = np.r_[block.start : block.stop, np.array(block.samples, np.int64)]
            places = np.r_[block.stop - block.start, time[rows] - time[block.recording_start]]
            hashes.append((block.stop, self.hash_of(rows, shared + places.astype("<i8").tobytes())))
        return hashes

    def reach(self, blocks: Iterable[Block]) -> tuple[int, int]:
        """The stretch of frames that these blocks read."""
        rows = [
            row
            for block in blocks
            for row in (
                block.recording_start if self.chained else block.start,
                block.stop - 1,
                *block.samples,
            )
        ]
        return min(rows), max(rows) + 1

    def files_of(self, start: int, stop: int) -> range:
        """The numbers of the files that hold these frames."""
        return range(self.timeline.source[start], self.timeline.source[stop - 1] + 1)

    def is_gone(self, number: int) -> bool:
        """Whether a file has pixels that can no longer be read."""
        return self.files[number].index.readable and self.files[number].gone

    def readable(self, wanted: Flags) -> Flags:
        """Those of the `wanted` frames whose files are still there."""
        wanted = wanted.copy()
        for number, (start, stop) in enumerate(pairwise(self.edges)):
            if wanted[start:stop].any() and self.is_gone(number):
                wanted[start:stop] = False
        return wanted


def make_plan(
    files: Sequence[File],
    ledger: Ledger,
    settings: Reading,
    *,
    geometry: Geometry | None = None,
    breaks: Sequence[str] = (),
    day: date | None = None,
) -> Plan:
    """The plan that keeps the most of `ledger`, and drops no result whose source is gone."""
    if ledger.geometry and not all(file.listed for file in files):
        geometry, breaks = Geometry.from_json(ledger.geometry), [*breaks, *ledger.breaks]
    plan = _lay_out(files, settings, geometry, breaks, day)
    if ledger.geometry and Geometry.from_json(ledger.geometry) == plan.timeline.geometry:
        for old, new in zip(ledger.blocks, plan.hashes, strict=False):
            if old != new:
                break
            plan.keep = new[0]
    redone = [block for block in plan.blocks if block.start >= plan.keep]
    needed = plan.files_of(*plan.reach(redone)) if redone else range(0)
    last_gone = next((number for number in reversed(needed) if plan.is_gone(number)), None)
    unplaced = any(file.entry and file.entry.frames and file.gone for file in plan.skipped)
    if last_gone is None and not unplaced:
        return plan

    if late := [file for file in plan.files[: last_gone or 0] if not file.entry]:
        restored = [file.replaces for file in late if file.replaces]
        rest = [*(file for file in files if file not in late), *restored]
        plan = make_plan(rest, ledger, settings, geometry=geometry, breaks=breaks, day=day)
        plan.late = [*late, *plan.late]
        return plan

    # What is new follows all that is gone. The old frames stand, and it starts a new recording.
    first = next((n for n, file in enumerate(plan.files) if not file.entry), len(plan.files))
    breaks = [*breaks, *(file.source.name for file in plan.files[first : first + 1])]
    plan = _lay_out(files, settings, geometry, breaks, day)
    standing = zip(plan.files[:first], np.diff(plan.edges).tolist(), strict=False)
    now = [(file.source.name, frames) for file, frames in standing if frames]
    before = [(entry.name, entry.frames) for entry in ledger.files if entry.frames]
    if unplaced or now != before[: len(now)]:
        raise StoreError(
            "the new files would change the times of footage whose source is gone, and whose "
            "results must stand. Write them to another store."
        )
    plan.keep = int(plan.edges[first])
    return plan


def _lay_out(
    files: Sequence[File],
    settings: Reading,
    geometry: Geometry | None,
    breaks: Sequence[str],
    day: date | None,
) -> Plan:
    sources, indexes = [file.source for file in files], [file.index for file in files]
    timeline = build_timeline(sources, indexes, settings, geometry=geometry, breaks=breaks)
    if day:
        timeline = cut_to_day(timeline, day, settings)
    named = {file.source.name: file for file in files}
    placed = [named[source.name] for source in timeline.sources]
    skipped = [named[name] for name in timeline.skipped]
    return Plan(settings, timeline, placed, skipped, sorted(set(breaks)))
