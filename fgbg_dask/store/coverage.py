"""What a store covers: its time, its gaps, and the footage that it could not analyse."""

from collections import Counter
from datetime import datetime
from os import PathLike
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from fgbg_dask.schema import Status
from fgbg_dask.store.location import Location
from fgbg_dask.store.opening import open_group
from fgbg_dask.store.root import ROOT

# Shorter pauses between recordings are a change of size or the end of a file, not missing footage.
LEAST_GAP_SECONDS = 0.5


def describe(url: str | PathLike[str]) -> dict[str, Any]:
    """A store's coverage, in plain types. Times are local ISO 8601, or seconds from its start.

    `gaps` has the times without footage, `not_analysed` each run of frames with another status than
    analysed, and `problems` each file's reason.
    """
    group: Any = open_group(url, None)
    attributes = dict(group.attrs)
    time, status, source = group["time"][:], group["status"][:], group["source"][:]
    duration, names = group["duration"][:].astype(np.float64), group["file_name"][:]
    end = time + np.round(duration * 1e6).astype(np.int64) * 1000
    zone = ZoneInfo(attributes["timezone"]) if "calendar" in group["time"].attrs else None

    def moment(nanos: int) -> str | float:
        if zone is None:
            return round(int(nanos) / 1e9, 3)
        return datetime.fromtimestamp(nanos / 1e9, zone).isoformat(timespec="milliseconds")

    def span(start: int, stop: int) -> dict[str, Any]:
        return {
            "start": moment(start),
            "end": moment(stop),
            "seconds": round(int(stop - start) / 1e9, 3),
        }

    joins = np.flatnonzero(np.diff(group["recording"][:]))
    gaps = [span(end[row], time[row + 1]) for row in joins]
    firsts = np.flatnonzero(np.r_[True, (np.diff(status) != 0) | (np.diff(source) != 0)])
    lasts = np.r_[firsts[1:], len(status)] - 1
    labels = [each.name.lower() for each in Status]
    pixels = group["mask" if attributes["fgbg_store"] == "result" else "luma"]
    reasons = zip(names.tolist(), group["file_reason"][:].tolist(), strict=True)
    return {
        "store": str(Location(str(url))),
        "kind": attributes["fgbg_store"],
        "complete": attributes["complete"],
        "height": pixels.shape[1],
        "width": pixels.shape[2],
        **span(time[0], end[-1]),
        "footage_seconds": round(float(duration.sum()), 3),
        "frames": dict(
            zip(labels, np.bincount(status, minlength=len(labels)).tolist(), strict=True)
        ),
        "files": len(names),
        "clocks": dict(Counter(group["file_clock"][:].tolist())),
        "recordings": len(joins) + 1,
        "gaps": [gap for gap in gaps if gap["seconds"] >= LEAST_GAP_SECONDS],
        "not_analysed": [
            span(time[first], end[last])
            | {"status": labels[status[first]], "file": names[source[first]]}
            | {"start_frame": int(first), "end_frame": int(last)}
            for first, last in zip(firsts, lasts, strict=True)
            if status[first] != Status.ANALYSED
        ],
        "problems": {name: reason for name, reason in reasons if reason},
        "settings": attributes["settings"],
    }


def stores_below(location: Location, depth: int = 2) -> list[Location]:
    """The day stores of an archive or of one of its cameras; nothing for anything else."""
    if not depth or location.exists(ROOT):
        return []
    found = []
    for name in location.names():
        below = Location(f"{location.url}/{name}")
        if not name.endswith(".zarr"):
            found += stores_below(below, depth - 1)
        elif below.exists(ROOT):
            found.append(below)
    return found
