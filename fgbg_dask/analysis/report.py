"""One self-contained HTML page about a store, a camera's days or a batch."""

from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from io import BytesIO
from os import fspath
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from fgbg_dask.analysis import activity, plots, results
from fgbg_dask.analysis.events import find_events
from fgbg_dask.analysis.footage import Footage
from fgbg_dask.analysis.outputs import PathName, check_suffix, claim, whole_file
from fgbg_dask.analysis.pictures import thumbnails
from fgbg_dask.analysis.subjects import find_subjects
from fgbg_dask.analysis.unanalysed import GAP, NOT_READ, UNANALYSED_COLUMNS, find_unanalysed
from fgbg_dask.errors import FgbgError
from fgbg_dask.schema import Status
from fgbg_dask.settings.events import EventSettings
from fgbg_dask.store.archive import Moment, time_span

MOST_THUMBNAILS = 10_000
_HEAT_MAP_CHUNKS = 500
_PERIODS = ["200ms", "1s", "5s", "15s", "1min", "5min", "15min", "1h", "6h", "1D", "30D"]
_PLOT_LEFT, _PLOT_RIGHT = 0.065, 0.97


def write_report(
    results_url: PathName,
    path: PathName,
    *,
    start: Moment = None,
    end: Moment = None,
    sources: Sequence[PathName] = (),
    overwrite: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Write the page, and give the rows of `find_unanalysed` for all its cameras.

    `results_url` is a store, a camera's folder, an archive of cameras, or a batch's JSON report.
    `settings` are those of `EventSettings`.
    """
    EventSettings(**settings)
    check_suffix(Path(path), ".html", ".htm")
    claim([Path(path)], overwrite=overwrite)
    subjects = find_subjects(fspath(results_url), start, end)
    sections, tables = [], []
    for subject in subjects:
        section = {"name": subject.name, "faults": subject.faults}
        try:
            if subject.url:
                result = results.as_result(subject.url, subject.start, subject.end)
                own = subject.settings | settings
                section |= _section(result, subject.start, subject.end, sources, own)
                section["name"] = result.attrs.get("camera", subject.name)
                tables.append(section["unanalysed"])
        except FgbgError as error:  # one dead camera must not cost the others their report
            if len(subjects) == 1:
                raise
            subject.faults.append(str(error))
        sections.append(section)
        faults = pd.DataFrame({"reason": subject.faults}, dtype="str")
        tables.append(faults.assign(status=NOT_READ, source=subject.name))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["span"] = _span
    template = environment.from_string(
        files(__package__).joinpath("report.html").read_text("utf-8")
    )
    with whole_file(Path(path)) as partial:
        page = template.stream(sections=sections, plot=(_PLOT_LEFT, _PLOT_RIGHT), gap=GAP)
        page.dump(str(partial), "utf-8")
    return pd.concat(tables, ignore_index=True).reindex(columns=UNANALYSED_COLUMNS)


def _section(
    result: xr.Dataset,
    start: Moment,
    end: Moment,
    sources: Sequence[PathName],
    settings: dict[str, Any],
) -> dict[str, Any]:
    chosen = EventSettings(**settings)
    events = find_events(result, start=start, end=end, **settings)
    unanalysed = find_unanalysed(result, start=start, end=end)
    part = result.isel(time=time_span(result, start, end))
    ends = part["time"].values[[0, -1]]
    finest = max(np.ptp(ends) / results.SECOND / 720, np.median(part["duration"].values))
    period = next((p for p in _PERIODS if pd.Timedelta(p).total_seconds() > finest), _PERIODS[-1])
    totals = activity.totals(part, period, chosen.zones).compute()
    timeline, limits = _timeline(result, totals, events, unanalysed)
    heat_map, sampled = _heat_map(part, chosen)
    cards, problems = _cards(Footage(result, sources), events)
    first, last = _when(result, (ends - result["time"].values[0]) / results.SECOND)
    gaps = unanalysed["status"] == GAP
    return {
        "first": first,
        "last": last,
        "timezone": result.attrs["timezone"] if results.has_clock(result) else None,
        "settings": chosen,
        "analysed_seconds": float(totals["analysed_seconds"].sum()),
        "unanalysed_seconds": float(totals["unanalysed_seconds"].sum()),
        "gap_seconds": unanalysed["duration_seconds"][gaps].sum(),
        "unanalysed": unanalysed.assign(when=_when(result, unanalysed["start_seconds"])),
        "timeline": timeline,
        "limits": limits,
        "heat_map": heat_map,
        "sampled": sampled,
        "events": cards,
        "problems": problems,
    }


def _timeline(
    result: xr.Dataset, totals: xr.Dataset, events: pd.DataFrame, unanalysed: pd.DataFrame
) -> tuple[str, list[float]]:
    """Activity, with events, gaps and damage marked. And its ends, in the result's seconds."""
    height = 2.9 + 0.22 * -(-totals.sizes["zone"] // plots.LEGEND_COLUMNS)
    figure = Figure(figsize=(12, height))
    figure.subplots_adjust(_PLOT_LEFT, 0.58 / height, _PLOT_RIGHT, 2.72 / height, hspace=0.08)
    ax, strip = figure.subplots(2, sharex=True, height_ratios=[9, 1])
    shares = activity.ratio(totals, "foreground")
    plots.plot_activity(shares, ax).set(xlabel="")
    plots.time_axis(strip, totals)
    strip.set_yticks([0.5], ["events"])
    strip.spines["left"].set_visible(False)
    origin = result["time"].values[0]

    def mark(on: Any, rows: pd.DataFrame, colour: str) -> Any:
        seconds = rows[["start_seconds", "end_seconds"]].ffill(axis="columns").dropna().to_numpy()
        edges = plots.time_positions(origin + (seconds * 1e6).astype("timedelta64[us]"))
        # The edge line keeps a stretch visible however short it is.
        style = {"color": colour, "linewidth": 0.7, "transform": on.get_xaxis_transform()}
        return on.broken_barh([(a, b - a) for a, b in edges], (0, 1), zorder=0, **style)

    mark(strip, events, "#27313d").set_alpha(0.25 if len(events) > 1000 else 0.8)
    gaps = unanalysed["status"] == GAP
    marks = [mark(ax, unanalysed[gaps], plots.MISSING), mark(ax, unanalysed[~gaps], "#f2a7a2")]
    figure.legend(
        marks, [GAP, "not analysed"], loc="lower right", ncols=2, borderaxespad=0, frameon=False
    )
    ends = np.array([totals["time"].values[0], totals["end"].values[-1]])
    strip.set(xlim=plots.time_positions(ends), ylim=(0, 1))
    return _figure_url(figure, "png"), ((ends - origin) / results.SECOND).tolist()


def _heat_map(result: xr.Dataset, chosen: EventSettings) -> tuple[str, int]:
    """The picture, and the n for which it shows every nth chunk of the masks."""
    chunks = results.mask_chunks(result)
    busy = np.logical_or.reduceat(result["foreground_fraction"].values > 0, chunks[:-1])
    every = max(-(-int(busy.sum()) // _HEAT_MAP_CHUNKS), 1)
    taken = np.repeat(np.arange(len(busy)) % every == 0, np.diff(chunks))
    sample = result.assign(status=result["status"].where(taken, Status.PENDING))
    height, width = results.source_shape(result)
    figure = Figure(figsize=(7, 5.6 * min(height / width, 1.2) + 0.5), layout="constrained")
    plots.plot_heat_map(activity.heat_map(sample), result, chosen.zones, figure.subplots())
    return _figure_url(figure, "webp"), every


def _cards(footage: Footage, events: pd.DataFrame) -> tuple[list[dict[str, Any]], list[str]]:
    """What the page shows of each event, and why some are not pictured from their source."""
    pictured = events.nlargest(MOST_THUMBNAILS, "peak_area")
    pictures, problems = [""] * len(events), set()
    for row, image, problem in thumbnails(footage, pictured, 480 if len(events) <= 500 else 224):
        image.save(data := BytesIO(), "webp", quality=65, method=2)
        pictures[pictured.index[row]] = _data_url(data, "webp")
        problems.add(problem)
    cards = events[
        ["event", "zone", "source", "start_seconds", "duration_seconds", "peak_area"]
    ].assign(
        when=_when(footage.result, events["start_seconds"]),
        into_file=[_clock(seconds) for seconds in events["source_start_seconds"]],
        lasts=[_span(seconds) for seconds in events["duration_seconds"]],
        lighting_change=events["lighting_change"],
        picture=pictures,
    )
    return cards.to_dict("records"), sorted(filter(None, problems))


def _when(result: xr.Dataset, seconds: Any) -> list[str]:
    """Seconds from the start of the result, on the camera's clock where that is known."""
    if not results.has_clock(result):
        return ["unknown" if np.isnan(second) else _clock(second) for second in seconds]
    times = result["time"].values[0] + pd.to_timedelta(np.asarray(seconds), "s")
    return list(results.local_times(result, times).strftime("%Y-%m-%d %H:%M:%S").fillna("unknown"))


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


def _span(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return "unknown" if np.isnan(seconds) else f"{seconds:.3g} s"


def _figure_url(figure: Figure, kind: str) -> str:
    figure.savefig(data := BytesIO(), format=kind, dpi=160)
    return _data_url(data, kind)


def _data_url(data: BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(data.getvalue()).decode()}"
