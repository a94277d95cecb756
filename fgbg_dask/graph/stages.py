"""The method as three lazy stages, in which every tile of every stretch is a task of its own.

Scores are worked out tile by tile, their histograms are summed into one threshold per frame, and
the refinement exchanges halos once.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, product
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Flags, Frames, Indices, half
from fgbg_dask.graph.arrays import Footage
from fgbg_dask.graph.blocks import MIN_FRAMES, Block
from fgbg_dask.graph.fused import by_stretch, planes
from fgbg_dask.graph.method import Method, Results
from fgbg_dask.graph.tasks import Chunks, Tasks
from fgbg_dask.graph.tiles import Tile
from fgbg_dask.kernels.evidence import SCORES, Evidence
from fgbg_dask.kernels.threshold import histogram
from fgbg_dask.models.base import Fitted, Window
from fgbg_dask.schema import DETECTED, Status

Arrays = dict[str, da.Array]
EVIDENCE_TYPES = {"score": np.uint8, "surprise": np.int16, "doubt": np.uint8}


def score_stage(
    footage: Footage, method: Method, empty_scene: Frames | None, *, exact: bool = False
) -> Arrays:
    """The planes, the evidence, and each frame's `status` and `lighting_change`."""
    settings, tiles, stretches = method.settings, method.model_tiles, footage.stretches()
    sliding = settings.model == "sliding"
    tasks = Tasks()
    shared, scene = tasks.constant(method), tasks.constant(empty_scene)
    if sliding:  # each stretch has a model of its own: the halo of frames before it
        wanted: list[Any] = [
            range(max(block.recording_start, frames.start - settings.history), frames.start)
            for block, frames in stretches
        ]
    else:
        wanted = [block.samples for block in footage.blocks]
    models = []
    for indices, pictures in zip(wanted, footage.gather(wanted, tasks), strict=True):
        samples = tasks.call(planes, shared, pictures)
        survey = tasks.call(_survey, shared, samples, np.array(indices, np.int64), scene)
        fitted = [
            tasks.call(_fit, shared, tasks.call(_window, samples, tile), survey, tile)
            for tile in method.fitting_tiles
        ]
        models.append((survey, fitted))
    if not sliding:
        by_block = dict(zip(footage.blocks, models, strict=True))
        models = [by_block[block] for block, _ in stretches]

    statuses = [_status(method, *stretch) for stretch in stretches]
    gathered = footage.gather([frames for _, frames in stretches], tasks)
    wholes = [tasks.call(planes, shared, pictures) for pictures in gathered]
    changes, scored = [], []
    for (_, frames), status, whole, (survey, fitted) in zip(
        stretches, statuses, wholes, models, strict=True
    ):
        both = tasks.call(_glance, shared, whole, np.array(frames), survey, status)
        glance = tasks.call(getitem, both, 0)
        changes.append(tasks.call(getitem, both, 1))
        for tile, model in zip(tiles, fitted, strict=True):
            window = tasks.call(_window, whole, tile)
            scored.append(tasks.call(_score, shared, model, window, glance, tile, status, exact))

    times, (height, width) = tuple(map(len, statuses)), method.shape
    luma, chroma = (
        [tasks.call(getattr, w, name) for w in wholes] for name in ("luma", "chroma_planes")
    )
    quads = (2 * method.colour,), (half(height),), (half(width),)
    arrays = {
        "luma": tasks.array("luma", luma, (times, (height,), (width,)), np.uint8),
        "chroma": tasks.array("chroma", chroma, (times, *quads), np.uint8),
        "status": da.from_array(np.concatenate(statuses), (times,)),
        "lighting_change": tasks.array("lighting_change", changes, (times,), bool),
    }
    for place, (name, dtype) in enumerate(EVIDENCE_TYPES.items()):
        pieces = [tasks.call(getitem, each, place) for each in scored]
        arrays[name] = tasks.array(name, pieces, _chunks(times, tiles), dtype)
    return arrays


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
    tiles, times, tasks = method.refinement_tiles, tested["score"].chunks[0], Tasks()
    shared, chunks = tasks.constant(method), _chunks(times, tiles)
    luma, chroma = (
        tasks.chunks_of(tested[name].rechunk((times, *tested[name].shape[1:]))).ravel()
        for name in ("luma", "chroma")
    )
    evidence = [
        tasks.chunks_of(tested[name].rechunk(chunks)) for name in ("first_test", *EVIDENCE_TYPES)
    ]
    overlaps, masks, measured = [_overlaps(tile, chunks) for tile in tiles], [], []
    for time in range(len(times)):
        whole = tasks.call(_frames, luma[time], chroma[time])
        for tile, parts in zip(tiles, overlaps, strict=True):
            pieces = [
                tasks.call(_cut, part, *(each[time, *place] for each in evidence))
                for place, part, _ in parts
            ]
            frames, targets = tasks.call(_window, whole, tile), tuple(each[2] for each in parts)
            masks.append(tasks.call(_refine, shared, tile, frames, pieces, targets))
        measured.append(tasks.call(_measure, shared, masks[-len(tiles) :]))
    mask = tasks.array("mask", masks, chunks, bool)
    statistics = {
        name: by_stretch(name, DETECTED[name], measured, times, method.shape, tasks)
        for name in ("foreground_fraction", "box")
    }
    return {"mask": mask, "box": statistics.pop("box")} | _if_analysed(statistics, tested["status"])


