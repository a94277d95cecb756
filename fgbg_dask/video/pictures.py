"""Single frames for people to look at, and pictures that stand in for a frame."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import lru_cache

import av
import numpy as np

from fgbg_dask.errors import InputError
from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.video.decoding import Track
from fgbg_dask.video.index import LOST, FileIndex, Geometry
from fgbg_dask.video.indexing import index_file
from fgbg_dask.video.pixels import Converter, as_video
from fgbg_dask.video.reader import Cursor
from fgbg_dask.video.sources import Source, find_sources
from fgbg_dask.video.timeline import unreadable

_cached_index = lru_cache(maxsize=8)(index_file)


def read_rgb(
    url: str | os.PathLike[str],
    source_frames: Iterable[int],
    shape: tuple[int, int] | None = None,
    *,
    levels: tuple[int, int] | None = None,
) -> Iterator[Bytes | None]:
    """Frames of one file as upright (y, x, 3), scaled to `shape`. A damaged frame is None."""
    source, index, geometry = _open(url)
    converter = Converter(shape or geometry.shape, levels or geometry.levels)
    for frame in _frames(source, index, source_frames):
        yield None if frame is None else converter.rgb(frame, index.orientation)


def count_frames(url: str | os.PathLike[str]) -> int:
    """How many frames one file has."""
    return len(_open(url)[1])


def load_picture(url: str | os.PathLike[str], geometry: Geometry) -> Frames:
    """A picture, or a video's first frame, as one frame of footage with this `geometry`."""
    source, index, own = _open(url)
    (height, width), (own_height, own_width) = geometry.source_shape, own.shape
    if abs(own_width * height / (own_height * width) - 1) > 0.02:
        raise InputError(
            f"{source.name} is {own_width}x{own_height}, which is not the shape of the "
            f"footage ({width}x{height}). Use a picture of the whole frame."
        )
    [frame] = _frames(source, index, [0])
    if frame is None:
        raise InputError(f"{source.name} is damaged.")
    out = Frames.empty(1, geometry.shape, colour=geometry.colour)
    converter = Converter(geometry.shape, geometry.levels or own.levels)
    converter.planes(as_video(frame, geometry), index.orientation, out, 0)
    return out


def _open(url: str | os.PathLike[str]) -> tuple[Source, FileIndex, Geometry]:
    source, *others = find_sources([url])
    if others:
        raise InputError(f"{source.name} is one of several files there. Name a single file.")
    index = _cached_index(source)
    if index.geometry is None:
        raise unreadable([source], [index])
    return source, index, index.geometry


def _frames(
    source: Source, index: FileIndex, numbers: Iterable[int]
) -> Iterator[av.VideoFrame | None]:
    rows = np.fromiter(numbers, np.int64)
    for number in rows[(rows < 0) | (rows >= len(index))]:
        raise InputError(f"{source.name} has {len(index)} frames, and no frame {number}.")
    packets = index.frames["packet"][rows]
    if (packets == LOST).all():
        yield from [None] * len(packets)
        return
    track = Track.of(source, index, packets[packets != LOST])
    with closing(Cursor()) as cursor:
        for packet in packets.tolist():
            yield None if packet == LOST else cursor.frame(track, packet - track.first)
