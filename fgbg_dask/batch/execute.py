"""The worker's side: run a task, and pass its results back as they come.

`serve` is the single worker process of a job that is too small for a cluster.
"""

import gc
import os
import pickle
import sys
import threading
import time
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, Protocol

from fgbg_dask.errors import FgbgError

TOPIC = "fgbg-results"
SEND_SECONDS = 1.0

_pulses: dict[int, float] = {}


class Task(Protocol):
    """Work that gives its results in parts, and can safely run twice."""

    def __iter__(self) -> Iterator[Any]: ...


def pack(value: Any) -> bytes:
    return zlib.compress(pickle.dumps(value), 1)


def unpack(data: bytes) -> Any:
    return pickle.loads(zlib.decompress(data))


def pulse() -> None:
    """Show that the task in this thread is making progress."""
    _pulses[threading.get_ident()] = time.monotonic()


def execute(task: Task, stall_seconds: float, send: Callable[[list[Any]], None]) -> None:
    """Run `task`, sending its parts about once a second. A failure is sent as a last part.

    Nothing can interrupt a decoder that hangs, so a stall ends the process, as a crash would.
    """
    parts: list[Any] = []
    sent, thread, finished = time.monotonic(), threading.get_ident(), threading.Event()
    pulse()

    def watch() -> None:
        while not finished.wait(stall_seconds / 4):
            if time.monotonic() - _pulses[thread] > stall_seconds:
                os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        for part in task:
            parts.append(part)
            if time.monotonic() - sent > SEND_SECONDS:
                send(parts)
                parts, sent = [], time.monotonic()
    except (FgbgError, OSError, MemoryError) as error:
        parts.append(error)
    except Exception:
        parts.append(RuntimeError(f"a task failed on its worker:\n{traceback.format_exc()}"))
    finally:
        finished.set()
    send(parts)


@cache
def versions() -> dict[str, Any]:
    """What must be equal on every machine for the results to be."""
    from importlib.metadata import version

    from fgbg_dask.schema import ALGORITHM_VERSION

    return {name: version(name) for name in ("fgbg-dask", "av")} | {"algorithm": ALGORITHM_VERSION}


def execute_on_dask(key: str, task: bytes, stall_seconds: float, expected: Any) -> bytes:
    """All parts of a task. Each also goes ahead as an event, so that it is recorded early."""
    from distributed import get_worker

    if expected and expected != versions():
        return pack([FgbgError(f"a worker runs {versions()}, and this machine runs {expected}.")])
    done: list[Any] = []

    def send(parts: list[Any]) -> None:
        get_worker().log_event(TOPIC, {"key": key, "first": len(done), "parts": pack(parts)})
        done.extend(parts)

    execute(unpack(task), stall_seconds, send)
    return pack(done)


def load(modules: list[str]) -> None:
    """Import what a new worker needs. The garbage collector would go through it again and again."""
    gc.disable()
    for module in modules:
        import_module(module)
    gc.freeze()
    gc.set_threshold(50_000)  # numba has yet to load its parts.
    gc.enable()


def serve(modules: list[str]) -> None:
    """Run tasks from standard input until it closes. `None` follows each task's parts."""
    # Only results may reach the pipe: anything that a library prints goes to standard error.
    results = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)

    def send(parts: list[Any] | None) -> None:
        results.write(pickle.dumps(parts))

    load(modules)
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            task, stall_seconds = pickle.load(sys.stdin.buffer)
            execute(task, stall_seconds, send)
            send(None)
