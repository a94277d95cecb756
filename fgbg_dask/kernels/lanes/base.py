"""The numba type of `Lanes`, and how to add a function for it."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, NamedTuple

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

Lanes = Any
Function = Callable[..., Any]

INT32 = ir.IntType(32)
numba_api: Any = extending


class LanesType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = types.unliteral(dtype), count
        super().__init__(f"Lanes({self.dtype}, {count})")


@numba_api.register_model(LanesType)
class _InRegisters(numba_api.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


class Operand(NamedTuple):
    """An argument while a kernel compiles: its numba type, and its LLVM value."""

    kind: Any
    value: Any


class Code(NamedTuple):
    """Where a function writes its instructions, and the numba type that they must give."""

    context: Any
    builder: Any
    result: Any

    @property
    def result_type(self) -> Any:
        return self.context.get_value_type(self.result)

    def pick(self, places: Iterable[int], first: Any, second: Any = None) -> Any:
        """The lanes at `places` of one vector, or of two end to end."""
        pattern = [int(place) for place in places]
        mask = ir.Constant(ir.VectorType(INT32, len(pattern)), pattern)
        return self.builder.shuffle_vector(first, second or first, mask)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        """Call one of LLVM's own functions."""
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)

    def as_lanes(self, operand: Operand, kind: LanesType) -> Any:
        """Lanes as they are, or a plain number in every lane."""
        if isinstance(operand.kind, LanesType):
            return operand.value
        number = self.context.cast(self.builder, operand.value, operand.kind, kind.dtype)
        one = ir.Constant(ir.VectorType(number.type, 1), None)
        return self.pick([0] * kind.count, self.builder.insert_element(one, number, INT32(0)))


def name_of(vector: Any) -> str:
    """How the names of LLVM's functions spell a type of vector."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def lowering(write: Function) -> Function:
    """Adapt a function of a `Code` and `Operand`s to the arguments that numba gives."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = Code(context, builder, signature.return_type)
        return write(code, *map(Operand, signature.args, values))

    return lower


def instruction(result: Function) -> Callable[[Function], Any]:
    """Make a function for kernels, which call it without the `Code`.

    `result` gives its type from those of its arguments.
    """

    def decorate(write: Function) -> Any:
        @wraps(write)
        def typer(_typing: Any, *kinds: Any) -> Any:
            return result(*kinds)(*kinds), lowering(write)

        return numba_api.intrinsic(prefer_literal=True)(typer)

    return decorate
