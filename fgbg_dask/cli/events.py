"""`fgbg events`."""

import json
from pathlib import Path
from typing import Any

import click

from fgbg_dask.cli import review
from fgbg_dask.settings.config import Config


@click.command()
@review.result_argument
@review.event_options
@click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "json"], case_sensitive=False),
    help="JSON also lists what was not analysed.  [default: csv, or json for a .json file]",
)
@review.output_option("FILE", "Write here rather than to standard output.")
def command(
    result: str,
    start: str | None,
    end: str | None,
    config: Config,
    form: str | None,
    output: Path | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """List the times at which something moved, one row per event.

    RESULT is a result store, or a camera's folder of day stores. Gaps and footage that was not
    analysed are listed on standard error.
    """
    settings = review.event_settings(config, options)
    from fgbg_dask.analysis.events import find_events
    from fgbg_dask.analysis.outputs import claim, to_csv, to_records
    from fgbg_dask.analysis.results import as_result, file_sizes
    from fgbg_dask.analysis.unanalysed import find_unanalysed

    opened = as_result(result, start, end)
    claim([output] if output else [], overwrite=overwrite, footage=file_sizes(opened))
    events = find_events(opened, start=start, end=end, **settings)
    unanalysed = find_unanalysed(opened, start=start, end=end)
    if form == "json" or (form is None and output and output.suffix.lower() == ".json"):
        tables = {"events": to_records(events), "unanalysed": to_records(unanalysed)}
        review.emit([json.dumps(tables, indent=2, ensure_ascii=False), "\n"], output)
    else:
        review.emit([to_csv(events)], output)
    review.finish(unanalysed)
