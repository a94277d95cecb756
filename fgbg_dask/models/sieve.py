"""Narrow down the pixels of a frame that can be labelled, as bounds on their surprises tighten."""

import math

import numpy as np

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.evidence import SCORE_STEPS, SURPRISE_STEPS, Steps
from fgbg_dask.kernels.labels import Words
from fgbg_dask.kernels.sliding import stakes
from fgbg_dask.models.channels import NEVER, ChannelModel

PROGRESS = 0.7  # a round that leaves more than this share of the candidates is the last
PER_SCORE = SURPRISE_STEPS // SCORE_STEPS


class Limits:
    """What a model's surprises allow."""

    def __init__(self, model: ChannelModel, most_scores: Bytes, lowest_surprise: int) -> None:
        self.model, self.most_scores = model, most_scores
        over = PER_SCORE * most_scores.astype(int) - np.arange(most_scores.size)
        self.excess = int(over[lowest_surprise:].max()) * model.channel_count
        """The most by which a sum of scores exceeds the joint surprise, in the latter's steps."""
        self.alone = model.least_surprise(0)
        """The least surprise that can label a pixel without a majority of its neighbours."""
        self.helped = model.least_surprise(model.refinement.floor)
        """The least that counts with one."""


class Sieve:
    """For one window of one frame. Its `surprises` may be lowered between calls.

    The fewer pixels can pass the FDR test, the lower p* must be, and so still fewer can. Any pixel
    outside the window may pass. One that is not black is tested, as ignored ones are painted out.
    """

    def __init__(
        self, limits: Limits, shape: tuple[int, int], luma: Bytes, surprises: tuple[Steps, Steps]
    ) -> None:
        self._limits, self._surprises, model = limits, surprises, limits.model
        self._outside = math.prod(model.shape) - math.prod(shape)
        self._fdr = model.settings.threshold == "fdr"
        self._tested = self._outside + np.count_nonzero(luma) if self._fdr else 0

    def loud(self, among: Words) -> Words:
        """The pixels that may pass the first test or the ratio test. `among` has all that do."""
        return self._narrow(among, self._limits.alone)

    def significant(self, among: Words) -> Words:
        """Those that may pass the first test by their score."""
        return self._narrow(among, NEVER)

    def audible(self, among: Words) -> Words:
        """Those whose surprise may count in the MRF."""
        return self._louder(among, self._limits.helped, NEVER)

    def _narrow(self, flags: Words, surprise: int) -> Words:
        least_sum = self._limits.model.least_sum
        if not self._fdr:
            return self._louder(flags, surprise, least_sum())
        before, left = math.inf, self._outside + stakes.count(flags)
        while left < PROGRESS * before:
            share = (left + 1) / max(self._tested, left + 1)
            flags = self._louder(flags, surprise, least_sum(share))
            before, left = left, self._outside + stakes.count(flags)
        return flags

    def _louder(self, among: Words, surprise: int, score_sum: int) -> Words:
        low = min(PER_SCORE * score_sum - self._limits.excess, surprise)
        most = self._limits.most_scores
        return stakes.louder(*self._surprises, among, low - 1, surprise - 1, most, score_sum)
