"""A frame with its coordinates and regions drawn on it, from which to choose regions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from PIL import Image

from fgbg_dask.analysis import drawing, results
from fgbg_dask.analysis.footage import Footage
from fgbg_dask.analysis.outputs import PathName, check_suffix, claim, save_marked, whole_file
from fgbg_dask.errors import InputError
from fgbg_dask.frames import Bytes, Flags
from fgbg_dask.schema import Status
from fgbg_dask.settings.regions import parse_regions
from fgbg_dask.store.archive import Moment, is_result, time_span
from fgbg_dask.video.pictures import read_rgb
from fgbg_dask.video.reader import open_timeline
from fgbg_dask.video.sources import find_sources

_SMALLEST_SIDE = 640


def save_preview(
    footage: PathName,
    path: PathName,
    *,
    zones: Any = (),
    ignore: Any = (),
    at: Moment = None,
    grid: bool = True,
    sources: Sequence[PathName] = (),
    overwrite: bool = False,
) -> tuple[int, int]:
    """Save a frame of footage or of a result, and give its width and height in the source.

    It is the first frame from `at` on, or else the middle one of the result or the first file.
    A small frame is enlarged to leave room for the grid, which still counts in source pixels.
    """
    path, ignored = Path(path), parse_regions(ignore)
    check_suffix(path, ".png", ".jpg", ".jpeg")
    if is_result(footage):
        result = results.as_result(footage, at)
        claim([path], overwrite=overwrite, footage=results.file_sizes(result))
        shape = results.source_shape(result)
        ignored += tuple(r for r in results.ignored_regions(result) if r not in ignored)
        frame = _choose(result, result["status"].values != Status.DAMAGED, at)
        picture = next(Footage(result, sources).pictures(np.array([frame]), shape))
    else:
        found = find_sources([footage])
        claim([path], overwrite=overwrite, footage=[(file.name, file.size) for file in found])
        picture = _from_footage(footage if at is not None else found[0].url, at)
    if picture is None:
        raise InputError(f"that frame of {footage} is damaged. Choose another with --at.")
    image, shape = Image.fromarray(picture), picture.shape[:2]
    if grid:
        zoom = -(-_SMALLEST_SIDE // max(shape))
        image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)
        drawing.draw_grid(image, shape)
    drawing.draw_regions(image, shape, parse_regions(zones), ignored)
    with whole_file(path) as partial:
        save_marked(image, partial, compress_level=3, quality=92)
    return shape[1], shape[0]


def _choose(frames: xr.Dataset, intact: Flags, at: Moment) -> int:
    if at is not None:
        return int(time_span(frames, at).start)
    return int(np.flatnonzero(intact)[intact.sum() // 2]) if intact.any() else 0


def _from_footage(footage: PathName, at: Moment) -> Bytes | None:
    timeline = open_timeline([footage])
    times = xr.Dataset(coords={"time": timeline.time})
    frame = _choose(times, ~timeline.lost, at)
    url = timeline.sources[timeline.source[frame]].url
    return next(read_rgb(url, [timeline.source_frame[frame]], levels=timeline.geometry.levels))
