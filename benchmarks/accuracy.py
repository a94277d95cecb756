"""Score the default settings on labelled sequences, beside MOG2, KNN and SuBSENSE if installed.

    python benchmarks/accuracy.py LABELLED [--leaves CLIP] [--ablation] [--no-peers]

LABELLED holds one folder per sequence in CDnet's layout. CLIP is footage in which nothing but the
background moves.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import cv2
import dask
import numpy as np
import xarray as xr
from natsort import natsorted

import fgbg_dask
from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.window import cleaning, scene
from fgbg_dask.kernels.window.light import Light
from fgbg_dask.models import window
from fgbg_dask.video.encoding import write_video
from fgbg_dask.video.pictures import read_rgb
from fgbg_dask.video.reader import open_timeline

MEASURE_LIGHT = Light.measure


def steady_light(probes: Any, reference: Any) -> Light:
    return MEASURE_LIGHT(np.broadcast_to(reference, probes.shape), reference)


def median_background(thumbnails: Any) -> Any:
    return np.median(thumbnails, axis=0).astype(np.int16)


def keep_everything(thumbnails: Any, *_: Any, **__: Any) -> Any:
    return np.ones(thumbnails[:, 0].shape, bool)


# What is taken away: settings, or the object, name and stand-in of a part that has no setting.
ABLATIONS: dict[str, Any] = {
    "Nothing (the default)": {},
    "Colour": {"colour": False},
    "The foreground model": {"foreground_passes": 0},
    "The MRF": {"mrf_passes": 0},
    "The bounds on one pixel's evidence": {"robust": False},
    "Doubt in restless places": (window, "MAX_DOUBT", 0),
    "Dropping objects from the samples": (scene, "background_cells", keep_everything),
    "Dropping small objects too": (cleaning, "SMALL_OBJECT", 255),
    "The recurring background (a median instead)": (
        scene,
        "recurring_background",
        median_background,
    ),
    "The outline test for stopped objects": (scene, "GHOST", 0),
    "Undoing the light": (Light, "measure", steady_light),
}


def pictures(sequence: Path) -> Bytes:
    paths = natsorted((sequence / "input").iterdir())
    return np.stack([cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in paths])


def peers() -> dict[str, Callable[[], Any]]:
    found = {"MOG2": cv2.createBackgroundSubtractorMOG2, "KNN": cv2.createBackgroundSubtractorKNN}
    if find_spec("pybgs"):
        import pybgs

        found["SuBSENSE"] = pybgs.SuBSENSE
    return found


def peer_result(subtractor: Any, frames: Bytes) -> xr.Dataset:
    """OpenCV marks shadows with 127, which counts as background."""
    masks = [subtractor.apply(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)) == 255 for frame in frames]
    return xr.Dataset({"mask": (("time", "y", "x"), np.stack(masks))})


def through_the_command(footage: Path, sequence: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        outcome = fgbg_dask.run(footage, Path(folder, "result.zarr"), workers=0)
        return fgbg_dask.evaluate(outcome.store, sequence).f_measure


def sequence_row(sequence: Path, *, with_peers: bool) -> dict[str, float]:
    frames = pictures(sequence)
    row = {"fgbg": through_the_command(sequence / "input", sequence)}
    with tempfile.TemporaryDirectory() as folder:
        write_video(video := Path(folder, "clip.mp4"), frames, 25, crf=28)
        row["fgbg, CRF 28"] = through_the_command(video, sequence)
    for name, make in peers().items() if with_peers else ():
        row[name] = fgbg_dask.evaluate(peer_result(make(), frames), sequence).f_measure
    result = fgbg_dask.detect(frames, fields="labels_0").compute()
    row["False share, first test"] = fgbg_dask.evaluate(result, sequence, variable="labels_0").fdr
    row["False share, mask"] = fgbg_dask.evaluate(result, sequence).fdr
    return row


def restless_scores(frames: Bytes, **settings: Any) -> Iterator[float]:
    """The share of frames with any foreground, then F for objects placed over them."""
    yield float((fgbg_dask.detect(frames, **settings).foreground_fraction > 0).mean())
    placed, truth = fgbg_dask.objects_over(frames)
    yield fgbg_dask.evaluate(fgbg_dask.detect(placed, **settings), truth).f_measure


def echo_row(*cells: Any) -> None:
    click.echo("| " + " | ".join(f"{c:.3f}" if isinstance(c, float) else c for c in cells) + " |")


def echo_heading(*names: str) -> None:
    click.echo()
    echo_row(*names)
    click.echo("|---" * len(names) + "|")


def echo_ablation(sequences: list[Path], restless: Bytes | None) -> None:
    extra = () if restless is None else ("Leaves: frames with foreground", "Objects over leaves")
    echo_heading("Without", "Mean F", "Largest loss", *extra)
    footage, default = {sequence: pictures(sequence) for sequence in sequences}, None
    for name, change in ABLATIONS.items():
        settings = change if isinstance(change, dict) else {}
        with nullcontext() if change is settings else patch.object(*change):
            results = ((fgbg_dask.detect(footage[each], **settings), each) for each in sequences)
            scores = np.array([fgbg_dask.evaluate(*pair).f_measure for pair in results])
            more = () if restless is None else list(restless_scores(restless, **settings))
        default = scores if default is None else default
        worst = np.argmax(loss := default - scores)
        largest = f"{sequences[worst].name}, {loss[worst]:.3f}" if loss[worst] > 0 else ""
        echo_row(name, float(scores.mean()), largest, *more)


@click.command(help=__doc__)
@click.argument("labelled", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--leaves", type=click.Path(exists=True), help="A clip of a moving background.")
@click.option("--ablation", is_flag=True, help="Score the default without each of its parts.")
@click.option("--peers/--no-peers", "with_peers", default=True)
def main(labelled: Path, leaves: str | None, ablation: bool, with_peers: bool) -> None:
    dask.config.set(scheduler="synchronous")
    sequences = natsorted(
        (each.parent for each in labelled.glob("*/input")), lambda p: p.name.lower()
    )
    if not sequences:
        raise click.ClickException(f"{labelled} has no SEQUENCE/input folders.")
    restless = None
    if leaves:
        restless = np.stack(list(read_rgb(leaves, range(len(open_timeline([leaves]))))))
    if ablation:
        echo_ablation(sequences, restless)
        return
    rows = []
    for sequence in sequences:
        rows.append(row := sequence_row(sequence, with_peers=with_peers))
        if len(rows) == 1:
            echo_heading("Sequence", *row)
        echo_row(sequence.name, *row.values())
    echo_row("**Mean**", *np.mean([list(row.values()) for row in rows], axis=0).tolist())
    if restless is not None:
        with tempfile.TemporaryDirectory() as folder:
            stored = fgbg_dask.run(leaves, Path(folder, "result.zarr"), workers=0).open()
            share = float((stored.foreground_fraction > 0).mean())
        echo_heading("Frames with foreground, from the file", "From RGB", "F of placed objects")
        echo_row(share, *restless_scores(restless))


if __name__ == "__main__":
    main()
