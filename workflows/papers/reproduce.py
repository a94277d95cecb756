"""Regenerate the table and the figures of both papers.

    python workflows/papers/reproduce.py -o papers [--background CLIP] [--footage CLIP]

A drawn scene stands in for a clip that is not given. Tables are printed, and saved as CSV.
"""

from pathlib import Path

import click
import curves
import fdr_against_fpr
import passes
import table_2
from scenes import drawn_foliage, drawn_street, read_grey

from fgbg_dask import FgbgError
from fgbg_dask.analysis.outputs import claim

FILES = {
    "table": ["table_2.csv"],
    "fdr": ["fdr_synthetic.png", "fdr_footage.png"],
    "curves": ["curves.csv", "curves.png", "variants.png"],
    "passes": ["passes.png"],
}
CLIP = click.Path(exists=True, path_type=Path)


def reproduce(
    part: str, output: Path, background: Path | None, footage: Path | None, frames: int
) -> None:
    paths = [output / name for name in FILES[part]]
    if part == "table":
        table = table_2.measure()
        table.to_csv(paths[0], index=False, float_format="%.3g")
        click.echo(table_2.describe(table))
    elif part == "curves":
        scene = curves.scene(read_grey(background, frames) if background else drawn_foliage(frames))
        table = curves.measure(scene)
        table.to_csv(paths[0], index=False, float_format="%.4g")
        curves.plot(table).savefig(paths[1])
        curves.picture(scene).savefig(paths[2])
        click.echo(curves.describe(table))
    else:
        traffic = read_grey(footage, frames) if footage else drawn_street(frames)
        if part == "fdr":
            fdr_against_fpr.synthetic().savefig(paths[0])
            fdr_against_fpr.real(traffic).savefig(paths[1])
        else:
            passes.picture(traffic).savefig(paths[0])
    click.echo(f"Wrote {', '.join(map(str, paths))}\n")


@click.command(help=__doc__)
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), default="papers")
@click.option("--background", type=CLIP, help="Restless footage with no objects, for the curves.")
@click.option("--footage", type=CLIP, help="Footage with moving objects, for the pictures.")
@click.option("--frames", type=click.IntRange(100), default=400, help="The most to use of a clip.")
@click.option("--only", type=click.Choice(list(FILES)), multiple=True, help="Make just this part.")
@click.option("--overwrite", is_flag=True, help="Replace files of the same name.")
def main(
    output: Path,
    background: Path | None,
    footage: Path | None,
    frames: int,
    only: tuple[str, ...],
    overwrite: bool,
) -> None:
    try:
        claim(
            [output / name for part in only or FILES for name in FILES[part]], overwrite=overwrite
        )
        output.mkdir(parents=True, exist_ok=True)
        for part in only or FILES:
            reproduce(part, output, background, footage, frames)
    except FgbgError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
