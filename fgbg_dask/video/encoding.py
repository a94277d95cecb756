"""Write video with the FFmpeg program that imageio-ffmpeg brings."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
from imageio_ffmpeg import get_ffmpeg_exe

from fgbg_dask.errors import FgbgError
from fgbg_dask.frames import Bytes


def ffmpeg_path(path: str | os.PathLike[str]) -> str:
    """`path` in a form that FFmpeg cannot take for an option or a protocol."""
    return f"file:{Path(path).absolute()}"


def run_ffmpeg(arguments: Sequence[str], feed: Iterable[bytes | memoryview] = ()) -> None:
    """Run FFmpeg, which may overwrite its output, with `feed` as its standard input."""
    command = [get_ffmpeg_exe(), "-nostdin", "-v", "error", "-y", *arguments]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)
        assert process.stdin
        try:
            with suppress(BrokenPipeError), process.stdin:  # Its log says why it stopped reading.
                process.stdin.writelines(feed)
            process.wait()
        finally:
            process.kill()
            process.wait()
        if process.returncode:
            log.seek(0)
            message = log.read().decode(errors="replace").strip()[-600:]
            raise FgbgError(f"ffmpeg could not write {arguments[-1]}: {message}")


def write_video(
    path: str | os.PathLike[str],
    frames: Iterable[Bytes],
    fps: float,
    *,
    crf: int = 20,
    options: Sequence[str] = (),
) -> int:
    """Encode grey (y, x) or RGB (y, x, 3) frames as H.264, and return how many there were.

    Players need even sizes, so an odd one repeats its last row or column. `options` are further
    output arguments for FFmpeg, and win over the defaults.
    """
    frames = iter(frames)
    if (first := next(frames, None)) is None:
        raise FgbgError(f"there are no frames to write to {path}.")
    padding = [(0, size % 2) for size in first.shape[:2]] + [(0, 0)] * (first.ndim - 2)
    height, width = (size + size % 2 for size in first.shape[:2])
    count = 0

    def feed() -> Iterator[memoryview]:
        nonlocal count
        for frame in chain([first], frames):
            if frame.shape != first.shape or frame.dtype != np.uint8:
                raise ValueError(f"frame {count} is not uint8 of shape {first.shape}")
            count += 1
            even = frame if frame.shape[:2] == (height, width) else np.pad(frame, padding, "edge")
            yield np.ascontiguousarray(even).data

    form = "gray" if first.ndim == 2 else "rgb24"
    raw = f"-f rawvideo -pix_fmt {form} -s {width}x{height} -r {fps} -i pipe:0"
    coded = f"-c:v libx264 -preset veryfast -crf {crf} -pix_fmt yuv420p -colorspace smpte170m"
    if Path(path).suffix.lower() in (".mp4", ".mov"):
        coded += " -movflags +faststart"
    run_ffmpeg([*raw.split(), *coded.split(), *options, ffmpeg_path(path)], feed())
    return count
