"""Index new files on the workers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fgbg_dask.batch.files import File
from fgbg_dask.batch.progress import progress
from fgbg_dask.batch.tasks import Index, ReadError, patiently
from fgbg_dask.batch.workers import Died, Workers
from fgbg_dask.video.guarded import index_guarded
from fgbg_dask.video.index import FileIndex
from fgbg_dask.video.sources import Source
from fgbg_dask.video.unfinished import unfinished

MOST_FILES_PER_TASK = 200
_UNSEEN = FileIndex()


@dataclass
class Indexed:
    """The files that are ready, those that could not be read, and those still being written."""

    files: list[File] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)


def index_sources(
    new: Sequence[Source],
    known: Mapping[str, bytes],
    listed: Sequence[Source],
    workers: Workers,
    *,
    folder: bool,
    show: bool,
) -> Indexed:
    """Index those of the `listed` sources that are `new`, unless their index is `known`."""
    missing = [source for source in new if source.name not in known]
    found: dict[Source, bytes | str] = {}
    with progress("indexing", len(missing), "files", show=show) as advance:
        size = min(MOST_FILES_PER_TASK, math.ceil(len(missing) / workers.slots)) or 1
        # After a crash, each file that was left has a task of its own.
        for count in (size, 1):
            left = [source for source in missing if source not in found]
            tasks = (Index(left[at : at + count]) for at in range(0, len(left), count))
            for _, part in workers.stream(tasks) if left else ():
                if not isinstance(part, Died):
                    found[part[0]] = part[1]
                    advance(1)
    indexed = Indexed()
    for source in new:
        packed = known.get(source.name) or found.get(source) or guarded_index(source)
        if isinstance(packed, str):
            indexed.failed[source.name] = packed
        else:
            indexed.files.append(File(source, packed))
    # Only the last file's index matters here, and a whole disk's would not fit in memory.
    fresh = {
        file.source.name: file.index if file.source == listed[-1] else _UNSEEN
        for file in indexed.files
        if file.source.name not in known
    }
    waiting = unfinished(listed, fresh, folder=folder)
    indexed.files = [file for file in indexed.files if file.source.name not in waiting]
    indexed.waiting = sorted(waiting)
    return indexed


def guarded_index(source: Source) -> bytes | str:
    """A packed index in which whatever crashes the decoder is lost, or why there is none."""
    try:
        return patiently(index_guarded, source).to_bytes()
    except ReadError as error:
        return str(error)
