"""The per-minute summary of a result store, through which months and years are analysed.

Its variables are seconds, so they add up to any longer period. A frame counts in the minute in
which it starts, and a minute without frames has no row.
"""

from typing import Any, Literal

import numpy as np
import zarr

from fgbg_dask.schema import Status
from fgbg_dask.store.location import Location
from fgbg_dask.store.opening import zarr_store

GROUP = "summary"
VARIABLES = {
    "analysed_seconds": "footage that was analysed",
    "unanalysed_seconds": "footage that was not analysed",
    "active_seconds": "analysed footage with any foreground",
    "foreground_seconds": "foreground fraction times frame duration",
}
_MINUTE_NS = 60 * 10**9


def frame_seconds(status: Any, duration: Any, fraction: Any) -> dict[str, Any]:
    """What each frame adds to each summary variable, for NumPy or xarray arrays."""
    analysed = duration.astype(np.float64) * (status == Status.ANALYSED)
    return {
        "analysed_seconds": analysed,
        "unanalysed_seconds": duration - analysed,
        "active_seconds": analysed * (fraction > 0),
        "foreground_seconds": analysed * np.fmax(fraction, 0),  # fmax reads NaN as 0
    }


def summarise(result: Any) -> dict[str, np.ndarray]:
    """The summary of a result's Zarr arrays. `time` is in nanoseconds, as it is there."""
    minutes = result["time"][:] // _MINUTE_NS
    starts = np.flatnonzero(np.diff(minutes, prepend=minutes[:1] - 1))
    seconds = frame_seconds(
        *(result[name][:] for name in ("status", "duration", "foreground_fraction"))
    )
    return {"time": minutes[starts] * _MINUTE_NS} | {
        name: np.add.reduceat(values, starts) for name, values in seconds.items()
    }


def write_summary(url: str) -> None:
    """Add the summary to a result store, as a group that `xarray.open_zarr` also reads."""
    result = _open(url, "", "r+")
    group = result.create_group(GROUP, overwrite=True)
    for name, values in summarise(result).items():
        if name == "time":
            attributes = dict(result["time"].attrs)
        else:
            attributes = {"long_name": VARIABLES[name], "units": "s"}
        group.create_array(
            name,
            data=values,
            chunks=(max(len(values), 1),),
            dimension_names=["time"],
            attributes=attributes,
        )
    # Written last: a summary without attributes was interrupted, and is not used.
    group.attrs.update(timezone=result.attrs["timezone"])


def drop_summary(url: str) -> None:
    """Remove the summary before its store changes, so that it is never stale."""
    location = Location(url)
    if location.exists(f"{GROUP}/zarr.json"):
        location.remove(f"{GROUP}/zarr.json")
    location.remove_folder(GROUP)


def read_summary(url: str) -> zarr.Group | None:
    """The summary group of a store, or None unless it has a whole one."""
    try:
        group = _open(url, GROUP, "r")
    except FileNotFoundError:
        return None
    return group if "timezone" in group.attrs else None


def _open(url: str, path: str, mode: Literal["r", "r+"]) -> zarr.Group:
    store = zarr_store(Location(url), read_only=mode == "r")
    return zarr.open_group(store, path=path, mode=mode, zarr_format=3, use_consolidated=False)
