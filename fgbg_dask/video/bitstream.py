"""What a packet's bytes tell without decoding them: damage, and how the picture is predicted."""

import re
from collections.abc import Iterator
from enum import IntFlag

# Video coded with start codes cannot hold a run of zeros, except as padding before the next one.
_ZEROS = bytes(16)
_AFTER_ZEROS = re.compile(rb"[^\0]")
_START_CODE = b"\0\0\1"


class Sign(IntFlag):
    MALFORMED = 1
    """The damage is in this packet."""
    HEADLESS = 2
    """The start is gone, so the damage may have begun in the packet before."""
    PREDICTED = 4
    """Needs earlier pictures. A key frame like this refreshes the picture gradually."""
    REORDERED = 8
    """May be shown before a picture that is decoded earlier."""


class Inspector:
    """Reads the signs in the packets of one stream."""

    def __init__(self, codec: str, extradata: bytes) -> None:
        self._codec = codec
        place = {"h264": 4, "hevc": 21}.get(codec, len(extradata))
        prefixed = len(extradata) > place and extradata[0] == 1
        self._length_bytes = (extradata[place] & 3) + 1 if prefixed else 0

    def __call__(self, packet: memoryview) -> int:
        if self._codec in ("h264", "hevc"):
            return self._slices(bytes(packet))
        if self._codec in ("mpeg4", "mpeg2video", "mpeg1video"):
            return Sign.MALFORMED if _has_hole(bytes(packet), 0, len(packet)) else 0
        if self._codec == "mjpeg":
            return 0 if bytes(packet).rfind(b"\xff\xd9", len(packet) // 2) > 0 else Sign.MALFORMED
        return 0

    def _slices(self, data: bytes) -> int:
        signs, end = None, 0
        for start, end in self._units(data):
            if end > len(data):
                return Sign.HEADLESS
            if end - start < 2:
                continue
            if self._codec == "h264" and data[start] & 31 in (1, 5):
                kind = _H264_KINDS[data[start + 1]]
            elif self._codec == "hevc" and data[start] >> 1 < 32:
                kind = 0 if data[start] >> 1 >= 16 else Sign.PREDICTED.value
            else:
                continue
            if _has_hole(data, start, end):
                return Sign.MALFORMED
            signs = kind if signs is None else signs
        return (
            Sign.HEADLESS if signs is None and (not end or data.startswith(_ZEROS)) else signs or 0
        )

    def _units(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Where each NAL unit starts and ends."""
        if self._length_bytes:
            end = 0
            while (start := end + self._length_bytes) < len(data):
                if not (length := int.from_bytes(data[end:start])):
                    return
                yield start, (end := start + length)
        else:
            found = data.find(_START_CODE)
            while found >= 0:
                start, found = found + 3, data.find(_START_CODE, found + 3)
                yield start, found if found >= 0 else len(data)


def _has_hole(data: bytes, start: int, end: int) -> bool:
    zeros = data.find(_ZEROS, start, end)
    after = _AFTER_ZEROS.search(data, zeros, end) if zeros >= 0 else None
    return after is not None and after[0] != b"\1"


def _h264_kind(byte: int) -> int:
    """From the first byte of a picture's first slice: a 1, then its type in Exp-Golomb code."""
    bits = f"{byte:08b}"
    if bits.startswith(("1011", "10001000")):
        return 0
    both = Sign.PREDICTED | Sign.REORDERED
    return int(both if bits.startswith(("1010", "100111")) else Sign.PREDICTED)


_H264_KINDS = [_h264_kind(byte) for byte in range(256)]
