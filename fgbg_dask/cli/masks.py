"""`fgbg masks`."""

from pathlib import Path
from typing import Any

import click

from fgbg_dask.batch.progress import counted
from fgbg_dask.cli import review


@click.command()
@review.result_argument
@click.option(
    "--first-number",
    type=click.IntRange(0),
    metavar="N",
    default=1,
    show_default=True,
    help="The number of the store's first frame. CDnet counts from 1, and SBI from 0.",
)
@review.output_option("FOLDER", "Where to put the files.", "masks")
def command(result: str, start: str | None, end: str | None, output: Path, **options: Any) -> None:
    """Save the masks as bin000001.png and so on, with foreground 255 and background 0.

    RESULT is a result store, or a camera's folder of day stores. A frame that was not analysed
    gets no file.
    """
    from fgbg_dask.analysis.pictures import save_masks
    from fgbg_dask.analysis.results import as_result
    from fgbg_dask.analysis.unanalysed import find_unanalysed

    opened = as_result(result, start, end)
    written = save_masks(opened, output, start=start, end=end, **options)
    click.echo(f"Wrote {counted(written, 'mask')} to {output}.")
    review.finish(find_unanalysed(opened, start=start, end=end))
