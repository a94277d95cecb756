import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fgbg_dask.graph.blocks import SAMPLES, plan_blocks
from fgbg_dask.settings import Detection


def plan(count, fps=25, gop=1, first=0):
    return plan_blocks(np.arange(count) / fps, np.arange(count) % gop == 0, Detection(), first)


recordings = {
    "count": st.integers(3, 20_000),
    "fps": st.sampled_from([0.01, 1, 12.5, 29.97]),
    "gop": st.sampled_from([1, 12, 250, 100_000]),
}


@given(**recordings)
def test_blocks_cover_the_recording_and_sample_inside_it(count, fps, gop):
    blocks = plan(count, fps, gop, first=100)
    assert [block.start for block in blocks] == [100, *(block.stop for block in blocks[:-1])]
    assert blocks[-1].stop == 100 + count
    for block in blocks:
        assert min(count // 2 + 1, 12) <= len(block.samples) <= SAMPLES
        assert list(block.samples) == sorted(set(block.samples))
        assert block.samples[0] >= 100
        assert block.samples[-1] < 100 + count


@given(**recordings)
def test_appending_footage_changes_only_the_last_blocks(count, fps, gop):
    before = plan(count, fps, gop)[:-3]
    assert plan(count + 5000, fps, gop)[: len(before)] == before


def test_long_footage_is_sampled_near_key_frames_that_neighbours_share():
    blocks = plan(15_000, gop=250)[2:-2]
    assert max(sample % 250 for block in blocks for sample in block.samples) < 25
    assert len(set(blocks[0].samples) & set(blocks[1].samples)) >= 30
