"""Tell a file that is still being written from a finished one that was copied in a moment ago."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from fgbg_dask.urls import is_remote
from fgbg_dask.video.index import FileIndex
from fgbg_dask.video.sources import Source

_IDLE_SECONDS = 600  # Untouched for this long, a file is as finished as it will ever be.
_PAUSE_SECONDS = 60  # How long a recorder on another machine may go between two writes.
_WATCH_SECONDS = 0.5


def unfinished(
    sources: Sequence[Source], indexes: Mapping[str, FileIndex], *, folder: bool
) -> set[str]:
    """The names among the new `indexes` that should wait for the next run.

    A file waits if a process has it open for writing or it has grown since it was listed. Writers
    on other machines cannot be seen, so the last file of a `folder` also waits if it is both
    incomplete and just modified. Object stores show only finished files.
    """
    ages = {}
    for source in sources:
        if source.name in indexes and not is_remote(source.url):
            with suppress(FileNotFoundError):
                ages[source] = time.time() - Path(source.url).stat().st_mtime
    recent = {source: age for source, age in ages.items() if age < _IDLE_SECONDS}
    if not recent:
        return set()
    writing = _open_for_writing()
    time.sleep(max(0, _WATCH_SECONDS - max(0, min(recent.values()))))
    waiting = set()
    for source, age in recent.items():
        path = Path(source.url)
        last = folder and source == sources[-1] and age < _PAUSE_SECONDS
        with suppress(FileNotFoundError):
            if (
                str(path.resolve()) in writing
                or path.stat().st_size != source.size
                or (last and indexes[source.name].incomplete)
            ):
                waiting.add(source.name)
    return waiting


def _open_for_writing() -> set[str]:
    """Paths that a process of this machine is writing, as far as the system tells (Linux does)."""
    import psutil

    return {
        file.path
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or ()
        if getattr(file, "mode", "r") != "r"
    }
