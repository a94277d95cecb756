"""Tasks on a Dask cluster: one that we start on this machine, or the user's own."""

import logging
import multiprocessing.resource_tracker
import os
import queue
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from itertools import islice
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import dask
import psutil
from distributed import Client, KilledWorker, LocalCluster
from distributed.comm import CommClosedError

from fgbg_dask.batch.execute import TOPIC, Task, execute_on_dask, pack, unpack, versions
from fgbg_dask.batch.workers import Died, deaf_to_ctrl_c, too_little_memory
from fgbg_dask.errors import FgbgError
from fgbg_dask.settings.execution import Execution
from fgbg_dask.store.location import resolve
from fgbg_dask.store.lock import Lease
from fgbg_dask.urls import public

log = logging.getLogger("fgbg")

CONNECT_SECONDS = 15
START_SECONDS = 300
LOCAL_CONFIG = {
    # Trimming after each freed frame makes decoding up to 1.8 times slower.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**26,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    # A task's memory is its working set: there is nothing to spill, and a pause would never end.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.terminate": 1.0,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.low-level-log-length": 10,
    "distributed.scheduler.worker-ttl": None,
    # A crashing decoder kills workers in a row. Hear of it soon, and never give a worker up for it.
    "distributed.scheduler.allowed-failures": 1,
    "distributed.deploy.lost-worker-timeout": "365d",
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


class Cluster:
    """A client, and the local cluster behind it unless `execution` names a scheduler."""

    def __init__(self, execution: Execution, modules: Sequence[str]) -> None:
        self._execution = execution
        self._task_bytes = self._slots = 1
        self._messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        with ExitStack() as stack:
            if execution.scheduler:
                self._client = stack.enter_context(_connect(execution.scheduler))
            else:
                self._local = stack.enter_context(_local_cluster(execution, modules))
                self._client = stack.enter_context(Client(self._local, set_as_default=False))
            self._client.subscribe_topic(TOPIC, lambda event: self._messages.put(event[1]))
            self.close = stack.pop_all().close

    def prepare(self, slots: int, task_bytes: int) -> int:
        """How many tasks of this size can run at once, after sizing a local cluster to `slots`."""
        self._task_bytes, self._slots = max(1, task_bytes), slots
        if not self._execution.scheduler:
            if slots != len(self._local.worker_spec):
                self._local.scale(slots)
            return slots
        if not self._client.nthreads():
            log.warning("Waiting for the scheduler to have a worker.")
            self._client.wait_for_workers(1)
        return self._capacity()

    def _capacity(self) -> int:
        if not self._execution.scheduler:
            return self._slots
        slots = 0
        for address, worker in self._client.scheduler_info(n_workers=-1)["workers"].items():
            limits = [worker["memory_limit"], self._execution.memory_limit]
            limit = min(filter(None, limits), default=sys.maxsize)
            if limit < self._task_bytes:
                cause = f"the worker at {address} may use {limit / 1e6:.0f}MB"
                raise too_little_memory(cause, self._task_bytes)
            slots += min(worker["nthreads"], limit // self._task_bytes)
        return max(1, slots)

    def check(self, lease: Lease | None, url: str) -> None:
        """Raise unless every worker runs our version, and sees the store and `url`."""

        # Defined here so that it travels by value, to workers that may lack this package.
        def inspect(arguments: bytes) -> str:
            try:
                from fgbg_dask.batch.cluster import inspect_worker
            except ImportError as error:
                return f"cannot import fgbg-dask ({error}). Install it there"
            return inspect_worker(arguments)

        answers = self._client.run(inspect, pack((versions(), lease, url)), on_error="return")
        for address, problem in answers.items():
            if problem and not isinstance(problem, CommClosedError):  # One that has just left.
                raise FgbgError(f"the worker at {address} {problem}.")

    def stream(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Any]]:
        """The parts of `tasks`, each once. Only as many are submitted as can run."""
        waiting = iter(tasks)
        running: dict[str, tuple[Task, Any]] = {}
        received: dict[str, int] = {}
        expected = versions() if self._execution.scheduler else None
        room = self._capacity()
        if not self._execution.scheduler:
            self._client.wait_for_workers(room, timeout=START_SECONDS)
        try:
            while True:
                for task in islice(waiting, max(0, room - len(running))):
                    key = f"fgbg-{type(task).__name__.lower()}-{uuid4().hex}"
                    arguments = (key, pack(task), self._execution.stall_seconds, expected)
                    future = self._client.submit(execute_on_dask, *arguments, key=key)
                    future.add_done_callback(lambda done: self._messages.put({"key": done.key}))
                    running[key], received[key] = (task, future), 0
                if not running:
                    return
                try:
                    message = self._messages.get(timeout=10)
                except queue.Empty:
                    room = self._capacity()
                    continue
                if (key := message["key"]) not in running:
                    continue
                task, future = running[key]
                if "parts" not in message:
                    del running[key]
                    yield from ((task, part) for part in _rest(future, received.pop(key)))
                    room = self._capacity()
                elif message["first"] <= received[key]:
                    for part in unpack(message["parts"])[received[key] - message["first"] :]:
                        received[key] += 1
                        yield task, part
        finally:
            for _, future in running.values():
                future.release()


def _rest(future: Any, received: int) -> list[Any]:
    """The parts of a finished task that did not come ahead, and any failure."""
    try:
        parts = unpack(future.result())
    except KilledWorker:
        return [Died()]
    except CancelledError:
        raise FgbgError("the scheduler went away. The same command carries on from here.") from None
    finally:
        # While its result is held, a finished task would run again if its worker died.
        future.release()
    return parts[-1:] if parts and isinstance(parts[-1], Exception) else parts[received:]


def inspect_worker(arguments: bytes) -> str:
    """What keeps this worker from taking part in a run, if anything."""
    expected, lease, url = unpack(arguments)
    if versions() != expected:
        return f"runs {versions()}, and this machine runs {expected}. Install the same there"
    advice = "Put it on a path or an object store that every worker shares"
    if lease and not lease.is_held():
        return f"does not see {lease.location}. {advice}"
    fs, path = resolve(url)
    return "" if fs.exists(path) else f"does not see {public(url)}. {advice}"


def _connect(scheduler: str) -> Client:
    is_file = scheduler.endswith(".json")
    if is_file and not os.access(scheduler, os.R_OK):
        raise FgbgError(f"the scheduler file {scheduler} cannot be read.")
    where: dict[str, Any] = {"scheduler_file" if is_file else "address": scheduler}
    try:
        return Client(**where, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FgbgError(f"no Dask scheduler answers at {scheduler}: {error}") from None


@contextmanager
def _local_cluster(execution: Execution, modules: Sequence[str]) -> Iterator[LocalCluster]:
    if os.name == "posix":
        multiprocessing.resource_tracker.ensure_running()  # Its start would unblock Ctrl-C.
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(LOCAL_CONFIG))
        stack.enter_context(_main_script_hidden())
        # The cluster's own silence ends before the last reports of its closed connections.
        dask_log = logging.getLogger("distributed")
        stack.callback(dask_log.setLevel, dask_log.level)
        dask_log.setLevel(logging.CRITICAL)
        scratch = stack.enter_context(TemporaryDirectory("", "fgbg-", ignore_cleanup_errors=True))
        with deaf_to_ctrl_c():
            cluster = LocalCluster(
                n_workers=0,
                threads_per_worker=1,
                memory_limit=int(execution.memory_limit or 0),
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
                local_directory=scratch,
                preload=[f"from fgbg_dask.batch.execute import load; load({list(modules)})"],
            )
            stack.enter_context(cluster)
        stack.callback(_kill_workers, cluster)
        yield cluster


def _kill_workers(cluster: LocalCluster) -> None:
    """Tasks can stop at any moment, and an orderly end would wait for them."""
    for nanny in list(cluster.workers.values()):
        nanny.close_gracefully("fgbg-finished")
        if nanny.pid:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(nanny.pid).kill()


@contextmanager
def _main_script_hidden() -> Iterator[None]:
    """A new worker would otherwise run the user's script again, unless it has a main guard."""
    main = sys.modules["__main__"]
    before, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = before
