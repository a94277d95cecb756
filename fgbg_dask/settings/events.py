"""What counts as an event. These are chosen after a run, so no store depends on them."""

import re
from collections import Counter
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator

from fgbg_dask.errors import SettingsError
from fgbg_dask.settings.base import Validated
from fgbg_dask.settings.regions import SPELLINGS, Region, parse_regions

_AUTO_PERCENT = 0.003  # just under 6x6 pixels at 720p, the least that the detector is made to find
_AUTO_ZONE_SHARE = 0.1


def parse_zones(value: Any) -> tuple[Region, ...]:
    """Regions whose labels tell them apart."""
    zones = parse_regions(value)
    for label, count in Counter(zone.label for zone in zones).items():
        if count > 1:
            raise SettingsError(f"{count} zones are called {label!r}. Give each its own name.")
    return zones


def _parse_area(value: Any) -> str:
    text = str(value).replace(" ", "").removesuffix("px")
    if not re.fullmatch(r"auto|\d*\.?\d+%|0|[1-9]\d*(\.\d*)?", text):
        raise ValueError("give a number of pixels, as in 50, or a share of the frame, as in 0.1%")
    return text


class EventSettings(Validated):
    """Where to look, and how much motion makes an event."""

    zones: Annotated[
        tuple[Region, ...],
        PlainValidator(parse_zones),
        PlainSerializer(lambda zones: {zone.label: zone.spelling for zone in zones}),
    ] = Field((), description=f"Look in this zone, as [NAME=]SHAPE: {SPELLINGS}.")
    min_area: Annotated[str, BeforeValidator(_parse_area)] = Field(
        "auto",
        description="Foreground that makes a frame active, in pixels or as a share of the frame "
        f"such as 0.1%. Auto is {_AUTO_PERCENT}% of the frame, or less in a small zone.",
    )
    min_duration: float = Field(0.2, ge=0, description="Seconds of activity that make an event.")
    merge_gap: float = Field(
        2.0, ge=0, description="Activity this many seconds apart, or less, is one event."
    )

    def min_pixels(self, frame_pixels: float, zone_pixels: float) -> float:
        """`min_area` in pixels, for a frame and a zone of these areas."""
        if self.min_area == "auto":
            area = min(frame_pixels * _AUTO_PERCENT / 100, zone_pixels * _AUTO_ZONE_SHARE)
        elif self.min_area.endswith("%"):
            area = frame_pixels * float(self.min_area[:-1]) / 100
        else:
            area = float(self.min_area)
        return max(area, 1)
