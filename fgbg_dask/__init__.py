"""Motion detection for archives of fixed-camera video."""

import sys
from importlib import import_module
from typing import Any

# Names load on first use, so that `fgbg --help` does not wait for Dask and numba.
_NAMES = {
    "analysis.clips": ("save_clips", "save_overlay"),
    "analysis.evaluation": ("evaluate",),
    "analysis.events": ("find_events",),
    "analysis.objects": ("find_objects",),
    "analysis.pictures": ("save_masks", "save_thumbnails"),
    "analysis.preview": ("save_preview",),
    "analysis.report": ("write_report",),
    "analysis.synthetic": ("objects_over", "squares_on_noise"),
    "analysis.unanalysed": ("find_unanalysed",),
    "batch.api": ("ingest", "run"),
    "batch.nightly": ("run_batch",),
    "detection": ("detect", "refine_labels", "score_background", "threshold_scores"),
    "errors": ("FgbgError", "InputError", "SettingsError", "StoreError"),
    "kernels.gaussian": ("p_from_theta", "theta_from_p"),
    "schema": ("Status",),
    "settings": ("Settings",),
    "settings.events": ("EventSettings",),
    "store.archive": ("open_archive", "open_summary"),
    "store.coverage": ("describe",),
    "store.opening": ("open_result",),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def _register_accessor() -> None:
    """Give datasets `.fgbg`, in programs that have paid for importing xarray anyway."""
    if "xarray" in sys.modules:
        import_module(f"{__name__}.analysis.accessor")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_HOMES[name]}")
    if name == "open_result":  # it imports xarray only when called
        import_module("xarray")
    _register_accessor()
    return getattr(module, name)


def __dir__() -> list[str]:
    return __all__


_register_accessor()
