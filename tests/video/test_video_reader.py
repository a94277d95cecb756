import pickle
from dataclasses import replace

import av
import numpy as np
import pytest
from footage import COUNT, X264, X265, fetch, make, numbers_shown, plain_luma, scene
from PIL import Image

from fgbg_dask.errors import FgbgError, InputError
from fgbg_dask.frames import Frames
from fgbg_dask.kernels.colour import planes_from_rgb
from fgbg_dask.settings import Reading
from fgbg_dask.video.decoding import Decoder
from fgbg_dask.video.encoding import ffmpeg_path, run_ffmpeg, write_video
from fgbg_dask.video.index import FileIndex
from fgbg_dask.video.pictures import load_picture, read_rgb
from fgbg_dask.video.reader import VideoReader, open_timeline

KINDS = {
    "b_frames.mp4": X264,
    "open_gop.mp4": f"{X264} -x264-params open-gop=1",
    "intra_refresh.mp4": f"{X264} -bf 0 -intra-refresh 1",
    "interlaced.mp4": f"{X264} -flags +ilme+ildct",
    "fragments.mp4": f"{X264} -movflags frag_keyframe+empty_moov",
    "hevc.mp4": X265,
    "stream.ts": X264,
    "wrapping_clock.ts": f"{X264} -output_ts_offset 95441",
    "matroska.mkv": X264,
    "flash.flv": X264,
    "no_timestamps.h264": f"{X264} -x264-params open-gop=1",
    "no_timestamps.hevc": X265,
    "h264.avi": X264,
    "mpeg4.avi": "-c:v mpeg4 -q:v 3 -bf 2 -g 9",
    "mjpeg.avi": "-c:v mjpeg -q:v 3 -pix_fmt yuvj420p",
    "program.mpg": "-c:v mpeg2video -q:v 3 -bf 2 -g 9",
    "windows.wmv": "-c:v wmv2 -q:v 3 -g 9",
    "vp9.webm": "-c:v libvpx-vp9 -deadline realtime -g 10",
}


@pytest.fixture(scope="module", params=KINDS)
def clip(request, tmp_path_factory):
    return make(tmp_path_factory.mktemp("clip") / request.param, KINDS[request.param])


def test_every_frame_comes_in_order_with_its_time(clip):
    timeline = open_timeline([clip])
    frames, intact = fetch(timeline)
    assert intact.all()
    assert timeline.indexes[0].problem is None
    assert numbers_shown(frames.luma) == list(range(COUNT))
    np.testing.assert_array_equal(frames.luma, plain_luma(clip))
    np.testing.assert_allclose(timeline.seconds, np.arange(COUNT) / 25, atol=1e-6)
    np.testing.assert_allclose(timeline.duration, 1 / 25, atol=1e-6)


def test_any_stretch_or_sample_equals_a_sequential_decode(clip):
    timeline = open_timeline([clip])
    timeline = replace(timeline, indexes=[FileIndex.from_bytes(timeline.indexes[0].to_bytes())])
    whole, _ = fetch(timeline)
    rng = np.random.default_rng(0)
    for start in range(1, COUNT - 8, 4):
        with pickle.loads(pickle.dumps(VideoReader(timeline, start, start + 8))) as reader:
            scattered = np.unique(rng.integers(start, start + 8, 3))
            first, second = np.arange(start, start + 8).reshape(2, 4)
            for rows, method in ((first, "read"), (scattered, "sample"), (second, "read")):
                part, intact = fetch(timeline, rows, method, reader)
                assert intact.all()
                np.testing.assert_array_equal(part.luma, whole.luma[rows])
                np.testing.assert_array_equal(part.chroma, whole.chroma[rows])


def test_nothing_is_decoded_twice_or_without_need(tmp_path, monkeypatch):
    timeline = open_timeline([make(tmp_path / "clip.mp4", X264)])
    fed, feed = [], Decoder._feed
    monkeypatch.setattr(Decoder, "_feed", lambda self: fed.append(self._next) or feed(self))
    with VideoReader(timeline) as reader:
        for rows in np.arange(20, COUNT).reshape(-1, 3):
            fetch(timeline, rows, reader=reader)
        assert fed == list(range(20, COUNT))
        fed.clear()
        fetch(timeline, np.flatnonzero(timeline.key), "sample", reader)
        assert fed == [0, 10, 20, 30, 40]


def test_a_reader_for_a_stretch_carries_only_that_stretch(tmp_path):
    timeline = open_timeline([make(tmp_path / "long.mp4", X264, scene(1500, (16, 16)))])
    whole, part = (pickle.dumps(VideoReader(timeline, *rows)) for rows in ((0, 1500), (900, 930)))
    assert len(part) < len(whole) / 10


