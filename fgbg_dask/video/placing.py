"""Put files in order, and find when each claims to start."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from fgbg_dask.errors import InputError
from fgbg_dask.settings import Reading
from fgbg_dask.video.clock import read_name
from fgbg_dask.video.index import NANOS, FileIndex
from fgbg_dask.video.sources import Source, name_order

JOIN_NANOS = 5 * NANOS // 2
"""Files that overlap or lie apart by no more than this are contiguous."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CAMERA = re.compile(r"(?<![a-z])(?:camera|cam|channel|ch)[-_ ]?0*(\d{1,3})(?!\d)", re.I)
_ONE_CAMERA = "Give each camera a folder and a store of its own."


@dataclass(eq=False)
class Placed:
    """A file and its claim. Without a `start` (nanoseconds of UTC) it follows the one before."""

    source: Source
    index: FileIndex
    length: int
    clock: str = "none"
    start: int | None = None
    label: str = ""
    pace: float = 1.0
    """Below 1 if the file's own timing has to be squeezed."""
    second_start: int | None = None
    """The other reading of a local time that occurs twice."""

    def claim(self, clock: str, time: datetime, zone: ZoneInfo) -> None:
        first, second = (_nanos(time.replace(fold=fold), zone) for fold in (0, 1))
        self.clock, self.start = clock, first
        self.second_start = second if second > first else None


def place(
    sources: Sequence[Source], indexes: Sequence[FileIndex], settings: Reading
) -> tuple[list[Placed], dict[str, str]]:
    """The files in time order, and why any others have no place among them."""
    files = [
        Placed(source, index, _length(index, settings.fps))
        for source, index in zip(sources, indexes, strict=True)
    ]
    files.sort(key=lambda file: name_order(file.source.name))
    _refuse_two_series(files)
    zone = ZoneInfo(settings.timezone)
    if settings.start:
        for file in files:
            file.clock = "previous"
        files[0].claim("start", settings.start, zone)
        return files, {}
    if not (_claim_names(files, settings, zone) or _claim_metadata(files, settings, zone)):
        _refuse_two_folders(files)
        return files, {}
    skipped = {
        file.source.name: file.index.problem
        or "unlike the other files, it has no time in its name or metadata"
        for file in files
        if file.start is None
    }
    timed = [file for file in files if file.start is not None]
    _settle_repeated_hours(timed, zone)
    timed.sort(key=lambda file: file.start or 0)
    videos = [file for file in timed if not file.source.is_image]
    _chain_parts(videos)
    _resolve_overlap([file for file in videos if file.index.readable and file.start is not None])
    return timed, skipped


def _nanos(time: datetime, zone: ZoneInfo) -> int:
    return (time.replace(tzinfo=time.tzinfo or zone) - _EPOCH) // timedelta(microseconds=1) * 1000


