"""The foreground model: a kernel density over the neighbours that are already foreground."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.compile import gufunc, inner, kernel
from fgbg_dask.kernels.labels import (
    BAND,
    CELL,
    STRIP,
    Labels,
    flag_foreground,
    place_of,
    read_labels,
    rows_from,
)
from fgbg_dask.kernels.lanes import (
    Lanes,
    apart,
    bits,
    cast,
    count_bits,
    join,
    load,
    load_inside,
    store,
    store_inside,
    unbits,
    view_as,
    where,
)
from fgbg_dask.kernels.places import Places, listed

Floats = NDArray[np.float64]

# Neighbours are taken in squares of whole quads. One square holds the usual 7x7.
SIDE, SQUARE, QUADS = 8, 64, 4
DOWN, ALONG = np.indices((SIDE, SIDE), np.int8).reshape(2, -1)
REACH = 16  # pixels around a cell, which hold any neighbourhood
WIDE, TALL = 2 * STRIP, BAND + 2 * REACH + SIDE
NOBODY = 256  # the place in a `kernel_table` for a neighbour that is not foreground


class Model(NamedTuple):
    radius: int
    kernels: Floats
    """The `kernel_table` of luma and chroma. K of a colour is the product over its channels."""
    flat_share: float
    uniform: float
    """P_F where nothing is known: every level of every channel is equally likely."""


class Room(NamedTuple):
    """For the pixels of one cell whose density is wanted."""

    places: Places
    patch: Bytes
    """(3, TALL * WIDE): the planes from `REACH` above and to the left of the cell."""
    levels: NDArray[np.uint16]
    """(pixel * SQUARE): how far each neighbour's luma is from the pixel's."""
    tints: Bytes
    """(pixel * 2 * QUADS**2): the same for Cb, then for Cr."""
    counts: NDArray[np.int64]
    densities: Floats


def kernel_table(*variances: float) -> Floats:
    """For each variance, K at the differences 0 to 255, and a zero at `NOBODY`."""
    column = np.array(variances)[:, None]
    kernels = np.exp(np.arange(NOBODY) ** 2 / (-2 * column)) / np.sqrt(2 * np.pi * column)
    return np.pad(kernels, [(0, 0), (0, 1)])


@inner
def uniform_density(chroma: Bytes) -> float:
    return 1 / 256**3 if len(chroma) else 1 / 256


@kernel
def new_room() -> Room:
    return Room(
        np.empty(CELL, np.uint32),
        np.empty((3, TALL * WIDE), np.uint8),
        np.empty(CELL * SQUARE, np.uint16),
        np.empty(CELL * 2 * QUADS**2, np.uint8),
        np.empty(CELL, np.int64),
        np.empty(CELL),
    )


@inner
def _copy_patch(luma: Bytes, chroma: Bytes, top: int, left: int, radius: int, patch: Bytes) -> None:
    """Copy a cell's neighbours, which then have no edge to mind."""
    first, last = max(top - radius, 0), min(top + BAND + radius, len(luma)) - 1
    for y in range(first, last + 1):
        for x in (0, STRIP):
            levels = load_inside(luma, (y, left - REACH + x), STRIP)
            store(patch, (0, (y - top + REACH) * WIDE + x), levels)
    for plane in range(len(chroma)):
        for v in range(first // 2, last // 2 + 1):
            tints = load_inside(chroma, (plane, v, (left - REACH) // 2), STRIP)
            store(patch, (1 + plane, (v + (REACH - top) // 2) * WIDE), tints)


@inner
def _four_rows(plane: Bytes, at: int, count: int) -> Lanes:
    upper = join(load(plane, at, count), load(plane, at + WIDE, count))
    return join(upper, join(load(plane, at + 2 * WIDE, count), load(plane, at + 3 * WIDE, count)))


@inner
def _compare(
    labels: Labels,
    colour: bool,
    corner: tuple[int, int],
    square: tuple[int, int],
    radius: int,
    i: int,
    room: Room,
) -> None:
    """Note how one pixel differs from its neighbours in one of its squares, and count them."""
    y, x = REACH + room.places[i] // STRIP, REACH + room.places[i] % STRIP
    top, left = (y - radius & ~1) + square[0], (x - radius & ~1) + square[1]
    down, along = load(DOWN, 0, SQUARE) + (top - y), load(ALONG, 0, SQUARE) + (left - x)
    distance = max(abs(down), abs(along))
    rows = rows_from(labels, corner[0] - REACH + top, corner[1] - REACH + left)
    labelled = view_as(cast(rows, np.uint8), np.uint64)[0]
    neighbours = labelled & bits((distance > 0) & (distance <= radius))
    room.counts[i] += count_bits(neighbours)

    luma, at = room.patch[0], top * WIDE + left
    levels = join(_four_rows(luma, at, SIDE), _four_rows(luma, at + 4 * WIDE, SIDE))
    away = cast(apart(levels, luma[np.uint64(y * WIDE + x)]), np.uint16)
    store(room.levels, i * SQUARE, where(unbits(neighbours), away, NOBODY))
    for plane in range(2 if colour else 0):
        chroma = room.patch[1 + plane]
        own = chroma[np.uint64(y // 2 * WIDE + x // 2)]
        tints = _four_rows(chroma, top // 2 * WIDE + left // 2, QUADS)
        store(room.tints, (2 * i + plane) * QUADS**2, apart(tints, own))


@inner
def _kernel_sum(kernels: Floats, colour: bool, levels: NDArray[np.uint16], tints: Bytes) -> float:
    """The sum of K(I[n] - I[m]) over the neighbours m in a square."""
    luma, chroma, total = kernels[0], kernels[1], 0.0
    for v in range(QUADS):
        row = 0.0
        for u in range(QUADS):
            at, quad = 2 * (v * SIDE + u), v * QUADS + u
            term = luma[levels[at]] + luma[levels[at + 1]]
            term += luma[levels[at + SIDE]] + luma[levels[at + SIDE + 1]]
            if colour:
                term *= chroma[tints[quad]] * chroma[tints[QUADS**2 + quad]]
            row += term
        total += row
    return total


@inner
def densities_in_cell(
    luma: Bytes,
    chroma: Bytes,
    labels: Labels,
    model: Model,
    top: int,
    left: int,
    count: int,
    room: Room,
) -> None:
    """P_F (equation 3), mixed with the uniform density, at the first `count` of `room.places`."""
    colour, radius, totals = len(chroma) > 0, model.radius, room.densities
    _copy_patch(luma, chroma, top, left, radius, room.patch)
    room.counts[:count], totals[:count] = 0, 0
    for down in range(0, 2 * radius + 2, SIDE):
        for along in range(0, 2 * radius + 2, SIDE):
            for i in range(count):
                _compare(labels, colour, (top, left), (down, along), radius, i, room)
            for i in range(count):
                levels, tints = room.levels[i * SQUARE :], room.tints[2 * i * QUADS**2 :]
                totals[i] += _kernel_sum(model.kernels, colour, levels, tints)
    flat = model.flat_share
    for i in range(count):
        mixed = (1 - flat) * totals[i] / max(room.counts[i], 1) + flat * model.uniform
        totals[i] = mixed if room.counts[i] else model.uniform


@gufunc(
    "u1[:,:], u1[:,:,:], u1[:,:], i8, f8[:,::1], f8, f8[:,:]",
    "(y,x),(c,v,u),(y,x),(),(k,d),()->(y,x)",
)
def foreground_density(
    luma: Bytes,
    chroma: Bytes,
    picture: Bytes,
    radius: int,
    kernels: Floats,
    flat_share: float,
    out: Floats,
) -> None:
    """P_F of every pixel, given a `picture` of the labels."""
    labels, room = read_labels(picture, np.ones(len(picture), np.uint8)), new_room()
    model = Model(radius, kernels, flat_share, uniform_density(chroma))
    room.places[:], out[:] = np.arange(CELL), model.uniform
    flag_foreground(labels, radius)
    for cell in listed(labels.due):
        strip, band = place_of(labels, cell)
        top, left = band * BAND, strip * STRIP
        densities_in_cell(luma, chroma, labels, model, top, left, CELL, room)
        for y in range(top, min(top + BAND, labels.height)):
            store_inside(out, (y, left), load(room.densities, (y - top) * STRIP, STRIP))
