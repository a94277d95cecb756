"""`fgbg ingest`."""

from typing import Any

import click

from fgbg_dask.cli.options import options_of, store_options, typed
from fgbg_dask.settings import Reading
from fgbg_dask.settings.execution import Execution


@click.command()
@store_options
@options_of(Reading)
@options_of(Execution)
def command(inputs: tuple[str, ...], output: str, quiet: bool, **options: Any) -> None:
    """Decode footage into a store of frames, for repeated runs.

    INPUT is a video, a folder of one camera's videos, or a folder of images. The store takes 1.5
    bytes a pixel, and `fgbg run` works without one.
    The same command again does only what is missing: it resumes, and adds new files.
    """
    from fgbg_dask.batch.api import ingest

    outcome = ingest(inputs, output, progress=not quiet, **typed(options))
    click.echo(outcome)
    raise SystemExit(outcome.exit_status)
