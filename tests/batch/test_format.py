"""Users keep stores for years. `format-1.zip` was written in format 1, and must never be redone."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from recorder import load

from fgbg_dask.batch.files import recognise
from fgbg_dask.batch.plan import make_plan
from fgbg_dask.settings import Reading
from fgbg_dask.store.coverage import describe
from fgbg_dask.store.ledger import read_ledger
from fgbg_dask.store.location import Location
from fgbg_dask.store.opening import open_result


@pytest.fixture
def kept(store):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), store)
    return store


def test_a_store_of_format_1_opens(kept):
    result = open_result(kept)
    assert result.identical(load(kept))
    assert result.mask.shape == (140, 48, 64) and result.mask[5, 18:28, 17:25].all()
    assert result.time[0] == np.datetime64("2025-06-01T06:00")
    assert [gap["seconds"] for gap in describe(kept)["gaps"]] == [46]


def test_its_ledger_still_gives_its_frames_though_the_sources_are_gone(kept):
    ledger = read_ledger(Location(str(kept)))
    files, _ = recognise(ledger.files, [])
    plan = make_plan(files, ledger, Reading(timezone="Europe/Berlin"))
    assert np.array_equal(plan.timeline.time, load(kept).time) and plan.keep == 140
