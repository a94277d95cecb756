"""The nightly job: bring the archive up to date, and write a page about what was new.

    python workflows/nightly/nightly.py cameras.toml PAGES_FOLDER

It prints only when something needs attention, so cron sends mail only then. The exit status is that
of `fgbg batch`. `crontab`, `fgbg.service` and `fgbg.timer` beside this file schedule it.
"""

import sys
from pathlib import Path

import click

import fgbg_dask


@click.command(help=__doc__)
@click.argument("cameras", type=click.Path(path_type=Path))
@click.argument("pages", type=click.Path(file_okay=False, path_type=Path))
def main(cameras: Path, pages: Path) -> None:
    try:
        outcome = fgbg_dask.run_batch(cameras)
        if outcome.exit_status:
            print(outcome)
        if any(day.is_news for camera in outcome.cameras for day in camera.days.values()):
            pages.mkdir(parents=True, exist_ok=True)
            page = pages / f"{outcome.started.astimezone():%Y-%m-%d_%H%M%S}.html"
            fgbg_dask.write_report(outcome.report, page)
    except fgbg_dask.FgbgError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    sys.exit(outcome.exit_status)


if __name__ == "__main__":
    main()
