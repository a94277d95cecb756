"""The papers' model: a kernel density over each pixel's N most recent background samples."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Flags, Frames, half
from fgbg_dask.kernels.evidence import MAX_SURPRISE, SCORE_STEPS, SURPRISE_STEPS, Evidence, Steps, surprise_of
from fgbg_dask.kernels.foreground import kernel_table
from fgbg_dask.kernels.labels import Words
from fgbg_dask.kernels.levels import NEGLIGIBLE, Floats, joint_scores
from fgbg_dask.kernels.sliding import density, ring, stakes
from fgbg_dask.kernels.sliding.ring import LANES
from fgbg_dask.kernels.table import Table
from fgbg_dask.models.base import Window
from fgbg_dask.models.channels import BAND_PIXELS, NEVER, ChannelModel, Channels

PAPER_VARIANCE = 6.0
REACH = 2.5  # standard deviations of the kernel, within which samples are tallied
PROGRESS = 0.7  # a round that leaves more than this share of the candidates is the last
PER_SCORE = SURPRISE_STEPS // SCORE_STEPS
SUMS = np.arange(MAX_SURPRISE + 1, dtype=np.int16)

Planes = tuple[Steps, Steps]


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
    def least_surprises(self) -> tuple[int, int]:
        """That can label a pixel without a majority of its neighbours, and with one."""
        return self.least_surprise(0), self.least_surprise(self.refinement.floor)

    @cached_property
    def _most_scores(self) -> tuple[Bytes, int]:
        """By a channel's surprise, and the most by which one exceeds it, in surprise's steps."""
        most = density.most_scores(self.weights, self.settings.history, self.variance)
        possible = slice(int(surprise_of(self.weights.max() * self.settings.history)), None)
        return most, int((PER_SCORE * most.astype(int) - SUMS)[possible].max())

    def louder(self, surprises: Planes, among: Words, surprise: int, score_sum: int) -> Words:
        """The pixels `among` some that may reach this joint `surprise`, or this `score_sum`."""
        most, excess = self._most_scores
        low = min(PER_SCORE * score_sum - excess * self.channel_count, surprise)
        return stakes.louder(*surprises, among, low - 1, surprise - 1, most, score_sum)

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
        # Which surprises of the last frame scored are exact and still hold, its levels, and those.
        self._last = np.zeros(self._groups, np.uint64), np.empty(0, np.uint8), np.empty(0, np.int16)

    def learn(self, frame: Frames, foreground: Flags | None) -> None:
        levels = self._flat(frame)
        if not self._learned:
            self.samples, self.tally = ring.start_ring(levels, len(self.order))
        held = np.zeros(self._groups, np.uint64)
        if foreground is not None:
            held = self._by_channel(stakes.pack(foreground[0].view(np.uint8)))
        ring.push(self.samples, self.tally, self.order, levels, held, self.model.reach)
        self._last[0][:] &= held
        self.order = np.concatenate([self.order[-1:], self.order[:-1]])
        self._learned += 1

    def score(self, frames: Frames, glance: Any, out: Evidence, *, exact: bool = False) -> None:
        model = self.model
        for time in range(len(frames)):
            levels = self._flat(frames[time : time + 1])
            surprise, scored, at_stake = self._weigh(levels, exact=exact)
            stakes.write_joint(*self.planes(surprise), SUMS, at_stake, out.surprise[time])
            out.marked[time] |= at_stake.any(axis=1)
            if scored.any():
                wanted, by_sum = self._by_channel(scored), joint_scores(colour=model.colour)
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

    def _weigh(self, levels: Bytes, *, exact: bool) -> tuple[Steps, Words, Words]:
        """Flat surprises, the pixels whose score matters, and all whose evidence does.

        Each surprise starts as a bound, and is made exact only while it is still loud.
        """
        model, surprise = self.model, np.empty(levels.size, np.int16)
        planes, known = self.planes(surprise), np.zeros(self._groups, np.uint64)

        def make_exact(flags: Words) -> None:
            fresh = flags & ~known[: flags.size]
            density.surprises(self.samples, self.order, levels, fresh, model.weights, surprise)
            known[: flags.size] |= flags

        if exact:
            make_exact(self._by_channel(self._every))
            return surprise, self._every, self._every
        kernel, (alone, helped) = (
            (math.log(model.weights[255]), model.variance),
            model.least_surprises,
        )
        ring.bound_surprises(self.tally, levels, *kernel, surprise)
        known |= density.recall(*self._last, levels, surprise)
        self._last = known, levels, surprise
        narrow = self._narrowing(levels, planes)
        loud = narrow(self._every, alone)
        flags = self._by_channel(loud) & ~known
        ring.tighten(self.samples, self.tally, levels, flags, model.reach, *kernel, surprise)
        loud = narrow(loud, alone)
        make_exact(loud.ravel())
        loud = narrow(loud, alone)
        if model.colour:
            make_exact(self._by_channel(loud))
            loud = narrow(loud, alone)
        field = model.refinement.mrf_passes, model.refinement.mrf_radius
        outvoted = stakes.with_majorities(loud, self.shape[1], *field)
        at_stake = loud | model.louder(planes, outvoted, helped, NEVER)
        make_exact(self._by_channel(at_stake))
        return surprise, narrow(loud, NEVER), at_stake

    def _narrowing(self, levels: Bytes, surprises: Planes) -> Callable[[Words, int], Words]:
        """What keeps the flagged pixels that may pass the first test, or reach some surprise.

        The fewer can pass, the lower p* must be, and so still fewer can. Any pixel outside this
        window may pass, and one that is not black is tested, since ignored ones are painted out.
        """
        model = self.model
        if model.settings.threshold != "fdr":
            return lambda flags, least: model.louder(surprises, flags, least, model.least_sum())
        outside = math.prod(model.shape) - math.prod(self.shape)
        tested = max(outside + np.count_nonzero(self.planes(levels)[0]), 1)

        def narrow(flags: Words, least: int) -> Words:
            before, left = math.inf, outside + stakes.count(flags)
            while left < PROGRESS * before:
                score_sum = model.least_sum(min((left + 1) / tested, 1))
                flags = model.louder(surprises, flags, least, score_sum)
                before, left = left, outside + stakes.count(flags)
            return flags

        return narrow

    def _flat(self, frame: Frames) -> Bytes:
        levels, width = np.zeros(self._groups * LANES, np.uint8), self.shape[1]
        luma, chroma = self.planes(levels)
        luma[:, :width], chroma[..., : half(width)] = frame.luma[0], frame.chroma_planes[0]
        return levels

    def _by_channel(self, flags: Words) -> Words:
        return stakes.flag_channels(flags, self.model.channel_count - 1)
