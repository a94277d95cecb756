import io
import sys
from dataclasses import replace

import av
import numpy as np
import pytest
from footage import COUNT, X264, X265, fetch, make, numbers_shown, packet_spans, scene
from PIL import Image

from fgbg_dask.errors import InputError
from fgbg_dask.settings import Reading
from fgbg_dask.video import demuxing, guarded
from fgbg_dask.video.encoding import ffmpeg_path, run_ffmpeg
from fgbg_dask.video.indexing import index_file
from fgbg_dask.video.reader import VideoReader, open_timeline
from fgbg_dask.video.sources import find_sources
from fgbg_dask.video.timeline import build_timeline

KINDS = {
    "h264.mp4": X264,
    "open_gop.mp4": f"{X264} -x264-params open-gop=1",
    "hevc.mp4": X265,
    "h264.ts": X264,
    "h264.mkv": X264,
    "mjpeg.avi": "-c:v mjpeg -q:v 3 -pix_fmt yuvj420p",
    "mpeg4.avi": "-c:v mpeg4 -q:v 3 -bf 2 -g 9",
}


@pytest.fixture(scope="module", params=KINDS)
def clip(request, tmp_path_factory):
    return make(tmp_path_factory.mktemp("clip") / request.param, KINDS[request.param])


def spoil(clip, folder, data):
    (path := folder / clip.name).write_bytes(data)
    return open_timeline([path])


def assert_intact_frames_are_true(timeline, clip):
    (frames, intact), (original, _) = fetch(timeline), fetch(open_timeline([clip]))
    numbers = np.round(timeline.source_seconds[intact] * 25).astype(int)
    np.testing.assert_array_equal(frames.luma[intact], original.luma[numbers])
    assert not frames.luma[~intact].any()
    return intact


def test_a_zeroed_stretch_costs_only_itself(clip, tmp_path):
    data, (position, size) = clip.read_bytes(), packet_spans(clip)[23]
    start = position + size // 2
    timeline = spoil(clip, tmp_path, data[:start] + bytes(1500) + data[start + 1500 :])
    intact = assert_intact_frames_are_true(timeline, clip)
    assert len(timeline) == COUNT
    assert intact[:17].all()
    assert intact[42:].all()
    assert not intact.all()


