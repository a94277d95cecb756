"""Lanes from and to the last axis of an array, which must be contiguous.

An index is a number or a tuple of them, and never counts from the end. `NUMBA_BOUNDSCHECK=1` checks
that, and the bounds.
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils

from fgbg_dask.kernels.lanes.base import INT32, Code, LanesType, Operand, instruction, name_of

_helpers: Any = cgutils


def _locate(code: Code, array: Operand, index: Operand, count: int) -> tuple[Any, Any, Any]:
    """The address at `index`, its place in its row, and the row's length."""
    context, builder = code.context, code.builder
    parts = [index]
    if not isinstance(index.kind, types.Integer):
        values = _helpers.unpack_tuple(builder, index.value)
        parts = [Operand(kind, value) for kind, value in zip(index.kind, values, strict=True)]
    places = [context.cast(builder, value, kind, types.intp) for kind, value in parts]
    held = context.make_array(array.kind)(context, builder, array.value)
    *_, place = places
    *sizes, length = _helpers.unpack_tuple(builder, held.shape, len(places))
    if getattr(config, "BOUNDSCHECK", None):
        ends = [(place, length), (builder.add(place, place.type(count - 1)), length)] * bool(count)
        for each, size in [*zip(places, sizes, strict=False), *ends]:
            _helpers.do_boundscheck(context, builder, each, size)
        *_, stride = _helpers.unpack_tuple(builder, held.strides, len(places))
        gaps = builder.icmp_signed("!=", stride, held.itemsize)
        with builder.if_then(builder.and_(gaps, builder.icmp_signed(">", length, length.type(1)))):
            context.call_conv.return_user_exc(builder, IndexError, ("the row is not contiguous",))
    row = _helpers.get_item_pointer(
        context, builder, array.kind, held, [*places[:-1], place.type(0)]
    )
    return builder.gep(row, [place]), place, length


def _read(code: Code, address: Any) -> Any:
    return code.builder.load(address, align=1, typ=code.result_type)


def _write(code: Code, address: Any, value: Any) -> None:
    code.builder.store(value, code.builder.bitcast(address, value.type.as_pointer()), align=1)


def _fits(code: Code, place: Any, length: Any, count: int) -> Any:
    builder = code.builder
    starts = builder.icmp_signed(">=", place, place.type(0))
    ends = builder.icmp_signed("<=", builder.add(place, place.type(count)), length)
    return builder.and_(starts, ends)


def _inside(code: Code, place: Any, length: Any, count: int) -> Any:
    """Which of `count` lanes from `place` lie in a row of `length`."""
    kind, builder = LanesType(types.int32, count), code.builder
    first, size = (code.as_lanes(Operand(types.intp, each), kind) for each in (place, length))
    places = builder.add(first, ir.Constant(first.type, list(range(count))))
    return builder.icmp_unsigned("<", places, size)


def _loaded(array: Any, index: Any, count: Any) -> LanesType:
    return LanesType(array.dtype, count.literal_value)


def _stored(array: Any, index: Any, lanes: LanesType) -> Any:
    if lanes.dtype != array.dtype:
        raise TypeError(f"{lanes} cannot be stored in {array}")
    return types.none


@instruction(_loaded)
def load(code: Code, array: Operand, index: Operand, count: Operand) -> Any:
    """`count` elements from `index` on."""
    return _read(code, _locate(code, array, index, code.result.count)[0])


@instruction(_stored)
def store(code: Code, array: Operand, index: Operand, lanes: Operand) -> None:
    """Overwrite the elements from `index` on."""
    _write(code, _locate(code, array, index, lanes.kind.count)[0], lanes.value)


@instruction(_loaded)
def load_inside(code: Code, array: Operand, index: Operand, count: Operand) -> Any:
    """`load`, with zeros for what lies beyond either end of the row."""
    address, place, length = _locate(code, array, index, 0)
    vector, builder = code.result_type, code.builder
    result = _helpers.alloca_once(builder, vector)
    with builder.if_else(_fits(code, place, length, vector.count), likely=True) as (whole, part):
        with whole:
            builder.store(_read(code, address), result)
        with part:
            arguments = address, INT32(1), _inside(code, place, length, vector.count), vector(None)
            name = f"llvm.masked.load.{name_of(vector)}.p0"
            builder.store(code.call(name, vector, *arguments), result)
    return builder.load(result)


@instruction(_stored)
def store_inside(code: Code, array: Operand, index: Operand, lanes: Operand) -> None:
    """`store`, except what lies beyond either end of the row."""
    address, place, length = _locate(code, array, index, 0)
    vector = lanes.value.type
    with code.builder.if_else(_fits(code, place, length, vector.count), likely=True) as (
        whole,
        part,
    ):
        with whole:
            _write(code, address, lanes.value)
        with part:
            arguments = lanes.value, address, INT32(1), _inside(code, place, length, vector.count)
            code.call(f"llvm.masked.store.{name_of(vector)}.p0", ir.VoidType(), *arguments)


@instruction(lambda array, index: types.none)
def prefetch(code: Code, array: Operand, index: Operand) -> None:
    """Start bringing an element into the cache, without waiting for it."""
    address, *_ = _locate(code, array, index, 1)
    for_reading, keep_near, as_data = INT32(0), INT32(3), INT32(1)
    code.call("llvm.prefetch.p0", ir.VoidType(), address, for_reading, keep_near, as_data)
