"""From the first test's labels to the mask: the foreground model's passes, then the MRF's."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fgbg_dask.frames import Bytes, Flags, Frames, Indices
from fgbg_dask.kernels.compile import gufunc
from fgbg_dask.kernels.evidence import MAX_SURPRISE, SURPRISE_STEPS, Evidence, Steps
from fgbg_dask.kernels.foreground import Floats, Model, kernel_table, new_room, uniform_density
from fgbg_dask.kernels.labels import MAX_RADIUS, STRIP, flag_foreground, read_labels, write_labels
from fgbg_dask.kernels.mrf import Markov, mrf_pass
from fgbg_dask.kernels.places import listed
from fgbg_dask.kernels.ratio import Pixels, bounds_of, label_by_ratio, rate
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

    def apply(
        self,
        frames: Frames,
        evidence: Evidence,
        first: Flags,
        out: Flags,
        corner: tuple[int, int] = (0, 0),
    ) -> None:
        """Refine the `first` labels (time, y, x) of one tile, halo included.

        `out` gets the part of the result that starts at `corner`.
        """
        _refine(
            frames.luma,
            frames.chroma_planes,
            evidence.surprise,
            evidence.doubt,
            evidence.marked,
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
            corner[0] + np.arange(out.shape[1]),
            corner[1] + np.arange(out.shape[2]),
            out.view(np.uint8),
        )


@gufunc(
    "u1[:,:], u1[:,:,:], i2[:,:], u1[:,:], u1[:], u1[:,:],"
    "i8, i8, f8[:,::1], f8, i8, i8, i8, i8, i8, f8, b1, i8[:], i8[:], u1[:,:]",
    "(y,x),(c,v,u),(y,x),(y,x),(y),(y,x),(),(),(k,d),(),(),(),(),(),(),(),(),(h),(w)->(h,w)",
)
def _refine(
    luma: Bytes,
    chroma: Bytes,
    surprise: Steps,
    doubt: Bytes,
    marked: Bytes,
    first: Bytes,
    foreground_passes: int,
    foreground_radius: int,
    kernels: Floats,
    flat_share: float,
    log_theta: int,
    floor: int,
    ceiling: int,
    mrf_passes: int,
    mrf_radius: int,
    gamma: float,
    framed: bool,
    rows: Indices,
    columns: Indices,
    out: Bytes,
) -> None:
    pixels, labels = Pixels(luma, chroma, surprise, first), read_labels(first, marked)
    due, room, tints = labels.due, new_room(), len(chroma)
    ratio, rated = np.empty((len(due), len(luma), STRIP), np.int16), np.zeros_like(due)

    model = Model(foreground_radius, kernels, flat_share, uniform_density(chroma))
    flag_foreground(labels, foreground_radius)
    for number in range(foreground_passes):
        rated |= due
        cells = listed(rated)
        # Only the MRF needs more than the ratio's sign.
        least, most = (floor, ceiling) if number == foreground_passes - 1 and mrf_passes else (0, 1)
        bounds = bounds_of(model, tints, log_theta, least, most)
        rate(pixels, labels, model, bounds, cells, room, ratio)
        label_by_ratio(ratio, cells, foreground_radius, labels)

    # The other cells had no foreground nearby, so P_F is uniform there: that of radius 0.
    model = Model(0, kernels, flat_share, model.uniform)
    bounds = bounds_of(model, tints, log_theta, floor, ceiling)
    field = Markov(mrf_radius, gamma, framed, ceiling)
    flag_foreground(labels, mrf_radius)
    for number in range(mrf_passes):
        # Doubt is lifted for the last of several passes, which gives survivors their corners back.
        lifted = 0 < number == mrf_passes - 1
        rate(pixels, labels, model, bounds, listed(due & ~rated), room, ratio)
        rated |= due
        cells = listed(rated if lifted else due)
        due[:] = 0
        mrf_pass(ratio, doubt, not lifted, field, cells, labels)
    write_labels(labels, rows[0], columns[0], out)
