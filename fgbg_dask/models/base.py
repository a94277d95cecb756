"""What the graph asks of a background model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Flags, Frames, Indices
from fgbg_dask.kernels.evidence import Evidence
from fgbg_dask.settings import Detection

Window = tuple[slice, slice]
"""Rows and columns of the frame. Both start at an even number."""


class Fitted(ABC):
    """The densities of one window of the frame. All arrays cover that window."""

    @abstractmethod
    def score(self, frames: Frames, glance: Any, out: Evidence, *, exact: bool = False) -> None:
        """Put the evidence in `frames` into a blank `out`, and mark its rows. Nothing is learned.

        Unless `exact`, a model may skip what cannot change a label, such as a p-score above alpha.
        """

    @abstractmethod
    def background(self, glance: Any) -> NDArray[Any]:
        """The luma that the model expects, which broadcasts to (time, y, x)."""

    @abstractmethod
    def water_level(self, p_threshold: NDArray[np.float64], glance: Any) -> NDArray[Any]:
        """(time, y, x): the theta at which the test P_B <= theta matches each frame's p*."""

    def crop(self, window: Window) -> "Fitted":
        """The densities of a part of the window. Only a model with a halo for fitting is asked."""
        raise NotImplementedError

    def learn(self, frame: Frames, foreground: Flags | None) -> None:
        """Take in one frame, except its `foreground` pixels. Only the sliding model is asked."""
        raise NotImplementedError


@dataclass(frozen=True)
class Model(ABC):
    """A kind of density. What needs the whole frame is kept apart from what a tile can do alone."""

    settings: Detection
    shape: tuple[int, int]
    colour: bool

    @property
    def halo_pixels(self) -> int:
        """How far from its window's edge a pixel's evidence is right."""
        return 0

    @property
    def fit_halo_pixels(self) -> int:
        """The same for its density. This halo is cropped once fitted, so scoring does not pay."""
        return 0

    @property
    @abstractmethod
    def bytes_per_pixel(self) -> int:
        """The most that fitted densities and their temporaries take, without the samples."""

    def survey(self, samples: Frames, indices: Indices, empty_scene: Frames | None) -> Any:
        """Once per block: what `fit` and `glance` need to know about the whole samples."""
        return None

    def glance(self, frames: Frames, indices: Indices, survey: Any) -> tuple[Any, Flags]:
        """What `score` needs to know about these whole frames, and in which the light changed."""
        return None, np.zeros(len(frames), bool)

    @abstractmethod
    def fit(self, samples: Frames, survey: Any, window: Window) -> Fitted:
        """Densities from the window's `samples`, oldest first. They are views: copy to keep."""
