"""What the commands that read a result have in common."""

import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fgbg_dask.batch.progress import counted
from fgbg_dask.cli.options import F, config_option, given
from fgbg_dask.errors import InputError
from fgbg_dask.settings.config import Config
from fgbg_dask.settings.events import EventSettings

if TYPE_CHECKING:
    import pandas as pd

_MOST_LINES = 20


def _together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _setting_option(name: str, metavar: str) -> Callable[[Any], Any]:
    field = EventSettings.model_fields[name]
    text = f"{field.description}  [default: {field.default}]"
    return click.option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)


def output_option(metavar: str, text: str, default: str | None = None) -> Callable[[Any], Any]:
    """`-o` and `--overwrite`."""
    return _together(
        click.option(
            "-o",
            "--output",
            metavar=metavar,
            type=click.Path(path_type=Path),
            default=default,
            show_default=True,
            help=text,
        ),
        click.option("--overwrite", is_flag=True, help="Replace files of the same name."),
    )


result_argument: Any = _together(
    click.argument("result", is_eager=True),  # --config looks at it.
    click.option(
        "--from",
        "start",
        metavar="TIME",
        help="Begin at this date or time on the camera's clock, or so many seconds in.",
    ),
    click.option("--to", "end", metavar="TIME", help="End here. A date includes its whole day."),
)
zone_options: Any = _together(
    config_option,
    click.option(
        "--region",
        "--zone",
        "zones",
        metavar="REGION",
        multiple=True,
        help=f"{EventSettings.model_fields['zones'].description} May be repeated, and may be the "
        "name of a zone in the settings file.",
    ),
)
object_options: Any = _together(zone_options, _setting_option("min_area", "AREA"))
event_options: Any = _together(
    object_options,
    _setting_option("min_duration", "SECONDS"),
    _setting_option("merge_gap", "SECONDS"),
)
source_option = click.option(
    "--source",
    "sources",
    metavar="PATH",
    multiple=True,
    help="A file or folder to which the footage has moved. May be repeated.",
)


def event_settings(config: Config, options: Mapping[str, Any]) -> dict[str, Any]:
    """The checked event settings of the file and the command line."""
    values = config.events | given(EventSettings, options)
    named = {zone.name: zone for zone in config.events.get("zones", ())}
    if options["zones"]:
        values["zones"] = [named.get(zone, zone) for zone in options["zones"]]
    settings = EventSettings(**values)
    return {name: getattr(settings, name) for name in values}


def emit(texts: Iterable[str], output: Path | None) -> None:
    """Write a table to a file or to standard output, as UTF-8."""
    from fgbg_dask.analysis.outputs import whole_file

    data = (text.encode(errors="backslashreplace") for text in texts)
    if output is None or str(output) == "-":
        sys.stdout.buffer.writelines(data)
        sys.stdout.buffer.flush()
        return
    with whole_file(output) as partial, partial.open("wb") as file:
        file.writelines(data)


def save_events(
    save: Callable[..., list[Path]], noun: str, own: Mapping[str, Any], **options: Any
) -> None:
    """Find the events and `save` a file for each, passing over those whose footage is gone."""
    from fgbg_dask.analysis.events import find_events
    from fgbg_dask.analysis.results import as_result
    from fgbg_dask.analysis.unanalysed import find_unanalysed

    span = {"start": options["start"], "end": options["end"]}
    result = as_result(options["result"], **span)
    events = find_events(result, **span, **event_settings(options["config"], options))
    missing: list[str] = []
    shared = {name: options[name] for name in ("sources", "overwrite")}
    paths = save(result, events, options["output"], on_missing=missing.append, **shared, **own)
    if missing and not paths:
        raise InputError(missing[0])
    click.echo(
        f"Wrote {counted(len(paths), noun)} to {options['output']}." if paths else "No events."
    )
    finish(find_unanalysed(result, **span), missing)


def finish(unanalysed: "pd.DataFrame", missing: Iterable[str] = ()) -> None:
    """Say what could not be looked at, and exit with status 3 if that includes any footage."""
    import pandas as pd

    from fgbg_dask.analysis.unanalysed import GAP, is_incomplete

    lines = []
    gaps_last = unanalysed.sort_values("status", key=lambda status: status == GAP, kind="stable")
    for row in gaps_last.head(_MOST_LINES).itertuples():
        when = "" if pd.isna(row.start_seconds) else f" at {row.start_seconds:.1f} s"
        if pd.notna(row.start_time):
            when = f" at {row.start_time:%Y-%m-%d %H:%M:%S}"
        # A file that cannot be opened stands as one frame, which says nothing of its length.
        known = pd.notna(row.duration_seconds) and row.duration_seconds >= 0.05
        length = f" for {row.duration_seconds:.1f} s" if known else ""
        lines.append(": ".join(filter(None, [row.status + when + length, row.source, row.reason])))
    _list("Not analysed, so not known to be quiet:", lines, len(unanalysed))
    problems = list(dict.fromkeys(missing))
    _list("Events left out:", problems[:_MOST_LINES], len(problems))
    if problems or is_incomplete(unanalysed):
        raise SystemExit(3)


def _list(title: str, lines: list[str], total: int) -> None:
    if total > len(lines):
        lines = [*lines, f"and {total - len(lines):,} more"]
    if lines:
        click.echo("\n  ".join([title, *lines]), err=True)
