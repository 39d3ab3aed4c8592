"""A vector of `LANES` doubles for kernels, with + and *.

numba vectorises simple loops by itself, but keeps their running sums in memory. A `Vector` lives
in registers. LLVM splits it to fit whatever the processor has. Nothing here checks bounds.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
Vector = Any

_IR = ir.VectorType(ir.DoubleType(), LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Vector")


_VECTOR = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _IR))


def _row_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _IR.as_pointer()), [arguments[1]])


def _holds_rows(array: Any) -> bool:
    return bool(array.dtype == types.float64 and array.layout == "C")


def _load(typing: Any, array: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, arguments), align=8)

    return (_VECTOR(array, types.intp), emit) if _holds_rows(array) else None


def _store(typing: Any, array: Any, row: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row_pointer(context, builder, signature, arguments), align=8)

    return (types.void(array, types.intp, _VECTOR), emit) if _holds_rows(array) else None


def _splat(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_IR(None), arguments[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))

    return _VECTOR(types.float64), emit


def _any_above(typing: Any, vector: Any, limit: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *arguments), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_VECTOR, _VECTOR), emit


def _define_operator(function: Any, instruction: str) -> None:
    def typed(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=("contract",))

        return _VECTOR(_VECTOR, _VECTOR), emit

    operation = intrinsic(typed)
    overload(function)(
        lambda left, right: (
            (lambda left, right: operation(left, right)) if left == right == _VECTOR else None
        )
    )


load = intrinsic(_load)
"""`load(array, row)`: the `row`-th group of `LANES` numbers of a contiguous array."""
store = intrinsic(_store)
"""`store(array, row, vector)`."""
splat = intrinsic(_splat)
"""`splat(number)`: the number in every lane."""
any_above = intrinsic(_any_above)
"""`any_above(vector, limits)`: whether some lane is above its limit."""

_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.mul, "fmul")
