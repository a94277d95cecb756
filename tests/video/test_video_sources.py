import os
import shutil
import sys

import fsspec
import numpy as np
from footage import X264, fetch, make

from fgbg_dask.urls import public_url
from fgbg_dask.video.indexing import index_file
from fgbg_dask.video.reader import open_timeline
from fgbg_dask.video.sources import find_sources
from fgbg_dask.video.unfinished import unfinished


def fill(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def names_in(*inputs):
    return [source.name for source in find_sources(inputs)]


def test_videos_come_in_natural_order_without_sidecars_and_thumbnails(tmp_path):
    videos = ["day 2/Clip 2.MP4", "day 2/clip 10.mp4", "day 10/é [1].Avi", "Thumb Lake/1.ts"]
    others = ["a.jpg", "a.THM", "a.xml", "._a.mp4", "@eaDir/a.mp4", "thumbs/a.mp4", "r.zarr/a.mp4"]
    fill(tmp_path, [*videos, *others, "a_thumb.mp4"])
    (tmp_path / "day 2" / "loop").symlink_to(tmp_path)
    assert names_in(tmp_path) == videos


def test_several_inputs_are_named_from_their_common_folder(tmp_path):
    fill(tmp_path, ["day1/a.mp4", "day12/a.mp4", "day12/b.unusual"])
    inputs = tmp_path / "day12", tmp_path / "day1", tmp_path / "day12" / "b.unusual"
    assert names_in(*inputs, *inputs) == ["day1/a.mp4", "day12/a.mp4", "day12/b.unusual"]


def test_the_fingerprint_follows_content_and_not_place_or_mtime(tmp_path):
    def fingerprint(folder, data, mtime):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.mp4").write_bytes(data)
        os.utime(tmp_path / folder / "a.mp4", (mtime, mtime))
        [source] = find_sources([tmp_path / folder])
        return source.name, source.size, source.digest

    data = bytes(20000)
    assert fingerprint("a", data, 1) == fingerprint("b", data, 2)
    changed = fingerprint("c", b"1" + data[1:], 1), fingerprint("d", data[1:] + b"1", 1)
    assert len({fingerprint("e", data, 1), *changed}) == 3


def test_a_url_reads_like_the_same_folder_on_disk(tmp_path):
    clip = make(tmp_path / "2024-01-31" / "13.05.30.mp4", X264)
    url = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe(f"{url}/2024-01-31/13.05.30.mp4", clip.read_bytes())
    local, remote = open_timeline([tmp_path]), open_timeline([url + "/"])
    assert remote.sources[0].digest == local.sources[0].digest
    np.testing.assert_array_equal(remote.time, local.time)
    np.testing.assert_array_equal(fetch(remote, [33])[0].luma, fetch(local, [33])[0].luma)
    assert names_in(remote.sources[0].url) == ["13.05.30.mp4"]


def test_public_urls_hold_no_credentials():
    assert public_url("s3://key:secret@bucket/a@b.mp4?signature=1") == "s3://bucket/a@b.mp4"
    assert public_url("/footage/who@home?.mp4") == "/footage/who@home?.mp4"


def waiting(path, meanwhile=lambda: None):
    sources = find_sources([path])
    indexes = {source.name: index_file(source) for source in sources}
    meanwhile()
    return unfinished(sources, indexes, folder=path.is_dir())


def test_only_files_still_being_written_wait(tmp_path):
    data = make(tmp_path / "1.mp4", X264).read_bytes()
    last = shutil.copy(tmp_path / "1.mp4", tmp_path / "2.mp4")
    assert waiting(tmp_path) == set()
    assert waiting(tmp_path, lambda: last.write_bytes(data + b"more")) == {"2.mp4"}
    if sys.platform == "linux":
        with (tmp_path / "1.mp4").open("ab"):
            assert waiting(tmp_path) == {"1.mp4"}

    last.write_bytes(data[: len(data) // 2])
    assert waiting(tmp_path) == {"2.mp4"}
    assert waiting(last) == set()
    os.utime(last, (0, last.stat().st_mtime - 120))
    assert waiting(tmp_path) == set()
