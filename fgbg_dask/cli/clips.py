"""`fgbg clips`."""

from typing import Any

import click

from fgbg_dask.cli import review


@click.command()
@review.result_argument
@review.event_options
@click.option(
    "--pad",
    "pad_seconds",
    metavar="SECONDS",
    default=2.0,
    show_default=True,
    help="Footage to keep before and after each event.",
)
@click.option("--overlay", is_flag=True, help="Draw the masks on the clips.")
@review.source_option
@review.output_option("FOLDER", "Where to put the clips.", "clips")
def command(pad_seconds: float, overlay: bool, **options: Any) -> None:
    """Cut an MP4 file for each event, with sound if the footage has it.

    RESULT is a result store, or a camera's folder of day stores.
    """
    from fgbg_dask.analysis.clips import save_clips

    own = {"pad_seconds": pad_seconds, "overlay": overlay, "progress": True}
    review.save_events(save_clips, "clip", own, **options)
