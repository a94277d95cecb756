"""The Markov random field: each pixel's threshold leans toward its neighbours' labels."""

import numpy as np

from fgbg_dask.frames import Bytes
from fgbg_dask.kernels.compile import inner, kernel
from fgbg_dask.kernels.evidence import SCORE_STEPS, SURPRISE_STEPS, Steps
from fgbg_dask.kernels.rows import any_set, copy_row, count_neighbours, slide_down


@inner
def _within(place: int, radius: int, size: int, framed: bool) -> int:
    """How many rows, or columns, of a pixel's neighbourhood count."""
    return 2 * radius + 1 if framed else min(place + radius + 1, size) - max(place - radius, 0)


@inner
def _to_votes(
    ratio: Steps,
    doubt: Bytes,
    ceiling: int,
    per_doubt: int,
    across: Steps,
    down: int,
    gamma: float,
    votes: Steps,
) -> None:
    """The most foreground neighbours at which each pixel of a row is still background.

    Equation 8 says foreground where ratio + (Q_F - Q_B) / gamma > 0, and Q_F + Q_B is known.
    """
    per_step = np.float32(gamma / SURPRISE_STEPS)
    for x in range(ratio.size):
        lean = np.float32(min(ratio[x], np.int16(ceiling - per_doubt * doubt[x]))) * per_step
        neighbours = np.float32(np.int16(down * across[x] - 1))
        most = np.floor((neighbours - lean) * np.float32(0.5))
        votes[x] = np.int32(min(max(most, np.float32(-1)), neighbours))


@kernel
def mrf_passes(
    ratio: Steps,
    doubt: Bytes,
    ceiling: int,
    hopeful: Bytes,
    labels: Bytes,
    busy: Bytes,
    passes: int,
    radius: int,
    gamma: float,
    framed: bool,
) -> None:
    """Apply equation 8 to all `labels` at once, `passes` times.

    Doubt lowers the ratio's `ceiling`, so that small patches in restless places wear away. It is
    lifted for the last of several passes, which gives the survivors their corners back. Places
    outside the frame are background if `framed`, and otherwise not neighbours. `hopeful` and `busy`
    say which rows have a positive ratio, and labels.
    """
    height, width = labels.shape
    columns, counts = np.zeros(width + 2 * radius, np.uint8), np.zeros(width, np.int16)
    across = np.empty(width, np.int16)
    for x in range(width):
        across[x] = _within(x, radius, width, framed)
    new, votes = np.empty_like(labels), np.empty_like(ratio)
    stirred, changed, known = busy.copy(), np.zeros(height, np.uint8), np.zeros(height, np.uint8)
    for number in range(passes):
        lifted = 0 < number == passes - 1
        per_doubt = 0 if lifted else SURPRISE_STEPS // SCORE_STEPS
        columns[:] = 0
        for y in range(height):
            slide_down(labels, busy, y, radius, columns)
            changed[y] = 0
            # A row needs work only if its votes are new, or labels near it have just changed.
            fresh = (lifted and known[y] and any_set(doubt[y])) or (not number and hopeful[y])
            if fresh or any_set(stirred[max(y - radius, 0) : y + radius + 1]):
                if fresh or not known[y]:
                    down = _within(y, radius, height, framed)
                    _to_votes(ratio[y], doubt[y], ceiling, per_doubt, across, down, gamma, votes[y])
                    known[y] = 1
                count_neighbours(columns, labels[y], radius, counts)
                changed[y] = _vote(counts, votes[y], labels[y], new[y])
        for y in range(height):
            stirred[y] = changed[y]
            if changed[y]:
                busy[y] = copy_row(new[y], labels[y])


@inner
def _vote(counts: Steps, votes: Steps, old: Bytes, new: Bytes) -> np.uint8:
    """Set a row's new labels, and return whether any differs from the old."""
    changed = np.uint8(0)
    for x in range(counts.size):
        new[x] = label = np.uint8(counts[x] > votes[x])
        changed = np.uint8(changed | label ^ old[x])
    return changed
