"""Frames from an ingested store."""

from dataclasses import dataclass

import numpy as np

from fgbg_dask.frames import Flags, Frames, Indices
from fgbg_dask.schema import CHROMA, LUMA
from fgbg_dask.store.chunks import Chunks
from fgbg_dask.store.location import Location


@dataclass(frozen=True)
class PlanesReader:
    """A `FrameReader` for frames from `start` on, at `rows` of the store; -1 is a damaged frame."""

    location: Location
    start: int
    rows: Indices
    resized: Flags

    def read(self, indices: Indices, out: Frames) -> Flags:
        rows = self.rows[np.asarray(indices) - self.start]
        Chunks(self.location, "luma", LUMA, out.shape).read_frames(rows, out.luma)
        if out.chroma is not None:
            Chunks(self.location, "chroma", CHROMA, out.shape).read_frames(rows, out.chroma)
        return rows >= 0

    sample = read

    def rescaled(self, indices: Indices) -> Flags:
        """Which of these frames had another size than the store's."""
        return self.resized[indices - self.start]

    def close(self) -> None:
        """No file stays open."""
