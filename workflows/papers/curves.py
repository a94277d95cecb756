"""Figures 1 and 2 of the foreground-adaptive paper: four variants on a restless background."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scenes import sheet
from tqdm import tqdm

from fgbg_dask import Settings, detect, evaluate, objects_over
from fgbg_dask.analysis.synthetic import Synthetic
from fgbg_dask.frames import Bytes

PRESET = Settings(preset="paper")
THETAS = 0, 1e-8, 1e-6, 1e-4, 0.002, PRESET.theta, 0.02
VARIANTS = {
    "P_B": {"foreground_passes": 0, "mrf_passes": 0},
    "P_B/P_F": {"mrf_passes": 0},
    "P_B + MRF": {"foreground_passes": 0},
    "P_B/P_F + MRF": {},
}
ADDITIONS = [
    ("P_B", "P_B/P_F"),
    ("P_B + MRF", "P_B/P_F + MRF"),
    ("P_B", "P_B + MRF"),
    ("P_B/P_F", "P_B/P_F + MRF"),
]


def scene(background: Bytes) -> Synthetic:
    """Objects that arrive once the model has warmed up."""
    return objects_over(background, start=PRESET.history)


def measure(scene: Synthetic) -> pd.DataFrame:
    rows = []
    runs = list(product(("closed", "open"), VARIANTS, THETAS))
    for loop, name, theta in tqdm(runs, leave=False, disable=None):
        values = VARIANTS[name] | {"theta": theta, "closed_loop": loop == "closed"}
        scores = evaluate(detect(scene.frames, PRESET, **values), scene.truth).summary()
        rates = {rate: scores[rate] for rate in ("fpr", "fnr", "total_error", "f_measure")}
        rows.append({"loop": loop, "variant": name, "theta": theta} | rates)
    return pd.DataFrame(rows)


def change_in_misses(before: pd.DataFrame, after: pd.DataFrame) -> str:
    """The mean change of FNR at equal FPR, over the stretch of FPR that both curves cover."""
    curves = [curve[curve["fpr"] > 0].sort_values("fpr") for curve in (before, after)]
    low, high = max(c["fpr"].min() for c in curves), min(c["fpr"].max() for c in curves)
    if not low < high:
        return "no FPR in common"
    shared = np.linspace(low, high)
    old, new = (np.interp(shared, curve["fpr"], curve["fnr"]).mean() for curve in curves)
    return f"{new / old - 1:+.0%} misses at equal FPR"


def describe(table: pd.DataFrame) -> str:
    printed = table[table["theta"] == PRESET.theta]
    lines = [printed.to_string(index=False, float_format="{:.3g}".format)]
    for loop, rows in table.groupby("loop"):
        for pair in ADDITIONS:
            change = change_in_misses(*(rows[rows["variant"] == name] for name in pair))
            lines.append(f"{loop} loop, from {pair[0]} to {pair[1]}: {change}")
    return "\n".join(lines)


def plot(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 4.2), dpi=110, layout="constrained")
    figure.suptitle(f"Theta goes from 0 to {THETAS[-1]}, left to right. Rings mark {PRESET.theta}.")
    axes = figure.subplots(1, 2, sharey=True)
    for ax, (loop, rows) in zip(axes, table.groupby("loop"), strict=True):
        for name, curve in rows.groupby("variant", sort=False):
            [line] = ax.plot(curve["fpr"], curve["fnr"], ".-", label=name)
            printed = curve.loc[curve["theta"] == PRESET.theta, ["fpr", "fnr"]].to_numpy()
            ax.plot(*printed.T, "o", color=line.get_color(), fillstyle="none", markersize=10)
        ax.set_xscale("function", functions=(lambda x: np.sqrt(np.abs(x)), np.square))
        ticks = [tick for tick in (0, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6) if tick < rows["fpr"].max()]
        ax.set_xticks(ticks, map(str, ticks))
        ax.set(
            title=f"{loop} loop",
            xlabel="false alarms (FPR), on a square-root scale",
            xlim=(0, None),
        )
        ax.grid(alpha=0.3)
    axes[0].set(ylabel="misses (FNR)", ylim=(0, None))
    axes[0].legend()
    return figure


def picture(scene: Synthetic) -> Figure:
    time = (PRESET.history + len(scene.frames)) // 2
    masks = [
        (name, detect(scene.frames[: time + 1], PRESET, **values)["mask"][time].values)
        for name, values in VARIANTS.items()
    ]
    return sheet(
        [[("frame", scene.frames[time]), *masks[:2]], [("truth", scene.truth[time]), *masks[2:]]]
    )
