"""Frames that are already in an array: check them, time them and read them as planes."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from fgbg_dask.errors import InputError
from fgbg_dask.frames import Bytes, Flags, Frames, Indices, Seconds
from fgbg_dask.graph.blocks import Block, plan_blocks
from fgbg_dask.graph.tasks import Tasks
from fgbg_dask.kernels.colour import planes_from_rgb
from fgbg_dask.settings import Settings

DEFAULT_FPS = 25
GAP_SECONDS, GAP_FRAMES = 10, 10  # a longer pause than both starts a new recording
TASK_PIXELS = 2**26


@dataclass(frozen=True)
class ArrayReader:
    """A `FrameReader` of grey or RGB pictures, the first of which has the index `first`."""

    pictures: Any
    first: int = 0

    def read(self, indices: Indices, out: Frames) -> Flags:
        for place, index in enumerate(indices):
            picture: Bytes = np.asarray(self.pictures[index - self.first])
            if picture.ndim == 2:
                out.luma[place] = picture
            else:
                planes_from_rgb(picture[None], out[place : place + 1])
        return np.ones(len(indices), bool)

    sample = read


@dataclass(frozen=True)
class Footage:
    """A NumPy or Dask array of frames, with its times and its plan."""

    pictures: Any
    time: NDArray[Any]
    seconds: Seconds
    blocks: list[Block]
    colour: bool

    @classmethod
    def of(cls, frames: Any, settings: Settings) -> Self:
        time = None
        if isinstance(frames, xr.DataArray):
            frames = frames.transpose(*(d for d in ("time", "y", "x") if d in frames.dims), ...)
            stamps = frames[frames.dims[0]].values if frames.ndim else np.empty(0)
            time = stamps if stamps.dtype.kind in "mM" and settings.fps is None else None
            frames = frames.data
        pictures = _checked(frames if isinstance(frames, da.Array) else np.asarray(frames))
        if time is None:
            nanoseconds = np.arange(len(pictures)) * 1e9 / (settings.fps or DEFAULT_FPS)
            time = np.rint(nanoseconds).astype("m8[ns]")
        pictures, time = pictures[:: settings.stride], time[:: settings.stride]
        seconds = (time - time[0]) / np.timedelta64(1, "s")
        steps = np.diff(seconds)
        if not (steps > 0).all():
            raise InputError("the frames' times must increase. Sort them, or pass fps.")
        pause = max(GAP_SECONDS, GAP_FRAMES * np.median(steps)) if len(steps) else 0
        edges = [0, *(np.flatnonzero(steps > pause) + 1).tolist(), len(time)]
        blocks = [
            block
            for start, stop in pairwise(edges)
            for block in plan_blocks(
                seconds[start:stop], np.ones(stop - start, bool), settings, start
            )
        ]
        return cls(pictures, time, seconds, blocks, settings.colour and pictures.ndim == 4)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pictures.shape[1], self.pictures.shape[2]

    def stretches(self) -> list[tuple[Block, range]]:
        """The frames of each task: even parts of a block, of a size that suits memory."""
        most = max(1, TASK_PIXELS // (self.shape[0] * self.shape[1]))
        stretches = []
        for block in self.blocks:
            parts = -(-(block.stop - block.start) // most)
            edges = np.linspace(block.start, block.stop, parts + 1).astype(int).tolist()
            stretches += [(block, range(*ends)) for ends in pairwise(edges)]
        return stretches

    def gather(self, groups: list[Any], tasks: Tasks) -> list[Any]:
        """For each group of frame indices, its pictures as the argument of a task."""
        if not isinstance(self.pictures, da.Array):
            views = (
                self.pictures[group.start : group.stop]
                if isinstance(group, range)
                else [self.pictures[index] for index in group]
                for group in groups
            )
            return [tasks.constant(view) for view in views]
        sizes = tuple(len(group) for group in groups if len(group))
        if not sizes:
            return [() for _ in groups]
        order = np.concatenate([np.asarray(group, np.int64) for group in groups])
        whole = np.array_equal(order, np.arange(len(self.pictures)))
        chosen = self.pictures if whole else self.pictures[order]
        parts = iter(tasks.chunks_of(chosen.rechunk((sizes, *chosen.shape[1:]))).ravel())
        return [next(parts) if len(group) else () for group in groups]


def _checked(pictures: Any) -> Any:
    if pictures.ndim == 4 and pictures.shape[-1] == 1:
        pictures = pictures[..., 0]
    if pictures.ndim != 3 and (pictures.ndim != 4 or pictures.shape[-1] != 3):
        raise InputError(
            f"frames must be (time, y, x) or RGB (time, y, x, 3), and these are {pictures.shape}."
        )
    if pictures.dtype != np.uint8:
        raise InputError(
            f"frames must be uint8, and these are {pictures.dtype}. Scale them to 0-255 first."
        )
    if not pictures.size:
        raise InputError(f"there are no pixels in frames of shape {pictures.shape}.")
    return pictures
