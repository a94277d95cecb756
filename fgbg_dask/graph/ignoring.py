"""Keep the ignored pixels out of frames, evidence and masks, touching only rows that have some."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import NEUTRAL, Flags, Frames, half
from fgbg_dask.models.base import Window

ROWS = 16  # stretches of rows are whole multiples of this, so that there are few


class Ignored:
    def __init__(self, pixels: Flags) -> None:
        height, width = pixels.shape
        luma = (~pixels).view(np.uint8)
        quads = np.pad(luma, [(0, height % 2), (0, width % 2)]).reshape(half(height), 2, -1, 2)
        self._tested = Frames(luma[None], quads.max(axis=(1, 3))[None, None])
        touched = np.logical_or.reduceat(pixels.any(axis=1), np.arange(0, height, ROWS))
        edges = ROWS * np.flatnonzero(np.diff(touched, prepend=False, append=False))
        self._stretches = np.minimum(edges, height).reshape(-1, 2).tolist()

    def paint_out(self, frames: Frames) -> None:
        """Make them black in whole frames, so that they cannot sway the others."""
        for top, bottom in self._stretches:
            window = slice(top, bottom), slice(0, frames.shape[1])
            part, tested = frames.crop(*window), self._tested.crop(*window)
            np.multiply(part.luma, tested.luma, out=part.luma)
            if (chroma := part.chroma) is not None:
                chroma -= NEUTRAL
                chroma *= tested.chroma_planes
                chroma += NEUTRAL

    def clear(self, values: NDArray[Any], window: Window) -> None:
        """Make them zero in (time, y, x) `values` that cover a `window` of the frame."""
        rows, tested = window[0], self._tested.luma[:, *window]
        for ends in self._stretches:
            part = slice(None), slice(*(max(end - rows.start, 0) for end in ends))
            values[part] *= tested[part].view(bool) if values.dtype == bool else tested[part]
