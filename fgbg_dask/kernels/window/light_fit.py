"""Fit a frame's light to a reference, on flattened probes.

The frame is taken to be gain * reference + offset, with a gain that varies smoothly over the
picture. Objects have sharp edges, so a robust fit leaves them out.
"""

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import NEUTRAL, Bytes
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.lanes import (
    bits,
    cast,
    count_bits,
    load,
    load_inside,
    store,
    store_inside,
    where,
)
from fgbg_dask.kernels.window.grids import Picture

LANES = 32
BLACK, WHITE = 2, 250  # probes beyond these are clipped, and say nothing about the gain
DARK = 24  # levels: a frame this dark may show no edges for want of light
LEAST_GAIN = 0.05
TOLERANCE = 8.0  # levels: the least residual that makes a probe an outlier
CHANGED = 12.0  # levels left unexplained around a probe that has changed
SLIGHT = 2.0  # levels: light that moves no probe by more is not worth undoing
RELIT_SHARE = 0.08  # of the probes must change, with their edges in place, to be other lighting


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
        a, b = right[i] - left[i], below[i] - above[i]
        c, d = after[i] - before[i], under[i] - over[i]
        along, strength = a * c + b * d, c * c + d * d
        agrees = along * abs(along) > np.float32(0.6) * (a * a + b * b) * strength
        new = a * a + b * b > np.float32(900) + np.float32(9) * strength
        out[i] = -1 if new else (2 * agrees - 1) * (strength > np.float32(36))


@kernel
def _commonest_ratio(seen: Picture, expected: Picture, edges: NDArray[np.int8]) -> float:
    """The mode of (seen + 8) / (expected + 8), which holds even where objects hide most probes."""
    bins = np.zeros(256, np.int32)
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
def _at_most(values: Bytes, limit: int) -> int:
    count = values.size
    for i in range(0, values.size, 64):
        count -= count_bits(bits(load_inside(values, i, 64) > limit))
    return count


@kernel
def _weigh(
    seen: Picture,
    expected: Picture,
    gain: Picture,
    offset: float,
    residual: Picture,
    weight: Picture,
    tolerance: Picture,
) -> float:
    """Set Tukey's weights, and return their scale, from the quarter of probes that fit best."""
    quarters, usable = np.empty(seen.size, np.uint8), 0
    for i in range(0, seen.size, LANES):
        levels, usual = load_inside(seen, i, LANES), load_inside(expected, i, LANES)
        misfit = levels - load_inside(gain, i, LANES) * usual - offset
        unclipped = (usual > BLACK) & (usual < WHITE) & (levels < WHITE)
        store_inside(residual, i, misfit)
        store_inside(weight, i, cast(unclipped, np.float32))
        size = where(unclipped, min(abs(misfit) * 4, 255), 255)
        store_inside(quarters, i, cast(size, np.uint8))
        usable += count_bits(bits(unclipped))
    quartile = 0  # in quarters of a level
    while 9 * quartile / 4 < 3 * TOLERANCE and _at_most(quarters, quartile) < usable // 4:
        quartile += 1
    scale = np.float32(1 / min(max(9 * quartile / 4, TOLERANCE), 3 * TOLERANCE))
    for i in range(0, seen.size, LANES):
        off = load_inside(residual, i, LANES) * scale / max(load_inside(tolerance, i, LANES), 1)
        inside = max(1 - off * off, 0)
        store_inside(weight, i, load_inside(weight, i, LANES) * (inside * inside))
    return float(1 / scale)


@inner
def _copy(source: Picture, start: int, out: Picture, at: int, count: int) -> None:
    source, out = source[start : start + count], out[at : at + count]
    for i in range(0, count, LANES):
        store_inside(out, i, load_inside(source, i, LANES))


@inner
def _sum_ahead(values: Picture, size: int, count: int, step: int) -> None:
    """Replace the first `size` values by the sum of `count` of them, `step` apart."""
    for i in range(0, size, LANES):
        total = load(values, i, LANES)
        for shift in range(1, count):
            total += load(values, i + shift * step, LANES)
        store(values, i, total)


