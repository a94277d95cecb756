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
    compressed: bool = True
    flags: type[IntEnum] | None = None

    @property
    def attributes(self) -> dict[str, Any]:
        """Its CF attributes."""
        attributes: dict[str, Any] = {"long_name": self.long_name}
        if self.flags:
            attributes["flag_values"] = [flag.value for flag in self.flags]
            attributes["flag_meanings"] = " ".join(flag.name.lower() for flag in self.flags)
        return attributes

    @property
    def has_pixels(self) -> bool:
        """Whether it holds a picture for each frame."""
        return self.dims[0] == "time" and len(self.dims) > 2

    def shape(self, count: int, frame_shape: tuple[int, int]) -> tuple[int, ...]:
        """The array's shape for `count` frames of (height, width)."""
        height, width = frame_shape
        sizes = {"time": count, "y": height, "x": width, "edge": 4, "plane": 2}
        sizes |= {"chroma_y": (height + 1) // 2, "chroma_x": (width + 1) // 2}
        return tuple(sizes[dim] for dim in self.dims)


PIXELS = ("time", "y", "x")

DETECTED = {
    "mask": Variable(PIXELS, "bool", False, "foreground label"),
    "status": Variable(("time",), "uint8", Status.PENDING.value, "analysis status", flags=Status),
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

FIELDS = {
    "background": Variable(PIXELS, "float32", np.nan, "luma that the model expects"),
    "background_density": Variable(PIXELS, "float32", np.nan, "P_B"),
    "p_score": Variable(PIXELS, "float32", np.nan, "p-score, rounded up"),
    "water_level": Variable(PIXELS, "float32", np.nan, "threshold on P_B of the first test"),
    "effective_threshold": Variable(PIXELS, "float32", np.nan, "threshold on P_B of the last pass"),
    "foreground_density_": Variable(PIXELS, "float32", np.nan, "P_F from the labels of this pass"),
    "labels_": Variable(PIXELS, "bool", False, "foreground label after this many passes"),
}


def detected_variables(fields: tuple[str, ...]) -> dict[str, Variable]:
    """What the detector gives for each frame, with the intermediate `fields` asked for."""
    return DETECTED | {name: FIELDS[name.rstrip("0123456789")] for name in fields}


def result_variables(fields: tuple[str, ...]) -> dict[str, Variable]:
    """What `run` stores for each frame."""
    return detected_variables(fields) | {"resized": RESIZED}


def ingested_variables(*, colour: bool) -> dict[str, Variable]:
    """What `ingest` stores for each frame. Status 0 means that the frame is intact."""
    planes = {"luma": LUMA, "chroma": CHROMA} if colour else {"luma": LUMA}
    return planes | {"status": DETECTED["status"], "resized": RESIZED}


def chunk_frames(shape: tuple[int, int]) -> int:
    """Frames in a chunk of pixels: the power of two that comes to at most 32 MiB of mask."""
    return min(256, 1 << max(0, (2**25 // (shape[0] * shape[1])).bit_length() - 1))


RESIZED = Variable(("time",), "bool", False, "the frame had another size, and was scaled")
LUMA = Variable(PIXELS, "uint8", 0, "luma", compressed=False)
CHROMA = Variable(
    ("time", "plane", "chroma_y", "chroma_x"), "uint8", 128, "Cb and Cr", compressed=False
)
STAGED = {
    "luma": LUMA,
    "chroma": CHROMA,
    "score": Variable(PIXELS, "uint8", 0, "-log p, in eighths of a nat"),
    "surprise": Variable(PIXELS, "int16", 0, "-log P_B, in 64ths of a nat"),
    "doubt": Variable(PIXELS, "uint8", 0, "allowance for a restless place, in eighths of a nat"),
    "p_score": FIELDS["p_score"],
    "first_test": Variable(PIXELS, "bool", False, "foreground label before refinement"),
}
SCENE = Variable(("scene_y", "scene_x", "rgb"), "uint8", 0, "a picture of the scene")

TIMELINE = {
    "time": Variable(("time",), "int64", 0, "time at which the frame starts"),
    "duration": Variable(("time",), "float32", np.nan, "seconds for which the frame shows"),
    "recording": Variable(("time",), "int32", -1, "number of the unbroken stretch of footage"),
    "source": Variable(("time",), "int32", -1, "index into the file table"),
    "source_frame": Variable(("time",), "int32", -1, "number of the frame in its file"),
    "source_seconds": Variable(("time",), "float64", np.nan, "seconds from the start of its file"),
    "key_frame": Variable(("time",), "bool", False, "the frame decodes on its own"),
}

FILES = {
    "file_name": Variable(("file",), "str", "", "name within the input folder"),
    "file_location": Variable(("file",), "str", "", "where the file was last seen"),
    "file_size": Variable(("file",), "int64", 0, "size in bytes"),
    "file_digest": Variable(("file",), "str", "", "hash of its first and last bytes"),
    "file_start": Variable(("file",), "int64", 0, "time of its first frame in this store"),
    "file_clock": Variable(("file",), "str", "", "where its time came from"),
    "file_frames": Variable(("file",), "int64", 0, "frames that it has in this store"),
    "file_reason": Variable(("file",), "str", "", "why some or all of it is not analysed"),
}
