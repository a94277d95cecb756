"""The foreground model: a kernel density over the neighbours that are already foreground."""

import math

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.compile import gufunc, inner, kernel
from fgbg_dask.kernels.evidence import SURPRISE_STEPS, Steps
from fgbg_dask.kernels.rows import count_neighbours, flag_row, list_set, slide_down

Floats = NDArray[np.float64]

MIDDLE = 256
DECAY = np.exp(-np.arange(64.0))


def gaussian_kernel(variance: float) -> Floats:
    """K at the differences -255 to 255."""
    return np.exp(np.arange(-255, 256) ** 2 / (-2 * variance)) / math.sqrt(2 * math.pi * variance)


def kernel_table(luma_variance: float, chroma_variance: float) -> Floats:
    """K for luma and for chroma, with no difference at `MIDDLE` and a zero in the first place."""
    return np.pad(
        [gaussian_kernel(luma_variance), gaussian_kernel(chroma_variance)], [(0, 0), (1, 0)]
    )


@inner
def uniform_density(chroma: Bytes) -> float:
    """P_F where nothing is known: every level of every channel is equally likely."""
    return 1 / 256**3 if len(chroma) else 1 / 256


@inner
def _term(
    levels: Bytes,
    labels: Bytes,
    kernel: Floats,
    zero: int,
    tints: Floats,
    colour: bool,
    skip: int,
    i: int,
) -> float:
    """One neighbour's term, without a branch on its label: the kernel's first place is zero."""
    term = kernel[(zero + levels[i]) * np.uint64(labels[i] & (i != skip))]
    return term * tints[i] if colour else term


@inner
def neighbour_sum(
    luma: Bytes,
    chroma: Bytes,
    labels: Bytes,
    y: int,
    x: int,
    radius: int,
    kernels: Floats,
    tints: Floats,
    enough: float,
) -> float:
    """The sum of K(I[n] - I[m]) over the foreground neighbours m of n = (y, x), without n.

    `kernels` is a `kernel_table`, and K of a colour is the product over channels. `tints` is room
    for the chroma's factors along a row. The sum may stop once it is `enough`.
    """
    height, width = luma.shape
    one, middle = np.uint64(1), np.uint64(MIDDLE)
    row_n, column_n = np.uint64(y), np.uint64(x)
    top, bottom = np.uint64(max(y - radius, 0)), np.uint64(min(y + radius + 1, height))
    left, right = np.uint64(max(x - radius, 0)), np.uint64(min(x + radius + 1, width))
    start, size, centre = left & one, np.int64(right - left), np.int64(column_n - left)
    zero, total = middle - luma[row_n, column_n], 0.0
    for row in range(top, bottom):
        if len(chroma) and (row == top or not row & one):  # a new row of quads
            blue, red = (
                chroma[0, row_n >> one, column_n >> one],
                chroma[1, row_n >> one, column_n >> one],
            )
            for u in range(left >> one, (right + one) >> one):
                bluer = kernels[1, middle + chroma[0, row >> one, u] - blue]
                tint = bluer * kernels[1, middle + chroma[1, row >> one, u] - red]
                tints[u + u - left + start] = tints[u + u - left + start + one] = tint
        levels, flags, skip = luma[row, left:], labels[row, left:], centre if row == row_n else -1
        terms = levels, flags, kernels[0], zero, tints[start:], len(chroma) > 0, skip
        part = 0.0
        if size == 7:  # the usual size, which the compiler can then unroll
            for i in range(7):
                part += _term(*terms, i)
        else:
            for i in range(size):
                part += _term(*terms, i)
        total += part
        if total >= enough:
            break
    return total


@inner
def mixed_density(total: float, count: int, flat_share: float, uniform: float) -> float:
    """P_F (equation 3) from `count` neighbours, mixed with the uniform density."""
    return (1 - flat_share) * total / count + flat_share * uniform if count else uniform


@inner
def _steps(density: float) -> int:
    return round(math.log(max(density, 1e-300)) * SURPRISE_STEPS)


@inner
def _largest(row: Steps) -> np.int16:
    """The largest of zero and a row's values."""
    largest = np.int16(0)
    for x in range(row.size):
        largest = max(largest, row[x])
    return largest


