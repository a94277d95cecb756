"""RGB to the planes that video decoders give (full-range BT.601, chroma at half size)."""

import numpy as np

from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.evidence import Steps


def planes_from_rgb(rgb: Bytes, out: Frames) -> None:
    """Fill `out` from (time, y, x, 3). Chroma is the mean over each 2x2 square."""
    for index, picture in enumerate(rgb):
        rows = np.ascontiguousarray(picture).reshape(len(picture), -1).view()
        rows.flags.writeable = False  # so that one compiled version serves every source
        _convert(rows, out.luma[index], out.chroma_planes[index])


@inner
def _split_row(rgb: Bytes, luma: Bytes, blue: Steps, red: Steps) -> None:
    """Set a row's luma, and its blue and red less that luma."""
    for x in range(luma.size):
        r, g, b = rgb[3 * x], rgb[3 * x + 1], rgb[3 * x + 2]
        level = np.uint16(np.uint16(77 * r + 150 * g + 29 * b + 128) >> 8)
        luma[x], blue[x], red[x] = level, b - level, r - level
    blue[luma.size], red[luma.size] = blue[luma.size - 1], red[luma.size - 1]


@kernel
def _convert(rgb: Bytes, luma: Bytes, chroma: Bytes) -> None:
    height, width = luma.shape
    blue, red = np.empty((2, width + 1), np.int16), np.empty((2, width + 1), np.int16)
    for top in range(0, height, 2):
        for half in range(2):  # an odd last row, like an odd last column, counts twice
            y = min(top + half, height - 1)
            _split_row(rgb[y], luma[y], blue[half], red[half])
        for plane in range(len(chroma)):
            rows, scale = (red, 2922) if plane else (blue, 2312)  # 2**14 / 4 / (1.402 or 1.772)
            above, below, out = rows[0], rows[1], chroma[plane, top // 2]
            for x in range(out.size):
                total = np.int16(above[2 * x] + above[2 * x + 1] + below[2 * x] + below[2 * x + 1])
                value = np.int16(np.int32(total * scale + (257 << 13)) >> 14)
                out[x] = min(max(value, np.int16(0)), np.int16(255))
