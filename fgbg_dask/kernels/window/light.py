"""How a frame's light differs from a reference, measured on probes, and how to undo it.

The frame is taken to be gain * reference + offset, with a gain that varies smoothly over the
picture. Objects have sharp edges, so a robust fit leaves them out.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.kernels.compile import gufunc, inner, kernel
from fgbg_dask.kernels.window.grids import PROBE_SPACING, Cells, Picture

NEUTRAL = 128  # the chroma of grey
BLACK, WHITE = 2, 250  # probes beyond these are clipped, and say nothing about the gain
CLIPPED_BLACK, CLIPPED_WHITE = 17, 232  # pixels beyond these may be: video ends at 16 and 235
DARK = 24  # levels: a frame this dark may show no edges for want of light
TOLERANCE = 8.0  # levels: the least residual that makes a probe an outlier
CHANGED = 12.0  # levels left unexplained around a probe that has changed
STEADY = 2.0  # levels: light that moves no probe by more is not worth undoing
RELIT_SHARE = 0.08  # of the probes must change, with their edges in place, to be other lighting


class Light(NamedTuple):
    """The light of some frames, relative to a reference."""

    gain: Picture
    """(time, row, column)."""
    offset: Picture
    """(time, 3): of luma, Cb and Cr."""
    saturation: Picture
    """(time,): the gain of chroma, as a share of the luma's."""
    residual: Picture
    """(time, row, column): the luma that gain and offset do not explain."""
    edges: NDArray[np.int8]
    """(time, row, column): 1 where the reference's edge shows, -1 where it is hidden, else 0."""
    changed: Picture
    """(time,): the share of probes in patches that are left much brighter or darker."""
    relit: NDArray[np.bool_]
    """(time,): one gain does not explain the picture, yet it still shows the reference's edges."""

    @classmethod
    def measure(cls, probes: Picture, reference: Picture) -> Self:
        """Fit (time, channel, row, column) to one (channel, row, column)."""
        gain, residual = np.empty((2, len(probes), *probes.shape[2:]), np.float32)
        offset, edges = np.zeros((len(probes), 3), np.float32), np.empty(gain.shape, np.int8)
        saturation, changed = np.ones((2, len(probes)), np.float32)
        relit = np.empty(len(probes), bool)
        light = cls(gain, offset, saturation, residual, edges, changed, relit)
        _measure(np.ascontiguousarray(probes), np.ascontiguousarray(reference), *light)
        return light

    def undo_thumbnails(self, pictures: Picture) -> Picture:
        """Thumbnails in the reference's light."""
        _, channels, rows, columns = pictures.shape
        neutral = np.array([0, NEUTRAL, NEUTRAL], np.float32)[:channels, None, None]
        gain = self.gain.repeat(PROBE_SPACING, axis=2).repeat(PROBE_SPACING, axis=1)
        shifted = pictures - (neutral + self.offset[:, :channels, None, None])
        shifted[:, 1:] /= self.saturation[:, None, None, None]
        return np.clip(shifted / gain[:, None, :rows, :columns] + neutral, 0, 255)

    def undo(self, frames: Frames, rows: Cells, columns: Cells) -> Frames:
        """Even-sized frames in the reference's light. `rows`, `columns` name each quad's probe."""
        if not self.offset.any() and (self.gain == 1).all():
            return frames
        out = Frames.empty(len(frames), frames.shape, colour=frames.chroma is not None)
        light = self.gain, self.offset, self.saturation
        _undo(frames.luma, frames.chroma_planes, *light, rows, columns, out.luma, out.chroma_planes)
        return out


