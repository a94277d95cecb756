"""Find a burnt-in clock, whose digits change in place and are part of the background."""

from typing import NamedTuple

import numpy as np

from fgbg_dask.frames import Bytes, Flags, Frames, Indices
from fgbg_dask.kernels.squares import grow

MARGIN = 0.25  # of the height, at the top and at the bottom: where cameras print
TALLEST = 0.09  # of the height: the largest digits
LINE = 16  # digit heights: how far a date and time reach on either side of the seconds
BLACK, WHITE = 40, 180  # the levels beyond which a stroke may be ink
CONTRAST = 60  # levels between a stroke and its ground
FEWEST = 4  # ticking pixels in a digit, at about 360 lines
INKS = 4


class Clock(NamedTuple):
    """A line of text, and the colours that its pixels may take."""

    rows: slice
    columns: slice
    inks: Bytes
    """(INKS, channel), from the darkest to the brightest."""


def find_clocks(samples: Frames, members: Indices) -> list[Clock]:
    """The lines of text that end in a digit which keeps changing, in samples of one lighting."""
    height, width = samples.shape
    step = max(1, height // 360)
    margin = int(MARGIN * height)
    clocks = []
    for top in (0, height - margin) if margin and len(members) >= 8 else ():
        ticking = _ticking(samples.luma[members, top : top + margin : step, ::step])
        if np.count_nonzero(ticking) < FEWEST:
            continue
        from scipy import ndimage  # slow to import, and seldom needed

        for rows, columns in ndimage.find_objects(ndimage.label(grow(ticking, 2))[0]):
            y, x = top + step * rows.start, step * columns.start
            tall, wide = (
                min(step * (rows.stop - rows.start), height - y),
                step * (columns.stop - columns.start),
            )
            if (
                np.count_nonzero(ticking[rows, columns]) >= FEWEST
                and 7 * step <= tall <= TALLEST * height + 4 * step
                and wide <= 4 * tall
                and _follows_text(samples.luma[members, y : y + tall, max(x - 3 * tall, 0) : x])
                and not _moves_around(samples.luma[members, :, x : x + wide], y, tall)
            ):
                line = slice(max(y - tall // 2, 0), min(y + tall + tall // 2, height))
                reach = slice(max(x - LINE * tall, 0), min(x + wide + LINE * tall, width))
                text = slice(y, y + tall), slice(max(x - 3 * tall, 0), min(x + wide, width))
                clocks.append(Clock(line, reach, _inks(samples[members[:1]], *text)))
    return clocks


def _ticking(luma: Bytes) -> Flags:
    """The pixels that switch back and forth between white or black and one other level."""
    low, high = luma.min(axis=0), luma.max(axis=0)
    slack = (high - low) // 5
    bright, dark = luma >= high - slack, luma <= low + slack
    lit, unlit, switches = (
        flags.view(np.uint8).sum(axis=0, dtype=np.uint8)
        for flags in (bright, dark, bright[1:] != bright[:-1])
    )
    return (
        (high - low >= CONTRAST)
        & ((high >= WHITE) | (low <= BLACK))
        & (lit + unlit >= 0.9 * len(luma))
        & (np.minimum(lit, unlit) >= len(luma) / 8)
        & (switches >= min(2, len(luma) // 20 + 1))
    )


def _follows_text(strip: Bytes) -> bool:
    """Whether several lasting strokes of white or black cross the strip to the left of a patch."""
    luma = np.sort(strip, axis=0)[len(strip) // 2].astype(np.int16)
    ink = (luma >= WHITE) | (luma <= BLACK)
    steep = (np.abs(luma[:, 2:] - luma[:, :-2]) >= CONTRAST) & (ink[:, 2:] | ink[:, :-2])
    crossings = (steep[:, 1:] & ~steep[:, :-1]).sum(axis=1)
    return bool(np.count_nonzero(crossings >= 3) >= len(luma) / 3)


def _moves_around(luma: Bytes, top: int, tall: int) -> bool:
    """Whether the picture changes just above or below a patch, as it does beside a moving thing."""
    for side in (luma[:, max(top - tall, 0) : top], luma[:, top + tall : top + 2 * tall]):
        if side.size and (np.abs(side - np.median(side, axis=0)) > 40).mean() > 0.012:
            return True
    return False


def _inks(frame: Frames, rows: slice, columns: slice) -> Bytes:
    y, x = np.mgrid[rows, columns]
    luma = frame.luma[0, y, x].ravel().astype(int)
    darkest, brightest = np.percentile(luma, [2, 98])
    wanted = np.linspace(darkest, brightest, INKS)
    picks = np.abs(luma - wanted[:, None]).argmin(axis=1)
    chroma = frame.chroma_planes[0][:, y.flat[picks] // 2, x.flat[picks] // 2]
    return np.column_stack([luma[picks], chroma.T]).astype(np.uint8)
