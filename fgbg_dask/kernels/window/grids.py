"""Coarse pictures of whole frames."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.kernels.compile import kernel

Picture = NDArray[np.float32]
Cells = NDArray[np.uint32]

CELLS = 6000
DETAIL_PIXELS = 4
PROBE_SPACING = 3  # cells: the probe is the middle one of each square of this side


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
    count, channels, height, width = planes.shape
    sums = np.empty(width, np.uint16)
    for time in range(count):
        for channel in range(channels):
            for row in range(out.shape[2]):
                top = max(min(row * step + (step - box) // 2, height - box), 0)
                bottom = min(top + box, height)
                sums[:] = 0
                for y in range(top, bottom):
                    line = planes[time, channel, y]
                    for x in range(width):
                        sums[x] += line[x]
                share = 1 / ((bottom - top) * min(box, width))
                for column in range(out.shape[3]):
                    left = max(min(column * step + (step - box) // 2, width - box), 0)
                    total = 0
                    for place in range(np.uint64(left), np.uint64(min(left + box, width))):
                        total += sums[place]
                    out[time, first_channel + channel, row, column] = total * share
