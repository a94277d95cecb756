"""Open a store for reading, or say why it cannot be."""

from os import PathLike
from typing import TYPE_CHECKING, Any

from fgbg_dask.errors import StoreError
from fgbg_dask.store.location import Location, resolve
from fgbg_dask.store.root import read_attributes

if TYPE_CHECKING:
    import xarray
    import zarr


def zarr_store(location: Location, *, read_only: bool = True) -> Any:
    """The store as Zarr wants it."""
    from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
    from zarr.storage import FsspecStore, LocalStore

    if location.is_local:
        return LocalStore(location.url, read_only=read_only)
    # Given the URL, Zarr would open a second session with the object store and never close it.
    fs, path = resolve(location.url)
    return FsspecStore(AsyncFileSystemWrapper(fs, asynchronous=True), read_only, path)


def checked_attributes(location: Location, kind: str | None) -> dict[str, Any]:
    """The attributes of a store that must exist and, unless `kind` is None, be of that kind."""
    attributes = read_attributes(location)
    if attributes is None:
        state = "is not an fgbg store" if location.exists() else "does not exist"
        raise StoreError(f"{location} {state}. Give the store that `fgbg run -o` wrote.")
    if kind not in (None, attributes["fgbg_store"]):
        raise StoreError(f"{location} holds frames, not results. Pass it to `fgbg run` first.")
    return attributes


def open_group(url: str | PathLike[str], kind: str | None = "result") -> "zarr.Group":
    """A store as a read-only Zarr group, in which times are integer nanoseconds."""
    import zarr

    location = Location(str(url))
    checked_attributes(location, kind)
    return zarr.open_group(zarr_store(location), mode="r", zarr_format=3)


def open_result(url: str | PathLike[str], kind: str | None = "result") -> "xarray.Dataset":
    """A result store as a lazy Dataset: `xarray.open_zarr`, with clearer errors."""
    import xarray

    location = Location(str(url))
    checked_attributes(location, kind)
    dataset: xarray.Dataset = xarray.open_zarr(zarr_store(location), zarr_format=3)
    dataset.encoding["source"] = location.url
    return dataset
