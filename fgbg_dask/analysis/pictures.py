"""Still pictures of a result: a thumbnail for each event, and the masks themselves."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from PIL import Image, ImageDraw

from fgbg_dask.analysis import drawing, results
from fgbg_dask.analysis.events import align_events
from fgbg_dask.analysis.footage import Footage, MissingSourceError
from fgbg_dask.analysis.outputs import PathName, claim, event_paths, save_marked, whole_file
from fgbg_dask.analysis.results import Result
from fgbg_dask.errors import InputError
from fgbg_dask.frames import Flags, Indices
from fgbg_dask.schema import Status
from fgbg_dask.store.archive import Moment, time_span


def thumbnails(
    footage: Footage, events: pd.DataFrame, width: int
) -> Iterator[tuple[int, Image.Image, str | None]]:
    """Each event's row number and its peak frame, with the mask and the event's box drawn on it.

    Where the source cannot be read, they are drawn on the store's picture of the scene, and the
    third value says why.
    """
    result = footage.result
    source_height, source_width = results.source_shape(result)
    scale = min(width / source_width, 1)
    shape = max(round(source_height * scale), 1), round(source_width * scale)
    scene = np.asarray(Image.fromarray(result["scene"].values).resize(shape[::-1]))
    edge = 1 + shape[1] // 400
    peaks = events["peak_frame"].to_numpy()
    boxes = events[["x", "y", "width", "height"]].to_numpy() * scale

    def draw(rows: Indices) -> list[tuple[int, Image.Image, str | None]]:
        problem = None
        try:
            pictures = list(footage.pictures(peaks[rows], shape))
        except InputError as error:
            pictures, problem = [scene] * len(rows), str(error)
        masks = results.each_mask(result, peaks[rows])
        images = [drawing.as_image(picture, shape) for picture in pictures]
        for image, mask, (x, y, w, h) in zip(images, masks, boxes[rows], strict=True):
            own = np.zeros(shape, bool)
            own[int(y) : int(y + h) + 1, int(x) : int(x + w) + 1] = True
            drawing.tint(
                image, drawing.resized(mask, shape) & own, opacity=160 if problem else 0, edge=edge
            )
            ImageDraw.Draw(image).rectangle(
                (x - 2, y - 2, x + w + 1, y + h + 1), None, drawing.BOX, edge
            )
        return [(row, image, problem) for row, image in zip(rows, images, strict=True)]

    order = np.argsort(peaks, kind="stable")
    files = results.values_at(result["source"], peaks[order])
    cuts = np.flatnonzero((np.diff(files, prepend=-1) != 0) | (np.arange(len(order)) % 16 == 0))
    for drawn in results.threaded(draw, np.split(order, cuts)[1:]):
        yield from drawn


def save_thumbnails(
    result: Result,
    events: pd.DataFrame,
    folder: PathName,
    *,
    width: int = 640,
    sources: Sequence[PathName] = (),
    overwrite: bool = False,
    on_missing: Callable[[str], None] | None = None,
) -> list[Path]:
    """Write a JPEG of each of `events`, and give the files' paths.

    `sources` is where the footage has moved. A missing file raises, unless `on_missing` is there
    to be told, and then its events are passed over.
    """
    result, events = align_events(result, events)
    paths = event_paths(events, folder, ".jpg")
    claim(paths, overwrite=overwrite, footage=results.file_sizes(result))
    written = []
    for row, image, problem in thumbnails(Footage(result, sources), events, width):
        if problem is None:
            with whole_file(paths[row]) as partial:
                save_marked(image, partial, quality=88)
            written.append(paths[row])
        elif on_missing:
            on_missing(problem)
        else:
            raise MissingSourceError(problem)
    return sorted(written)


def save_masks(
    result: Result,
    folder: PathName,
    *,
    start: Moment = None,
    end: Moment = None,
    first_number: int = 1,
    overwrite: bool = False,
) -> int:
    """Write `bin000001.png` and so on, as CDnet names them, at the source's size. Gives the count.

    A frame that is not analysed gets no file, and nor does one that a stride left out.
    """
    result = results.with_statistics(results.as_result(result, start, end))
    span = time_span(result, start, end)
    analysed = np.flatnonzero(result["status"][span].values == Status.ANALYSED) + span.start
    stride = results.stride(result)

    def path(frame: int) -> Path:
        return Path(folder, f"bin{frame * stride + first_number:06}.png")

    def write(frames: Indices, masks: list[Flags]) -> int:
        for frame, mask in zip(frames, masks, strict=True):
            with whole_file(path(frame)) as partial:
                partial.write_bytes(_png(mask, result) if mask.any() else empty)
        return len(frames)

    claim(map(path, analysed), overwrite=overwrite, footage=results.file_sizes(result))
    empty = _png(np.zeros(results.mask_shape(result), bool), result)
    return sum(results.map_masks(write, result, analysed, apply=results.threaded))


def _png(mask: Flags, result: xr.Dataset) -> bytes:
    levels = drawing.resized(mask, results.source_shape(result)) * np.uint8(255)
    save_marked(Image.fromarray(levels), data := BytesIO(), format="png", compress_type=zlib.Z_RLE)
    return data.getvalue()
