"""What a background model says about each pixel, in the integer units that later stages share."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.compile import kernel

SCORE_STEPS = 8  # per nat, so 255 reaches p = 1.4e-14: below alpha / M at 8K
SCORES = 256
SURPRISE_STEPS = 64  # per nat
MAX_SURPRISE = 500 * SURPRISE_STEPS

Steps = NDArray[np.int16]


class Evidence(NamedTuple):
    """Three arrays of (time, y, x). Blank, which is all zero, means certain background."""

    score: Bytes
    """-log p in `SCORE_STEPS`, with p rounded up."""
    surprise: Steps
    """-log P_B in `SURPRISE_STEPS`, at most `MAX_SURPRISE`."""
    doubt: Bytes
    """How much less than usual this pixel's evidence may count, in `SCORE_STEPS`."""
    marked: Bytes
    """(time, y): zero for rows that are known to be blank, so that no later step reads them."""

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> Self:
        score, doubt = np.zeros((2, *shape), np.uint8)
        return cls(score, np.zeros(shape, np.int16), doubt, np.zeros(shape[:2], np.uint8))

    @classmethod
    def of(cls, score: Bytes, surprise: Steps, doubt: Bytes) -> Self:
        """Evidence in which any row may be set."""
        return cls(score, surprise, doubt, np.ones(score.shape[:2], np.uint8))

    def clear(self) -> None:
        """Make the evidence of whole frames blank again."""
        _clear(*self)

    def copy_from(self, other: "Evidence") -> None:
        self.score[:], self.surprise[:], self.doubt[:] = other.score, other.surprise, other.doubt
        self.marked[:] |= other.marked

    def part(self, *index: slice) -> Self:
        """The same slices of time, y and x in all arrays."""
        arrays = self.score[index], self.surprise[index], self.doubt[index]
        return type(self)(*arrays, self.marked[index[:2]])


@kernel
def _clear(score: Bytes, surprise: Steps, doubt: Bytes, marked: Bytes) -> None:
    for time, y in np.ndindex(marked.shape):
        if marked[time, y]:
            score[time, y], surprise[time, y], doubt[time, y], marked[time, y] = 0, 0, 0, 0


def score_of(p: ArrayLike) -> Bytes:
    """The score of a p-value, which never claims more significance than p has."""
    steps = -np.log(np.maximum(p, 1e-300)) * SCORE_STEPS
    return np.clip(np.floor(steps), 0, SCORES - 1).astype(np.uint8)


def p_of(score: ArrayLike) -> NDArray[np.float64]:
    """The p-value that a score stands for."""
    return np.exp(np.asarray(score, np.float64) / -SCORE_STEPS)


def surprise_of(density: ArrayLike) -> Steps:
    """The surprise of a density, to the nearest step."""
    steps = -np.log(np.maximum(density, 1e-300)) * SURPRISE_STEPS
    return np.clip(np.rint(steps), 0, MAX_SURPRISE).astype(np.int16)


def density_of(surprise: ArrayLike) -> NDArray[np.float64]:
    """The density that a surprise stands for."""
    return np.exp(np.asarray(surprise, np.float64) / -SURPRISE_STEPS)
