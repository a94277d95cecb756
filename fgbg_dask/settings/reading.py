"""The settings that turn files into timed frames."""

from pydantic import Field

from fgbg_dask.settings.base import Validated


class Reading(Validated):
    """Which frames are read, at what size, and when they were recorded."""

    fps: float | None = Field(
        None, gt=0, description="Frames a second, for images and video without timestamps."
    )
