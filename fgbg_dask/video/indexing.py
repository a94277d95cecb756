"""Index one file: which packet gives which frame, when it is shown, and what is lost."""

from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, islice

import av
import numpy as np

from fgbg_dask.frames import Flags, Indices, Seconds
from fgbg_dask.video.bitstream import Sign
from fgbg_dask.video.decoding import Decoder, Track, prepare
from fgbg_dask.video.demuxing import Container, NoVideoError
from fgbg_dask.video.index import LOST, MOST_PIXELS, NANOS, TOO_LARGE, FileIndex, spoiled
from fgbg_dask.video.pixels import geometry_of, orientation_of, working_format
from fgbg_dask.video.scanning import Scan, scan
from fgbg_dask.video.sources import Source
from fgbg_dask.video.timing import REORDERED, frame_table, with_lost_frames

_TRIAL_PACKETS = 24
_PLACEHOLDER_BYTES = 10  # An MPEG-4 packet this small holds no picture.
_PROBES = 8


def index_file(source: Source) -> FileIndex:
    """Bad content gives an index with a `problem`. A failed read raises OSError: try again."""
    if not source.size:
        return FileIndex(problem="it is empty")
    if source.is_image:
        from fgbg_dask.video.images import index_image

        return index_image(source)
    try:
        return _index_video(source)
    except NoVideoError as error:
        return FileIndex(problem=str(error))


def _index_video(source: Source) -> FileIndex:
    with closing(Container(source.url, source.size)) as container:
        found = scan(container)
        codec = container.stream.codec_context
        if codec.width * codec.height > MOST_PIXELS:
            raise NoVideoError(TOO_LARGE)
        # H.264 flags the frames it had to conceal, and would be too strict about cameras' metadata.
        strict = codec.name != "h264"
        survey_packets = _survey_length(found, codec)
    place = found.seconds
    found.packets["entry"] = _entries(found, place)
    if survey_packets and (surveyed := _survey(source, found, survey_packets, strict)) is not None:
        place = surveyed
        found.packets["entry"] = _entries(found, place)
    index = _tabulate(found, place)
    # A camera that bends the standard fails on every key frame, which damage does not.
    for attempt in (strict, False) if strict and found.key.sum() >= 3 else (strict,):
        index = replace(index, strict=attempt)
        with closing(_key_frames(source, index)) as frames:
            if first := next(frames, None):
                deep = working_format(first.format.name) == "gray16le"
                orientation = orientation_of(first)
                geometry = geometry_of([first, *(frames if deep else ())], orientation)
                return replace(index, geometry=geometry, orientation=orientation)
    raise NoVideoError("none of its frames can be decoded")


def _gradual(found: Scan) -> Flags:
    return found.key & (found.signs & Sign.PREDICTED > 0)


def _entries(found: Scan, place: Seconds) -> Indices:
    """The key frame before each packet, or the one before that where the picture looks past it."""
    keys = np.flatnonzero(found.key)
    group = found.key.cumsum() - 1
    if not len(keys):
        return group
    own = keys[group]
    looks_past = (place < place[own]) | _gradual(found)[own]
    chosen = group - looks_past
    return np.where(chosen >= 0, keys[chosen.clip(0)], LOST)


def _survey_length(found: Scan, codec: av.VideoCodecContext) -> int:
    """How many packets to decode to learn if each gives one frame, in the order of its time."""
    everything = len(found.key)
    if _gradual(found).any():  # Flaws there do not show when decoding starts at a key frame.
        return everything
    if codec.name == "mpeg4" and (found.packets["size"] < _PLACEHOLDER_BYTES).any():
        return everything
    if codec.name == "h264":
        if not found.ordered and (found.signs & Sign.REORDERED).any():
            return everything
        return _TRIAL_PACKETS if codec.field_order > 1 else 0  # A field can be a packet.
    hides_frames = codec.name == "vp8"
    return _TRIAL_PACKETS if hides_frames or (codec.has_b_frames and not found.ordered) else 0


def _survey(source: Source, found: Scan, trial: int, strict: bool) -> Seconds | None:
    """Each packet's place in the order shown, by decoding. None if the trial shows nothing odd.

    Marks in `found` the packets that fail, and those that rightly give no frame.
    """
    count, lost = len(found.key), spoiled(found.packets)
    expected = [n for n in np.argsort(found.seconds, kind="stable").tolist() if found.shown[n]]
    order: list[int] = []
    with closing(Container(source.url, source.size)) as container:
        codec = container.stream.codec_context
        prepare(codec, strict=strict)
        for number, packet in enumerate(chain(islice(container.packets(), count), [None])):
            if number == trial < count and order and order == expected[: len(order)]:
                return None
            if packet is not None:
                packet.opaque = number
            try:
                for frame in codec.decode(packet):
                    if isinstance(frame.opaque, int):
                        order.append(frame.opaque)
                        found.packets["broken"][frame.opaque] |= frame.is_corrupt
            except av.FFmpegError:
                with suppress(IndexError):
                    picture = found.packets["size"][number] >= _PLACEHOLDER_BYTES
                    found.packets["broken"][number] |= picture and not lost[number]
    if order != sorted(order):  # Frames just before a hole cannot be told which time is theirs.
        for _ in range(REORDERED):
            found.packets["broken"][:-1] |= (found.packets["broken"] & ~found.key)[1:]
    place = np.full(count, np.nan)
    place[order] = np.arange(len(order))
    silent = np.isnan(place)
    hidden = found.shown & silent & ~spoiled(found.packets)
    found.shown &= ~hidden
    found.key &= ~hidden
    return np.where(silent, np.nan_to_num(np.fmax.accumulate(place), nan=-1) + 0.5, place)


def _tabulate(found: Scan, place: Seconds) -> FileIndex:
    packets, shown = found.packets, np.flatnonzero(found.shown)
    if not len(shown):
        raise NoVideoError("it holds no frames")
    order = shown[np.argsort(place[shown], kind="stable")]
    seconds = np.sort(found.seconds[shown])
    lost = spoiled(packets)[order]
    cheap = packets["entry"][order] == order
    frames = frame_table(np.where(lost, LOST, order), seconds, cheap & ~lost, found.step)
    if not found.complete:
        promised = found.promised_seconds and max(0, found.promised_seconds - seconds[0])
        frames = with_lost_frames(frames, found.step, promised, cut=found.truncated)
    kept = np.flatnonzero(frames["packet"] != LOST)
    packets["frame"] = LOST
    packets["frame"][frames["packet"][kept]] = kept
    problem = None
    if len(kept) < len(frames):
        cause = "it does not start with a key frame"
        if found.truncated or packets["broken"].any():
            cause = "it is truncated" if found.truncated else "it has damaged data"
        problem = f"{cause}: {len(frames) - len(kept)} of {len(frames)} frames are lost"
    step_nanos = round(found.step * NANOS)
    return FileIndex(None, frames, packets, step_nanos, created=found.created, problem=problem)


def _key_frames(source: Source, index: FileIndex) -> Generator[av.VideoFrame]:
    """The first frame that decodes, and a few more from across the file."""
    usable = index.frames["packet"] != LOST
    usable &= index.frames["key"] | (usable.cumsum() == 1)
    numbers = index.frames["packet"][usable]
    if not len(numbers):
        return
    picks = np.unique(np.linspace(0, len(numbers) - 1, _PROBES).round().astype(int))
    track = Track.of(source, index, numbers)
    with closing(Decoder(track)) as decoder:
        for number in (numbers[picks] - track.first).tolist():
            if frame := decoder.frame(number, until=number):
                yield frame
