"""Which cameras and days a report is about."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fgbg_dask.errors import StoreError
from fgbg_dask.store.archive import Moment, cameras
from fgbg_dask.store.location import Location


@dataclass
class Subject:
    """One camera of a report. It has no `url` if there is nothing to show but its `faults`."""

    name: str
    url: str | None
    start: Moment
    end: Moment
    settings: dict[str, Any] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)


def find_subjects(url: str, start: Moment, end: Moment) -> list[Subject]:
    """The subjects of a store, a camera's folder, an archive of cameras, or a run report."""
    location = Location(url)
    folder, _, name = location.url.rpartition("/")
    if not name.lower().endswith(".json"):
        found = [Subject(camera, f"{location.url}/{camera}", start, end) for camera in cameras(url)]
        return found or [Subject(Path(name).stem, url, start, end)]
    if (text := Location(folder).read(name)) is None:
        raise StoreError(f"{location} does not exist.")
    try:
        run = json.loads(text)
        archive = folder.rpartition("/")[0]
        return [_of_run(camera, run, archive, start, end) for camera in run["cameras"]]
    except (ValueError, KeyError, TypeError):
        raise StoreError(f"{location} is not a run report of `fgbg batch`.") from None


def _of_run(camera: Any, run: Any, archive: str, start: Moment, end: Moment) -> Subject:
    """The days of a camera that a run changed, with its own zones and what went wrong."""
    name = camera["camera"]
    stores = [store for store in run["stores"] if store["camera"] == name]
    faults = [camera["error"]] if camera["error"] else []
    faults += [f"{store['day']}: {store['error']}" for store in stores if store["error"]]
    faults += [f"{file}: {reason}" for file, reason in camera["problems"].items()]
    days = [store["day"] for store in stores if store["processed"]]
    if days and not (start or end):
        start, end = min(days), max(days)
    url = f"{archive}/{name}" if start or end else None
    return Subject(name, url, start, end, run["events"][name], faults)
