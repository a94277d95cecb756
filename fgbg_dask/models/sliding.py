"""The papers' model: a kernel density over each pixel's N most recent background samples."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import starmap
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Flags, Frames
from fgbg_dask.kernels import sliding
from fgbg_dask.kernels.evidence import Evidence, p_of, surprise_of
from fgbg_dask.kernels.foreground import kernel_table
from fgbg_dask.kernels.levels import Floats, Steps, Table
from fgbg_dask.kernels.refinement import Refinement
from fgbg_dask.kernels.sliding import LANES
from fgbg_dask.models.base import Model, Window
from fgbg_dask.models.channels import BAND_PIXELS, Channels, channel_cutoff, channels

PAPER_VARIANCE = 6.0
MARGIN = 1.05  # on the quiet density, for the rounding of scores and the sampling of the kernel
PATIENCE = 3  # times the fewest samples that could settle a pixel. Then the exact sum is cheaper


class SlidingModel(Model):
    @cached_property
    def refinement(self) -> Refinement:
        return Refinement.of(self.settings, self.shape)

    @property
    def halo_pixels(self) -> int:
        return self.refinement.mrf_passes * self.refinement.mrf_radius

    @property
    def bytes_per_pixel(self) -> int:
        return (self.settings.history + 24) * (3 if self.colour else 2) // 2

    @cached_property
    def weights(self) -> Floats:
        """K / N at the differences -255 to 255. Subnormal numbers are slow, so they become zero."""
        kernel = kernel_table(self.variance)[0, np.abs(np.arange(-255, 256))]
        weights = kernel / self.settings.history
        return np.where(weights < 1e-300, 0, weights)

    @property
    def variance(self) -> float:
        return self.settings.variance or PAPER_VARIANCE

    @cached_property
    def quiet_density(self) -> float:
        """From this density per channel up, only a majority of its neighbours can flip a pixel.

        It fails the first test, since p is at least the density, and equation 4 at any P_F.
        """
        settings, count = self.settings, 3 if self.colour else 1
        first = settings.theta
        if settings.threshold != "fixed":
            first = float(p_of(channel_cutoff(settings.alpha, colour=self.colour) - 1))
        luma, chroma = np.maximum(self.refinement.kernels.max(axis=1), 1 / 256)
        return MARGIN * max(first, (settings.theta * luma * chroma ** (count - 1)) ** (1 / count))

    def fit(self, samples: Frames, survey: Any, window: Window) -> "SlidingFitted":
        history = self.settings.history
        rings = [sliding.empty_ring(plane.shape[1], history) for plane in channels(samples[:0])]
        order = np.arange(history, dtype=np.uint64)
        fitted = SlidingFitted(samples.shape, self.colour, self, rings, order)
        for time in range(len(samples)):
            fitted.learn(samples[time : time + 1], None)
        return fitted


@dataclass
class SlidingFitted(Channels):
    """Each channel's ring of samples. It is scored only once `history` frames have filled it."""

    model: SlidingModel
    rings: list[Bytes]
    order: sliding.Words

    def learn(self, frame: Frames, foreground: Flags | None) -> None:
        held = self._by_channel(np.zeros(self.shape, bool) if foreground is None else foreground[0])
        for ring, levels, hold in zip(self.rings, channels(frame), held, strict=True):
            words = (
                each.view(np.uint64).reshape(len(ring), -1) for each in (_padded(levels), hold)
            )
            sliding.push(ring.view(np.uint64), self.order, *words)
        self.order = np.roll(self.order, 1)

    def score(self, frames: Frames, glance: Any, out: Evidence, *, exact: bool = False) -> None:
        for time, planes in enumerate(zip(*channels(frames), strict=True)):
            levels = [_padded(plane) for plane in planes]
            surprises = [np.zeros(seen.size, np.int16) for seen in levels]
            if exact:
                loud = np.ones(self.shape, bool)
                out.surprise[time] = self._surprise(levels, loud, surprises)
            else:
                unsettled = self._unsettled(levels)
                quiet = surprise_of(self.model.quiet_density ** len(levels))
                loud = self._surprise(levels, unsettled, surprises) >= max(int(quiet), 1)
                at_stake = self._with_majorities(loud)
                surprise = self._surprise(levels, at_stake > unsettled, surprises)
                np.multiply(surprise, at_stake, out=out.surprise[time])
            needs_p = exact or self.model.settings.threshold != "fixed"
            out.score[time] = self._score(levels, loud) if needs_p else 0
        out.marked[:] = 1

    def background(self, glance: Any) -> NDArray[Any]:
        return self.picture(0, self.rings[0].mean(axis=1, dtype=np.float32).ravel())

    def tables(self, channel: int) -> Iterator[Table]:
        ring, step = self.rings[channel], BAND_PIXELS // LANES
        for start in range(0, len(ring), step):
            yield Table.of(sliding.densities(ring[start : start + step], self.model.weights))

    def _unsettled(self, levels: list[Bytes]) -> Flags:
        """(y, x): the pixels that their newest few samples do not prove to be quiet."""
        model = self.model
        reach = min(int(sliding.TRIANGLE * math.sqrt(model.variance)), sliding.MAX_REACH)
        matches = min(model.quiet_density / model.weights.max(), len(self.order) + 1)
        newest = self.order[: math.ceil(PATIENCE * matches / sliding.ROUND) * sliding.ROUND]
        flags = (
            sliding.unsettled(ring, newest, seen, reach, math.ceil(matches * reach))
            for ring, seen in zip(self.rings, levels, strict=True)
        )
        return reduce(or_, starmap(self.full_size, enumerate(flags))).view(bool)

    def _surprise(self, levels: list[Bytes], wanted: Flags, known: list[Steps]) -> Steps:
        """(y, x), once the `wanted` pixels have been added to each channel's `known` surprises."""
        for ring, seen, flags, out in zip(
            self.rings, levels, self._by_channel(wanted), known, strict=True
        ):
            sliding.surprises(
                ring, self.order, seen, sliding.listed(flags), self.model.weights, out
            )
        return self.joint_surprise(known)

    def _score(self, levels: list[Bytes], wanted: Flags) -> Bytes:
        """(y, x): the score of the `wanted` pixels, and zero elsewhere."""
        scores = [
            sliding.scores(ring, seen, sliding.listed(flags), self.model.weights)
            for ring, seen, flags in zip(self.rings, levels, self._by_channel(wanted), strict=True)
        ]
        return self.joint_score(scores) * wanted

    def _with_majorities(self, loud: Flags) -> Flags:
        """All that the MRF could label, since a quiet pixel needs a majority of its neighbours."""
        reach = self.model.refinement.mrf_passes, self.model.refinement.mrf_radius
        return sliding.with_majorities(loud.view(np.uint8), *reach).view(bool)

    def _by_channel(self, flags: Flags) -> list[Bytes]:
        """Flags of (y, x) for each channel's pixels. Chroma is flagged if any of its pixels is."""
        planes = [flags]
        if self.colour:
            even = np.pad(flags, [(0, size % 2) for size in self.shape])
            rows = even[::2] | even[1::2]
            planes += [rows[:, ::2] | rows[:, 1::2]] * 2
        return [_padded(plane).view(np.uint8) for plane in planes]


def _padded(plane: NDArray[Any]) -> NDArray[Any]:
    """A channel's pixels as whole groups."""
    return np.pad(plane.ravel(), (0, -plane.size % LANES)) if plane.size % LANES else plane.ravel()