@kernel
def _box_sums(values: Picture, columns: int, radius: int) -> Picture:
    """Sums over the square about each element of a flattened picture."""
    rows, stride = values.size // columns, columns + radius
    size = rows * stride
    padded = np.zeros(size + 2 * radius * (stride + 1) + 2 * LANES, np.float32)
    for row in range(rows):
        _copy(values, row * columns, padded, (row + radius) * stride + radius, columns)
    _sum_ahead(padded, size + 2 * radius, 2 * radius + 1, stride)
    _sum_ahead(padded, size, 2 * radius + 1, 1)
    out = np.empty_like(values)
    for row in range(rows):
        _copy(padded, row * stride, out, row * columns, columns)
    return out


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
def _fit_evenly(
    seen: Picture,
    expected: Picture,
    slope: float,
    gain: Picture,
    residual: Picture,
    weight: Picture,
    tolerance: Picture,
) -> float:
    """From a first `slope`, set one gain and return one offset, by weighted least squares."""
    gain[:], offset = slope, 8 * (slope - 1)
    for _ in range(2):
        _weigh(seen, expected, gain, offset, residual, weight, tolerance)
        n = x = xx = e = xe = np.float32(0)
        for i in range(seen.size):
            w, level = weight[i], expected[i]
            n, x, xx = n + w, x + w * level, xx + w * level * level
            e, xe = e + w * residual[i], xe + w * level * residual[i]
        n, xx = n * np.float32(1.002) + np.float32(1), xx + np.float32(100)  # for flat scenes
        determinant = np.float64(n) * xx - np.float64(x) * x
        slope += (np.float64(n) * xe - np.float64(x) * e) / determinant
        offset += (np.float64(xx) * e - np.float64(x) * xe) / determinant
        gain[:] = max(slope, LEAST_GAIN)
    return offset


@kernel
def _spread_gain(
    expected: Picture, weight: Picture, columns: int, scale: float, gain: Picture, residual: Picture
) -> bool:
    """Move each gain toward the fitting probes around it, and return whether they still move."""
    pulls = _smooth(weight * expected * residual, columns)
    masses, moved = _smooth(weight * expected * expected, columns), 0
    for i in range(0, gain.size, LANES):
        step = load_inside(pulls, i, LANES) / (load_inside(masses, i, LANES) + 100_000)
        store_inside(gain, i, max(load_inside(gain, i, LANES) + step, LEAST_GAIN))
        shift = step * load_inside(expected, i, LANES)
        store_inside(residual, i, load_inside(residual, i, LANES) - shift)
        moved += count_bits(bits(abs(shift) > scale / 5))
    return moved >= 3


@kernel
def fit_light(
    probes: Picture,
    reference: Picture,
    gains: Picture,
    offsets: Picture,
    saturations: Picture,
    residuals: Picture,
    all_edges: NDArray[np.int8],
    changed: Picture,
    relit: NDArray[np.bool_],
    same: NDArray[np.bool_],
) -> None:
    """Fill the parts of a `Light` for each frame's `probes`."""
    columns, expected = reference.shape[2], reference[0].ravel()
    weight, tolerance = np.empty_like(expected), np.empty_like(expected)
    for time in range(len(probes)):
        seen, gain, residual = probes[time, 0].ravel(), gains[time].ravel(), residuals[time].ravel()
        edges, tolerance[:] = all_edges[time].ravel(), 1
        _compare_edges(seen, expected, columns, edges)
        slope = _commonest_ratio(seen, expected, edges)
        offset = _fit_evenly(seen, expected, slope, gain, residual, weight, tolerance)
        # A fit that rests on probes whose edges are hidden has matched an object, not the light.
        hidden_edges = (weight * edges).sum() < -0.5 * (weight * np.abs(edges)).sum() - 4
        if covered := hidden_edges and seen.mean() > DARK:
            gain[:], offset = 1, 0

        scale = _weigh(seen, expected, gain, offset, residual, weight, tolerance)
        changed[time], relit[time] = _change(residual, edges, columns)
        if relit[time]:  # the light is known to vary, so follow it wherever no object is
            hidden = _box_sums((edges < 0).astype(np.float32), columns, 1)
            tolerance[:] = np.where(hidden < 3, 3, 1)
        if covered:
            weight[:] = 0
        for left in range(11, -1, -1):
            if not _spread_gain(expected, weight, columns, scale, gain, residual) or not left:
                break
            scale = _weigh(seen, expected, gain, offset, residual, weight, tolerance)

        offsets[time, 0] = offset
        if len(reference) > 1:
            saturations[time] = _fit_chroma(probes[time], reference, gain, weight, offsets[time])
        shift = np.abs((gain - np.float32(1)) * expected + np.float32(offset)).max()
        tint = np.abs(offsets[time, 1:]).max()
        same[time] = shift <= SLIGHT and tint < 1 and abs(saturations[time] - 1) < 0.05
        if same[time]:
            gain[:], offsets[time, :], saturations[time] = 1, 0, 1
