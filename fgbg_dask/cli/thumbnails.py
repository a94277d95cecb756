"""`fgbg thumbnails`."""

from typing import Any

import click

from fgbg_dask.cli import review


@click.command()
@review.result_argument
@review.event_options
@click.option(
    "--width",
    type=click.IntRange(16),
    metavar="PIXELS",
    default=640,
    show_default=True,
    help="The most that a picture is wide.",
)
@review.source_option
@review.output_option("FOLDER", "Where to put the pictures.", "thumbnails")
def command(width: int, **options: Any) -> None:
    """Save a JPEG of each event at its peak, with the mask and the event's box drawn on it.

    RESULT is a result store, or a camera's folder of day stores.
    """
    from fgbg_dask.analysis.pictures import save_thumbnails

    review.save_events(save_thumbnails, "thumbnail", {"width": width}, **options)
