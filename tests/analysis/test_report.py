import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from generated import clock, command, store, two_days

from fgbg_dask.batch.nightly import run_batch
from fgbg_dask.schema import Status
from fgbg_dask.video.encoding import write_video

MARKUP = '<img src=x onerror="document.title=1"> $\\frac$'

CAMERAS = """
output = "archive"
[cameras.gate]
inputs = "gate"
zones = {post = "0,0,40,40"}
[cameras.yard]
inputs = "unplugged"
"""


def sections(page):
    found = re.findall(r'<script type="application/json">(.*?)</script>', page.read_text("utf-8"))
    return [json.loads(text)["events"] for text in found]


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A page of 130 events whose source is gone, with a gap, damage, and markup in every name."""
    folder = tmp_path_factory.mktemp("report")
    time = np.r_[clock("2026-03-02T10:00", 700, 1), clock("2026-03-02T11:00", 50, 1)]
    status = np.where(np.arange(750) >= 740, Status.DAMAGED, 0)
    patches = [(5 * n, 5 * n, 2, 2, 4, 4) for n in range(130)]
    names = {"files": [MARKUP + ".mp4"], "camera": MARKUP, "file_reason": [MARKUP]}
    url = store(folder / "r.zarr", 750, *patches, time=time, status=status, **names)
    done = command("report", url, "-o", folder / "r.html", "--region", f"</script>{MARKUP}=0,0,9,9")
    assert done.exit_code == 3
    return folder / "r.html"


def test_the_report_is_self_contained_and_lists_gaps_and_damage(busy):
    text = busy.read_text("utf-8")
    assert set(re.findall(r'(?:src|href)="(\w+):', text)) == {"data"}
    assert "<img src=x" not in text
    assert re.search(r"10:11:40<td>48\.3 min<td[^>]*>no footage", text)
    assert re.search(r"11:00:40<td>10 s<td[^>]*>damaged", text)
    assert "could not be read" in text
    [events] = sections(busy)
    assert len(events) == 130
    assert all(event["picture"].startswith("data:image/webp") for event in events)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_a_page_of_events_with_their_names_as_text(busy, tmp_path):
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    )
    flags += "--disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    arguments = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}", busy.as_uri()]
    page = subprocess.run(arguments, capture_output=True, text=True, check=True, timeout=120).stdout
    assert page.count("<figure>") == 60
    assert "1 to 60 of 130" in page
    assert "#1 · &lt;/script&gt;&lt;img src=x" in page
    assert "<title>Motion report: &lt;img" in page


def test_an_archive_has_a_section_for_each_camera_even_if_one_has_stopped(tmp_path):
    for camera in ("gate", "yard"):
        two_days(tmp_path / camera)
    page = tmp_path / "all.html"
    assert command("report", tmp_path, "-o", page).exit_code == 0
    assert [[event["lasts"] for event in events] for events in sections(page)] == [["5 s"]] * 2

    shutil.rmtree(tmp_path / "gate" / "2026-03-03.zarr")
    done = command("report", tmp_path, "--from", "2026-03-03", "-o", page, "--overwrite")
    assert done.exit_code == 3
    assert "has no results in that range" in page.read_text("utf-8")
    assert [[event["lasts"] for event in events] for events in sections(page)] == [["3 s"]]


def test_a_nights_report_has_its_new_days_each_cameras_zones_and_its_failures(tmp_path):
    frames = np.random.default_rng(0).normal(90, 2, (60, 48, 64)).astype(np.uint8)
    for n in range(10):
        frames[20 + n, 10:30, 4 * n : 4 * n + 20] = 220
    (tmp_path / "gate").mkdir()
    (config := tmp_path / "cameras.toml").write_text(CAMERAS)
    for day in ("02", "03"):
        write_video(tmp_path / "gate" / f"2026-03-{day}_10-00-00.mp4", frames, 10)
        night = run_batch(config, workers=0)
    done = command("report", night.report, "-o", page := tmp_path / "night.html")
    [[event]] = sections(page)
    assert (event["zone"], event["when"]) == ("post", "2026-03-03 10:00:02")
    assert done.exit_code == 3
    assert "unplugged" in done.stderr
    assert "unplugged" in page.read_text("utf-8")


def test_a_single_frame_that_was_not_analysed_still_has_a_report(tmp_path):
    url = store(tmp_path / "r.zarr", 1, start=None, status=np.array([Status.TOO_SHORT]))
    assert command("report", url, "-o", tmp_path / "r.html").exit_code == 3
    assert sections(tmp_path / "r.html") == [[]]
