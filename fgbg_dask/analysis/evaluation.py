"""Score masks against ground truth, by the papers' error rates and by CDnet's measures."""

import re
from collections import Counter
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import xarray as xr
from dask import delayed
from PIL import Image

from fgbg_dask.analysis import drawing, results
from fgbg_dask.errors import InputError, SettingsError
from fgbg_dask.frames import Flags, Indices
from fgbg_dask.schema import Status

FOREGROUND, SHADOW = 255, 50  # CDnet's labels. Shadow counts as background; others are not scored
PICTURES = (".png", ".bmp", ".jpg", ".jpeg", ".tif", ".tiff", ".pgm")
ABSENT, STRIDE = "not in the result", "left out by the stride"


@dataclass(frozen=True)
class Evaluation:
    """Pixel counts of each scored frame, and the rates over all of them. 0 / 0 gives NaN."""

    frames: Indices
    """The numbers that the truth gives to the scored frames."""
    true_positives: Indices
    false_positives: Indices
    false_negatives: Indices
    true_negatives: Indices
    unanalysed: dict[str, int]
    """How many frames have truth and no mask, by reason. No count includes them."""

    @property
    def pixels(self) -> Indices:
        """M: the pixels scored in each frame."""
        errors = self.false_positives + self.false_negatives
        return self.true_positives + self.true_negatives + errors

    @property
    def fpr(self) -> float:
        """False positives as a share of all pixels, as in the papers."""
        return _share(self.false_positives, self.pixels)

    @property
    def fnr(self) -> float:
        """Misses as a share of all pixels, as in the papers."""
        return _share(self.false_negatives, self.pixels)

    @property
    def total_error(self) -> float:
        return self.fpr + self.fnr

    @property
    def false_shares(self) -> Any:
        """V / R of each frame: the false share of its detections, or zero if it has none."""
        return self.false_positives / np.maximum(self.false_positives + self.true_positives, 1)

    @property
    def fdr(self) -> float:
        """The realised false discovery rate: the mean of `false_shares`."""
        return _share(self.false_shares, self.pixels > 0)

    @property
    def precision(self) -> float:
        return _share(self.true_positives, self.true_positives + self.false_positives)

    @property
    def recall(self) -> float:
        return _share(self.true_positives, self.true_positives + self.false_negatives)

    @property
    def f_measure(self) -> float:
        hits = 2 * self.true_positives
        return _share(hits, hits + self.false_positives + self.false_negatives)

    def summary(self) -> dict[str, Any]:
        """The totals and rates as plain values."""
        counts = ("true_positives", "false_positives", "false_negatives", "true_negatives")
        rates = ("precision", "recall", "f_measure", "fpr", "fnr", "total_error", "fdr")
        return (
            {"scored_frames": len(self.frames), "unanalysed_frames": self.unanalysed}
            | {name: int(getattr(self, name).sum()) for name in counts}
            | {name: getattr(self, name) for name in rates}
        )


def evaluate(
    result: results.Result,
    truth: Any,
    *,
    frames: tuple[int, int] | None = None,
    first_number: int | None = None,
    variable: str = "mask",
) -> Evaluation:
    """Compare the masks of a store or a Dataset with `truth`, outside any ignored regions.

    `truth` is a sequence's folder in CDnet's layout, a folder of numbered pictures, or an array of
    (time, y, x) that holds booleans or CDnet's labels. `frames` is the first and last number to
    score, by default those in `temporalROI.txt`. `first_number` is the number of the footage's
    first frame, by default taken from the file names; an array counts from 0.
    """
    result = results.as_result(result)
    if variable not in result or result[variable].dtype != bool or result[variable].ndim != 3:
        raise SettingsError(f"the result has no labels named {variable!r}.")
    if isinstance(truth, str | PathLike):
        paths, first, scored = _read_folder(Path(truth))
        numbers, labels = np.array(list(paths)), np.array(list(paths.values()), object)
        own, frames = _frame_numbers(result, first, first_number), frames or scored
    else:
        labels = _checked(truth, result, whole=first_number is None)
        numbers = np.arange(len(labels))
        own = np.arange(result.sizes["time"]) * results.stride(result) + (first_number or 0)
    wanted = numbers if frames is None else numbers[(numbers >= frames[0]) & (numbers <= frames[1])]
    shared, _, places = np.intersect1d(wanted, own, return_indices=True)
    if not len(shared):
        asked = f" and the range to score is {frames[0]} to {frames[1]}," if frames else ""
        raise InputError(
            f"the result has frames {own.min()} to {own.max()}, the truth has {numbers[0]} to "
            f"{numbers[-1]},{asked} so no frame can be scored."
        )

    stored = result[variable].variable
    if not stored.chunks:  # so that a store is not read all at once
        lengths = tuple(np.diff(results.mask_chunks(result)).tolist())
        stored = stored.chunk({"time": lengths}, name=uuid4().hex)
    masks = stored.data[places].rechunk({1: -1, 2: -1})
    tested = drawing.resized(results.tested_pixels(result), results.source_shape(result))
    parts = np.split(numbers.searchsorted(shared), np.cumsum(masks.chunks[0])[:-1])
    tasks = [
        delayed(_count)(mask, delayed(_take(labels, part), traverse=False), tested)
        for mask, part in zip(masks.to_delayed(False).ravel(), parts, strict=True)
    ]
    status = result["status"].data if "status" in result else np.zeros(len(own), np.uint8)
    counts, status = da.compute(tasks, status)  # together, so that a lazy result is detected once
    analysed = status[places] == Status.ANALYSED

    reasons = Counter(map(results.status_text, status[places][~analysed]))
    absent = np.setdiff1d(wanted, shared)
    skipped = (absent - own[0]) % results.stride(result) > 0
    reasons += Counter({STRIDE: int(skipped.sum()), ABSENT: int((~skipped).sum())})
    hits, false, missed, rest = np.concatenate(counts)[analysed].T
    return Evaluation(shared[analysed], hits, false, missed, rest, dict(reasons))


