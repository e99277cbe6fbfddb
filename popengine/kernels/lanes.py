"""Sixteen numbers as one value, for kernels: `x - 1`, `x < y` and the functions here act on every lane.

Numba's auto-vectoriser does poorly on short, masked loops. These are plain LLVM vectors, so they compile to
whatever the CPU has (one AVX-512 register, two of AVX2, four of NEON) and give the same bits on each, but
for `multiply_add`. A scalar operand is cast to the lanes' type. Integers wrap. Nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16


def padded(values: np.ndarray) -> np.ndarray:
    """A contiguous copy whose last axis fills whole vectors, by repeating its last entry."""
    count = values.shape[-1]
    result = np.empty((*values.shape[:-1], count + -count % WIDTH), values.dtype)
    result[..., :count] = values
    result[..., count:] = values[..., -1:]
    return result


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, WIDTH))


def _spread(context: Any, builder: Any, value: Any, source: Any, target: Lanes) -> Any:
    """Lanes as they are, or a scalar copied into each."""
    if isinstance(source, Lanes):
        return value
    blank = ir.Constant(context.get_value_type(target), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, source, target.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _common(*operands: Any) -> Any:
    """The one kind of lanes among the operands; None tells Numba that they do not fit."""
    kinds = {operand for operand in operands if isinstance(operand, Lanes)}
    return kinds.pop() if len(kinds) == 1 else None


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    lanes = _common(*kinds)
    return [_spread(context, builder, value, kind, lanes) for value, kind in zip(values, kinds, strict=True)]


def _define(operation: Any, emit: Callable[..., Any], *, result: Lanes | None = None) -> None:
    """Teach Numba a binary operator; `emit` takes the builder, the lanes' dtype and both operands."""

    @type_callable(operation)
    def infer(context: Any) -> Any:
        return lambda left, right: _common(left, right) and (result or _common(left, right))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = _common(*signature.args).dtype
        return emit(builder, dtype, *_operands(context, builder, signature.args, values))

    for kinds in [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)]:
        lower_builtin(operation, *kinds)(lower)


def _instruction(name: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        return getattr(builder, f"f{name}" if isinstance(dtype, types.Float) else name)(left, right)

    return emit


def _less(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered("<", left, right)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)("<", left, right)


for _name, _operations in {
    "add": (operator.add, operator.iadd),
    "sub": (operator.sub,),
    "mul": (operator.mul,),
    "div": (operator.truediv,),
    "and_": (operator.and_,),
}.items():
    for _operation in _operations:
        _define(_operation, _instruction(_name))
_define(operator.lt, _less, result=Lanes(types.boolean))
_define(operator.ge, lambda builder, *rest: builder.not_(_less(builder, *rest)), result=Lanes(types.boolean))
_define(min, lambda builder, dtype, a, b: builder.select(_less(builder, dtype, a, b), a, b))
_define(max, lambda builder, dtype, a, b: builder.select(_less(builder, dtype, b, a), a, b))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of entry `values[1]` in the flattened array `values[0]`."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(data, [context.cast(builder, values[1], signature.args[1], types.intp)])


def _call(builder: Any, name: str, *operands: Any) -> Any:
    """An LLVM function of float32 lanes."""
    vector = operands[0].type
    kind = ir.FunctionType(vector, [vector] * len(operands))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"{name}.v{WIDTH}f32"), operands)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Sixteen consecutive entries of a C-contiguous array, from a flat offset."""
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.get_value_type(lanes).as_pointer()
        return builder.load(builder.bitcast(_address(context, builder, signature, values), pointer), align=1)

    return (lanes(array, offset), emit) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), values[2].type.as_pointer())
        builder.store(values[2], address, align=1)

    fits = array.layout == "C" and array.dtype == lanes.dtype
    return (types.void(array, offset, lanes), emit) if fits else None


@intrinsic
def broadcast(_: Any, array: Any, offset: Any) -> Any:
    """One entry of a C-contiguous array, from a flat offset, in every lane."""
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entry = builder.load(_address(context, builder, signature, values))
        return _spread(context, builder, entry, array.dtype, lanes)

    return (lanes(array, offset), emit) if array.layout == "C" else None


@intrinsic
def full(_: Any, scalar: Any) -> Any:
    """A scalar in every lane."""
    lanes = Lanes(scalar)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[0], scalar, lanes)

    return lanes(scalar), emit


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """As NumPy's."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *_operands(context, builder, signature.args[1:], values[1:]))

    return _common(chosen, otherwise)(mask, chosen, otherwise), emit


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Whether a mask is true in some lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(WIDTH)
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], bits), bits(0))

    return types.boolean(mask), emit


@intrinsic
def first_lane(_: Any, lanes: Any) -> Any:
    """The scalar in lanes that are all alike."""
    return lanes.dtype(lanes), lambda _, builder, __, values: builder.extract_element(values[0], ir.IntType(32)(0))


@intrinsic
def signed_float(_: Any, integers: Any) -> Any:
    """32-bit lanes, read as signed, in float32: a wrapped difference becomes the nearest periodic image."""
    lanes = Lanes(types.float32)
    return lanes(integers), lambda context, builder, _, v: builder.sitofp(*v, context.get_value_type(lanes))


@intrinsic
def widen(_: Any, narrow: Any) -> Any:
    """Lanes of float32 in float64, or of uint32 in int64."""
    lanes, name = {types.float32: (Lanes(types.float64), "fpext"), types.uint32: (Lanes(types.int64), "zext")}[
        narrow.dtype
    ]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, name)(values[0], context.get_value_type(lanes))

    return lanes(narrow), emit


@intrinsic
def magnitude(_: Any, floats: Any) -> Any:
    """The absolute value of float32 lanes."""
    return floats(floats), lambda _, builder, __, values: _call(builder, "llvm.fabs", *values)


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend` in float32, rounded once where the CPU can. Never use it for a distance."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "llvm.fmuladd", *_operands(context, builder, signature.args, values))

    return _common(left, right, addend)(left, right, addend), emit
