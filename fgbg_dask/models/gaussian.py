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
        settings, images, fitted = self.settings, [], []
        scenes = None if survey is None else channels(survey.crop(*window))
        for channel, plane in enumerate(map(writable, channels(samples))):
            scene = plane if scenes is None else writable(scenes[channel])
            images.append(centres(scene, settings.centre == "median"))
            if not settings.variance:
                fitted.append(variances(plane, images[-1]))
        variance, discrete = (
            settings.variance or np.concatenate(fitted),
            settings.tail == "discrete",
        )
        table = gaussian_table(np.concatenate(images), variance, discrete=discrete)
        return Tabulated(self, samples.shape, table)
