"""Index a file that crashes or hangs the decoder, by decoding it where that does no harm."""

import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from fgbg_dask.video.decoding import Track
from fgbg_dask.video.index import LOST, FileIndex, spoiled
from fgbg_dask.video.indexing import index_file
from fgbg_dask.video.reader import Cursor
from fgbg_dask.video.sources import Source

_PATIENCE_SECONDS = 120
_INDEX_BYTES_PER_SECOND = 1e5
_MOST_CRASHES = 20


class _CrashError(Exception):
    """The child process died or fell silent."""


def index_guarded(source: Source) -> FileIndex:
    """Like `index_file`, but frames on which the decoder dies are marked as lost."""
    try:
        [index] = _in_child(_index, source, patience=source.size / _INDEX_BYTES_PER_SECOND)
    except _CrashError:
        return FileIndex(problem="it crashes the decoder")
    reached, crashes = 0, 0
    while index.readable:
        try:
            for number in _in_child(_decode, source, index, reached):
                reached = number
            break
        except _CrashError:
            crashes += 1
            if source.is_image or crashes > _MOST_CRASHES:
                return FileIndex(problem="it crashes the decoder")
            index = _without_group(index, reached)
            if (index.frames["packet"] == LOST).all():
                return FileIndex(problem="it crashes the decoder")
    return index


def _without_group(index: FileIndex, frame: int) -> FileIndex:
    """Lose all that is decoded from the same entry as `frame`: the decoder reads ahead."""
    packets, frames = index.packets.copy(), index.frames.copy()
    packets["broken"] |= packets["entry"] == packets["entry"][frames["packet"][frame]]
    gone = spoiled(packets)
    lost = packets["frame"][gone & (packets["frame"] != LOST)]
    frames["packet"][lost], packets["frame"][gone] = LOST, LOST
    return replace(index, packets=packets, frames=frames, problem="part of it crashes the decoder")


def _index(source: Source) -> Iterator[FileIndex]:
    yield index_file(source)


def _decode(source: Source, index: FileIndex, start: int) -> Iterator[int]:
    """Announce each frame from `start` on, then decode it."""
    packets = index.frames["packet"]
    track = Track.of(source, index, packets[packets != LOST])
    with closing(Cursor()) as cursor:
        for number in (start + np.flatnonzero(packets[start:] != LOST)).tolist():
            yield number
            cursor.frame(track, int(packets[number]) - track.first)


def _in_child(work: Callable[..., Iterator[Any]], *arguments: Any, patience: float = 0) -> Any:
    """What `work` yields in another process. Its exceptions are raised here."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_relay, args=(sender, work, arguments), daemon=True)
    child.start()
    sender.close()
    try:
        while receiver.poll(_PATIENCE_SECONDS + patience):
            if (message := receiver.recv()) is None:
                return
            if isinstance(message, Exception):
                raise message
            yield message
        raise _CrashError
    except EOFError:
        raise _CrashError from None
    finally:
        child.kill()
        child.join()
        receiver.close()


def _relay(sender: Connection, work: Callable[..., Iterator[Any]], arguments: Any) -> None:
    try:
        for message in work(*arguments):
            sender.send(message)
    except Exception as error:
        sender.send(error)
    sender.send(None)
