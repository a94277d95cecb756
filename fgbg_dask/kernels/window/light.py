"""How a frame's light differs from a reference, measured on probes, and how to undo it.

The frame is taken to be gain * reference + offset, with a gain that varies smoothly over the
picture. Objects have sharp edges, so a robust fit leaves them out.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.kernels.compile import gufunc, inner, kernel
from fgbg_dask.kernels.window.grids import Cells, Picture

NEUTRAL = 128  # the chroma of grey
BLACK, WHITE = 2, 250  # probes beyond these are clipped, and say nothing about the gain
TOLERANCE = 8.0  # levels: the least residual that makes a probe an outlier
SMOOTHING = 3  # probes: the radius within which the gain is averaged
CHANGED = 12.0  # levels left unexplained around a probe that has changed
RELIT_SHARE = 0.12  # of the probes must change, with their edges in place, to be other lighting


class Light(NamedTuple):
    """The light of some frames, relative to a reference."""

    gain: Picture
    """(time, row, column)."""
    offset: Picture
    """(time, 3): of luma, Cb and Cr."""
    residual: Picture
    """(time, row, column): the luma that gain and offset do not explain."""
    relit: NDArray[np.bool_]
    """(time,): much of the picture is unexplained, yet it still shows the reference's edges."""

    @classmethod
    def measure(cls, probes: Picture, reference: Picture) -> Self:
        """Fit (time, channel, row, column) to one (channel, row, column)."""
        gain, residual = np.empty((2, len(probes), *probes.shape[2:]), np.float32)
        light = cls(
            gain, np.zeros((len(probes), 3), np.float32), residual, np.empty(len(gain), "?")
        )
        _measure(np.ascontiguousarray(probes), np.ascontiguousarray(reference), *light)
        return light

    def __call__(self, times: slice | NDArray[np.int64] | NDArray[np.bool_]) -> Self:
        """The light of some of the frames."""
        return type(self)(*(part[times] for part in self))

    def undo_coarse(self, pictures: Picture, rows: Cells, columns: Cells) -> Picture:
        """Coarse pictures in the reference's light. `rows` and `columns` name each one's probe."""
        channels = pictures.shape[1]
        neutral = np.array([0, NEUTRAL, NEUTRAL], np.float32)[:channels, None, None]
        gain = self.gain.take(rows, axis=1).take(columns, axis=2)[:, None]
        shifted = pictures - (neutral + self.offset[:, :channels, None, None])
        return np.clip(shifted / gain + neutral, 0, 255)

    def undo(self, frames: Frames, rows: Cells, columns: Cells, out: Frames) -> None:
        """Even-sized frames in the reference's light. `rows`, `columns` name each quad's probe."""
        chroma = frames.chroma_planes
        _undo(
            frames.luma, chroma, self.gain, self.offset, rows, columns, out.luma, out.chroma_planes
        )


@inner
def _commonest_ratio(seen: Picture, expected: Picture, bins: NDArray[np.int32]) -> float:
    """The mode of (seen + 8) / (expected + 8), which holds even where objects hide most probes."""
    bins[:] = 0
    for i in range(seen.size):
        if BLACK < expected[i] < WHITE and seen[i] < WHITE:
            place = (seen[i] - expected[i]) / (seen[i] + expected[i] + np.float32(16))
            bins[np.uint32(place * np.float32(127) + np.float32(128.5))] += 1
    best, most = 128, 0
    for i in range(2, 255):
        count = bins[i - 1] + 2 * bins[i] + bins[i + 1]
        if count > most:
            best, most = i, count
    return (best - 1) / (255 - best)


@inner
def _weigh(
    seen: Picture,
    expected: Picture,
    gain: Picture,
    offset: float,
    residual: Picture,
    weight: Picture,
    bins: NDArray[np.int32],
) -> None:
    """Tukey's weights, with a scale from the quarter of the usable probes that fit best."""
    for i in range(seen.size):
        residual[i] = seen[i] - gain[i] * expected[i] - np.float32(offset)
        weight[i] = (expected[i] > BLACK) & (expected[i] < WHITE) & (seen[i] < WHITE)
    bins[:] = 0
    for i in range(seen.size):
        bins[np.uint32(min(abs(residual[i]) * np.float32(4), np.float32(255)))] += weight[i] > 0
    quartile, left = 0, bins.sum() // 4 - bins[0]
    while left > 0:
        quartile += 1
        left -= bins[quartile]
    scale = np.float32(1 / max(TOLERANCE, 9 * quartile / 4))
    for i in range(seen.size):
        inside = max(np.float32(1) - (residual[i] * scale) ** 2, np.float32(0))
        weight[i] *= inside * inside


