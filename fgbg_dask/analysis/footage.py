"""From frames of a result back to the pictures in its source files, wherever they now are."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from os import PathLike

import numpy as np
import xarray as xr

from fgbg_dask.analysis import results
from fgbg_dask.analysis.outputs import PathName
from fgbg_dask.errors import InputError, SettingsError
from fgbg_dask.frames import Bytes, Indices
from fgbg_dask.regions import Shape
from fgbg_dask.store.location import resolve
from fgbg_dask.urls import absolute, public
from fgbg_dask.video.pictures import count_frames, read_rgb
from fgbg_dask.video.sources import Source, find_sources


class MissingSourceError(InputError):
    """A source file that is not where the store last saw it."""


class Footage:
    """The source files of a result. `places` are files or folders to which they have moved."""

    def __init__(self, result: xr.Dataset, places: PathName | Sequence[PathName] = ()) -> None:
        if not results.is_stored(result):
            raise SettingsError("this needs the source video, so a result that `fgbg run` stored.")
        self.result = result
        several = [places] if isinstance(places, str | PathLike) else places
        self.places = [absolute(place) for place in several]
        for place in self.places:
            filesystem, path = resolve(place)
            if not filesystem.exists(path):
                raise InputError(f"the source {public(place)} does not exist.")
        self._files = {
            name: result[name].values for name in result.coords if "file" in result[name].dims
        }

    def url(self, file: int) -> str:
        """Where a file of the file table is now."""
        name, seen, size = (
            self._files[f"file_{key}"][file] for key in ("name", "location", "size")
        )
        for url in [*(f"{place}/{name}" for place in self.places), seen]:
            filesystem, path = resolve(url)
            if filesystem.isfile(path) and filesystem.size(path) == size:
                return str(url)
        if moved := self._moved.get((size, self._files["file_digest"][file])):
            return moved.url
        state = "has changed since the run" if filesystem.exists(path) else "is no longer there"
        if self.places:
            state += f", and is not in {public(', '.join(self.places))}"
        raise MissingSourceError(
            f"the source {seen} {state}. Point at the file or its folder with --source."
        )

    def has(self, file: int) -> bool:
        """Whether a file of the file table can still be found."""
        try:
            return bool(self.url(file))
        except MissingSourceError:
            return False

    @cached_property
    def _moved(self) -> dict[tuple[int, str], Source]:
        """The footage in `places` by content, which finds a file under any name."""
        return {(s.size, s.digest): s for place in self.places for s in find_sources([place])}

    def pictures(
        self, frames: Indices, shape: Shape, skipped: Indices | int = 0
    ) -> Iterator[Bytes | None]:
        """RGB for `frames` of the result, which never decrease. A damaged frame gives None.

        `skipped` moves on by so many frames of the source, to those that a stride left out.
        """
        files = results.values_at(self.result["source"], frames)
        numbers = results.values_at(self.result["source_frame"], frames) + skipped
        levels = self.result.attrs.get("levels")
        for file, rows in groupby(zip(files, numbers, strict=True), lambda row: row[0]):
            url, listed = self.url(file), np.array([number for _, number in rows])
            if np.any(skipped):
                listed = listed.clip(max=count_frames(url) - 1)
            wanted, repeats = np.unique(listed, return_counts=True)
            decoded = read_rgb(url, wanted, shape, levels=levels and tuple(levels))
            for picture, count in zip(decoded, repeats, strict=True):
                yield from [picture] * count
