"""What counts as an event. These are chosen after a run, so no store depends on them."""

from collections import Counter
from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator

from fgbg_dask.errors import SettingsError
from fgbg_dask.settings.base import Validated
from fgbg_dask.settings.regions import SPELLINGS, Region, parse_regions


def parse_zones(value: Any) -> tuple[Region, ...]:
    """Regions whose labels tell them apart."""
    zones = parse_regions(value)
    for label, count in Counter(zone.label for zone in zones).items():
        if count > 1:
            raise SettingsError(f"{count} zones are called {label!r}. Give each its own name.")
    return zones


class EventSettings(Validated):
    """Where to look, and how much motion makes an event."""

    zones: Annotated[
        tuple[Region, ...],
        PlainValidator(parse_zones),
        PlainSerializer(lambda zones: {zone.label: zone.spelling for zone in zones}),
    ] = Field((), description=f"Look in this zone, as [NAME=]SHAPE: {SPELLINGS}.")
    min_area: float | None = Field(
        None, ge=1, description="Foreground pixels that make a frame active."
    )
    min_duration: float = Field(0.2, ge=0, description="Seconds of activity that make an event.")
    merge_gap: float = Field(
        2.0, ge=0, description="Activity this many seconds apart, or less, is one event."
    )
