"""The columns that say when a stretch of footage begins and ends."""

import numpy as np
import pandas as pd
import xarray as xr

from fgbg_dask.analysis import results
from fgbg_dask.analysis.results import SECOND
from fgbg_dask.frames import Indices


def frame_columns(result: xr.Dataset, first: Indices, last: Indices) -> pd.DataFrame:
    """The columns that place the frames `first` to `last` in time and in a file."""
    table = time_columns(result, result["time"].values[first], frame_ends(result, last))
    return table.assign(
        start_frame=first, end_frame=last, source=results.file_texts(result, "file_name", first)
    )


def time_columns(result: xr.Dataset, starts: np.ndarray, ends: np.ndarray) -> pd.DataFrame:
    """The columns that place stretches between values of `time` on the clock and in the result."""
    origin = result["time"].values[0]
    return pd.DataFrame(
        {
            "start_time": results.local_times(result, starts),
            "end_time": results.local_times(result, ends),
            "start_seconds": ((starts - origin) / SECOND).round(6),
            "end_seconds": ((ends - origin) / SECOND).round(6),
            "duration_seconds": ((ends - starts) / SECOND).round(6),
        }
    )


def frame_ends(result: xr.Dataset, frames: Indices) -> np.ndarray:
    """The values of `time` at which `frames` stop showing."""
    lengths = as_timedelta(results.values_at(results.durations(result), frames))
    return result["time"].values[frames] + lengths


def as_timedelta(seconds: np.ndarray) -> np.ndarray:
    """Seconds to the microsecond, which hides the rounding of stored durations."""
    return np.rint(seconds.astype(np.float64) * 1e6).astype("timedelta64[us]")
