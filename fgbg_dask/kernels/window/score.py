"""Evaluate each pixel's kernel density (equation 1, in colour) and bound its p-score.

With S the sum of exp(-d^2 / 2) over the samples, at distances d in bandwidths, P_B is S over a
constant. A background pixel is one sample plus kernel noise z, and then S >= exp(-|z|^2 / 2). So
the chance of a lower density (equation 4 of the FDR paper) is at most that of |z|^2 > -2 log S, a
chi-squared tail. That replaces an integral over 256^3 colours. Here -log S is called the excess.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import NEUTRAL, Bytes, Frames
from fgbg_dask.kernels.compile import gufunc, inner, prefetch
from fgbg_dask.kernels.evidence import SURPRISE_STEPS, Evidence, Steps, p_of, score_of
from fgbg_dask.kernels.rows import flag_row, list_set
from fgbg_dask.kernels.window.fit import LUMA_PLANES, NAT, SHARPNESS, SLOTS, Density
from fgbg_dask.kernels.window.grids import Cells, Picture
from fgbg_dask.kernels.window.light import CLIPPED_BLACK, CLIPPED_WHITE

QUIET = 4.0  # nats of excess, below which a pixel counts as certain background
FAR = 24  # nats: for a quad this far from all samples, each is taken to be as near as the nearest
MAX_EXCESS = 48 * SURPRISE_STEPS

FARTHEST = 144  # sixteenths of a bandwidth: three channels of this still fit 16 bits
WHOLE = 1024  # a kernel's weight at the nearest sample
LOG_SUMS = np.rint(NAT * np.log(np.arange(8, SLOTS * WHOLE, 16) / WHOLE).clip(0)).astype(np.int16)
PER_STEP = NAT // SURPRISE_STEPS
LOG_SLOTS = math.log(SLOTS)
# The log of the integral of exp(-d^2 / 2) along one channel, by sharpness.
LOG_WIDTH = np.log(math.sqrt(2 * math.pi) * SHARPNESS / np.arange(256).clip(1)).astype(np.float32)

DEEPEST_SHADOW, SOFT_SHADOW = 0.5, 0.85  # as shares of the background's luma
SHADOW_EXCESS = 2.0  # nats
SHADOW_SMOOTHNESS = 22  # a shadow keeps the texture to about one part in this many


CACHE_LINE = 64
BATCH = 32  # quads measured at a time

Squares = NDArray[np.uint16]


class _Batch(NamedTuple):
    """Room for the quads that are measured together."""

    colour: Squares
    """(SLOTS,): the chroma's share of one quad's d^2 / 2."""
    squares: Squares
    """(quad, LUMA_PLANES * SLOTS): d^2 / 2 from each pixel to each of its samples."""
    notes: NDArray[np.uint32]
    """(quad, 7): each pixel's least square, then u and the sharpness of luma and of chroma."""
    weights: Squares
    sums: Steps
    """Room for `_log_sums`."""


@cache
def score_table(channels: int) -> Bytes:
    """The score of each excess, in `SURPRISE_STEPS`: chi-squared with 1 or 3 degrees of freedom."""
    excess = np.arange(MAX_EXCESS + 1) / SURPRISE_STEPS
    p = np.array([math.erfc(root) for root in np.sqrt(excess)])
    if channels == 3:
        p += 2 * np.sqrt(excess / math.pi) * np.exp(-excess)
    return score_of(p)


def quiet_excess(channels: int, alpha: float) -> float:
    """`QUIET`, or less if a pixel with that excess could pass a test at `alpha`."""
    significant = np.argmax(p_of(score_table(channels)) <= alpha)
    return min(QUIET, (int(significant) - 1) / SURPRISE_STEPS)


@inner
def _apart(a: int, b: int) -> np.uint8:
    return np.uint8(max(a, b) - min(a, b))


@inner
def _squared(scaled: int) -> np.uint16:
    """d^2 / 2 in `NAT`s, from a difference times a sharpness, rounded down to keep p valid."""
    sixteenths = min(np.uint16(np.uint16(scaled) >> 4), np.uint16(FARTHEST))
    return np.uint16(sixteenths * sixteenths)


