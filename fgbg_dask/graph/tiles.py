"""Cut a frame into tiles, each with a halo that it shares with its neighbours."""

from dataclasses import dataclass
from itertools import product
from typing import Self

from fgbg_dask.models.base import Window


def _even(size: int) -> int:
    return size + size % 2


@dataclass(frozen=True)
class Tile:
    """A tile works on its `window` and answers for its `core`. Both are places in the frame."""

    core: Window
    window: Window

    @property
    def core_in_window(self) -> Window:
        rows, columns = (
            slice(core.start - window.start, core.stop - window.start)
            for core, window in zip(self.core, self.window, strict=True)
        )
        return rows, columns

    @classmethod
    def around(cls, core: Window, halo: int, shape: tuple[int, int]) -> Self:
        """The halo rounds up to even, as chroma needs."""
        rows, columns = (
            slice(max(side.start - _even(halo), 0), min(side.stop + _even(halo), length))
            for side, length in zip(core, shape, strict=True)
        )
        return cls(core, (rows, columns))


def cut(shape: tuple[int, int], size: tuple[int, int] | None, halo: int) -> list[Tile]:
    """The tiles of a frame, row by row. Their size rounds up to even."""
    rows, columns = (
        [slice(start, min(start + step, length)) for start in range(0, length, step)]
        for length, step in zip(shape, map(_even, size or shape), strict=True)
    )
    return [Tile.around(core, halo, shape) for core in product(rows, columns)]
