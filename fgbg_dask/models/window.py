"""The default model: a kernel density in colour over samples from before and after the frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.frames import Bytes, Flags, Frames, Indices, half
from fgbg_dask.kernels.evidence import SCORE_STEPS, SURPRISE_STEPS, Evidence, p_of
from fgbg_dask.kernels.window import cleaning, fit, score
from fgbg_dask.kernels.window.clock import INKS, Clock
from fgbg_dask.kernels.window.fit import LUMA_PLANES, SLOTS, Density
from fgbg_dask.kernels.window.grids import Cells, Picture
from fgbg_dask.kernels.window.scene import SWAY
from fgbg_dask.kernels.window.states import MAX_STATES, Glance
from fgbg_dask.models.base import Fitted, Model, Window
from fgbg_dask.models.survey import State, Survey

BAND_QUADS = 8192  # fitted at a time, so that all their samples stay in cache
CALM_LEVELS = 2.0  # the restlessness at which doubt begins
DOUBT_SLOPE, MAX_DOUBT = 5.0, 8.0  # nats per e-fold of restlessness, and in all
BORDER_DOUBT = 1.25  # times as much at the edge, where branches swing in from outside


class WindowModel(Model):
    @property
    def fit_halo_pixels(self) -> int:
        return fit.FIT_HALO

    @property
    def bytes_per_pixel(self) -> int:
        return MAX_STATES * (SLOTS + 4) * (3 if self.colour else 2) // 2

    def survey(self, samples: Frames, indices: Indices, empty_scene: Frames | None) -> Survey:
        return Survey.of(samples, indices, empty_scene)

    def glance(self, frames: Frames, indices: Indices, survey: Survey) -> tuple[Glance, Flags]:
        return survey.glance(frames, indices)

    def fit(self, samples: Frames, survey: Survey, window: Window) -> "WindowFitted":
        quiet = score.quiet_excess(3 if self.colour else 1, self.settings.alpha)
        scale = self.settings.bandwidth_scale
        rows, columns = (survey.grid.cells(side) for side in window)
        return WindowFitted(
            samples.shape,
            (survey.grid.probe_cells(window[0]), survey.grid.probe_cells(window[1])),
            [_fit_state(samples, survey, state, window, quiet, scale) for state in survey.states],
            [_doubt(state.restless).take(rows, 0).take(columns, 1) for state in survey.states],
            -np.inf if self.settings.threshold == "fixed" else quiet,
        )


@dataclass(frozen=True)
class WindowFitted(Fitted):
    """One density, and one map of doubt, for each lighting state."""

    shape: tuple[int, int]
    probes: tuple[Cells, Cells]
    densities: list[Density]
    doubts: list[Bytes]
    quiet: float

    def score(self, frames: Frames, glance: Glance, out: Evidence, *, exact: bool = False) -> None:
        raw = _even(frames)
        whole = out if raw is frames else Evidence.blank(raw.luma.shape)
        quiet = -np.inf if exact else self.quiet
        for run, state, light in glance.runs:
            lit = light.undo(raw[run], *self.probes)
            model = self.densities[state], self.doubts[state], quiet
            score.score_frames(
                raw.luma[run], lit, glance.narrowing[run], self.probes, *model, whole.part(run)
            )
        if whole is not out:
            out.copy_from(whole.part(slice(None), slice(self.shape[0]), slice(self.shape[1])))

    def crop(self, window: Window) -> "WindowFitted":
        rows, columns = (slice(side.start // 2, half(side.stop)) for side in window)
        return WindowFitted(
            (window[0].stop - window[0].start, window[1].stop - window[1].start),
            (self.probes[0][rows], self.probes[1][columns]),
            [density.crop(rows, columns) for density in self.densities],
            [doubts[rows, columns] for doubts in self.doubts],
            self.quiet,
        )

    def background(self, glance: Glance) -> NDArray[Any]:
        mean = np.stack([self.densities[state].luma for state in glance.state])
        gain = self._by_pixel(self._by_quad(glance.light.gain))
        return np.clip(self._crop(mean) * gain + glance.light.offset[:, :1, None], 0, 255)

    def water_level(self, p_threshold: NDArray[np.float64], glance: Glance) -> NDArray[Any]:
        channels = 1 + len(self.densities[0].chroma)
        significant = p_of(score.score_table(channels)) <= p_threshold[:, None]
        excess = np.where(significant.any(1), significant.argmax(1) / SURPRISE_STEPS, np.inf)
        sharpness = np.stack([self.densities[state].sharpness for state in glance.state])
        sharpness = np.maximum(sharpness * self._by_quad(glance.narrowing), 1)
        luma, chroma = score.LOG_WIDTH[sharpness.astype(np.uint8)].swapaxes(0, 1)
        log_total = score.LOG_SLOTS + luma + (channels - 1) * chroma
        return self._by_pixel(np.exp(-excess[:, None, None] - log_total))

    def _by_quad(self, by_probe: Picture) -> Picture:
        return by_probe.take(self.probes[0], axis=-2).take(self.probes[1], axis=-1)

    def _by_pixel(self, by_quad: NDArray[Any]) -> NDArray[Any]:
        return self._crop(by_quad.repeat(2, axis=1).repeat(2, axis=2))

    def _crop(self, even: NDArray[Any]) -> NDArray[Any]:
        return even[:, : self.shape[0], : self.shape[1]]


def _even(frames: Frames) -> Frames:
    """Frames of whole quads: an odd last row or column is repeated."""
    extra = [(0, size % 2) for size in frames.shape]
    if extra == [(0, 0), (0, 0)]:
        return frames
    return Frames(np.pad(frames.luma, [(0, 0), *extra], "edge"), frames.chroma)


def _doubt(restless: Picture) -> Bytes:
    """In leaves and water outliers come in clusters, so it takes a larger patch to be an object."""
    nats = DOUBT_SLOPE * np.log(np.maximum(restless / CALM_LEVELS, 1))
    nats = np.minimum(nats, MAX_DOUBT) * BORDER_DOUBT
    nats[SWAY:-SWAY, SWAY:-SWAY] /= BORDER_DOUBT
    return np.rint(nats * SCORE_STEPS).astype(np.uint8)


def _fit_state(
    samples: Frames, survey: Survey, state: State, window: Window, quiet: float, scale: float
) -> Density:
    height, width = samples.shape
    top, columns = window[0].start, window[1]
    planes = LUMA_PLANES + samples.chroma_planes.shape[1]
    density = Density.empty(half(height), half(width), planes)
    kept = state.kept.take(survey.grid.cells(columns), axis=2)
    restless = state.restless.take(survey.grid.cells(columns), axis=1)
    band_height = 2 * max(BAND_QUADS // half(width), 8)
    for start in range(0, height, band_height):
        stop = min(start + band_height, height)
        band = slice(max(start - fit.FIT_HALO, 0), min(stop + fit.FIT_HALO, height))
        rows = slice(top + band.start, top + band.stop)
        raw = samples.crop(band, slice(0, width))
        if len(state.members) < len(raw):
            raw = raw[state.members]
        if state.empty_scene is not None:
            raw = Frames.join([raw, state.empty_scene.crop(rows, columns)])
        probes = survey.grid.probe_cells(rows), survey.grid.probe_cells(columns)
        lit = state.light.undo(_even(raw), *probes)
        quads, cells = fit.split_quads(lit), survey.grid.cells(rows)
        zones = [(clock, _quads_of(clock, rows.start, columns.start)) for clock in survey.clocks]
        lines = [(clock, zone, quads[..., *zone].copy()) for clock, zone in zones]
        change = cleaning.clean(quads, kept.take(cells, axis=1), restless.take(cells, axis=0))
        for clock, zone, line in lines:
            if line.size:
                quads = fit.as_slots(quads)
                quads[..., *zone] = _with_inks(fit.as_slots(line), clock)
        core = slice((start - band.start) // 2, half(stop - band.start))
        fit.fit_rows(quads, change, core, quiet, scale, density, start // 2)
    return density


def _quads_of(clock: Clock, top: int, left: int) -> Window:
    rows, columns = (
        slice(max(side.start - origin, 0) // 2, half(max(side.stop - origin, 0)))
        for side, origin in ((clock.rows, top), (clock.columns, left))
    )
    return rows, columns


def _with_inks(line: Bytes, clock: Clock) -> Bytes:
    """A clock's line keeps all its samples, and each pixel may take any of the line's colours."""
    inks, spacing = clock.inks[:, :, None, None], SLOTS // INKS
    line[1::spacing, :LUMA_PLANES], line[1::spacing, LUMA_PLANES:] = inks[:, :1], inks[:, 1:]
    line[2::spacing, :LUMA_PLANES] = inks[:, :1]  # thin strokes keep their ground's chroma
    return line
