"""Which of the listed files a store has already, which are new, and which replace old ones."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import count

import numpy as np

from fgbg_dask.errors import InputError
from fgbg_dask.store.ledger import Entry
from fgbg_dask.video.clock import read_name
from fgbg_dask.video.index import PACKET, FileIndex
from fgbg_dask.video.sources import Source, find_sources, public_url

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


def merge(known: Sequence[File], new: Sequence[File]) -> tuple[list[File], dict[str, str]]:
    """All files under names of their own, and why any of the `new` are left out."""
    files = {file.source.name: file for file in known}
    missing = [file for file in known if not file.listed]
    by_place = {file.source.url: file for file in missing}
    by_content = {
        _content(file.source): file
        for file in missing
        if file.source.size and not file.source.is_image
    }
    left_out = {}
    for file in new:
        source = file.source
        old = by_content.pop(_content(source), None) or by_place.get(public_url(source.url))
        if old and old.index.readable and not file.index.readable:
            left_out[source.name] = f"{file.index.problem}; the results of its old content stand"
            continue
        if old and files.get(old.source.name) is old and not _is_other_footage(old, file):
            file = replace(file, replaces=files.pop(old.source.name))
        name = next(name for name in _names(source) if name not in files)
        files[name] = replace(file, source=replace(source, name=name))
    return list(files.values()), left_out


def _is_other_footage(old: File, new: File) -> bool:
    """Recorders that use their names in a ring put a new recording under an old name."""
    times = old.index.created, new.index.created
    return all(times) and times[0] != times[1] and not _has_time_in_name(new.source)


def _has_time_in_name(source: Source) -> bool:
    try:
        return read_name(source.name, source.url, None) is not None
    except InputError:  # A date, though an ambiguous one.
        return True


def _names(source: Source) -> Iterator[str]:
    """Its name, then with the folder above, then numbered."""
    yield source.name
    yield "/".join(public_url(source.url).split("/")[-source.name.count("/") - 2 :])
    yield from (f"~{number}/{source.name}" for number in count(2))
