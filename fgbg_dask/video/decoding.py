"""Decode any frame of one file, with the same pixels and verdict wherever decoding started.

A frame is intact if its packets, from its entry up to its own, decode without complaint. What
comes later in the file has no say, so a verdict never needs correcting.
"""

from dataclasses import dataclass
from typing import Self

import av
import numpy as np

from fgbg_dask.frames import Indices
from fgbg_dask.video.demuxing import PacketSource, landmark
from fgbg_dask.video.index import LOST, MOST_PIXELS, FileIndex, Table
from fgbg_dask.video.sources import Source

_LONGEST_DELAY = 40  # Packets by which a decoder can hold a frame back.


@dataclass(frozen=True)
class Track:
    """The part of a file's index that some frames need. Packets count from `first`."""

    source: Source
    packets: Table
    first: int
    orientation: tuple[bool, int, int]
    strict: bool

    @classmethod
    def of(cls, source: Source, index: FileIndex, wanted: Indices) -> Self:
        """For the frames in the packets `wanted`."""
        packets, first = index.packets, 0
        if len(packets):
            first = landmark(packets, int(packets["entry"][wanted].min()))
            packets = packets[first : wanted.max() + 2].copy()
            packets["entry"] -= first
        return cls(source, packets, first, index.orientation, index.strict)


def prepare(codec: av.VideoCodecContext, *, strict: bool) -> None:
    codec.thread_count = 1
    codec.copy_opaque = True
    codec.options = {"max_pixels": str(MOST_PIXELS)}
    if strict:
        codec.options["err_detect"] = "crccheck+explode"


class Decoder:
    """Gives the frames of a track, fastest when they are asked for in the order shown."""

    def __init__(self, track: Track) -> None:
        self.track = track
        entries = track.packets["entry"]
        self._entry, self._frame = entries.tolist(), track.packets["frame"].tolist()
        # A run of decoding ends before a broken packet, and where nothing later looks back.
        looks_back = np.where(entries < 0, len(entries), entries)
        reach = np.minimum.accumulate(looks_back[::-1])[::-1]
        closed = (reach >= np.arange(len(entries))) & (entries >= 0)
        self._ends_run = [*(closed | track.packets["broken"]).tolist(), True]
        self._source: PacketSource | None = None
        self._codec: av.VideoCodecContext
        # The run: packets `start` to `next` were fed to a decoder that was new if `fresh`, and
        # can take more if `running`. Their frames are `awaited`, `held` or among the `faults`.
        self._start = self._next = 0
        self._running = self._fresh = False
        self._awaited: set[int] = set()
        self._held: dict[int, av.VideoFrame] = {}
        self._faults: set[int] = set()

    def frame(self, packet: int, until: int | None = None) -> av.VideoFrame | None:
        """The frame in `packet`, or None if damaged. Packets after `until` will not be wanted."""
        entry, last = self._entry[packet], self._completed_by(packet)
        if self._start == entry and self._spoils(entry, last):
            return None
        if not self._reaches(packet, entry):
            self._restart(entry)
        self._advance(packet, last, len(self._entry) - 1 if until is None else until)
        spoiled, alone = self._spoils(entry, last), self._fresh and self._start == entry
        if (spoiled and not alone) or (not spoiled and self._owes(entry, last)):
            # Packets before its entry or after its own may be to blame, so try without those.
            self.close()
            self._restart(entry)
            self._advance(packet, last, packet)
            if self._owes(entry, last):
                self._faults.add(packet)
        return None if self._spoils(entry, last) else self._held.pop(packet)

    def close(self) -> None:
        if self._source:
            self._source.close()
        self._source, self._running = None, False
        self._held.clear()

    def _completed_by(self, packet: int) -> int:
        """An interlaced frame can have its second field in a packet of its own."""
        return packet + (not self._ends_run[packet + 1] and self._frame[packet + 1] == LOST)

    def _spoils(self, entry: int, last: int) -> bool:
        """Whether a flaw was found in what decoding from `entry` to `last` has to get right."""
        return any(fault <= last and self._entry[fault] >= entry for fault in self._faults)

    def _owes(self, entry: int, last: int) -> bool:
        """Whether a frame of that stretch has yet to come out."""
        return any(packet <= last and self._entry[packet] >= entry for packet in self._awaited)

    def _reaches(self, packet: int, entry: int) -> bool:
        """Whether the present run leads to `packet`, past nothing needless or harmful."""
        if not self._start <= entry < self._next or (self._faults and entry > self._start):
            return False
        coming = packet >= self._next or packet in self._awaited
        return packet in self._held or (self._running and coming)

    def _restart(self, entry: int) -> None:
        if self._faults:
            self.close()  # Damage can leave state in a decoder that flushing does not clear.
        self._fresh = self._source is None
        if self._source is None:
            track = self.track
            self._source = PacketSource(
                track.source.url, track.source.size, track.packets, track.first
            )
            self._codec = self._source.container.stream.codec_context
            prepare(self._codec, strict=track.strict)
        self._codec.flush_buffers()
        self._start = self._next = entry
        self._running = True
        self._awaited, self._held, self._faults = set(), {}, set()

    def _advance(self, packet: int, last: int, until: int) -> None:
        """Decode until all frames up to `last` are out: a flaw shows only on its own frame."""
        entry, shown = self._entry[packet], self._frame[packet]
        stop = min(self._completed_by(until), last + _LONGEST_DELAY)
        self._held = {n: frame for n, frame in self._held.items() if self._frame[n] >= shown}
        while self._running and (self._next <= last or self._owes(entry, last)):
            if self._spoils(entry, last):
                return
            if self._next > stop or (self._next > last and self._ends_run[self._next]):
                self._running = False
                frames = self._decode(None)
            else:
                frames = self._feed()
            for frame in frames:
                if (number := frame.opaque) in self._awaited:
                    self._awaited.remove(number)
                    if frame.is_corrupt:
                        self._faults.add(number)
                    elif self._frame[number] >= shown:
                        self._held[number] = frame

    def _feed(self) -> list[av.VideoFrame]:
        assert self._source
        number = self._next
        packet = self._source.get(number)
        packet.opaque = number
        self._next += 1
        if self._frame[number] != LOST and self._entry[number] >= self._start:
            self._awaited.add(number)
        return self._decode(packet)

    def _decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return self._codec.decode(packet)
        except av.FFmpegError:
            # Pictures that look back beyond the start of the run are expected to fail.
            if packet is not None and packet.opaque in self._awaited:
                self._faults.add(packet.opaque)
            return []
