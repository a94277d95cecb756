"""Which pixels' labels are at stake, by the surprises of their channels or by bounds on those.

Here values are pictures, of luma (y, x) and chroma (plane, v, u), and flags are (y, strip).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.evidence import MAX_SURPRISE, SURPRISE_STEPS, Steps
from fgbg_dask.kernels.labels import (
    BAND,
    MARGIN,
    STRIP,
    Words,
    flag_foreground,
    place_of,
    read_labels,
)
from fgbg_dask.kernels.lanes import (
    Lanes,
    bits,
    cast,
    count_bits,
    fill,
    load,
    load_inside,
    lowest_bit,
    shuffle,
    store,
    unbits,
    view_as,
    where,
)
from fgbg_dask.kernels.mrf import Markov, mrf_pass
from fgbg_dask.kernels.places import listed

QUADS = STRIP // 2
ONE = np.uint64(1)
_each_twice = shuffle(np.arange(STRIP) // 2)


@inner
def _joint(luma: Steps, chroma: Steps, y: int, strip: int) -> Lanes:
    total = cast(load(luma, (y, strip * STRIP), STRIP), np.uint16)
    for plane in range(len(chroma)):
        tint = _each_twice(load(chroma, (plane, y // 2, strip * QUADS), QUADS))
        total = min(total + cast(tint, np.uint16), MAX_SURPRISE)
    return cast(total, np.int16)


@inner
def _score_at_most(luma: Steps, chroma: Steps, most: Bytes, y: int, x: int) -> int:
    total = np.int64(most[np.uint64(luma[y, x])])
    for plane in range(len(chroma)):
        total += most[np.uint64(chroma[plane, y >> 1, x >> 1])]
    return int(total)


@kernel
def louder(
    luma: Steps, chroma: Steps, among: Words, low: int, high: int, most: Bytes, enough: int
) -> Words:
    """The pixels `among` some whose joint surprise is above `high`.

    Above `low` will do, if the `most` scores that its channels' surprises allow add up to `enough`.
    """
    out = np.zeros_like(among)
    for y in range(among.shape[0]):
        for strip in range(among.shape[1]):
            if among[y, strip]:
                joint = _joint(luma, chroma, y, strip)
                word = bits(joint > high) & among[y, strip]
                open_ = bits(joint > low) & among[y, strip] & ~word
                while open_:
                    lane = lowest_bit(open_)
                    score = _score_at_most(luma, chroma, most, y, strip * STRIP + lane)
                    word |= np.uint64(score >= enough) << np.uint64(lane)
                    open_ &= open_ - ONE
                out[y, strip] = word
    return out


@kernel
def pack(picture: Bytes) -> Words:
    """The flags of (y, x) as words."""
    height, width = picture.shape
    out = np.empty((height, -(-width // STRIP)), np.uint64)
    for y in range(height):
        for strip in range(out.shape[1]):
            out[y, strip] = bits(load_inside(picture, (y, strip * STRIP), STRIP) > 0)
    return out


@kernel
def count(flags: Words) -> int:
    total = 0
    for word in flags.ravel():
        total += count_bits(word)
    return total


@kernel
def flag_channels(flags: Words, tints: int) -> Words:
    """Flags for every group. Chroma is flagged if any of its pixels is."""
    height, strips = flags.shape
    chroma = np.zeros((tints, (height + 1) // 2, (strips + 1) // 2), np.uint64)
    for y in range(height if tints else 0):
        for strip in range(chroma.shape[2]):
            pixels = cast(unbits(load_inside(flags, (y, 2 * strip), 2)), np.uint8)
            chroma[0, y >> 1, strip] |= bits(view_as(pixels, np.uint16) > 0)
            chroma[1, y >> 1, strip] = chroma[0, y >> 1, strip]
    return np.concatenate((flags.ravel(), chroma.ravel()))


@kernel
def with_majorities(flags: Words, width: int, passes: int, radius: int) -> Words:
    """The flagged pixels, joined in each pass by those that have most neighbours among them.

    This is the MRF, with a ratio that is decisive where flagged and zero elsewhere.
    """
    height, strips = flags.shape
    no_doubt = np.empty((height, 0), np.uint8)
    labels = read_labels(np.empty((height, width), np.uint8), np.zeros(height, np.uint8))
    words = labels.words[1:-1, MARGIN : MARGIN + height]
    ratio = np.empty((strips, height, STRIP), np.int16)
    words[:], decisive = flags.T, fill(np.int16(MAX_SURPRISE), STRIP)
    field = Markov(radius, float(SURPRISE_STEPS), False, MAX_SURPRISE)
    flag_foreground(labels, radius)
    for _ in range(passes):
        cells = listed(labels.due)
        labels.due[:] = 0
        for cell in cells:
            strip, band = place_of(labels, cell)
            for y in range(band * BAND, min((band + 1) * BAND, height)):
                store(ratio, (strip, y, 0), where(unbits(flags[y, strip]), decisive, 0))
        mrf_pass(ratio, no_doubt, False, field, cells, labels)
    return words.T.copy()


@kernel
def write_joint(
    luma: NDArray[Any], chroma: NDArray[Any], by_sum: NDArray[Any], flags: Words, out: NDArray[Any]
) -> None:
    """Set the flagged pixels of `out` to `by_sum` at the sum of their channels."""
    for y in range(flags.shape[0]):
        for strip in range(flags.shape[1]):
            word = flags[y, strip]
            while word:
                x, word = np.uint64(strip * STRIP + lowest_bit(word)), word & word - ONE
                total: Any = np.int64(luma[y, x])
                for plane in range(len(chroma)):
                    total += chroma[plane, y >> 1, x >> ONE]
                out[y, x] = by_sum[np.uint64(min(total, by_sum.size - 1))]
