"""The shadow test: how well a quad fits the background, once that may be darker."""

import numpy as np

from fgbg_dask.frames import NEUTRAL, Bytes
from fgbg_dask.kernels.compile import inner
from fgbg_dask.kernels.lanes import Lanes, cast, fill, load_inside, view_as, where
from fgbg_dask.kernels.window.fit import SHARPNESS
from fgbg_dask.kernels.window.quiet import Line

DEEPEST_SHADOW, SOFT_SHADOW = 0.5, 0.85  # as shares of the background's luma
SHADOW_EXCESS = 2.0  # nats
SHADOW_SMOOTHNESS = 22  # a shadow keeps the texture to about one part in this many
NO_SHADOW = 128.0  # nats, more than any sample is away
QUADS, PIXELS = 16, 32  # along a row, tested at a time


@inner
def _levels(luma: Bytes, v: int, u: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Each of the four pixels of the quads from (v, u) on."""
    top = view_as(load_inside(luma, (2 * v, 2 * u), PIXELS), np.uint16)
    bottom = view_as(load_inside(luma, (2 * v + 1, 2 * u), PIXELS), np.uint16)
    a, b, c, d = top & 255, top >> 8, bottom & 255, bottom >> 8
    return cast(a, np.float32), cast(b, np.float32), cast(c, np.float32), cast(d, np.float32)


@inner
def _tint(chroma: Bytes, plane: int, v: int, u: int) -> Lanes:
    return cast(load_inside(chroma, (plane, v, u), QUADS), np.float32) - NEUTRAL


@inner
def _range(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Lanes:
    return max(max(a, b), max(c, d)) - min(min(a, b), min(c, d))


@inner
def shadow_excess(line: Line, u: int, sharpness: Lanes) -> Lanes:
    """The excess of some quads as the background in shadow: darker, with its hue and its texture.

    `sharpness` is that of their chroma. A deep shadow must show the texture more clearly than a
    plain dark object would.
    """
    luma, chroma, density, v, _ = line
    (a, b, c, d), (e, f, g, h) = _levels(luma, v, u), _levels(density.luma, v, u)
    level, expected = a + b + c + d + 16, e + f + g + h + 16  # both lifted, for the dark
    share, tints = level / expected, fill(np.float32(0), QUADS)
    for plane in range(len(chroma)):
        tint = _tint(chroma, plane, v, u) - share * _tint(density.chroma, plane, v, u)
        tints += tint * tint
    misfit = _range(a - share * e, b - share * f, c - share * g, d - share * h)
    darker = (DEEPEST_SHADOW * expected <= level) & (level < expected)
    plain = (share < SOFT_SHADOW) & (misfit + misfit >= share * _range(e, f, g, h))

    hue = cast(sharpness, np.float64) / (2 * SHARPNESS)
    texture = cast(misfit, np.float64) * (4 * SHADOW_SMOOTHNESS) / cast(level, np.float64)
    excess = SHADOW_EXCESS + (cast(tints, np.float64) * hue * hue + texture * texture) / 2
    return where(plain, NO_SHADOW, where(darker, min(excess, NO_SHADOW), NO_SHADOW))
