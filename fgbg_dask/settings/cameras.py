"""The batch file: an archive, and the cameras that feed it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from fgbg_dask.errors import SettingsError
from fgbg_dask.settings import Settings
from fgbg_dask.settings.config import Config, located, plain_names, read_toml
from fgbg_dask.settings.events import EventSettings
from fgbg_dask.settings.execution import Execution

# A camera's name is that of its folder, on any file system.
_FOLDER_NAME = re.compile(r'(?!\.|(reports|fgbg_ledger)$)[^/\\:*?"<>|\x00-\x1f]{1,100}', re.I)
_EXAMPLE = 'a table such as [cameras.gate] with inputs = "/recorder/gate"'


@dataclass(frozen=True)
class Camera:
    """One camera's footage, and what is asked of it."""

    name: str
    inputs: list[str]
    settings: Settings
    events: EventSettings


@dataclass(frozen=True)
class Batch:
    """A batch file, checked."""

    output: str | None
    cameras: list[Camera]
    execution: Execution


def load_batch(path: str | PathLike[str], options: Mapping[str, Any] | None = None) -> Batch:
    """Keys at the top hold for every camera that does not give its own, and `options` for all."""
    table, folder = read_toml(Path(path)), Path(path).parent
    try:
        table = plain_names(table)
        output, cameras = table.pop("output", None), table.pop("cameras", None)
        if not cameras or not isinstance(cameras, dict):
            raise SettingsError(f"each camera needs {_EXAMPLE}.")
        if len({name.lower() for name in cameras}) < len(cameras):
            raise SettingsError("two cameras' names differ only in letter case.")
        if not isinstance(output, str | None):
            raise SettingsError("output must be a path or URL in quotes.")
        shared = Config().overridden(table, folder)
        return Batch(
            output and located(output, folder),
            [_camera(name, own, shared, folder, options or {}) for name, own in cameras.items()],
            Execution(**shared.overridden(options or {}).execution),
        )
    except SettingsError as error:
        raise SettingsError(f"in {path}, {error}") from None


def camera_config(path: str, subject: str) -> Config:
    """The settings in a batch file of the camera whose archive folder or input holds `subject`."""
    cameras, place = load_batch(path).cameras, Path(subject).resolve()
    for folder in (place, *place.parents):
        for camera in cameras:
            if folder.name == camera.name or folder in (Path(p).resolve() for p in camera.inputs):
                return Config(settings=dict(camera.settings), events=dict(camera.events))
    raise SettingsError(
        f"{path} is a batch file, and the result or input is not in the folder of one of its "
        f"cameras ({', '.join(camera.name for camera in cameras)}). For a page on all cameras "
        "with their zones, give `fgbg report` a run's JSON report, without --config."
    )


def _camera(
    name: str, own: Any, shared: Config, folder: Path, options: Mapping[str, Any]
) -> Camera:
    try:
        if not _FOLDER_NAME.fullmatch(name):
            raise SettingsError("the name cannot be used for a folder of the archive.")
        own = plain_names(own) if isinstance(own, dict) else {}
        inputs = own.pop("inputs", None) or own.pop("input", None)
        inputs = inputs if isinstance(inputs, list) else [inputs]
        if not all(place and isinstance(place, str) for place in inputs):
            raise SettingsError(f"its footage is missing. Give {_EXAMPLE}.")
        if misplaced := own.keys() & {"output", *Execution.model_fields}:
            raise SettingsError(f"{min(misplaced)} is for all cameras. Put it above the first one.")
        config = shared.overridden(own, folder).overridden(options)
        settings = Settings(**config.settings)
        if settings.start or settings.clock == "none":
            raise SettingsError(
                "each file needs a time of its own, to be put in a day. With start or "
                'clock = "none", use `fgbg run`.'
            )
    except SettingsError as error:
        raise SettingsError(f"for the camera {name!r}, {error}") from None
    places = [located(place, folder) for place in inputs]
    return Camera(name, places, settings, EventSettings(**config.events))
