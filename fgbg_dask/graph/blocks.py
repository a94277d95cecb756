"""Plan a recording: which frames share a background model, and which frames build it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.errors import SettingsError
from fgbg_dask.frames import Flags, Indices, Seconds
from fgbg_dask.settings import Detection

SAMPLES = 48  # in a window of three blocks: the one before, its own and the one after
MIN_FRAMES = 3
BLOCK_FRAMES = 60  # the fewest in a whole block, however slow a time-lapse is
KEY_REACH_SECONDS = 10.0  # the furthest that a sample moves back to be near a key frame
KEY_STEP_SECONDS = 0.3  # between samples that move back to the same key frame


@dataclass(frozen=True)
class Block:
    """Frames `start` to `stop` (exclusive) of the timeline, and the samples of their model.

    A frame's result depends only on the settings, that frame and its block's `samples`; in the
    sliding model, on the frames before it. No samples means that the recording is too short.
    """

    start: int
    stop: int
    recording_start: int
    samples: tuple[int, ...]


def plan_blocks(seconds: Seconds, key: Flags, settings: Detection, first: int = 0) -> list[Block]:
    """The blocks of one recording, whose frames begin at timeline index `first`."""
    span = settings.window_seconds
    steps = np.minimum(np.diff(seconds, prepend=seconds[0]), span / BLOCK_FRAMES)
    # Rounding keeps the plan the same whichever origin and unit the times were stored in.
    clock = np.round(np.cumsum(steps), 4)
    keys = np.flatnonzero(key)
    edges = [*np.flatnonzero(np.diff(clock // span, prepend=-1)).tolist(), len(clock)]
    blocks = []
    for start, stop in pairwise(edges):
        if len(clock) < MIN_FRAMES:
            samples = np.arange(0)
        elif settings.model == "sliding":
            samples = np.arange(max(start - settings.history, 0), start + 1)
        else:
            samples = _window_samples(clock, keys, clock[start] // span * span, span)
        blocks.append(Block(first + start, first + stop, first, tuple((first + samples).tolist())))
    return blocks


def middle_frame(seconds: Seconds, span: tuple[float, float]) -> int:
    """The frame that stands for the setting `empty_seconds`."""
    if span[0] > seconds[-1]:
        raise SettingsError(
            f"empty_seconds starts at {span[0]:g} s, and the footage ends at {seconds[-1]:g} s."
        )
    return int(_frames_at(seconds, np.array([span[0] + min(span[1], seconds[-1])]) / 2)[0])


def _window_samples(clock: Seconds, keys: Indices, begin: float, span: float) -> Indices:
    """Frames spread over the window, moved to where they are cheap to decode."""
    low, high = max(begin - span, 0), min(begin + 2 * span, clock[-1])
    long = high - low >= 2 * span
    if long:  # a fixed grid, so that neighbouring blocks share their samples
        spacing = 3 * span / SAMPLES
        wanted = spacing * np.arange(round(low / spacing), int(high / spacing) + 1)[:SAMPLES]
    else:
        wanted, spacing = np.linspace(low, high, SAMPLES, retstep=True)
    if not len(keys):
        return np.unique(_frames_at(clock, wanted))
    places = _frames_at(clock, wanted)
    after = np.searchsorted(keys, places, "right")
    earlier, later = keys[np.maximum(after - 1, 0)], keys[np.minimum(after, len(keys) - 1)]
    behind = wanted - clock[earlier]
    nearest = np.where(np.abs(behind) <= np.abs(clock[later] - wanted), earlier, later)
    if long:  # with no key frame near, the frames soon after one cost little, and differ from it
        rank = np.round(behind / spacing).astype(np.int64)
        soon = np.maximum(
            _frames_at(clock, clock[earlier] + KEY_STEP_SECONDS * rank), earlier + rank
        )
        places = np.where(
            (rank > 0) & (behind <= KEY_REACH_SECONDS), np.minimum(soon, places), places
        )
    return np.unique(np.where(np.abs(clock[nearest] - wanted) <= spacing / 2, nearest, places))


def _frames_at(clock: Seconds, times: NDArray[np.floating]) -> Indices:
    return np.maximum(np.searchsorted(clock, times + 1e-5, "right") - 1, 0)