def test_what_a_truncated_file_lost_stays_visible(clip, tmp_path):
    position, size = packet_spans(clip)[31]
    timeline = spoil(clip, tmp_path, clip.read_bytes()[: position + size // 2])
    intact = assert_intact_frames_are_true(timeline, clip)
    assert intact[:25].all()
    assert timeline.lost.any()
    assert "truncated" in timeline.indexes[0].problem
    assert len(timeline) == COUNT or clip.suffix == ".ts"  # Which states no length.


def test_random_corruption_gives_one_verdict_wherever_reading_starts(clip, tmp_path):
    damaged = 0
    for seed in range(12):
        rng, data = np.random.default_rng(seed), bytearray(clip.read_bytes())
        start, length = rng.integers(len(data)), int(rng.choice([1, 20, 700]))
        data[start : start + length] = rng.bytes(length) if seed % 3 else b""
        try:
            timeline = spoil(clip, tmp_path, data)
        except InputError:
            continue
        _, intact = fetch(timeline)
        assert (np.diff(timeline.seconds) > 0).all()
        for first in rng.integers(len(timeline), size=3):
            rows = np.arange(first, len(timeline))
            np.testing.assert_array_equal(fetch(timeline, rows)[1], intact[rows])
            np.testing.assert_array_equal(
                fetch(timeline, rows[::7], "sample")[1], intact[rows[::7]]
            )
        damaged += not intact.all()
    assert damaged >= 3


def test_a_flaw_that_only_the_decoder_sees_spoils_the_frames_that_depend_on_it(tmp_path):
    clip = make(tmp_path / "clip.mp4", f"{X264} -crf 5")
    data, (position, size) = bytearray(clip.read_bytes()), packet_spans(clip)[21]
    (tmp_path / "bad").mkdir()
    for seed in range(
        100
    ):  # Until FFmpeg notices. The packet holds frame 24, shown after 21 to 23.
        data[position + 30 : position + size] = np.random.default_rng(seed).bytes(size - 30)
        timeline = spoil(clip, tmp_path / "bad", data)
        with av.open(timeline.sources[0].url) as container:
            container.streams.video[0].thread_count = 1
            if any(frame.is_corrupt for frame in container.decode(video=0)):
                break
    assert not timeline.lost.any()
    intact = assert_intact_frames_are_true(timeline, clip)
    assert np.flatnonzero(~intact).tolist() == list(range(21, 30))


def test_a_reference_dropped_on_the_network_is_noticed(tmp_path):
    clip, holed = make(tmp_path / "clip.mp4", f"{X264} -bf 0"), tmp_path / "holed.mp4"
    drop = ["-c", "copy", "-bsf:v", r"noise=drop=eq(n\,24)"]
    run_ffmpeg(["-i", ffmpeg_path(clip), *drop, ffmpeg_path(holed)])
    timeline = open_timeline([holed])
    intact = assert_intact_frames_are_true(timeline, clip)
    assert numbers_shown(fetch(timeline)[0].luma[intact]) == [*range(23), *range(30, COUNT)]


def test_a_stream_that_starts_between_key_frames_loses_only_its_start(tmp_path):
    clip = make(tmp_path / "clip.ts", X264)
    (tmp_path / "cut").mkdir()
    timeline = spoil(clip, tmp_path / "cut", clip.read_bytes()[packet_spans(clip)[5][0] :])
    frames, intact = fetch(timeline)
    assert numbers_shown(frames.luma[intact]) == list(range(10, COUNT))
    assert "does not start with a key frame" in timeline.indexes[0].problem


def test_a_longer_sound_track_is_not_truncation(tmp_path):
    clip = make(tmp_path / "clip.mp4", X264)
    for name in ("sound.mp4", "sound.mkv", "sound.flv", "sound.avi", "sound.ts"):
        sound = ["-f", "lavfi", "-i", "sine=d=4", "-c:v", "copy", ffmpeg_path(tmp_path / name)]
        run_ffmpeg(["-i", ffmpeg_path(clip), *sound])
        timeline = open_timeline([tmp_path / name])
        assert (len(timeline), timeline.indexes[0].problem) == (COUNT, None)


def test_inputs_without_video_are_named_with_the_cause(tmp_path):
    run_ffmpeg(["-f", "lavfi", "-i", "sine=d=0.2", ffmpeg_path(tmp_path / "sound.mp4")])
    make(tmp_path / "real.mp4")
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("not a video\n" * 100)
    (tmp_path / "notes.txt").write_text("not a video\n" * 1000)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    (tmp_path / "folder").mkdir()
    for name, cause in {
        "missing.mp4": "does not exist",
        "folder": "holds no videos or images",
        "empty.mp4": "it is empty",
        "sound.mp4": "it has no video",
        "text.mp4": "it is not a video",
        "notes.txt": "video",
        "list.mp4": "it is not a video",
    }.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            open_timeline([tmp_path / name])


def test_an_unreadable_file_keeps_a_row_between_its_neighbours(tmp_path):
    make(tmp_path / "1.mp4", frames=scene(5))
    (tmp_path / "2.mp4").write_bytes(bytes(5000))
    make(tmp_path / "3.mp4", frames=scene(5))
    timeline = open_timeline([tmp_path])
    assert timeline.recordings() == [(0, 5), (5, 6), (6, 11)]
    assert np.flatnonzero(~fetch(timeline)[1]).tolist() == [5]


def test_a_bad_picture_is_one_damaged_frame(tmp_path):
    for number, frame in enumerate(scene(5)):
        Image.fromarray(frame).save(tmp_path / f"{number}.jpg")
    (tmp_path / "1.jpg").write_bytes(b"junk")
    (tmp_path / "3.jpg").write_bytes((tmp_path / "3.jpg").read_bytes()[:-500])
    timeline = open_timeline([tmp_path])
    assert timeline.recordings() == [(0, 5)]
    assert fetch(timeline)[1].tolist() == [True, False, True, False, True]


def test_a_failed_read_is_raised_and_can_be_retried(tmp_path, monkeypatch):
    clip = make(tmp_path / "clip.ts", f"{X264} -crf 1")
    timeline, failing = open_timeline([clip]), True

    class Flaky(io.FileIO):
        def read(self, count):
            if failing and self.tell() > clip.stat().st_size // 2:
                raise TimeoutError("the disk is slow")
            return super().read(count)

    monkeypatch.setattr(demuxing, "open_source", Flaky)
    with pytest.raises(OSError, match="the disk is slow"):
        index_file(timeline.sources[0])
    with VideoReader(timeline) as reader:
        with pytest.raises(OSError, match="the disk is slow"):
            fetch(timeline, reader=reader)
        failing = False
        assert fetch(timeline, reader=reader)[1].all()


def test_a_file_that_shrinks_or_goes_is_a_failed_read_unless_its_rows_are_lost(tmp_path):
    clip = make(tmp_path / "clip.mp4", X264)
    timeline = open_timeline([clip])
    clip.write_bytes(clip.read_bytes()[:5000])
    with pytest.raises(OSError, match="shorter"):
        fetch(timeline)
    clip.unlink()
    with pytest.raises(FileNotFoundError):
        fetch(timeline)
    assert not fetch(replace(timeline, lost=~timeline.lost))[1].any()


@pytest.mark.parametrize("failure", ["os.kill(os.getpid(), 9)", "time.sleep(60)"])
def test_frames_that_crash_or_hang_the_decoder_are_lost_and_the_rest_is_kept(
    tmp_path, monkeypatch, failure
):
    child = f"""
import os, time
from fgbg_dask.video import guarded
from fgbg_dask.video.decoding import Decoder
feed, guarded._PATIENCE_SECONDS = Decoder._feed, 2
Decoder._feed = lambda self: {failure} if self._next == 25 else feed(self)
guarded.work()
"""
    monkeypatch.setattr(guarded, "_CHILD", (sys.executable, "-c", child))
    sources = find_sources([make(tmp_path / "clip.mp4", X264)])
    index = guarded.index_guarded(sources[0])
    assert "crashes the decoder" in index.problem
    _, intact = fetch(build_timeline(sources, [index], Reading()))
    assert np.flatnonzero(~intact).tolist() == list(range(20, 30))


def test_guarding_changes_nothing_in_a_healthy_file(tmp_path):
    [source] = find_sources([make(tmp_path / "clip.mp4", X264)])
    assert guarded.index_guarded(source).to_bytes() == index_file(source).to_bytes()
