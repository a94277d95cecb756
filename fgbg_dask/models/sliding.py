"""The papers' model: a kernel density over each pixel's N most recent background samples."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Flags, Frames, half
from fgbg_dask.kernels.evidence import (
    MAX_SURPRISE,
    Evidence,
    Steps,
    surprise_of,
)
from fgbg_dask.kernels.foreground import kernel_table
from fgbg_dask.kernels.labels import Words
from fgbg_dask.kernels.levels import NEGLIGIBLE, Floats, joint_scores
from fgbg_dask.kernels.sliding import density, ring, stakes
from fgbg_dask.kernels.sliding.ring import LANES
from fgbg_dask.kernels.table import Table
from fgbg_dask.models.base import Window
from fgbg_dask.models.channels import BAND_PIXELS, ChannelModel, Channels
from fgbg_dask.models.sieve import Limits, Sieve

PAPER_VARIANCE = 6.0
REACH = 2.5  # standard deviations of the kernel, within which samples are tallied
SUMS = np.arange(MAX_SURPRISE + 1, dtype=np.int16)


class Weighed(NamedTuple):
    """A frame's flat levels and surprises, and which of those are exact for the present samples."""

    levels: Bytes
    surprise: Steps
    known: Words


class SlidingModel(ChannelModel):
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
    def reach(self) -> int:
        return min(round(REACH * math.sqrt(self.variance)), ring.MAX_REACH)

    @cached_property
    def near_weights(self) -> Floats:
        return density.shifted(self.weights, NEGLIGIBLE / self.settings.history)

    @cached_property
    def limits(self) -> Limits:
        most = density.most_scores(self.weights, self.settings.history, self.variance)
        return Limits(self, most, int(surprise_of(self.weights.max() * self.settings.history)))

    def fit(self, samples: Frames, survey: Any, window: Window) -> "SlidingFitted":
        fitted = SlidingFitted(self, samples.shape)
        for time in range(len(samples)):
            fitted.learn(samples[time : time + 1], None)
        return fitted


@dataclass
class SlidingFitted(Channels):
    """The ring of samples. It is scored only once `history` frames have filled it."""

    model: SlidingModel
    unit = LANES

    def __post_init__(self) -> None:
        self.order, self._learned = np.arange(self.model.settings.history, dtype=np.uint64), 0
        self._every = stakes.pack(np.ones(self.shape, np.uint8))
        self._groups = self._by_channel(self._every).size
        nothing = np.zeros(self._groups, np.uint64)
        self._last = Weighed(np.empty(0, np.uint8), np.empty(0, np.int16), nothing)

    def learn(self, frame: Frames, foreground: Flags | None) -> None:
        levels = self._flat(frame)
        if not self._learned:
            self.samples, self.tally = ring.start_ring(levels, len(self.order))
        held = np.zeros(self._groups, np.uint64)
        if foreground is not None:
            held = self._by_channel(stakes.pack(foreground[0].view(np.uint8)))
        ring.push(self.samples, self.tally, self.order, levels, held, self.model.reach)
        self._last.known[:] &= held
        self.order = np.concatenate([self.order[-1:], self.order[:-1]])
        self._learned += 1

    def score(self, frames: Frames, glance: Any, out: Evidence, *, exact: bool = False) -> None:
        model, by_sum = self.model, joint_scores(colour=self.model.colour)
        for time in range(len(frames)):
            levels = self._flat(frames[time : time + 1])
            surprise, known = np.empty(levels.size, np.int16), np.zeros(self._groups, np.uint64)
            frame = Weighed(levels, surprise, known)
            scored, at_stake = (self._every, self._every) if exact else self._sift(frame)
            self._make_exact(frame, self._by_channel(at_stake))
            self._last = frame
            stakes.write_joint(*self.planes(surprise), SUMS, at_stake, out.surprise[time])
            out.marked[time] |= at_stake.any(axis=1)
            if scored.any():
                wanted = self._by_channel(scored)
                score = density.scores(self.samples, levels, surprise, wanted, model.near_weights)
                stakes.write_joint(*self.planes(score), by_sum, scored, out.score[time])

    def background(self, glance: Any) -> NDArray[Any]:
        mean = self.samples.mean(axis=1, dtype=np.float32)
        return self.planes(mean.ravel())[0][:, : self.shape[1]]

    def tables(self) -> Iterator[Table]:
        step, kernels = BAND_PIXELS // LANES, density.shifted(self.model.weights)
        for start in range(0, self._groups, step):
            band = density.densities(self.samples[start : start + step], kernels)
            yield Table.of([band], len(band))

    def _sift(self, frame: Weighed) -> tuple[Words, Words]:
        """The pixels whose score matters, and all whose evidence does.

        Each surprise starts as a bound, and gets dearer work only while its pixel is still loud.
        """
        model, (levels, surprise, known) = self.model, frame
        kernel = math.log(model.weights[255]), model.variance
        ring.bound_surprises(self.tally, levels, *kernel, surprise)
        known |= density.recall(*self._last, levels, surprise)
        sieve = Sieve(model.limits, self.shape, self.planes(levels)[0], self.planes(surprise))
        loud = sieve.loud(self._every)
        flags = self._by_channel(loud) & ~known
        ring.tighten(self.samples, self.tally, levels, flags, model.reach, *kernel, surprise)
        loud = sieve.loud(loud)
        self._make_exact(frame, loud.ravel())
        loud = sieve.loud(loud)
        if model.colour:
            self._make_exact(frame, self._by_channel(loud))
            loud = sieve.loud(loud)
        if not loud.any():
            return loud, loud
        field = model.refinement.mrf_passes, model.refinement.mrf_radius
        outvoted = stakes.with_majorities(loud, self.shape[1], *field)
        return sieve.significant(loud), loud | sieve.audible(outvoted)

    def _make_exact(self, frame: Weighed, flags: Words) -> None:
        """For the first groups, which are luma's, or for all."""
        levels, surprise, known = frame
        fresh = flags & ~known[: flags.size]
        density.surprises(self.samples, self.order, levels, fresh, self.model.weights, surprise)
        known[: flags.size] |= flags

    def _flat(self, frame: Frames) -> Bytes:
        levels, width = np.zeros(self._groups * LANES, np.uint8), self.shape[1]
        luma, chroma = self.planes(levels)
        luma[:, :width], chroma[..., : half(width)] = frame.luma[0], frame.chroma_planes[0]
        return levels

    def _by_channel(self, flags: Words) -> Words:
        return stakes.flag_channels(flags, self.model.channel_count - 1)