def _wording(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _length(index: FileIndex, fps: float | None) -> int:
    if fps:
        return round(len(index) * NANOS / fps)
    return int(index.frames["nanos"][-1]) + index.step_nanos


def _claim_names(files: list[Placed], settings: Reading, zone: ZoneInfo) -> bool:
    if settings.clock not in ("auto", "name"):
        return False
    pattern = settings.name_pattern
    times = [read_name(file.source.name, file.source.url, pattern) for file in files]
    share = sum(time is not None for time in times) / len(files)
    if pattern or settings.clock == "name":
        if not share:
            how = f"the pattern {pattern!r}" if pattern else "any known spelling"
            raise InputError(
                f"no file's name has a time in {how} (the first is {files[0].source.name}). "
                "Give a --name-pattern that fits."
            )
    # Among many numbered pictures, some numbers look like times by chance.
    elif share < (0.9 if files[0].source.is_image else 0.5):
        return False
    for file, found in zip(files, times, strict=True):
        if found:
            file.claim("name", found.time, zone)
            file.label = found.label
        else:
            _claim_created(file, zone)
    return True


def _claim_metadata(files: list[Placed], settings: Reading, zone: ZoneInfo) -> bool:
    dated = [bool(file.index.created) for file in files if file.index.readable]
    if settings.clock == "container" and not any(dated):
        raise InputError(
            f"{files[0].source.name} has no time in its metadata. Give --start, or another --clock."
        )
    if settings.clock == "container" or (
        settings.clock == "auto" and all(dated) and not files[0].source.is_image
    ):
        for file in files:
            _claim_created(file, zone)
        for before, file in pairwise(files):
            if not file.index.readable and before.start is not None:
                file.clock, file.start = "previous", before.start + before.length
        return True
    return False


def _claim_created(file: Placed, zone: ZoneInfo) -> None:
    if file.index.created:
        file.claim("container", datetime.fromisoformat(file.index.created), zone)
        camera = _CAMERA.search(file.source.name)
        file.label = _wording(file.source.name) + (camera[1] if camera else "")


def _chain_parts(files: list[Placed]) -> None:
    """Parts of one recording can all carry its start, in their folder's name or their metadata."""
    for before, file in reversed(list(pairwise(files))):
        shared = file.clock == "container" or not file.label
        if shared and (file.start, file.label) == (before.start, before.label):
            file.clock, file.start = "previous", None


def _settle_repeated_hours(files: list[Placed], zone: ZoneInfo) -> None:
    """When clocks go back, decide for each file of that hour which time round it was recorded."""
    for file in files:
        if file.second_start and file.start and file.index.created:
            created = _nanos(datetime.fromisoformat(file.index.created), zone)
            if abs(created - file.second_start) < abs(created - file.start) < 2 * 3600 * NANOS:
                file.start, file.second_start = file.second_start, None
    while undecided := [file for file in files if file.second_start]:
        night = undecided[0].start or 0
        near = [file for file in files if abs((file.start or 0) - night) < 6 * 3600 * NANOS]
        while any(file.second_start for file in near):
            for start, file in _best_chain(near):
                file.start, file.second_start = start, None


def _best_chain(files: list[Placed]) -> list[tuple[int, Placed]]:
    """The longest series of contiguous files that decides some, and overlaps the fewest decided."""
    readings = [(start, f) for f in files for start in (f.start, f.second_start) if start]
    taken = sorted((f.start or 0, f.length) for f in files if not f.second_start)

    def free(start: int, file: Placed) -> bool:
        overlap = min(JOIN_NANOS, file.length // 2)
        at = bisect_left(taken, (start + file.length - overlap,))
        return not file.second_start or not at or sum(taken[at - 1]) <= start + overlap

    readings = [(s, f) for s, f in readings if free(s, f) or s == f.second_start]
    readings.sort(key=lambda reading: reading[0])
    starts = [start for start, _ in readings]
    chains, visited = [], set()
    for head in range(len(readings)):
        chain: dict[Placed, int] = {}
        at: int | None = head
        while at is not None and at not in visited:
            visited.add(at)
            start, file = readings[at]
            chain[file], end = start, start + file.length
            window = bisect_left(starts, end - JOIN_NANOS), bisect_left(starts, end + JOIN_NANOS)
            following = [n for n in range(*window) if n > at and readings[n][1] not in chain]
            at = min(following, key=lambda n: abs(starts[n] - end), default=None)
        if any(file.second_start for file in chain):
            chains.append([(start, file) for file, start in chain.items()])
    return max(chains, key=len)


def _refuse_two_series(files: list[Placed]) -> None:
    """Names such as cam1 and cam2 are cameras, not a counter, if a number comes more than once."""
    named = [(m[1], file.source.name) for file in files if (m := _CAMERA.search(file.source.name))]
    cameras = dict(reversed(named))
    if 1 < len(cameras) < len(named):
        one, other, *_ = sorted(cameras.values())
        raise InputError(f"{one} and {other} seem to come from two cameras. {_ONE_CAMERA}")


def _refuse_two_folders(files: list[Placed]) -> None:
    """Without times, pictures in folders such as input and groundtruth are no one sequence."""
    folders = {posixpath.dirname(file.source.name) for file in files if file.source.is_image}
    if len({_wording(folder) for folder in folders}) > 1:
        listed = ", ".join(f"{folder or '.'}/" for folder in sorted(folders)[:4])
        raise InputError(
            f"there are pictures in several folders ({listed}) and no times in their names. "
            "Name the folder that holds the frames."
        )


def _resolve_overlap(files: list[Placed]) -> None:
    """Refuse two cameras, and keep one file's wrong length from pushing all later ones back."""
    for before, file in pairwise(files):
        room, shorter = (file.start or 0) - (before.start or 0), min(before.length, file.length)
        outlasts = room >= NANOS and before.length > room + file.length + 2 * JOIN_NANOS
        if outlasts and (before.index.problem or _wording(before.label) == _wording(file.label)):
            before.pace, before.length = room / before.length, room
        overlap = min(before.length - room, shorter)
        normal = max(NANOS, min(JOIN_NANOS, 0.9 * shorter), min(30 * NANOS, shorter / 2))
        if overlap > normal and (file.label != before.label or file.clock == "container"):
            raise InputError(
                f"{before.source.name} and {file.source.name} cover the same "
                f"{overlap / NANOS:.0f} s by the time in their "
                f"{'names' if file.clock == 'name' else 'metadata'}, so they seem to come from "
                f"two cameras. {_ONE_CAMERA} If they are one camera's and those times are wrong, "
                "give --start or --clock none."
            )
