"""A real scheduler, workers and S3 server, all on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
import s3fs
from distributed import Client
from recorder import OPTIONS, SETTINGS, assert_same, contents, fgbg, free_port, run, until, workflow

from fgbg_dask.batch import api
from fgbg_dask.batch.nightly import run_batch
from fgbg_dask.errors import FgbgError, StoreError
from fgbg_dask.store.location import Location
from fgbg_dask.store.lock import WRITER, locked
from fgbg_dask.urls import public

SECRET = "dummy-secret-key"
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@contextmanager
def serving(*arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def listens(port):
    with closing(socket.socket()) as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def s3(camera):
    port = free_port()
    with (
        serving("moto.server", "-H", "127.0.0.1", "-p", port),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy-key")
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        until(lambda: listens(port))
        fs = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
        fs.mkdir("bucket")
        fs.put(str(camera), "bucket/camera", recursive=True)
        yield fs
        fs.clear_instance_cache()


@pytest.fixture(scope="module")
def scheduler(s3, tmp_path_factory):
    port, scratch = free_port(), tmp_path_factory.mktemp("dask")
    address = f"tcp://127.0.0.1:{port}"
    worker = ("dask", "worker", address, *LOOPBACK, "--no-nanny", "--local-directory", scratch)
    with (
        serving("dask", "scheduler", "--port", port, *LOOPBACK),
        serving(*worker, "--nthreads", 2, "--memory-limit", "2GB"),
        serving(*worker, "--nthreads", 1, "--memory-limit", "2GB"),
    ):
        with Client(address, timeout=100, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=100)
        yield address


def test_a_scheduler_with_its_own_workers_gives_the_same_store(scheduler, camera, reference, store):
    status, output = fgbg("run", camera, "-o", store, *OPTIONS, "--scheduler", scheduler)
    assert status == 0, output
    assert contents(store) == contents(reference)


def test_a_cluster_appends_from_s3_to_s3_and_stores_no_key(
    scheduler, s3, files, reference, tmp_path
):
    for inputs in (f"s3://bucket/camera/{files[0].name}", "s3://bucket/camera"):
        outcome = api.run(inputs, "s3://bucket/result.zarr", scheduler=scheduler, **SETTINGS)
        assert outcome.exit_status == 0
    s3.get("bucket/result.zarr", str(tmp_path / "copy"), recursive=True)
    assert_same(tmp_path / "copy", reference)
    assert SECRET.encode() not in b"".join(contents(tmp_path / "copy").values())


def test_frames_and_archives_can_be_on_s3(s3, files, store, tmp_path):
    api.ingest(files[0], "s3://bucket/frames.zarr", workers=0)
    run("s3://bucket/frames.zarr", store)
    assert_same(store, run(files[0], tmp_path / "direct.zarr").store)
    (tmp_path / "cameras.toml").write_text(f"[cameras.gate]\ninputs = '{files[0]}'")
    for processed in (150, 0):
        outcome = run_batch(tmp_path / "cameras.toml", "s3://bucket/archive", workers=0)
        assert json.loads(s3.cat(outcome.report))["stores"][0]["processed"] == processed


def test_the_command_is_quiet_on_s3_and_names_missing_keys(s3, files):
    command = ("run", files[0], "-o", "s3://bucket/quiet.zarr", "--workers", 0, "-q")
    keyless = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    status, output = fgbg(*command, env=keyless)
    assert status == 1 and "credentials" in output
    status, output = fgbg(*command)
    assert status == 0 and len(output.splitlines()) == 1, output


def test_the_reprocessing_workflow_runs_on_a_scheduler_and_prepares_a_slurm_job(
    scheduler, files, tmp_path
):
    (tmp_path / "cameras.toml").write_text(f"workers = 1\n[cameras.gate]\ninputs = '{files[0]}'")
    command = ("reprocess.py", tmp_path / "cameras.toml", tmp_path / "again")
    status, output = workflow(*command, "--scheduler", scheduler)
    assert status == 0 and "150 analysed" in output
    loopback = "lo" if sys.platform == "linux" else "lo0"
    status, output = workflow(*command, "--queue", "night", "--interface", loopback, "--show-job")
    assert status == 0 and "#SBATCH -p night" in output and "--nworkers 8" in output


def test_workers_of_another_version_are_refused(scheduler, camera, store, monkeypatch):
    monkeypatch.setattr("fgbg_dask.batch.cluster.versions", lambda: {"fgbg-dask": "99"})
    with pytest.raises(FgbgError, match=r"the worker at .* runs .*99"):
        api.run(camera, store, scheduler=scheduler)


def test_workers_that_do_not_see_the_store_are_refused(scheduler, camera):
    with pytest.raises(FgbgError, match="does not see memory://"):
        api.run(camera, "memory://only-here.zarr", scheduler=scheduler)


def test_a_scheduler_that_does_not_answer_is_named(camera, store, monkeypatch):
    monkeypatch.setattr("fgbg_dask.batch.cluster.CONNECT_SECONDS", 0.5)
    with closing(socket.socket()) as silent, pytest.raises(FgbgError, match="no Dask scheduler"):
        silent.bind(("127.0.0.1", 0))
        api.run(camera, store, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
    assert not store.exists()


def test_on_s3_a_living_writer_blocks_and_a_dead_one_does_not(s3, monkeypatch):
    monkeypatch.setattr("fgbg_dask.store.lock.RENEW_SECONDS", 0.3)
    location = Location("s3://bucket/locked.zarr")
    with locked(location), pytest.raises(StoreError, match="another run"), locked(location):
        pass
    left = {"machine": ["elsewhere", 0], "process": os.getpid(), "token": "old"}
    location.write(WRITER, json.dumps(left).encode())
    with locked(location) as lease:
        assert lease.is_held()


@pytest.mark.parametrize(
    "url",
    ["sftp://me:hunter2@nas/a.mp4", "sftp://me:hun/ter2@nas/a.mp4", "sftp://nas/a.mp4?key=hunter2"],
)
def test_credentials_are_taken_out_of_messages(url):
    assert public(f"cannot read {url} now") == "cannot read sftp://nas/a.mp4 now"
