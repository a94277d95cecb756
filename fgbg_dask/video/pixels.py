"""Decoded frames and pictures of any format to upright planes of a timeline's geometry."""

from functools import lru_cache
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from numpy.typing import NDArray

from fgbg_dask.frames import NEUTRAL, Bytes, Frames
from fgbg_dask.video.index import Geometry

Orientation = tuple[bool, int, int]
UPRIGHT: Orientation = (False, 1, 1)
_EXACT = Interpolation.AREA | Interpolation.ACCURATE_RND | Interpolation.BITEXACT
_BT709 = 1  # In FFmpeg's AVColorSpace.
_NOISE_LEVELS = 3  # The most that 16-bit noise may amount to in 8 bits.
_MEASURED_ROWS = 64


@lru_cache
def working_format(name: str) -> str:
    """The one of gray, gray16le, rgb24 and yuv420p through which a pixel format is read."""
    form = av.VideoFormat(name)
    if form.is_rgb or form.has_palette:
        return "rgb24"
    if len(form.components) > 2:
        return "yuvj420p" if name.startswith("yuvj") else "yuv420p"
    return "gray16le" if form.components[0].bits > 8 else "gray"


def orientation_of(frame: av.VideoFrame) -> Orientation:
    """What the display matrix asks a player to do, to the nearest quarter turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return UPRIGHT
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    transpose = abs(b) > abs(a)
    along_y, along_x = (b, c) if transpose else (d, a)
    return transpose, -1 if along_y < 0 else 1, -1 if along_x < 0 else 1


def upright(pixels: NDArray[Any], orientation: Orientation) -> NDArray[Any]:
    transpose, step_y, step_x = orientation
    return (pixels.swapaxes(0, 1) if transpose else pixels)[::step_y, ::step_x]


def upright_shape(frame: av.VideoFrame, orientation: Orientation) -> tuple[int, int]:
    return (frame.width, frame.height) if orientation[0] else (frame.height, frame.width)


def geometry_of(frames: list[av.VideoFrame], orientation: Orientation) -> Geometry:
    """The geometry of a file, given its first frame and, for 16-bit grey, some more."""
    first = frames[0]
    shape, form = upright_shape(first, orientation), working_format(first.format.name)
    if form == "gray16le":
        planes = [frame.reformat(format=form, threads=1).to_ndarray() for frame in frames]
        return Geometry(shape, False, _levels(planes), shape)
    if form in ("gray", "rgb24"):
        return Geometry(shape, form == "rgb24", None, shape)
    full_range = form == "yuvj420p" or first.color_range == ColorRange.JPEG
    return Geometry(shape, True, None, shape, full_range, first.colorspace == _BT709)


def _levels(planes: list[NDArray[Any]]) -> tuple[int, int]:
    """The scene's range, with room for warmer and colder things, and without blowing up noise."""
    rows = [plane[:: 1 + len(plane) // _MEASURED_ROWS].ravel() for plane in planes]
    values = np.concatenate(rows).astype(np.int32)
    low, high = np.quantile(values, [0.001, 0.999])
    noise = np.median(np.abs(np.diff(values, prepend=values[0])))
    span = round(min(65535, max(1.5 * (high - low), 255 * max(1, noise / _NOISE_LEVELS))))
    start = int(np.clip(round((low + high - span) / 2), 0, 65535 - span))
    return start, start + span


@lru_cache(maxsize=4)
def _mapping(levels: tuple[int, int] | None) -> Bytes:
    return np.interp(np.arange(65536), levels or (0, 65535), (0, 255)).round().astype(np.uint8)


def _plane(plane: av.video.plane.VideoPlane) -> Bytes:
    """A view of a plane without its padding."""
    padded = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)  # type: ignore[call-overload]
    return padded[:, : plane.width]


class Converter:
    """Brings frames to one shape. Keep it: setting up a conversion costs more than running it."""

    def __init__(self, shape: tuple[int, int], levels: tuple[int, int] | None) -> None:
        self._shape, self._levels = shape, levels
        self._reformatter = VideoReformatter()

    def planes(self, frame: av.VideoFrame, orientation: Orientation, out: Frames, at: int) -> None:
        """Write `frame` into `out[at]`. For ordinary video this is one copy."""
        form = working_format(frame.format.name)
        frame = self._reformat(frame, form, orientation)
        if form == "rgb24":
            from fgbg_dask.kernels.colour import planes_from_rgb  # Importing numba takes long.

            rgb = np.ascontiguousarray(upright(frame.to_ndarray(), orientation))
            planes_from_rgb(rgb[None], out[at : at + 1])
        elif form.startswith("gray"):
            out.luma[at] = upright(self._grey(frame), orientation)
            if out.chroma is not None:
                out.chroma[at] = NEUTRAL
        else:
            luma, *chroma = frame.planes
            out.luma[at] = upright(_plane(luma), orientation)
            if out.chroma is not None:
                for channel, plane in enumerate(chroma):
                    out.chroma[at, channel] = upright(_plane(plane), orientation)

    def rgb(self, frame: av.VideoFrame, orientation: Orientation) -> Bytes:
        form = working_format(frame.format.name)
        pixels: NDArray[Any]
        if form.startswith("gray"):
            pixels = np.dstack(3 * [self._grey(self._reformat(frame, form, orientation))])
        else:
            pixels = self._reformat(frame, "rgb24", orientation, Interpolation.AREA).to_ndarray()
        return upright(pixels, orientation).copy()

    def _grey(self, frame: av.VideoFrame) -> Bytes:
        pixels: NDArray[Any] = frame.to_ndarray()
        return pixels if pixels.itemsize == 1 else _mapping(self._levels).take(pixels)

    def _reformat(
        self, frame: av.VideoFrame, form: str, orientation: Orientation, method: int = _EXACT
    ) -> av.VideoFrame:
        height, width = self._shape[::-1] if orientation[0] else self._shape
        if (frame.width, frame.height, frame.format.name) == (width, height, form):
            return frame
        return self._reformatter.reformat(
            frame, width, height, form, interpolation=method, threads=1
        )


def as_video(frame: av.VideoFrame, geometry: Geometry) -> av.VideoFrame:
    """A picture in the range and colour matrix of the footage, so that the two can be compared."""
    if geometry.full_range and not geometry.bt709:
        return frame
    return frame.reformat(format="rgb24", threads=1).reformat(
        format="yuv444p",
        dst_colorspace=Colorspace.ITU709 if geometry.bt709 else Colorspace.ITU601,
        dst_color_range=ColorRange.JPEG if geometry.full_range else ColorRange.MPEG,
        interpolation=_EXACT,
        threads=1,
    )


def as_rgb(planes: Bytes, geometry: Geometry) -> Bytes:
    """(y, x, 3) from the three full-size planes of footage with this range and colour matrix."""
    frame = av.VideoFrame.from_ndarray(planes, format="yuv444p").reformat(
        format="rgb24",
        src_colorspace=Colorspace.ITU709 if geometry.bt709 else Colorspace.ITU601,
        src_color_range=ColorRange.JPEG if geometry.full_range else ColorRange.MPEG,
        threads=1,
    )
    return np.asarray(frame.to_ndarray(), np.uint8)
