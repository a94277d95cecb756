"""The window model's view of a whole block: its lighting states, and the background of each."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fgbg_dask.frames import Flags, Frames, Indices
from fgbg_dask.kernels.squares import blur, grow
from fgbg_dask.kernels.window import scene
from fgbg_dask.kernels.window.clock import Clock, find_clocks
from fgbg_dask.kernels.window.grids import Grid, Picture
from fgbg_dask.kernels.window.light import Light

THUMBNAIL_CELLS, PROBES = 6000, 800
PROBE_PIXELS = 4  # the side of the box that a probe averages
MAX_STATES = 3
GAIN_LIMIT = 1.7  # samples further apart than this factor have different noise, so separate models
NOTICEABLE = 0.1  # a change of gain since the last sample that is flagged


@dataclass(frozen=True)
class State:
    """The samples that share one lighting, such as those before a lamp comes on."""

    members: Indices
    reference: Picture
    """The background at the probes."""
    light: Light
    """Of each member."""
    kept: Flags
    """(member, row, column): the thumbnail cells that show the background."""
    restless: Picture
    """(row, column), in levels."""
    empty_scene: Frames | None
    """The user's picture, if it was taken in this lighting. Then it is the last member."""


class Glance(NamedTuple):
    """Some frames' lighting: the state that suits each, and its light relative to that state."""

    state: Indices
    light: Light
    narrowing: Picture
    """(time, row, column): below 1 where the model fits this light badly, and must be broader."""


@dataclass(frozen=True)
class Survey:
    """All that the tiles of a block share."""

    probes: Grid
    thumbnails: Grid
    indices: Indices
    states: list[State]
    clocks: list[Clock]

    @classmethod
    def of(cls, samples: Frames, indices: Indices, empty_scene: Frames | None) -> Self:
        grids = Grid.of(samples.shape, PROBES), Grid.of(samples.shape, THUMBNAIL_CELLS)
        probes = grids[0].means(samples, PROBE_PIXELS)
        groups = _group_by_lighting(probes)
        states = [_state(samples, probes, members, empty_scene, *grids) for members in groups]
        return cls(*grids, indices, states, find_clocks(samples))

    def glance(self, frames: Frames, indices: Indices) -> tuple[Glance, Flags]:
        """The lighting of whole frames, and whether it differs from that of the sample before."""
        probes = self.probes.means(frames, PROBE_PIXELS)
        chosen, light = _best_fit(probes, [state.reference for state in self.states])
        # Undoing a low gain amplifies the noise.
        narrowing = np.minimum(light.gain * np.float32(1.25), np.float32(1))
        if light.relit.any():
            misfit = grow(blur(np.abs(light.residual[light.relit]), 1), 1)
            narrowing[light.relit] /= np.maximum(misfit / 6, 1)
        changed = light.relit.copy()
        for time, before in enumerate(np.maximum(np.searchsorted(self.indices, indices) - 1, 0)):
            state = self.states[chosen[time]]
            place = min(np.searchsorted(state.members, before), len(state.members) - 1)
            levels = state.reference[0]
            step = (light.gain[time] - state.light.gain[place]) * levels
            step += light.offset[time, 0] - state.light.offset[place, 0]
            moved = np.abs(step).sum() > NOTICEABLE * (levels.sum() + 20 * levels.size)
            changed[time] |= moved or state.members[place] != before
        return Glance(chosen, light, narrowing), changed


def _best_fit(probes: Picture, references: list[Picture]) -> tuple[Indices, Light]:
    """For each frame, the reference that explains it best, and its light relative to that one."""
    lights = [Light.measure(probes, reference) for reference in references]
    if len(lights) == 1:
        return np.zeros(len(probes), np.int64), lights[0]
    costs = [
        (np.minimum(np.abs(light.residual), 16) + 4 * np.abs(np.log(light.gain))).mean(axis=(1, 2))
        + np.abs(light.offset).sum(axis=1) / 16
        for light in lights
    ]
    best, times = np.argmin(costs, axis=0), np.arange(len(probes))
    return best, Light(*(np.stack(parts)[best, times] for parts in zip(*lights, strict=True)))


def _is_other_lighting(light: Light) -> Flags:
    gain = np.median(light.gain, axis=(1, 2))
    return light.relit | (gain > GAIN_LIMIT) | (gain < 1 / GAIN_LIMIT)


def _group_by_lighting(probes: Picture) -> list[Indices]:
    """Split the samples into states. Those of a passing light join the state most like them."""
    left, references = np.arange(len(probes)), []
    while len(left) >= 3 and len(references) < MAX_STATES:
        # The sample nearest to the median is typical of the largest state that is left.
        apart = np.abs(probes[left] - np.median(probes[left], axis=0)).sum(axis=(1, 2, 3))
        typical = probes[left[apart.argmin()]]
        other = _is_other_lighting(Light.measure(probes[left], typical)) & (apart > apart.min())
        if np.count_nonzero(~other) >= 3:
            references.append(typical)
        left = left[other]
    if len(references) < 2:
        return [np.arange(len(probes))]
    best, _ = _best_fit(probes, references)
    groups = [np.flatnonzero(best == state) for state in range(len(references))]
    return [group for group in groups if len(group) >= 3] or [np.arange(len(probes))]


def _state(
    samples: Frames,
    probes: Picture,
    members: Indices,
    empty_scene: Frames | None,
    probe_grid: Grid,
    grid: Grid,
) -> State:
    def recurring(pictures: Picture) -> Picture:
        return scene.unweighted(scene.recurring_background(scene.weighted(pictures)))

    probes = probes[members]
    own = [np.arange(size, dtype=np.uint32) for size in probes.shape[2:]]
    reference = recurring(Light.measure(probes, recurring(probes)).undo_coarse(probes, *own))
    pictures = np.concatenate([grid.means(samples[member : member + 1]) for member in members])
    if empty_scene is not None:
        seen = probe_grid.means(empty_scene, PROBE_PIXELS)
        if _is_other_lighting(Light.measure(seen, reference))[0]:
            empty_scene = None
        else:
            probes = np.concatenate([probes, seen])
            pictures = np.concatenate([pictures, grid.means(empty_scene)])
    light = Light.measure(probes, reference)

    centres = (
        np.minimum(np.arange(0, n, grid.step) + grid.step // 2, n - 1) for n in samples.shape
    )
    y, x = centres
    rows, columns = ((places // probe_grid.step).astype(np.uint32) for places in (y, x))
    thumbnails = scene.weighted(light.undo_coarse(pictures, rows, columns))
    if empty_scene is None:
        background = scene.without_ghosts(thumbnails, scene.recurring_background(thumbnails))
    else:
        background = thumbnails[-1]
    kept = scene.background_cells(thumbnails, background, trust_last=empty_scene is not None)

    count = len(members)
    points = samples.luma[:, y[:, None], x][members, None].astype(np.float32)
    points = light(slice(count)).undo_coarse(points, rows, columns)[:, 0]
    restless = scene.restlessness(points, kept[:count])
    return State(members, reference, light, kept, restless, empty_scene)
