"""One demux pass over a video: its packets, their times, and damage that shows undecoded."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import av
import numpy as np

from fgbg_dask.frames import Flags, Indices, Seconds
from fgbg_dask.video.bitstream import Inspector, Sign
from fgbg_dask.video.demuxing import Container, NoVideoError
from fgbg_dask.video.index import PACKET, Table
from fgbg_dask.video.timing import continuous, usual_step

_AVI_CHUNK_HEADER = 8
_MATROSKA_FRAMING = 100  # More bytes than block and cluster headers put between two packets.
_TIMED_AS_A_WHOLE = ("matroska", "flv")  # The header gives the length of the longest stream.
_TS_PACKET_SIZES = (188, 192, 204)


@dataclass
class Scan:
    """Arrays have one element per packet, in decode order."""

    packets: Table
    seconds: Seconds
    key: Flags
    shown: Flags
    signs: Indices
    step: float
    ordered: bool
    """Whether `seconds` are known to give the order in which frames are shown."""
    promised_seconds: float
    """Where the header says the video ends, if that is after its last packet, or else 0."""
    truncated: bool
    complete: bool
    """Whether every frame still has its packet."""
    created: str | None


def scan(container: Container) -> Scan:
    stream, form = container.stream, container.format
    tick = float(stream.time_base or 1)
    # Read before demuxing, which adds to them.
    listed = sum(entry.size > 0 for entry in stream.index_entries)
    avi_index = {e.pos: e.timestamp for e in stream.index_entries} if form == "avi" else {}
    columns, end_seconds = _demux(container)
    position, length, pts, dts, key, discard, corrupt, signs, skipped = columns
    key, corrupt, signs = key > 0, corrupt > 0, signs.astype(np.int64)
    missing_before = np.zeros(len(key), bool)
    if form == "avi":
        dts, missing_before = _avi_stamps(position, dts, avi_index)
    stamps = dts if form == "avi" or np.isnan(pts).all() else pts
    rate = stream.guessed_rate or stream.average_rate or 25
    step = usual_step(stamps * tick, float(1 / rate))
    seconds = continuous(stamps * tick, key, step)
    if form == "matroska":  # The demuxer passes over what it cannot parse, and says nothing.
        leap = np.diff(np.maximum.accumulate(seconds), prepend=seconds[0]) > 1.5 * step
        missing_before = leap & _unless_habit(skipped > _MATROSKA_FRAMING, key)

    promised = _promised_seconds(container, listed - len(key), seconds.max(), end_seconds, step)
    cut = bool(corrupt[-1]) or (
        form == "mpegts" and all(container.size % n for n in _TS_PACKET_SIZES)
    )
    corrupt[-1] = False
    if form == "mpegts":  # Its parser puts the flag one packet early.
        corrupt = np.roll(corrupt, 1) & ~_before_join(stamps * tick, key, step)
    malformed = _unless_habit(signs & Sign.MALFORMED > 0, key)
    headless = _unless_habit(signs & Sign.HEADLESS > 0, key) | corrupt
    headless[-1] &= not cut

    packets = np.zeros(len(key), PACKET)
    packets["position"] = np.where(np.diff(position, prepend=-1) == 0, -1, position)
    packets["size"] = length
    seek_by = np.where(np.isnan(dts) | (form in ("matroska", "mov")), stamps, dts)
    packets["stamp"] = np.nan_to_num(seek_by).clip(-(2**62), 2**62)
    packets["broken"] = malformed | headless | (missing_before & ~key)
    packets["broken"][:-1] |= (headless | missing_before)[1:]
    packets["broken"][-1] |= cut
    return Scan(
        packets,
        seconds,
        key,
        discard == 0,
        signs,
        step,
        ordered=stamps is pts and not np.isnan(pts).any() and bool((np.diff(seconds) < 0).any()),
        promised_seconds=promised,
        truncated=cut or promised > 0,
        complete=form == "mov" and not promised,
        created=_created(container.av.metadata | stream.metadata),
    )


def _demux(container: Container) -> tuple[Seconds, float]:
    """A row of facts per column of packets (NaN if absent), and when the longest stream ends."""
    codec = container.stream.codec_context
    inspect = Inspector(codec.name, codec.extradata or b"")
    rows, last_of_stream, reached, skipped = [], {}, None, 0
    for packet in container.packets(every_stream=container.format in _TIMED_AS_A_WHOLE):
        position = -1 if packet.pos is None else packet.pos
        skipped = max(skipped, position - (reached or position))
        reached = max(position, reached or 0) + packet.size
        last_of_stream[packet.stream_index] = packet
        if packet.stream_index == container.stream.index:
            flags = packet.is_keyframe, packet.is_discard, packet.is_corrupt
            signs = inspect(bytes(packet))
            rows.append((position, packet.size, packet.pts, packet.dts, *flags, signs, skipped))
            skipped = 0
    if not rows:
        raise NoVideoError("it holds no frames")
    return np.array(rows, float).T, max(map(_end_seconds, last_of_stream.values()))


def _end_seconds(packet: av.Packet) -> float:
    return float(((packet.pts or 0) + (packet.duration or 0)) * (packet.time_base or 0))


def _avi_stamps(position: Seconds, dts: Seconds, index: dict[int, int]) -> tuple[Seconds, Flags]:
    """The demuxer counts the chunks it finds, so only the file's index shows where one is gone."""
    chunks = position.astype(np.int64) - _AVI_CHUNK_HEADER
    listed = np.array([index.get(chunk) for chunk in chunks.tolist()], float)
    if np.isfinite(listed).mean() < 0.5:
        return dts, np.zeros(len(dts), bool)
    behind = np.fmax.accumulate(np.r_[0, listed - dts])
    gone = np.diff(np.searchsorted(sorted(index), chunks), prepend=-1) > 1
    return dts + behind[1:], gone & (np.diff(behind) > 0)


