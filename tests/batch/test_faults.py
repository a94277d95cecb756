import errno
import os
import shutil
import signal

import numpy as np
import psutil
import pytest
from recorder import (
    FILES,
    FRAMES,
    OPTIONS,
    aged,
    assert_same,
    contents,
    copy,
    fgbg,
    load,
    run,
    start,
    until,
)

from fgbg_dask.batch.api import ingest
from fgbg_dask.errors import StoreError
from fgbg_dask.schema import Status
from fgbg_dask.store.coverage import describe
from fgbg_dask.store.location import Location
from fgbg_dask.store.lock import locked
from fgbg_dask.video.reader import Cursor

HELD_AT_LAST_FILE = (
    "while name.endswith('080230.mp4') and number > 100 and os.path.exists({flag!r}): "
    "open({flag!r} + str(os.getpid()), 'w').close(); time.sleep(0.05)"
)


@pytest.fixture
def disk(monkeypatch):
    """A disk on which every change fails after `room` more of them. A kill leaves the same."""

    class Disk:
        room = np.inf
        changes = 0

    def limited(change):
        def call(*arguments, **more):
            Disk.changes, Disk.room = Disk.changes + 1, Disk.room - 1
            if Disk.room < 0:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return change(*arguments, **more)

        return call

    for name in ("write", "remove", "remove_folder"):
        monkeypatch.setattr(Location, name, limited(getattr(Location, name)))
    return Disk


@pytest.fixture
def held_run(camera, store, faulty, tmp_path):
    """Starts the command, and gives it with the worker that is held at the last file."""
    flag = tmp_path / "held"
    flag.touch()
    started = []

    def begin(*options):
        environment = faulty(HELD_AT_LAST_FILE.format(flag=str(flag)))
        started.append(start("run", camera, "-o", store, *OPTIONS, *options, env=environment))
        worker = until(lambda: next(tmp_path.glob("held?*"), None))
        return started[0], psutil.Process(int(worker.name.removeprefix("held")))

    begin.release = flag.unlink
    yield begin
    if started and started[0].poll() is None:
        os.killpg(started[0].pid, signal.SIGKILL)


@pytest.mark.usefixtures("reference")  # A run that compiles is slow, and so records more often.
@pytest.mark.parametrize("case", ["first", "late file", "overwrite"])
def test_a_run_stopped_at_any_write_resumes_to_the_same_store(files, disk, tmp_path, case):
    inputs, before, whole = files[:3], tmp_path / "before.zarr", tmp_path / "whole.zarr"
    before.mkdir()
    if case != "first":
        run(inputs[::2], before, alpha=0.01 if case == "late file" else 0.1)
    options = {"alpha": 0.01, "overwrite": case == "overwrite"}
    shutil.copytree(before, whole)
    disk.changes = 0
    run(inputs, whole, **options)
    for room in np.linspace(0, disk.changes - 2, 9).astype(int):
        store = shutil.copytree(before, tmp_path / f"{room}.zarr")
        disk.room = room
        with pytest.raises(StoreError, match="No space left"):
            run(inputs, store, **options)
        disk.room = np.inf
        run(inputs, store, **options)
        assert contents(store) == contents(whole), room


def test_a_killed_run_blocks_others_only_while_it_lives(held_run, camera, reference, store):
    process, _ = held_run()
    with pytest.raises(StoreError, match=f"another run .process {process.pid} "):
        run(camera, store)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    stopped = load(store)
    assert not stopped.complete and stopped.status[-1] == Status.PENDING
    assert stopped.foreground_fraction[-1].isnull()
    assert run(camera, store).processed == (stopped.status == Status.PENDING).sum()
    assert contents(store) == contents(reference)


