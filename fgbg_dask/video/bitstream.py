"""What a packet's bytes tell without decoding them: damage, and how the picture is predicted."""

import re
from collections.abc import Iterator
from enum import IntFlag

# Video coded with start codes cannot hold a run of zeros, except as padding before the next one.
_ZEROS = bytes(16)
_NOT_ZERO = re.compile(rb"[^\0]")
_START_CODE = b"\0\0\1"
_JPEG_SCAN, _END_OF_JPEG = b"\xff\xda", b"\xff\xd9"
# Types of NAL unit.
_SLICE_KINDS = {"h264": (1, 5), "hevc": range(32)}
_H264_SPS, _HEVC_FIRST_KEY = 7, 16


class Sign(IntFlag):
    MALFORMED = 1
    """The damage is in this packet."""
    HEADLESS = 2
    """Something is gone before its picture, so the damage may have begun a packet earlier."""
    PREDICTED = 4
    """Needs earlier pictures. A key frame like this refreshes the picture gradually."""
    REORDERED = 8
    """May be shown before a picture that is decoded earlier."""


# By slice_type modulo 5: P, B, I, SP, SI.
_H264_SIGNS = (Sign.PREDICTED, Sign.PREDICTED | Sign.REORDERED, 0, Sign.PREDICTED, 0)


class Inspector:
    """Reads the signs in the packets of one stream, in order."""

    def __init__(self, codec: str, extradata: bytes) -> None:
        self._codec = codec
        self._length_bytes = self._counter_bits = 0
        self._counter: int | None = None
        place = {"h264": 4, "hevc": 21}.get(codec, len(extradata))
        if len(extradata) > place and extradata[0] == 1:  # NAL units carry lengths, as in MP4.
            self._length_bytes = (extradata[place] & 3) + 1
            if codec == "h264":
                self._counter_bits = _counter_bits(extradata[9:])

    def __call__(self, data: bytes) -> int:
        if self._codec in _SLICE_KINDS:
            return self._picture(data)
        if self._codec in ("mpeg4", "mpeg2video", "mpeg1video"):
            return Sign.MALFORMED if _has_hole(data, 0, len(data)) else 0
        if self._codec == "mjpeg":
            return 0 if data.rfind(_END_OF_JPEG) > data.rfind(_JPEG_SCAN) else Sign.MALFORMED
        return 0

    def _picture(self, data: bytes) -> int:
        signs, end = None, 0
        for start, end in self._units(data):
            if end > len(data):
                return Sign.HEADLESS
            if end - start < 2:
                continue
            h264 = self._codec == "h264"
            kind = data[start] & 31 if h264 else data[start] >> 1
            if h264 and kind == _H264_SPS:
                self._counter_bits = _counter_bits(data[start + 1 : end])
            if kind not in _SLICE_KINDS[self._codec]:
                continue
            if _has_hole(data, start, end):
                return Sign.MALFORMED
            if signs is None and h264:
                signs = self._h264_slice(data[start : start + 10])
            elif signs is None:
                signs = Sign.PREDICTED if kind < _HEVC_FIRST_KEY else 0
        if signs is None:
            return Sign.HEADLESS if not end or data.startswith(_ZEROS) else 0
        return signs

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

    def _h264_slice(self, unit: bytes) -> int:
        """A jump in frame_num (7.4.3) means that a reference was dropped. FFmpeg hides that."""
        bits = _Bits(unit[1:])
        _, slice_type, _ = bits.golomb(), bits.golomb(), bits.golomb()
        signs, counter = _H264_SIGNS[slice_type % 5], bits.take(self._counter_bits)
        modulus = 1 << self._counter_bits
        if signs and self._counter is not None and (counter - self._counter) % modulus > 1:
            signs |= Sign.HEADLESS
            self._counter = None
        if unit[0] >> 5:  # Only references count.
            self._counter = counter
        return signs


class _Bits:
    """The start of an H.264 header, bit by bit. Past its end all bits are 0."""

    def __init__(self, data: bytes) -> None:
        data = data.replace(b"\0\0\3", b"\0\0")
        self._value, self._left = int.from_bytes(data), 8 * len(data)

    def take(self, count: int) -> int:
        self._left = max(0, self._left - count)
        taken, self._value = divmod(self._value, 1 << self._left)
        return taken

    def golomb(self) -> int:
        zeros = self._left - self._value.bit_length()
        return self.take(2 * zeros + 1) - 1


def _counter_bits(sequence_parameters: bytes) -> int:
    """The width of frame_num (7.3.2.1.1), or 0 if it lies behind rare options."""
    bits = _Bits(sequence_parameters[:16])
    profile, _, _ = bits.take(8), bits.take(16), bits.golomb()
    if profile not in (66, 77, 88):
        separate_planes = bits.golomb() == 3 and bits.take(1)
        _, _, _, scaling_lists = bits.golomb(), bits.golomb(), bits.take(1), bits.take(1)
        if separate_planes or scaling_lists:
            return 0
    width = bits.golomb() + 4
    return width if 4 <= width <= 16 else 0


def _has_hole(data: bytes, start: int, end: int) -> bool:
    zeros = data.find(_ZEROS, start, end)
    after = _NOT_ZERO.search(data, zeros, end) if zeros >= 0 else None
    return after is not None and after[0] != b"\1"
