"""What is stored: every result variable is declared here."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

FORMAT_VERSION = 1
ALGORITHM_VERSION = 1


class Status(IntEnum):
    """Why a frame has, or has not, a mask."""

    ANALYSED = 0
    PENDING = 1
    DAMAGED = 2
    WARM_UP = 3
    TOO_SHORT = 4


@dataclass(frozen=True)
class Variable:
    """One variable of a result. `fill` is its value in a frame that is not analysed."""

    dims: tuple[str, ...]
    dtype: str
    fill: Any
    long_name: str

    def shape(self, count: int, frame_shape: tuple[int, int]) -> tuple[int, ...]:
        """The array's shape for `count` frames of (height, width)."""
        sizes = {"time": count, "y": frame_shape[0], "x": frame_shape[1], "edge": 4}
        return tuple(sizes[dim] for dim in self.dims)


PIXELS = ("time", "y", "x")

DETECTED = {
    "mask": Variable(PIXELS, "bool", False, "foreground label"),
    "status": Variable(("time",), "uint8", Status.PENDING.value, "analysis status"),
    "foreground_fraction": Variable(
        ("time",), "float32", np.nan, "share of the tested pixels that are foreground"
    ),
    "p_threshold": Variable(("time",), "float32", np.nan, "largest p-score that was a discovery"),
    "discoveries": Variable(("time",), "float32", np.nan, "pixels that passed the first test"),
    "lighting_change": Variable(("time",), "bool", False, "the light changed at this frame"),
    "box": Variable(
        ("time", "edge"), "int32", 0, "x, y, width and height of the box around all foreground"
    ),
}


def detected_variables(fields: tuple[str, ...]) -> dict[str, Variable]:
    """What the detector gives for each frame, with the intermediate `fields` asked for."""
    return DETECTED | {name: Variable(PIXELS, "float32", np.nan, name) for name in fields}
