from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recorder import assert_same, run

from fgbg_dask.batch.keeping import Keeper
from fgbg_dask.frames import Frames
from fgbg_dask.video.reader import Cursor

COUNT = 40


class Numbered:
    """Each frame shows its number, and every seventh is damaged."""

    def read(self, indices, out):
        out.luma[:] = indices[:, None, None]
        out.chroma[:] = indices[:, None, None, None] + 100
        return indices % 7 > 0

    sample = read


def check(method, rows):
    rows = np.array(rows, np.int64)
    got, wanted = (Frames.empty(len(rows), (2, 2), colour=True) for _ in range(2))
    np.testing.assert_array_equal(method(rows, got), Numbered().read(rows, wanted))
    np.testing.assert_array_equal(got.luma, wanted.luma)
    np.testing.assert_array_equal(got.chroma, wanted.chroma)


@given(
    capacity=st.integers(0, COUNT),
    key=st.lists(st.booleans(), min_size=COUNT, max_size=COUNT),
    samples=st.lists(st.sets(st.integers(0, COUNT - 1)), min_size=3, max_size=3),
    edge=st.integers(1, COUNT - 1),
    batch=st.integers(1, 9),
)
def test_keeping_changes_no_frame_and_no_verdict(capacity, key, samples, edge, batch):
    keeper = Keeper(Numbered(), capacity)
    for number, (start, stop) in enumerate([(0, edge), (edge, COUNT)]):
        keeper.expect(start, np.array(key[start:stop]), samples[number + 1])
        check(keeper.sample, sorted(samples[number]))
        for first in range(start, stop, batch):
            check(keeper.read, range(first, min(first + batch, stop)))


@pytest.fixture
def decoded(monkeypatch):
    """How often each frame is asked of a decoder."""
    counts, frame = Counter(), Cursor.frame

    def counted(self, track, packet, until=None):
        counts[track.source.name, track.first + packet] += 1
        return frame(self, track, packet, until)

    monkeypatch.setattr(Cursor, "frame", counted)
    monkeypatch.setattr("fgbg_dask.batch.work.scene_picture", lambda *_: None)
    return counts


def test_a_short_clip_is_decoded_once(files, store, decoded):
    outcome = run(files[0], store, window_seconds=60)
    assert decoded.total() == outcome.processed


def test_a_memory_limit_keeps_no_frames_and_gives_the_same_store(camera, reference, store):
    def worker_bytes(**options):
        return run(camera, store, dry_run=True, **options).estimate.worker_bytes

    assert worker_bytes(memory_limit="4GB") < worker_bytes()
    assert_same(run(camera, store, memory_limit="4GB").store, reference)
