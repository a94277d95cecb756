"""Time `--preset paper` beside OpenCV's MOG2 on grey frames: one core each, decoding excluded.

    python benchmarks/preset_speed.py VIDEO... [--height 720] [--frames 576]

Both are timed by CPU time after the preset's warm-up, which labels nothing and so would flatter it.
"""

import time
from pathlib import Path

import click
import cv2
import numpy as np

from fgbg_dask import Settings
from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.graph.arrays import ArrayReader
from fgbg_dask.graph.blocks import Block
from fgbg_dask.graph.detector import Detector
from fgbg_dask.video.reader import VideoReader, open_timeline

PRESET = Settings(preset="paper")
REPEATS = 3


def grey_frames(video: Path, height: int, most: int) -> Bytes:
    timeline = open_timeline([video])
    shape = timeline.geometry.shape
    frames = Frames.empty(min(len(timeline), most), shape, colour=False)
    with VideoReader(timeline) as reader:
        reader.read(np.arange(len(frames)), frames)
    size = round(shape[1] * height / shape[0]), height
    return np.stack([cv2.resize(frame, size) for frame in frames.luma])


def preset_seconds(frames: Bytes) -> float:
    detector, reader = Detector(PRESET, frames.shape[1:], colour=False), ArrayReader(frames)
    block, out = Block(0, len(frames), 0, (0,)), detector.allocate(1)
    for index in range(len(frames)):
        if index == PRESET.history:
            began = time.process_time()
        detector.run(reader, block, index, index + 1, out)
    return time.process_time() - began


def mog2_seconds(frames: Bytes) -> float:
    subtractor = cv2.createBackgroundSubtractorMOG2(detectShadows=False)
    for index, frame in enumerate(frames):
        if index == PRESET.history:
            began = time.process_time()
        subtractor.apply(frame)
    return time.process_time() - began


@click.command(help=__doc__)
@click.argument("videos", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--height", default=720, help="The frames are scaled to this.")
@click.option("--frames", "most", default=576, help="The most to take from each video.")
def main(videos: tuple[Path, ...], height: int, most: int) -> None:
    cv2.setNumThreads(1)
    click.echo("| Clip | Size | Preset, ns a pixel | MOG2 | Times as fast |\n|---|---|---|---|---|")
    for video in videos:
        frames = grey_frames(video, height, most)
        if not (pixels := frames[PRESET.history :].size):
            raise click.ClickException(f"{video} ends within the preset's warm-up.")
        seconds = [(preset_seconds(frames), mog2_seconds(frames)) for _ in range(REPEATS)]
        ours, theirs = np.min(seconds, axis=0) * 1e9 / pixels
        size = f"{frames.shape[2]}x{height}"
        click.echo(f"| {video.name} | {size} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} |")


if __name__ == "__main__":
    main()
