"""Frames as every layer passes them around: the decoder's planes, upright."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Indices = NDArray[np.int64]
Seconds = NDArray[np.float64]

NEUTRAL = 128  # the chroma of grey
PAGE_BYTES = 4096


def half(size: int) -> int:
    """The chroma size that covers `size` luma pixels."""
    return (size + 1) // 2


def aligned_bytes(shape: tuple[int, ...]) -> Bytes:
    """Room that starts on a page, and so on a cache line. A file takes it without a copy."""
    room = np.empty(math.prod(shape) + PAGE_BYTES, np.uint8)
    return room[-room.ctypes.data % PAGE_BYTES :][: math.prod(shape)].reshape(shape)


@dataclass(frozen=True)
class Frames:
    """Luma (time, y, x) and, unless grey, Cb and Cr (time, 2, half(y), half(x))."""

    luma: Bytes
    chroma: Bytes | None = None

    @classmethod
    def empty(cls, count: int, shape: tuple[int, int], *, colour: bool) -> Self:
        """Room for `count` frames of `shape` (height, width), not initialised."""
        height, width = shape
        chroma = np.empty((count, 2, half(height), half(width)), np.uint8) if colour else None
        return cls(np.empty((count, height, width), np.uint8), chroma)

    @classmethod
    def join(cls, parts: "Sequence[Frames]") -> Self:
        """Several runs of frames, one after another."""
        luma = np.concatenate([part.luma for part in parts])
        if parts[0].chroma is None:
            return cls(luma)
        return cls(luma, np.concatenate([part.chroma_planes for part in parts]))

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width in luma pixels."""
        return self.luma.shape[1], self.luma.shape[2]

    @property
    def chroma_planes(self) -> Bytes:
        """Chroma as kernels take it: grey frames have zero planes."""
        if self.chroma is None:
            return np.empty((len(self), 0, *map(half, self.shape)), np.uint8)
        return self.chroma

    def __len__(self) -> int:
        return len(self.luma)

    def __getitem__(self, times: slice | Indices | Flags) -> Self:
        return type(self)(self.luma[times], None if self.chroma is None else self.chroma[times])

    def __setitem__(self, times: slice | Indices | Flags, other: "Frames") -> None:
        self.luma[times] = other.luma
        if self.chroma is not None:
            self.chroma[times] = other.chroma_planes

    def crop(self, rows: slice, columns: slice) -> Self:
        """A view of one tile. Both slices have an even start and an explicit stop."""
        chroma = self.chroma
        if chroma is not None:
            chroma = chroma[
                ..., rows.start // 2 : half(rows.stop), columns.start // 2 : half(columns.stop)
            ]
        return type(self)(self.luma[:, rows, columns], chroma)


class FrameReader(Protocol):
    """Where the detector gets pixels: a decoder, an ingested store or an array.

    `indices` increase and count from the start of the timeline. Both methods fill `out`, which is
    contiguous and as long as `indices`, and return which frames are intact. They skip chroma when
    `out` has none.
    """

    def read(self, indices: Indices, out: Frames) -> Flags:
        """Frames to analyse. A call that continues the one before decodes nothing twice."""

    def sample(self, indices: Indices, out: Frames) -> Flags:
        """Scattered frames for the model. Whether one is intact depends on that frame alone."""
