"""`fgbg preview`."""

from pathlib import Path
from typing import Any

import click

from fgbg_dask.cli import review
from fgbg_dask.settings.config import Config
from fgbg_dask.settings.regions import Regions


@click.command()
@click.argument("footage", metavar="INPUT", is_eager=True)
@click.option(
    "--at", metavar="TIME", help="The frame at this date and time, or so many seconds in."
)
@review.zone_options
@click.option(
    "--ignore", metavar="REGION", multiple=True, help=Regions.model_fields["ignore"].description
)
@click.option("--grid/--no-grid", default=True, help="Without it, a frame to paint a mask over.")
@review.source_option
@review.output_option("FILE.png", "The picture to write.", "preview.png")
def command(
    footage: str,
    at: str | None,
    config: Config,
    ignore: tuple[str, ...],
    grid: bool,
    sources: tuple[str, ...],
    output: Path,
    overwrite: bool,
    **options: Any,
) -> None:
    """Save a frame with a grid of pixel coordinates, and the regions drawn on it.

    INPUT is a video, a folder of footage, a result store, or a camera's folder of day stores.
    """
    from fgbg_dask.analysis.preview import save_preview

    width, height = save_preview(
        footage,
        output,
        zones=review.event_settings(config, options).get("zones", ()),
        ignore=ignore or config.settings.get("ignore", ()),
        at=at,
        grid=grid,
        sources=sources,
        overwrite=overwrite,
    )
    click.echo(f"Wrote {output}. The frame is {width} pixels wide and {height} high.")