def test_variable_rate_keeps_true_times(tmp_path):
    kept = [n for n in range(COUNT) if not (10 <= n < 40 and n % 3)]
    select = "-vf select='not(between(n,10,39)*mod(n,3))' -fps_mode passthrough"
    timeline = open_timeline([make(tmp_path / "vfr.mp4", f"{X264} {select}")])
    assert numbers_shown(fetch(timeline)[0].luma) == kept
    np.testing.assert_allclose(timeline.source_seconds, np.array(kept) / 25)
    assert timeline.duration.sum() == pytest.approx(COUNT / 25)


def test_frames_hidden_by_an_edit_list_are_not_counted(tmp_path):
    whole, cut = make(tmp_path / "whole.mp4", X264), tmp_path / "cut.mp4"
    run_ffmpeg(["-ss", "0.6", "-i", ffmpeg_path(whole), "-c", "copy", ffmpeg_path(cut)])
    frames, intact = fetch(open_timeline([cut]))
    assert intact.all()
    assert numbers_shown(frames.luma) == list(range(15, COUNT))


def test_joined_streams_run_on_in_time_and_another_size_is_scaled_and_flagged(tmp_path):
    first = make(tmp_path / "a.ts", X264, scene()[:20])
    second = make(tmp_path / "b.ts", f"{X264} -vf scale=256:128", scene()[20:])
    joined = tmp_path / "joined.ts"
    joined.write_bytes(first.read_bytes() + second.read_bytes())
    timeline = open_timeline([joined])
    with VideoReader(timeline) as reader:
        frames, intact = fetch(timeline, reader=reader)
        assert reader.rescaled(np.arange(COUNT)).tolist() == [False] * 20 + [True] * 30
    assert intact.all()
    assert numbers_shown(frames.luma) == list(range(COUNT))
    np.testing.assert_allclose(timeline.seconds, np.arange(COUNT) / 25, atol=1e-6)


@pytest.mark.parametrize("tag", ["90", "180", "270", "0 -display_hflip", "90 -display_vflip"])
def test_frames_are_upright_as_ffmpeg_shows_them(tmp_path, tag):
    plain = make(tmp_path / "plain.mp4", frames=scene(3))
    tagged, shown = tmp_path / "tagged.mov", tmp_path / "shown.y4m"
    copy = ["-i", ffmpeg_path(plain), "-c", "copy", ffmpeg_path(tagged)]
    run_ffmpeg(["-display_rotation", *tag.split(), *copy])
    run_ffmpeg(["-i", ffmpeg_path(tagged), ffmpeg_path(shown)])
    ours, theirs = (fetch(open_timeline([path]))[0] for path in (tagged, shown))
    np.testing.assert_array_equal(ours.luma, theirs.luma)
    np.testing.assert_array_equal(ours.chroma, theirs.chroma)
    np.testing.assert_array_equal(*(next(read_rgb(path, [1])) for path in (tagged, shown)))


@pytest.mark.parametrize("form", ["yuv420p", "yuv422p", "yuv444p", "yuv420p10le", "yuv411p"])
def test_any_yuv_format_of_an_odd_size_gives_the_same_planes(tmp_path, form):
    def planes(name, form):
        options = f"-c:v ffv1 -vf format=yuv444p,crop=127:63:0:0 -pix_fmt {form}"
        return fetch(open_timeline([make(tmp_path / name, options, scene(3))]))[0]

    ours, reference = planes("a.mkv", form), planes("b.mkv", "yuv444p")
    assert ours.shape == (63, 127)
    assert abs(ours.luma.astype(int) - reference.luma).max() <= 1
    assert abs(ours.chroma.astype(int) - reference.chroma).mean() < 3


def save_all(folder, frames, suffix="png"):
    folder.mkdir()
    for number, frame in enumerate(frames, 1):
        Image.fromarray(frame).save(folder / f"Frame {number}.{suffix}")
    return folder


def test_rgb_video_and_pictures_give_the_planes_of_the_same_array(tmp_path):
    rgb = scene(12)
    expected = Frames.empty(12, rgb.shape[1:3], colour=True)
    planes_from_rgb(rgb, expected)
    video = make(tmp_path / "rgb.avi", "-c:v rawvideo -pix_fmt bgr24 -colorspace rgb", rgb)
    for source in (video, save_all(tmp_path / "pictures", rgb, "PNG")):
        timeline = open_timeline([source])
        frames, _ = fetch(timeline)
        np.testing.assert_array_equal(frames.luma, expected.luma)
        np.testing.assert_array_equal(frames.chroma, expected.chroma)
        np.testing.assert_allclose(timeline.seconds, np.arange(12) / 25)


def test_grey_stays_grey(tmp_path):
    grey = scene(3)[..., 0]
    video = make(tmp_path / "grey.mkv", "-c:v ffv1 -pix_fmt gray", grey)
    for source in (video, save_all(tmp_path / "pictures", grey)):
        frames, _ = fetch(open_timeline([source]))
        assert frames.chroma is None
        np.testing.assert_array_equal(frames.luma, grey)


