"""What is known about one file without decoding it again."""

import json
import zlib
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.errors import StoreError

NANOS = 10**9
DEFAULT_STEP = NANOS // 25
LOST = -1
MOST_PIXELS = 80_000_000  # More than twice 8K.
TOO_LARGE = f"its frames have more than {MOST_PIXELS // 10**6} million pixels"
_VERSION = b"\1"

Table = NDArray[np.void]
# One row per packet, in decode order.
PACKET = np.dtype(
    [
        ("position", "i8"),  # In bytes; -1 if unknown, or shared with the packet before.
        ("size", "i4"),
        ("stamp", "i8"),  # What to seek for, in the stream's time base.
        ("entry", "i4"),  # The packet at which decoding must start, or LOST.
        ("frame", "i4"),  # The frame that comes of it, or LOST.
        ("broken", "?"),
    ]
)
# One row per frame, in the order shown. `packet` is LOST where the pixels are known to be.
FRAME = np.dtype([("packet", "i4"), ("nanos", "i8"), ("key", "?")])


@dataclass(frozen=True)
class Geometry:
    """The form of a file's frames, or of all frames of a timeline. Shapes are upright."""

    shape: tuple[int, int]
    colour: bool
    levels: tuple[int, int] | None = None
    """The values of 16-bit grey that become 0 and 255."""
    source_shape: tuple[int, int] = (0, 0)
    """The shape before the `scale` setting."""
    full_range: bool = True
    bt709: bool = False

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        """Undo `dataclasses.asdict` and a trip through JSON."""
        restored: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in values.items()
        }
        return cls(**restored)


@dataclass(frozen=True, eq=False)
class FileIndex:
    """A file's frames and packets. It does not depend on any setting."""

    geometry: Geometry | None = None
    frames: Table = field(default_factory=lambda: np.array([(LOST, 0, False)], FRAME))
    packets: Table = field(default_factory=lambda: np.empty(0, PACKET))
    step_nanos: int = DEFAULT_STEP
    """The usual time between two frames."""
    orientation: tuple[bool, int, int] = (False, 1, 1)
    """Whether to transpose a decoded frame, then the steps along y and x that make it upright."""
    strict: bool = False
    """Whether the decoder is told to give up at any flaw."""
    created: str | None = None
    """The wall-clock time in the file's metadata, in ISO 8601."""
    problem: str | None = None

    @property
    def readable(self) -> bool:
        return self.geometry is not None

    @property
    def incomplete(self) -> bool:
        """Whether the end is missing, as it is while the file is being written."""
        return bool(self.frames["packet"][-1] == LOST)

    def __len__(self) -> int:
        return len(self.frames)

    def to_bytes(self) -> bytes:
        """A version byte, a line of JSON, and each column as differences, which compress well."""
        tables = self.frames, self.packets
        header = vars(self) | {"frames": len(self.frames), "packets": len(self.packets)}
        columns = [table[name] for table in tables for name in table.dtype.names or ()]
        steps = np.diff(np.concatenate(columns, dtype="<i8"), prepend=0)
        line = json.dumps(header, default=vars).encode()
        return _VERSION + zlib.compress(line + b"\n" + steps.tobytes())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if data[:1] != _VERSION:
            raise StoreError("the store's file index was written by another version of fgbg-dask.")
        line, _, steps = zlib.decompress(data[1:]).partition(b"\n")
        values, cells = json.loads(line), np.frombuffer(steps, "<i8").cumsum()
        for name, dtype in (("frames", FRAME), ("packets", PACKET)):
            table = values[name] = np.empty(values[name], dtype)
            for column in dtype.names or ():
                table[column], cells = cells[: len(table)], cells[len(table) :]
        values["geometry"] = values["geometry"] and Geometry.from_json(values["geometry"])
        values["orientation"] = tuple(values["orientation"])
        return cls(**values)


def spoiled(packets: Table) -> NDArray[np.bool_]:
    """Which packets cannot be decoded: they have no entry, or a broken packet lies on the way."""
    last_broken = np.maximum.accumulate(np.where(packets["broken"], np.arange(len(packets)), -1))
    return last_broken >= packets["entry"]


def rising(values: NDArray[np.int64], least_step: int) -> NDArray[np.int64]:
    """`values`, each raised just enough to lie `least_step` above the one before."""
    ramp = np.arange(len(values)) * least_step
    return np.maximum.accumulate(values - ramp) + ramp
