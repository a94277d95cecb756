"""All steps of the method fused into one pass over the frames, so that no pixels leave the task."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fgbg_dask.frames import Flags, FrameReader, Frames, Indices
from fgbg_dask.graph.blocks import MIN_FRAMES, SAMPLES, Block
from fgbg_dask.graph.fields import model_fields, refinement_fields
from fgbg_dask.graph.method import EVERY, Method, Results
from fgbg_dask.kernels.evidence import Evidence
from fgbg_dask.kernels.threshold import NOTHING, histogram
from fgbg_dask.models.base import Fitted
from fgbg_dask.schema import Status, detected_variables
from fgbg_dask.settings import Detection

BATCH_PIXELS = 2**22  # labelled at a time: enough to hide the calls, few enough to stay in cache
TILED_BATCH_PIXELS = 2**23  # each tile has calls of its own


def memory_bytes(settings: Detection, shape: tuple[int, int], *, colour: bool) -> int:
    """The most that a `Detector` holds at once, without its reader and the caller's chunk."""
    samples = 0 if settings.model == "sliding" else SAMPLES * (3 if colour else 2) // 2
    model = Method(settings, shape, colour).model.bytes_per_pixel
    working = 16 + (64 if settings.fields else 0)
    return (
        math.prod(shape) * (samples + model) + max(math.prod(shape), TILED_BATCH_PIXELS) * working
    )


@dataclass(frozen=True)
class Background:
    """A model of the whole frame: what its tiles share, and each tile's densities."""

    survey: Any
    tiles: list[Fitted]


