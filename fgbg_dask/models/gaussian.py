"""A single Gaussian about the temporal median or mean: literal background subtraction."""

import numpy as np

from fgbg_dask.frames import Frames, Indices
from fgbg_dask.kernels.gaussian import centres, gaussian_table, variances
from fgbg_dask.models.base import Window
from fgbg_dask.models.channels import ChannelModel, Tabulated, channels, writable


class GaussianModel(ChannelModel):
    @property
    def bytes_per_pixel(self) -> int:
        return 96  # mostly a copy of a tile's samples

    def survey(
        self, samples: Frames, indices: Indices, empty_scene: Frames | None
    ) -> Frames | None:
        return empty_scene

    def fit(self, samples: Frames, survey: Frames | None, window: Window) -> Tabulated:
        settings, planes = self.settings, [*map(writable, channels(samples))]
        background = planes if survey is None else map(writable, channels(survey.crop(*window)))
        images = [centres(plane, settings.centre == "median") for plane in background]
        variance = settings.variance or np.concatenate([*map(variances, planes, images)])
        table = gaussian_table(
            np.concatenate(images), variance, discrete=settings.tail == "discrete"
        )
        return Tabulated(self, samples.shape, table)
