"""Cut a frame into tiles, each with a halo that it shares with its neighbours."""

from dataclasses import dataclass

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


def cut(shape: tuple[int, int], size: tuple[int, int] | None, halo: int) -> list[Tile]:
    """The tiles of a frame, row by row. Sizes and halos round up to even, as chroma needs."""
    halo = _even(halo)

    def sides(length: int, step: int) -> list[tuple[slice, slice]]:
        ends = [(start, min(start + step, length)) for start in range(0, length, step)]
        return [(slice(a, b), slice(max(a - halo, 0), min(b + halo, length))) for a, b in ends]

    height, width = map(_even, size or shape)
    return [
        Tile((rows, columns), (window_rows, window_columns))
        for rows, window_rows in sides(shape[0], height)
        for columns, window_columns in sides(shape[1], width)
    ]
