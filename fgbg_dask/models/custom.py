"""A user's own model, named as MODULE:FUNCTION."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from fgbg_dask.errors import SettingsError
from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.levels import LEVELS, Floats
from fgbg_dask.models.density import DensityModel


@dataclass(frozen=True)
class CustomModel(DensityModel):
    def __post_init__(self) -> None:
        """Try the function once, so that a mistake in it shows before any footage is read."""
        self.densities(np.arange(100, 116, dtype=np.uint8).reshape(8, 2))

    def densities(self, samples: Bytes) -> Floats:
        name = self.settings.model
        function = _find(name)
        try:
            given = np.asarray(function(samples), np.float64)
        except MemoryError:
            raise
        except Exception as error:
            raise SettingsError(f"the model {name} failed: {error!r}") from error
        if given.shape != (samples.shape[1], LEVELS):
            raise SettingsError(
                f"the model {name} must return (pixels, {LEVELS}) for (samples, pixels), "
                f"and it returned {given.shape} for {samples.shape}."
            )
        given = np.ascontiguousarray(given)
        totals = given.sum(axis=1, keepdims=True)
        if not (given.min() >= 0 and np.isfinite(totals).all() and totals.all()):
            raise SettingsError(
                f"the model {name} must return densities that are finite, not negative and not "
                "zero at every level. A pixel whose samples are all equal is the usual cause."
            )
        return given / totals


def _find(name: str) -> Callable[[Bytes], Any]:
    """The function, from an installed module or from one in the current folder."""
    module_name, function_name = name.split(":")
    if module_name not in sys.modules and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = import_module(module_name)
    except Exception as error:
        raise SettingsError(
            f"the model {name} cannot be imported: {error}. Name a module without .py, that is "
            "installed or in the current folder, on every worker."
        ) from error
    if not callable(function := getattr(module, function_name, None)):
        raise SettingsError(f"the module {module_name} has no function named {function_name}.")
    return function
