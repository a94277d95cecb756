"""Compare each camera's last seven days with the seven before, and plot its longer history.

    python workflows/weekly_statistics.py ARCHIVE -o statistics [--until 2026-03-08] [--weeks 8]

ARCHIVE is the output of `fgbg batch`. Only the per-minute summaries are read, so this takes
seconds and can follow the nightly job. It writes CAMERA.png and CAMERA.csv (a row a day), and
prints the comparison.
"""

from datetime import date, datetime, timedelta
from pathlib import Path

import click
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

import fgbg_dask
from fgbg_dask.analysis.outputs import claim
from fgbg_dask.store.archive import cameras, day_stores


def daily_table(summary: xr.Dataset, first: date, last: date) -> pd.DataFrame:
    """Hours analysed and hours with motion on each local day. A day without footage has zeros."""
    days = summary.fgbg.totals("1D").sel(zone="all").swap_dims(time="local_time")
    hours = {"analysed_hours": days["analysed_seconds"], "active_hours": days["active_seconds"]}
    table = pd.DataFrame({name: seconds.to_series() / 3600 for name, seconds in hours.items()})
    return table.reindex(pd.date_range(first, last, name="day"), fill_value=0)


def describe(week: pd.DataFrame) -> str:
    """Activity as a share of what was analysed, so that an outage does not look like calm."""
    analysed, active = week.sum()
    length = f"{analysed:.1f} h" if analysed >= 1 else f"{analysed * 60:.1f} min"
    return f"{active / analysed:.1%} of {length}" if analysed else "nothing analysed"


def plot(summary: xr.Dataset, camera: str) -> Figure:
    figure = Figure(figsize=(11, 9), layout="constrained")
    figure.suptitle(camera, parse_math=False)
    hourly, profile, coverage = figure.subplots(3, height_ratios=[3, 3, 2])
    summary.fgbg.plot_activity("1h", ax=hourly)
    summary.fgbg.plot_weekly_profile(ax=profile)
    summary.fgbg.plot_coverage("1D", ax=coverage)
    return figure


@click.command(help=__doc__)
@click.argument("archive")
@click.option("-o", "--output", type=click.Path(path_type=Path), default="statistics")
@click.option("--until", type=click.DateTime(["%Y-%m-%d"]), help="Default: the last day stored.")
@click.option("--weeks", type=click.IntRange(2, 1000), default=8, help="Of history to plot.")
@click.option("--overwrite", is_flag=True, help="Replace files of the same name.")
def main(archive: str, output: Path, until: datetime | None, weeks: int, overwrite: bool) -> None:
    if not (names := cameras(archive)):
        raise click.ClickException(f"{archive} holds no camera's folder of day stores.")
    newest = max(Path(day_stores(f"{archive}/{camera}")[-1]).stem for camera in names)
    last = until.date() if until else date.fromisoformat(newest)
    first = last - timedelta(days=7 * weeks - 1)
    failed = False
    for camera in names:
        picture, sheet = output / f"{camera}.png", output / f"{camera}.csv"
        try:
            claim([picture, sheet], overwrite=overwrite)
            summary = fgbg_dask.open_summary(f"{archive}/{camera}", first, last)
        except fgbg_dask.FgbgError as error:
            click.echo(f"{camera}: {error}", err=True)
            failed = True
            continue
        output.mkdir(parents=True, exist_ok=True)
        days = daily_table(summary, first, last)
        days.to_csv(sheet, float_format="%.4f")
        plot(summary, camera).savefig(picture)
        now, before = describe(days[-7:]), describe(days[-14:-7])
        click.echo(f"{camera}: motion in the week to {last}: {now}; the week before: {before}")
    raise SystemExit(int(failed))


if __name__ == "__main__":
    main()
