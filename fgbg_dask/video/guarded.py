"""Index a file that crashes or hangs the decoder, by decoding it where that does no harm."""

import faulthandler
import io
import pickle
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np

from fgbg_dask.video.decoding import Track
from fgbg_dask.video.index import LOST, FileIndex, spoiled
from fgbg_dask.video.indexing import index_file
from fgbg_dask.video.reader import Cursor
from fgbg_dask.video.sources import Source

_CHILD = (sys.executable, "-m", __name__)
_PATIENCE_SECONDS = 120
_INDEX_BYTES_PER_SECOND = 1e5
_MOST_CRASHES = 20


def index_guarded(source: Source) -> FileIndex:
    """Like `index_file`, but frames on which the decoder dies are marked as lost."""
    index, frame = None, 0
    for _ in range(_MOST_CRASHES):
        task = pickle.dumps((source, index, frame))
        child = subprocess.run(_CHILD, input=task, capture_output=True, check=False)
        if not child.stdout:
            raise OSError(f"no decoder could be started: {child.stderr.decode(errors='replace')}")
        messages = io.BytesIO(child.stdout)
        with suppress(EOFError):
            while True:
                if isinstance(message := pickle.load(messages), OSError):
                    raise message
                if isinstance(message, FileIndex):
                    index = message
                else:
                    frame = message
        if index is not None and child.returncode == 0:
            return index
        if index is None or source.is_image:
            break
        index = _without_group(index, frame)
        if (index.frames["packet"] == LOST).all():
            break
    return FileIndex(problem="it crashes the decoder")


def _without_group(index: FileIndex, frame: int) -> FileIndex:
    """Lose all that is decoded from the same entry as `frame`, since the decoder reads ahead."""
    packets, frames = index.packets.copy(), index.frames.copy()
    packets["broken"] |= packets["entry"] == packets["entry"][frames["packet"][frame]]
    gone = spoiled(packets) & (packets["frame"] != LOST)
    frames["packet"][packets["frame"][gone]] = LOST
    packets["frame"][gone] = LOST
    return replace(index, packets=packets, frames=frames, problem="part of it crashes the decoder")


def _tell(message: object, extra_seconds: float = 0) -> None:
    """Report to the parent, and end this process if the next report takes too long."""
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.buffer.flush()
    faulthandler.dump_traceback_later(_PATIENCE_SECONDS + extra_seconds, exit=True)


def work() -> None:
    """The child's part: index if need be, then announce each frame before decoding it."""
    source, index, start = pickle.load(sys.stdin.buffer)
    _tell(start, source.size / _INDEX_BYTES_PER_SECOND)
    try:
        if index is None:
            _tell(index := index_file(source))
        if index.readable:
            packets = index.frames["packet"]
            track = Track.of(source, index, packets[packets != LOST])
            with closing(Cursor()) as cursor:
                for frame in (start + np.flatnonzero(packets[start:] != LOST)).tolist():
                    _tell(frame)
                    cursor.frame(track, int(packets[frame]) - track.first)
    except OSError as error:
        _tell(error)


if __name__ == "__main__":
    work()
