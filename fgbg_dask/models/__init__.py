"""Background models: each turns samples into a density per pixel, and frames into evidence."""

from importlib import import_module

from fgbg_dask.models.base import Model
from fgbg_dask.settings import Detection
from fgbg_dask.settings.detection import MODELS


def load_model(settings: Detection, shape: tuple[int, int], *, colour: bool) -> Model:
    """The model that the settings name. Only its own kernels are imported."""
    name = settings.model if settings.model in MODELS else "custom"
    model: type[Model] = getattr(import_module(f"{__name__}.{name}"), f"{name.title()}Model")
    return model(settings, shape, colour)
