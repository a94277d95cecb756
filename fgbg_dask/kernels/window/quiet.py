"""Find the quads that need their samples. Most are shown to be quiet by their centre alone."""

from typing import NamedTuple

import numpy as np

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.compile import inner
from fgbg_dask.kernels.lanes import Lanes, apart, bits, cast, load_inside, view_as
from fgbg_dask.kernels.places import Places, first_bits, list_bits
from fgbg_dask.kernels.window.fit import Density

FARTHEST = 144  # sixteenths of a bandwidth: three channels of this still fit 16 bits
QUADS, PIXELS = 32, 64  # along a row, tested at a time


class Line(NamedTuple):
    """Row `v` of the quads of one frame, and the densities to hold it against."""

    luma: Bytes
    chroma: Bytes
    density: Density
    v: int
    limit: int
    """The excess in `NAT`s up to which a pixel is quiet. Below zero, none is."""


@inner
def squared(scaled: Lanes) -> Lanes:
    """d^2 / 2 in `NAT`s, from a difference times a sharpness, rounded down to keep p valid."""
    sixteenths = min(scaled >> 4, FARTHEST)
    return sixteenths * sixteenths


@inner
def _squared_at_most(levels: Lanes, sharpness: Lanes) -> Lanes:
    """The same, rounded up, and allowing for the half level by which a centre was rounded."""
    return squared(levels * sharpness + (sharpness >> 1) + 16)


@inner
def _from_centre(line: Line, u: int) -> Lanes:
    """d^2 / 2 from the centre to the furthest pixel, for `QUADS` quads."""
    luma, chroma, density, v, _ = line
    top, bottom = (2 * v, 2 * u), (2 * v + 1, 2 * u)
    above = apart(load_inside(luma, top, PIXELS), load_inside(density.luma, top, PIXELS))
    below = apart(load_inside(luma, bottom, PIXELS), load_inside(density.luma, bottom, PIXELS))
    pairs = view_as(max(above, below), np.uint16)
    sharpness = cast(load_inside(density.sharpness, (0, v, u), QUADS), np.uint16)
    squares = _squared_at_most(max(pairs & 255, pairs >> 8), sharpness)
    if len(chroma):
        sharpness = cast(load_inside(density.sharpness, (1, v, u), QUADS), np.uint16)
        for plane in range(2):
            at = plane, v, u
            tint = apart(load_inside(chroma, at, QUADS), load_inside(density.chroma, at, QUADS))
            squares += _squared_at_most(cast(tint, np.uint16), sharpness)
    return squares


@inner
def list_unusual(line: Line, out: Places) -> int:
    """List the quads that are not certainly quiet, and count them."""
    count, room = 0, line.density.room[line.v]
    for u in range(0, room.size, QUADS):
        halves = view_as(_from_centre(line, u) >> 1, np.int16)  # so that they fit the room's type
        unusual = bits(halves >= load_inside(room, u, QUADS) >> 1)
        inside = first_bits(min(room.size - u, QUADS))
        count = list_bits(inside if line.limit < 0 else inside & unusual, u, out, count)
    return count
