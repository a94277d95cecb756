"""What every analysis asks of a result: its clock, its geometry and its masks."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice, pairwise
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from dask.base import get_scheduler
from dask.local import get_sync
from dask.optimization import cull
from dask.system import CPU_COUNT
from dask.task_spec import TaskRef
from dask.utils import cached_cumsum

from fgbg_dask.errors import SettingsError
from fgbg_dask.frames import Flags, Indices, Seconds
from fgbg_dask.regions import Shape, ignored_pixels
from fgbg_dask.schema import Status
from fgbg_dask.settings.regions import Region, parse_regions
from fgbg_dask.store.archive import Moment, Url, open_days

Result = xr.Dataset | Url
T = TypeVar("T")
U = TypeVar("U")
SECOND = np.timedelta64(1, "s")
STRETCH_FRAMES = 2**19
_CHUNK_PIXELS = 2**25
# Dask looks at every chunk of an array to pick out any, so that is done only so many times.
MOST_STRETCHES = 32
_THREADS = min(CPU_COUNT, 8)


def as_result(result: Result, start: Moment = None, end: Moment = None) -> xr.Dataset:
    """A Dataset with masks, from itself, a store or a camera's folder of day stores."""
    if not isinstance(result, xr.Dataset):
        result = open_days(result, start, end)
    if "mask" not in result or "time" not in result.dims:
        raise SettingsError(
            "this needs masks over time, and the dataset has none. "
            "Open the results with `open_result` or `open_archive`."
        )
    if not result.sizes["time"]:
        raise SettingsError("the result holds no frames. Check its range of times.")
    return result


def is_stored(result: xr.Dataset) -> bool:
    """Whether the per-frame variables are cheap to read, and not still to be detected."""
    return "source" in result


def with_statistics(result: xr.Dataset) -> xr.Dataset:
    """`result` with cheap per-frame variables: where they must be detected, that is done once."""
    names = [name for name, variable in result.data_vars.items() if "y" not in variable.dims]
    return result if is_stored(result) else result.assign(result[names].compute())


def status_text(code: int) -> str:
    """A value of `status` in words."""
    return Status(code).name.lower().replace("_", " ")


def has_clock(result: xr.Dataset) -> bool:
    """Whether `time` is the wall clock."""
    return result["time"].dtype.kind == "M"


def local_times(result: xr.Dataset, times: Any) -> pd.DatetimeIndex:
    """Values of `time` in the camera's time zone, or NaT where the wall clock is not known."""
    if not has_clock(result):
        times = np.full(len(times), np.datetime64("NaT", "ns"))
    return pd.DatetimeIndex(times, tz="UTC").tz_convert(result.attrs.get("timezone", "UTC"))


def durations(result: xr.Dataset) -> xr.DataArray:
    """How long each frame shows, in seconds: as stored, or else until the next frame."""
    if "duration" in result:
        return result["duration"]
    steps: Seconds = np.diff(result["time"].values) / SECOND
    return xr.DataArray(np.append(steps, steps[-1] if len(steps) else 0), dims="time")


def stride(result: xr.Dataset) -> int:
    """The run kept one frame in this many."""
    return int(result.attrs.get("settings", {}).get("stride", 1))


def mask_shape(result: xr.Dataset) -> Shape:
    """Height and width of the masks."""
    return result.sizes["y"], result.sizes["x"]


def source_shape(result: xr.Dataset) -> Shape:
    """Height and width of the upright source, in whose pixels all places and areas are given."""
    height, width = result.attrs.get("source_shape", mask_shape(result))
    return height, width


def source_pixels(result: xr.Dataset, areas: Any, boxes: Any) -> tuple[Indices, Indices]:
    """Areas and (left, top, right, bottom) boxes of the masks, in pixels of the source."""
    scale = np.divide(source_shape(result), mask_shape(result))[::-1]
    scaled = np.rint(areas * scale.prod()), np.rint(boxes * np.tile(scale, 2))
    return scaled[0].astype(np.int64), scaled[1].astype(np.int64)


def ignored_regions(result: xr.Dataset) -> tuple[Region, ...]:
    """The regions that the run left out."""
    return parse_regions(result.attrs.get("settings", {}).get("ignore", []))


def tested_pixels(result: xr.Dataset) -> Flags:
    """The mask pixels that the run did not ignore."""
    ignored = ignored_pixels(ignored_regions(result), source_shape(result), mask_shape(result))
    return np.ones(mask_shape(result), bool) if ignored is None else ~ignored


def load(array: xr.DataArray) -> np.ndarray:
    """The values, computed on this thread, since it may itself be running a Dask task."""
    return array.variable.compute(scheduler="synchronous").values


