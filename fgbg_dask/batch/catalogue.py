"""Which days each of a camera's files belongs to."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

from fgbg_dask.batch.days import days_of
from fgbg_dask.batch.workers import Workers
from fgbg_dask.errors import InputError
from fgbg_dask.settings import Reading
from fgbg_dask.settings.cameras import Camera
from fgbg_dask.store.location import LEDGER_FOLDER, Location
from fgbg_dask.urls import public_url
from fgbg_dask.video.sources import Source


@dataclass
class Catalogue:
    """The files of each day, the packed `indexes` of new ones, and those that are in no day."""

    days: dict[date, list[Source]] = field(default_factory=lambda: defaultdict(list))
    indexes: dict[str, bytes] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)


def catalogue(
    camera: Camera,
    sources: Sequence[Source],
    archive: Location,
    workers: Workers,
    *,
    show: bool,
    dry_run: bool,
) -> Catalogue:
    """Only new files are opened. What the archive remembers of the others can be deleted freely."""
    key = f"{LEDGER_FOLDER}/{camera.name}.json"
    reading = camera.settings.model_dump_json(include=set(Reading.model_fields))
    names = {
        source: f"{public_url(source.url)} {source.size} {source.digest}" for source in sources
    }
    saved: dict[str, list[str] | str] = {}  # For each file its days, or why it has none.
    with suppress(ValueError, KeyError):
        saved = json.loads(archive.read(key) or "")[reading]
    answers = {name: saved[name] for name in names.values() if name in saved}
    found = Catalogue()
    if new := [source for source in sources if names[source] not in answers]:
        workers.expect(new)
        from fgbg_dask.batch.indexing import index_sources

        indexed = index_sources(new, {}, sources, workers, folder=True, show=show)
        found.problems, found.waiting = indexed.failed, indexed.waiting
        for file in indexed.files:
            found.indexes[file.source.name] = file.packed_index
            try:
                days = days_of(file.source, file.full_index(), camera.settings)
                answers[names[file.source]] = [day.isoformat() for day in days]
            except InputError as error:
                answers[names[file.source]] = f"it is in no day's store: {error}"
    if answers != saved and not dry_run:
        archive.write(key, json.dumps({reading: answers}).encode())
    for source in sources:
        if isinstance(answer := answers.get(names[source], []), str):
            found.problems[source.name] = answer
        else:
            for text in answer:
                found.days[date.fromisoformat(text)].append(source)
    return found
