"""A container's timestamps, which can be absent, wrong or restarted, to true times."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fgbg_dask.frames import Flags, Indices, Seconds
from fgbg_dask.video.index import FRAME, LOST, NANOS, Table, rising

REORDERED = 4
"""How many frames apart storing and showing a frame usually are, at most."""
_LONGEST_SECONDS = 1e8
_MOST_LOST = 500_000


def usual_step(seconds: Seconds, fallback: float) -> float:
    steps = np.diff(np.sort(seconds[np.isfinite(seconds)]))
    steps = steps[steps > 0]
    return float(np.clip(np.median(steps) if len(steps) else fallback, 1e-6, 86400))


def _running_median(values: Seconds | Indices, radius: int) -> Seconds:
    if not len(values):
        return np.empty(0)
    return np.median(sliding_window_view(np.pad(values, radius, "reflect"), 2 * radius + 1), axis=1)


def continuous(seconds: Seconds, key: Flags, step: float) -> Seconds:
    """Each packet's time, with missing and wild ones replaced and restarted clocks joined up."""
    numbers = np.arange(len(seconds))
    known = np.isfinite(seconds)
    if not known.any():
        return numbers.astype(float) * step
    lead = np.interp(numbers, numbers[known], (seconds - numbers * step)[known])
    around = _running_median(lead, 2)
    wild = np.abs(lead - around) > max(60, 100 * step)
    seconds = np.where(known & ~wild, seconds, np.where(wild, around, lead) + numbers * step)
    # A key frame is shown after all that was decoded before it, unless the clock was set back.
    starts = np.union1d(0, np.flatnonzero(key))
    ended = np.maximum.reduceat(seconds, starts)[:-1]
    begins = np.minimum.reduceat(seconds, starts)[1:]
    shifts = np.where(seconds[starts[1:]] < ended - step, ended + step - begins, 0)
    return seconds + np.repeat(np.r_[0, shifts.cumsum()], np.diff(starts, append=len(seconds)))


def frame_table(packets: Indices, seconds: Seconds, key: Flags, step: float) -> Table:
    """Frames in the order shown, with times from 0 that never stand still."""
    frames = np.empty(len(packets), FRAME)
    nanos = np.clip(seconds - seconds[0], 0, _LONGEST_SECONDS) * NANOS
    frames["packet"], frames["key"] = packets, key
    frames["nanos"] = rising(nanos.round().astype(np.int64), round(min(step / 20, 1e-3) * NANOS))
    return frames


def with_lost_frames(frames: Table, step: float, promised_seconds: float, *, cut: bool) -> Table:
    """Add lost frames in the holes beside damage, and up to the length that the header promised.

    A number that no honest file explains is replaced by a single frame, which still shows the loss.
    """
    nanos, lost = frames["nanos"], frames["packet"] == LOST
    spans = np.diff(nanos, append=round(min(promised_seconds, _LONGEST_SECONDS) * NANOS))
    local = np.r_[_running_median(spans[:-1], 4), step * NANOS]  # The rate may vary.
    counts = np.maximum(1, np.round(spans / local)).astype(np.int64)
    lost[-1] |= cut
    near_damage = np.convolve(lost, np.ones(2 * REORDERED + 1))[REORDERED:-REORDERED] > 0
    counts[:-1][~near_damage[:-1]] = 1
    if counts.sum() - len(frames) > min(_MOST_LOST, 200 * len(frames)):
        counts = np.minimum(counts, 2)
        spans = np.minimum(spans, round(2 * step * NANOS))
    filled = np.repeat(frames, counts)
    within = np.arange(len(filled)) - np.repeat(counts.cumsum() - counts, counts)
    filled["nanos"] += within * np.repeat(spans // counts, counts)
    filled["packet"][within > 0], filled["key"][within > 0] = LOST, False
    return filled