@inner
def _squared_at_most(apart: int, sharpness: int) -> np.uint16:
    """The same, rounded up, and allowing for the half level by which a centre was rounded."""
    return _squared(np.uint16(apart * sharpness + (sharpness >> 1) + 16))


@inner
def _square(fraction: int) -> np.uint16:
    """The square of a fraction of 2^16."""
    return np.uint16(np.uint32(np.uint32(fraction) * np.uint32(fraction)) >> np.uint32(16))


@inner
def _log_sums(squares: Squares, nearest: NDArray[np.uint32], weights: Squares, out: Steps) -> None:
    """For each pixel of a quad, log(sum(exp(nearest - square))) in `NAT`s."""
    for plane in range(LUMA_PLANES):
        least = np.uint16(nearest[plane])
        for slot in range(SLOTS):
            place = np.uint64(plane * SLOTS + slot)
            weights[place] = min(np.uint16(squares[place] - least), np.uint16(12 * NAT))
    for i in range(weights.size):  # exp(-16 z) is close to (1 - z + z^2 / 2)^16
        z = np.uint16(weights[i] * 8)
        weight = np.uint16(0xFFFF - z + (_square(z) >> 1))
        weights[i] = _square(_square(_square(_square(weight)))) >> 6
    for plane in range(LUMA_PLANES):
        total = np.uint16(0)
        for slot in range(SLOTS):
            total = np.uint16(total + weights[np.uint64(plane * SLOTS + slot)])
        out[plane] = LOG_SUMS[total >> 4]


@inner
def _shadow_excess(
    luma: Bytes, chroma: Bytes, centre: Bytes, v: int, u: int, sharpness: int
) -> float:
    """The excess of a quad as the background in shadow: darker, with its hue and its texture.

    A deep shadow must show the texture more clearly than a plain dark object would.
    """
    y, x, one, real = v + v, u + u, np.uint64(1), np.float32
    seen = luma[y, x], luma[y, x + one], luma[y + one, x], luma[y + one, x + one]
    usual = centre[0, v, u], centre[1, v, u], centre[2, v, u], centre[3, v, u]
    level = real(seen[0] + seen[1] + seen[2] + seen[3] + 16)
    expected = real(usual[0] + usual[1] + usual[2] + usual[3] + 16)  # both lifted, for the dark
    if not real(DEEPEST_SHADOW) * expected <= level < expected:
        return np.inf
    share, tints = level / expected, real(0)
    for plane in range(len(chroma)):
        tint = real(chroma[plane, v, u] - NEUTRAL)
        tint -= share * real(centre[LUMA_PLANES + plane, v, u] - NEUTRAL)
        tints += tint * tint
    a, b = real(seen[0]) - share * real(usual[0]), real(seen[1]) - share * real(usual[1])
    c, d = real(seen[2]) - share * real(usual[2]), real(seen[3]) - share * real(usual[3])
    misfit = max(a, b, c, d) - min(a, b, c, d)
    plain = (share < SOFT_SHADOW) & (misfit + misfit >= share * real(max(usual) - min(usual)))
    hue, texture = sharpness / (2 * SHARPNESS), 4 * SHADOW_SMOOTHNESS * misfit / level
    return float(SHADOW_EXCESS + (tints * hue * hue + texture * texture) / 2 + 128 * plain)


@inner
def _flag_unusual(
    luma: Bytes, chroma: Bytes, density: Density, v: int, squares: Squares, flags: Bytes
) -> None:
    """Flag the quads of row `v` that are too far from their centre to be certainly quiet."""
    top, bottom, centre = luma[2 * v], luma[2 * v + 1], density.centre
    a, b, c, d = centre[0, v], centre[1, v], centre[2, v], centre[3, v]
    sharpness, room = density.sharpness[0, v], density.room[v]
    for u in range(room.size):
        above = max(_apart(top[2 * u], a[u]), _apart(top[2 * u + 1], b[u]))
        below = max(_apart(bottom[2 * u], c[u]), _apart(bottom[2 * u + 1], d[u]))
        squares[u] = _squared_at_most(max(above, below), sharpness[u])
    sharpness = density.sharpness[1, v]
    for plane in range(len(chroma)):
        line, a = chroma[plane, v], centre[LUMA_PLANES + plane, v]
        for u in range(room.size):
            squares[u] += _squared_at_most(_apart(line[u], a[u]), sharpness[u])
    for u in range(room.size):
        flags[u] = np.int16(squares[u] >> 1) >= np.int16(room[u] >> 1)


