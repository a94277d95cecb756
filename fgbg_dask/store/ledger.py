"""What a store was made from: enough to plan it again after its source files are gone."""

import json
from dataclasses import dataclass, field
from typing import Any

from fgbg_dask.errors import StoreError
from fgbg_dask.store.location import LEDGER_FOLDER, Location

LEDGER = f"{LEDGER_FOLDER}/ledger"


@dataclass(frozen=True)
class Entry:
    """One source file. A `late` one came after frames that must stand, and has no place."""

    name: str
    location: str
    size: int
    digest: str
    index: bytes = field(repr=False)
    frames: int = 0
    reason: str = ""
    late: bool = False


@dataclass(frozen=True)
class Ledger:
    """`blocks` holds each block's end, and a hash of everything that its frames depend on.

    `breaks` names the files that start a new recording because the footage before them was gone.
    `scene` is a hash of the frames behind the picture of the scene.
    """

    files: list[Entry] = field(default_factory=list)
    blocks: list[tuple[int, str]] = field(default_factory=list)
    breaks: list[str] = field(default_factory=list)
    geometry: dict[str, Any] = field(default_factory=dict)
    scene: str = ""

    @property
    def problems(self) -> dict[str, str]:
        """By file, why some or all of it is not analysed."""
        return {entry.name: entry.reason for entry in self.files if entry.reason}


def write_ledger(location: Location, ledger: Ledger) -> None:
    """One line of JSON, then the files' indexes end to end, so that all changes in one step."""
    files = [vars(entry) | {"index": len(entry.index)} for entry in ledger.files]
    head = json.dumps(vars(ledger) | {"files": files}).encode()
    location.write(LEDGER, b"".join([head, b"\n", *(entry.index for entry in ledger.files)]))


def read_ledger(location: Location) -> Ledger | None:
    """A store's ledger, or None if it has none yet."""
    data = location.read(LEDGER)
    if data is None:
        return None
    try:
        end = data.index(b"\n") + 1
        head, files = json.loads(data[:end]), []
        for entry in head["files"]:
            start, end = end, end + entry["index"]
            files.append(Entry(**entry | {"index": data[start:end]}))
        if end != len(data):
            raise ValueError("it is cut short")
        blocks = [(stop, digest) for stop, digest in head["blocks"]]
        return Ledger(**head | {"files": files, "blocks": blocks})
    except (ValueError, KeyError, TypeError) as error:
        raise StoreError(
            f"{location}/{LEDGER} is damaged ({error}), so the store can be read but not added to. "
            "Write to another store, or pass --overwrite to start again."
        ) from None
