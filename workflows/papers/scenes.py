"""Grey footage for the experiments, and a sheet of panels to show it on."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy import ndimage

from fgbg_dask import InputError
from fgbg_dask.analysis.street import street_frames
from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.video.reader import VideoReader, open_timeline

FEWEST_FRAMES = 100  # the papers' model needs 80 to warm up


def read_grey(clip: Path, most: int) -> Bytes:
    """The luma of a video or of a folder of pictures."""
    timeline = open_timeline([clip])
    frames = Frames.empty(min(len(timeline), most), timeline.geometry.shape, colour=False)
    with VideoReader(timeline) as reader:
        intact = reader.read(np.arange(len(frames)), frames)
    if intact.sum() < FEWEST_FRAMES:
        raise InputError(
            f"{clip} has {intact.sum()} usable frames, and {FEWEST_FRAMES} are needed."
        )
    return frames.luma[intact]


def drawn_street(most: int) -> Bytes:
    return np.stack([Image.fromarray(rgb).convert("L") for rgb in islice(street_frames(), most)])


def drawn_foliage(count: int, shape: tuple[int, int] = (240, 320)) -> Bytes:
    """A fine texture that sways in gusts, most at the top, under sensor noise."""
    random, (y, x) = np.random.default_rng(0), np.indices(shape)
    leaves = 110 + 130 * ndimage.gaussian_filter(random.normal(size=shape), 1.5)
    wind = ndimage.gaussian_filter(random.normal(size=(2, count, 6, 8)), (0, 3, 0, 0))
    frames = np.empty((count, *shape), np.uint8)
    for time, frame in enumerate(frames):
        gust = [ndimage.zoom(each[time], np.divide(shape, (6, 8)), order=1) for each in wind]
        moved = ndimage.map_coordinates(
            leaves, [y, x] + 3 * (1 - y / shape[0]) * gust, order=1, mode="mirror"
        )
        frame[:] = np.rint(moved + random.normal(0, 1.5, shape)).clip(0, 255)
    return frames


def sheet(rows: Sequence[Sequence[tuple[str, Any]]], inches: float = 3.4) -> Figure:
    """Rows of titled panels: grey levels, labels (foreground is white) or densities."""
    height, width = np.shape(rows[0][0][1])
    size = inches * len(rows[0]), (inches * height / width + 0.3) * len(rows)
    figure = Figure(figsize=size, dpi=110, layout="constrained")
    for axes, row in zip(
        figure.subplots(len(rows), len(rows[0]), squeeze=False), rows, strict=True
    ):
        for ax, (title, panel) in zip(axes, row, strict=True):
            pixels = np.asarray(panel)
            top = {"u": 255, "b": 1, "f": 0.16}[pixels.dtype.kind]
            ax.imshow(pixels, "magma" if pixels.dtype.kind == "f" else "gray", vmin=0, vmax=top)
            ax.set_title(title, fontsize=10)
            ax.set_axis_off()
    return figure