@pytest.mark.parametrize("suffix", ["jpg", "tif", "png"])
def test_pictures_are_turned_as_their_exif_says(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    grey = scene(1)[0, ..., 0]
    Image.fromarray(grey).save(tmp_path / f"a.{suffix}", exif=exif)
    frames, _ = fetch(open_timeline([tmp_path]))
    assert abs(frames.luma[0].astype(int) - np.rot90(grey, -1)).mean() < 6


def test_thermal_keeps_its_contrast_through_one_mapping(tmp_path):
    counts = (14000 + scene(6)[..., 0].astype(np.uint16) * 2).astype(np.uint16)
    counts[3:] += 60
    folder, video = save_all(tmp_path / "pictures", counts), tmp_path / "thermal.mkv"
    run_ffmpeg(["-i", str(folder / "Frame %d.png"), "-c:v", "ffv1", ffmpeg_path(video)])
    for source in (folder, video):
        timeline = open_timeline([source])
        low, high = timeline.geometry.levels
        luma = fetch(timeline)[0].luma
        assert np.ptp(luma[0]) > 120
        np.testing.assert_allclose(
            luma, (counts.astype(float) - low) * 255 / (high - low), atol=0.51
        )
    assert open_timeline([video], Reading(thermal_range=(5, 9))).geometry.levels == (5, 9)
    assert Reading(thermal_range="5,9") == Reading(thermal_range=(5, 9))


def test_scale_averages_and_stride_skips(tmp_path):
    clip = make(tmp_path / "clip.mp4", X264)
    timeline = open_timeline([clip], Reading(scale=0.5, stride=3))
    with VideoReader(timeline) as reader:
        frames, _ = fetch(timeline, reader=reader)
        assert not reader.rescaled(np.arange(len(timeline))).any()
    expected = plain_luma(clip)[::3].reshape(-1, 32, 2, 64, 2).mean((2, 4))
    np.testing.assert_allclose(frames.luma, expected, atol=1)
    assert timeline.source_frame.tolist() == list(range(0, COUNT, 3))
    assert timeline.source_frame[timeline.key].tolist() == [0, 12, 21, 30, 42]


def test_reading_crosses_files(tmp_path):
    for number, part in zip((1, 2, 10), np.split(scene(), [17, 31]), strict=True):
        make(tmp_path / f"part {number}.mp4", X264, part)
    timeline = open_timeline([tmp_path])
    assert timeline.recordings() == [(0, COUNT)]
    assert numbers_shown(fetch(timeline)[0].luma) == list(range(COUNT))
    assert numbers_shown(fetch(timeline, [3, 16, 17, 45], "sample")[0].luma) == [3, 16, 17, 45]


@pytest.mark.parametrize(
    "options", ["", "-vf scale=out_color_matrix=bt709 -colorspace bt709", "-pix_fmt yuvj420p"]
)
def test_a_picture_of_the_scene_matches_the_footage(tmp_path, options):
    rgb = scene(1)
    Image.fromarray(rgb[0]).save(tmp_path / "empty.png")
    timeline = open_timeline([make(tmp_path / "clip.mp4", f"-crf 1 {options}", rgb)])
    picture, (frames, _) = load_picture(tmp_path / "empty.png", timeline.geometry), fetch(timeline)
    assert abs(picture.luma.astype(int) - frames.luma).mean() < 0.6
    assert abs(picture.chroma.astype(int) - frames.chroma).mean() < 1.5


def test_a_picture_of_another_shape_is_refused(tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "square.png")
    geometry = open_timeline([make(tmp_path / "clip.mp4", frames=scene(1))]).geometry
    with pytest.raises(InputError, match=r"64x64.*128x64"):
        load_picture(tmp_path / "square.png", geometry)


@pytest.mark.parametrize("name", ["-y.mp4", "concat:a|b.mp4", "café 100%d 'x'; $(y).mp4"])
def test_odd_sizes_and_names_are_written_and_read_back(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    rgb = scene(5, (63, 127))
    assert write_video(name, rgb, 12.5, crf=5) == 5
    assert [path.name for path in tmp_path.iterdir()] == [name]
    with av.open(ffmpeg_path(name)) as container:
        assert container.streams.video[0].format.name == "yuv420p"
        assert container.streams.video[0].average_rate == 12.5
    for number, frame in zip([1, 4], read_rgb(name, [1, 4]), strict=True):
        assert abs(frame[:63, :127].astype(int) - rgb[number]).mean() < 5


def test_a_failed_encode_gives_the_reason(tmp_path):
    with pytest.raises(FgbgError, match="No such file"):
        write_video(tmp_path / "missing" / "clip.mp4", scene(), 25)
