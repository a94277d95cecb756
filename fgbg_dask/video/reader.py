"""Pixels for the rows of a timeline, across files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from typing import Self

import av
import numpy as np

from fgbg_dask.frames import NEUTRAL, Flags, Frames, Indices
from fgbg_dask.settings import Reading
from fgbg_dask.video.decoding import Decoder, Track
from fgbg_dask.video.index import LOST
from fgbg_dask.video.indexing import index_file
from fgbg_dask.video.pixels import Converter, upright_shape
from fgbg_dask.video.sources import find_sources
from fgbg_dask.video.timeline import Timeline, build_timeline


def open_timeline(
    inputs: Sequence[str | os.PathLike[str]], settings: Reading | None = None
) -> Timeline:
    """Find, index and lay out `inputs` in this process."""
    sources = find_sources(inputs)
    return build_timeline(sources, list(map(index_file, sources)), settings or Reading())


class Cursor:
    """A place in the footage: the decoder of one track at a time."""

    def __init__(self) -> None:
        self._decoder: Decoder | None = None

    def frame(self, track: Track, packet: int, until: int | None = None) -> av.VideoFrame | None:
        if self._decoder is None or self._decoder.track is not track:
            if track.source.is_image:
                from fgbg_dask.video.images import decode_image

                return decode_image(track.source)
            self.close()
            self._decoder = Decoder(track)
        try:
            return self._decoder.frame(packet, until)
        except OSError:
            self.close()  # So that a retry starts afresh.
            raise

    def close(self) -> None:
        if self._decoder:
            self._decoder.close()
        self._decoder = None


class VideoReader:
    """A `FrameReader` for rows `start` to `stop`. Until first used it is small and can be pickled.

    Damaged frames come back black. A failed read raises OSError, and can be tried again.
    """

    def __init__(self, timeline: Timeline, start: int = 0, stop: int | None = None) -> None:
        self.geometry, self._start = timeline.geometry, start
        self._source, numbers = timeline.source[start:stop], timeline.source_frame[start:stop]
        self._packet = np.full(len(numbers), LOST, np.int32)
        self._tracks: dict[int, Track] = {}
        edges = np.flatnonzero(np.diff(self._source, prepend=-1, append=-1)).tolist()
        for low, high in pairwise(edges):
            file = int(self._source[low])
            index = timeline.indexes[file]
            packets = index.frames["packet"][numbers[low:high]]
            if (usable := ~timeline.lost[start:stop][low:high]).any():
                track = self._tracks[file] = Track.of(
                    timeline.sources[file], index, packets[usable]
                )
                self._packet[low:high][usable] = packets[usable] - track.first
        self._rescaled = np.zeros(len(numbers), bool)
        self._reading, self._sampling = Cursor(), Cursor()
        self._converter: Converter | None = None

    def read(self, indices: Indices, out: Frames) -> Flags:
        rows = self._rows(indices)
        return self._fill(self._reading, rows, [None] * len(rows), out)

    def sample(self, indices: Indices, out: Frames) -> Flags:
        rows = self._rows(indices)
        try:
            return self._fill(self._sampling, rows, list(self._last_wanted(rows)), out)
        finally:
            self._sampling.close()

    def rescaled(self, indices: Indices) -> Flags:
        """Which of these frames, once read, had another size than the timeline's."""
        return self._rescaled[self._rows(indices)]

    def close(self) -> None:
        self._reading.close()
        self._converter = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _rows(self, indices: Indices) -> list[int]:
        rows = (np.asarray(indices) - self._start).tolist()
        if rows and not 0 <= min(rows) <= max(rows) < len(self._packet):
            raise IndexError(f"frames {indices} are not all within this reader's rows")
        return rows

    def _last_wanted(self, rows: list[int]) -> Iterator[int]:
        """For each row, the last packet wanted of those that start from the same entry."""

        def entry(row: int) -> tuple[int, int]:
            file, packet = int(self._source[row]), self._packet[row]
            if packet == LOST or self._tracks[file].source.is_image:
                return file, LOST
            return file, self._tracks[file].packets["entry"][packet]

        for _, group in groupby(rows, entry):
            packets = self._packet[list(group)]
            yield from [int(packets.max())] * len(packets)

    def _fill(
        self, cursor: Cursor, rows: list[int], until: Sequence[int | None], out: Frames
    ) -> Flags:
        self._converter = self._converter or Converter(self.geometry.shape, self.geometry.levels)
        intact = np.zeros(len(rows), bool)
        for at, row in enumerate(rows):
            if (packet := int(self._packet[row])) != LOST:
                track = self._tracks[int(self._source[row])]
                if frame := cursor.frame(track, packet, until[at]):
                    with suppress(av.FFmpegError):  # A damaged header can ask for the impossible.
                        self._converter.planes(frame, track.orientation, out, at)
                        shape = upright_shape(frame, track.orientation)
                        intact[at], self._rescaled[row] = True, shape != self.geometry.source_shape
                        continue
            out.luma[at] = 0
            if out.chroma is not None:
                out.chroma[at] = NEUTRAL
        return intact
