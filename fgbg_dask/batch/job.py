"""What is asked of one store, and whether the store can be given it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from hashlib import blake2b
from typing import Any

from fgbg_dask.errors import InputError, StoreError
from fgbg_dask.schema import (
    ALGORITHM_VERSION,
    FORMAT_VERSION,
    Variable,
    ingested_variables,
    result_variables,
)
from fgbg_dask.settings import Reading, Settings
from fgbg_dask.store.ledger import Ledger, read_ledger
from fgbg_dask.store.location import LEDGER_FOLDER, Location
from fgbg_dask.store.root import ROOT, read_attributes
from fgbg_dask.urls import absolute, public
from fgbg_dask.video.sources import Source, open_source

_START_AGAIN = "Write to another store, or pass --overwrite to start again."


@dataclass(frozen=True, eq=False)
class Job:
    """Bring `output` up to date with `sources`: masks if given `Settings`, and else frames.

    `indexes` has, by name, the packed indexes that are known already. With `ingested`, pixels come
    from that store. `folder` says that a recorder may still be writing the last of the sources.
    """

    sources: Sequence[Source]
    output: Location
    settings: Reading
    overwrite: bool = False
    folder: bool = False
    indexes: Mapping[str, bytes] = field(default_factory=dict)
    ingested: tuple[Location, Ledger] | None = None
    camera: str | None = None
    day: date | None = None

    @property
    def kind(self) -> str:
        return "result" if isinstance(self.settings, Settings) else "frames"

    @property
    def is_one_clip(self) -> bool:
        """Whether a single file was named, and no camera's folder."""
        return len(self.sources) == 1 and not (self.folder or self.day)

    def variables(self, *, colour: bool) -> dict[str, Variable]:
        """What is stored for each frame of footage with or without `colour`."""
        if isinstance(self.settings, Settings):
            return result_variables(self.settings.fields)
        return ingested_variables(colour=colour)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """The attributes that must not change during a store's life."""
        settings = self.settings.model_dump(mode="json")
        identity = {"fgbg_store": self.kind, "format_version": FORMAT_VERSION, "settings": settings}
        if self.kind == "result":
            identity["algorithm_version"] = ALGORITHM_VERSION
        if picture := settings.get("empty_scene"):
            settings["empty_scene"] = public(absolute(picture))
            identity["empty_scene_hash"] = _hash_file(absolute(picture))
        if self.day:
            identity |= {"camera": self.camera, "day": self.day.isoformat()}
        return identity | {"timezone": self.settings.timezone}


def _hash_file(url: str) -> str:
    try:
        with open_source(url) as file:
            return blake2b(file.read(), digest_size=12).hexdigest()
    except OSError as error:
        raise InputError(public(f"the empty scene {url} cannot be read: {error}")) from None


def check_output(job: Job) -> dict[str, Any]:
    """The attributes of the output, if it has any. Raises if it holds something else."""
    output = job.output
    attributes = read_attributes(output)
    if attributes is None:
        just_begun = output.names() in ([], [LEDGER_FOLDER])
        if not just_begun and not output.exists(f"{LEDGER_FOLDER}/{ROOT}"):
            raise StoreError(
                f"{output} exists and is not an fgbg store, so it is left alone. "
                "Name a new path for the store."
            )
    elif attributes["fgbg_store"] != job.kind:
        held = "ingested frames" if job.kind == "result" else "results"
        raise StoreError(f"{output} holds {held}, so it is left alone. Name another store.")
    return attributes or {}


def standing(job: Job) -> tuple[dict[str, Any], Ledger]:
    """The output's attributes, and the ledger to carry on from. Raises if the two do not mix."""
    attributes = check_output(job)
    if job.overwrite:
        return attributes, Ledger()
    ledger = read_ledger(job.output)
    if ledger is None and not attributes.get("complete"):
        return attributes, Ledger()
    if ledger is None or not attributes:
        lost = "its record of what it was made from" if attributes else "its zarr.json"
        raise StoreError(f"{job.output} has lost {lost}, so it cannot be added to. {_START_AGAIN}")
    defaults = type(job.settings)().model_dump(mode="json")
    old = _comparable(attributes | {"settings": defaults | attributes["settings"]})
    new = _comparable(job.identity)
    if names := [name for name in new | old if old.get(name) != new.get(name)]:
        was, asked = (
            ", ".join(f"{name}={_short(values.get(name))}" for name in names)
            for values in (old, new)
        )
        raise StoreError(
            f"{job.output} was made with {was}, and this run asks for {asked}.\n{_START_AGAIN}"
        )
    return attributes, ledger


def _comparable(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """A picture counts by its content, wherever it is kept."""
    values = {name: attributes.get(name) for name in ("algorithm_version", "camera", "day")}
    return values | attributes["settings"] | {"empty_scene": attributes.get("empty_scene_hash")}


def _short(value: Any) -> str:
    return text if len(text := str(value)) <= 80 else f"{text[:77]}..."
