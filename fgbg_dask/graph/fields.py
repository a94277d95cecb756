"""The intermediate fields of the method, worked out only on request."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from fgbg_dask.frames import Flags, Frames, Indices
from fgbg_dask.graph.method import EVERY, Method, Results
from fgbg_dask.kernels.evidence import Evidence, density_of, p_of
from fgbg_dask.kernels.foreground import foreground_density
from fgbg_dask.kernels.squares import around
from fgbg_dask.models.base import Fitted

MODEL_FIELDS = ("background", "water_level", "background_density", "p_score")


def model_fields(
    method: Method, tiles: list[Fitted], frames: Frames, glance: Any, cutoff: Indices
) -> Results:
    """The fields that come from the background model, for whole frames."""
    wanted = set(MODEL_FIELDS) & set(method.settings.fields)
    fields: Results = {name: np.empty(frames.luma.shape, np.float32) for name in wanted}
    for tile, fitted in zip(method.model_tiles, tiles, strict=True):
        core, inner = (EVERY, *tile.core), (..., *tile.core_in_window)
        if "background" in wanted:
            fields["background"][core] = fitted.background(glance)[inner]
        if "water_level" in wanted and method.settings.threshold == "fixed":
            fields["water_level"][core] = method.settings.theta ** (3 if method.colour else 1)
        elif "water_level" in wanted:
            level = fitted.water_level(method.p_threshold(cutoff), glance)
            fields["water_level"][core] = level[inner]
        if wanted & {"background_density", "p_score"}:
            evidence = Evidence.blank(frames.luma[core].shape)
            method.score(fitted, frames.crop(*tile.window), glance, tile, evidence, exact=True)
            if "background_density" in wanted:
                fields["background_density"][core] = density_of(evidence.surprise)
            if "p_score" in wanted:
                fields["p_score"][core] = p_of(evidence.score)
    return fields


def refinement_fields(method: Method, frames: Frames, evidence: Evidence, first: Flags) -> Results:
    """The labels after each pass, P_F from those labels, and the last pass's threshold on P_B."""
    refinement, wanted = method.refinement, method.settings.fields
    foreground_passes, mrf_passes = refinement.foreground_passes, refinement.mrf_passes

    @cache
    def labels(passes: int) -> Flags:
        mask = np.empty_like(first)
        foreground = min(passes, foreground_passes)
        early = replace(refinement, foreground_passes=foreground, mrf_passes=passes - foreground)
        early.apply(frames, evidence, first, mask)
        return mask if method.ignored is None else mask & ~method.ignored

    @cache
    def density(passes: int, radius: int = refinement.foreground_radius) -> Any:
        out = np.empty(first.shape)
        model = radius, refinement.kernels, refinement.flat_share
        foreground_density(
            frames.luma, frames.chroma_planes, labels(passes).view(np.uint8), *model, out
        )
        return out

    fields: Results = {}
    for name in wanted:
        kind, _, number = name.rpartition("_")
        if number.isdigit():
            fields[name] = labels(int(number)) if kind == "labels" else density(int(number))
    if "effective_threshold" in wanted:
        threshold = density(foreground_passes - 1) if foreground_passes else density(0, radius=0)
        if mrf_passes:
            last, radius = labels(foreground_passes + mrf_passes - 1), refinement.mrf_radius
            inside = around(np.ones(method.shape, np.int16), radius, np.add)
            neighbours = (2 * radius + 1) ** 2 - 1 if refinement.framed else inside - 1
            foreground = around(last.astype(np.int16), radius, np.add) - last
            lean = 2 * foreground - neighbours  # Q_F - Q_B
            threshold = threshold * np.exp(np.minimum(lean / refinement.gamma, 80))
        fields["effective_threshold"] = method.settings.theta * threshold
    return fields
