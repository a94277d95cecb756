"""The compile policy of every kernel: cached, serial, free of the GIL and without fastmath."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, wraps
from operator import is_not
from pathlib import Path
from typing import Any

import numba
import numpy as np
from filelock import FileLock
from numba.core.compiler_lock import global_compiler_lock

Function = Callable[..., Any]
_njit: Function = numba.njit


def _cache_lock() -> FileLock | None:
    """A lock beside numba's cache, or None if neither the package nor the home can be written."""
    try:
        folder = _njit(_cache_lock, cache=True).stats.cache_path
    except RuntimeError:
        return None
    return FileLock(Path(folder, "kernels.lock"))


_LOCK = _cache_lock()
_CACHE = _LOCK is not None


def is_compiled() -> bool:
    """Whether an earlier run left compiled kernels. Asking does not import or load them."""
    return _LOCK is not None and any(Path(_LOCK.lock_file).parent.glob("guf-refinement*.nbi"))


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    """A cache entry is several files. Mixed from two processes, they crash every later run."""
    with global_compiler_lock, _LOCK or nullcontext():
        yield


def kernel(function: Function) -> Any:
    """Compile a function of arrays on its first call."""
    compiled = _njit(function, cache=_CACHE, nogil=True, error_model="numpy")
    compiled.compile = _one_at_a_time()(compiled.compile)
    return compiled


def inner(function: Function) -> Any:
    """Compile a step of a kernel. It cannot allocate, and so pays no reference counting."""
    return _njit(
        function, _nrt=False, error_model="numpy", no_cpython_wrapper=True, forceinline=True
    )


def gufunc(types: str, layout: str) -> Callable[[Function], Function]:
    """Compile a kernel to a gufunc, which loops over any leading dimensions.

    The result is a plain function, which Dask can pickle. A gufunc trusts `::1` without checking,
    and `Lanes` trust that rows are contiguous. So inputs are copied here if they must be, and
    outputs (all passed by the caller) must already be fit. Without `::1`, a tile can be a view.
    """
    inputs = layout.split("->")[0].count("(")
    whole = ["::1" in kind for kind in re.findall(r"\w+(?:\[.*?])?", types)]

    def fitted(array: Any, contiguous: bool) -> Any:
        if not isinstance(array, np.ndarray) or array.flags.c_contiguous:
            return array
        return array.copy() if contiguous or array.strides[-1] != array.itemsize else array

    def decorate(function: Function) -> Function:
        @cache
        @_one_at_a_time()
        def compiled() -> Any:
            return numba.guvectorize([f"void({types})"], layout, cache=_CACHE)(function)

        @wraps(function)
        def call(*arguments: Any) -> None:
            fit = list(map(fitted, arguments, whole))
            if any(map(is_not, fit[inputs:], arguments[inputs:])):
                raise ValueError(f"{function.__name__} writes to contiguous arrays only")
            compiled()(*fit)

        return call

    return decorate
