"""The settings that turn files into timed frames."""

import re
from datetime import datetime
from typing import Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from fgbg_dask.settings.base import Pair, Validated


class Reading(Validated):
    """Which frames are read, at what size, and when they were recorded."""

    fps: float | None = Field(
        None,
        ge=1e-5,
        le=1e5,
        description="Frames a second, in place of the files' own timing. Images default to 25.",
    )
    timezone: str = Field(
        "UTC", description="The zone of times in file names, such as Europe/Berlin."
    )
    start: datetime | None = Field(
        None,
        description="When the first frame was recorded, such as 2025-03-30T14:05:00. "
        "The files then follow each other in name order.",
    )
    clock: Literal["auto", "name", "container", "none"] = Field(
        "auto", description="Where wall-clock time comes from. auto tries names, then metadata."
    )
    name_pattern: str | None = Field(
        None, description="How names spell the time, such as %d-%m-%Y/%H.%M.%S; * is any text."
    )
    scale: float = Field(
        1.0, gt=0, le=1, description="Shrink frames by this factor: faster, with less detail."
    )
    stride: int = Field(1, ge=1, description="Keep one frame in this many: faster, with gaps.")
    thermal_range: Pair[int] | None = Field(
        None,
        description="The 16-bit values LOW,HIGH that become black and white. "
        "By default they are measured on the first file.",
    )

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("it is not an IANA zone name, such as Europe/Berlin or UTC") from None
        return name

    @field_validator("start")
    @classmethod
    def _storable_start(cls, start: datetime | None) -> datetime | None:
        if start and not 1700 <= start.year <= 2200:
            raise ValueError("the year should be between 1700 and 2200")
        return start

    @field_validator("name_pattern")
    @classmethod
    def _complete_pattern(cls, pattern: str | None) -> str | None:
        if pattern is None:
            return None
        codes = re.findall("%(.?)", pattern)
        if unknown := set(codes) - set("YymbdjHIpMSfzs"):
            raise ValueError(f"%{min(unknown)} is not one of %{' %'.join('YymbdjHIpMSfzs')}")
        if len(set(codes)) < len(codes):
            raise ValueError("each code can stand only once; write * for text to pass over")
        has = set(codes).intersection
        if not (has("s") or (has("Yy") and (has("j") or (has("mb") and has("d"))))):
            raise ValueError("it needs a whole date, such as %Y%m%d, or %s")
        return pattern

    @field_validator("thermal_range")
    @classmethod
    def _rising_range(cls, levels: tuple[int, int] | None) -> tuple[int, int] | None:
        if levels and not 0 <= levels[0] < levels[1] <= 65535:
            raise ValueError("it should be LOW,HIGH with 0 <= LOW < HIGH <= 65535")
        return levels

    @model_validator(mode="after")
    def _one_clock(self) -> Self:
        if self.start and (self.name_pattern or self.clock != "auto"):
            raise ValueError("start sets the clock, so leave out clock and name_pattern.")
        if self.name_pattern and self.clock not in ("auto", "name"):
            raise ValueError(f"name_pattern has no use with clock = {self.clock!r}.")
        return self
