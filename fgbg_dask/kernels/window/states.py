"""Lighting states: samples too unlike for one model, such as by day and under infrared."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from fgbg_dask.frames import Flags, Indices
from fgbg_dask.kernels.squares import blur, grow
from fgbg_dask.kernels.window.grids import Picture
from fgbg_dask.kernels.window.light import Light
from fgbg_dask.kernels.window.light_fit import CHANGED, DARK

MAX_STATES = 3
OFFSET_LIMIT = 20  # levels: a larger offset hints at another tone curve, which no gain undoes
GAIN_LIMIT = 1.4  # samples further apart than this factor differ in noise and clipping too
STEADY = 0.05  # a state has three samples in which less than this share of the picture differs


@dataclass(frozen=True)
class Glance:
    """Some frames' lighting: the state that suits each, and its light relative to that state."""

    state: Indices
    light: Light
    brightness: Picture
    """(time, row, column): the luma of the background at the probes."""
    narrowing: Picture
    """(time, 2, row, column): below 1 where the kernels of luma or chroma must be broader."""

    @cached_property
    def runs(self) -> list[tuple[slice, int, Light]]:
        """Consecutive frames of one state, whose light needs undoing in all or in none."""
        kinds = (2 * self.state + self.light.same).tolist()
        starts = [i for i, kind in enumerate(kinds) if not i or kind != kinds[i - 1]]
        runs = (slice(*ends) for ends in pairwise([*starts, len(kinds)]))
        return [(run, self.state[run.start], self.light.part(run)) for run in runs]


def _narrowing(light: Light) -> Picture:
    # Undoing a low gain amplifies the noise.
    narrowing = np.minimum(light.gain * np.float32(1.25), 1)[:, None].repeat(2, axis=1)
    narrowing[:, 1] /= 1 + np.abs(light.gain - 1)  # and how colours follow it is less certain
    if light.relit.any():
        misfit = grow(blur(np.abs(light.residual[light.relit]), 1), 1)
        misfit[grow(blur(light.edges[light.relit], 1) < -0.25, 1)] = 0  # objects, not light
        narrowing[light.relit, 0] /= np.maximum(misfit / 4, 1)
    return narrowing


def best_fit(probes: Picture, references: list[Picture]) -> Glance:
    """For each frame, the reference that explains it best, and its light relative to that one."""
    lights = [Light.measure(probes, reference) for reference in references]
    best, light = np.zeros(len(probes), np.int64), lights[0]
    if len(lights) > 1:
        best = np.argmin([_cost(each) for each in lights], axis=0)
        times = np.arange(len(probes))
        light = Light(*(np.stack(parts)[best, times] for parts in zip(*lights, strict=True)))
    levels = np.array([reference[0] for reference in references])[best]
    brightness = np.minimum(light.gain * levels + light.offset[:, :1, None], 255)
    return Glance(best, light, brightness, _narrowing(light))


def _cost(light: Light) -> Picture:
    """What the light leaves unexplained, and a little for how far it had to go."""
    misfit = np.minimum(np.abs(light.residual), 16) + 4 * np.abs(np.log(light.gain))
    return misfit.mean(axis=(1, 2)) + np.abs(light.offset).sum(axis=1) / 16


def is_other_lighting(light: Light, still: Flags | bool = True) -> Flags:
    """Which frames need a model of their own. `still` says which look like the next or the last."""
    gain, misfit = np.median(light.gain, axis=(1, 2)), np.abs(light.residual)
    strong = misfit > CHANGED
    share = strong.mean(axis=(1, 2))
    touched = grow(strong, max(1, min(strong.shape[1:]) // 10)).mean(axis=(1, 2))
    # An infrared lamp draws other edges than daylight, but unlike an object it reaches all over.
    everywhere = (share > 0.3) & (touched > 0.72)
    # So does a knock to the camera, which changes less and keeps the edges' directions.
    everywhere |= (share > 0.03) & (touched > 0.35) & ((strong * light.edges).sum(axis=(1, 2)) > 5)
    return (
        light.relit
        | everywhere & still
        | (np.abs(np.log(gain)) > np.log(GAIN_LIMIT))
        | (np.abs(light.offset[:, 0]) > OFFSET_LIMIT)
    )


def _texture(probes: Picture) -> float:
    return float(np.abs(np.diff(probes[0])).sum())


def group_by_lighting(probes: Picture) -> list[Indices]:
    """Split the samples into states. Those of a passing light join the state most like them."""
    alike = (np.abs(np.diff(probes[:, 0], axis=0)) > CHANGED).mean(axis=(1, 2)) < STEADY
    still = np.r_[alike, False] | np.r_[False, alike]
    left = np.arange(len(probes))
    references: list[Picture] = []
    for _ in range(2 * MAX_STATES):
        if len(left) < 3 or len(references) == MAX_STATES:
            break
        # The sample nearest to the median is typical of the largest state that is left.
        apart = np.abs(probes[left] - np.median(probes[left], axis=0)).sum(axis=(1, 2, 3))
        typical = probes[left[apart.argmin()]]
        light = Light.measure(probes[left], typical)
        other = is_other_lighting(light, still[left]) & (apart > apart.min())
        covered = (
            bool(references)
            and typical[0].mean() > DARK
            and _texture(typical) < _texture(references[0]) / 5
        )
        if np.count_nonzero(~other & (light.changed < STEADY)) >= 3 and not covered:
            references.append(typical)
        left = left[other]
    if len(references) < 2:
        return [np.arange(len(probes))]
    best = best_fit(probes, references).state
    groups = [np.flatnonzero(best == state) for state in range(len(references))]
    return [group for group in groups if len(group) >= 3] or [np.arange(len(probes))]
