"""Evaluate each pixel's kernel density (equation 1, in colour) and bound its p-score.

With S the sum of exp(-d^2 / 2) over the samples, at distances d in bandwidths, P_B is S over a
constant. A background pixel is one sample plus kernel noise z, and then S >= exp(-|z|^2 / 2). So
the chance of a lower density (equation 4 of the FDR paper) is at most that of |z|^2 > -2 log S, a
chi-squared tail. That replaces an integral over 256^3 colours. Here -log S is called the excess.
"""

import math
from functools import cache

import numpy as np

from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.kernels.compile import gufunc, inner
from fgbg_dask.kernels.evidence import SURPRISE_STEPS, Evidence, Steps, p_of, score_of
from fgbg_dask.kernels.lanes import (
    Lanes,
    bits,
    cast,
    fill,
    load,
    load_inside,
    lowest_bit,
    shuffle,
    store,
    store_inside,
    where,
)
from fgbg_dask.kernels.places import Places, first_bits
from fgbg_dask.kernels.window.excess import BATCH, Row, measure, new_row
from fgbg_dask.kernels.window.fit import NAT, SHARPNESS, SLOTS, Density
from fgbg_dask.kernels.window.grids import Cells, Picture
from fgbg_dask.kernels.window.light import CLIPPED_BLACK, CLIPPED_WHITE
from fgbg_dask.kernels.window.quiet import list_unusual
from fgbg_dask.kernels.window.shadow import PIXELS, QUADS, shadow_excess

QUIET = 4.0  # nats of excess, below which a pixel counts as certain background
MAX_EXCESS = 34 * SURPRISE_STEPS  # which has the highest score, in grey and in colour

PER_STEP = NAT // SURPRISE_STEPS
STEP_BITS = PER_STEP.bit_length() - 1
LOG_SLOTS = math.log(SLOTS)
# The log of the integral of exp(-d^2 / 2) along one channel, by sharpness.
LOG_WIDTH = np.log(math.sqrt(2 * math.pi) * SHARPNESS / np.arange(256).clip(1)).astype(np.float32)

