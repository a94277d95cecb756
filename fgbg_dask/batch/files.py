"""Which of the listed files a store has already, which are new, and which replace old ones."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import count

import numpy as np

from fgbg_dask.batch.job import Job
from fgbg_dask.errors import InputError, StoreError
from fgbg_dask.settings import Reading
from fgbg_dask.store.ledger import Entry
from fgbg_dask.urls import public_url
from fgbg_dask.video.clock import read_name
from fgbg_dask.video.index import LOST, PACKET, FileIndex
from fgbg_dask.video.sources import Source, find_sources, fingerprint

_TURN = re.compile(r"~(\d+)/")
_unpacked = lru_cache(maxsize=2)(FileIndex.from_bytes)


@dataclass(frozen=True, eq=False)
class File:
    """A source with its stored index. A new one has no `entry`, but may replace an old file."""

    source: Source
    packed_index: bytes
    entry: Entry | None = None
    listed: bool = True
    may_exist: bool = True
    replaces: "File | None" = None

    @cached_property
    def index(self) -> FileIndex:
        """Without its packets, which planning does not need and which are most of its size."""
        return replace(self.full_index(), packets=np.empty(0, PACKET))

    def full_index(self) -> FileIndex:
        return _unpacked(self.packed_index)

    @cached_property
    def gone(self) -> bool:
        """Not among the inputs, and no longer where it was last seen."""
        if self.listed or not self.may_exist:
            return not self.listed
        try:
            return _content(find_sources([self.source.url])[0]) != _content(self.source)
        except InputError:
            return True


def _content(file: Source | Entry) -> tuple[int, str]:
    return file.size, file.digest


def source_of(entry: Entry) -> Source:
    return Source(entry.name, entry.location, entry.size, entry.digest)


def recognise(
    entries: Sequence[Entry], sources: Sequence[Source]
) -> tuple[list[File], list[Source]]:
    """The store's files, at their present places, and the sources that it does not have."""
    found: dict[str, Source] = {}
    placed = [entry for entry in entries if not entry.late]
    # The second pass finds files that were moved, or are named from another folder this time.
    for key in (
        lambda file, url: (file.name, _content(file)),
        lambda file, url: (posixpath.basename(public_url(url)), _content(file)),
    ):
        unmatched = defaultdict(list)
        for entry in placed:
            if entry.name not in found:
                unmatched[key(entry, entry.location)].append(entry.name)
        new = []
        for source in sources:
            if names := unmatched.get(key(source, source.url)):
                found[names.pop(0)] = source
            else:
                new.append(source)
        sources = new
    known = [
        File(replace(found[entry.name], name=entry.name), entry.index, entry)
        if entry.name in found
        else File(source_of(entry), entry.index, entry, listed=False)
        for entry in placed
    ]
    return known, list(sources)


def merge(
    known: Sequence[File], new: Sequence[File], job: Job, *, wall_clock: bool
) -> tuple[list[File], dict[str, str]]:
    """All files under names of their own, and why any of the `new` are left out."""
    files = {file.source.name: file for file in known}
    missing = [file for file in known if not file.listed]
    by_place = {file.source.url: file for file in missing}
    by_content = {
        _content(file.source): file
        for file in missing
        if file.source.size and not file.source.is_image
    }
    left_out, added, reused = {}, [], []
    for file in new:
        source = file.source
        if (old := by_content.pop(_content(source), None)) and files.get(old.source.name) is old:
            added.append(replace(file, replaces=files.pop(old.source.name)))
        elif not (old := by_place.get(public_url(source.url))):
            added.append(file)
        elif not _is_same_recording(old, file, job.settings):
            added.append(file)
            reused.append(source)
        elif _is_remnant(old, file):
            problem = file.index.problem or "it has become shorter"
            left_out[source.name] = f"{problem}; the results of its old content stand"
        elif files.get(name := old.source.name) is old:
            files[name] = replace(file, source=replace(source, name=name), replaces=old)
        else:
            added.append(file)
    by_name = not wall_clock or bool(job.settings.start)
    if reused and (job.is_one_clip or (by_name and reused[0].is_image)):
        raise StoreError(
            f"{job.output} holds the results of other footage that was named {reused[0].name}. "
            "Write to another store, or pass --overwrite to discard them."
        )
    # Where names give the order, each round of them goes behind the last, as ~2/NAME and so on.
    turn = max((int(found[1]) for name in files if (found := _TURN.match(name))), default=1)
    if reused and not any(file.listed for file in files.values()):  # An emptied card.
        turn += 1
    for file in added:
        in_turn = by_name and (turn > 1 or file.source in reused)
        names = _names(file.source, turn if in_turn else None)
        name = next(name for name in names if name not in files)
        files[name] = replace(file, source=replace(file.source, name=name))
    return list(files.values()), left_out


def _is_same_recording(old: File, new: File, settings: Reading) -> bool:
    """Memory cards and ring recorders put new recordings under old names."""
    return (
        not (old.index.readable and new.index.readable)
        or _has_time_in_name(new.source, settings)
        or _start_alike(old, new)
        or fingerprint(new.source.url, old.source.size) == old.source.digest != ""
    )


def _start_alike(old: File, new: File) -> bool:
    """Whether the packets that both have are of the same sizes, which finalising a file keeps."""
    one, other = old.full_index().packets, new.full_index().packets
    shared = max(0, min(len(one), len(other)) - 1)  # The last may be cut.
    one, other = one[:shared], other[:shared]
    intact = ~(one["broken"] | other["broken"])
    sizes = one["size"][intact]
    # Uncompressed frames have one size, whatever they show.
    return len(np.unique(sizes)) > 2 and np.array_equal(sizes, other["size"][intact])


def _is_remnant(old: File, new: File) -> bool:
    """Whether `new` is what is left of `old` after it was emptied, cut short or damaged."""
    before, now = (np.count_nonzero(file.index.frames["packet"] != LOST) for file in (old, new))
    return bool(now < before and (new.index.problem or _start_alike(old, new)))


def _has_time_in_name(source: Source, settings: Reading) -> bool:
    if settings.start or settings.clock not in ("auto", "name"):
        return False
    try:
        return read_name(source.name, source.url, settings.name_pattern) is not None
    except InputError:  # A date, though an ambiguous one.
        return True


def _names(source: Source, turn: int | None) -> Iterator[str]:
    """Its name, then with the folder above, then numbered. From a `turn` on, only numbered."""
    if not turn or _TURN.match(source.name):  # An ingested store has numbered it already.
        yield source.name
        yield "/".join(public_url(source.url).split("/")[-source.name.count("/") - 2 :])
    yield from (f"~{number}/{source.name}" for number in count(max(2, turn or 0)))
