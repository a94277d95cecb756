"""Small result stores whose masks the tests choose, and the command to try on them."""

import numpy as np
from click.testing import CliRunner

from fgbg_dask.cli import fgbg
from fgbg_dask.store.generate import generate_store

SHAPE = (24, 32)


def command(*arguments):
    return CliRunner().invoke(fgbg, list(map(str, arguments)), catch_exceptions=False)


def clock(start, count, seconds=0.1):
    steps = (np.arange(count) * seconds * 1e9).round().astype("timedelta64[ns]")
    return steps if start is None else np.datetime64(start, "ns") + steps


def masks(count, *patches):
    """Masks with (first frame, last frame, x, y, width, height) patches."""
    mask = np.zeros((count, *SHAPE), bool)
    for first, last, x, y, width, height in patches:
        mask[first : last + 1, y : y + height, x : x + width] = True
    return mask


def store(path, count, *patches, start="2026-03-02T10:00", time=None, **columns):
    time = clock(start, count) if time is None else time
    generate_store(path, time, mask=masks(count, *patches), **columns)
    return str(path)


def two_days(folder, **columns):
    """30 s on each side of midnight in Paris, with one object from 23:59:58 to 00:00:03."""
    options = {"timezone": "Europe/Paris", "camera": folder.name} | columns
    patch = (2, 2, 4, 4)
    for day, start, frames in (("02", "22:59:30", (280, 299)), ("03", "23:00:00", (0, 29))):
        path, start = folder / f"2026-03-{day}.zarr", f"2026-03-02T{start}"
        store(path, 300, (*frames, *patch), start=start, files=[f"{day}.mp4"], **options)
    return str(folder)