BAND = 4  # rows of quads, whose densities stay in cache from one frame to the next
_for_both_pixels = shuffle(np.arange(PIXELS) // 2)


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
def _narrow(
    density: Density, narrowing: Picture, cells: Cells, v: int, quads: Places, row: Row
) -> None:
    """Set the sharpness of some quads in this frame, and the log of what divides their sums."""
    tints = len(density.chroma)
    for u in quads:
        luma = np.uint8(
            max(np.float32(density.sharpness[0, v, u]) * narrowing[0, cells[u]], np.float32(1))
        )
        chroma = np.uint8(
            max(np.float32(density.sharpness[1, v, u]) * narrowing[1, cells[u]], np.float32(1))
        )
        row.sharpness[0, u], row.sharpness[1, u] = luma, chroma
        row.log_total[u] = (LOG_SLOTS + (LOG_WIDTH[luma] + tints * LOG_WIDTH[chroma])) * NAT


@inner
def _is_clipped(value: Lanes, raw: Lanes, expected: Lanes) -> Lanes:
    """Whether a change of gain took the expected level beyond what the camera records."""
    burnt = (raw >= CLIPPED_WHITE) & (value < raw) & (value <= expected)
    return burnt | (raw <= CLIPPED_BLACK) & (value > raw) & (value >= expected)


@inner
def _write(
    raw: Bytes,
    luma: Bytes,
    chroma: Bytes,
    density: Density,
    doubts: Bytes,
    scores: Bytes,
    v: int,
    u: int,
    limit: int,
    row: Row,
    out: Evidence,
) -> None:
    """Write the evidence of `QUADS` quads from (v, u) on, where the excess is above `limit`."""
    as_shadow = shadow_excess(luma, chroma, density, v, u, load(row.sharpness, (1, u), QUADS))
    most = _for_both_pixels(cast(as_shadow * NAT, np.int32))
    log_total = _for_both_pixels(load(row.log_total, u, QUADS)) + PER_STEP // 2
    doubt = _for_both_pixels(load_inside(doubts, (v, u), QUADS))
    for y in (2 * v, 2 * v + 1):
        at = y, 2 * u
        excess = min(load(row.excess, (y & 1, 2 * u), PIXELS), most)
        seen, recorded = load_inside(luma, at, PIXELS), load_inside(raw, at, PIXELS)
        excess = where(
            _is_clipped(seen, recorded, load_inside(density.luma, at, PIXELS)),
            min(excess, 0),
            excess,
        )
        counted, steps = excess > limit, min(max(excess, 0) >> STEP_BITS, MAX_EXCESS)
        surprise = cast(excess + log_total >> STEP_BITS, np.int16)
        store_inside(out.surprise, at, where(counted, surprise, 0))
        store_inside(out.doubt, at, where(counted, doubt, 0))
        store_inside(out.score, at, where(counted, fill(scores[-1], PIXELS), 0))
        out.marked[y] |= bits(counted) > 0
        store(row.steps, 0, steps)
        lower = bits(counted & (steps < MAX_EXCESS)) & first_bits(luma.shape[1] - 2 * u)
        while lower:
            x = np.uint64(lowest_bit(lower))
            out.score[np.uint64(y), np.uint64(2 * u) + x] = scores[np.uint32(row.steps[x])]
            lower &= lower - np.uint64(1)


@inner
def _write_row(
    raw: Bytes,
    luma: Bytes,
    chroma: Bytes,
    density: Density,
    doubts: Bytes,
    scores: Bytes,
    v: int,
    quads: Places,
    limit: int,
    row: Row,
    out: Evidence,
) -> None:
    """Turn the excess of some quads into evidence, and leave that of the row at zero."""
    done = 0
    for u in quads:
        if u >= done:
            top, bottom = (0, 2 * u), (1, 2 * u)
            if bits(max(load(row.excess, top, PIXELS), load(row.excess, bottom, PIXELS)) > limit):
                _write(raw, luma, chroma, density, doubts, scores, v, np.int64(u), limit, row, out)
            store(row.excess, top, fill(np.int32(0), PIXELS))
            store(row.excess, bottom, fill(np.int32(0), PIXELS))
            done = u + QUADS


@gufunc(
    "u1[:,:,:], u1[:,:,:], u1[:,:,:,:], f4[:,:,:,::1], u4[::1], u4[::1],"
    "u1[:,:,:], u1[:,:,:], u1[:,:], u1[:,:,:], i2[:,:], u1[:,:], u1[::1], f8,"
    "u1[:,:,:], i2[:,:,:], u1[:,:,:], u1[:,:]",
    "(t,y,x),(t,y,x),(t,c,v,u),(t,k,r,q),(v),(u),(v,u,s),(k,v,u),(y,x),(c,v,u),(v,u),(v,u),(e),()"
    "->(t,y,x),(t,y,x),(t,y,x),(t,y)",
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
    usual_luma: Bytes,
    usual_chroma: Bytes,
    room: Steps,
    doubts: Bytes,
    scores: Bytes,
    quiet: float,
    score: Bytes,
    surprise: Steps,
    doubt: Bytes,
    marked: Bytes,
) -> None:
    density = Density(samples, sharpness, usual_luma, usual_chroma, room)
    found, row = np.empty(columns.size, np.uint32), new_row(columns.size)
    limit = int(max(quiet * NAT, -8 * NAT))
    for top in range(0, rows.size, BAND):
        for time in range(len(luma)):
            out = Evidence(score[time], surprise[time], doubt[time], marked[time])
            levels, tints = luma[time], chroma[time]
            for v in range(top, min(top + BAND, rows.size)):
                count = list_unusual(levels, tints, density, v, limit < 0, found)
                if count:
                    quads = found[:count]
                    _narrow(density, narrowing[time, :, rows[v]], columns, v, quads, row)
                    for start in range(0, count, BATCH):
                        measure(levels, tints, density, v, quads[start : start + BATCH], limit, row)
                    _write_row(
                        raw[time], levels, tints, density, doubts, scores, v, quads, limit, row, out
                    )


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
    """Add to a blank `out` the evidence of even-sized `frames`, whose luma was `raw`.

    The frames are in the model's light. `narrowing` (time, 2, row, column) scales the sharpness at
    each probe, and `cells` names the probe of each quad. Pixels with an excess of `quiet` or less
    stay blank; -inf scores every pixel.
    """
    chroma = frames.chroma_planes
    table = score_table(1 + chroma.shape[1])
    _score(raw, frames.luma, chroma, narrowing, *cells, *density, doubts, table, quiet, *out)
