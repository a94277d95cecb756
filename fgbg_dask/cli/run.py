"""`fgbg run`."""

from typing import Any

import click

from fgbg_dask.cli.options import options_of, store_options, typed
from fgbg_dask.settings import Settings
from fgbg_dask.settings.execution import Execution


@click.command()
@store_options
@options_of(Settings)
@options_of(Execution)
def command(inputs: tuple[str, ...], output: str, quiet: bool, **options: Any) -> None:
    """Find what moves in footage, and store the masks.

    INPUT is a video, a folder of one camera's videos, a folder of images, or an ingested store.
    The same command again does only what is missing: it resumes, and adds new files.
    """
    from fgbg_dask.batch.api import run

    outcome = run(inputs, output, progress=not quiet, **typed(options))
    click.echo(outcome)
    raise SystemExit(outcome.exit_status)