@kernel
def _box_sums(values: Picture, columns: int, radius: int) -> Picture:
    """Sums over the square about each element of a flattened picture."""
    rows, stride = values.size // columns, columns + radius
    size = rows * stride
    padded = np.zeros(size + 2 * radius * (stride + 1), np.float32)
    for row in range(rows):
        line = padded[(row + radius) * stride + radius :]
        for column in range(columns):
            line[column] = values[np.uint64(row * columns + column)]
    down, across = np.zeros(size + 2 * radius, np.float32), np.zeros(size, np.float32)
    for source, sums, step in ((padded, down, stride), (down, across, stride // stride)):
        for shift in range(2 * radius + 1):
            line = source[shift * step :]
            for i in range(sums.size):
                sums[i] += line[i]
    for row in range(rows):
        line = across[row * stride :]
        for column in range(columns):
            padded[np.uint64(row * columns + column)] = line[column]
    return padded[: values.size]


@kernel
def _is_relit(seen: Picture, expected: Picture, residual: Picture, columns: int) -> bool:
    """Whether much has changed without hiding the edges, as a lamp does and an object does not."""
    nearby = _box_sums(residual, columns, 1)
    changed = edges = agreeing = 0
    for i in range(columns + 1, seen.size - columns - 1):
        if abs(nearby[i]) > 9 * CHANGED and abs(residual[i]) > CHANGED:
            changed += 1
            a, b = seen[i + 1] - seen[i - 1], seen[i + columns] - seen[i - columns]
            c, d = expected[i + 1] - expected[i - 1], expected[i + columns] - expected[i - columns]
            if c * c + d * d > 36:
                edges += 1
                agreeing += a * c + b * d > 0.7 * ((a * a + b * b) * (c * c + d * d)) ** 0.5
    return changed > RELIT_SHARE * seen.size and agreeing > 0.55 * edges + 4


@kernel
def _measure(
    probes: Picture,
    reference: Picture,
    gains: Picture,
    offsets: Picture,
    residuals: Picture,
    relit: NDArray[np.bool_],
) -> None:
    columns, expected = reference.shape[2], reference[0].ravel()
    size = expected.size
    weight, bins = np.empty(size, np.float32), np.empty(256, np.int32)
    pull, mass = np.empty(size, np.float32), np.empty(size, np.float32)
    for time in range(len(probes)):
        seen, gain, residual = probes[time, 0].ravel(), gains[time].ravel(), residuals[time].ravel()
        slope = _commonest_ratio(seen, expected, bins)
        offset = 8 * (slope - 1)
        gain[:] = slope
        for _ in range(2):  # one gain and one offset, by weighted least squares
            _weigh(seen, expected, gain, offset, residual, weight, bins)
            n = x = xx = e = xe = np.float32(0)
            for i in range(size):
                w, level = weight[i], expected[i]
                n, x, xx = n + w, x + w * level, xx + w * level * level
                e, xe = e + w * residual[i], xe + w * level * residual[i]
            n, xx = n * np.float32(1.002) + np.float32(1), xx + np.float32(100)  # for flat scenes
            determinant = np.float64(n) * xx - np.float64(x) * x
            slope += (np.float64(n) * xe - np.float64(x) * e) / determinant
            offset += (np.float64(xx) * e - np.float64(x) * xe) / determinant
            gain[:] = max(slope, 0.05)
        for _ in range(12):  # then local gains, which spread outward from the probes that fit
            _weigh(seen, expected, gain, offset, residual, weight, bins)
            for i in range(size):
                pull[i] = weight[i] * expected[i] * residual[i]
                mass[i] = weight[i] * expected[i] * expected[i]
            pulls, masses = _box_sums(pull, columns, SMOOTHING), _box_sums(mass, columns, SMOOTHING)
            moved = 0
            for i in range(size):
                step = pulls[i] / (masses[i] + np.float32(20_000))
                gain[i] = max(gain[i] + step, np.float32(0.05))
                residual[i] -= step * expected[i]
                moved += abs(step * expected[i]) > np.float32(1.5)
            if moved < 3:
                break
        offsets[time, 0] = offset
        for channel in range(1, len(reference)):
            colour, usual = probes[time, channel].ravel(), reference[channel].ravel()
            n = e = np.float32(0)
            for i in range(size):
                shift = colour[i] - np.float32(NEUTRAL) - gain[i] * (usual[i] - np.float32(NEUTRAL))
                n, e = n + weight[i], e + weight[i] * shift
            offsets[time, channel] = e / (n + 1)
        relit[time] = _is_relit(seen, expected, residual, columns)


@inner
def _rescale(row: Bytes, scales: NDArray[np.int16], before: int, after: int, out: Bytes) -> None:
    """(row - before / 8) * scales / 1024 + after, rounded, in 16-bit arithmetic."""
    shift, base = np.int16(before), np.int16(2 * after + 1)
    for x in range(row.size):
        eighths = np.int16(8 * row[x] - shift)
        halves = np.int16((np.int32(np.int16(eighths * 8)) * np.int32(scales[x])) >> 15)
        out[x] = min(max(np.int16(halves + base) >> 1, 0), 255)


@gufunc(
    "u1[:,::1], u1[:,:,::1], f4[:,::1], f4[::1], u4[::1], u4[::1], u1[:,::1], u1[:,:,::1]",
    "(y,x),(c,v,u),(r,k),(o),(v),(u)->(y,x),(c,v,u)",
)
def _undo(
    luma: Bytes,
    chroma: Bytes,
    gain: Picture,
    offset: Picture,
    rows: Cells,
    columns: Cells,
    out_luma: Bytes,
    out_chroma: Bytes,
) -> None:
    inverse = np.empty(gain.shape[1], np.int16)
    by_quad, by_pixel = np.empty(columns.size, np.int16), np.empty(2 * columns.size, np.int16)
    for v in range(rows.size):
        if v == 0 or rows[v] != rows[v - 1]:
            for column in range(inverse.size):
                inverse[column] = 1024 / gain[rows[v], column] + 0.5
            for u in range(columns.size):
                by_quad[u] = by_pixel[2 * u] = by_pixel[2 * u + 1] = inverse[columns[u]]
        for y in (2 * v, 2 * v + 1):
            _rescale(luma[y], by_pixel, round(8 * min(max(offset[0], -255), 255)), 0, out_luma[y])
        for plane in range(len(chroma)):
            before = round(8 * (NEUTRAL + min(max(offset[1 + plane], -127), 127)))
            _rescale(chroma[plane, v], by_quad, before, NEUTRAL, out_chroma[plane, v])
