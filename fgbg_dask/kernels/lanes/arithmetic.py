"""Operators on lanes, and the functions that convert, rearrange and reduce them."""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import ArrayLike

from fgbg_dask.kernels.lanes.base import (
    INT32,
    Code,
    Function,
    LanesType,
    Operand,
    instruction,
    lowering,
    name_of,
    numba_api,
)

# The builder's method for unsigned integers, signed integers and floats.
_METHODS = {
    "add": ("add", "add", "fadd"),
    "sub": ("sub", "sub", "fsub"),
    "mul": ("mul", "mul", "fmul"),
    "truediv": (None, None, "fdiv"),
    "and": ("and_", "and_", None),
    "or": ("or_", "or_", None),
    "xor": ("xor", "xor", None),
    "lshift": ("shl", "shl", None),
    "rshift": ("lshr", "ashr", None),
}
_COMPARE = ("icmp_unsigned", "icmp_signed", "fcmp_ordered")
_SIGNS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_EXTREMES = {"min": "lt", "max": "gt"}
_UNSIGNED, _SIGNED, _FLOAT = range(3)


def _family(dtype: Any) -> int:
    return _FLOAT if isinstance(dtype, types.Float) else int(getattr(dtype, "signed", False))


def _width(dtype: Any) -> int:
    return getattr(dtype, "bitwidth", 1)


def _apply(builder: Any, name: str, dtype: Any, a: Any, b: Any) -> Any:
    if name in _EXTREMES:
        return builder.select(_apply(builder, _EXTREMES[name], dtype, a, b), a, b)
    if name in _SIGNS:
        return getattr(builder, _COMPARE[_family(dtype)])(_SIGNS[name], a, b)
    return getattr(builder, str(_METHODS[name][_family(dtype)]))(a, b)


def _shared(*kinds: Any) -> LanesType | None:
    """The one type of lanes among some operands, if there is one."""
    lanes = {kind for kind in kinds if isinstance(kind, LanesType)}
    return lanes.pop() if len(lanes) == 1 else None


def _define(name: str, function: Function) -> None:
    def result(a: Any, b: Any) -> LanesType | None:
        kind = _shared(a, b)
        return LanesType(types.boolean, kind.count) if kind and name in _SIGNS else kind

    def write(code: Code, a: Operand, b: Operand) -> Any:
        kind: Any = _shared(a.kind, b.kind)
        values = code.as_lanes(a, kind), code.as_lanes(b, kind)
        return _apply(code.builder, name, kind.dtype, *values)

    numba_api.type_callable(function)(lambda _context: result)
    plain = types.Number, types.Boolean
    for sides in [(LanesType, each) for each in (LanesType, *plain)] + [
        (p, LanesType) for p in plain
    ]:
        numba_api.lower_builtin(function, *sides)(lowering(write))


for _name in (*_METHODS, *_SIGNS):
    _define(_name, getattr(operator, f"__{_name}__"))
for _name in _METHODS:
    _define(_name, getattr(operator, f"i{_name}"))
_define("min", min)
_define("max", max)


@numba_api.type_callable(operator.getitem)
def _type_of_lane(_context: Any) -> Function:
    return lambda lanes, place: lanes.dtype if isinstance(lanes, LanesType) else None


@numba_api.lower_builtin(operator.getitem, LanesType, types.Integer)
@lowering
def _lane(code: Code, lanes: Operand, place: Operand) -> Any:
    return code.builder.extract_element(lanes.value, place.value)


@numba_api.type_callable(abs)
def _type_of_size(_context: Any) -> Function:
    return lambda lanes: _shared(lanes)


@numba_api.lower_builtin(abs, LanesType)
@lowering
def _size(code: Code, lanes: Operand) -> Any:
    builder, dtype = code.builder, code.result.dtype
    negated = _apply(builder, "sub", dtype, code.result_type(None), lanes.value)
    return _apply(builder, "max", dtype, lanes.value, negated)


@instruction(lambda number, count: LanesType(number, count.literal_value))
def fill(code: Code, number: Operand, count: Operand) -> Any:
    """`count` lanes that hold one number, and have its type."""
    return code.as_lanes(number, code.result)


@instruction(_shared)
def apart(code: Code, a: Operand, b: Operand) -> Any:
    """The size of the difference, which unlike `abs(a - b)` is right for unsigned lanes."""
    both = code.result.dtype, code.as_lanes(a, code.result), code.as_lanes(b, code.result)
    ends = (_apply(code.builder, name, *both) for name in ("max", "min"))
    return _apply(code.builder, "sub", code.result.dtype, *ends)


