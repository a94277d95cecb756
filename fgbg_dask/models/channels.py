"""Models with a density for each channel: P_B is their product, and Fisher's method joins p."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Frames, half
from fgbg_dask.kernels.evidence import MAX_SURPRISE, SCORES, Evidence, p_of
from fgbg_dask.kernels.levels import Steps, Table, add_chroma, fisher_scores
from fgbg_dask.models.base import Fitted

BAND_PIXELS = 1024  # whose densities are held at a time, which is 2 MB
SUMS = np.arange(MAX_SURPRISE + 1, dtype=np.int16)


def channels(frames: Frames) -> list[Bytes]:
    """Luma and, in colour, Cb and Cr, each as a contiguous (time, pixel)."""
    planes = frames.luma, *frames.chroma_planes.swapaxes(0, 1)
    # A read-only array would be another type to numba, and compile every kernel again.
    return [
        np.require(plane.reshape(len(plane), plane.shape[1] * plane.shape[2]), None, ["C", "W"])
        for plane in planes
    ]


def channel_cutoff(p: float, *, colour: bool) -> int:
    """The lowest score that is significant at `p` when every channel has it, or `SCORES`."""
    scores = fisher_scores()[::3] if colour else np.arange(SCORES)
    return int(np.count_nonzero(p_of(scores) > p))


@dataclass
class Channels(Fitted):
    """The part that such models share. `shape` is the window's."""

    shape: tuple[int, int]
    colour: bool

    @abstractmethod
    def tables(self, channel: int) -> Iterable[Table]:
        """The evidence of every level, for one band of the channel's pixels after another."""

    def joint_score(self, scores: Sequence[Bytes]) -> Bytes:
        """(y, x), from one frame's score in each channel."""
        return self._joint(scores, fisher_scores())

    def joint_surprise(self, surprises: Sequence[Steps]) -> Steps:
        """(y, x), from one frame's surprise in each channel."""
        return self._joint(surprises, SUMS)

    def _joint(self, values: Sequence[NDArray[Any]], by_sum: NDArray[Any]) -> NDArray[Any]:
        luma, *chroma = (self.picture(channel, flat) for channel, flat in enumerate(values))
        if chroma:
            add_chroma(luma := luma.copy(), *chroma, by_sum)
        return luma

    def picture(self, channel: int, flat: NDArray[Any]) -> NDArray[Any]:
        """A channel's pixels in rows, without any padding after them."""
        height, width = map(half, self.shape) if channel else self.shape
        return flat[: height * width].reshape(height, width)

    def full_size(self, channel: int, flat: NDArray[Any]) -> NDArray[Any]:
        """The same at luma's size."""
        picture, (height, width) = self.picture(channel, flat), self.shape
        return picture.repeat(2, 1)[:, :width].repeat(2, 0)[:height] if channel else picture

    def water_level(self, p_threshold: NDArray[np.float64], glance: Any) -> NDArray[Any]:
        """In colour no theta matches exactly: this is where the channels are equally unlikely."""
        wanted = [channel_cutoff(p, colour=self.colour) for p in p_threshold]
        cutoffs, places = np.unique(wanted, return_inverse=True)
        level = np.ones((len(cutoffs), *self.shape))
        for channel in range(3 if self.colour else 1):
            bands = [[table.water_level(c) for c in cutoffs] for table in self.tables(channel)]
            level *= [self.full_size(channel, flat) for flat in np.concatenate(bands, axis=1)]
        return level[places]


@dataclass
class Tabulated(Channels):
    """Densities that stay as they were fitted, so that scoring a pixel is one look-up."""

    bands: list[list[Table]]
    """By channel."""
    expected: Bytes
    """The luma of each pixel."""

    def tables(self, channel: int) -> list[Table]:
        return self.bands[channel]

    def score(self, frames: Frames, glance: Any, out: Evidence, *, exact: bool = False) -> None:
        planes = channels(frames)
        scores = [np.empty(plane.shape, np.uint8) for plane in planes]
        surprises = [np.empty(plane.shape, np.int16) for plane in planes]
        for tables, levels, score, surprise in zip(
            self.bands, planes, scores, surprises, strict=True
        ):
            start = 0
            for table in tables:
                table.look_up(levels, start, score, surprise)
                start += table.origin.size
        for time in range(len(frames)):
            out.score[time] = self.joint_score([each[time] for each in scores])
            out.surprise[time] = self.joint_surprise([each[time] for each in surprises])
        out.marked[:] = 1

    def background(self, glance: Any) -> Bytes:
        return self.expected.reshape(self.shape)
