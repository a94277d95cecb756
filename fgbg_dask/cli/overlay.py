"""`fgbg overlay`."""

from pathlib import Path
from typing import Any

import click

from fgbg_dask.cli import review


@click.command()
@review.result_argument
@review.source_option
@review.output_option("FILE.mp4", "The video to write.", "overlay.mp4")
def command(result: str, start: str | None, end: str | None, output: Path, **options: Any) -> None:
    """Draw the masks on the video. Gaps in the footage are cut out.

    RESULT is a result store, or a camera's folder of day stores.
    """
    from fgbg_dask.analysis.clips import save_overlay
    from fgbg_dask.analysis.results import as_result
    from fgbg_dask.analysis.unanalysed import find_unanalysed

    opened = as_result(result, start, end)
    save_overlay(opened, output, start=start, end=end, progress=True, **options)
    click.echo(f"Wrote {output}.")
    review.finish(find_unanalysed(opened, start=start, end=end))
