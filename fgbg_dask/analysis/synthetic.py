"""Sequences whose truth is exact: squares on noise, and objects moving over real footage."""

import math
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from fgbg_dask.errors import InputError, SettingsError
from fgbg_dask.frames import Bytes, Flags

LEVELS = 49, 207  # of the squares: the 158 levels that fit Table 2 of the FDR paper
MARGIN = 24  # the background keeps this far inside them, so that its noise does too


class Synthetic(NamedTuple):
    """`frames` for `detect`, and the `truth` (time, y, x) for `evaluate`."""

    frames: Bytes
    truth: Flags


def still_background(shape: tuple[int, int] = (288, 352)) -> Bytes:
    """The smooth grey picture behind `squares_on_noise`, without its noise."""
    return _texture(np.random.default_rng(0), shape, 24, LEVELS[0] + MARGIN, LEVELS[1] - MARGIN)


def squares_on_noise(
    objects: int,
    *,
    frames: int = 100,
    shape: tuple[int, int] = (288, 352),
    size: int = 30,
    variance: float = 6,
    seed: int = 0,
) -> Synthetic:
    """The FDR paper's experiment: grey squares scattered afresh over each frame of a still scene.

    The scene has rounded Gaussian noise. Each pixel of a square is uniform over `LEVELS`, so some
    match the background. Squares may overlap.
    """
    _check(objects, size, shape)
    random, background = np.random.default_rng(seed), still_background(shape)
    out = Synthetic(np.empty((frames, *shape), np.uint8), np.zeros((frames, *shape), bool))
    for frame, truth in zip(*out, strict=True):
        frame[:] = _noisy(random, background, variance)
        for top, left in random.integers(np.subtract(shape, size - 1), size=(objects, 2)):
            truth[top : top + size, left : left + size] = True
        frame[truth] = random.integers(*LEVELS, np.count_nonzero(truth))
    return out


def objects_over(
    background: Any,
    objects: int = 3,
    *,
    size: int | None = None,
    speed: float | None = None,
    start: int = 0,
    seed: int = 0,
) -> Synthetic:
    """A copy of grey or RGB footage with textured trucks, discs and diamonds crossing it.

    They appear at frame `start` and bounce off the edges. `size` is their width (by default a
    fifth of the frame's shorter side) and `speed` about how many pixels they move in a frame (by
    default a sixteenth of `size`). Anything that already moves in the footage counts as background.
    """
    frames = np.array(background)
    if frames.dtype != np.uint8 or frames.ndim < 3 or frames.shape[3:] not in ((), (3,)):
        raise InputError(
            "the background must be uint8 of (time, y, x) or (time, y, x, 3), "
            f"and this is {frames.dtype} of {frames.shape}."
        )
    shape = frames.shape[1:3]
    size = max(min(shape) // 5, 1) if size is None else size
    speed = size / 16 if speed is None else speed
    _check(objects, size, shape)
    random, truth = np.random.default_rng(seed), np.zeros(frames.shape[:3], bool)
    for number in range(objects):
        outline = _outline(number, size)
        tones = random.integers(40, 216, frames.shape[3:] or 1)
        texture = _texture(random, outline.shape, max(size // 4, 1), 0, 40).astype(int) - 20
        sprite = (texture[outline, None] + tones).reshape(-1, *frames.shape[3:])
        room = np.subtract(shape, outline.shape)
        angle, origin = random.uniform(0, 2 * math.pi), random.random(2) * room
        step = speed * random.uniform(0.75, 1.25) * np.array([math.sin(angle), math.cos(angle)])
        for time in range(start, len(frames)):
            top, left = np.abs((origin + step * time) % np.maximum(2 * room, 1) - room).astype(int)
            place = time, slice(top, top + len(outline)), slice(left, left + size)
            frames[place][outline] = _noisy(random, sprite, 2)
            truth[place] |= outline
    return Synthetic(frames, truth)


def _check(objects: int, size: int, shape: tuple[int, ...]) -> None:
    if objects < 0 or not 1 <= size <= min(shape):
        raise SettingsError(
            f"{objects} objects of {size} pixels cannot be placed in {shape[1]}x{shape[0]} frames."
        )


def _noisy(random: np.random.Generator, levels: Any, variance: float) -> Bytes:
    noise = random.standard_normal(levels.shape, np.float32) * math.sqrt(variance)
    return np.rint(levels + noise).clip(0, 255).astype(np.uint8)


def _texture(
    random: np.random.Generator, shape: tuple[int, ...], grain: int, low: int, high: int
) -> Bytes:
    coarse = random.integers(low, high, [side // grain + 2 for side in shape], np.uint8)
    smooth = Image.fromarray(coarse).resize((shape[1], shape[0]), Image.Resampling.BICUBIC)
    return np.asarray(smooth).clip(low, high)


def _outline(number: int, size: int) -> Flags:
    """A truck, a disc or a diamond, in turn."""
    picture = Image.new("1", (120, 120 if number % 3 else 80))
    pen = ImageDraw.Draw(picture)
    if number % 3 == 0:
        pen.polygon([0, 0, 80, 0, 80, 20, 105, 20, 119, 42, 119, 64, 0, 64], 1)
        for x in (26, 94):
            pen.circle((x, 65), 14, 1)
    elif number % 3 == 1:
        pen.ellipse((0, 0, 119, 119), 1)
    else:
        pen.regular_polygon((60, 60, 60), 4, 45, 1)
    return np.asarray(picture.resize((size, max(size * picture.height // 120, 1))))