def test_a_killed_worker_changes_nothing(held_run, reference, store):
    process, worker = held_run("--workers", 2)
    listening = [
        connection.laddr.ip
        for each in (psutil.Process(process.pid), worker)
        for connection in each.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    worker.kill()
    held_run.release()
    output = process.communicate(timeout=200)[0]
    assert process.returncode == 0 and "Traceback" not in output, output
    assert contents(store) == contents(reference)
    assert set(listening) == {"127.0.0.1"}


@pytest.mark.parametrize("options", [(), ("--workers", 2)])
def test_ctrl_c_stops_cleanly_and_leaves_no_process(held_run, camera, reference, store, options):
    process, _ = held_run(*options)
    children = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 130 and output.strip().splitlines()[-1].startswith("Stopped.")
    assert "Traceback" not in output
    until(lambda: all(not c.is_running() or c.status() == "zombie" for c in children), 10)
    run(camera, store)
    assert contents(store) == contents(reference)


def test_tasks_that_outlive_their_run_cannot_write(store):
    with locked(Location(str(store))) as first:
        first.check()
    with locked(Location(str(store))), pytest.raises(StoreError, match="no longer the writer"):
        first.check()


def test_a_stalled_worker_is_replaced(files, faulty, store, tmp_path):
    once = str(tmp_path / "stalled")
    fault = f"if number == 77 and not os.path.exists({once!r}): os.mkdir({once!r}); time.sleep(999)"
    run(files[0], tmp_path / "calm.zarr")
    command = ("run", files[0], "-o", store, *OPTIONS, "--stall-seconds", 3)
    assert fgbg(*command, env=faulty(fault))[0] == 0
    assert_same(store, tmp_path / "calm.zarr")


def test_a_crashing_decoder_costs_only_its_group_of_pictures(files, faulty, store):
    crash = f"if name == {files[1].name!r} and number == 43: os.kill(os.getpid(), signal.SIGSEGV)"
    status, output = fgbg(
        "run", *files[:3], "-o", store, *OPTIONS, "--workers", 2, env=faulty(crash)
    )
    assert status == 3 and f"{files[1].name}: part of it crashes the decoder" in output
    assert np.flatnonzero(load(store).status).tolist() == list(range(FRAMES + 40, FRAMES + 50))
    assert run(files[:3], store).processed == 0


def test_a_file_that_crashes_indexing_costs_only_itself(files, faulty, store):
    crash = f"if name == {files[1].name!r}: os.kill(os.getpid(), signal.SIGSEGV)"
    status, output = fgbg("run", *files[:3], "-o", store, env=faulty(crash))
    assert status == 3 and f"{files[1].name}: it crashes the decoder" in output
    assert f"{2 * FRAMES} analysed" in output


def test_damage_is_local_listed_and_the_same_from_an_ingested_store(files, store, tmp_path):
    _, zeroed, garbage, _ = copy(files[:4], tmp_path / "camera")
    data = bytearray(zeroed.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 600] = bytes(600)
    zeroed.write_bytes(data)
    garbage.write_bytes(b"no video here" * 100)
    outcome = run(aged(zeroed).parent, store)
    assert outcome.exit_status == 3 and set(outcome.problems) == {zeroed.name, garbage.name}
    assert run(zeroed.parent, store).exit_status == 3
    result = load(store)
    damaged = result.sel(time=result.status == Status.DAMAGED)
    assert set(damaged.source.values) == {1, 2} and damaged.sizes["time"] <= 31
    assert damaged.foreground_fraction.isnull().all() and not damaged.mask.any()
    assert {each["file"] for each in describe(store)["not_analysed"]} == set(outcome.problems)
    frames = ingest(zeroed.parent, tmp_path / "frames.zarr", workers=0)
    assert frames.exit_status == 3
    assert_same(store, run(frames.store, tmp_path / "again.zarr").store)


@pytest.fixture
def failing_reads(monkeypatch, files):
    """Makes that many reads of one frame of the last file fail."""
    monkeypatch.setattr("fgbg_dask.batch.tasks.RETRY_SECONDS", (0, 0, 0))
    decode, left = Cursor.frame, [0]

    def frame(self, track, packet, until=None):
        if track.source.name == files[-1].name and packet + track.first == 143 and left[0]:
            left[0] -= 1
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return decode(self, track, packet, until)

    monkeypatch.setattr(Cursor, "frame", frame)
    return lambda count: left.__setitem__(0, count)


def test_a_failed_read_is_retried(failing_reads, camera, reference, store):
    failing_reads(2)
    assert run(camera, store).exit_status == 0
    assert contents(store) == contents(reference)


def test_a_read_that_keeps_failing_is_pending_and_not_damage(
    failing_reads, camera, reference, store
):
    failing_reads(1000)
    outcome = run(camera, store)
    assert outcome.exit_status == 3 and "Input/output error" in str(outcome)
    assert outcome.frames["damaged"] == 0 and 0 < outcome.frames["pending"] <= FRAMES
    failing_reads(0)
    assert run(camera, store).processed == outcome.frames["pending"]
    assert contents(store) == contents(reference)


def test_a_source_deleted_before_it_was_read_stays_pending(failing_reads, files, store, tmp_path):
    last = copy(files, tmp_path / "camera")[-1]
    failing_reads(1000)
    run(last.parent, store)
    last.unlink()
    outcome = run(last.parent, store)
    assert outcome.exit_status == 3 and "was gone before" in outcome.problems[last.name]
    assert (load(store).status[: (FILES - 1) * FRAMES] == Status.ANALYSED).all()
