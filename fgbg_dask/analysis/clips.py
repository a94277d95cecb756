"""Video from a result: a clip for each event, and the footage with its masks drawn on it.

Frames are decoded as the run decoded them, so a clip starts on the right frame in any container,
and runs on across the joins between files.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from fgbg_dask.analysis import drawing, results, sound
from fgbg_dask.analysis.events import align_events
from fgbg_dask.analysis.footage import Footage, MissingSourceError
from fgbg_dask.analysis.outputs import PathName, check_suffix, claim, event_paths, whole_file
from fgbg_dask.analysis.results import Result
from fgbg_dask.errors import SettingsError
from fgbg_dask.frames import Bytes, Indices, Seconds
from fgbg_dask.schema import Status
from fgbg_dask.store.archive import Moment, time_span
from fgbg_dask.video.encoding import ffmpeg_path, run_ffmpeg, write_video
from fgbg_dask.video.sources import OUTPUT_MARK

LONGEST_PAD_SECONDS = 3600
_LONGEST_FRAME_SECONDS = 1.0  # a slower time-lapse plays faster than life
_FASTEST_RATE = 120
# MP4 keeps the first of these before its tables of frames, and AVI the second.
_MARKED = ("-metadata:s:v", f"handler_name={OUTPUT_MARK}", "-metadata:s:v", f"title={OUTPUT_MARK}")


def save_clips(
    result: Result,
    events: pd.DataFrame,
    folder: PathName,
    *,
    pad_seconds: float = 2.0,
    overlay: bool = False,
    sources: Sequence[PathName] = (),
    overwrite: bool = False,
    on_missing: Callable[[str], None] | None = None,
    progress: bool = False,
) -> list[Path]:
    """Write an MP4 file of each of `events`, and give the files' paths.

    `sources` is where the footage has moved. A missing file raises, unless `on_missing` is there
    to be told, and then its events are passed over.
    """
    if not 0 <= pad_seconds <= LONGEST_PAD_SECONDS:
        raise SettingsError(f"the padding must be from 0 to {LONGEST_PAD_SECONDS} seconds.")
    result, events = align_events(result, events)
    footage = Footage(result, sources)
    paths = event_paths(events, folder, ".mp4")
    claim(paths, overwrite=overwrite, footage=results.file_sizes(footage.result))
    written = []
    rows = zip(events["start_frame"], events["end_frame"], paths, strict=True)
    for first, last, path in _shown(rows, len(paths), "clip", progress):
        try:
            _write(footage, _padded(footage, first, last, pad_seconds), path, overlay)
            written.append(path)
        except MissingSourceError as error:
            if not on_missing:
                raise
            on_missing(str(error))
    return written


def save_overlay(
    result: Result,
    path: PathName,
    *,
    start: Moment = None,
    end: Moment = None,
    sources: Sequence[PathName] = (),
    overwrite: bool = False,
    progress: bool = False,
) -> None:
    """Write the footage from `start` to `end` with its masks drawn on it, and its gaps cut out."""
    footage = Footage(results.as_result(result, start, end), sources)
    check_suffix(Path(path), ".mp4", ".mkv", ".mov", ".avi")
    claim([Path(path)], overwrite=overwrite, footage=results.file_sizes(footage.result))
    _write(footage, time_span(footage.result, start, end), Path(path), True, progress)


def _padded(footage: Footage, first: int, last: int, seconds: float) -> slice:
    """The frames of an event, and those around it whose footage is still there."""
    result, pad = footage.result, np.timedelta64(round(seconds * 1e6), "us")
    times = result["time"].values
    frames = np.arange(
        times.searchsorted(times[first] - pad), times.searchsorted(times[last] + pad, "right")
    )
    files = results.values_at(result["source"], frames)
    usable = np.isin(files, [file for file in np.unique(files) if footage.has(file)])
    if not results.has_clock(result):
        recordings = results.values_at(result["recording"], frames)
        usable &= recordings == recordings[first - frames[0]]
    start = frames[~usable & (frames < first)].max(initial=frames[0] - 1) + 1
    return slice(start, frames[~usable & (frames > last)].min(initial=frames[-1] + 1))


def _write(
    footage: Footage, span: slice, path: Path, overlay: bool, progress: bool = False
) -> None:
    part = footage.result[["source", "source_seconds", "duration", "status"]]
    part = part.isel(time=span).compute()
    files, seconds = part["source"].values, part["source_seconds"].values
    urls = {file: footage.url(file) for file in np.unique(files)}
    shown = np.minimum(part["duration"].values.astype(float), _LONGEST_FRAME_SECONDS)
    clock = np.append(0, np.cumsum(shown))
    rows, skipped, rate = _ticks(clock, results.stride(footage.result))
    frames = _frames(footage, rows + span.start, skipped, part["status"].values[rows], overlay)
    with whole_file(path) as partial, TemporaryDirectory(dir=partial.parent, prefix=".") as scratch:
        silent, track = Path(scratch, f"video{path.suffix}"), Path(scratch, "sound.pcm")
        write_video(silent, _shown(frames, len(rows), "frame", progress), rate, options=_MARKED)
        edges = np.flatnonzero(np.diff(files, prepend=-1, append=-1))
        places = np.rint(clock[edges] * sound.RATE).astype(int)
        samples = np.memmap(track, "<i2", "w+", shape=(places[-1] + 1, 2))
        heard = [
            sound.read_sound(urls[files[row]], float(seconds[row]), samples[a:b])
            for row, a, b in zip(edges, places, places[1:], strict=False)
        ]
        del samples
        if any(heard):
            raw = ["-f", "s16le", "-ar", str(sound.RATE), "-ac", "2", "-i", ffmpeg_path(track)]
            output = ["-c:v", "copy", "-c:a", "aac", "-movflags", "+faststart", *_MARKED]
            run_ffmpeg(["-i", ffmpeg_path(silent), *raw, *output, ffmpeg_path(partial)])
        else:
            silent.replace(partial)


def _ticks(clock: Seconds, stride: int) -> tuple[Indices, Indices, float]:
    """For each frame of a clip, its row and how many source frames past it. And the clip's rate.

    `clock` is the time in the clip at which each row starts, and last the clip's length.
    """
    lengths = np.diff(clock)
    # The rate is that of the quickest stretch, averaged so that jitter repeats no frames.
    short = np.quantile(lengths, 0.1, method="lower")
    usual = lengths[(lengths > short / 1.5) & (lengths < short * 1.5)].mean()
    rate = min(stride / usual, _FASTEST_RATE)
    ticks = (np.arange(max(round(clock[-1] * rate), 1)) + 0.5) / rate
    rows = (clock.searchsorted(ticks, "right") - 1).clip(max=len(lengths) - 1)
    share = ((ticks - clock[rows]) / lengths[rows]).clip(max=0.999)
    return rows, (share * stride).astype(np.int64), round(float(rate), 3)


def _frames(
    footage: Footage, frames: Indices, skipped: Indices, status: Indices, overlay: bool
) -> Iterator[Bytes]:
    shape = results.source_shape(footage.result)
    masks = results.each_mask(footage.result, frames)
    for picture, code in zip(footage.pictures(frames, shape, skipped), status, strict=True):
        mask = next(masks) if overlay else None
        plain = mask is None or (code == Status.ANALYSED and not mask.any())
        if plain and picture is not None:
            yield picture
            continue
        image = drawing.as_image(picture, shape)
        if mask is not None and code == Status.ANALYSED:
            drawing.tint(image, mask)
        elif mask is not None:
            drawing.write(image, (8, 6), f"not analysed: {results.status_text(code)}", drawing.BOX)
        yield np.asarray(image)


def _shown(items: Iterable[Any], total: int, unit: str, progress: bool) -> Iterable[Any]:
    """`items`, with a progress bar if that is wanted and there is a terminal."""
    return tqdm(items, total=total, unit=unit, leave=False, disable=None if progress else True)
