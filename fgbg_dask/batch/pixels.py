"""Where tasks get their pixels: from the files, or from an ingested store."""

from dataclasses import replace
from typing import Any

import numpy as np

from fgbg_dask.batch.plan import Plan
from fgbg_dask.batch.tasks import Reader
from fgbg_dask.schema import Status
from fgbg_dask.store.ledger import Ledger
from fgbg_dask.store.location import Location
from fgbg_dask.store.opening import open_group
from fgbg_dask.store.planes import PlanesReader
from fgbg_dask.video.reader import VideoReader


class FromFiles:
    """Frames of files that are gone come back as damaged, so models do without them."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def reader(self, start: int, stop: int) -> Reader:
        plan, indexes = self._plan, list(self._plan.timeline.indexes)
        lost = plan.timeline.lost.copy()
        for number in plan.files_of(start, stop):
            indexes[number] = plan.files[number].full_index()
            lost[plan.edges[number] : plan.edges[number + 1]] |= plan.is_gone(number)
        return VideoReader(replace(plan.timeline, indexes=indexes, lost=lost), start, stop)


class FromStore:
    """Frames are found by file and number, since the result may hold files that the store lacks."""

    def __init__(self, plan: Plan, location: Location, ledger: Ledger) -> None:
        group: Any = open_group(location.url, "frames")
        source, number, status, resized = (
            group[name][:] for name in ("source", "source_frame", "status", "resized")
        )
        numbers = {(entry.location, entry.digest): n for n, entry in enumerate(ledger.files)}
        theirs = np.array([numbers.get((f.source.url, f.source.digest), -1) for f in plan.files])
        keys = source.astype(np.int64) << 32 | number
        wanted = theirs[plan.timeline.source] << 32 | plan.timeline.source_frame
        rows = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        intact = (keys[rows] == wanted) & (status[rows] == Status.ANALYSED)
        self._location = location
        self._rows, self._resized = np.where(intact, rows, -1), intact & resized[rows]

    def reader(self, start: int, stop: int) -> Reader:
        return PlanesReader(
            self._location, start, self._rows[start:stop], self._resized[start:stop]
        )


Pixels = FromFiles | FromStore
