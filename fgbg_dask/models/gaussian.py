"""A single Gaussian about the temporal median or mean: literal background subtraction."""

from fgbg_dask.frames import Frames, Indices
from fgbg_dask.kernels.gaussian import centres, gaussian_table, variances
from fgbg_dask.models.base import Model, Window
from fgbg_dask.models.channels import Tabulated, channels


class GaussianModel(Model):
    @property
    def bytes_per_pixel(self) -> int:
        return 96  # mostly a copy of a tile's samples

    def survey(
        self, samples: Frames, indices: Indices, empty_scene: Frames | None
    ) -> Frames | None:
        return empty_scene

    def fit(self, samples: Frames, survey: Frames | None, window: Window) -> Tabulated:
        settings, planes = self.settings, channels(samples)
        background = planes if survey is None else channels(survey.crop(*window))
        images = [centres(plane, settings.centre == "median") for plane in background]
        tables = [
            gaussian_table(
                image,
                settings.variance or variances(plane, image),
                discrete=settings.tail == "discrete",
            )
            for plane, image in zip(planes, images, strict=True)
        ]
        return Tabulated(samples.shape, self.colour, [[table] for table in tables], images[0])
