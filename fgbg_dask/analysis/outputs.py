"""Write files without losing any, and tables whose text stays text."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import numpy as np
import pandas as pd
from PIL import Image, PngImagePlugin

from fgbg_dask.errors import FgbgError, SettingsError
from fgbg_dask.video.sources import OUTPUT_MARK

PathName = str | PathLike[str]


def claim(
    paths: Iterable[Path], *, overwrite: bool, footage: Iterable[tuple[str, int]] = ()
) -> None:
    """Refuse, before any work, paths that exist or have the name and size of `footage`."""
    inputs = {(Path(name).name, size) for name, size in footage}
    for path in filter(Path.exists, paths):
        if not path.is_file():
            raise FgbgError(f"{path} is a folder or a device. Give the name of a file to write.")
        if (path.resolve().name, path.stat().st_size) in inputs:
            raise FgbgError(f"{path} is footage, which is never overwritten. Write elsewhere.")
        if not overwrite:
            raise FgbgError(f"{path} already exists. Write elsewhere, or pass --overwrite.")


def check_suffix(path: Path, *suffixes: str) -> None:
    """Refuse a name whose ending is not that of a format that can be written."""
    if path.suffix.lower() not in suffixes:
        raise SettingsError(f"the name {path} must end in {' or '.join(suffixes)}.")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A name to write under, which becomes `path` only once the file is complete."""
    if path.parent.is_file():
        raise FgbgError(f"{path.parent} is a file. Give the name of a folder to write in.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save_marked(image: Image.Image, file: Path | BinaryIO, **options: Any) -> None:
    """Save a PNG or JPEG that a later run will not take for footage."""
    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", OUTPUT_MARK)
    image.save(file, pnginfo=text, comment=OUTPUT_MARK, **options)


def event_paths(events: pd.DataFrame, folder: PathName, suffix: str) -> list[Path]:
    """A file name for each event: its number, its time and its zone."""
    paths = []
    for event in events.itertuples():
        if pd.isna(event.start_time):
            minutes, seconds = divmod(int(event.start_seconds), 60)
            when = f"{minutes // 60:02}h{minutes % 60:02}m{seconds:02}s"
        else:
            when = f"{event.start_time:%Y-%m-%d_%H%M%S}"
        zone = re.sub(r"\W+", "-", event.zone).strip("-")[:40]
        paths.append(Path(folder, f"{event.event:04}_{when}_{zone}{suffix}"))
    return paths


def to_csv(table: pd.DataFrame, *, header: bool = True) -> str:
    """CSV in which a spreadsheet finds no formula: such text gets an apostrophe in front."""
    texts = {
        name: column.str.replace(r"^(?=[\t\r\n]|\s*[-=+@])", "'", regex=True)
        for name, column in table.select_dtypes("string").items()
    }
    # With CR LF between rows, the csv module also quotes a cell that holds either.
    return _iso_times(table.assign(**texts)).to_csv(
        index=False, header=header, lineterminator="\r\n"
    )


def to_records(table: pd.DataFrame) -> list[dict[str, object]]:
    """The rows as plain JSON values, with null for what is not known."""
    records: list[dict[str, object]] = json.loads(_iso_times(table).to_json(orient="records"))
    return records


def _iso_times(table: pd.DataFrame) -> pd.DataFrame:
    times = {}
    for name, column in table.select_dtypes("datetimetz").items():
        codes, moments = pd.factorize(column.dt.tz_convert("UTC").dt.round("ms"))
        texts = [t.isoformat(timespec="milliseconds") for t in moments.tz_convert(column.dt.tz)]
        times[name] = np.array([*texts, None], object)[codes]
    return table.assign(**times)
