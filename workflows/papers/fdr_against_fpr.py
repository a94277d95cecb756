"""Figures 1 and 2 of the FDR paper: the first test's labels under each kind of control."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scenes import sheet
from table_2 import OBJECTS, paper_settings

from fgbg_dask import detect, squares_on_noise
from fgbg_dask.frames import Bytes

NON_PARAMETRIC = {"preset": "paper", "foreground_passes": 0, "mrf_passes": 0}


def synthetic() -> Figure:
    with paper_settings() as settings:
        columns = [
            column(
                f"{count} object{'s' * (count > 1)}",
                squares_on_noise(count, frames=3).frames,
                2,
                settings,
            )
            for count in OBJECTS
        ]
    return sheet(list(zip(*columns, strict=True)))


def real(frames: Bytes) -> Figure:
    """The frames with the most discoveries and with the fewest, under the kernel density."""
    found = detect(frames, threshold="fdr", **NON_PARAMETRIC)["discoveries"].values
    times = {"busiest frame": np.nanargmax(found), "quietest frame": np.nanargmin(found)}
    columns = [column(title, frames, time, NON_PARAMETRIC) for title, time in times.items()]
    return sheet(list(zip(*columns, strict=True)), inches=5)


def column(title: str, frames: Bytes, time: Any, settings: dict[str, Any]) -> list[tuple[str, Any]]:
    panels = [(title, frames[time])]
    for control in ("fdr", "fpr"):
        result = detect(frames[: time + 1], threshold=control, **settings).isel(time=time).compute()
        found = f"{result['discoveries'].item():,.0f} pixels"
        panels.append((f"{control.upper()} control: {found}", result["mask"].values))
    return panels
