"""Small clips with known content, and plain ways to read them back."""

import av
import numpy as np

from fgbg_dask.frames import Frames
from fgbg_dask.video.encoding import write_video
from fgbg_dask.video.reader import VideoReader

COUNT, SIDE = 50, 12
X264 = "-g 10 -sc_threshold 0 -bf 3 -b_strategy 0"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=error:pools=none:keyint=10:scenecut=0"


def scene(count=COUNT, shape=(64, 128)):
    """A noisy, tinted scene, with a white square whose left edge is at twice the frame number."""
    rng = np.random.default_rng(0)
    blocks = rng.integers(40, 140, (shape[0] // 8 + 1, shape[1] // 8 + 1, 3))
    still = blocks.repeat(8, 0).repeat(8, 1)[: shape[0], : shape[1]]
    frames = (still + rng.integers(-6, 7, (count, *shape, 1))).astype(np.uint8)
    for number, frame in enumerate(frames):
        frame[8 : 8 + SIDE, 2 * number : 2 * number + SIDE] = 255
    return frames


def make(path, options="", frames=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = scene() if frames is None else frames
    write_video(path, frames, 25, options=["-threads", "1", *options.split()])
    return path


def numbers_shown(luma):
    """Which frame of `scene` each one is."""
    return [round(int(np.argmax(frame[8 + SIDE // 2] > 190)) / 2) for frame in luma]


def fetch(timeline, rows=None, method="read", reader=None):
    rows = np.arange(len(timeline)) if rows is None else np.asarray(rows)
    out = Frames.empty(len(rows), timeline.geometry.shape, colour=timeline.geometry.colour)
    if reader:
        return out, getattr(reader, method)(rows, out)
    with VideoReader(timeline) as reader:
        return out, getattr(reader, method)(rows, out)


def plain_luma(path):
    """From a sequential decode that knows nothing of our index."""
    with av.open(str(path)) as container:
        frames = container.decode(video=0)
        return np.stack([frame.to_ndarray()[: frame.height] for frame in frames])


def packet_spans(path):
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]
