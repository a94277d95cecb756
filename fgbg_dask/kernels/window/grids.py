"""Coarse pictures of whole frames."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.lanes import cast, fill, fold_sum, load, load_inside, store, where

Picture = NDArray[np.float32]
Cells = NDArray[np.uint32]

CELLS = 6000
DETAIL_PIXELS = 4
PROBE_SPACING = 3  # cells: the probe is the middle one of each square of this side
LANES, FEW = 64, 8  # summed at a time, down and along
PLACES = np.arange(FEW, dtype=np.int16)


@dataclass(frozen=True)
class Grid:
    """Square cells of an even `step`. Their number hardly depends on the frame's size."""

    step: int

    @classmethod
    def of(cls, shape: tuple[int, int]) -> Self:
        return cls(2 * max(1, round(math.sqrt(math.prod(shape) / CELLS) / 2)))

    def thumbnails(self, frames: Frames) -> Picture:
        """(time, channel, row, column): the mean of each cell."""
        return _means(frames, self.step, self.step)

    def probes(self, frames: Frames) -> Picture:
        """The cells on which light is measured."""
        return _means(frames, self.step * PROBE_SPACING, self.step)

    def details(self, luma: Bytes) -> Picture:
        """The middle of each cell: large enough to average out noise, too small to blur leaves."""
        return _means(Frames(luma), self.step, min(self.step, DETAIL_PIXELS))

    def probe_cells(self, pixels: slice) -> Cells:
        """The probe of each 2x2 quad along one side of a tile."""
        return self.cells(pixels) // PROBE_SPACING

    def cells(self, pixels: slice) -> Cells:
        """The cell of each 2x2 quad along one side of a tile."""
        return (np.arange(pixels.start, pixels.stop, 2) // self.step).astype(np.uint32)


def probes_of(thumbnails: Picture) -> Picture:
    """The cells of `thumbnails` that `Grid.probes` gives."""
    for axis in (-2, -1):
        places = np.arange(0, thumbnails.shape[axis], PROBE_SPACING) + PROBE_SPACING // 2
        thumbnails = thumbnails.take(places, axis, mode="clip")
    return thumbnails


def _means(frames: Frames, step: int, box: int) -> Picture:
    chroma = frames.chroma_planes
    cells = [-(-size // step) for size in frames.shape]
    out = np.empty((len(frames), 1 + chroma.shape[1], *cells), np.float32)
    _box_means(frames.luma[:, None], step, box, out, 0)
    _box_means(chroma, step // 2, box // 2, out, 1)
    return out


@kernel
def _box_means(planes: Bytes, step: int, box: int, out: Picture, first_channel: int) -> None:
    sums = np.empty(planes.shape[3] + LANES, np.uint16)
    for time, channel in np.ndindex(planes.shape[:2]):
        _plane_means(planes[time, channel], step, box, sums, out[time, first_channel + channel])


@inner
def _plane_means(plane: Bytes, step: int, box: int, sums: NDArray[np.uint16], out: Picture) -> None:
    height, width = plane.shape
    tall, wide = min(box, height), min(box, width)
    for row in range(len(out)):
        top = min(row * step + (step - box) // 2, height - tall)
        for x in range(0, width, LANES):
            down = fill(np.uint16(0), LANES)
            for y in range(top, top + tall):
                down += cast(load_inside(plane, (y, x), LANES), np.uint16)
            store(sums, x, down)
        for column in range(out.shape[1]):
            left, total = min(column * step + (step - box) // 2, width - wide), 0
            for x in range(0, wide, FEW):
                along = where(load(PLACES, 0, FEW) < wide - x, load(sums, left + x, FEW), 0)
                total += fold_sum(cast(along, np.int32), 1)[0]
            out[row, column] = total * (1 / (tall * wide))
