"""Picture files, each a source of one frame."""

import io
from contextlib import suppress
from datetime import datetime

import av
import numpy as np
from PIL import ExifTags, Image, ImageOps

from fgbg_dask.urls import public_url
from fgbg_dask.video.index import FRAME, MOST_PIXELS, TOO_LARGE, FileIndex, Geometry
from fgbg_dask.video.pixels import UPRIGHT, geometry_of
from fgbg_dask.video.sources import Source, open_source

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM", "JPEG2000")
_GREY_MODES = ("1", "L", "LA")
# What Pillow raises for bad data. The bytes are in memory by then, so none is a failed read.
_BAD_DATA = (OSError, ValueError, SyntaxError, EOFError, TypeError, Image.DecompressionBombError)


def index_image(source: Source) -> FileIndex:
    """Reads only the header, unless the picture is 16-bit and its levels have to be measured."""
    data = _read(source)
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        # Asked of the base class, because a PNG would be decoded in search of late metadata.
        exif = Image.Image.getexif(image)
        if image.width * image.height > MOST_PIXELS:
            return FileIndex(problem=TOO_LARGE)
        if image.mode == "F":
            return FileIndex(problem="it holds floating-point values, not 8 or 16 bits")
        if image.mode.startswith("I"):
            geometry = geometry_of([_frame(image)], UPRIGHT)
        else:
            turned = image.format != "TIFF" and exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            shape = image.size if turned else image.size[::-1]
            geometry = Geometry(shape, image.mode not in _GREY_MODES, None, shape)
    except _BAD_DATA:
        return FileIndex(problem="it is not a picture, or its header is lost")
    created = None
    with suppress(*_BAD_DATA, KeyError):
        taken = exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
        created = datetime.strptime(taken, "%Y:%m:%d %H:%M:%S").isoformat()
    return FileIndex(geometry, np.array([(0, 0, True)], FRAME), created=created)


def decode_image(source: Source) -> av.VideoFrame | None:
    """The upright picture, or None if it is damaged."""
    data = _read(source)
    try:
        return _frame(Image.open(io.BytesIO(data), formats=_FORMATS))
    except _BAD_DATA:
        return None


def _read(source: Source) -> bytes:
    with open_source(source.url) as file:
        data = file.read(source.size)
    if len(data) < source.size:
        raise OSError(f"{public_url(source.url)} has become shorter since it was listed")
    return data


def _frame(image: Image.Image) -> av.VideoFrame:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):
        pixels = np.asarray(image).clip(0, 65535).astype(np.uint16)
        return av.VideoFrame.from_numpy_buffer(pixels, "gray16le")
    mode, form = ("L", "gray") if image.mode in _GREY_MODES else ("RGB", "rgb24")
    converted = image if image.mode == mode else image.convert(mode)
    return av.VideoFrame.from_numpy_buffer(np.asarray(converted), form)
