"""Draw masks, boxes, regions and a coordinate grid on RGB pictures."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fgbg_dask.analysis.zones import bounds
from fgbg_dask.frames import Bytes, Flags
from fgbg_dask.regions import Shape, rasterise
from fgbg_dask.settings.regions import Region

Colour = tuple[int, int, int]
FOREGROUND: Colour = (255, 40, 110)
ZONE: Colour = (40, 220, 255)
IGNORED: Colour = (255, 170, 30)
BOX: Colour = (255, 235, 60)


def resized(mask: Flags, shape: Shape) -> Flags:
    """A mask at another (height, width)."""
    if mask.shape == shape:
        return mask
    image = Image.fromarray(mask.view(np.uint8) * np.uint8(255))
    shrinks = shape[0] < mask.shape[0]
    method = Image.Resampling.BOX if shrinks else Image.Resampling.NEAREST
    return np.asarray(image.resize(shape[::-1], method)) > 63


def tint(
    image: Image.Image, mask: Flags, colour: Colour = FOREGROUND, opacity: int = 90, edge: int = 1
) -> None:
    """Shade the pixels of `mask`, which is stretched over the image, and outline them."""
    mask = resized(mask, (image.height, image.width))
    if not mask.any():
        return
    left, top, right, bottom = bounds(mask)
    inside = mask[top:bottom, left:right]
    core = inside
    for _ in range(edge + image.height // 700):
        padded = np.pad(core, 1)
        core = core & padded[2:, 1:-1] & padded[:-2, 1:-1] & padded[1:-1, 2:] & padded[1:-1, :-2]
    alpha = inside * np.uint8(255) - core * np.uint8(255 - opacity)
    image.paste(colour, (left, top, right, bottom), Image.fromarray(alpha))


def write(
    image: Image.Image,
    place: tuple[float, float],
    text: str,
    colour: Colour = (255, 255, 255),
    *,
    centred: bool = False,
) -> None:
    """Write with a dark edge, moved as far as it takes to stay in the picture."""
    font = _font(max(11, round(max(image.size) / 85)))
    draw = ImageDraw.Draw(image)
    *_, width, height = draw.textbbox((0, 0), text, font, stroke_width=2)
    x, y = place[0] - centred * width / 2, place[1] - centred * height / 2
    place = max(min(x, image.width - width), 0), max(min(y, image.height - height), 0)
    draw.text(place, text, colour, font, stroke_width=2, stroke_fill="black")


def draw_regions(
    image: Image.Image, source_shape: Shape, zones: Sequence[Region], ignored: Sequence[Region]
) -> None:
    """Outline and name the zones, and shade what is ignored."""
    named = [(region, f"ignored {region.name}", IGNORED, 110) for region in ignored]
    named += [(region, region.label, ZONE, 40) for region in zones]
    for region, label, colour, opacity in named:
        inside = rasterise(region, source_shape, (image.height, image.width))
        tint(image, inside, colour, opacity)
        ys, xs = np.nonzero(inside)
        write(image, (xs.mean(), ys.mean()), label, colour, centred=True)


def draw_grid(image: Image.Image, source_shape: Shape) -> None:
    """Lines at round coordinates of the source, numbered along the top and the left."""
    height, width = source_shape
    steps = (unit * 10**power for power in range(6) for unit in (1, 2, 5))
    step = next(step for step in steps if max(source_shape) / step <= 16)
    scale = image.width / width
    draw = ImageDraw.Draw(image, "RGBA")
    for shift, colour in ((1, (0, 0, 0, 90)), (0, (255, 255, 255, 150))):
        for x in np.arange(step, width, step) * scale + shift:
            draw.line((x, 0, x, image.height), colour)
        for y in np.arange(step, height, step) * scale + shift:
            draw.line((0, y, image.width, y), colour)
    for column in range(0, width - step // 3, step):
        write(image, (column * scale + 3, 1), str(column))
    for row in range(step, height - step // 4, step):
        write(image, (3, row * scale + 1), str(row))


def as_image(picture: Bytes | None, shape: Shape) -> Image.Image:
    """A picture to draw on, or a black one that says why there is none."""
    if picture is not None:
        return Image.fromarray(picture)
    image = Image.new("RGB", shape[::-1])
    write(image, (8, shape[0] / 2), "this frame is damaged")
    return image


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's font, since Pillow's own has no accents. Importing Matplotlib is slow."""
    folder = Path(find_spec("matplotlib").origin).parent  # type: ignore[union-attr, arg-type]
    return ImageFont.truetype(folder / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
