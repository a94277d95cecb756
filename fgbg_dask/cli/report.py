"""`fgbg report`."""

from pathlib import Path
from typing import Any

import click

from fgbg_dask.cli import review
from fgbg_dask.settings.config import Config


@click.command()
@review.result_argument
@review.event_options
@review.source_option
@review.output_option("FILE.html", "The page to write.", "report.html")
def command(result: str, config: Config, output: Path, **options: Any) -> None:
    """Write one HTML page with a timeline, a heat map and the events.

    RESULT is a result store, a camera's folder of day stores, an archive of cameras, or the JSON
    report of a `fgbg batch` run, which stands for the days that the run changed.
    """
    settings = review.event_settings(config, options)
    from fgbg_dask.analysis.report import write_report

    shared = {name: options[name] for name in ("start", "end", "sources", "overwrite")}
    unanalysed = write_report(result, output, **shared, **settings)
    click.echo(f"Wrote {output}.")
    review.finish(unanalysed)
