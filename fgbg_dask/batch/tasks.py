"""What workers do. Each task gives its results in parts, and can safely run twice."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from fgbg_dask.batch.execute import pulse
from fgbg_dask.batch.keeping import Keeper
from fgbg_dask.errors import FgbgError
from fgbg_dask.frames import Flags, FrameReader, Frames, Indices, aligned_bytes
from fgbg_dask.schema import Status, Variable, chunk_frames, ingested_variables
from fgbg_dask.settings import Settings
from fgbg_dask.store.chunks import Chunks
from fgbg_dask.store.location import storage_errors
from fgbg_dask.store.lock import Lease
from fgbg_dask.urls import public
from fgbg_dask.video.indexing import index_file
from fgbg_dask.video.sources import Source

if TYPE_CHECKING:
    from fgbg_dask.graph.blocks import Block

T = TypeVar("T")
Results = dict[str, NDArray[Any]]

RETRY_SECONDS = (0.1, 1.0, 4.0)


class ReadError(FgbgError):
    """A read that failed every time. That says nothing of the footage, so it is not damage."""


def patiently(read: Callable[..., T], *arguments: Any) -> T:
    """Call `read`, again after a pause if it fails. A file that is gone is tried only twice."""
    pauses = iter(RETRY_SECONDS)
    while True:
        pulse()
        try:
            with storage_errors():
                return read(*arguments)
        except OSError as error:
            pause = next(pauses, None)
            if pause is None or (isinstance(error, FileNotFoundError) and pause > RETRY_SECONDS[0]):
                raise ReadError(
                    public(f"a read failed, and is left for the next run: {error}")
                ) from None
            time.sleep(pause)


class Reader(FrameReader, Protocol):
    def rescaled(self, indices: Indices) -> Flags: ...

    def close(self) -> None: ...


class _Patient(NamedTuple):
    reader: Reader

    def read(self, indices: Indices, out: Frames) -> Flags:
        return patiently(self.reader.read, indices, out)

    def sample(self, indices: Indices, out: Frames) -> Flags:
        return patiently(self.reader.sample, indices, out)


@dataclass(frozen=True, eq=False)
class Index:
    """Gives each source with its packed index or, as text, why it could not be read."""

    sources: Sequence[Source]

    def __iter__(self) -> Iterator[tuple[Source, bytes | str]]:
        for source in self.sources:
            try:
                yield source, patiently(index_file, source).to_bytes()
            except ReadError as error:
                yield source, str(error)


@dataclass(frozen=True, eq=False)
class Median:
    """Gives one frame: the median of the intact frames at `rows`, if there are any."""

    reader: Reader
    rows: Indices
    shape: tuple[int, int]
    colour: bool

    def __iter__(self) -> Iterator[Frames]:
        frames = Frames.empty(len(self.rows), self.shape, colour=self.colour)
        try:
            frames = frames[_Patient(self.reader).sample(self.rows, frames)]
        except ReadError:
            return
        if len(frames):
            yield Frames(
                _middle(frames.luma), None if frames.chroma is None else _middle(frames.chroma)
            )


def _middle(planes: NDArray[Any]) -> NDArray[Any]:
    """Sorts by swapping whole planes, which for a few of them is far quicker than `np.median`."""
    for _ in planes:
        for one, other in pairwise(planes):
            one[:], other[:] = np.minimum(one, other), np.maximum(one, other)
    return planes[None, len(planes) // 2]


class Labeller(Protocol):
    """Fills a store's variables for some frames: the `Detector`, or `Copier`."""

    def allocate(self, count: int) -> Results: ...

    def run(
        self, reader: FrameReader, block: "Block", start: int, stop: int, out: Results
    ) -> None: ...


@dataclass(frozen=True)
class DetectorNeeds:
    """Gives a detector's bytes, and if its kernels are compiled. The client never loads numba."""

    settings: Settings
    shape: tuple[int, int]
    colour: bool

    def __iter__(self) -> Iterator[tuple[int, bool]]:
        from fgbg_dask.graph.detector import memory_bytes
        from fgbg_dask.kernels.compile import is_compiled

        yield memory_bytes(self.settings, self.shape, colour=self.colour), is_compiled()


def new_detector(*arguments: Any) -> Labeller:
    from fgbg_dask.graph.detector import Detector

    return Detector(*arguments)


