"""`fgbg info`."""

import json
from collections.abc import Iterator
from typing import Any

import click

from fgbg_dask.batch.progress import clock_time, counted

MOST_LISTED = 20


@click.command()
@click.argument("store")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every gap and problem.")
def command(store: str, as_json: bool) -> None:
    """Show a store's coverage, gaps and damage. For an archive, show a line for each store."""
    from fgbg_dask.store.coverage import describe, stores_below
    from fgbg_dask.store.location import Location

    days = (describe(day.url) for day in stores_below(Location(store)))
    described: Any = list(days) or describe(store)
    if as_json:
        click.echo(json.dumps(described, indent=1))
    elif isinstance(described, list):
        for day in described:
            click.echo(f"{day['store']}: {_footage(day)}; {_frames(day)}")
    else:
        click.echo("\n".join(_lines(described)))


def _footage(store: dict[str, Any]) -> str:
    gaps = sum(gap["seconds"] for gap in store["gaps"])
    missing = f"{counted(len(store['gaps']), 'gap')} of {clock_time(gaps)}" if gaps else "no gaps"
    return f"{clock_time(store['footage_seconds'])} of footage, {missing}"


def _frames(store: dict[str, Any]) -> str:
    words = {"analysed": "analysed" if store["kind"] == "result" else "stored"}
    counts = ((words.get(status, status), count) for status, count in store["frames"].items())
    return ", ".join(f"{count:,} {word.replace('_', ' ')}" for word, count in counts if count)


def _span(span: dict[str, Any]) -> str:
    start, end = (
        time.replace("T", " ") if isinstance(time, str) else f"{time:.2f} s"
        for time in (span["start"], span["end"])
    )
    return f"{start} to {end}"


def _lines(store: dict[str, Any]) -> Iterator[str]:
    from fgbg_dask.settings import Settings

    defaults = Settings().model_dump(mode="json")
    own = [f"{k}={str(v)[:60]}" for k, v in store["settings"].items() if v != defaults.get(k)]
    clocks = ", ".join(f"{clock} ({count:,})" for clock, count in store["clocks"].items())
    state = "complete" if store["complete"] else "not finished: run the same command again"
    yield f"{store['store']}: {store['kind']}, {store['width']}x{store['height']}, {state}"
    yield f"time      {_span(store)}"
    yield f"coverage  {_footage(store)}"
    yield f"frames    {_frames(store)}"
    yield f"files     {store['files']:,}, timed by: {clocks}"
    yield f"settings  {', '.join(own) or 'the defaults'}"
    sections = {
        "gaps": [f"{_span(gap)} ({clock_time(gap['seconds'])})" for gap in store["gaps"]],
        "not analysed": [
            f"{_span(run)}: frames {run['start_frame']} to {run['end_frame']}, "
            f"{run['status'].replace('_', ' ')}, in {run['file']}"
            for run in store["not_analysed"]
        ],
        "problems": [f"{name}: {reason}" for name, reason in store["problems"].items()],
    }
    for title, lines in sections.items():
        if lines:
            yield title
            yield from (f"  {line}" for line in lines[:MOST_LISTED])
        if len(lines) > MOST_LISTED:
            yield f"  ... and {len(lines) - MOST_LISTED:,} more: see --json"
