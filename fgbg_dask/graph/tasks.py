"""Collect many tasks in one layer of a Dask graph.

`dask.delayed` makes a layer of each call, and building and culling those takes time that grows with
the square of their number.
"""

from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Alias, DataNode, List, Task, TaskRef
from numpy.typing import DTypeLike, NDArray

Chunks = tuple[tuple[int, ...], ...]


class Tasks:
    """Arguments are passed as they are, except that references are replaced by their results."""

    def __init__(self) -> None:
        self._name = uuid4().hex
        self._tasks: dict[Any, Any] = {}
        self._sources: list[Any] = []

    def constant(self, value: Any) -> TaskRef:
        """A value that is sent once, however many tasks use it, and is never hashed."""
        key = f"constant-{self._name}", len(self._tasks)
        self._tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def call(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        """A `list` among the arguments may hold references too."""
        key = f"{function.__name__.strip('_')}-{self._name}", len(self._tasks)
        nested = (List(*each) if isinstance(each, list) else each for each in arguments)
        self._tasks[key] = Task(key, function, *nested)
        return TaskRef(key)

    def chunks_of(self, array: da.Array) -> NDArray[Any]:
        """A reference to each chunk of an array, laid out as they are."""
        self._sources.append(array)
        references = np.empty(array.numblocks, object)
        for index in np.ndindex(array.numblocks):
            references[index] = TaskRef((array.name, *index))
        return references

    def array(
        self, name: str, parts: Sequence[TaskRef], chunks: Chunks, dtype: DTypeLike
    ) -> da.Array:
        """The array whose chunks are `parts`, in row order."""
        name, places = f"{name}-{self._name}", np.ndindex(*map(len, chunks))
        keys = [(name, *place) for place in places]
        own = {key: Alias(key, part.key) for key, part in zip(keys, parts, strict=True)}
        shared = HighLevelGraph.from_collections(self._name, self._tasks, self._sources)
        graph = HighLevelGraph(
            {**shared.layers, name: MaterializedLayer(own)},
            {**shared.dependencies, name: {self._name}},
        )
        return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))
