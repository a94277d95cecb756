"""A drawn street for the demo: traffic and people, with swaying trees and sensor noise."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from fgbg_dask.frames import Bytes

WIDTH, HEIGHT, RATE, SECONDS = 640, 360, 25, 12
_FINE = 3  # shapes are drawn this much larger and shrunk, which smooths their edges
# The second at which each comes into view, pixels a second, the y of its base, and its colour.
_WALKERS = [(0.8, 62, 243, "#c2412d"), (4.5, -70, 249, "#f2c230"), (5.6, 58, 246, "#2456a8")]
_CARS = [
    (1.6, -230, 292, "#e9ecef"),
    (7.6, -200, 292, "#e8a020"),
    (1.0, 210, 342, "#c8262c"),
    (4.6, 190, 342, "#1f66c1"),
    (7.9, 250, 342, "#1f9160"),
]
_TREES = [(104, 166), (372, 170), (566, 164)]


class _Sketch:
    """A transparent picture to draw on, in coordinates of the video."""

    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGBA", (width * _FINE, height * _FINE))
        self.pen = ImageDraw.Draw(self.image)

    def box(
        self, colour: str, x: float, y: float, width: float, height: float, r: float = 0
    ) -> None:
        edges = [_FINE * edge for edge in (x, y, x + width, y + height)]
        self.pen.rounded_rectangle(edges, _FINE * r, colour)

    def disc(self, colour: str, x: float, y: float, radius: float) -> None:
        self.pen.circle((_FINE * x, _FINE * y), _FINE * radius, colour)

    def shape(self, colour: str, *points: float) -> None:
        self.pen.polygon([_FINE * number for number in points], colour)

    def limb(self, colour: str, width: float, *points: float) -> None:
        self.pen.line([_FINE * number for number in points], colour, round(_FINE * width))

    def finished(self, *, mirrored: bool = False) -> Image.Image:
        image = self.image.reduce(_FINE)
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else image


def street_frames(seed: int = 0) -> Iterator[Bytes]:
    """The RGB frames of the demo video."""
    random = np.random.default_rng(seed)
    scene, crown = _scene(random), _crown(random)
    cars = [_car(colour, speed) for _, speed, _, colour in _CARS]
    noise = random.normal(0, 3, (2 * HEIGHT, 2 * WIDTH, 1)).round().astype(np.int16)
    for seconds in np.arange(SECONDS * RATE) / RATE:
        frame = scene.copy()
        for x, y in _TREES:
            sway = 0.02 * np.sin(2.6 * seconds + x) + 0.01 * np.sin(6.1 * seconds + y)
            shear = (1, sway, -sway * crown.height, 0, 1, 0)
            bent = crown.transform(
                crown.size, Image.Transform.AFFINE, shear, Image.Resampling.BILINEAR
            )
            frame.paste(bent, (x - crown.width // 2, y - crown.height // 2), bent)
        walkers = [_walker(colour, speed, seconds) for _, speed, _, colour in _WALKERS]
        for (begins, speed, base, _), sprite in zip(_WALKERS + _CARS, walkers + cars, strict=True):
            x = round((seconds - begins) * speed) + (WIDTH if speed < 0 else -sprite.width)
            frame.paste(sprite, (x, base - sprite.height), sprite)
        top, left = random.integers((HEIGHT, WIDTH))
        noisy = np.asarray(frame) + noise[top : top + HEIGHT, left : left + WIDTH]
        yield noisy.clip(0, 255).astype(np.uint8)


def _scene(random: np.random.Generator) -> Image.Image:
    sketch = _Sketch(WIDTH, HEIGHT)
    for y in range(0, 220, 4):
        sketch.box(f"rgb({138 + y // 2},{186 + y // 4},{228 + y // 12})", 0, y, WIDTH, 4)
    for x, y in ((70, 26), (330, 18), (520, 34)):
        for shift, radius in ((-20, 9), (-6, 14), (12, 11), (26, 7)):
            sketch.disc("#f0f5fa", x + shift, y - radius / 2 + 6, radius)
    x = -10
    for wall in ("#c9a588", "#9db0b8", "#dccba6", "#b98a78", "#a9b7a0", "#d3b9a5"):
        columns, floors = int(random.integers(4, 6)), int(random.integers(3, 6))
        width, top = columns * 24 + 10, 178 - floors * 27
        sketch.box(wall, x, top, width, 222 - top)
        sketch.box("#6f655f", x - 2, top - 4, width + 4, 6)
        for column, floor in np.ndindex(columns, floors):
            left, y = x + 10 + column * 24, top + 9 + floor * 27
            sketch.box("#ece7dc", left - 1, y - 1, 16, 20)
            sketch.box(random.choice(["#5d7488", "#6c869b", "#52677a"]), left, y, 14, 17)
        sketch.box("#7d6657", x + 12, 192, 17, 30, 2)
        sketch.box("#8ba3b3", x + 38, 192, width - 50, 21, 1)
        x += width
    sketch.box("#b9b5ac", 0, 220, WIDTH, 34)
    sketch.box("#d9d6cf", 0, 252, WIDTH, 4)
    sketch.box("#6b6e73", 0, 256, WIDTH, HEIGHT - 256)
    for x in range(0, WIDTH, 64):
        sketch.limb("#a6a299", 0.7, x + 10, 221, x, 252)
        sketch.box("#dddcd4", x + 8, 301, 34, 3)
    for x, y in _TREES:
        sketch.box("#66503c", x - 3, y, 6, 230 - y, 2)
    grain = Image.fromarray(random.integers(0, 256, (HEIGHT, WIDTH), np.uint8))
    texture = np.asarray(grain.filter(ImageFilter.GaussianBlur(1)))[..., None] / 6 - 21
    return Image.fromarray(
        (np.asarray(sketch.finished())[..., :3] + texture).clip(0, 255).astype(np.uint8)
    )


def _crown(random: np.random.Generator) -> Image.Image:
    sketch = _Sketch(84, 84)
    for green, reach in (("#3f6f3c", 28), ("#4f8346", 26), ("#659a52", 20)):
        for angle, distance in random.random((36, 2)):
            place = 42 + 42j + reach * np.sqrt(distance) * np.exp(2j * np.pi * angle)
            sketch.disc(green, place.real, place.imag - (28 - reach) / 2, reach / 4 + 1)
    return sketch.finished()


def _car(colour: str, speed: float) -> Image.Image:
    sketch = _Sketch(112, 46)
    sketch.shape(colour, 14, 18, 28, 1, 68, 1, 88, 18)
    sketch.box(colour, 1, 16, 110, 21, 7)
    sketch.shape("#1d2c3a", 21, 17, 31, 5, 47, 5, 47, 17)
    sketch.shape("#1d2c3a", 51, 17, 51, 5, 66, 5, 80, 17)
    sketch.box("#fff3b8", 104, 21, 6, 4, 2)
    for x in (25, 87):
        sketch.disc("#131416", x, 36, 9.5)
        sketch.disc("#c5c9ce", x, 36, 4.5)
    return sketch.finished(mirrored=speed < 0)


def _walker(colour: str, speed: float, seconds: float) -> Image.Image:
    sketch, swing = _Sketch(30, 54), np.sin(seconds * abs(speed) / 8)
    for side in (1, -1):
        sketch.limb("#1c2230", 5, 15, 30, 15 + 8 * side * swing, 53)
    sketch.box(colour, 9, 11, 12, 23, 4)
    sketch.limb(colour, 4, 15, 14, 15 - 10 * swing, 30)
    sketch.disc("#2e2018", 14.5, 5.5, 5.5)
    sketch.disc("#a96f4b", 16.3, 7.2, 4)
    return sketch.finished(mirrored=speed < 0)