@inner
def _narrowed(sharpness: int, factor: float) -> np.uint8:
    return np.uint8(max(np.float32(sharpness) * factor, np.float32(1)))


@inner
def _is_clipped(value: int, raw: int, expected: int) -> bool:
    """Whether a change of gain took the expected level beyond what the camera records."""
    burnt = (raw >= CLIPPED_WHITE) & (value < raw) & (value <= expected)
    return burnt | (raw <= CLIPPED_BLACK) & (value > raw) & (value >= expected)


@gufunc(
    "u1[:,::1], u1[:,::1], u1[:,:,::1], f4[:,:,::1], u4[::1], u4[::1],"
    "u1[:,:,::1], u1[:,:,::1], u1[:,:,::1], i2[:,::1], u1[:,::1], u1[::1], f8,"
    "u1[:,::1], i2[:,::1], u1[:,::1]",
    "(y,x),(y,x),(c,v,u),(t,r,k),(v),(u),(v,u,s),(t,v,u),(p,v,u),(v,u),(v,u),(e),()"
    "->(y,x),(y,x),(y,x)",
)
def _score(
    raw: Bytes,
    luma: Bytes,
    chroma: Bytes,
    narrowing: Picture,
    rows: Cells,
    columns: Cells,
    samples: Bytes,
    sharpness: Bytes,
    centre: Bytes,
    room: NDArray[np.int16],
    doubts: Bytes,
    scores: Bytes,
    quiet: float,
    score: Bytes,
    surprise: NDArray[np.int16],
    doubt: Bytes,
) -> None:
    density, out = Density(samples, sharpness, centre, room), Evidence(score, surprise, doubt)
    flags, words = flag_row(columns.size)
    found, from_centre = np.empty(flags.size, np.uint32), np.empty(columns.size, np.uint16)
    batch = _Batch(
        np.zeros(SLOTS, np.uint16),
        np.empty((BATCH, LUMA_PLANES * SLOTS), np.uint16),
        np.empty((BATCH, LUMA_PLANES + 3), np.uint32),
        np.empty(LUMA_PLANES * SLOTS, np.uint16),
        np.empty(LUMA_PLANES, np.int16),
    )
    for v in range(rows.size):
        for y in (2 * v, 2 * v + 1):
            score[y][:] = 0
            surprise[y][:] = 0
            doubt[y][:] = 0
        if quiet == -np.inf:
            flags[: columns.size] = 1
        else:
            _flag_unusual(luma, chroma, density, v, from_centre, flags)
        unusual = found[: list_set(flags, words, found)]
        for start in range(0, unusual.size, BATCH):
            quads, factors = unusual[start : start + BATCH], narrowing[:, rows[v]]
            count = _measure(luma, chroma, density, factors, columns, v, quads, quiet, batch)
            _weigh(raw, luma, chroma, centre, doubts, scores, v, quiet, batch, count, out)