def _share(part: Any, whole: Any) -> float:
    return float(part.sum() / whole.sum()) if whole.any() else float("nan")


def _take(labels: Any, places: Indices) -> Any:
    """The labels at increasing `places`, without a copy where they are consecutive."""
    run = labels[places[0] : places[-1] + 1]
    return run if len(run) == len(places) else labels[places]


def _checked(truth: Any, result: xr.Dataset, *, whole: bool) -> Any:
    labels = np.asarray(truth)
    if labels.ndim != 3 or labels.dtype.kind not in "biu":
        raise InputError(
            "the truth must be a folder, or booleans or labels of (time, y, x), "
            f"and this is {labels.dtype} of {labels.shape}."
        )
    if whole and -(-len(labels) // results.stride(result)) != result.sizes["time"]:
        raise InputError(
            f"the truth has {len(labels)} frames and the result has {result.sizes['time']}. "
            "Pass first_number, the index in the truth of the result's first frame."
        )
    return labels


def _number(name: str | Path) -> int | None:
    """The last number in a picture's name."""
    path = Path(name)
    digits = re.findall(r"\d+", path.stem)
    is_picture = path.suffix.lower() in PICTURES and not path.name.startswith(".")
    return int(digits[-1]) if digits and is_picture else None


def _numbered(folder: Path) -> dict[int, Path]:
    paths: dict[int, Path] = {}
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if (number := _number(path)) is not None and paths.setdefault(number, path) != path:
            raise InputError(f"{paths[number]} and {path.name} are both frame {number}.")
    return dict(sorted(paths.items()))


def _read_folder(folder: Path) -> tuple[dict[int, Path], int, tuple[int, int] | None]:
    """The pictures by number, the number of the sequence's first frame, and the range to score."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder of the ground truth.")
    if (folder / "groundtruth").is_dir():
        folder /= "groundtruth"
    if not (paths := _numbered(folder)):
        raise InputError(f"{folder} holds no numbered pictures, such as gt000001.png.")
    sequence = folder.resolve().parent if folder.resolve().name == "groundtruth" else folder
    first = min(_numbered(sequence / "input"), default=min(*paths, 1))
    if not (limits := sequence / "temporalROI.txt").is_file():
        return paths, first, None
    try:
        low, high = map(int, limits.read_text("utf-8-sig").split())
    except ValueError:
        raise InputError(f"{limits} must hold the first and last frame numbers to score.") from None
    return paths, first, (low, high)


def _frame_numbers(result: xr.Dataset, first: int, given: int | None) -> Indices:
    """The truth's number for each frame of the result. Numbered pictures keep their own."""
    places = np.arange(result.sizes["time"]) * results.stride(result)
    if results.is_stored(result):
        named = [_number(name) for name in result["file_name"].values]
        if given is None and None not in named and len(set(named)) == len(named):
            return np.array(named)[result["source"].values]
        if len(named) == 1:
            places = result["source_frame"].values
    return places + (first if given is None else given)


def _read_labels(path: Path) -> Any:
    try:
        with Image.open(path) as picture:
            return np.asarray(picture.convert("L"))
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} cannot be read as a picture: {error}") from None


def _count(masks: Flags, truths: Any, tested: Flags) -> Indices:
    """(time, 4): true and false positives, then false and true negatives."""
    counts = np.empty((len(masks), 4), np.int64)
    for time, (mask, truth) in enumerate(zip(masks, truths, strict=True)):
        name, labels = (
            (truth, _read_labels(truth)) if isinstance(truth, Path) else ("the truth", truth)
        )
        if labels.shape != tested.shape:
            sizes = ["{1}x{0}".format(*each.shape) for each in (labels, tested)]
            raise InputError(f"{name} is {sizes[0]}, and the footage is {sizes[1]}.")
        mask = drawing.resized(mask, tested.shape)
        foreground = tested & (labels == (FOREGROUND if labels.max() > 1 else 1))
        background = tested & ((labels == 0) | (labels == SHADOW))
        hits, false = np.count_nonzero(mask & foreground), np.count_nonzero(mask & background)
        missed, rest = np.count_nonzero(foreground) - hits, np.count_nonzero(background) - false
        counts[time] = hits, false, missed, rest
    return counts
