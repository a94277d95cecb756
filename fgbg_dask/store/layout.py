"""Create, grow and fill the arrays of a store. Only the holder of its lock does this."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import ZstdCodec
from zarr.storage import LocalStore

from fgbg_dask.frames import Indices
from fgbg_dask.schema import FILES, SCENE, TIMELINE, Variable, chunk_frames
from fgbg_dask.store.chunks import ZSTD_LEVEL
from fgbg_dask.store.location import Location
from fgbg_dask.store.opening import zarr_store
from fgbg_dask.store.root import ROOT, publish

Columns = Mapping[str, NDArray[Any]]

CHUNK_ROWS = {"time": 32768, "file": 4096}
SCENE_WIDTH = 640
_SINCE_1970 = {"units": "nanoseconds since 1970-01-01", "calendar": "proleptic_gregorian"}
_FROM_ZERO = {"units": "nanoseconds", "dtype": "timedelta64[ns]"}


def scene_step(shape: tuple[int, int]) -> int:
    """The picture of the scene has every so-manyth pixel of a frame."""
    return -(-shape[1] // SCENE_WIDTH)


class _DurableStore(LocalStore):
    """Zarr's own writes do not wait for the disk, so a power cut could reorder them."""

    async def set(self, key: str, value: Any) -> None:
        Location(str(self.root)).write(key, value.to_bytes())

    async def set_if_not_exists(self, key: str, value: Any) -> None:
        """Zarr calls this to make parent groups. The root is made by `publish` alone."""


class Layout:
    """The arrays of a store of `variables` for each frame of `shape` (height, width)."""

    def __init__(
        self, location: Location, variables: Mapping[str, Variable], shape: tuple[int, int]
    ) -> None:
        self.location, self.variables, self.shape = location, variables, shape
        self._arrays: dict[str, zarr.Array[Any]] = {}
        self._store = (
            _DurableStore(location.url)
            if location.is_local
            else zarr_store(location, read_only=False)
        )

    def array(self, name: str) -> "zarr.Array[Any]":
        if name not in self._arrays:
            self._arrays[name] = zarr.open_array(self._store, path=name, mode="r+", zarr_format=3)
        return self._arrays[name]

    def _has(self, name: str) -> bool:
        return name in self._arrays or self.location.exists(f"{name}/{ROOT}")

    def lay_out(self, timeline: Columns, files: Columns, keep: int) -> None:
        """Give the store these tables. The first `keep` frames stand, and the rest are pending."""
        count = len(timeline["time"])
        for name in sorted(self.variables, key=lambda name: name != "status"):
            variable = self.variables[name]
            if self._has(name) and (array := self.array(name)).shape[0] > keep:
                if variable.has_pixels:
                    array.resize((keep, *array.shape[1:]))
                else:
                    array[keep:] = variable.fill
            self._declare(name, variable, variable.shape(count, self.shape))
        for variables, columns in ((TIMELINE, timeline), (FILES, files)):
            for name, variable in variables.items():
                self._replace(name, variable, columns[name])
        if not self._has("scene"):
            size = [-(-side // scene_step(self.shape)) for side in self.shape]
            self._declare("scene", SCENE, (*size, 3))

    def _replace(self, name: str, variable: Variable, values: NDArray[Any]) -> None:
        units = {"M": _SINCE_1970, "m": _FROM_ZERO}.get(values.dtype.kind, {})
        if units:
            values = values.astype(f"{values.dtype.kind}8[ns]").view("int64")
        if self._has(name) and (array := self.array(name)).shape[0] > len(values):
            array[len(values) :] = variable.fill
        self._declare(name, variable, values.shape, units)[:] = values

    def _declare(
        self, name: str, variable: Variable, shape: tuple[int, ...], units: Any = ()
    ) -> "zarr.Array[Any]":
        """Write an array's metadata, whether it is new or not. Its chunks stay as they are."""
        rows = chunk_frames(self.shape) if variable.has_pixels else CHUNK_ROWS.get(variable.dims[0])
        documents: dict[str, Any] = {}
        zarr.create_array(
            documents,
            shape=shape,
            chunks=(rows or shape[0], *shape[1:]),
            dtype=str if variable.dtype == "str" else variable.dtype,
            fill_value=variable.fill,
            compressors=ZstdCodec(level=ZSTD_LEVEL) if variable.compressed else None,
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=variable.dims,
            attributes=variable.attributes | dict(units),
        )
        self.location.write(f"{name}/{ROOT}", documents[ROOT].to_bytes())
        self._arrays.pop(name, None)
        return self.array(name)

    def record(self, rows: Indices, columns: Columns) -> None:
        """Store the small results of frames whose pixels are written. `status` goes last."""
        order = np.argsort(rows, kind="stable")
        rows = rows[order]
        where = slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows
        for name in sorted(columns, key=lambda name: name == "status"):
            self.array(name).oindex[where] = columns[name][order]

    def publish(self, attributes: dict[str, Any]) -> None:
        publish(self.location, attributes | {"coordinates": " ".join([*FILES, "scene"])})
