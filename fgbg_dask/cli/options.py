"""Command-line options, made from the fields of the settings."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from fgbg_dask.settings.base import Validated
from fgbg_dask.settings.cameras import camera_config
from fgbg_dask.settings.config import Config, is_batch, load_config, read_toml

F = TypeVar("F", bound=Callable[..., Any])

METAVARS = {
    "empty_scene": "PICTURE",
    "empty_seconds": "START,END",
    "ignore": "REGION",
    "memory_limit": "SIZE",
    "model": "NAME",
    "fields": "NAME",
    "name_pattern": "PATTERN",
    "scheduler": "ADDRESS",
    "start": "TIME",
    "thermal_range": "LOW,HIGH",
    "tile": "HxW",
    "timezone": "ZONE",
    "zones": "REGION",
}


def _config(context: click.Context, _option: click.Parameter, path: str | None) -> Config:
    """A command that looks at one camera also takes that camera's part of a batch file."""
    if not path:
        return Config()
    subject = context.params.get("result") or context.params.get("footage")
    if subject and is_batch(read_toml(Path(path))):
        return camera_config(path, subject)
    return load_config(path)


config_option = click.option(
    "--config",
    metavar="FILE.toml",
    callback=_config,
    help="Read options from this file. Those on the command line win.",
)


def work_options(command: F) -> F:
    """The options of every command that brings stores up to date."""
    for flags, text in (
        (("-q", "--quiet"), "Show no progress."),
        (("--dry-run",), "Estimate the frames, time, disk and memory, and write nothing."),
        (("--overwrite",), "Discard stored results and start again."),
    ):
        command = click.option(*flags, is_flag=True, help=text)(command)
    return command


def store_options(command: F) -> F:
    """The arguments of a command that turns inputs into one store."""
    inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
    output = click.option(
        "-o", "--output", required=True, metavar="STORE", help="The store to write: a path or URL."
    )
    return inputs(output(config_option(work_options(command))))


def options_of(group: type[Validated]) -> Callable[[F], F]:
    """An option for each field of `group`. Their values are checked when the group is built."""

    def decorate(command: F) -> F:
        for name, field in reversed(group.model_fields.items()):
            command = _option(name, field)(command)
        return command

    return decorate


def typed(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in options.items() if value not in (None, ())}


def given(group: type[Validated], options: Mapping[str, Any]) -> dict[str, Any]:
    """The options of `group` that the user gave."""
    return {name: value for name, value in typed(options).items() if name in group.model_fields}


def _option(name: str, field: FieldInfo) -> Callable[[F], F]:
    flag, kind = f"--{name.replace('_', '-')}", _bare(field.annotation)
    text = field.description or ""
    if field.default not in (None, ()):
        default = ("no", "yes")[field.default] if kind is bool else field.default
        text += f"  [default: {default}]"
    if kind is bool:
        return click.option(f"{flag}/--no-{flag[2:]}", name, default=None, help=text)
    multiple = get_origin(kind) is tuple and ... in get_args(kind)
    metavar = {int: "N", float: "NUMBER"}.get(kind, "TEXT")
    if get_origin(kind) is Literal:
        metavar = "|".join(map(str, get_args(kind)))
    elif multiple:
        text += " May be repeated."
    return click.option(
        flag, name, metavar=METAVARS.get(name, metavar), help=text, multiple=multiple
    )


def _bare(kind: Any) -> Any:
    """A type without its `Annotated` and `| None`."""
    if get_origin(kind) in (Union, UnionType, Annotated):
        return _bare(next(part for part in get_args(kind) if part is not NoneType))
    return kind
