"""The demo's folder, and its picture of frames beside their masks."""

from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from fgbg_dask.analysis import drawing, results
from fgbg_dask.analysis.footage import Footage
from fgbg_dask.analysis.outputs import save_marked, whole_file
from fgbg_dask.analysis.street import RATE, street_frames
from fgbg_dask.errors import FgbgError
from fgbg_dask.video.encoding import write_video

_MARKER = ".fgbg-demo"
_SECONDS_SHOWN = (2.7, 6.4, 9.4)
_MARGIN = 6


@dataclass(frozen=True)
class DemoFiles:
    """What the demo writes."""

    video: Path
    store: Path
    picture: Path


def prepare(folder: Path) -> DemoFiles:
    """Write the video. Files of the demo's names are replaced only if the demo made them."""
    files = DemoFiles(folder / "street.mp4", folder / "result.zarr", folder / "masks.png")
    for path in astuple(files):
        if path.exists() and not (folder / _MARKER).exists():
            raise FgbgError(
                f"{path} already exists, and is not the demo's. Choose another folder with -o."
            )
    with whole_file(files.video) as partial:
        (folder / _MARKER).touch()
        write_video(partial, street_frames(), RATE)
    return files


def save_picture(files: DemoFiles) -> None:
    """A row for each of a few moments: the frame, its mask, and one drawn on the other."""
    result = results.as_result(files.store)
    height, width = shape = results.source_shape(result)
    frames = np.rint(np.array(_SECONDS_SHOWN) * RATE).astype(np.int64)
    size = 3 * (width + _MARGIN) - _MARGIN, len(frames) * (height + _MARGIN) - _MARGIN
    sheet = Image.new("RGB", size, "white")
    pictures, masks = Footage(result).pictures(frames, shape), results.each_mask(result, frames)
    for row, (seconds, picture, mask) in enumerate(
        zip(_SECONDS_SHOWN, pictures, masks, strict=True)
    ):
        frame = drawing.as_image(picture, shape)
        drawing.tint(overlay := frame.copy(), mask)
        panels = {f"frame at {seconds} s": frame, "mask": Image.fromarray(mask), "overlay": overlay}
        for column, (title, panel) in enumerate(panels.items()):
            left, top = column * (width + _MARGIN), row * (height + _MARGIN)
            sheet.paste(panel, (left, top))
            drawing.write(sheet, (left + 10, top + 6), title)
    with whole_file(files.picture) as partial:
        save_marked(sheet, partial, compress_level=3)
