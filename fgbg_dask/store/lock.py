"""One writer at a time.

The writer names itself in a file, and checks that file before each write, as its workers do. So
tasks that outlive their run stop, rather than write into the next one's store. On a disk the
operating system's lock, which ends with its process, decides who may write that file. An object
store has no such lock, so the writer renews the file while it lives.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from fgbg_dask.errors import StoreError
from fgbg_dask.store.location import LEDGER_FOLDER, PARTIAL_FOLDER, Location, resolve
from fgbg_dask.store.root import GROUP, ROOT

WRITER = f"{LEDGER_FOLDER}/writer.json"
RENEW_SECONDS = 5.0
MISSED_RENEWALS = 4


@dataclass(frozen=True)
class Lease:
    """One run's right to write a store."""

    location: Location
    token: str

    def is_held(self) -> bool:
        return _writer(self.location).get("token") == self.token

    def check(self) -> None:
        """Raise unless the run is still the store's writer."""
        if not self.is_held():
            raise StoreError(
                f"this run is no longer the writer of {self.location}: another has taken it over, "
                "or a worker does not see the same files."
            )


@contextmanager
def locked(location: Location) -> Iterator[Lease]:
    """Hold a store for writing, or raise `StoreError` if a living run does."""
    lease = Lease(location, uuid4().hex)
    with (_disk_lock if location.is_local else _renewed_claim)(lease):
        if not location.exists(f"{LEDGER_FOLDER}/{ROOT}"):
            location.write(f"{LEDGER_FOLDER}/{ROOT}", json.dumps(GROUP).encode())
        yield lease


@contextmanager
def _disk_lock(lease: Lease) -> Iterator[None]:
    from filelock import FileLock, Timeout

    location = lease.location
    lock = FileLock(Path(location.url, LEDGER_FOLDER, "lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise _busy(location) from None
    try:
        for name in location.names(PARTIAL_FOLDER):
            location.remove(f"{PARTIAL_FOLDER}/{name}")
        location.write(WRITER, _claim(lease), durable=False)
        yield
    finally:
        _release(lease)
        lock.release()


@contextmanager
def _renewed_claim(lease: Lease) -> Iterator[None]:
    location = lease.location
    fs, path = resolve(f"{location.url}/{WRITER}")
    try:
        fs.pipe_file(path, _claim(lease), mode="create")
    except FileExistsError:
        if _is_alive(location):
            raise _busy(location) from None
        location.write(WRITER, _claim(lease))
        time.sleep(RENEW_SECONDS / 5)  # Of two runs that take over at once, the later write wins.
        if not lease.is_held():
            raise _busy(location) from None
    stopped = threading.Event()

    def renew() -> None:
        while not stopped.wait(RENEW_SECONDS):
            with suppress(OSError):
                if lease.is_held():
                    location.write(WRITER, _claim(lease))

    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
        _release(lease)


def _is_alive(location: Location) -> bool:
    """Ask this machine about its own processes. Watch others' renewals, trusting no clock."""
    import psutil

    writer = _writer(location)
    if writer.get("machine") == _machine() and not psutil.pid_exists(writer["process"]):
        return False
    for _ in range(4 * MISSED_RENEWALS):
        time.sleep(RENEW_SECONDS / 4)
        if (now := _writer(location)) != writer:
            return bool(now)
    return False


def _machine() -> list[Any]:
    """Containers can share a host name, and still not see each other's processes."""
    namespace = Path("/proc/self/ns/pid")
    return [socket.gethostname(), namespace.stat().st_ino if namespace.exists() else 0]


def _claim(lease: Lease) -> bytes:
    writer = {"machine": _machine(), "process": os.getpid(), "renewed": time.time()}
    return json.dumps(writer | {"token": lease.token}).encode()


def _writer(location: Location) -> dict[str, Any]:
    try:
        return dict(json.loads(location.read(WRITER) or "{}"))
    except ValueError:
        return {}


def _release(lease: Lease) -> None:
    with suppress(OSError):
        if lease.is_held():
            lease.location.remove(WRITER)


def _busy(location: Location) -> StoreError:
    writer = _writer(location)
    who = f" (process {writer['process']} on {writer['machine'][0]})" if writer else ""
    return StoreError(f"another run{who} is writing {location}. Try again when it has finished.")
