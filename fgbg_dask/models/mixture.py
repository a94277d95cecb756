"""A mixture of Gaussians in each channel, fitted to the window's samples."""

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.levels import Floats
from fgbg_dask.kernels.mixture import mixture_densities
from fgbg_dask.models.density import DensityModel


class MixtureModel(DensityModel):
    def densities(self, samples: Bytes) -> Floats:
        return mixture_densities(samples, self.settings.components)
