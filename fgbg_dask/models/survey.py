"""The window model's view of a whole block: its lighting states, and the background of each."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fgbg_dask.frames import Flags, Frames, Indices
from fgbg_dask.kernels.window import scene
from fgbg_dask.kernels.window.clock import Clock, find_clocks
from fgbg_dask.kernels.window.grids import Grid, Picture, probes_of
from fgbg_dask.kernels.window.light import Light, unclipped
from fgbg_dask.kernels.window.light_fit import RELIT_SHARE
from fgbg_dask.kernels.window.states import Glance, best_fit, group_by_lighting, is_other_lighting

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


@dataclass(frozen=True)
class Survey:
    """All that the tiles of a block share."""

    grid: Grid
    indices: Indices
    brightness: Picture
    """(sample, row, column): the luma of the background at the probes, in each sample's light."""
    states: list[State]
    clocks: list[Clock]

    @classmethod
    def of(cls, samples: Frames, indices: Indices, empty_scene: Frames | None) -> Self:
        grid = Grid.of(samples.shape)
        pictures, details = grid.thumbnails(samples), grid.details(samples.luma)
        probes = probes_of(pictures)
        groups = group_by_lighting(probes)
        states = [_state(pictures, details, members, empty_scene, grid) for members in groups]
        lit = best_fit(probes, [state.reference for state in states])
        clocks = [clock for members in groups for clock in find_clocks(samples, members)]
        return cls(grid, indices, lit.brightness, states, clocks)

    def glance(self, frames: Frames, indices: Indices) -> tuple[Glance, Flags]:
        """The lighting of whole frames, and whether it differs from that of the sample before."""
        glance = best_fit(self.grid.probes(frames), [state.reference for state in self.states])
        before = self.brightness[np.maximum(np.searchsorted(self.indices, indices) - 1, 0)]
        step = np.abs(glance.brightness - before) / (before + 20)
        most = (step > NOTICEABLE).mean(axis=(1, 2)) > 0.5
        part = (step > 2 * NOTICEABLE).mean(axis=(1, 2)) > RELIT_SHARE
        return glance, most | part | glance.light.relit


def _state(
    pictures: Picture, details: Picture, members: Indices, empty_scene: Frames | None, grid: Grid
) -> State:
    def in_light_of(background: scene.Thumbnails) -> tuple[Picture, Light, scene.Thumbnails]:
        reference = probes_of(scene.unweighted(background))
        light = Light.measure(probes_of(pictures), reference)
        return (
            reference,
            light,
            scene.weighted(unclipped(light.undo_thumbnails(pictures), pictures)),
        )

    # The background shows best once the light is undone, and the light is measured against it.
    pictures, details, count = pictures[members], details[members], len(members)
    as_seen = scene.weighted(pictures)
    rough = scene.recurring_background(as_seen[:: 2 if count > 24 else 1])
    # Patches of different light leave seams in it, so a whole sample serves if one is near enough.
    hidden = (scene.distance(as_seen, rough) > 3 * scene.DIFFERS).mean(axis=(1, 2))
    if hidden.min() < 0.2:
        rough = as_seen[hidden.argmin()]
    _, _, thumbnails = in_light_of(rough)
    background = scene.without_ghosts(thumbnails, scene.recurring_background(thumbnails))
    if empty_scene is not None:
        light = Light.measure(grid.probes(empty_scene), probes_of(scene.unweighted(background)))
        if is_other_lighting(light)[0]:
            empty_scene = None
        else:
            pictures = np.concatenate([pictures, grid.thumbnails(empty_scene)])
            details = np.concatenate([details, grid.details(empty_scene.luma)])
            background = scene.weighted(light.undo_thumbnails(pictures[-1:]))[0]
    reference, light, thumbnails = in_light_of(background)
    kept = scene.background_cells(thumbnails, background, trust_last=empty_scene is not None)
    restless = scene.restlessness(light.undo_thumbnails(details)[:count, 0], kept[:count])
    return State(members, reference, light, kept, restless, empty_scene)
