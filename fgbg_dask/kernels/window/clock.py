"""Find a burnt-in clock, whose digits change in place and are part of the background."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.kernels.squares import grow

MARGIN = 0.25  # of the height, at the top and at the bottom: where cameras print
TALLEST = 0.1  # of the height: the largest digits
LINE = 16  # digit heights: how far a date and time reach on either side of the seconds
INKS = 6


class Clock(NamedTuple):
    """A line of text, and the colours that its pixels may take."""

    rows: slice
    columns: slice
    inks: Bytes
    """(INKS, channel), from the darkest to the brightest."""


def find_clocks(samples: Frames) -> list[Clock]:
    """The lines around small patches that keep switching between white or black and one other."""
    height, width = samples.shape
    step = max(1, height // 270)
    margin = int(MARGIN * height)
    clocks = []
    for top in (0, height - margin) if margin else ():
        band = np.ascontiguousarray(samples.luma[:, top : top + margin : step, ::step])
        low, high = band.min(axis=0), band.max(axis=0)
        slack = (high - low) // 6
        bright, dark = band >= high - slack, band <= low + slack
        rarer = np.minimum(bright.sum(axis=0, dtype=np.uint8), dark.sum(axis=0, dtype=np.uint8))
        ticking = (
            (high - low >= 60)
            & ((high >= 200) | (low <= 30))
            & ((bright | dark).sum(axis=0, dtype=np.uint8) >= 0.9 * len(band))
            & ((bright[1:] != bright[:-1]).sum(axis=0, dtype=np.uint8) >= 3)
            & (rarer >= len(band) / 6)
        )
        parts, _ = ndimage.label(grow(ticking, 2))
        for rows, columns in ndimage.find_objects(parts):
            tall, wide = (step * (side.stop - side.start) for side in (rows, columns))
            digits = np.count_nonzero(ticking[rows, columns]) >= 8 and wide <= 4 * tall
            if digits and 7 * step <= tall <= TALLEST * height + 4 * step:
                y, x = top + step * rows.start, step * columns.start
                line = slice(max(y - tall // 4, 0), min(y + tall + tall // 4, height))
                reach = slice(max(x - LINE * tall, 0), min(x + wide + LINE * tall, width))
                inks = _inks(
                    samples, slice(y, min(y + tall, height)), slice(x, min(x + wide, width))
                )
                clocks.append(Clock(line, reach, inks))
    return clocks


def _inks(samples: Frames, rows: slice, columns: slice) -> Bytes:
    y, x = np.mgrid[rows, columns]
    middle = len(samples) // 2
    luma = samples.luma[middle, y, x].ravel().astype(int)
    wanted = np.linspace(*np.percentile(luma, [3, 97]), INKS)
    picks = np.abs(luma - wanted[:, None]).argmin(axis=1)
    chroma = samples.chroma_planes[middle][:, y.flat[picks] // 2, x.flat[picks] // 2]
    return np.column_stack([luma[picks], chroma.T]).astype(np.uint8)