def values_at(array: xr.DataArray, frames: Indices) -> np.ndarray:
    """A per-frame variable at any `frames`, read a bounded stretch at a time."""
    values = np.empty(len(frames), array.dtype)
    for stretch in np.unique(frames // STRETCH_FRAMES):
        rows = frames // STRETCH_FRAMES == stretch
        first = frames[rows].min()
        values[rows] = array.variable[first : frames[rows].max() + 1].values[frames[rows] - first]
    return values


def file_texts(result: xr.Dataset, column: str, frames: Indices) -> Any:
    """A column of the file table for each of `frames`. It is empty where there are no files."""
    if not is_stored(result):
        return pd.array([""] * len(frames), "str")
    return pd.array(result[column].values.tolist(), "str")[values_at(result["source"], frames)]


def file_sizes(result: xr.Dataset) -> Iterable[tuple[str, int]]:
    """The name and size of each source file."""
    if not is_stored(result):
        return ()
    return zip(result["file_name"].values.tolist(), result["file_size"].values, strict=True)


def mask_chunks(result: xr.Dataset) -> Indices:
    """The positions at which the chunks of `mask` begin, and last its length."""
    return np.minimum(_chunk_edges(result), result.sizes["time"])


def _chunk_edges(result: xr.Dataset) -> Sequence[int]:
    """As `mask_chunks`, but the last may lie further, and asking again costs nothing."""
    mask = result["mask"].variable
    lengths = mask.chunksizes.get("time") or mask.encoding.get("preferred_chunks", {}).get("time")
    if isinstance(lengths, tuple) and (edges := cached_cumsum(lengths, True))[-1] == len(mask):
        return edges
    if not isinstance(lengths, int):
        lengths = max(_CHUNK_PIXELS // (mask.shape[1] * mask.shape[2]), 1)
    return range(0, len(mask) + lengths, lengths)


def stretches(result: xr.Dataset, frames: int, span: slice = slice(None)) -> list[slice]:
    """`span` cut into whole chunks of the masks, about `frames` long or else one chunk each."""
    start, stop, _ = span.indices(result.sizes["time"])
    if is_stored(result) and result["mask"].chunks:
        frames = max(frames, result.sizes["time"] // MOST_STRETCHES)
    edges = mask_chunks(result)
    edges = edges[(edges > start) & (edges < stop)]
    edges = edges[np.diff(edges // frames, prepend=start // frames) > 0]
    return [slice(a, b) for a, b in pairwise([start, *edges.tolist(), stop])]


def frames_with_foreground(result: xr.Dataset, span: slice, boxes: Iterable[Any] = ()) -> Indices:
    """The analysed frames in `span` whose foreground may touch one of `boxes`, or that have any.

    Boxes are (left, top, right, bottom). No mask is read, so quiet footage costs almost nothing.
    """
    x, y, width, height = load(result["box"][span]).T
    near = [
        (x < right) & (x + width > left) & (y < bottom) & (y + height > top)
        for left, top, right, bottom in boxes
    ]
    wanted = (width > 0) & (load(result["status"][span]) == Status.ANALYSED)
    return np.flatnonzero(wanted & np.any(near or True, axis=0)) + (span.start or 0)


def map_masks(
    function: Callable[[Indices, list[Flags]], U],
    result: xr.Dataset,
    frames: Indices,
    window: tuple[slice, slice] = (slice(None), slice(None)),
    apply: Callable[..., Iterable[Any]] = map,
) -> Iterable[U]:
    """`function(frames, masks)` for each chunk that holds any of `frames`, which never decrease.

    The masks are cut to the rows and columns of `window`. `apply` is `map` or `threaded`.
    """
    mask, edges = result["mask"].variable, _chunk_edges(result)
    chunks = {}
    while len(frames):
        number = bisect_right(edges, frames[0]) - 1
        chunks[number], frames = np.split(frames, [frames.searchsorted(edges[number + 1])])
    if mask.chunks and chunks:  # The whole graph is searched once, and not for each chunk.
        mask = mask.chunk({"y": -1, "x": -1}) if max(mask.data.numblocks[1:]) > 1 else mask
        graph = dict(mask.data.dask.cull({(mask.data.name, number, 0, 0) for number in chunks}))
        on_cluster = any(isinstance(task, TaskRef) for task in graph.values())  # persisted there
        get: Any = get_scheduler() if on_cluster else get_sync

    def call(number: int) -> U:
        wanted = chunks[number]
        if mask.chunks:
            key = mask.data.name, number, 0, 0
            block, start = get(cull(graph, [key])[0], key)[(..., *window)], edges[number]
        else:
            block, start = mask[(slice(wanted[0], wanted[-1] + 1), *window)].values, wanted[0]
        return function(wanted, [block[frame] for frame in wanted - start])

    return apply(call, chunks)


def each_mask(result: xr.Dataset, frames: Indices) -> Iterator[Flags]:
    """The masks of `frames`, which never decrease, reading each chunk once."""
    return chain.from_iterable(map_masks(lambda _, masks: masks, result, frames))


def threaded(function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """`map` on a few threads, in order, and never far ahead of the caller."""
    items = iter(items)
    with ThreadPoolExecutor(_THREADS) as pool:
        running = [pool.submit(function, item) for item in islice(items, _THREADS)]
        while running:
            done = running.pop(0).result()
            running += [pool.submit(function, item) for item in islice(items, 1)]
            yield done