@kernel
def foreground_pass(
    luma: Bytes,
    chroma: Bytes,
    surprise: Steps,
    first: Bytes,
    labels: Bytes,
    busy: Bytes,
    radius: int,
    kernels: Floats,
    flat_share: float,
    log_theta: int,
    floor: int,
    ceiling: int,
    ratio: Steps,
    hopeful: Bytes,
) -> None:
    """Set `ratio` to log(theta P_F / P_B), which is positive where equation 4 says foreground.

    The ratio is held between `floor` and `ceiling`. A pixel with no
    foreground neighbours stays at or below zero unless it passed the `first` test, and one with no
    surprise is at the floor. `busy` says
    which rows have `labels`, and `hopeful` is set to which have a positive ratio.
    """
    height, width = luma.shape
    uniform = uniform_density(chroma)
    alone = np.int16(log_theta + _steps(uniform))
    least = np.int16(max(log_theta + _steps(flat_share * uniform), -32_000))
    peak = kernels[0, MIDDLE] * kernels[1, MIDDLE] ** len(chroma)
    most = log_theta + _steps(max(mixed_density(peak, 1, flat_share, uniform), uniform))
    columns, counts = np.zeros(width + 2 * radius, np.uint8), np.zeros(width, np.int16)
    flags, words = flag_row(width)
    tints = np.empty(2 * radius + 3)
    found = np.empty(flags.size, np.uint32)
    lowest, highest, zero = np.int16(floor), np.int16(ceiling), np.int16(0)
    # The pixel above or below that shares one's chroma is a cheap neighbour to ask. If it is
    # foreground and d levels away, the ratio is at least the surprise + `twin` - `fall` d^2.
    twin = np.float32(log_theta + _steps((1 - flat_share) * peak / (2 * radius + 1) ** 2) - 2)
    fall = np.float32(
        math.log(kernels[0, MIDDLE] / kernels[0, MIDDLE + 1]) * SURPRISE_STEPS * 1.001
    )
    for y in range(height):
        out, surprises, passed = ratio[y], surprise[y], first[y]
        near = slide_down(labels, busy, y, radius, columns)
        hopeful[y] = 0
        if not _largest(surprises):
            out[:] = lowest
            continue
        if near:
            count_neighbours(columns, labels[y], radius, counts)
        else:
            counts[:] = 0
        for x in range(width):
            mine, counted = surprises[x], counts[x] > zero
            # With neighbours the ratio lies between `least` and `most`, and a bound may decide it.
            value = min(np.int16(mine + (least if counted else alone)), highest)
            value = value if counted | (passed[x] > 0) else min(value, zero)
            out[x] = max(value, lowest) if mine else lowest
            flags[x] = (
                counted & (mine > zero) & (value < highest) & (np.int16(mine + most) > lowest)
            )
        if radius and y ^ 1 < height and busy[y ^ 1]:
            own, other, labelled = luma[y], luma[y ^ 1], labels[y ^ 1]
            for x in range(width):
                apart = np.float32(np.int16(own[x] - np.int16(other[x])))
                bound = np.float32(surprises[x]) + twin - fall * apart * apart
                certain = (bound >= np.float32(highest)) & (np.uint8(labelled[x] & flags[x]) > 0)
                out[x] = highest if certain else out[x]
                flags[x] = np.uint8(0) if certain else flags[x]
        for x in found[: list_set(flags, words, found)]:
            top, known = ceiling, surprises[x] + log_theta
            short = np.uint64(min(max(known - top, 0) // SURPRISE_STEPS, DECAY.size - 1))
            enough = counts[x] * DECAY[short] / (1 - flat_share) if known >= top else np.inf
            total = neighbour_sum(
                luma, chroma, labels, y, np.int64(x), radius, kernels, tints, enough
            )
            if total < enough:
                top = min(top, known + _steps(mixed_density(total, counts[x], flat_share, uniform)))
            out[x] = max(top, floor)
        hopeful[y] = _largest(out) > 0


@gufunc(
    "u1[:,::1], u1[:,:,::1], u1[:,::1], i8, f8[:,::1], f8, f8[:,::1]",
    "(y,x),(c,v,u),(y,x),(),(k,d),()->(y,x)",
)
def foreground_density(
    luma: Bytes,
    chroma: Bytes,
    labels: Bytes,
    radius: int,
    kernels: Floats,
    flat_share: float,
    out: Floats,
) -> None:
    """P_F of every pixel. `foreground_pass` works it out only where it can change the ratio."""
    tints = np.empty(2 * radius + 3)
    for y in range(luma.shape[0]):
        for x in range(luma.shape[1]):
            near = labels[max(y - radius, 0) : y + radius + 1, max(x - radius, 0) : x + radius + 1]
            total = neighbour_sum(luma, chroma, labels, y, x, radius, kernels, tints, np.inf)
            count = np.int64(near.sum()) - labels[y, x]
            out[y, x] = mixed_density(total, count, flat_share, uniform_density(chroma))
