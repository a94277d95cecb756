"""Decode once the frames that are wanted twice: as samples of a model, and to be labelled.

Samples are mostly key frames, which are cheap. In a short window, as in a short clip or at the end
of a recording, they lie between key frames, and reaching them costs another pass over the footage.
"""

from collections.abc import Collection

import numpy as np

from fgbg_dask.frames import Flags, FrameReader, Frames, Indices

# Keeping a frame costs about this share of decoding it.
COPYING_SHARE = 0.25


class Keeper:
    """A `FrameReader` that holds up to `capacity` frames of another for their second use."""

    def __init__(self, reader: FrameReader, capacity: int) -> None:
        self._reader, self._capacity = reader, capacity
        self._room: Frames | None = None
        self._held: dict[int, tuple[int, bool]] = {}  # a frame's place, and whether it is intact
        self.expect(0, np.zeros(0, bool), ())

    def expect(self, start: int, key: Flags, later_samples: Collection[int]) -> None:
        """The frames from `start` on, which have these `key` flags, are the next to be read.

        Their own samples may be asked for before that, and `later_samples` will be afterwards.
        """
        self._start, self._key, self._later = start, key, later_samples

    def read(self, indices: Indices, out: Frames) -> Flags:
        rows = indices.tolist()
        count = next((at for at, row in enumerate(rows) if row not in self._held), len(rows))
        if not count:
            intact = self._reader.read(indices, out)
        else:
            intact = np.array([self._give(row, out, at) for at, row in enumerate(rows[:count])])
            intact = np.append(intact, self._reader.read(indices[count:], out[count:]))
            for row in rows[:count]:
                del self._held[row]
        for at, row in enumerate(rows):
            if row in self._later:
                self._keep(row, out[at : at + 1], intact[at])
        return intact

    def sample(self, indices: Indices, out: Frames) -> Flags:
        intact, missing = np.zeros(len(indices), bool), np.ones(len(indices), bool)
        self._give_held(indices, out, intact, missing)
        self._held = {}
        if len(ahead := self._worth_reading(indices[missing])):
            read = self._reader.read(ahead, self._room_for(out)[: len(ahead)])
            self._held = dict(zip(ahead.tolist(), enumerate(read.tolist()), strict=True))
            self._give_held(indices, out, intact, missing)
        for start, stop in np.flatnonzero(np.diff(np.r_[False, missing, False])).reshape(-1, 2):
            intact[start:stop] = self._reader.sample(indices[start:stop], out[start:stop])
        return intact

    def _worth_reading(self, samples: Indices) -> Indices:
        """The next frames, if the way to the samples leads through many of them anyway."""
        count = len(self._key)
        if count > self._capacity:  # The way to any later sample starts at a key frame.
            count = np.flatnonzero(self._key[: self._capacity + 1]).max(initial=0)
        rows = self._start + np.arange(count)
        group, sampled = self._key[:count].cumsum(), np.isin(rows, samples)
        next_sampled = np.minimum.accumulate(np.where(sampled, group, count + 1)[::-1])[::-1]
        return rows if np.count_nonzero(next_sampled == group) > COPYING_SHARE * count else rows[:0]

    def _room_for(self, frames: Frames) -> Frames:
        if self._room is None:
            colour = frames.chroma is not None
            self._room = Frames.empty(self._capacity, frames.shape, colour=colour)
        return self._room

    def _keep(self, row: int, frame: Frames, intact: bool) -> None:
        taken = {place for place, _ in self._held.values()}
        if (place := next((n for n in range(self._capacity) if n not in taken), None)) is not None:
            self._room_for(frame)[place : place + 1] = frame
            self._held[row] = place, intact

    def _give(self, row: int, out: Frames, at: int) -> bool:
        place, intact = self._held[row]
        out[at : at + 1] = self._room_for(out)[place : place + 1]
        return intact

    def _give_held(self, indices: Indices, out: Frames, intact: Flags, missing: Flags) -> None:
        for at, row in enumerate(indices.tolist()):
            if row in self._held:
                intact[at], missing[at] = self._give(row, out, at), False
