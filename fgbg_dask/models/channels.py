"""Models with a density for each channel: P_B is their product, and Fisher's method joins p."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Frames, half
from fgbg_dask.kernels.evidence import MAX_SURPRISE, SURPRISE_STEPS, Evidence, p_of
from fgbg_dask.kernels.levels import Floats, joint_scores
from fgbg_dask.kernels.lookup import look_up, set_quiet_ranges
from fgbg_dask.kernels.refinement import Refinement
from fgbg_dask.kernels.table import Table
from fgbg_dask.models.base import Fitted, Model

BAND_PIXELS = 1024  # whose densities are held at a time, which is 2 MB
NEVER = MAX_SURPRISE + 1  # no surprise reaches this, and no sum of scores
CHROMA_SHARE = 0.27  # for each of Cb and Cr, of the evidence that a quiet pixel may have


def writable(array: Bytes) -> Bytes:
    """Any other kind of array would be another type to numba, and compile its kernels again."""
    return np.require(array, None, ["C", "W"])


def channels(frames: Frames) -> list[Bytes]:
    """Luma and, in colour, Cb and Cr, each as (time, pixel)."""
    planes = frames.luma, *frames.chroma_planes.swapaxes(0, 1)
    return [plane.reshape(len(plane), plane.shape[1] * plane.shape[2]) for plane in planes]


class ChannelModel(Model):
    """What such models share: the least evidence that can matter. They skip the rest."""

    @property
    def channel_count(self) -> int:
        return 3 if self.colour else 1

    @cached_property
    def refinement(self) -> Refinement:
        return Refinement.of(self.settings, self.shape)

    @cached_property
    def _p_by_sum(self) -> Floats:
        return p_of(joint_scores(colour=self.colour))

    def significant_sum(self, p: float) -> int:
        """The lowest sum of the channels' scores that is significant at `p`, if any is."""
        return int(np.count_nonzero(self._p_by_sum > p))

    def least_sum(self, share: float = 1) -> int:
        """A lower sum of scores fails the first test, when at most this `share` of pixels pass."""
        if self.settings.threshold == "fixed":
            return NEVER
        return self.significant_sum(self.settings.alpha * share)

    def least_surprise(self, ratio: int) -> int:
        """A lower surprise fails the fixed test, and its ratio is at most `ratio` at any P_F."""
        refinement, tints = self.refinement, self.channel_count - 1
        peak = refinement.kernels[0, 0] * refinement.kernels[1, 0] ** tints
        uniform = 256.0**-self.channel_count
        most = max(peak + refinement.flat_share * (uniform - peak), uniform)
        least = ratio - refinement.log_theta - math.log(most) * SURPRISE_STEPS
        if self.settings.threshold == "fixed":
            least = min(least, -refinement.log_theta * self.channel_count)
        return min(max(int(least) - 2, 0), MAX_SURPRISE)


@dataclass
class Channels(Fitted):
    """`shape` is the window's. Values for all its channels are one flat array, luma first."""

    model: ChannelModel
    shape: tuple[int, int]

    unit: ClassVar[int] = 1
    """Each of its rows is padded to a multiple of this."""

    @abstractmethod
    def tables(self) -> Iterable[Table]:
        """The evidence of every level, for one part of the flat pixels after another."""

    def planes(self, flat: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Luma (y, x) and chroma (plane, v, u), with their padding."""
        (height, width), tints = self.shape, self.model.channel_count - 1
        wide, narrow = width + -width % self.unit, half(width) + -half(width) % self.unit
        luma, chroma = flat[: height * wide], flat[height * wide :]
        return luma.reshape(height, wide), chroma.reshape(tints, half(height), narrow)

    def product(self, flat: Floats) -> Floats:
        """(y, x): the product over the channels."""
        (luma, chroma), (height, width) = self.planes(flat), self.shape
        full_size = (plane.repeat(2, 0).repeat(2, 1)[:height, :width] for plane in chroma)
        return math.prod(full_size, start=luma[:, :width])

    def water_level(self, p_threshold: NDArray[np.float64], glance: Any) -> NDArray[Any]:
        """In colour no theta matches exactly: this is where the channels are equally unlikely."""
        wanted = [
            -(-self.model.significant_sum(p) // self.model.channel_count) for p in p_threshold
        ]
        cutoffs, places = np.unique(wanted, return_inverse=True)
        parts = [[table.water_level(c) for c in cutoffs] for table in self.tables()]
        return np.stack([self.product(flat) for flat in np.concatenate(parts, axis=1)])[places]


@dataclass
class Tabulated(Channels):
    """Densities that stay as they were fitted, so that scoring a pixel is one look-up."""

    table: Table

    def __post_init__(self) -> None:
        """Within its quiet ranges, a pixel's evidence does what none would."""
        model, pixels, size = self.model, math.prod(self.shape), self.table.mode.size
        self._least = model.least_sum(), model.least_surprise(model.refinement.floor)
        self._ranges = np.empty((2, size), np.uint8)
        luma_share = 1 - (model.channel_count - 1) * CHROMA_SHARE
        for first, stop, share in (0, pixels, luma_share), (pixels, size, CHROMA_SHARE):
            most = (math.floor(share * (least - 1)) for least in self._least)
            set_quiet_ranges(self.table, first, stop, *most, self._ranges)

    def tables(self) -> list[Table]:
        return [self.table]

    def score(self, frames: Frames, glance: Any, out: Evidence, *, exact: bool = False) -> None:
        by_sum, least = joint_scores(colour=self.model.colour), (0, 0) if exact else self._least
        planes = writable(frames.luma), writable(frames.chroma_planes)
        look_up(self.table, self._ranges, *planes, by_sum, least, out)

    def background(self, glance: Any) -> Bytes:
        return self.planes(self.table.mode)[0]
