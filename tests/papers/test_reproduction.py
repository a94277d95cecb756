"""The papers' results, from the workflow that regenerates them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fgbg_dask import detect, evaluate, objects_over, squares_on_noise
from fgbg_dask.video.encoding import write_video

REPRODUCE = Path(__file__).parents[2] / "workflows" / "papers" / "reproduce.py"
ALPHAS = 0.001, 0.01, 0.05
UNREFINED = {"foreground_passes": 0, "mrf_passes": 0}


def reproduce(*arguments):
    command = [sys.executable, REPRODUCE, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def regenerated(tmp_path_factory):
    """The output folder and what was printed, with small clips in place of a user's."""
    folder, random = tmp_path_factory.mktemp("papers"), np.random.default_rng(0)
    noise = random.normal(size=(110, 48, 64)) * np.linspace(8, 1, 64)
    restless = (120 + noise).round().astype(np.uint8)
    write_video(folder / "leaves.mp4", restless, 25, crf=0)
    write_video(folder / "road.mp4", objects_over(restless, size=16, start=90).frames, 25, crf=0)
    clips = "--background", folder / "leaves.mp4", "--footage", folder / "road.mp4"
    done = reproduce("-o", folder, *clips)
    assert done.returncode == 0, done.stderr
    return folder, done.stdout


def test_all_twelve_numbers_of_table_2_come_within_15_percent(regenerated):
    folder, printed = regenerated
    table = pd.read_csv(folder / "table_2.csv")
    assert len(table) == 12
    assert (abs(table["ours"] / table["printed"] - 1) <= 0.15).all()
    assert "fitted" in printed


def test_the_curves_run_from_no_detection_and_each_model_cuts_false_alarms(regenerated):
    folder, printed = regenerated
    table = pd.read_csv(folder / "curves.csv").set_index(["loop", "theta", "variant"]).sort_index()
    assert (table.xs(0, level="theta")["fpr"] == 0).all()
    for loop in ("open", "closed"):
        assert table.loc[loop].xs("P_B", level="variant")["fpr"].is_monotonic_increasing
        fpr = table.loc[(loop, 0.00811), "fpr"]
        assert fpr["P_B/P_F + MRF"] < fpr["P_B/P_F"] < fpr["P_B"]
        assert fpr["P_B + MRF"] < fpr["P_B"]
    assert "misses at equal FPR" in printed


def test_every_picture_is_drawn_and_none_is_overwritten(regenerated):
    folder, _ = regenerated
    for name in ("fdr_synthetic", "fdr_footage", "curves", "variants", "passes"):
        assert np.asarray(Image.open(folder / f"{name}.png").convert("L")).std() > 15
    again = reproduce("-o", folder)
    assert again.returncode == 1 and "already exists" in again.stderr


@pytest.mark.parametrize("objects", [1, 10, 25])
def test_the_default_model_keeps_the_false_discovery_rate_under_alpha(objects):
    frames, truth = squares_on_noise(objects)
    for alpha in ALPHAS:
        scores = evaluate(detect(frames, alpha=alpha, **UNREFINED), truth)
        assert scores.fdr <= alpha + 2 * scores.false_shares.std() / len(frames) ** 0.5
        assert scores.recall > 0.5


def test_with_no_objects_at_most_alpha_of_the_frames_have_a_discovery():
    frames, _ = squares_on_noise(0, frames=300, shape=(144, 176))
    for alpha in ALPHAS:
        share = (detect(frames, alpha=alpha, **UNREFINED).discoveries.values > 0).mean()
        assert share <= alpha + 2 * (alpha / len(frames)) ** 0.5