def _promised_seconds(
    container: Container, unread: int, last_frame: float, last_of_any: float, step: float
) -> float:
    stream = container.stream
    tick = float(stream.time_base or 1)
    if container.format == "mov" and unread > 0:
        return max(
            ((stream.start_time or 0) + (stream.duration or 0)) * tick, last_frame + 2 * step
        )
    if container.format == "avi":
        # Dropped frames are empty chunks, which are counted but give no packet.
        riff_bytes = int.from_bytes(container.head[4:8], "little") + _AVI_CHUNK_HEADER
        short = unread > 0 or riff_bytes > container.size or stream.duration != stream.frames
        return (
            stream.frames * tick if short and stream.frames * tick > last_frame + 1.5 * step else 0
        )
    if container.format in _TIMED_AS_A_WHOLE:
        promised = (container.av.duration or 0) / av.time_base
        if promised > max(last_frame + step, last_of_any) + max(0.5, 2 * step):
            return promised
    return 0


def _before_join(seconds: Seconds, key: Flags, step: float) -> Flags:
    """Where two streams were joined the demuxer sees a loss, though no time is missing."""
    leap = seconds[1:] - np.fmax.accumulate(seconds)[:-1]
    return np.r_[key[1:] & (leap < 1.5 * step), False]


def _unless_habit(sign: Flags, key: Flags) -> Flags:
    """Some cameras break a rule in every group of pictures. Their decoder has to judge alone."""
    groups = np.logical_or.reduceat(sign, np.union1d(0, np.flatnonzero(key)))
    habit = groups.mean() > 0.9 and (len(groups) >= 4 or sign.mean() > 0.5)
    return sign & (not habit)


def _created(metadata: dict[str, str]) -> str | None:
    tags = {name.lower(): value for name, value in metadata.items()}
    for name in ("com.apple.quicktime.creationdate", "creation_time"):
        with suppress(KeyError, ValueError):
            created = datetime.fromisoformat(tags[name].strip())
            if 1990 <= created.year <= 2200:  # Clocks that were never set give 1904 or 1970.
                return created.isoformat()
    return None