class Detector:
    """Labels the frames of one timeline. Reuse it for consecutive blocks: it keeps their samples.

    With `settings.closed_loop` it carries the model, so it should see a recording's frames in order
    from the first; it can be pickled between calls.
    """

    def __init__(
        self,
        settings: Detection,
        shape: tuple[int, int],
        colour: bool,
        tile: tuple[int, int] | None = None,
        ignored: Flags | None = None,
        empty_scene: Frames | None = None,
    ) -> None:
        self.method = Method(settings, shape, colour, tile, ignored)
        self._sliding = settings.model == "sliding"
        self._empty_scene = None
        if empty_scene is not None:
            self._empty_scene = Frames.empty(1, shape, colour=colour)
            self._empty_scene[:] = empty_scene
            self.method.blank_ignored(self._empty_scene)
        pixels = TILED_BATCH_PIXELS if tile else BATCH_PIXELS
        self._batch = 1 if self._sliding else min(max(1, pixels // math.prod(shape)), 256)
        self._buffers: tuple[Frames, Evidence, Flags] | None = None
        self._background: Background | None = None
        self._samples: Frames | None = None
        self._held: dict[int, bool] = {}  # the frames in `_samples`, and which are intact
        self._next: tuple[int, int] | None = None  # the sliding model's recording and next frame
        self._learned = 0

    def allocate(self, count: int) -> Results:
        """Reusable room for the results of `count` frames."""
        return {
            name: np.empty(variable.shape(count, self.method.shape), variable.dtype)
            for name, variable in detected_variables(self.method.settings.fields).items()
        }

    def run(self, reader: FrameReader, block: Block, start: int, stop: int, out: Results) -> None:
        """Overwrite `out` (arrays of length `stop - start`) for frames within `block`."""
        if self._sliding and block.samples:
            self._catch_up(reader, block, start)
        elif tuple(self._held) != block.samples or not block.samples:
            self._background = None  # freed before the next is built
            self._background = self.fit(*self._read_samples(reader, block.samples))
        self.label(self._background, reader, start, stop, out)
        self._next = block.recording_start, stop

    def fit(self, samples: Frames, indices: Indices) -> Background | None:
        """The model of some samples whose ignored pixels are blank, or None if they are too few."""
        if len(samples) < MIN_FRAMES and not self._sliding:
            return None
        method = self.method
        survey = method.model.survey(samples, indices, self._empty_scene)
        tiles = [method.fit(samples.crop(*t.window), survey, t) for t in method.fitting_tiles]
        return Background(survey, tiles)

    def label(
        self,
        background: Background | None,
        reader: FrameReader,
        start: int,
        stop: int,
        out: Results,
    ) -> None:
        """Overwrite `out` with the results of frames `start` to `stop` under one model."""
        for first in range(start, stop, self._batch):
            indices = np.arange(first, min(first + self._batch, stop))
            part = {name: values[first - start :][: len(indices)] for name, values in out.items()}
            frames, intact = self._read(reader, indices)
            if background is None:
                status = Status.TOO_SHORT
            elif self._sliding and self._learned < self.method.settings.history:
                status = Status.WARM_UP
            else:
                status = Status.ANALYSED
                self._analyse(background, frames, indices, part)
            statuses = np.where(intact, status, Status.DAMAGED)
            if statuses.any():
                for name, variable in detected_variables(self.method.settings.fields).items():
                    part[name][statuses != Status.ANALYSED] = variable.fill
            part["status"][:] = statuses
            if self._sliding and background is not None:
                self._learn(background, frames, intact[0], part["mask"])

    def _analyse(
        self, background: Background, frames: Frames, indices: Indices, out: Results
    ) -> None:
        method, settings, now = self.method, self.method.settings, slice(len(frames))
        _, evidence, first = self._room()
        evidence, first = evidence.part(now), first[now]
        glance, out["lighting_change"][:] = method.model.glance(frames, indices, background.survey)
        evidence.clear()
        for tile, fitted in zip(method.model_tiles, background.tiles, strict=True):
            core = evidence.part(EVERY, *tile.core)
            method.score(fitted, frames.crop(*tile.window), glance, tile, core)
        cutoff = method.cutoff(histogram(evidence.score, evidence.marked))
        out["p_threshold"][:] = method.p_threshold(cutoff)
        if (cutoff == NOTHING).all() and not settings.fields:  # as in most frames of an archive
            for name in ("mask", "foreground_fraction", "box", "discoveries"):
                out[name].fill(0)
            return

        discoveries = method.first_test(evidence, cutoff, first)
        for tile in method.refinement_tiles:
            window = evidence.part(EVERY, *tile.window)
            mask = out["mask"][:, *tile.core]
            method.refine(frames.crop(*tile.window), window, first[:, *tile.window], tile, mask)
        results = method.measure(out["mask"]) | {"discoveries": discoveries}
        if settings.fields:
            results |= model_fields(method, background.tiles, frames, glance, cutoff)
            results |= refinement_fields(method, frames, evidence, first)
        for name in results.keys() & out.keys():
            out[name][:] = results[name]

    def _room(self) -> tuple[Frames, Evidence, Flags]:
        if self._buffers is None:
            # Once a block this large has been freed, glibc keeps smaller ones for reuse. Until then
            # each frame-sized temporary is fresh pages, whose faults cost more than its work.
            np.empty(31 << 20, np.uint8)
            frames = Frames.empty(self._batch, self.method.shape, colour=self.method.colour)
            shape = frames.luma.shape
            self._buffers = frames, Evidence.blank(shape), np.empty(shape, bool)
        return self._buffers

    def _read(self, reader: FrameReader, indices: Indices) -> tuple[Frames, Flags]:
        frames = self._room()[0][: len(indices)]
        intact = reader.read(indices, frames)
        self.method.blank_ignored(frames)
        return frames, intact

    def _read_samples(self, reader: FrameReader, wanted: tuple[int, ...]) -> tuple[Frames, Indices]:
        """The intact samples and their indices. Those of the last block are not read again."""
        if self._samples is None:
            self._samples = Frames.empty(SAMPLES, self.method.shape, colour=self.method.colour)
        held, self._held = self._held, {}
        places = {index: place for place, index in enumerate(held)}
        reused: dict[int, bool] = {}
        for place, index in enumerate(wanted):
            if places.get(index, -1) < place:
                break
            self._samples[place : place + 1] = self._samples[places[index] : places[index] + 1]
            reused[index] = held[index]
        if fresh := wanted[len(reused) :]:
            frames = self._samples[len(reused) : len(wanted)]
            reused |= zip(fresh, reader.sample(np.array(fresh), frames).tolist(), strict=True)
            self.method.blank_ignored(frames)
        self._held = reused
        samples, intact = self._samples[: len(wanted)], np.array(list(reused.values()), bool)
        return samples if intact.all() else samples[intact], np.array(wanted, np.int64)[intact]

    def _catch_up(self, reader: FrameReader, block: Block, start: int) -> None:
        """Bring the sliding model to frame `start`, unless that is where the last call ended."""
        if self._next == (block.recording_start, start):
            return
        settings = self.method.settings
        self._background, self._learned = self.fit(self._room()[0][:0], np.arange(0)), 0
        begin = 0 if settings.closed_loop else start - settings.history
        discarded = self.allocate(1)
        for index in range(max(begin, block.recording_start), start):
            self.label(self._background, reader, index, index + 1, discarded)

    def _learn(self, background: Background, frame: Frames, intact: bool, mask: Flags) -> None:
        closed_loop = self.method.settings.closed_loop
        if intact:
            self._learned += 1
            for tile, fitted in zip(self.method.model_tiles, background.tiles, strict=True):
                fitted.learn(
                    frame.crop(*tile.window), mask[:, *tile.window] if closed_loop else None
                )
        elif not closed_loop:
            # Warming up again makes the model the same wherever a task happens to start.
            self._learned = 0
