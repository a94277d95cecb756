"""Result stores made from arrays rather than footage, to test and time what reads them."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Flags
from fgbg_dask.schema import ALGORITHM_VERSION, FORMAT_VERSION, TIMELINE, result_variables
from fgbg_dask.settings import Settings
from fgbg_dask.store.layout import Layout
from fgbg_dask.store.location import Location
from fgbg_dask.store.summary import write_summary


def generate_store(
    url: str | PathLike[str],
    time: NDArray[Any],
    shape: tuple[int, int] = (72, 128),
    mask: Flags | None = None,
    files: Sequence[str | PathLike[str]] | None = None,
    timezone: str = "UTC",
    camera: str | None = None,
    **columns: Any,
) -> None:
    """Write a finished result with frames at `time` (datetime64 or timedelta64).

    `columns` sets any per-frame variable or column of the file table. The others describe analysed
    footage from one file, quiet or as `mask` has it.
    """
    count = len(time)
    seconds = (time - time[0]) / np.timedelta64(1, "s")
    source = np.broadcast_to(columns.get("source", 0), count)
    first = np.searchsorted(source, source)
    values = {
        "time": time,
        "duration": np.median(np.diff(seconds)) if count > 1 else 1.0,
        "recording": 0,
        "source": source,
        "source_frame": np.arange(count) - first,
        "source_seconds": seconds - seconds[first],
        "key_frame": False,
        "status": 0,
    }
    analysed = np.broadcast_to(columns.get("status", 0), count) == 0
    zero = np.where(analysed, 0, np.nan)
    values |= dict.fromkeys(("foreground_fraction", "p_threshold", "discoveries"), zero)
    if mask is not None:
        shape = (mask.shape[1], mask.shape[2])
        values |= {"foreground_fraction": zero + mask.mean(axis=(1, 2)), "box": _boxes(mask)}
    values |= columns

    paths = [Path(path) for path in files or [f"{n}.mp4" for n in range(source.max() + 1)]]
    frames = np.bincount(source, minlength=len(paths))
    starts = time[np.minimum(np.cumsum(frames) - frames, count - 1)]
    table = {
        "file_name": [path.name for path in paths],
        "file_location": [str(path.absolute()) for path in paths],
        "file_size": [0] * len(paths),
        "file_digest": [""] * len(paths),
        "file_start": np.where(frames > 0, starts, np.array("NaT", time.dtype)),
        "file_clock": ["name" if time.dtype.kind == "M" else "none"] * len(paths),
        "file_frames": frames,
        "file_reason": [""] * len(paths),
    }
    layout = Layout(Location(str(url)), result_variables(()), shape)
    layout.lay_out(
        {name: np.broadcast_to(values[name], count) for name in TIMELINE},
        {name: np.asarray(columns.get(name, column)) for name, column in table.items()},
        keep=0,
    )
    for name in values.keys() & layout.variables.keys():
        layout.array(name)[:] = values[name]
    if mask is not None:
        layout.array("mask")[:] = mask
    layout.array("scene")[:] = columns.get("scene", 128)
    attributes = {
        "fgbg_store": "result",
        "format_version": FORMAT_VERSION,
        "algorithm_version": ALGORITHM_VERSION,
        "settings": Settings().model_dump(mode="json"),
        "timezone": timezone,
        "source_shape": list(shape),
        "levels": None,
        "complete": True,
    } | ({"camera": camera} if camera else {})
    layout.publish(attributes)
    write_summary(layout.location.url)
    layout.publish(attributes)


def _boxes(mask: Flags) -> NDArray[np.int64]:
    spans: list[Any] = [mask.any(axis=1), mask.any(axis=2)]
    low = [span.argmax(axis=1) for span in spans]
    high = [span.shape[1] - span[:, ::-1].argmax(axis=1) for span in spans]
    boxes = np.stack([*low, high[0] - low[0], high[1] - low[1]], axis=1)
    return np.where(spans[0].any(axis=1)[:, None], boxes, 0)