def _if_analysed(statistics: Arrays, status: da.Array) -> Arrays:
    return {
        name: da.where(status == Status.ANALYSED.value, values, np.nan).astype(np.float32)
        for name, values in statistics.items()
    }


def _chunks(times: tuple[int, ...], tiles: list[Tile]) -> Chunks:
    rows, columns = (
        {side.start: side.stop - side.start for side in sides}
        for sides in zip(*(tile.core for tile in tiles), strict=True)
    )
    return times, tuple(rows.values()), tuple(columns.values())


def _overlaps(tile: Tile, chunks: Chunks) -> list[tuple[Any, ...]]:
    """Each chunk that a tile's window meets: its place, and the overlap in it and in the window."""

    def along(side: slice, sizes: tuple[int, ...]) -> Iterator[tuple[int, slice, slice]]:
        for place, (start, stop) in enumerate(pairwise(accumulate(sizes, initial=0))):
            low, high = max(side.start, start), min(side.stop, stop)
            if low < high:
                yield (
                    place,
                    slice(low - start, high - start),
                    slice(low - side.start, high - side.start),
                )

    return [
        tuple(zip(*each, strict=True)) for each in product(*map(along, tile.window, chunks[1:]))
    ]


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


def _frames(luma: Bytes, chroma: Bytes) -> Frames:
    return Frames(luma, chroma if chroma.size else None)


def _cut(window: Window, *arrays: NDArray[Any]) -> list[NDArray[Any]]:
    return [array[:, *window] for array in arrays]


def _joined(pieces: Sequence[NDArray[Any]], places: Sequence[Window]) -> NDArray[Any]:
    """The pieces of a mosaic as one array. The last is its lower right corner."""
    if len(pieces) == 1:
        return pieces[0]
    whole = np.empty((len(pieces[0]), *(side.stop for side in places[-1])), pieces[0].dtype)
    for piece, place in zip(pieces, places, strict=True):
        whole[:, *place] = piece
    return whole


def _refine(
    method: Method, tile: Tile, frames: Frames, pieces: list[Any], places: Sequence[Window]
) -> Flags:
    first, *evidence = (_joined(each, places) for each in zip(*pieces, strict=True))
    mask = np.empty(first[:, *tile.core_in_window].shape, bool)
    method.refine(frames, Evidence.of(*evidence), first, tile, mask)
    return mask


def _measure(method: Method, masks: list[Flags]) -> Results:
    return method.measure(_joined(masks, [tile.core for tile in method.refinement_tiles]))
