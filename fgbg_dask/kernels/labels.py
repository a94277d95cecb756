"""One frame's labels as bits, and how many foreground neighbours each pixel has.

Foreground covers little of a frame, and less of it changes in each pass. So the frame is cut into
cells, each a `STRIP` wide and a `BAND` high, and a pass visits only those that are flagged as due.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.evidence import Steps
from fgbg_dask.kernels.lanes import (
    Lanes,
    bits,
    cast,
    fill,
    fold_or,
    load,
    load_inside,
    store,
    store_inside,
    unbits,
)
from fgbg_dask.kernels.places import Places, first_bits

STRIP, BAND = 64, 8
CELL = STRIP * BAND
ROWS = np.arange(BAND)
MAX_RADIUS = 31
MARGIN = 32  # rows of background above and below the frame. A strip of it lies on either side.

Words = NDArray[np.uint64]


class Labels(NamedTuple):
    height: int
    width: int
    words: Words
    """(1 + strip, MARGIN + y): a row of a cell, with its first pixel in the lowest bit."""
    across: Bytes
    """(strip, (MARGIN + y) * STRIP + x): the labels within a radius along the row."""
    radii: Bytes
    """(strip, (MARGIN + y) // BAND): that radius, or zero where `across` is out of date."""
    due: Bytes
    """(strip, band)."""
    counts: Steps
    """(BAND, STRIP): what `count_neighbours` gives."""


@kernel
def read_labels(picture: Bytes, marked: Bytes) -> Labels:
    """The labels in the `marked` rows of a picture. The other rows are background."""
    height, width = picture.shape
    strips, bands = -(-width // STRIP), -(-height // BAND)
    rows = bands * BAND + 2 * MARGIN
    words = np.zeros((strips + 2, rows), np.uint64)
    for y in range(height):
        for strip in range(strips if marked[y] else 0):
            words[1 + strip, MARGIN + y] = bits(load_inside(picture, (y, strip * STRIP), STRIP) > 0)
    return Labels(
        height,
        width,
        words,
        np.empty((strips, rows * STRIP), np.uint8),
        np.zeros((strips, rows // BAND), np.uint8),
        np.zeros((strips, bands), np.uint8),
        np.empty((BAND, STRIP), np.int16),
    )


@inner
def place_of(labels: Labels, cell: int) -> tuple[int, int]:
    """The strip and the band of a place in the flattened `due`."""
    return divmod(cell, labels.due.shape[1])


@inner
def rows_from(labels: Labels, y: int, x: int) -> Lanes:
    """The words of `BAND` rows from any (y, x) that is at most `MARGIN` outside the frame."""
    strip, shift = x + STRIP >> 6, x & 63
    left = load(labels.words, (strip, MARGIN + y), BAND)
    right = load(labels.words, (strip + 1, MARGIN + y), BAND)
    return left >> shift | right << 1 << 63 - shift


@inner
def write_labels(labels: Labels, top: int, left: int, out: Bytes) -> None:
    """Fill `out` with the part of the frame whose corner is (top, left)."""
    height, width = out.shape
    for y in range(0, height, BAND):
        for x in range(0, width, STRIP):
            words = rows_from(labels, top + y, left + x)
            for row in range(min(BAND, height - y)):
                store_inside(out, (y + row, x), cast(unbits(words[row]), np.uint8))


@inner
def _flag_near(pixels: Lanes, strip: int, band: int, radius: int, out: Bytes) -> None:
    """Flag the cells within `radius` of the set `pixels` of a cell."""
    rows, columns = bits(pixels > 0), fold_or(pixels, 1)[0]
    first = strip - (strip > 0 and columns << np.uint64(63 - radius) << np.uint64(1) > 0)
    last = strip + (strip + 1 < len(out) and columns >> np.uint64(63 - radius) > 1)
    beyond, rest = divmod(radius, BAND)
    above = beyond + (rows & np.uint64((1 << rest) - 1) > 0)
    below = beyond + (rows >> np.uint64(BAND - rest) > 0)
    for each in range(first, last + 1):
        for place in range(max(band - above, 0), min(band + below + 1, out.shape[1])):
            out[each, place] = 1


@inner
def flag_foreground(labels: Labels, radius: int) -> None:
    """Make the cells due that have foreground within `radius`."""
    for strip in range(labels.due.shape[0]):
        for band in range(labels.due.shape[1]):
            words = load(labels.words, (1 + strip, MARGIN + band * BAND), BAND)
            if bits(words > 0):
                _flag_near(words, strip, band, radius, labels.due)


@inner
def relabel(labels: Labels, strip: int, band: int, words: Lanes, radius: int) -> None:
    """Set a cell's labels, and make the cells due that are within `radius` of a change."""
    at = 1 + strip, MARGIN + band * BAND
    words &= first_bits(labels.width - strip * STRIP)
    changed = words ^ load(labels.words, at, BAND)
    if bits(changed > 0):
        store(labels.words, at, words)
        _flag_near(changed, strip, band, radius, labels.due)
        for each in range(max(strip - 1, 0), min(strip + 2, len(labels.radii))):
            labels.radii[each, MARGIN // BAND + band] *= not labels.due[each, band]


@inner
def prepare_counts(labels: Labels, cells: Places, radius: int) -> None:
    """Take the present labels as those that `count_neighbours` counts for these cells."""
    for cell in cells:
        strip, band = place_of(labels, cell)
        top = MARGIN + band * BAND
        for each in range((top - radius) // BAND, (top + radius - 1) // BAND + 2):
            if labels.radii[strip, each] != radius:
                labels.radii[strip, each] = radius
                _count_across(labels, strip, each * BAND, radius)


@inner
def _count_across(labels: Labels, strip: int, top: int, radius: int) -> None:
    totals = fill(np.uint8(0), CELL)
    for x in range(strip * STRIP - radius, strip * STRIP + radius + 1):
        totals += cast(unbits(rows_from(labels, top - MARGIN, x)), np.uint8)
    store(labels.across, (strip, top * STRIP), totals)


@inner
def _across(labels: Labels, strip: int, y: int) -> Lanes:
    return cast(load(labels.across, (strip, (MARGIN + y) * STRIP), STRIP), np.int16)


@inner
def count_neighbours(labels: Labels, strip: int, band: int, radius: int) -> None:
    """Set `labels.counts` for a cell: the foreground in the square about each pixel, without it."""
    top, total = band * BAND, fill(np.int16(0), STRIP)
    for y in range(top - radius, top + radius):
        total += _across(labels, strip, y)
    for y in range(top, top + BAND):
        total += _across(labels, strip, y + radius)
        own = cast(unbits(labels.words[1 + strip, MARGIN + y]), np.int16)
        store(labels.counts, (y - top, 0), total - own)
        total -= _across(labels, strip, y - radius)
