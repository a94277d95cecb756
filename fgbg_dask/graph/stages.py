"""The method as three lazy stages, in which every tile of every stretch is a task of its own.

Scores are worked out tile by tile, their histograms are summed into one threshold per frame, and
the refinement exchanges halos once.
"""

from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Flags, Frames, Indices, half
from fgbg_dask.graph.arrays import Footage
from fgbg_dask.graph.blocks import MIN_FRAMES, Block
from fgbg_dask.graph.fused import planes
from fgbg_dask.graph.method import Method
from fgbg_dask.graph.tiles import Tile
from fgbg_dask.kernels.evidence import SCORES, Evidence
from fgbg_dask.kernels.threshold import histogram
from fgbg_dask.models.base import Fitted
from fgbg_dask.schema import DETECTED, Status

Arrays = dict[str, da.Array]
EVIDENCE_TYPES = {"score": np.uint8, "surprise": np.int16, "doubt": np.uint8}


def score_stage(
    footage: Footage, method: Method, empty_scene: Frames | None, *, exact: bool = False
) -> Arrays:
    """The planes, the evidence, and each frame's `status` and `lighting_change`."""
    settings, tiles, stretches = method.settings, method.model_tiles, footage.stretches()
    sliding = settings.model == "sliding"
    shared, lazy_tiles = _opaque(method), [_opaque(tile) for tile in tiles]
    fitting_tiles = [_opaque(tile) for tile in method.fitting_tiles]
    if sliding:  # each stretch has a model of its own: the halo of frames before it
        wanted: list[Any] = [
            range(max(block.recording_start, frames.start - settings.history), frames.start)
            for block, frames in stretches
        ]
    else:
        wanted = [block.samples for block in footage.blocks]
    models = []
    for indices, pictures in zip(wanted, footage.gather(wanted), strict=True):
        samples = delayed(planes)(shared, pictures)
        survey = delayed(_survey)(
            shared, samples, np.array(indices, np.int64), _opaque(empty_scene)
        )
        fitted = [
            delayed(_fit)(shared, delayed(_window)(samples, t), survey, t) for t in fitting_tiles
        ]
        models.append((survey, fitted))
    if not sliding:
        by_block = dict(zip(footage.blocks, models, strict=True))
        models = [by_block[block] for block, _ in stretches]

    parts: dict[str, list[da.Array]] = {}
    gathered = footage.gather([frames for _, frames in stretches])
    for (block, frames), (survey, fitted), pictures in zip(
        stretches, models, gathered, strict=True
    ):
        count, status = len(frames), _status(method, block, frames)
        whole = delayed(planes)(shared, pictures)
        glance, changed = delayed(_glance, nout=2)(shared, whole, np.array(frames), survey, status)
        scored = [
            delayed(_score)(
                shared, model, delayed(_window)(whole, tile), glance, tile, status, exact
            )
            for tile, model in zip(lazy_tiles, fitted, strict=True)
        ]
        chroma_shape = (count, 2 * method.colour, *map(half, method.shape))
        arrays = {
            "luma": da.from_delayed(whole.luma, (count, *method.shape), np.uint8),
            "chroma": da.from_delayed(whole.chroma_planes, chroma_shape, np.uint8),
            "status": da.from_array(status),
            "lighting_change": da.from_delayed(changed, (count,), bool),
        }
        for place, (name, dtype) in enumerate(EVIDENCE_TYPES.items()):
            pieces = [delayed(getitem)(each, place) for each in scored]
            arrays[name] = _mosaic(pieces, tiles, count, dtype)
        for name, array in arrays.items():
            parts.setdefault(name, []).append(array)
    return {name: da.concatenate(arrays) for name, arrays in parts.items()}


def threshold_stage(scores: Arrays, method: Method) -> Arrays:
    """The `first_test` labels, `p_threshold` and `discoveries`."""
    score = scores["score"]
    by_tile = (score.chunks[0], (1,) * score.numblocks[1], (1,) * score.numblocks[2])
    counts = score.map_blocks(
        _histogram, chunks=(*by_tile, (SCORES,)), new_axis=3, meta=np.empty((0,) * 4, np.int64)
    )
    cutoff = counts.sum(axis=(1, 2)).map_blocks(method.cutoff, drop_axis=1, dtype=np.int64)
    evidence = (each for name in EVIDENCE_TYPES for each in (scores[name], "tyx"))
    first = da.blockwise(_first_test, "tyx", method, None, cutoff, "t", *evidence, dtype=bool)
    found = first.map_blocks(_count, chunks=by_tile, dtype=np.int64).sum(axis=(1, 2))
    statistics = {
        "p_threshold": cutoff.map_blocks(method.p_threshold, dtype=float),
        "discoveries": found,
    }
    return {"first_test": first} | _if_analysed(statistics, scores["status"])


