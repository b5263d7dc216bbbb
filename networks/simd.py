"""A numba SIMD type of `VECTOR_WIDTH` float32 values: one for each plan of a batch, or each queue of a signal.

numba does not vectorise short loops of known length, and keeps loop-carried arrays in memory. With this type a
model is written as scalar code and compiles to vector instructions. It is usable only in compiled functions.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from graphtsc.networks.batch import VECTOR_WIDTH

_VECTOR = ir.VectorType(ir.FloatType(), VECTOR_WIDTH)
_FAST = ("fast",)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="plan_vector")


vector = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _broadcast_value(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == vector:
        return value
    first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), VECTOR_WIDTH)(None))


def _get_row_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


def _is_row_array(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


def _define_load(_: Any, array: Any, row: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_row_pointer(context, builder, signature, arguments), align=4)

    return (vector(array, row), emit_code) if _is_row_array(array) else None


def _define_store(_: Any, array: Any, row: Any, value: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        widened = _broadcast_value(context, builder, signature.args[2], arguments[2])
        builder.store(widened, _get_row_pointer(context, builder, signature, arguments), align=4)

    return (types.void(array, row, value), emit_code) if _is_row_array(array) else None


def _make_unary(build: Callable[[Any, Any], Any]) -> Any:
    def define_intrinsic(_: Any, a: Any) -> Any:
        def emit_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return build(builder, _broadcast_value(context, builder, a, values[0]))

        return vector(a), emit_code

    return intrinsic(define_intrinsic)


def _make_binary(build: Callable[[Any, Any, Any], Any]) -> Any:
    def define_intrinsic(_: Any, a: Any, b: Any) -> Any:
        def emit_code(context: Any, builder: Any, _: Any, values: Any) -> Any:
            left = _broadcast_value(context, builder, a, values[0])
            return build(builder, left, _broadcast_value(context, builder, b, values[1]))

        return vector(a, b), emit_code

    return intrinsic(define_intrinsic)


def _wrap_llvm_intrinsic(name: str) -> Any:
    def build_call(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{VECTOR_WIDTH}f32")
        return builder.call(function, [value])

    return _make_unary(build_call)


def _overload_operator(instruction: str, *operators: Any) -> None:
    compute = _make_binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FAST))

    def select_overload(a, b):  # type: ignore[no-untyped-def]  # numba requires this signature to equal the lambda's.
        return (lambda a, b: compute(a, b)) if vector in (a, b) else None

    for function in operators:
        overload(function)(select_overload)


load: Any = intrinsic(_define_load)
"""`load(array, row)`: a row of an array of shape (rows, WIDTH). No bounds are checked."""
store: Any = intrinsic(_define_store)
splat = _make_unary(lambda _, value: value)
sqrt, floor = _wrap_llvm_intrinsic("sqrt"), _wrap_llvm_intrinsic("floor")
minimum = _make_binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
maximum = _make_binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
equal = _make_binary(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("==", a, b), _VECTOR))
"""1 where equal, else 0."""
_overload_operator("fadd", operator.add, operator.iadd)
_overload_operator("fsub", operator.sub, operator.isub)
_overload_operator("fmul", operator.mul, operator.imul)
_overload_operator("fdiv", operator.truediv)
