"""The frame table: every frame of a camera's files in one order, with its time. Pure."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median_high
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.errors import InputError, SettingsError
from fgbg_dask.frames import Flags, Indices, Seconds
from fgbg_dask.settings import Reading
from fgbg_dask.video.index import LOST, NANOS, FileIndex, Geometry, rising
from fgbg_dask.video.placing import JOIN_NANOS, Placed, place
from fgbg_dask.video.sources import Source

__all__ = ["Geometry", "Timeline", "build_timeline"]

_PAUSE_NANOS = 60 * NANOS  # A file that shows one frame for longer has a gap in it.
_LEAST_SCALED_SIDE = 8
_COLUMNS = {
    "time": "i8",
    "source": "i4",
    "source_frame": "i8",
    "source_seconds": "f8",
    "duration": "f8",
    "key": "?",
    "recording": "i4",
    "lost": "?",
}


@dataclass(frozen=True, eq=False)
class Timeline:
    """The lists have one element per file, in time order, and the arrays one per frame."""

    sources: list[Source]
    indexes: list[FileIndex]
    clocks: list[str]
    """Where each file's time comes from: name, container, start, previous (file) or none."""
    skipped: dict[str, str]
    """The files that have no place in time, and why."""
    geometry: Geometry
    time: NDArray[Any]
    """Strictly increasing: datetime64 in UTC if the wall clock is known, else timedelta64."""
    source: NDArray[np.int32]
    source_frame: Indices
    source_seconds: Seconds
    duration: Seconds
    key: Flags
    """Frames that are cheap to decode alone."""
    recording: NDArray[np.int32]
    lost: Flags
    """Frames known to be damaged before decoding. An unreadable file has one."""

    def __len__(self) -> int:
        return len(self.time)

    @property
    def wall_clock(self) -> bool:
        return self.time.dtype.kind == "M"

    @property
    def seconds(self) -> Seconds:
        """Time from the first frame."""
        return (self.time - self.time[0]).astype(np.int64) / NANOS

    def recordings(self) -> list[tuple[int, int]]:
        """Start and stop of each stretch of contiguous footage."""
        starts = np.flatnonzero(np.diff(self.recording, prepend=-1)).tolist()
        return list(pairwise([*starts, len(self)]))


def build_timeline(
    sources: Sequence[Source],
    indexes: Sequence[FileIndex],
    settings: Reading,
    *,
    geometry: Geometry | None = None,
    breaks: Collection[str] = (),
) -> Timeline:
    """Lay the files end to end. A later file does not change the rows of earlier ones.

    The exception is a file whose timing proves wrong, by outlasting the whole of the next.
    `geometry` keeps that of an existing store, and the files named in `breaks` start a recording.
    """
    if geometry is None and not any(index.readable for index in indexes):
        raise unreadable(sources, indexes)
    files, skipped = place(sources, indexes, settings)
    # Filled a file at a time: a day has millions of rows, and whole-day temporaries add up.
    room, count = sum(len(file.index) for file in files), 0
    columns = {name: np.empty(room, dtype) for name, dtype in _COLUMNS.items()}
    for rows in _rows(files, settings, breaks):
        for name, values in rows.items():
            columns[name][count : count + len(values)] = values
        count += len(rows["time"])
    columns["time"] = columns["time"].view("m8[ns]" if files[0].start is None else "M8[ns]")
    return Timeline(
        [file.source for file in files],
        [file.index for file in files],
        [file.clock for file in files],
        skipped,
        geometry or _geometry([*(file.index for file in files), *indexes], settings),
        **{name: column[:count] for name, column in columns.items()},
    )


