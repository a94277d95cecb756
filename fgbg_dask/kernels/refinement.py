"""From the first test's labels to the mask: the foreground model's passes, then the MRF's."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fgbg_dask.frames import Bytes, Flags, Frames
from fgbg_dask.kernels.compile import gufunc
from fgbg_dask.kernels.evidence import MAX_SURPRISE, SURPRISE_STEPS, Evidence, Steps
from fgbg_dask.kernels.foreground import Floats, foreground_pass, kernel_table
from fgbg_dask.kernels.mrf import mrf_passes
from fgbg_dask.kernels.rows import MAX_RADIUS, any_set, copy_row
from fgbg_dask.settings import Detection

# The robust refinement. One pixel's log ratio is held between these bounds, in nats, so that its
# neighbours can always outvote it: they close holes and remove specks, however confident.
FLOOR, CEILING = -3, 7
FLAT_SHARE = 0.5  # of P_F: an object may show a colour that its neighbours do not
REFERENCE_PIXELS = 1280 * 720  # larger frames get a Markov neighbourhood that covers as much


@dataclass(frozen=True, kw_only=True)
class Refinement:
    """The refinement settings for one frame size, in the kernels' units."""

    foreground_passes: int
    foreground_radius: int
    kernels: Floats
    flat_share: float
    log_theta: int
    floor: int
    ceiling: int
    mrf_passes: int
    mrf_radius: int
    gamma: float
    framed: bool

    @classmethod
    def of(cls, settings: Detection, shape: tuple[int, int]) -> Self:
        robust, variance = settings.robust, settings.foreground_variance
        zoom = max(1.0, math.sqrt(math.prod(shape) / REFERENCE_PIXELS)) if robust else 1.0
        mrf_radius = min(round(settings.mrf_size // 2 * zoom), MAX_RADIUS)
        gamma = settings.gamma * ((2 * mrf_radius + 1) ** 2 - 1) / (settings.mrf_size**2 - 1)
        chroma_variance = max(variance / 4, min(variance, 6))
        # No vote of the neighbours overturns a ratio beyond this, so larger ones need not be exact.
        decisive = min(int(SURPRISE_STEPS / gamma * (2 * mrf_radius + 1) ** 2) + 1, MAX_SURPRISE)
        return cls(
            foreground_passes=settings.foreground_passes,
            foreground_radius=settings.foreground_size // 2,
            kernels=kernel_table(variance, chroma_variance),
            flat_share=FLAT_SHARE if robust else 0.0,
            log_theta=round(math.log(max(settings.theta, 1e-200)) * SURPRISE_STEPS),
            floor=FLOOR * SURPRISE_STEPS if robust else -decisive,
            ceiling=CEILING * SURPRISE_STEPS if robust else decisive,
            mrf_passes=settings.mrf_passes,
            mrf_radius=mrf_radius,
            gamma=gamma,
            framed=robust,
        )

    @property
    def halo_pixels(self) -> int:
        """How far one pixel's label can be influenced, so how much neighbouring tiles share."""
        return self.foreground_passes * self.foreground_radius + self.mrf_passes * self.mrf_radius

    def apply(self, frames: Frames, evidence: Evidence, first: Flags, out: Flags) -> None:
        """Refine the `first` labels (time, y, x) of one tile, halo included, into `out`."""
        _refine(
            frames.luma,
            frames.chroma_planes,
            evidence.surprise,
            evidence.doubt,
            first.view(np.uint8),
            self.foreground_passes,
            self.foreground_radius,
            self.kernels,
            self.flat_share,
            self.log_theta,
            self.floor,
            self.ceiling,
            self.mrf_passes,
            self.mrf_radius,
            self.gamma,
            self.framed,
            out.view(np.uint8),
        )


@gufunc(
    "u1[:,::1], u1[:,:,::1], i2[:,::1], u1[:,::1], u1[:,::1],"
    "i8, i8, f8[:,::1], f8, i8, i8, i8, i8, i8, f8, b1, u1[:,::1]",
    "(y,x),(c,v,u),(y,x),(y,x),(y,x),(),(),(k,d),(),(),(),(),(),(),(),()->(y,x)",
)
def _refine(
    luma: Bytes,
    chroma: Bytes,
    surprise: Steps,
    doubt: Bytes,
    first: Bytes,
    foreground_passes: int,
    foreground_radius: int,
    kernels: Floats,
    flat_share: float,
    log_theta: int,
    floor: int,
    ceiling: int,
    mrf_count: int,
    mrf_radius: int,
    gamma: float,
    framed: bool,
    labels: Bytes,
) -> None:
    height, width = luma.shape
    busy, hopeful = np.empty(height, np.uint8), np.empty(height, np.uint8)
    for y in range(height):
        busy[y] = copy_row(first[y], labels[y])
    if not any_set(busy):
        return

    ratio = np.empty((height, width), np.int16)
    # Without foreground passes the MRF still needs a ratio: radius 0 gives that of a uniform P_F.
    radius = foreground_radius if foreground_passes else 0
    for left in range(max(foreground_passes, min(mrf_count, 1)) - 1, -1, -1):
        # Only the MRF needs more than the ratio's sign.
        least, most = (0, 1) if left or not mrf_count else (floor, ceiling)
        foreground_pass(
            luma, chroma, surprise, first, labels, busy, radius, kernels,
            flat_share, log_theta, least, most, ratio, hopeful,
        )  # fmt: skip
        for y in range(height if foreground_passes else 0):
            if busy[y] or hopeful[y]:
                row, ratios = labels[y], ratio[y]
                for x in range(width):
                    row[x] = ratios[x] > 0
            busy[y] = hopeful[y]
    mrf_passes(ratio, doubt, ceiling, hopeful, labels, busy, mrf_count, mrf_radius, gamma, framed)
