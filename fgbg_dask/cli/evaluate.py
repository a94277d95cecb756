"""`fgbg evaluate`."""

import json
import math
from typing import Any

import click

RATES = {
    "precision": ("precision", ".4f", ""),
    "recall": ("recall", ".4f", ""),
    "f_measure": ("F-measure", ".4f", ""),
    "fpr": ("FPR", ".2e", "false positives, of all scored pixels"),
    "fnr": ("FNR", ".2e", "misses, of all scored pixels"),
    "total_error": ("total error", ".2e", "FPR + FNR"),
    "fdr": ("realised FDR", ".4f", "false share of a frame's detections, in the mean"),
}


@click.command()
@click.argument("result")
@click.argument("truth")
@click.option(
    "--frames",
    type=(int, int),
    metavar="FIRST LAST",
    help="The frame numbers to score. Default: those in temporalROI.txt, or else all.",
)
@click.option(
    "--first-number",
    type=click.IntRange(0),
    metavar="N",
    help="The truth's number for the first frame of the footage. Default: from the file names.",
)
@click.option("--variable", default="mask", help="Other stored labels to score, such as labels_0.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with the pixel counts.")
def command(result: str, truth: str, as_json: bool, **options: Any) -> None:
    """Score the masks in the store RESULT against the ground truth in the folder TRUTH.

    TRUTH is a sequence in CDnet's layout, or any folder of numbered pictures. Level 255 is
    foreground, 0 and 50 (shadow) are background, and other levels are not scored. Frames that were
    not analysed are listed, and left out of every figure.
    """
    from fgbg_dask.analysis.evaluation import STRIDE, evaluate
    from fgbg_dask.analysis.results import status_text
    from fgbg_dask.schema import Status

    scores = evaluate(result, truth, **options)
    summary = scores.summary()
    summary |= {name: None for name in RATES if math.isnan(summary[name])}
    if as_json:
        click.echo(json.dumps(summary, indent=1))
    else:
        span = f", from {scores.frames[0]} to {scores.frames[-1]}" if len(scores.frames) else ""
        click.echo(f"{'frames scored':15}{len(scores.frames):,}{span}")
        for reason, count in scores.unanalysed.items():
            click.echo(f"{'not scored':15}{count:,} ({reason})")
        for name, (title, form, note) in RATES.items():
            value = "undefined" if summary[name] is None else format(summary[name], form)
            click.echo(f"{title:15}{value:11}{note}".rstrip())
    if scores.unanalysed.keys() - {STRIDE, status_text(Status.WARM_UP)} or not len(scores.frames):
        raise SystemExit(3)