@inner
def _measure(
    luma: Bytes,
    chroma: Bytes,
    density: Density,
    narrowing: Picture,
    columns: Cells,
    v: int,
    quads: Cells,
    quiet: float,
    batch: _Batch,
) -> np.int64:
    """List in `batch` the quads with a pixel that no single sample makes quiet, and count them.

    The samples are seldom in cache, so those of the row below, likely the next, are sent for too.
    """
    colour, below = batch.colour, density.samples[min(v + 1, len(density.samples) - 1)]
    count, row, limit = np.uint64(0), np.uint64(v), int(max(quiet * NAT, -1))
    for u in quads:
        slots, squares, notes = density.samples[row, u], batch.squares[count], batch.notes[count]
        for line in range(0, slots.size, CACHE_LINE):
            prefetch(below[u], line)
        luma_sharpness = _narrowed(density.sharpness[0, row, u], narrowing[0, columns[u]])
        chroma_sharpness = _narrowed(density.sharpness[1, row, u], narrowing[1, columns[u]])
        if len(chroma):
            blue, red = chroma[0, row, u], chroma[1, row, u]
            for slot in range(SLOTS):
                bluer = _squared(_apart(blue, slots[4 * SLOTS + slot]) * chroma_sharpness)
                redder = _squared(_apart(red, slots[5 * SLOTS + slot]) * chroma_sharpness)
                colour[slot] = bluer + redder
        worst = np.uint16(0)
        for plane in range(LUMA_PLANES):
            value = luma[np.uint64(2 * v + (plane >> 1)), np.uint64(2 * u + (plane & 1))]
            nearest = np.uint16(0xFFFF)
            for slot in range(SLOTS):
                place = np.uint64(plane * SLOTS + slot)
                square = _squared(_apart(value, slots[place]) * luma_sharpness) + colour[slot]
                squares[place] = square
                nearest = min(nearest, np.uint16(square))
            notes[plane], worst = nearest, max(worst, nearest)
        notes[4], notes[5], notes[6] = u, luma_sharpness, chroma_sharpness
        count += np.uint64(worst > limit)
    return np.int64(count)


@inner
def _weigh(
    raw: Bytes,
    luma: Bytes,
    chroma: Bytes,
    centre: Bytes,
    doubts: Bytes,
    scores: Bytes,
    v: int,
    quiet: float,
    batch: _Batch,
    count: int,
    out: Evidence,
) -> None:
    """Write the evidence of the quads that `_measure` listed."""
    row, limit = np.uint64(v), int(max(quiet * NAT, -8 * NAT))
    for i in range(count):
        squares, notes = batch.squares[i], batch.notes[i]
        u = np.uint64(notes[4])
        shadow = int(min(_shadow_excess(luma, chroma, centre, row, u, notes[6]), 128) * NAT)
        widths = LOG_WIDTH[notes[5]] + len(chroma) * LOG_WIDTH[notes[6]]
        log_total = int((LOG_SLOTS + widths) * NAT) + PER_STEP // 2
        sums = batch.sums
        if min(notes[0], notes[1], notes[2], notes[3]) < FAR * NAT:
            _log_sums(squares, notes, batch.weights, sums)
        else:
            sums[0] = sums[1] = sums[2] = sums[3] = LOG_SUMS[-1]
        for plane in range(LUMA_PLANES):
            y, x = np.uint64(2 * v + (plane >> 1)), np.uint64(2 * notes[4] + (plane & 1))
            excess = min(np.int64(notes[plane]) - sums[plane], shadow)
            if luma[y, x] != raw[y, x] and _is_clipped(
                luma[y, x], raw[y, x], centre[plane, row, u]
            ):
                excess = min(excess, 0)
            counted = excess > limit
            out.score[y, x] = (
                scores[np.uint64(min(max(excess, 0) // PER_STEP, MAX_EXCESS))] * counted
            )
            out.surprise[y, x] = (excess + log_total) // PER_STEP * counted
            out.doubt[y, x] = doubts[row, u] * counted


def score_frames(
    raw: Bytes,
    frames: Frames,
    narrowing: Picture,
    cells: tuple[Cells, Cells],
    density: Density,
    doubts: Bytes,
    quiet: float,
    out: Evidence,
) -> None:
    """Score even-sized `frames`, already in the model's light, whose luma was `raw`.

    `narrowing` (time, 2, row, column) scales the sharpness at each probe, and `cells` names the
    probe of each quad. Pixels with an excess of `quiet` or less get zeros; -inf scores every pixel.
    """
    chroma = frames.chroma_planes
    table = score_table(1 + chroma.shape[1])
    _score(raw, frames.luma, chroma, narrowing, *cells, *density, doubts, table, quiet, *out)
