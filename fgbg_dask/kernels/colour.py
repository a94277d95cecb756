"""RGB to the planes that video decoders give (full-range BT.601, chroma at half size)."""

import numpy as np

from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.lanes import (
    Lanes,
    cast,
    load,
    load_inside,
    prefetch,
    shuffle,
    store_inside,
    view_as,
    where,
)

PIXELS = 32  # converted at a time, whose bytes are the first 96 of these:
BYTES = 128
_red, _green, _blue = (shuffle(3 * np.arange(PIXELS) + channel) for channel in range(3))
COLUMNS = np.arange(PIXELS, dtype=np.int16)


def planes_from_rgb(rgb: Bytes, out: Frames) -> None:
    """Fill `out` from (time, y, x, 3). Chroma is the mean over each 2x2 square."""
    for index, picture in enumerate(rgb):
        rows = np.ascontiguousarray(picture).reshape(len(picture), -1).view()
        rows.flags.writeable = False  # so that one compiled version serves every source
        _convert(rows, out.luma[index], out.chroma_planes[index])


@inner
def _split(rgb: Bytes, y: int, x: int, luma: Bytes) -> tuple[Lanes, Lanes]:
    """Set the luma of some pixels, and return their blue and red less that luma."""
    prefetch(rgb, (min(y + 2, len(rgb) - 1), 3 * x))
    prefetch(rgb, (min(y + 2, len(rgb) - 1), min(3 * x + 64, rgb.shape[1] - 1)))
    mixed = load_inside(rgb, (y, 3 * x), BYTES)
    r, g, b = (
        cast(_red(mixed), np.uint16),
        cast(_green(mixed), np.uint16),
        cast(_blue(mixed), np.uint16),
    )
    level = 77 * r + 150 * g + 29 * b + 128 >> 8
    store_inside(luma, (y, x), cast(level, np.uint8))
    return view_as(b - level, np.int16), view_as(r - level, np.int16)


@inner
def _tint(columns: Lanes, scale: int, odd: int) -> Lanes:
    """Chroma from the sums of two rows. Column `odd` has no other beside it, so counts twice."""
    pairs = view_as(where(load(COLUMNS, 0, PIXELS) == odd, 2 * columns, columns), np.int32)
    total = (pairs << 16 >> 16) + (pairs >> 16)
    return cast(min(max(total * scale + (257 << 13) >> 14, 0), 255), np.uint8)


@kernel
def _convert(rgb: Bytes, luma: Bytes, chroma: Bytes) -> None:
    height, width = luma.shape
    for top in range(0, height, 2):
        for x in range(0, width, PIXELS):
            blue, red = _split(rgb, top, x, luma)
            bluer, redder = _split(rgb, min(top + 1, height - 1), x, luma)  # as does an odd row
            odd = min(width - 1 - x, PIXELS) if width % 2 else PIXELS
            if len(chroma):  # the scales are 2**14 / 4 / (1.772 or 1.402)
                store_inside(chroma, (0, top // 2, x // 2), _tint(blue + bluer, 2312, odd))
                store_inside(chroma, (1, top // 2, x // 2), _tint(red + redder, 2922, odd))