@dataclass(frozen=True)
class Copier:
    """What `ingest` does in place of detecting."""

    shape: tuple[int, int]
    colour: bool

    def allocate(self, count: int) -> Results:
        variables = ingested_variables(colour=self.colour)
        names = variables.keys() - {"resized"}
        return {name: aligned_bytes(variables[name].shape(count, self.shape)) for name in names}

    def run(self, reader: FrameReader, block: "Block", start: int, stop: int, out: Results) -> None:
        intact = reader.read(np.arange(start, stop), Frames(out["luma"], out.get("chroma")))
        out["status"][:] = np.where(intact, Status.ANALYSED, Status.DAMAGED)


class Part(NamedTuple):
    """The small results of the frames at `rows`, whose pixels are in the store.

    `failures` has the first frame of each piece that could not be read, and why.
    """

    rows: Indices
    columns: Results
    failures: dict[int, str]


@dataclass(frozen=True, eq=False)
class Stretch:
    """Fills whole chunks from frame `start` on, and gives a `Part` for each.

    `todo`, `lost` and `key` cover those chunks. A failed read costs the rest of its block or, if
    the model is `chained` through time, of its recording. `kept_frames` is the `Keeper`'s capacity.
    """

    lease: Lease
    variables: dict[str, Variable]
    shape: tuple[int, int]
    start: int
    todo: Flags
    lost: Flags
    key: Flags
    blocks: Sequence["Block"]
    chained: bool
    reader: Reader
    kept_frames: int
    new_labeller: Callable[[], Labeller]

    def __iter__(self) -> Iterator[Part]:
        """One chunk is written while the next is labelled, so a slow store costs no time."""
        with closing(self.reader), ThreadPoolExecutor(1) as writer:
            writing = None
            for chunk in self._labelled():
                part = writing and writing.result()
                writing = writer.submit(self._store, *chunk)
                if part:
                    yield part
            if writing:
                yield writing.result()

    def _labelled(self) -> Iterator[tuple[int, Results, Flags, dict[int, str]]]:
        """Each chunk's first frame, its results, which of them are new, and its failures."""
        size = chunk_frames(self.shape)
        labeller, reader = self.new_labeller(), Keeper(_Patient(self.reader), self.kept_frames)
        buffers = cycle([labeller.allocate(size), labeller.allocate(size)])
        stops = np.array([block.stop for block in self.blocks])
        given_up = None
        for low in range(0, len(self.todo), size):
            first, window = self.start + low, slice(low, low + size)
            out, done, failures = next(buffers), self.todo[window].copy(), {}
            for number, start, stop in _pieces(self.todo[window], stops - first):
                block = self.blocks[number]
                unit = block.recording_start if self.chained else block.start
                try:
                    if unit != given_up:
                        piece = {name: values[start:stop] for name, values in out.items()}
                        reader.expect(first + start, *self._outlook(number, first + start))
                        labeller.run(reader, block, first + start, first + stop, piece)
                        continue
                except ReadError as error:
                    labeller, given_up = self.new_labeller(), unit
                    failures[first + start] = str(error)
                done[start:stop] = False
            out["status"][self.lost[window]] = Status.DAMAGED
            yield first, out, done, failures

    def _outlook(self, number: int, start: int) -> tuple[Flags, set[int]]:
        """The key flags of a block from `start` on, and the samples that the next block adds."""
        block, *others = self.blocks[number : number + 2]
        later = {row for other in others for row in other.samples}.difference(block.samples)
        return self.key[start - self.start : block.stop - self.start], later

    def _store(self, first: int, out: Results, done: Flags, failures: dict[int, str]) -> Part:
        """Write the pixels of the frames `done`, and keep those of the others."""
        self.lease.check()
        rows = first + np.flatnonzero(done)
        columns = {"resized": self.reader.rescaled(rows)}
        for name, values in out.items():
            if not self.variables[name].has_pixels:
                columns[name] = values[done]
            elif done.any():
                chunks = Chunks(self.lease.location, name, self.variables[name], self.shape)
                chunks.update(first // len(done), values, done)
        return Part(rows, columns, failures)


def _pieces(todo: Flags, stops: Indices) -> Iterator[tuple[int, int, int]]:
    """Block number, start and stop of each run of frames to do that lies in one block."""
    numbers = np.where(todo, np.searchsorted(stops, np.arange(len(todo)), "right"), -1)
    edges = np.flatnonzero(np.diff(numbers, prepend=-1, append=-1)).tolist()
    return ((numbers[start], start, stop) for start, stop in pairwise(edges) if todo[start])
