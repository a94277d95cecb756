"""`fgbg demo`."""

from pathlib import Path
from shlex import quote

import click


@click.command()
@click.option(
    "-o",
    "--output",
    metavar="FOLDER",
    type=click.Path(path_type=Path),
    default="fgbg-demo",
    show_default=True,
    help="Where to put the video, the result and the picture.",
)
def command(output: Path) -> None:
    """Make a small video of a street, run it, and picture frames beside their masks."""
    from fgbg_dask.analysis.demo import prepare, save_picture
    from fgbg_dask.batch.api import run

    files = prepare(output)
    click.echo(f"Wrote {files.video}. Running it; the first run also compiles the kernels.")
    outcome = run([files.video], files.store, overwrite=True, progress=True)
    click.echo(outcome)
    save_picture(files)
    store, page = quote(str(files.store)), quote(str(output / "report.html"))
    click.echo(
        f"Wrote {files.picture}. Next, try:\n"
        f"  fgbg events {store} --region near-lane=300,305,40,50\n"
        f"  fgbg report {store} -o {page}"
    )
    raise SystemExit(outcome.exit_status)
