"""The demo, the examples that build on it, and the statistics workflow."""

import runpy
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from generated import clock, command
from PIL import Image

from fgbg_dask.analysis.events import find_events
from fgbg_dask.store.generate import generate_store

ROOT = Path(__file__).parents[2]
PRINTED = {
    "activity_plots": "pavement",
    "events_in_a_zone": "0003_",
    "frames_in_memory": " 50 ",
}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("demo")):
        assert command("demo").exit_code == 0
    return folder


def test_the_demo_finds_the_three_cars_of_the_near_lane_and_can_run_again(demo):
    folder = demo / "fgbg-demo"
    (folder / "notes.txt").write_text("mine")
    assert command("demo", "-o", folder).exit_code == 0
    assert len(find_events(folder / "result.zarr", zones="300,305,40,50")) == 3
    assert Image.open(folder / "masks.png").width > 3 * 640
    assert (folder / "notes.txt").read_text() == "mine"


def test_the_demo_does_not_replace_what_it_did_not_make(tmp_path):
    (tmp_path / "street.mp4").write_text("mine")
    assert command("demo", "-o", tmp_path).exit_code == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_the_examples_run_in_a_new_process(demo, script):
    done = subprocess.run([sys.executable, script], cwd=demo, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert PRINTED.get(script.stem, "\n") in done.stdout


def test_the_weekly_statistics_do_not_take_an_outage_for_calm(tmp_path, monkeypatch, capsys):
    for day, busy_minutes in (("2026-03-01", 144), ("2026-03-02", 288), ("2026-03-08", 720)):
        fraction = [0.1] * busy_minutes + [0] * (1440 - busy_minutes)
        path = tmp_path / "archive" / "gate" / f"{day}.zarr"
        generate_store(path, clock(day, 1440, 60), foreground_fraction=fraction)
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "archive"), "-o", str(tmp_path)])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(ROOT / "workflows" / "weekly_statistics.py"), run_name="__main__")
    assert "35.0% of 48.0 h; the week before: 10.0% of 24.0 h" in capsys.readouterr().out
    days = pd.read_csv(tmp_path / "gate.csv", index_col="day")
    assert days.loc["2026-03-08"].tolist() == [24, 12]
    assert Image.open(tmp_path / "gate.png").width == 1100
