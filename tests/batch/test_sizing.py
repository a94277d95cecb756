import pytest

from fgbg_dask.batch.workers import local_slots
from fgbg_dask.errors import SettingsError
from fgbg_dask.settings.execution import Execution

GB = 10**9


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    monkeypatch.setattr("dask.system.CPU_COUNT", 8)
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 16 * GB)


@pytest.mark.parametrize(
    ("workers", "seconds", "task_bytes", "slots"),
    [
        (None, 16, GB, 1),
        (None, 32, GB, 3),
        (None, 9999, GB, 8),
        (None, 9999, 4 * GB, 3),
        (12, 1, GB, 12),
        (12, 1, 4 * GB, 3),
    ],
)
def test_workers_suit_the_job_the_cores_and_the_memory(workers, seconds, task_bytes, slots):
    assert local_slots(Execution(workers=workers), seconds, task_bytes) == slots


def test_a_machine_that_is_too_small_is_told_what_is_needed():
    with pytest.raises(SettingsError, match="needs 20000MB"):
        local_slots(Execution(), 1, 20 * GB)
