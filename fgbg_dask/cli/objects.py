"""`fgbg objects`."""

from pathlib import Path
from typing import Any

import click

from fgbg_dask.cli import review
from fgbg_dask.settings.config import Config
from fgbg_dask.settings.events import EventSettings


@click.command()
@review.result_argument
@review.object_options
@review.output_option("FILE.csv", "Write here rather than to standard output.")
def command(
    result: str,
    start: str | None,
    end: str | None,
    config: Config,
    output: Path | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """List a box for each connected patch of foreground in each frame, as CSV.

    RESULT is a result store, or a camera's folder of day stores.
    """
    settings = EventSettings(**review.event_settings(config, options))
    from fgbg_dask.analysis.objects import object_tables
    from fgbg_dask.analysis.outputs import claim, to_csv
    from fgbg_dask.analysis.results import as_result, file_sizes
    from fgbg_dask.analysis.unanalysed import find_unanalysed
    from fgbg_dask.store.archive import time_span

    opened = as_result(result, start, end)
    claim([output] if output else [], overwrite=overwrite, footage=file_sizes(opened))
    tables = object_tables(opened, time_span(opened, start, end), settings)
    review.emit((to_csv(table, header=n == 0) for n, table in enumerate(tables)), output)
    review.finish(find_unanalysed(opened, start=start, end=end))
