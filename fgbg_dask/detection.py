"""Detection on arrays, whole or stage by stage. Everything returned is lazy."""

from collections.abc import Mapping
from typing import Any

import dask.array as da
import xarray as xr

import fgbg_dask.analysis.accessor  # noqa: F401  (results get `.fgbg`)
from fgbg_dask.errors import SettingsError
from fgbg_dask.frames import Frames
from fgbg_dask.graph import stages
from fgbg_dask.graph.arrays import Footage
from fgbg_dask.graph.blocks import middle_frame
from fgbg_dask.graph.detector import Detector
from fgbg_dask.graph.fused import fused_results, planes
from fgbg_dask.graph.method import Method
from fgbg_dask.kernels.evidence import p_of
from fgbg_dask.regions import ignored_pixels
from fgbg_dask.schema import ALGORITHM_VERSION, DETECTED, STAGED, detected_variables
from fgbg_dask.settings import Settings
from fgbg_dask.settings.execution import Execution

TileSize = tuple[int, int] | str | None
FILE_SETTINGS = ("scale", "start", "clock", "name_pattern", "thermal_range")
REFINEMENT_SETTINGS = (
    *("foreground_passes", "foreground_size", "foreground_variance"),
    *("mrf_passes", "mrf_size", "gamma", "theta", "robust"),
)


def detect(
    frames: Any, settings: Settings | None = None, *, tile: TileSize = None, **values: Any
) -> xr.Dataset:
    """Masks and statistics for uint8 `frames` of (time, y, x) or RGB (time, y, x, 3).

    `frames` is a NumPy, Dask or xarray array, taken as 25 a second unless it has a time coordinate
    or `fps` is given. Other keywords are `Settings`. With a `tile` (height, width) each tile is a
    task of its own; the result is the same.

    >>> import numpy as np
    >>> frames = np.full((50, 64, 64), 80, np.uint8)
    >>> frames[20, 8:24, 8:24] = 200
    >>> int(detect(frames).foreground_fraction.argmax("time"))
    20
    """
    footage, method, empty_scene = _prepare(frames, settings, tile, values)
    if method.tile and not (method.settings.closed_loop or method.settings.fields):
        arrays = stages.score_stage(footage, method, empty_scene)
        arrays |= stages.threshold_stage(arrays, method)
        arrays |= stages.refine_stage(arrays, method)
        return _dataset({name: arrays[name] for name in DETECTED}, footage.time, method)
    detector = Detector(
        method.settings, method.shape, method.colour, method.tile, method.ignored, empty_scene
    )
    return _dataset(fused_results(footage, detector), footage.time, method)


def score_background(
    frames: Any, settings: Settings | None = None, *, tile: TileSize = None, **values: Any
) -> xr.Dataset:
    """Stage 1 of `detect`, with the same arguments: each pixel's `p_score` under the model."""
    footage, method, empty_scene = _prepare(frames, settings, tile, values)
    if method.settings.closed_loop or method.settings.fields:
        raise SettingsError("a closed loop and fields need every stage at once. Use detect.")
    arrays = stages.score_stage(
        footage, method, empty_scene, exact=method.settings.model != "window"
    )
    arrays["p_score"] = arrays["score"].map_blocks(p_of, dtype=float)
    return _dataset(arrays, footage.time, method)


def threshold_scores(scores: xr.Dataset, *, alpha: float | None = None) -> xr.Dataset:
    """Stage 2: add `p_threshold`, `discoveries` and the `first_test` labels to `scores`."""
    scored_for = scores.attrs["settings"]["alpha"]
    method = _method_of(scores, {"alpha": scored_for if alpha is None else alpha})
    if method.settings.alpha > scored_for:
        raise SettingsError(
            f"these scores hold only the p-values up to alpha = {scored_for}. "
            f"Pass alpha = {alpha} to score_background."
        )
    arrays = _arrays(scores)
    return _dataset(arrays | stages.threshold_stage(arrays, method), scores.time.values, method)


def refine_labels(tested: xr.Dataset, **values: Any) -> xr.Dataset:
    """Stage 3: add the `mask` and its statistics. Keywords change the refinement's settings."""
    if others := values.keys() - set(REFINEMENT_SETTINGS):
        raise SettingsError(f"{min(others)!r} is not one of {', '.join(REFINEMENT_SETTINGS)}.")
    method = _method_of(tested, values)
    arrays = _arrays(tested)
    return _dataset(arrays | stages.refine_stage(arrays, method), tested.time.values, method)


def _prepare(
    frames: Any, settings: Settings | None, tile: TileSize, values: dict[str, Any]
) -> tuple[Footage, Method, Frames | None]:
    settings = Settings(**(settings.model_dump(exclude_unset=True) if settings else {}) | values)
    for name in FILE_SETTINGS:
        if getattr(settings, name) != Settings.model_fields[name].default:
            raise SettingsError(f"{name} applies to files. Change the array, or use run.")
    footage = Footage.of(frames, settings)
    ignored = ignored_pixels(settings.ignore, footage.shape)
    size = Execution(tile=tile).tile
    method = Method(settings, footage.shape, footage.colour, size, ignored)
    return footage, method, _empty_scene(footage, method)


def _empty_scene(footage: Footage, method: Method) -> Frames | None:
    if picture := method.settings.empty_scene:
        from fgbg_dask.video.index import Geometry
        from fgbg_dask.video.pictures import load_picture

        frame = load_picture(picture, Geometry(method.shape, method.colour, None, method.shape))
        method.blank_ignored(frame)
        return frame
    if span := method.settings.empty_seconds:
        return planes(method, [footage.pictures[middle_frame(footage.seconds, span)]])
    return None


def _method_of(stage: xr.Dataset, values: Mapping[str, Any]) -> Method:
    settings = Settings(**stage.attrs["settings"] | values)
    shape = stage.sizes["y"], stage.sizes["x"]
    chunks = stage["score"].chunks
    tile = (chunks[1][0], chunks[2][0]) if chunks else None
    ignored = ignored_pixels(settings.ignore, shape)
    return Method(settings, shape, stage.sizes["plane"] > 0, tile, ignored)


def _arrays(stage: xr.Dataset) -> stages.Arrays:
    """A stage's arrays, cut alike in time even if the user has loaded or rechunked some."""
    times = da.asarray(stage["score"].data).chunks[0]
    return {str(name): da.asarray(stage[name].data).rechunk({0: times}) for name in stage}


def _dataset(arrays: stages.Arrays, time: Any, method: Method) -> xr.Dataset:
    variables = STAGED | detected_variables(method.settings.fields)
    return xr.Dataset(
        {
            name: (variables[name].dims, array, variables[name].attributes)
            for name, array in arrays.items()
        },
        coords={"time": time},
        attrs={
            "algorithm_version": ALGORITHM_VERSION,
            "settings": method.settings.model_dump(mode="json"),
        },
    )
