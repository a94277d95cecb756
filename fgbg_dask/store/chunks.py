"""Whole chunks of the pixel arrays, straight from and to their files.

Workers use this rather than Zarr's own reader and writer, which copy each chunk twice and cost more
than decoding quiet footage does. `layout` declares the same codecs to Zarr.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numcodecs import Zstd
from numpy.typing import NDArray

from fgbg_dask.frames import Flags, Indices
from fgbg_dask.schema import Variable, chunk_frames
from fgbg_dask.store.location import Location

ZSTD_LEVEL = 1


@dataclass(frozen=True)
class Chunks:
    """One pixel array of a store whose frames are `shape` (height, width)."""

    location: Location
    name: str
    variable: Variable
    shape: tuple[int, int]

    def _key(self, chunk: int) -> str:
        return f"{self.name}/c.{chunk}" + ".0" * (len(self.variable.dims) - 1)

    def update(self, chunk: int, values: NDArray[Any], new: Flags) -> None:
        """Store the frames `new` of a chunk's `values`, whose other frames are overwritten.

        A mask without foreground takes no file.
        """
        key = self._key(chunk)
        if not new.all():
            if (data := self.location.read(key)) is None:
                values[~new] = self.variable.fill
            else:
                raw = Zstd().decode(data) if self.variable.compressed else data
                values[~new] = np.frombuffer(raw, values.dtype).reshape(values.shape)[~new]
        if not self.variable.compressed:
            self.location.write(key, values.data.cast("B"))
        elif values.dtype == bool and not values.any():
            self.location.remove(key)
        else:
            self.location.write(key, Zstd(ZSTD_LEVEL).encode(values))

    def read_frames(self, rows: Indices, out: NDArray[Any]) -> None:
        """Fill `out` from an uncompressed array, reading only those frames. Row -1 is the fill."""
        chunks, places = np.divmod(rows, chunk_frames(self.shape))
        starts = np.flatnonzero((np.diff(rows, prepend=-2) != 1) | (places == 0))
        for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False):
            if rows[start] < 0:
                out[start:stop] = self.variable.fill
            else:
                offset = int(places[start]) * out[0].nbytes
                key = self._key(chunks[start])
                self.location.read_into(key, offset, out[start:stop].data.cast("B"))