def unclipped(undone: Picture, raw: Picture) -> Picture:
    """Raise the cells that a high gain burnt out to what the other thumbnails show there."""
    luma, clipped = undone[:, 0], (raw[:, 0] >= CLIPPED_WHITE) & (undone[:, 0] < raw[:, 0] - 4)
    if (places := clipped.any(axis=0)).any():
        usual = np.zeros_like(luma[0])
        usual[places] = np.sort(luma[:, places], axis=0)[len(luma) * 5 // 6]
        np.copyto(luma, np.clip(usual, luma, raw[:, 0]), where=clipped)
    return undone


@inner
def _compare_edges(seen: Picture, expected: Picture, columns: int, edges: NDArray[np.int8]) -> None:
    """1 where a probe shows the reference's edge, -1 where it shows another, 0 if there is none."""
    edges[:] = 0
    size = seen.size - 2 * columns
    out = edges[columns:]
    above, left, right, below = seen, seen[columns - 1 :], seen[columns + 1 :], seen[2 * columns :]
    over, before, after = expected, expected[columns - 1 :], expected[columns + 1 :]
    under = expected[2 * columns :]
    for i in range(size):
        a, b, c, d = (
            right[i] - left[i],
            below[i] - above[i],
            after[i] - before[i],
            under[i] - over[i],
        )
        along, strength = a * c + b * d, c * c + d * d
        agrees = along * abs(along) > np.float32(0.6) * (a * a + b * b) * strength
        new = a * a + b * b > np.float32(900) + np.float32(9) * strength
        out[i] = -1 if new else (2 * agrees - 1) * (strength > np.float32(36))


@inner
def _commonest_ratio(
    seen: Picture, expected: Picture, edges: NDArray[np.int8], bins: NDArray[np.int32]
) -> float:
    """The mode of (seen + 8) / (expected + 8), which holds even where objects hide most probes."""
    bins[:] = 0
    for i in range(seen.size):
        if BLACK < expected[i] < WHITE and seen[i] < WHITE:
            place = (seen[i] - expected[i]) / (seen[i] + expected[i] + np.float32(16))
            bins[np.uint32(place * np.float32(127) + np.float32(128.5))] += (1 + edges[i]) ** 2
    best, most = 128, 0
    for i in range(2, 255):
        # No change is likeliest: a plain object over a plain background looks like a change too.
        count = (bins[i - 1] + 2 * bins[i] + bins[i + 1]) * (3 if i == 128 else 2)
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
    tolerance: Picture,
) -> float:
    """Set Tukey's weights, and return their scale, from the quarter of probes that fit best."""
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
    scale = np.float32(1 / min(max(9 * quartile / 4, TOLERANCE), 3 * TOLERANCE))
    for i in range(seen.size):
        off = residual[i] * scale / tolerance[i]
        inside = max(np.float32(1) - off * off, np.float32(0))
        weight[i] *= inside * inside
    return float(1 / scale)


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
def _smooth(values: Picture, columns: int) -> Picture:
    """Weighted sums over 7x7 probes. One plain box would make repeated corrections ring."""
    return _box_sums(_box_sums(values, columns, 2), columns, 1)


@kernel
def _change(residual: Picture, edges: NDArray[np.int8], columns: int) -> tuple[float, bool]:
    """The share of probes that changed, and whether the edges show through, as under a lamp."""
    sizes = np.abs(residual)
    if np.count_nonzero(sizes > CHANGED) < 8:
        return 0.0, False
    # Leaves and water change as much, but with signs that cancel.
    net, gross = _box_sums(residual, columns, 2), _box_sums(sizes, columns, 2)
    changed = shown = hidden = 0
    for i in range(sizes.size):
        if sizes[i] > CHANGED and abs(net[i]) > max(0.8 * gross[i], 15 * CHANGED):
            changed += 1
            shown += edges[i] > 0
            hidden += edges[i] < 0
    return changed / sizes.size, changed > RELIT_SHARE * sizes.size and shown > 1.2 * hidden + 8


@kernel
def _fit_chroma(
    seen: Picture, usual: Picture, gain: Picture, weight: Picture, offset: Picture
) -> float:
    """Set the offsets of Cb and Cr, and return their gain as a share of the luma's."""
    neutral, count = np.float32(NEUTRAL), weight.sum() + 1
    together = alone = 4.0 * weight.size  # in a colourless scene, chroma follows luma
    means = np.empty((3, 2))
    for channel in (1, 2):
        colours, usuals = seen[channel].ravel(), usual[channel].ravel()
        x = y = xx = xy = np.float32(0)
        for i in range(weight.size):
            w, expected, colour = weight[i], gain[i] * (usuals[i] - neutral), colours[i] - neutral
            x, y, xx = x + w * expected, y + w * colour, xx + w * expected * expected
            xy += w * expected * colour
        together, alone = together + xy - x * y / count, alone + xx - x * x / count
        means[channel, 0], means[channel, 1] = x / count, y / count
    saturation = min(max(together / alone, 0.5), 2.0)
    for channel in (1, 2):
        offset[channel] = means[channel, 1] - saturation * means[channel, 0]
    return saturation


