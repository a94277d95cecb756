"""Models that are one function, from a channel's samples to a density over its 256 levels."""

from abc import abstractmethod
from typing import Any

import numpy as np

from fgbg_dask.frames import Bytes, Frames
from fgbg_dask.kernels.levels import LEVELS, Floats, Table
from fgbg_dask.models.base import Model, Window
from fgbg_dask.models.channels import BAND_PIXELS, Tabulated, channels


class DensityModel(Model):
    @abstractmethod
    def densities(self, samples: Bytes) -> Floats:
        """(pixel, level) from (sample, pixel). Each depends on its pixel's samples alone."""

    @property
    def bytes_per_pixel(self) -> int:
        return (3 * LEVELS + 64) * (3 if self.colour else 2) // 2

    def fit(self, samples: Frames, survey: Any, window: Window) -> Tabulated:
        bands: list[list[Table]] = []
        modes = []
        for plane in channels(samples):
            bands.append([])
            for start in range(0, plane.shape[1], BAND_PIXELS):
                densities = self.densities(plane[:, start : start + BAND_PIXELS].copy())
                bands[-1].append(Table.of(densities))
                if len(bands) == 1:
                    modes.append(densities.argmax(axis=1).astype(np.uint8))
        return Tabulated(samples.shape, self.colour, bands, np.concatenate(modes))
