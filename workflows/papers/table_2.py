"""Table 2 of the FDR paper: error rates on squares, with the FPR or the FDR controlled."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from PIL import Image

from fgbg_dask import detect, evaluate, squares_on_noise
from fgbg_dask.analysis.synthetic import still_background

OBJECTS = 1, 10, 25
PRINTED = {
    (1, "fpr"): (7.8e-3, 6.8e-4),
    (1, "fdr"): (9.4e-5, 9.8e-4),
    (10, "fpr"): (7.3e-3, 7.0e-3),
    (10, "fdr"): (4.7e-4, 9.1e-3),
    (25, "fpr"): (6.4e-3, 1.6e-2),
    (25, "fdr"): (1.8e-3, 1.8e-2),
}
NOTE = """\
The paper omits its set-up. The frame and square sizes, the noise and the objects' levels were
fitted to this table. `ours` is given the true background, and `estimated` takes a median for it."""


@contextmanager
def paper_settings() -> Iterator[dict[str, Any]]:
    """One Gaussian about the true background, equation 5 as printed, and no refinement."""
    with TemporaryDirectory() as folder:
        Image.fromarray(still_background()).save(picture := Path(folder, "background.png"))
        yield {
            "model": "gaussian",
            "empty_scene": str(picture),
            "variance": 6,
            "tail": "erfc",
            "alpha": 0.01,
            "foreground_passes": 0,
            "mrf_passes": 0,
        }


def measure() -> pd.DataFrame:
    rows = []
    with paper_settings() as settings:
        for objects in OBJECTS:
            frames, truth = squares_on_noise(objects)
            for control in ("fpr", "fdr"):
                ours, estimated = (
                    evaluate(detect(frames, threshold=control, **values), truth).summary()
                    for values in (settings, settings | {"empty_scene": None})
                )
                for rate, printed in zip(("fpr", "fnr"), PRINTED[objects, control], strict=True):
                    names = objects, control.upper(), rate.upper()
                    rows.append(
                        (*names, printed, ours[rate], ours[rate] / printed - 1, estimated[rate])
                    )
    columns = ["objects", "controlled", "rate", "printed", "ours", "difference", "estimated"]
    return pd.DataFrame(rows, columns=columns)


def describe(table: pd.DataFrame) -> str:
    shown = table.assign(difference=table["difference"].map("{:+.0%}".format))
    return f"{shown.to_string(index=False, float_format='{:.1e}'.format)}\n{NOTE}"
