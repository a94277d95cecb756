"""The steps of the method for one frame size: each works on one tile, or reduces over tiles.

`detector` runs them one after another inside a task, and `stages` makes each a task of its own.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Flags, Frames, Indices
from fgbg_dask.graph.ignoring import Ignored
from fgbg_dask.graph.tiles import Tile, cut
from fgbg_dask.kernels.evidence import SURPRISE_STEPS, Evidence, p_of
from fgbg_dask.kernels.refinement import Refinement
from fgbg_dask.kernels.statistics import count_and_box
from fgbg_dask.kernels.threshold import NOTHING, fdr_cutoff, fpr_cutoff, label_above
from fgbg_dask.models import load_model
from fgbg_dask.models.base import Fitted, Model, Window
from fgbg_dask.settings import Detection

Results = dict[str, NDArray[Any]]
EVERY = slice(None)


@dataclass(frozen=True, eq=False)
class Method:
    """Settings, bound to the frames that they apply to. Nothing here changes between frames."""

    settings: Detection
    shape: tuple[int, int]
    colour: bool
    tile: tuple[int, int] | None = None
    ignored: Flags | None = None

    @cached_property
    def model(self) -> Model:
        return load_model(self.settings, self.shape, colour=self.colour)

    @cached_property
    def refinement(self) -> Refinement:
        return Refinement.of(self.settings, self.shape)

    @cached_property
    def model_tiles(self) -> list[Tile]:
        return cut(self.shape, self.tile, self.model.halo_pixels)

    @cached_property
    def fitting_tiles(self) -> list[Tile]:
        """Their cores are the windows of the `model_tiles`."""
        halo = self.model.fit_halo_pixels
        return [Tile.around(tile.window, halo, self.shape) for tile in self.model_tiles]

    @cached_property
    def refinement_tiles(self) -> list[Tile]:
        return cut(self.shape, self.tile, self.refinement.halo_pixels)

    @cached_property
    def tested_pixels(self) -> int:
        """M, the number of tests in a frame."""
        return math.prod(self.shape) - (0 if self.ignored is None else int(self.ignored.sum()))

    @cached_property
    def _ignoring(self) -> Ignored | None:
        return None if self.ignored is None else Ignored(self.ignored)

    def blank_ignored(self, frames: Frames) -> None:
        if self._ignoring:
            self._ignoring.paint_out(frames)

    def _clear_ignored(self, values: NDArray[Any], window: Window) -> None:
        if self._ignoring:
            self._ignoring.clear(values, window)

    def fit(self, samples: Frames, survey: Any, tile: Tile) -> Fitted:
        """The densities of one of the `fitting_tiles`, from the `samples` of its window."""
        fitted = self.model.fit(samples, survey, tile.window)
        return fitted if tile.core == tile.window else fitted.crop(tile.core_in_window)

    def score(
        self,
        fitted: Fitted,
        frames: Frames,
        glance: Any,
        tile: Tile,
        out: Evidence,
        *,
        exact: bool = False,
    ) -> None:
        """Put the evidence of a tile's core into a blank `out`, from the `frames` of its window."""
        window = out if tile.core == tile.window else Evidence.blank(frames.luma.shape)
        fitted.score(frames, glance, window, exact=exact)
        if window is not out:
            out.copy_from(window.part(EVERY, *tile.core_in_window))
        self._clear_ignored(out.score, tile.core)
        self._clear_ignored(out.surprise, tile.core)

    def cutoff(self, counts: Indices) -> Indices:
        """Each frame's lowest significant score, from the sum of its tiles' histograms."""
        if self.settings.threshold == "fdr":
            return fdr_cutoff(counts, self.tested_pixels, self.settings.alpha)
        return np.full(len(counts), fpr_cutoff(self.settings.alpha))

    def p_threshold(self, cutoff: Indices) -> NDArray[np.float64]:
        """p*: zero if nothing is significant, and NaN for the fixed test, which has none."""
        if self.settings.threshold == "fixed":
            return np.full(len(cutoff), np.nan)
        return np.where(cutoff == NOTHING, 0, p_of(cutoff))

    def first_test(self, evidence: Evidence, cutoff: Indices, out: Flags) -> Indices:
        """Set the labels before refinement in the marked rows of any tile, and count them."""
        if self.settings.threshold == "fixed":
            # Theta is a density per channel, so that one value suits grey and colour.
            log_theta = math.log(max(self.settings.theta, 1e-300)) * (3 if self.colour else 1)
            limit = min(max(round(-log_theta * SURPRISE_STEPS), 0), np.iinfo(np.int16).max)
            limits = np.full(len(cutoff), limit, np.int16)
            return label_above(evidence.surprise, evidence.marked, limits, out)
        return label_above(evidence.score, evidence.marked, (cutoff - 1).astype(np.uint8), out)

    def refine(
        self, frames: Frames, evidence: Evidence, first: Flags, tile: Tile, out: Flags
    ) -> None:
        """Write the mask of a tile's core to `out`, from the arrays of its window."""
        rows, columns = tile.core_in_window
        self.refinement.apply(frames, evidence, first, out, (rows.start, columns.start))
        self._clear_ignored(out, tile.core)

    def measure(self, mask: Flags) -> Results:
        """The statistics of whole masks."""
        counts, boxes = count_and_box(mask)
        fraction = (counts / self.tested_pixels).astype(np.float32)
        return {"foreground_fraction": fraction, "box": boxes.astype(np.int32)}
