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
from fgbg_dask.kernels.window.excess import BATCH, Row, measure, new_row, sift
from fgbg_dask.kernels.window.fit import NAT, SHARPNESS, SLOTS, Density
from fgbg_dask.kernels.window.grids import Cells, Picture
from fgbg_dask.kernels.window.light import CLIPPED_BLACK, CLIPPED_WHITE
from fgbg_dask.kernels.window.quiet import Line, list_unusual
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


class _Output(NamedTuple):
    """Where a frame's evidence goes, and what it needs besides the excess."""

    evidence: Evidence
    raw: Bytes
    doubts: Bytes
    scores: Bytes
    steps: NDArray[np.int32]
    """Room for `PIXELS` places in `scores`."""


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
def _is_clipped(line: Line, raw: Bytes, at: tuple[int, int]) -> Lanes:
    """Whether a change of gain took the expected level beyond what the camera records."""
    value, recorded = load_inside(line.luma, at, PIXELS), load_inside(raw, at, PIXELS)
    expected = load_inside(line.density.luma, at, PIXELS)
    burnt = (recorded >= CLIPPED_WHITE) & (value < recorded) & (value <= expected)
    return burnt | (recorded <= CLIPPED_BLACK) & (value > recorded) & (value >= expected)


@inner
def _write_scores(excess: Lanes, counted: Lanes, y: int, x: int, out: _Output) -> None:
    """Most of an object has the highest score, so only the other pixels look theirs up."""
    score, steps = out.evidence.score[y, x:], max(excess, 0) >> STEP_BITS
    store_inside(score, 0, where(counted, fill(out.scores[-1], PIXELS), 0))
    store(out.steps, 0, steps)
    lower = bits(counted & (steps < MAX_EXCESS)) & first_bits(score.size)
    while lower:
        place = np.uint64(lowest_bit(lower))
        score[place], lower = out.scores[np.uint32(out.steps[place])], lower & lower - np.uint64(1)


@inner
def _write(line: Line, u: int, row: Row, out: _Output) -> None:
    """Write the evidence of `QUADS` quads from `u` on, except where they are quiet."""
    as_shadow = shadow_excess(line, u, load(row.sharpness, (1, u), QUADS))
    most = _for_both_pixels(cast(as_shadow * NAT, np.int32))
    log_total = _for_both_pixels(load(row.log_total, u, QUADS)) + PER_STEP // 2
    doubt = _for_both_pixels(load_inside(out.doubts, (line.v, u), QUADS))
    for y in (2 * line.v, 2 * line.v + 1):
        at = y, 2 * u
        excess = min(load(row.excess, (y & 1, 2 * u), PIXELS), most)
        excess = where(_is_clipped(line, out.raw, at), min(excess, 0), excess)
        counted, surprise = excess > line.limit, cast(excess + log_total >> STEP_BITS, np.int16)
        store_inside(out.evidence.surprise, at, where(counted, surprise, 0))
        store_inside(out.evidence.doubt, at, where(counted, doubt, 0))
        _write_scores(excess, counted, y, 2 * u, out)
        out.evidence.marked[y] |= bits(counted) > 0


@inner
def _score_quads(line: Line, quads: Places, row: Row, out: _Output) -> None:
    """Turn some quads into evidence, and leave the excess of the `row` at zero."""
    for start in range(0, len(quads), BATCH):
        measure(line, quads[start : start + BATCH], row)
    for u in quads:
        widths = LOG_WIDTH[row.sharpness[0, u]] + len(line.chroma) * LOG_WIDTH[row.sharpness[1, u]]
        row.log_total[u] = (LOG_SLOTS + widths) * NAT
    done = 0
    for u in quads:
        if u >= done:
            top, bottom, done = (0, 2 * u), (1, 2 * u), u + QUADS
            larger = max(load(row.excess, top, PIXELS), load(row.excess, bottom, PIXELS))
            if bits(larger > line.limit):
                _write(line, np.int64(u), row, out)
            store(row.excess, top, fill(np.int32(0), PIXELS))
            store(row.excess, bottom, fill(np.int32(0), PIXELS))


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
    limit, steps = int(max(quiet * NAT, -8 * NAT)), np.empty(PIXELS, np.int32)
    for top in range(0, rows.size, BAND):
        for time in range(len(luma)):
            evidence = Evidence(score[time], surprise[time], doubt[time], marked[time])
            out = _Output(evidence, raw[time], doubts, scores, steps)
            for v in range(top, min(top + BAND, rows.size)):
                line = Line(luma[time], chroma[time], density, v, limit)
                count = list_unusual(line, found)
                if count:
                    count = sift(line, narrowing[time, :, rows[v]], columns, found[:count], row)
                    _score_quads(line, found[:count], row, out)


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