def refine_stage(tested: Arrays, method: Method) -> Arrays:
    """The `mask`, `foreground_fraction` and `box`."""
    tiles, times = method.refinement_tiles, tested["score"].chunks[0]
    shared, windows = _opaque(method), []
    for tile in tiles:
        quads = [slice(side.start // 2, half(side.stop)) for side in tile.window]
        arrays = [tested["chroma"][..., *quads]]
        arrays += [
            tested[name][:, *tile.window] for name in ("luma", "first_test", *EVIDENCE_TYPES)
        ]
        joined = (array.rechunk((times, *array.shape[1:])) for array in arrays)
        windows.append(list(zip(*(a.to_delayed(False).ravel() for a in joined), strict=True)))
    masks = []
    for stretch, count in enumerate(times):
        pieces = [
            delayed(_refine)(shared, _opaque(tile), *arrays[stretch])
            for tile, arrays in zip(tiles, windows, strict=True)
        ]
        masks.append(_mosaic(pieces, tiles, count, bool))
    mask = da.concatenate(masks)
    measured = [
        delayed(method.measure)(w) for w in mask.rechunk((times, -1, -1)).to_delayed(False).ravel()
    ]
    statistics = {
        name: da.concatenate(
            [
                da.from_delayed(
                    each[name], DETECTED[name].shape(count, method.shape), DETECTED[name].dtype
                )
                for each, count in zip(measured, times, strict=True)
            ]
        )
        for name in ("foreground_fraction", "box")
    }
    return {"mask": mask, "box": statistics.pop("box")} | _if_analysed(statistics, tested["status"])


def _opaque(value: Any) -> Any:
    """`value` as a task's argument that Dask neither takes apart nor hashes."""
    return delayed(value, traverse=False, pure=False)


def _if_analysed(statistics: Arrays, status: da.Array) -> Arrays:
    return {
        name: da.where(status == Status.ANALYSED.value, values, np.nan).astype(np.float32)
        for name, values in statistics.items()
    }


def _mosaic(pieces: list[Any], tiles: list[Tile], count: int, dtype: Any) -> da.Array:
    rows: dict[int, list[da.Array]] = {}
    for piece, tile in zip(pieces, tiles, strict=True):
        shape = (count, *(side.stop - side.start for side in tile.core))
        rows.setdefault(tile.core[0].start, []).append(da.from_delayed(piece, shape, dtype))
    return da.block(list(rows.values()))


def _status(method: Method, block: Block, frames: range) -> Bytes:
    status = np.full(len(frames), Status.ANALYSED if block.samples else Status.TOO_SHORT, np.uint8)
    if block.samples and method.settings.model == "sliding":
        status[np.array(frames) < block.recording_start + method.settings.history] = Status.WARM_UP
    return status


def _window(frames: Frames, tile: Tile) -> Frames:
    return frames.crop(*tile.window)


def _survey(method: Method, samples: Frames, indices: Indices, empty_scene: Frames | None) -> Any:
    return method.model.survey(samples, indices, empty_scene) if len(samples) else None


def _fit(method: Method, samples: Frames, survey: Any, tile: Tile) -> Any:
    """The tile's densities. The sliding model's change as they score, so it is fitted there."""
    if method.settings.model == "sliding" or len(samples) < MIN_FRAMES:
        return samples
    return method.fit(samples, survey, tile)


def _glance(
    method: Method, frames: Frames, indices: Indices, survey: Any, status: Bytes
) -> tuple[Any, Flags]:
    if status.all():
        return None, np.zeros(len(frames), bool)
    return method.model.glance(frames, indices, survey)


def _score(
    method: Method, fitted: Any, frames: Frames, glance: Any, tile: Tile, status: Bytes, exact: bool
) -> tuple[NDArray[Any], ...]:
    out = Evidence.blank(frames.luma[:, *tile.core_in_window].shape)
    if method.settings.model == "sliding":
        model: Fitted = method.model.fit(fitted, None, tile.window)
        for time in range(len(frames)):
            now = slice(time, time + 1)
            if status[time] == Status.ANALYSED:
                method.score(model, frames[now], glance, tile, out.part(now), exact=exact)
            model.learn(frames[now], None)
    elif not status.any():
        method.score(fitted, frames, glance, tile, out, exact=exact)
    return out.score, out.surprise, out.doubt


def _histogram(score: Bytes) -> Indices:
    return histogram(score)[:, None, None]


def _count(labels: Flags) -> Indices:
    """Whole frames count far faster than along an axis."""
    return np.array([np.count_nonzero(frame) for frame in labels])[:, None, None]


def _first_test(method: Method, cutoff: Indices, *evidence: Any) -> Flags:
    labels = np.empty(evidence[0].shape, bool)
    method.first_test(Evidence.of(*evidence), cutoff, labels)
    return labels


def _refine(
    method: Method, tile: Tile, chroma: Bytes, luma: Bytes, first: Flags, *evidence: Any
) -> Flags:
    mask = np.empty(luma[:, *tile.core_in_window].shape, bool)
    frames = Frames(luma, chroma if method.colour else None)
    method.refine(frames, Evidence.of(*evidence), first, tile, mask)
    return mask
