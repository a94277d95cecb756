"""Which parts of the samples show the background, judged on thumbnails of the whole frame.

Thumbnails are (sample, channel, row, column) in quarter levels, with chroma weighted up, so that
the distance between two colours is the sum of their absolute differences.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Flags
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.lanes import Lanes, cast, fill, load, store, view_as
from fgbg_dask.kernels.ranks import of_rank
from fgbg_dask.kernels.squares import around, blur, grow, shrink
from fgbg_dask.kernels.window.grids import Picture

Thumbnails = NDArray[np.int16]

LANES = 64
LEVEL = 4
WEIGHTS = np.array([LEVEL, 1.5 * LEVEL, 1.5 * LEVEL], np.float32)[:, None, None]
PATCH = 2  # cells: the radius of the patches that are compared
ALIKE = 2 * LEVEL * (2 * PATCH + 1) ** 2  # the distance between two views of one patch
DIFFERS = 7 * LEVEL  # from the background, so that the cell may belong to an object
STANDS_OUT = 10 * LEVEL  # beyond all nearby background, so that the cell suggests an object
SWAY = 3  # cells: how far leaves, water and a shaking camera move the background
GHOST = 0.6  # an outline this much weaker than the background's shows that the object has left
CALM = 3 * LEVEL  # the most noise in a place that is not restless


def weighted(pictures: Picture) -> Thumbnails:
    return (pictures * WEIGHTS[: pictures.shape[-3]] + np.float32(0.5)).astype(np.int16)


def unweighted(thumbnail: Thumbnails) -> Picture:
    return thumbnail.astype(np.float32) / WEIGHTS[: len(thumbnail)]


def distance(a: Thumbnails, b: Thumbnails) -> Thumbnails:
    return np.abs(a - b).sum(axis=-3, dtype=np.int16)


def _flat(thumbnails: Thumbnails) -> Thumbnails:
    """(sample, channel, cell), with room after the last cell for lanes to run into."""
    count, channels, rows, columns = thumbnails.shape
    flat = np.zeros((count, channels, rows * columns + LANES), np.int16)
    flat[..., :-LANES] = thumbnails.reshape(count, channels, -1)
    return flat


@inner
def _distance(flat: Thumbnails, one: int, other: int, i: int, most: int) -> Lanes:
    """Between two samples at the cells from `i` on, counting each channel up to `most`."""
    total = fill(np.int16(0), LANES)
    for channel in range(flat.shape[1]):
        a, b = load(flat, (one, channel, i), LANES), load(flat, (other, channel, i), LANES)
        total += min(abs(a - b), most)
    return total


@inner
def _patch_sum(values: Thumbnails, i: int, step: int) -> Lanes:
    total = load(values, i, LANES)
    for shift in range(1, 2 * PATCH + 1):
        total += load(values, i + shift * step, LANES)
    return total


@kernel
def _recurrence(flat: Thumbnails, stride: int) -> Picture:
    """How closely, and across how much time, each patch of each sample is seen again."""
    count, size = len(flat), flat.shape[2] - LANES
    distances, down = np.zeros((2, size + LANES), np.int16)
    scores, inside = np.zeros((count, size + LANES), np.float32), size - 2 * PATCH * stride
    for later in range(count):
        for earlier in range(later):
            for i in range(0, size, LANES):
                store(distances, i, _distance(flat, later, earlier, i, 800))
            for i in range(0, inside, LANES):
                store(down, i, _patch_sum(distances, i, stride))
            weight = np.float32((later - earlier) ** 0.5)
            for i in range(0, inside, LANES):
                unlike = cast(view_as(_patch_sum(down, i, 1), np.uint16), np.float32) + ALIKE
                match = weight / (unlike * unlike)
                store(scores, (later, i), load(scores, (later, i), LANES) + match)
                store(scores, (earlier, i), load(scores, (earlier, i), LANES) + match)
    return scores[:, :size]


@kernel
def _novelty(flat: Thumbnails) -> Thumbnails:
    """Each cell's distance from its nearest match in a sample that is not close in time."""
    count, size = len(flat), flat.shape[2] - LANES
    nearest = np.full((count, size + LANES), 4000, np.int16)
    for i in range(0, size, LANES):
        for later in range(count):
            for earlier in range(later - count // 16):
                between = _distance(flat, later, earlier, i, 4000)
                store(nearest, (later, i), min(load(nearest, (later, i), LANES), between))
                store(nearest, (earlier, i), min(load(nearest, (earlier, i), LANES), between))
    return nearest[:, :size]


def recurring_background(thumbnails: Thumbnails) -> Thumbnails:
    """The view of each patch that comes back most exactly.

    Passing objects never look quite the same twice, so this finds the background even where it is
    hidden most of the time, and a median would not.
    """
    count, _, rows, columns = thumbnails.shape
    padded = np.pad(thumbnails, [(0, 0), (0, 0), (PATCH, PATCH), (PATCH, PATCH)], "edge")
    scores = _recurrence(_flat(padded), padded.shape[-1])
    best = scores.argmax(axis=0).reshape(padded.shape[2:])[:rows, :columns]
    chosen = np.take_along_axis(thumbnails, best[None, None], axis=0)
    apart = around(np.minimum(distance(thumbnails, chosen), 1200), PATCH, np.add)
    nearest = apart <= of_rank(apart, max(1, count // 8 - 1))
    total = (thumbnails * nearest[:, None]).sum(axis=0, dtype=np.int32)
    return np.rint(total / nearest.sum(axis=0)).astype(np.int16)


def _noise(apart: Thumbnails) -> Picture:
    """Each cell's usual distance from the background, from the fifth of samples nearest to it."""
    return blur(of_rank(apart, len(apart) // 5), 1)


def _ghosts(
    sample: Thumbnails,
    background: Thumbnails,
    differs: Flags,
    part: Flags,
    steady: Flags,
    belongs: Flags,
) -> Flags:
    """The patches of `part` where the sample, and not the background, continues what is around."""
    from scipy import ndimage  # slow to import, and an empty scene never comes here

    patches, count = ndimage.label(part, np.ones((3, 3)))

    def totals(weights: NDArray[Any] | None) -> NDArray[Any]:
        return np.bincount(patches[part], weights, count + 1)

    area = totals(None)
    ghost = (area >= 6) & (totals(steady[part]) > 0.6 * area) & (totals(belongs[part]) < 0.5 * area)
    if not ghost.any():
        return np.zeros_like(part)
    # What lies just outside each cell of the outline, where the two views agree.
    outside = around((~differs).view(np.uint8), 1, np.add)
    part = ghost[patches] & (outside > 0)
    beside = around(sample * ~differs, 1, np.add)[:, part] / outside[part]
    its_step, our_step = (
        totals(np.abs(view[:, part] - beside).sum(axis=0) * outside[part])
        for view in (sample, background)
    )
    return (ghost & (its_step < GHOST * our_step))[patches]


def without_ghosts(thumbnails: Thumbnails, background: Thumbnails) -> Thumbnails:
    """Replace objects that stood still long enough to be taken for the background.

    Where a steady sample differs from the background, one of the two holds an object, and has a
    step along the outline of the difference. What is there both first and last belongs there.
    """
    limit = np.maximum(1.5 * DIFFERS, 2.5 * _noise(distance(thumbnails, background))).astype(
        np.int16
    )
    same = distance(thumbnails[1:], thumbnails[:-1]) < limit
    steady = np.concatenate([same[:1], same[1:] | same[:-1], same[-1:]])
    ends, last = thumbnails[[0, -1]], len(thumbnails) - 1
    # A slow object touches its own ghost. One is brighter and the other darker, so the ends are
    # tried by sign as well.
    trials = [(time, 0) for time in range(last + 1)] + [(0, 1), (0, -1), (last, 1), (last, -1)]
    belongs = None
    for time, sign in trials:
        sample = thumbnails[time]
        if belongs is None:
            belongs = (distance(ends, background) < limit).all(axis=0)
        differs = distance(sample, background) > limit
        if np.count_nonzero(differs & steady[time] & ~belongs) < 4:
            continue
        part = (
            differs & (sign * (sample[0] - background[0]) > 0)
            if sign
            else shrink(grow(differs, 1), 1)
        )
        ghosts = _ghosts(sample, background, differs | part, part, steady[time], belongs)
        if ghosts.any():
            background, belongs = (
                np.where(grow(ghosts, 1) & (ghosts | ~differs), sample, background),
                None,
            )
    return background


def _stands_out(
    thumbnails: Thumbnails, background: Thumbnails, noise: Picture, gust: Picture
) -> Flags:
    """Patches of colours that the nearby background lacks.

    A restless background shows its neighbours' colours, the more so in a gust, and there only a
    solid patch counts.
    """
    reach = np.minimum(16 * blur(noise, SWAY), 4000).astype(np.int16)
    low = np.maximum(shrink(background, SWAY), background - reach)
    high = np.minimum(grow(background, SWAY), background + reach)
    unrest = blur(noise, 3 * SWAY + 1)
    limit = np.maximum(STANDS_OUT, unrest * np.minimum(gust, 2) ** 2).astype(np.int16)
    beyond = distance(thumbnails, np.clip(thumbnails, low, high)) > limit
    needed = np.clip(4 + (unrest - CALM) / 2, 4, 12).astype(np.uint8)
    return around(beyond.view(np.uint8), PATCH, np.add) >= needed


def _seen_once(thumbnails: Thumbnails) -> tuple[Flags, Picture]:
    """Cells unlike all other samples, beyond what is usual there and in the rest of their sample.

    Leaves and waves repeat themselves, so this finds the objects that pass in front of them.
    Also returns each sample's gust: how much more novel than usual most of it is.
    """
    count, _, rows, columns = thumbnails.shape
    novelty = _novelty(_flat(thumbnails)).reshape(count, rows, columns)
    usual = blur(of_rank(novelty, count // 2), SWAY)
    gust = np.median(novelty[:, ::3, ::3] / (usual[::3, ::3] + 1), axis=(1, 2), keepdims=True)
    gust = np.maximum(gust, 1)
    return novelty > np.maximum(5 * LEVEL, 3 * usual * gust**2), gust


def background_cells(thumbnails: Thumbnails, background: Thumbnails, *, trust_last: bool) -> Flags:
    """(sample, row, column): where no object is. Every cell keeps at least one sample.

    With `trust_last`, the background is the last sample, and perhaps the only view of a place.
    """
    apart = distance(thumbnails, background)
    noise = _noise(apart)
    if trust_last:  # an object that never leaves is far from the background, yet is not noise
        noise = np.minimum(noise, _noise(distance(thumbnails[1:], thumbnails[:-1])))
    novel, gust = _seen_once(thumbnails)
    cores = _stands_out(thumbnails, background, noise, gust)
    cores |= around(novel.view(np.uint8), PATCH, np.add) > (2 * PATCH + 1) ** 2 // 2
    differs = novel | (apart > np.maximum(DIFFERS, 2.25 * noise).astype(np.int16))
    # From its cores an object takes in the cells that merely differ, its holes, and a margin.
    objects = grow(shrink(grow(grow(cores, PATCH) & differs, PATCH), PATCH), PATCH)
    if trust_last:
        objects[-1] = False
        return ~objects
    crowded = objects.sum(axis=0) > len(objects) - min(3, len(objects) // 2)
    return ~objects | crowded & (apart <= of_rank(apart, min(2, len(apart) // 4)))


def restlessness(luma: Picture, kept: Flags) -> Picture:
    """The mean change in levels between successive background samples, around each cell."""
    pairs = kept[1:] & kept[:-1]
    change = (np.abs(np.diff(luma, axis=0)) * pairs).sum(axis=0)
    return blur(change, SWAY) / (blur(pairs.sum(axis=0), SWAY) + 1)