@instruction(_shared)
def high_product(code: Code, a: Operand, b: Operand) -> Any:
    """The upper half of an unsigned product: the product of two fractions."""
    name, width = f"llvm.umul.fix.{name_of(code.result_type)}", INT32(_width(code.result.dtype))
    return code.call(name, code.result_type, a.value, b.value, width)


@instruction(lambda mask, chosen, other: _shared(chosen, other))
def where(code: Code, mask: Operand, chosen: Operand, other: Operand) -> Any:
    """As `np.where`. One of the choices may be a plain number."""
    choices = code.as_lanes(chosen, code.result), code.as_lanes(other, code.result)
    return code.builder.select(mask.value, *choices)


@instruction(lambda lanes, dtype: LanesType(dtype.instance_type, lanes.count))
def cast(code: Code, lanes: Operand, dtype: Operand) -> Any:
    """As `astype`. A float must be within the range of the integer that it becomes."""
    old, new = lanes.kind.dtype, code.result.dtype
    if _family(old) == _FLOAT == _family(new):
        method = "fpext" if _width(new) > _width(old) else "fptrunc"
    elif _family(old) == _FLOAT:
        method = ("fptoui", "fptosi")[_family(new)]
    elif _family(new) == _FLOAT:
        method = ("uitofp", "sitofp")[_family(old)]
    else:
        method = ("zext", "sext")[_family(old)] if _width(new) > _width(old) else "trunc"
    return getattr(code.builder, method)(lanes.value, code.result_type)


def _viewed(lanes: LanesType, dtype: Any) -> LanesType:
    new = dtype.instance_type
    return LanesType(new, lanes.count * _width(lanes.dtype) // _width(new))


@instruction(_viewed)
def view_as(code: Code, lanes: Operand, dtype: Operand) -> Any:
    """The same bytes as another dtype."""
    return code.builder.bitcast(lanes.value, code.result_type)


@instruction(lambda mask: types.uint64)
def bits(code: Code, mask: Operand) -> Any:
    """Up to 64 booleans as a word, with the first in the lowest bit."""
    packed = code.builder.bitcast(mask.value, ir.IntType(mask.kind.count))
    return code.builder.zext(packed, code.result_type)


@instruction(lambda words: LanesType(types.boolean, 64 * getattr(words, "count", 1)))
def unbits(code: Code, words: Operand) -> Any:
    """The reverse of `bits`, for one word or for lanes of them."""
    # A plain reinterpretation is worked out bit by bit on processors without AVX-512.
    places, byte = np.arange(code.result.count), ir.IntType(8)
    packed = code.builder.bitcast(words.value, ir.VectorType(byte, len(places) // 8))
    spread = code.pick(places // 8, packed)
    masks = spread.type((1 << places % 8).tolist())
    return code.builder.icmp_unsigned("==", code.builder.and_(spread, masks), masks)


@instruction(lambda word: types.int64)
def lowest_bit(code: Code, word: Operand) -> Any:
    """How many zeros a 64-bit word has below its first one."""
    return code.builder.cttz(word.value, ir.IntType(1)(0))


@instruction(lambda word: types.int64)
def count_bits(code: Code, word: Operand) -> Any:
    """How many ones a 64-bit word has."""
    return code.builder.ctpop(word.value)


@instruction(lambda first, second: LanesType(first.dtype, 2 * first.count))
def join(code: Code, first: Operand, second: Operand) -> Any:
    """Two lanes of one type, end to end."""
    return code.pick(range(code.result.count), first.value, second.value)


def shuffle(places: ArrayLike) -> Any:
    """Make the function `lanes[places]`, for use in kernels."""
    pattern = np.ravel(places)

    @instruction(lambda lanes: LanesType(lanes.dtype, len(pattern)))
    def shuffled(code: Code, lanes: Operand) -> Any:
        return code.pick(pattern, lanes.value)

    return shuffled


def _fold(name: str) -> Any:
    @instruction(lambda lanes, count: LanesType(lanes.dtype, count.literal_value))
    def fold(code: Code, lanes: Operand, count: Operand) -> Any:
        """As `lanes.reshape(-1, count)`, reduced down its columns in a fixed order."""
        value = lanes.value
        while value.type.count > code.result.count:
            halves = (code.pick(half, value) for half in np.split(np.arange(value.type.count), 2))
            value = _apply(code.builder, name, code.result.dtype, *halves)
        return value

    return fold


fold_min, fold_or, fold_sum = map(_fold, ("min", "or", "add"))
