"""Packets out of a container, in order or by number. Failed reads are told apart from bad data."""

import errno
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import av
import numpy as np

from fgbg_dask.urls import public_url
from fgbg_dask.video.index import Table
from fgbg_dask.video.sources import open_source

_SEEK_BY_BYTE = {"mpegts", "mpeg", "h264", "hevc", "m4v", "mpegvideo", "mjpeg"}
_READ_ON_BYTES = 1 << 16  # Closer than this, reading on is cheaper than seeking.


class NoVideoError(Exception):
    """The file holds no video that can be opened. The message says why."""


class _WatchedFile:
    """Remembers a failed read, which FFmpeg would pass off as the end of the file or as damage."""

    def __init__(self, url: str, size: int) -> None:
        self.name = posixpath.basename(public_url(url)).encode(errors="replace").decode()
        self._url, self._size, self._position = url, size, 0
        self._failure: Exception | None = None
        self._file = open_source(url)

    def read(self, count: int) -> bytes:
        # Stopping at the listed size keeps the index true to a file that grows meanwhile.
        count = min(count, self._size - self._position)
        if count <= 0 or self._failure:
            return b""
        try:
            self._file.seek(self._position)
            if not (data := self._file.read(count)):
                raise OSError("it has become shorter since it was listed")
        except Exception as error:  # Each fsspec back end has errors of its own.
            self._failure = error
            return b""
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            return -errno.EINVAL
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def check(self) -> None:
        if self._failure:
            message = f"reading {public_url(self._url)} failed: {public_url(str(self._failure))}"
            raise OSError(message)

    def release(self) -> None:
        self._file.close()


class Container:
    """An open file and its video stream."""

    def __init__(self, url: str, size: int) -> None:
        self._file, self.size = _WatchedFile(url, size), size
        try:
            self.head = self._file.read(8)
            self._file.seek(0)
            self.av = self._open()
        except BaseException:
            self._file.release()
            raise
        cover = av.stream.Disposition.attached_pic
        streams = [stream for stream in self.av.streams.video if not stream.disposition & cover]
        if not streams or streams[0].codec_context is None or self.av.format.name == "tty":
            self.close()
            raise NoVideoError("its video codec is not known" if streams else "it has no video")
        self.stream = streams[0]
        self.format = self.av.format.name.partition(",")[0]

    def _open(self) -> av.container.InputContainer:
        try:
            # With no protocol allowed, a playlist cannot make FFmpeg open other files or hosts.
            options = {"protocol_whitelist": "none"}
            return av.open(self._file, "r", container_options=options, metadata_errors="replace")
        except av.FFmpegError:
            raise NoVideoError("it is not a video, or its header or index is lost") from None
        finally:
            self._file.check()

    def packets(self, *, every_stream: bool = False) -> Iterator[av.Packet]:
        """From the current position up to the end, or to data that the demuxer cannot pass."""
        # PyAV raises IndexError at the end of a file in which a new stream has appeared.
        with suppress(av.FFmpegError, IndexError):
            for packet in self.av.demux() if every_stream else self.av.demux(self.stream):
                self._file.check()
                if packet.size:
                    yield packet
        self._file.check()

    def close(self) -> None:
        self.av.close()
        self._file.release()


class PacketSource:
    """Packets by their number in the index. `packets` is the part of it that starts at `first`."""

    def __init__(self, url: str, size: int, packets: Table, first: int) -> None:
        self._url, self._size, self._table, self._first = url, size, packets, first
        self._next: int
        self._seekable = True
        self._open()

    def get(self, number: int) -> av.Packet:
        """Packet `number` of the part. Seeking is never trusted: the index has to confirm it."""
        sizes = self._table["size"]
        ahead = number - self._next
        if ahead == 0 or (ahead > 0 and (not self._seekable or self._near(number))):
            packet = self._skip_to(number)
        else:
            packet = self._seek(number)
        if packet is None or packet.size != sizes[number]:
            self._seekable = False
            self.close()
            self._open()
            packet = self._skip_to(number)
        if packet is None or packet.size != sizes[number]:
            raise OSError(f"{public_url(self._url)} has changed since it was indexed")
        self._next = number + 1
        return packet

    def close(self) -> None:
        self.container.close()

    def _open(self) -> None:
        try:
            self.container = Container(self._url, self._size)
        except NoVideoError:
            raise OSError(f"{public_url(self._url)} has changed since it was indexed") from None
        self._stream, self._next = self.container.packets(), -self._first

    def _near(self, number: int) -> bool:
        return self._next >= 0 and self._table["size"][self._next : number].sum() < _READ_ON_BYTES

    def _skip_to(self, number: int) -> av.Packet | None:
        return next(islice(self._stream, number - self._next, None), None)

    def _seek(self, number: int) -> av.Packet | None:
        anchor = landmark(self._table, number)
        position, _, stamp, *_ = self._table[anchor].item()
        container = self.container
        second = round(1 / (container.stream.time_base or 1))
        for back in (0, 1, 30):
            with suppress(av.FFmpegError, OverflowError):
                if container.format in _SEEK_BY_BYTE:
                    offset = max(0, position - back * _READ_ON_BYTES)
                    container.av.seek(offset, unsupported_byte_offset=True)
                else:
                    container.av.seek(stamp - back * second, stream=container.stream)
                self._stream, self._next = container.packets(), anchor + 1
                reached = (packet for packet in self._stream if (packet.pos or 0) >= position)
                packet = next(reached, None)
                if packet and (packet.pos, packet.size) == (position, self._table["size"][anchor]):
                    return packet if anchor == number else self._skip_to(number)
        return None


def landmark(packets: Table, number: int) -> int:
    """The last packet up to `number` whose place in the file is known."""
    if packets["position"][number] >= 0:
        return number
    return int(np.flatnonzero(packets["position"][:number] >= 0).max(initial=0))
