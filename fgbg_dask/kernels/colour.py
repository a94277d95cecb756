"""RGB to the planes that video decoders give (full-range BT.601, chroma at half size)."""

import numpy as np

from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.kernels.compile import kernel


def planes_from_rgb(rgb: Bytes, out: Frames) -> None:
    """Fill `out` from (time, y, x, 3). Chroma is the mean over each 2x2 square."""
    for index, picture in enumerate(rgb):
        rows = np.ascontiguousarray(picture).reshape(len(picture), -1).view()
        rows.flags.writeable = False  # so that one compiled version serves every source
        _convert(rows, out.luma[index], out.chroma_planes[index])


@kernel
def _convert(rgb: Bytes, luma: Bytes, chroma: Bytes) -> None:
    height, width = luma.shape
    # Blue and red less luma, summed down each pair of rows; an odd edge counts twice.
    blue, red = np.empty(width + 1, np.int16), np.empty(width + 1, np.int16)
    for top in range(0, height, 2):
        blue[:] = 0
        red[:] = 0
        for y in (top, min(top + 1, height - 1)):
            row, out = rgb[y], luma[y]
            for x in range(width):
                r, g, b = row[3 * x], row[3 * x + 1], row[3 * x + 2]
                level = np.uint16(77 * r + 150 * g + 29 * b + 128) >> 8
                out[x] = level
                blue[x] += b - level
                red[x] += r - level
        blue[width], red[width] = blue[width - 1], red[width - 1]
        for plane in range(len(chroma)):
            sums, scale = (red, 2922) if plane else (blue, 2312)  # 2**16 / 4 / (1.402 or 1.772)
            out = chroma[plane, top // 2]
            for x in range(out.size):
                value = np.int32((sums[2 * x] + sums[2 * x + 1]) * scale + (257 << 13)) >> 14
                out[x] = min(max(value, 0), 255)
