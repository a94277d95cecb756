"""The compile policy of every kernel: cached, serial, free of the GIL and without fastmath."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numba
import numpy as np
from filelock import FileLock
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

Function = Callable[..., Any]
_njit: Function = numba.njit
_intrinsic: Function = intrinsic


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


@_intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """In a kernel: start loading `array[index]` into the cache, without waiting for it."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        start = context.make_array(array)(context, builder, arguments[0]).data
        address, word = builder.gep(start, [arguments[1]]), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, word(0), word(2), word(1)])  # read, keep nearby, data

    return numba.void(array, index), generate


def gufunc(types: str, layout: str) -> Callable[[Function], Function]:
    """Compile a one-frame kernel to a gufunc that loops over any leading dimensions.

    The result is a plain function, which Dask can pickle. A gufunc trusts `::1` without checking,
    so inputs are made contiguous here, and outputs (all passed by the caller) must already be.
    """
    inputs = layout.split("->")[0].count("(")

    def decorate(function: Function) -> Function:
        @cache
        @_one_at_a_time()
        def compiled() -> Any:
            return numba.guvectorize([f"void({types})"], layout, cache=_CACHE)(function)

        @wraps(function)
        def call(*arguments: Any) -> None:
            outputs = arguments[inputs:]
            if not all(output.flags.c_contiguous for output in outputs):
                raise ValueError(f"{function.__name__} writes to contiguous arrays only")
            compiled()(*(np.asarray(each, order="C") for each in arguments[:inputs]), *outputs)

        return call

    return decorate
