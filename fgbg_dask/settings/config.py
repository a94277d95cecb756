"""Settings files: the options of the commands, as TOML."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

from fgbg_dask.errors import SettingsError
from fgbg_dask.settings import Settings
from fgbg_dask.settings.base import Validated
from fgbg_dask.settings.events import EventSettings
from fgbg_dask.settings.execution import Execution
from fgbg_dask.settings.regions import parse_regions
from fgbg_dask.urls import is_remote

GROUPS: dict[str, type[Validated]] = {
    "settings": Settings,
    "execution": Execution,
    "events": EventSettings,
}


@dataclass(frozen=True)
class Config:
    """The values that were given for `Settings`, `Execution` and `EventSettings`."""

    settings: dict[str, Any] = field(default_factory=dict)
    execution: dict[str, Any] = field(default_factory=dict)
    events: dict[str, Any] = field(default_factory=dict)

    def overridden(self, values: Mapping[str, Any], folder: Path = Path()) -> "Config":
        """With these values too, each in its group, checked. Relative paths count from `folder`."""
        homes = {name: group for group, model in GROUPS.items() for name in model.model_fields}
        values = plain_names(values)
        groups = {group: dict(given) for group, given in vars(self).items()}
        if values.keys() & {"workers", "scheduler"}:  # Each takes the place of the other.
            groups["execution"] |= {"workers": None, "scheduler": None}
        for name, value in values.items():
            if name not in homes:
                close = get_close_matches(name, homes, n=1)
                hint = f" Did you mean {close[0]!r}?" if close else ""
                raise SettingsError(f"there is no setting named {name!r}.{hint}")
            if name in ("ignore", "zones"):
                value = parse_regions(value, folder)
            elif name == "empty_scene" and isinstance(value, str | PathLike):
                value = located(str(value), folder)
            groups[homes[name]][name] = value
        for group, model in GROUPS.items():
            if groups[group]:
                model(**groups[group])
        return Config(**groups)


def load_config(path: str | PathLike[str]) -> Config:
    """A settings file, checked. Paths in it count from its own folder."""
    if is_batch(table := read_toml(Path(path))):
        raise SettingsError(f"{path} is a batch file. Run it with `fgbg batch`.")
    try:
        return Config().overridden(table, Path(path).parent)
    except SettingsError as error:
        raise SettingsError(f"in {path}, {error}") from None


def is_batch(table: Mapping[str, Any]) -> bool:
    """Whether a TOML file lists cameras, and so is no settings file."""
    return "cameras" in map(str.lower, table)


def read_toml(path: Path) -> dict[str, Any]:
    """A TOML file, with an error that names it."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(
            f"{path} is not valid TOML: {error}. Text needs quotes, and a Windows path single ones."
        ) from None


def plain_names(table: Mapping[str, Any]) -> dict[str, Any]:
    """`table` with names as Python spells them, so that `mrf-passes` is `mrf_passes`."""
    plain = {name.strip().lower().replace("-", "_"): value for name, value in table.items()}
    if len(plain) < len(table):
        raise SettingsError(f"one of {', '.join(table)} is given twice, in two spellings.")
    return plain


def located(path: str, folder: Path) -> str:
    """A URL as it is, and a path as seen from `folder`."""
    return path if is_remote(path) else str(folder / Path(path).expanduser())
