"""Where a store is: a local folder or an fsspec URL, with whole-file writes that are atomic."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import fsspec

from fgbg_dask.errors import StoreError
from fgbg_dask.frames import PAGE_BYTES
from fgbg_dask.urls import absolute, is_remote, public

LEDGER_FOLDER = "fgbg_ledger"
PARTIAL_FOLDER = f"{LEDGER_FOLDER}/partial"
UNCACHED_BYTES = 2**22


@contextmanager
def storage_errors() -> Iterator[None]:
    """Object store clients raise errors of their own for a lost connection or missing keys."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.partition(".")[0] in ("aiobotocore", "aiohttp", "botocore"):
            raise ConnectionError(public(f"the object store cannot be used: {error}")) from None
        raise


def resolve(url: str | os.PathLike[str]) -> tuple[Any, str]:
    """The fsspec file system of `url`, and the path within it."""
    url = absolute(url)
    if not is_remote(url):
        return fsspec.filesystem("file"), url
    try:
        # Other processes write while we look, so a remembered listing would be wrong.
        return fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise StoreError(public(f"{url} cannot be reached: {error}")) from None


@dataclass(frozen=True, repr=False)
class Location:
    """The files of one store, by their keys. It prints without credentials."""

    url: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "url", absolute(self.url))

    def __repr__(self) -> str:
        return public(self.url)

    @property
    def is_local(self) -> bool:
        return not is_remote(self.url)

    def _at(self, key: str) -> tuple[Any, str]:
        fs, path = resolve(self.url)
        return fs, f"{path}/{key}".rstrip("/")

    @storage_errors()
    def exists(self, key: str = "") -> bool:
        fs, path = self._at(key)
        return bool(fs.exists(path))

    @storage_errors()
    def names(self, key: str = "") -> list[str]:
        """What a folder holds; nothing if it is absent, and its own name if it is a file."""
        fs, path = self._at(key)
        try:
            return sorted(name.rstrip("/").rpartition("/")[2] for name in fs.ls(path, detail=False))
        except (FileNotFoundError, NotADirectoryError):
            return []

    @storage_errors()
    def read(self, key: str) -> bytes | None:
        """A whole file, or None if there is none."""
        fs, path = self._at(key)
        try:
            return bytes(fs.cat_file(path))
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def read_into(self, key: str, offset: int, out: memoryview) -> None:
        """Fill `out` with the bytes of a file from `offset` on."""
        fs, path = self._at(key)
        if self.is_local:
            with Path(path).open("rb") as file:
                file.seek(offset)
                count = file.readinto(out)
        else:
            data = fs.cat_file(path, start=offset, end=offset + len(out))
            count = len(data)
            out[:count] = data
        if count != len(out):
            raise OSError(f"{self}/{key} is cut short")

    @storage_errors()
    def write(self, key: str, data: bytes | memoryview, *, durable: bool = True) -> None:
        """Replace a file in one step. If `durable`, a power cut cannot leave it half written."""
        fs, path = self._at(key)
        if not self.is_local:
            fs.pipe_file(path, bytes(data))
            return
        partial = Path(self.url, PARTIAL_FOLDER, uuid4().hex)
        for folder in (partial.parent, Path(path).parent):
            folder.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                rest = memoryview(data)
                if len(rest) >= UNCACHED_BYTES:
                    rest = rest[_write_uncached(file.fileno(), rest) :]
                file.write(rest)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    @storage_errors()
    def remove(self, key: str) -> None:
        """Delete a file, if it is there."""
        fs, path = self._at(key)
        if self.is_local:
            Path(path).unlink(missing_ok=True)
        else:
            fs.rm_file(path)

    def remove_folder(self, key: str) -> None:
        """Delete a folder and all in it, if it is there."""
        fs, path = self._at(key)
        if not self.is_local:
            if found := fs.find(path):
                fs.rm(found)
        elif Path(path).exists():
            shutil.rmtree(path)


def _write_uncached(descriptor: int, data: memoryview) -> int:
    """Write what can go straight to the disk: whole pages, if `data` starts on one.

    Copying decoded video into the page cache can cost more than decoding it did.
    """
    if sys.platform != "linux":
        return 0
    import fcntl

    try:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_DIRECT)
        return os.write(descriptor, data[: len(data) - len(data) % PAGE_BYTES])
    except OSError:  # The ordinary write will do, or will fail in the same way.
        return 0
    finally:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, 0)