def _rows(
    files: list[Placed], settings: Reading, breaks: Collection[str]
) -> Iterator[dict[str, NDArray[Any]]]:
    """Each file's part of the columns."""
    free, recordings, since_opening, unkept_keys = np.iinfo(np.int64).min, 0, 0, 0
    for source, (start, earliest, step, opens) in enumerate(_join(files, settings, breaks)):
        frames = files[source].index.frames
        number = np.arange(len(frames))
        within = np.round(number * (NANOS / settings.fps)) if settings.fps else frames["nanos"]

        # A file that overlaps the one before keeps its frames, at double speed until it is on time.
        paced = np.round(within * files[source].pace).astype(np.int64)
        time = rising(np.maximum(start + paced, earliest + paced // 2).clip(free), 1)
        duration = np.diff(time, append=time[-1] + step)
        paused = duration > max(_PAUSE_NANOS, 10 * step)
        duration[paused] = step
        opening = np.append(bool(opens), paused[:-1])
        recording = recordings + opening.cumsum() - 1

        since = number - np.maximum.accumulate(np.where(opening, number, -since_opening))
        kept, keys = np.flatnonzero(since % settings.stride == 0), frames["key"].cumsum()
        yield {
            "time": time[kept],
            "source": np.full(len(kept), source),
            "source_frame": kept,
            "source_seconds": within[kept] / NANOS,
            "duration": duration[kept] * settings.stride / NANOS,
            "key": np.diff(keys[kept], prepend=-unkept_keys) > 0,
            "recording": recording[kept],
            "lost": frames["packet"][kept] == LOST,
        }
        free, recordings, since_opening = time[-1] + 1, recording[-1] + 1, since[-1] + 1
        unkept_keys = keys[-1] - (keys[kept[-1]] if len(kept) else -unkept_keys)


def unreadable(sources: Sequence[Source], indexes: Sequence[FileIndex]) -> InputError:
    others = f", nor can the other {len(sources) - 1}" if len(sources) > 1 else ""
    return InputError(f"{sources[0].name} cannot be read ({indexes[0].problem}){others}.")


def _join(
    files: list[Placed], settings: Reading, breaks: Collection[str]
) -> Iterator[tuple[int, int, int, bool]]:
    """Each file's start, the earliest time still free, its step, and if it opens a recording."""
    end = files[0].start or 0
    before: Placed | None = None
    intervals: deque[int] = deque(maxlen=3)
    for file in files:
        step = round(NANOS / settings.fps) if settings.fps else file.index.step_nanos
        step = max(1, round(step * file.pace))
        start = end if file.start is None else file.start
        if not file.source.is_image:
            if abs(start - end) < NANOS:  # Names and metadata round to whole seconds.
                start = end
            gap = not -2 * JOIN_NANOS <= start - end <= max(JOIN_NANOS, 2 * step)
            free = max(start + file.length, end + file.length // 2 + 1)
        else:
            start = end if settings.fps else max(start, end)
            interval, free = start - end + step, start + step
            usual = median_high(intervals or [interval])
            gap = interval > max(JOIN_NANOS, 4 * usual)
            step = usual if gap else interval
            if before:
                intervals.append(interval)
        opens = before is None or gap or file.source.name in breaks or not _alike(before, file)
        yield start, end, step, opens
        before, end = file, free


def _alike(before: Placed, file: Placed) -> bool:
    one, other = before.index.geometry, file.index.geometry
    if one is None or other is None:
        return file.source.is_image  # One bad picture is a damaged frame, not a gap.
    return (one.shape, one.full_range) == (other.shape, other.full_range)


def _geometry(indexes: Sequence[FileIndex], settings: Reading) -> Geometry:
    first = next(index.geometry for index in indexes if index.geometry)
    height, width = (round(size * settings.scale) for size in first.shape)
    if min(height, width) < min(_LEAST_SCALED_SIDE, *first.shape):
        raise SettingsError(
            f"scale={settings.scale} would leave frames of {width}x{height} pixels, in which "
            f"nothing can be found. Each side needs {_LEAST_SCALED_SIDE}."
        )
    levels = first.levels and (settings.thermal_range or first.levels)
    return replace(first, shape=(height, width), levels=levels)
