"""The compile policy of every kernel: cached, serial, free of the GIL and without fastmath."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, wraps
from hashlib import sha256
from operator import is_not
from pathlib import Path
from typing import Any

import numba
import numpy as np
from filelock import FileLock
from numba.core.compiler_lock import global_compiler_lock

Function = Callable[..., Any]
_njit: Function = numba.njit


def _cache_folder(function: Function) -> Path:
    return Path(_njit(function, cache=True).stats.cache_path)


def _cache_lock() -> FileLock | None:
    """A lock beside numba's cache, or None if neither the package nor the home can be written."""
    try:
        return FileLock(_cache_folder(_cache_lock) / "kernels.lock")
    except RuntimeError:
        return None


_LOCK = _cache_lock()
_CACHE = _LOCK is not None


@cache
def _stamp() -> str:
    """The name of a file that vouches for the cache beside it, as long as no kernel changes."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return f"{sha256(b''.join(map(Path.read_bytes, sources))).hexdigest()}.sources"


def is_compiled() -> bool:
    """Whether an earlier run left compiled kernels. Asking does not import or load them."""
    if _LOCK is None:
        return False
    folder = Path(_LOCK.lock_file).parent
    return (folder / _stamp()).exists() and any(folder.glob("guf-refinement*.nbi"))


@contextmanager
def _using_cache(function: Function) -> Iterator[None]:
    """Have the cache to oneself, and empty it if it is from other sources.

    An entry is several files: mixed from two processes, they crash every later run. And numba does
    not notice a change to a step that a kernel takes from another file.
    """
    with global_compiler_lock, _LOCK or nullcontext():
        if _CACHE and not (stamp := _cache_folder(function) / _stamp()).exists():
            for stale in (*stamp.parent.glob("*.nb[ic]"), *stamp.parent.glob("*.sources")):
                stale.unlink()
            stamp.touch()
        yield


def kernel(function: Function) -> Any:
    """Compile a function of arrays on its first call."""
    compiled = _njit(function, cache=_CACHE, nogil=True, error_model="numpy")
    compiled.compile = _using_cache(function)(compiled.compile)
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
        @_using_cache(function)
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
