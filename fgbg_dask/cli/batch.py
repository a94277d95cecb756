"""`fgbg batch`."""

import json
from typing import Any

import click

from fgbg_dask.cli.options import options_of, typed, work_options
from fgbg_dask.settings.execution import Execution


def _day_option(flag: str, name: str, text: str) -> Any:
    return click.option(
        flag,
        name,
        type=click.DateTime(["%Y-%m-%d"]),
        metavar="YYYY-MM-DD",
        callback=lambda context, option, time: time and time.date(),
        help=text,
    )


@click.command()
@click.argument("file", metavar="CAMERAS.toml")
@click.option("-o", "--output", metavar="FOLDER", help="The archive, in place of the file's.")
@click.option("--camera", "cameras", multiple=True, metavar="NAME", help="Only these cameras.")
@_day_option("--from", "first_day", "Only this day and later ones.")
@_day_option("--to", "last_day", "Only this day and earlier ones.")
@click.option("--json", "as_json", is_flag=True, help="Print the run report, not the summary.")
@work_options
@options_of(Execution)
def command(file: str, as_json: bool, quiet: bool, **options: Any) -> None:
    """Bring an archive up to date: one store for each camera and day, and a run report.

    \b
    output = "archive"
    timezone = "Europe/Berlin"
    [cameras.gate]
    inputs = "/recorder/gate"
    ignore = ["0,0,300,40"]
    """
    from fgbg_dask.batch.nightly import run_batch

    outcome = run_batch(file, progress=not quiet, **typed(options))
    click.echo(json.dumps(outcome.as_dict(), indent=1) if as_json else outcome)
    raise SystemExit(outcome.exit_status)
