"""Evaluate each pixel's kernel density (equation 1, in colour) and bound its p-score.

With S the sum of exp(-d^2 / 2) over the samples, at distances d in bandwidths, P_B is S over a
constant. A background pixel is one sample plus kernel noise z, and then S >= exp(-|z|^2 / 2). So the
chance of a lower density (equation 4 of the FDR paper) is at most that of |z|^2 > -2 log S, a
chi-squared tail. That replaces an integral over 256^3 colours. Here -log S is called the excess.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.kernels.compile import gufunc, inner
from fgbg_dask.kernels.evidence import SURPRISE_STEPS, Evidence, p_of, score_of
from fgbg_dask.kernels.rows import flag_row, list_set
from fgbg_dask.kernels.window.fit import LUMA_PLANES, SHARPNESS, SLOTS, Density
from fgbg_dask.kernels.window.grids import Cells, Picture
from fgbg_dask.kernels.window.light import NEUTRAL

QUIET = 2.0  # nats of excess, below which a pixel counts as certain background
FAR = 26  # nats: beyond this, every sample is taken to be as near as the nearest
MAX_EXCESS = 48 * SURPRISE_STEPS
SCORE_HALO = 2  # pixels: the shadow test looks at the next pixel

NAT = 512  # d^2 / 2 is held in this many steps, as the square of d in sixteenths
FARTHEST = 144  # sixteenths: three channels of this still fit 16 bits
WEIGHTS = np.rint(2**24 * np.exp(-np.arange(1024) / SURPRISE_STEPS)).astype(np.int32)
LOG_SLOTS = math.log(SLOTS)
# The log of the integral of exp(-d^2 / 2) along one channel, by sharpness.
LOG_WIDTH = np.log(math.sqrt(2 * math.pi) * SHARPNESS / np.arange(256).clip(1)).astype(np.float32)

CLIPPED_BLACK, CLIPPED_WHITE = 17, 232  # video levels end at 16 and 235
DEEPEST_SHADOW, SOFT_SHADOW = 0.5, 0.75  # as shares of the background's luma
SHADOW_EXCESS = 2.0  # nats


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
def _squared(value: int, sample: int, sharpness: int) -> int:
    apart = np.uint8(max(value, sample) - min(value, sample))
    sixteenths = min(np.uint16(np.uint16(apart * sharpness) >> 4), np.uint16(FARTHEST))
    return np.uint16(sixteenths * sixteenths)


@inner
def _excess(
    value: int,
    slots: Bytes,
    sharpness: int,
    colour: NDArray[np.uint16],
    squares: NDArray[np.uint16],
    quiet: float,
) -> float:
    """-log S for one luma value, or an upper bound on it if that is `quiet` or less."""
    nearest = np.uint16(0xFFFF)
    for slot in range(SLOTS):
        square = np.uint16(_squared(value, slots[slot], sharpness) + colour[slot])
        squares[slot] = square
        nearest = min(nearest, square)
    bound = nearest / NAT
    if bound <= quiet:
        return bound
    if bound >= FAR:
        return bound - LOG_SLOTS
    total = np.int32(0)
    for slot in range(SLOTS):
        step = min(np.uint16(np.uint16(squares[slot] - nearest) >> 3), np.uint16(WEIGHTS.size - 1))
        total = np.int32(total + WEIGHTS[step])
    return bound - math.log(total / 2**24)


@inner
def _shadow_excess(
    luma: Bytes, chroma: Bytes, mean: Bytes, y: int, x: int, sharpness: int
) -> float:
    """The excess of a pixel as the background in shadow: darker, with its hue and its texture.

    A deep shadow must show the texture more clearly than a plain dark object would.
    """
    v, u = y >> 1, x >> 1
    level = np.float32(luma[y, x] + 4)
    share = level / np.float32(mean[2 * (y & 1) + (x & 1), v, u] + 4)
    if not DEEPEST_SHADOW <= share < 1:
        return np.inf
    excess = SHADOW_EXCESS
    for plane in range(len(chroma)):
        tint = chroma[plane, v, u] - NEUTRAL - share * (mean[LUMA_PLANES + plane, v, u] - NEUTRAL)
        excess += (tint * sharpness / (2 * SHARPNESS)) ** 2 / 2
    if excess > 12:
        return np.inf
    low = high = np.float32(0)
    darkest, brightest = np.float32(255), np.float32(0)
    for row in range(max(y - 1, 0), min(y + 2, luma.shape[0])):
        for column in range(max(x - 1, 0), min(x + 2, luma.shape[1])):
            shaded = share * np.float32(
                mean[2 * (row & 1) + (column & 1), row >> 1, column >> 1] + 4
            )
            misfit = np.float32(luma[row, column] + 4) - shaded
            low, high = min(low, misfit), max(high, misfit)
            darkest, brightest = min(darkest, shaded), max(brightest, shaded)
    if share < SOFT_SHADOW and high - low >= 0.8 * (brightest - darkest):
        return np.inf
    return excess + (10 * (high - low) / level) ** 2 / 2


@inner
def _outside(value: int, low: int, high: int) -> int:
    return np.uint8((value < low) | (value > high))


@gufunc(
    "u1[:,::1], u1[:,::1], u1[:,:,::1], f4[:,::1], u4[::1], u4[::1],"
    "u1[:,:,::1], u1[:,:,::1], u1[:,:,::1], u1[:,:,::1], u1[:,:,::1], u1[:,::1], u1[::1], f8,"
    "u1[:,::1], i2[:,::1], u1[:,::1]",
    "(y,x),(y,x),(c,v,u),(r,k),(v),(u),(v,u,s),(t,v,u),(p,v,u),(p,v,u),(p,v,u),(v,u),(e),()"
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
    mean: Bytes,
    low: Bytes,
    high: Bytes,
    doubts: Bytes,
    scores: Bytes,
    quiet: float,
    score: Bytes,
    surprise: NDArray[np.int16],
    doubt: Bytes,
) -> None:
    flags, words = flag_row(columns.size)
    found = np.empty(flags.size, np.uint32)
    colour, squares = np.zeros(SLOTS, np.uint16), np.empty(SLOTS, np.uint16)
    for v in range(rows.size):
        flags[: columns.size] = quiet == -np.inf
        for half in range(2):
            y = 2 * v + half
            line = luma[y]
            low_even, high_even = low[2 * half, v], high[2 * half, v]
            low_odd, high_odd = low[2 * half + 1, v], high[2 * half + 1, v]
            for u in range(columns.size):
                even = _outside(line[2 * u], low_even[u], high_even[u])
                flags[u] |= even | _outside(line[2 * u + 1], low_odd[u], high_odd[u])
            score[y][:] = 0
            surprise[y][:] = 0
            doubt[y][:] = 0
        for plane in range(len(chroma)):
            line, lows, highs = (
                chroma[plane, v],
                low[LUMA_PLANES + plane, v],
                high[LUMA_PLANES + plane, v],
            )
            for u in range(columns.size):
                flags[u] |= _outside(line[u], lows[u], highs[u])
        _score_quads(
            raw, luma, chroma, narrowing[rows[v]], columns, samples, sharpness, mean, doubts, scores,
            quiet, v, found[: list_set(flags, words, found)], colour, squares, score, surprise, doubt,
        )  # fmt: skip


@inner
def _score_quads(
    raw: Bytes,
    luma: Bytes,
    chroma: Bytes,
    narrowing: Picture,
    columns: Cells,
    samples: Bytes,
    sharpness: Bytes,
    mean: Bytes,
    doubts: Bytes,
    scores: Bytes,
    quiet: float,
    v: int,
    found: Cells,
    colour: NDArray[np.uint16],
    squares: NDArray[np.uint16],
    score: Bytes,
    surprise: NDArray[np.int16],
    doubt: Bytes,
) -> None:
    for u in found:
        slots, factor = samples[v, u], narrowing[columns[u]]
        luma_sharpness = np.uint8(max(sharpness[0, v, u] * factor, 1))
        chroma_sharpness = np.uint8(max(sharpness[1, v, u] * factor, 1))
        log_total = LOG_SLOTS + LOG_WIDTH[luma_sharpness]
        if len(chroma):
            log_total += 2 * LOG_WIDTH[chroma_sharpness]
            blue, red = chroma[0, v, u], chroma[1, v, u]
            for slot in range(SLOTS):
                colour[slot] = _squared(blue, slots[4 * SLOTS + slot], chroma_sharpness) + _squared(
                    red, slots[5 * SLOTS + slot], chroma_sharpness
                )
        for plane in range(LUMA_PLANES):
            y, x = 2 * v + plane // 2, 2 * np.int64(u) + plane % 2
            value, seen = luma[y, x], raw[y, x]
            # A clipped pixel could have been any level beyond the clip.
            if (seen >= CLIPPED_WHITE and value < seen) or (seen <= CLIPPED_BLACK and value > seen):
                value = min(max(mean[plane, v, u], min(value, seen)), max(value, seen))
            excess = _excess(value, slots[plane * SLOTS :], luma_sharpness, colour, squares, quiet)
            if excess > SHADOW_EXCESS:
                excess = min(excess, _shadow_excess(luma, chroma, mean, y, x, chroma_sharpness))
            if excess > quiet:
                score[y, x] = scores[min(max(int(excess * SURPRISE_STEPS), 0), MAX_EXCESS)]
                surprise[y, x] = (excess + log_total) * SURPRISE_STEPS + 0.5
                doubt[y, x] = doubts[v, u]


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

    `narrowing` (time, row, column) scales the sharpness in each probe's cell, and `cells` names the
    probe of each quad. Pixels with an excess of `quiet` or less get zeros; -inf scores every pixel.
    """
    chroma = frames.chroma_planes
    table = score_table(1 + chroma.shape[1])
    _score(raw, frames.luma, chroma, narrowing, *cells, *density, doubts, table, quiet, *out)
