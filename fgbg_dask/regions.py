"""Regions as pixels."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.errors import SettingsError
from fgbg_dask.settings.regions import Region

Shape = tuple[int, int]


def rasterise(region: Region, source_shape: Shape, shape: Shape | None = None) -> NDArray[np.bool_]:
    """Which pixels of a (height, width) mask have their centre in `region`.

    The region is in the pixels of the upright source, and `shape` is the mask's where it differs.
    """
    height, width = source_shape
    rows, columns = shape or source_shape
    ys, xs = (np.arange(rows) + 0.5) / rows, (np.arange(columns) + 0.5) / columns
    if region.kind == "mask":
        image = _mask_image(region, source_shape)
        inside = image[np.ix_((ys * image.shape[0]).astype(int), (xs * image.shape[1]).astype(int))]
    else:
        points = corners(region)
        if points.min() < 0 or (points > (width, height)).any():
            raise SettingsError(
                f"the region {region.label!r} reaches outside the frame, which is {width} pixels "
                f"wide and {height} high. `fgbg preview` shows a frame with its coordinates."
            )
        inside = _fill(points, ys * height, xs * width)
    if not inside.any():
        raise SettingsError(f"the region {region.label!r} covers no pixel. Make it larger.")
    return inside


def ignored_pixels(
    regions: Iterable[Region], source_shape: Shape, shape: Shape | None = None
) -> NDArray[np.bool_] | None:
    """The union of `regions` as `rasterise` gives them, or None when there are none."""
    masks = [rasterise(region, source_shape, shape) for region in regions]
    if not masks:
        return None
    ignored: NDArray[np.bool_] = np.logical_or.reduce(masks)
    if ignored.all():
        raise SettingsError(
            "the ignored regions cover the whole frame, so nothing is left to test."
        )
    return ignored


def corners(region: Region) -> np.ndarray:
    """The X, Y of each corner of a rectangle or polygon."""
    if region.kind == "rectangle":
        x, y, width, height = region.numbers
        return np.array([(x, y), (x + width, y), (x + width, y + height), (x, y + height)])
    return np.reshape(region.numbers, (-1, 2))


def _fill(points: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> NDArray[np.bool_]:
    """The even-odd rule: each edge flips the pixels to its right, in the rows that it crosses."""
    flips = np.zeros((len(ys), len(xs) + 1), bool)
    for (x0, y0), (x1, y1) in zip(points, np.roll(points, 1, axis=0), strict=True):
        rows = np.flatnonzero((ys < y0) != (ys < y1))
        flips[rows, np.searchsorted(xs, x0 + (ys[rows] - y0) * (x1 - x0) / (y1 - y0))] ^= True
    return np.logical_xor.accumulate(flips, axis=1)[:, :-1]


def _mask_image(region: Region, source_shape: Shape) -> NDArray[np.bool_]:
    width, height, *runs = region.numbers
    if sum(runs) != width * height:
        raise SettingsError(f"the mask {region.label!r} is incomplete. Give its image again.")
    if not np.isclose(width * source_shape[0], height * source_shape[1], rtol=0.01):
        raise SettingsError(
            f"the mask image {region.label!r} is {width}x{height}, and the frame is "
            f"{source_shape[1]}x{source_shape[0]}. Paint it over a frame of this footage."
        )
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
