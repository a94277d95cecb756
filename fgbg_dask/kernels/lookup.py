"""Evidence from a `Table` of luma, then Cb, then Cr, for quads that leave their quiet ranges."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.evidence import MAX_SURPRISE, Evidence
from fgbg_dask.kernels.lanes import Lanes, bits, cast, load_inside, prefetch, view_as
from fgbg_dask.kernels.places import Places, first_bits, list_bits
from fgbg_dask.kernels.table import Table, entry_index

PIXELS = 64  # along a row, tested at a time
CHROMA = 4  # a quad's first entries are of its luma
Words = NDArray[np.uint64]


@inner
def _is_quiet(table: Table, pixel: int, level: int, score: int, surprise: int) -> bool:
    entry = table.entries[entry_index(table, pixel, level)]
    return bool(entry["score"] <= score and entry["surprise"] <= surprise)


@kernel
def set_quiet_ranges(
    table: Table, first: int, stop: int, score: int, surprise: int, out: Bytes
) -> None:
    """Find the levels about some pixels' modes that have at most this `score` and `surprise`.

    `out` is (2, pixel): the first of them, and how many there are, up to 255.
    """
    for pixel in range(first, stop):
        low: Any = np.int64(table.mode[pixel])
        end = low
        while end < 256 and _is_quiet(table, pixel, end, score, surprise):
            end += 1
        while low > 0 and _is_quiet(table, pixel, low - 1, score, surprise):
            low -= 1
        out[0, pixel], out[1, pixel] = low, min(end - low, 255)


@inner
def _outside(levels: Lanes, ranges: Bytes, pixel: int) -> Lanes:
    """For `PIXELS` levels. Below the first quiet level, the difference wraps around."""
    beyond = levels - load_inside(ranges, (0, pixel), PIXELS)
    return beyond >= load_inside(ranges, (1, pixel), PIXELS)


@inner
def _list_loud(luma: Bytes, chroma: Bytes, ranges: Bytes, v: int, every: bool, out: Places) -> int:
    """List the quads of a row that have a level outside its range, or `every` quad."""
    (height, width), (tints, rows, columns), count = luma.shape, chroma.shape, 0
    for u in range(0, columns, PIXELS):
        word = ~np.uint64(0) if every else np.uint64(0)
        for plane in range(tints):
            at = luma.size + (plane * rows + v) * columns + u
            word |= bits(_outside(load_inside(chroma, (plane, v, u), PIXELS), ranges, at))
        for y in range(2 * v, min(2 * v + 2, height)):
            for x in range(2 * u, min(2 * (u + PIXELS), width), PIXELS):
                loud = _outside(load_inside(luma, (y, x), PIXELS), ranges, y * width + x)
                word |= bits(view_as(cast(loud, np.uint8), np.uint16) > 0) << np.uint64(x // 2 - u)
        count = list_bits(word & first_bits(columns - u), u, out, count)
    return count


@inner
def _pixel_of(luma: Bytes, v: int, u: int, corner: int) -> tuple[np.uint64, np.uint64]:
    """(y, x). A quad that the frame's edge cuts repeats its pixels."""
    y, x = min(2 * v + (corner >> 1), len(luma) - 1), min(2 * u + (corner & 1), luma.shape[1] - 1)
    return np.uint64(y), np.uint64(x)


@inner
def _find_entries(
    table: Table, luma: Bytes, chroma: Bytes, v: int, quads: Places, out: Words
) -> None:
    """Where some quads' entries are. They are fetched together, as each may miss the cache."""
    tints, rows, columns = chroma.shape
    for i in range(quads.size):
        for corner in range(CHROMA):
            y, x = _pixel_of(luma, v, quads[i], corner)
            out[i, corner] = entry_index(table, y * np.uint64(luma.shape[1]) + x, luma[y, x])
            prefetch(table.entries, out[i, corner])
        for plane in range(tints):
            pixel = luma.size + (plane * rows + v) * columns + quads[i]
            out[i, CHROMA + plane] = entry_index(table, pixel, chroma[plane, v, quads[i]])
            prefetch(table.entries, out[i, CHROMA + plane])


@inner
def _look_up_row(
    table: Table,
    luma: Bytes,
    chroma: Bytes,
    time: int,
    v: int,
    quads: Places,
    found: Words,
    by_sum: Bytes,
    least: tuple[int, int],
    out: Evidence,
) -> None:
    _find_entries(table, luma, chroma, v, quads, found)
    scores, surprises, marked = out.score[time], out.surprise[time], False
    for i in range(quads.size):
        tint_score = tint_surprise = 0
        for plane in range(len(chroma)):
            entry = table.entries[found[i, CHROMA + plane]]
            tint_score, tint_surprise = (
                tint_score + entry["score"],
                tint_surprise + entry["surprise"],
            )
        for corner in range(CHROMA):
            entry, at = table.entries[found[i, corner]], _pixel_of(luma, v, quads[i], corner)
            score, surprise = tint_score + entry["score"], tint_surprise + entry["surprise"]
            scores[at] = by_sum[np.uint64(score)] * (score >= least[0])
            surprises[at] = min(surprise, MAX_SURPRISE) * (surprise >= least[1])
            marked |= (score >= least[0]) | (surprise >= least[1])
    if marked:
        out.marked[time, 2 * v : 2 * v + 2] = 1


@kernel
def look_up(
    table: Table,
    ranges: Bytes,
    luma: Bytes,
    chroma: Bytes,
    by_sum: Bytes,
    least: tuple[int, int],
    out: Evidence,
) -> None:
    """Put the evidence of frames into a blank `out`. `by_sum` joins the channels' scores.

    Only sums of scores, and surprises, that reach the `least` are wanted.
    """
    rows, columns = chroma.shape[2:]
    quads, found = np.empty(columns, np.uint32), np.empty((columns, CHROMA + 2), np.uint64)
    for v in range(rows):  # a row's entries stay in the cache from one frame to the next
        for time in range(len(luma)):
            count = _list_loud(luma[time], chroma[time], ranges, v, min(least) <= 0, quads)
            if count:
                _look_up_row(
                    table,
                    luma[time],
                    chroma[time],
                    time,
                    v,
                    quads[:count],
                    found,
                    by_sum,
                    least,
                    out,
                )
