"""A store's root document: its attributes, and the metadata of all its arrays in one file."""

import json
from collections.abc import Iterator
from typing import Any

from fgbg_dask.errors import StoreError
from fgbg_dask.schema import FORMAT_VERSION
from fgbg_dask.store.location import LEDGER_FOLDER, Location

ROOT = "zarr.json"
GROUP: dict[str, Any] = {"zarr_format": 3, "node_type": "group"}


def read_attributes(location: Location) -> dict[str, Any] | None:
    """The attributes of one of our stores, or None for anything else."""
    try:
        attributes = json.loads(location.read(ROOT) or "")["attributes"]
        newer = attributes["fgbg_store"] and attributes["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        return None
    if newer:
        raise StoreError(
            f"{location} is in store format {attributes['format_version']}, and this release reads "
            f"up to format {FORMAT_VERSION}. Upgrade fgbg-dask."
        )
    return dict(attributes)


def publish(location: Location, attributes: dict[str, Any]) -> None:
    """Show readers the arrays as they now are, together with `attributes`, in one step."""
    members = {"kind": "inline", "must_understand": False, "metadata": dict(_members(location))}
    root = GROUP | {"attributes": attributes, "consolidated_metadata": members}
    location.write(ROOT, json.dumps(root, indent=1).encode())


def _members(location: Location, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name in location.names(prefix):
        if name != LEDGER_FOLDER and (text := location.read(f"{prefix}{name}/{ROOT}")):
            yield prefix + name, (node := json.loads(text))
            if node["node_type"] == "group":
                yield from _members(location, f"{prefix}{name}/")
