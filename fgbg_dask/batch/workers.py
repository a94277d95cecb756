"""Where tasks run: on a Dask cluster, or in one child process if a cluster would cost more.

Decoders crash on some damaged files, so even the smallest job keeps them out of this process.
"""

import math
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

from fgbg_dask.batch.execute import Task
from fgbg_dask.errors import SettingsError
from fgbg_dask.settings.execution import Execution
from fgbg_dask.store.lock import Lease
from fgbg_dask.video.sources import Source

if TYPE_CHECKING:
    from fgbg_dask.batch.cluster import Cluster

# The work that repays one more worker, which takes about two seconds to start and build a model.
SECONDS_PER_WORKER = 10.0
# How fast one core gets through compressed video, by the kind of store that it fills.
BYTES_PER_SECOND = {"result": 2e6, "frames": 5e6}
# What a worker needs before it holds any pixels.
PROCESS_BYTES = 350 * 10**6
_SERVE = "from fgbg_dask.batch.execute import serve; serve"


class Died:
    """Given in place of the remaining parts of a task whose worker crashed, hung or was killed."""


class Workers:
    """Starts no process until there is work, and none that the work does not repay."""

    def __init__(self, execution: Execution, modules: Sequence[str] = ()) -> None:
        self.execution, self._modules = execution, list(modules)
        self.slots, self._task_bytes = 1, 0
        self._child: subprocess.Popen[bytes] | None = None
        self._cluster: Cluster | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stop_child()
        if self._cluster:
            self._cluster.close()

    def prepare(self, seconds: float, task_bytes: int) -> None:
        """Get ready for about `seconds` of work for one core, in tasks that need `task_bytes`.

        With 0 bytes, which stands for not known yet, they are taken to be like the last ones.
        """
        execution = self.execution
        if not execution.scheduler:
            # Workers that have started cost nothing more.
            seconds = max(seconds, self.slots * SECONDS_PER_WORKER)
            task_bytes = task_bytes or self._task_bytes
            self.slots, self._task_bytes = local_slots(execution, seconds, task_bytes), task_bytes
            if execution.workers == 0:
                return
            if not (execution.workers or self.slots > 1 or self._cluster):
                self._start_child()
                return
        if not self._cluster:
            self._stop_child()
            from fgbg_dask.batch.cluster import Cluster

            self._cluster = Cluster(execution, self._modules)
        self.slots = self._cluster.prepare(self.slots, task_bytes)

    def expect(self, sources: Sequence[Source], kind: str = "result") -> None:
        """Start workers for these new files, on a first guess at what they will cost."""
        if sources:
            rate = BYTES_PER_SECOND[kind]
            self.prepare(sum(source.size / rate + 0.005 for source in sources), 0)

    def require(self, url: str, lease: Lease | None) -> None:
        """Raise unless workers that we did not start run our version and see input and store."""
        if self.execution.scheduler:
            self.prepare(0, 0)
            assert self._cluster
            self._cluster.check(lease, url)

    def stream(self, tasks: Iterable[Task]) -> Iterator[tuple[Any, Any]]:
        """Each task with each of its parts, as they finish. A task's error is raised here."""
        if not (self._cluster or self._child):
            self.prepare(0, 0)
        if self._cluster:
            results = self._cluster.stream(tasks)
        else:
            run = iter if self.execution.workers == 0 else self._in_child
            results = ((task, part) for task in tasks for part in run(task))
        for task, part in results:
            if isinstance(part, Exception):
                raise part
            yield task, part

    def _start_child(self) -> "subprocess.Popen[bytes]":
        if not self._child:
            with deaf_to_ctrl_c():
                self._child = subprocess.Popen(
                    [sys.executable, "-P", "-c", f"{_SERVE}({self._modules})"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                )
        return self._child

    def _stop_child(self) -> None:
        if child := self._child:
            self._child = None
            with suppress(BrokenPipeError), child:
                child.kill()

    def _in_child(self, task: Task) -> Iterator[Any]:
        child, finished = self._start_child(), False
        assert child.stdin and child.stdout
        try:
            child.stdin.write(pickle.dumps((task, self.execution.stall_seconds)))
            child.stdin.flush()
            while (parts := pickle.load(child.stdout)) is not None:
                yield from parts
            finished = True
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            yield Died()
        finally:
            if not finished and self._child is child:
                self._stop_child()


def local_slots(execution: Execution, seconds: float, task_bytes: int) -> int:
    """How many tasks this machine should run at once."""
    limit = execution.memory_limit
    if limit and limit < task_bytes:
        raise too_little_memory(f"--memory-limit {limit / 1e6:.0f}MB is too small", task_bytes)
    if execution.workers is not None:
        wanted = max(1, execution.workers)
    else:
        wanted = max(1, int(seconds / SECONDS_PER_WORKER))
    # Dask knows of container and scheduler limits, but is slow to import.
    if wanted > 1 and not execution.workers:
        from dask.system import CPU_COUNT

        wanted = min(wanted, CPU_COUNT)
    if wanted == 1 and task_bytes < 10**9:
        return 1
    from distributed.system import MEMORY_LIMIT

    if task_bytes > MEMORY_LIMIT:
        raise too_little_memory(f"this machine has {MEMORY_LIMIT / 1e6:.0f}MB", task_bytes)
    fit = max(1, int(0.85 * MEMORY_LIMIT // max(task_bytes, PROCESS_BYTES)))
    return min(wanted, fit)


def too_little_memory(cause: str, task_bytes: int) -> SettingsError:
    return SettingsError(
        f"{cause}: a worker needs {math.ceil(task_bytes / 1e6)}MB for this footage. "
        "Allow more, or lower --scale."
    )


@contextmanager
def deaf_to_ctrl_c() -> Iterator[None]:
    """Processes and threads started here leave Ctrl-C to us, and we stop them in order."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