@kernel
def _measure(
    probes: Picture,
    reference: Picture,
    gains: Picture,
    offsets: Picture,
    saturations: Picture,
    residuals: Picture,
    all_edges: NDArray[np.int8],
    changed: Picture,
    relit: NDArray[np.bool_],
) -> None:
    columns, expected = reference.shape[2], reference[0].ravel()
    size = expected.size
    weight, bins = np.empty(size, np.float32), np.empty(256, np.int32)
    tolerance = np.empty(size, np.float32)
    pull, mass = np.empty(size, np.float32), np.empty(size, np.float32)
    for time in range(len(probes)):
        seen, gain, residual = probes[time, 0].ravel(), gains[time].ravel(), residuals[time].ravel()
        edges = all_edges[time].ravel()
        _compare_edges(seen, expected, columns, edges)
        slope = _commonest_ratio(seen, expected, edges, bins)
        offset = 8 * (slope - 1)
        gain[:], tolerance[:] = slope, 1
        for _ in range(2):  # one gain and one offset, by weighted least squares
            _weigh(seen, expected, gain, offset, residual, weight, bins, tolerance)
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
        # A fit that rests on probes whose edges are hidden has matched an object, not the light.
        hidden_edges = (weight * edges).sum() < -0.5 * (weight * np.abs(edges)).sum() - 4
        if covered := hidden_edges and seen.mean() > DARK:
            gain[:], offset = 1, 0
        for spread in range(12):  # then local gains, which spread outward from probes that fit
            scale = _weigh(seen, expected, gain, offset, residual, weight, bins, tolerance)
            if spread == 0:
                changed[time], relit[time] = _change(residual, edges, columns)
                if relit[time]:  # the light is known to vary, so follow it wherever no object is
                    hidden = _box_sums((edges < 0).astype(np.float32), columns, 1)
                    tolerance[:] = np.where(hidden < 3, 3, 1)
            if covered:
                weight[:] = 0
                break
            for i in range(size):
                pull[i] = weight[i] * expected[i] * residual[i]
                mass[i] = weight[i] * expected[i] * expected[i]
            pulls, masses = _smooth(pull, columns), _smooth(mass, columns)
            moved = 0
            for i in range(size):
                step = pulls[i] / (masses[i] + np.float32(100_000))
                gain[i] = max(gain[i] + step, np.float32(0.05))
                residual[i] -= step * expected[i]
                moved += abs(step * expected[i]) > np.float32(scale / 5)
            if moved < 3:
                break
        offsets[time, 0] = offset
        if len(reference) > 1:
            saturations[time] = _fit_chroma(probes[time], reference, gain, weight, offsets[time])
        shifted = np.abs((gain - np.float32(1)) * expected + np.float32(offset)).max() > STEADY
        if (
            not shifted
            and np.abs(offsets[time, 1:]).max() < 1
            and abs(saturations[time] - 1) < 0.05
        ):
            gain[:], offsets[time, :], saturations[time] = 1, 0, 1


@inner
def _rescale(row: Bytes, scales: NDArray[np.int16], before: int, after: int, out: Bytes) -> None:
    """(row - before / 8) * scales / 1024 + after, rounded, in 16-bit arithmetic."""
    shift, base = np.int16(before), np.int16(2 * after + 1)
    for x in range(row.size):
        eighths = np.int16(8 * row[x] - shift)
        halves = np.int16((np.int32(np.int16(eighths * 8)) * np.int32(scales[x])) >> 15)
        out[x] = min(max(int(np.int16(halves + base)) >> 1, 0), 255)


@gufunc(
    "u1[:,::1], u1[:,:,::1], f4[:,::1], f4[::1], f4, u4[::1], u4[::1], u1[:,::1], u1[:,:,::1]",
    "(y,x),(c,v,u),(r,k),(o),(),(v),(u)->(y,x),(c,v,u)",
)
def _undo(
    luma: Bytes,
    chroma: Bytes,
    gain: Picture,
    offset: Picture,
    saturation: float,
    rows: Cells,
    columns: Cells,
    out_luma: Bytes,
    out_chroma: Bytes,
) -> None:
    pairs = np.empty(columns.size, np.uint32)
    by_quad, by_pixel = np.empty(columns.size, np.int16), pairs.view(np.int16)
    for v in range(rows.size):
        if v == 0 or rows[v] != rows[v - 1]:
            pair = scale = 0
            for u in range(columns.size):
                if u == 0 or columns[u] != columns[u - 1]:
                    inverse = 1024 / gain[rows[v], columns[u]]
                    pair, scale = (
                        int(inverse + 0.5) * 0x10001,
                        int(min(inverse / saturation + 0.5, 32767)),
                    )
                pairs[u], by_quad[u] = pair, scale
        for y in (2 * v, 2 * v + 1):
            _rescale(luma[y], by_pixel, round(8 * min(max(offset[0], -255), 255)), 0, out_luma[y])
        for plane in range(len(chroma)):
            before = round(8 * (NEUTRAL + min(max(offset[1 + plane], -127), 127)))
            _rescale(chroma[plane, v], by_quad, before, NEUTRAL, out_chroma[plane, v])
