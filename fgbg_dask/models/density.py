"""Models that are one function, from a channel's samples to a density over its 256 levels."""

from abc import abstractmethod
from typing import Any

from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.kernels.levels import LEVELS, Floats
from fgbg_dask.kernels.table import Table
from fgbg_dask.models.base import Window
from fgbg_dask.models.channels import BAND_PIXELS, ChannelModel, Tabulated, channels


class DensityModel(ChannelModel):
    @abstractmethod
    def densities(self, samples: Bytes) -> Floats:
        """(pixel, level) from (sample, pixel). Each depends on its pixel's samples alone."""

    @property
    def bytes_per_pixel(self) -> int:
        return (3 * LEVELS + 64) * (3 if self.colour else 2) // 2

    def fit(self, samples: Frames, survey: Any, window: Window) -> Tabulated:
        planes = channels(samples)
        bands = (
            self.densities(plane[:, start : start + BAND_PIXELS].copy())
            for plane in planes
            for start in range(0, plane.shape[1], BAND_PIXELS)
        )
        return Tabulated(self, samples.shape, Table.of(bands, sum(p.shape[1] for p in planes)))
