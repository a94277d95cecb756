"""How much foreground each frame has in each zone, and where."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from fgbg_dask.analysis import results
from fgbg_dask.errors import SettingsError
from fgbg_dask.frames import Flags, Indices
from fgbg_dask.regions import rasterise
from fgbg_dask.settings.events import EventSettings
from fgbg_dask.settings.regions import Region

WHOLE_FRAME = "all"


@dataclass(frozen=True)
class Zone:
    """The tested pixels of a region in the masks, and their left, top, right and bottom edges."""

    name: str
    pixels: Flags
    box: tuple[int, int, int, int]


def place_zones(result: xr.Dataset, regions: Sequence[Region]) -> list[Zone]:
    """`regions` on the masks of `result`. Without any, the whole frame is the one zone."""
    tested = results.tested_pixels(result)
    shapes = results.source_shape(result), results.mask_shape(result)
    pixels = {region.label: rasterise(region, *shapes) & tested for region in regions}
    zones = []
    for name, inside in (pixels or {WHOLE_FRAME: tested}).items():
        if not inside.any():
            raise SettingsError(
                f"the zone {name!r} lies in a region that the run ignored, so nothing in it was "
                "tested. Choose another zone, or run again without ignoring it."
            )
        zones.append(Zone(name, inside, bounds(inside)))
    return zones


def least_areas(result: xr.Dataset, zones: Sequence[Zone], chosen: EventSettings) -> np.ndarray:
    """`min_area` for each zone, in pixels of the source."""
    frame = float(np.prod(results.source_shape(result)))
    return np.array([chosen.min_pixels(frame, frame * zone.pixels.mean()) for zone in zones])


def bounds(mask: Flags) -> tuple[int, int, int, int]:
    """The left, top, right and bottom edges around a mask that is not empty."""
    rows = np.flatnonzero(mask.any(axis=1))
    columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(axis=0))
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1


def measure_zones(
    result: xr.Dataset, span: slice, zones: Sequence[Zone], apply: Callable[..., Any] = map
) -> tuple[Indices, Indices]:
    """Foreground area (frame, zone) and its edges (frame, zone, 4) in `span`, in mask pixels.

    Both are zero in a frame that is not analysed. `apply` is as for `map_masks`.
    """
    areas = np.zeros((span.stop - span.start, len(zones)), np.int64)
    boxes = np.zeros((*areas.shape, 4), np.int64)
    edges = np.array([zone.box for zone in zones])
    (left, top), (right, bottom) = edges[:, :2].min(axis=0), edges[:, 2:].max(axis=0)

    def measure(frames: Indices, masks: list[Flags]) -> None:
        for n, (zone, (x0, y0, x1, y1)) in enumerate(zip(zones, edges, strict=True)):
            for row, mask in zip(frames - span.start, masks, strict=True):
                found = mask[y0 - top : y1 - top, x0 - left : x1 - left] & zone.pixels[y0:y1, x0:x1]
                if area := np.count_nonzero(found):
                    areas[row, n], boxes[row, n] = area, np.add(bounds(found), (x0, y0, x0, y0))

    wanted = results.frames_with_foreground(result, span, edges)
    list(results.map_masks(measure, result, wanted, np.s_[top:bottom, left:right], apply))
    return areas, boxes


def measure_whole_frame(result: xr.Dataset, span: slice, zone: Zone) -> tuple[Indices, Indices]:
    """`measure_zones` for the zone of all tested pixels, from the per-frame statistics alone."""
    fraction = np.nan_to_num(results.load(result["foreground_fraction"][span]).astype(np.float64))
    areas = np.rint(fraction * np.count_nonzero(zone.pixels)).astype(np.int64)
    boxes = results.load(result["box"][span]).astype(np.int64)
    boxes[:, 2:] += boxes[:, :2]
    return areas[:, None], boxes[:, None]
