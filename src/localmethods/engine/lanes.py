"""Short vectors of numbers, on which one processor instruction does the work of many.

Compiled code treats lanes as it would a small array: it adds, multiplies and compares them, and a
number stands for the same value in every lane. Each function here is written in NumPy, which
defines it and runs when the JIT is off, and is followed by the portable LLVM that replaces it.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types

from localmethods.arrays import AnyArray, FloatArray
from localmethods.engine.lowering import (
    SINGLE_WIDTH,
    WIDTH,
    Emitter,
    LanesType,
    elementwise,
    lanes_of,
    lowered,
    width_of,
)

__all__ = ["SINGLE_WIDTH", "WIDTH"]

Lanes = Any

_MASK = LanesType(types.boolean, WIDTH)


def aligned(*shape: int) -> FloatArray:
    """Return an empty array that begins on a cache line, so that no load straddles two."""
    size = math.prod(shape)
    spare = np.empty(size + 8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(spare.data)) % 64 // 8
    return spare[start : start + size].reshape(shape)


def _lower_load(emit: Emitter, array: Any, offset: Any) -> Any:
    return emit.builder.load(emit.pointer(array, offset), align=1)


@lowered(_lower_load, returns=lambda array, offset: lanes_of(array.dtype))
def load(array: AnyArray, offset: int) -> Lanes:
    """Read lanes from a contiguous array at a flat offset. They must all lie within it."""
    return array.reshape(-1)[offset : offset + width_of(array.itemsize)].copy()


def _lower_store(emit: Emitter, array: Any, offset: Any, values: Any) -> Any:
    emit.builder.store(values, emit.pointer(array, offset), align=1)
    return emit.context.get_dummy_value()


@lowered(_lower_store, returns=lambda *_: types.none)
def store(array: AnyArray, offset: int, values: Lanes) -> None:
    """Write lanes to a contiguous array at a flat offset."""
    array.reshape(-1)[offset : offset + len(values)] = values


def _lower_filled(emit: Emitter, value: Any) -> Any:
    return emit.convert(value, emit.argument_types[0], emit.result_type)


@lowered(_lower_filled, returns=lanes_of)
def filled(value: float) -> Lanes:
    """Return lanes that all hold ``value``."""
    return np.full(WIDTH, value)


def _compare_lane_numbers(symbol: str) -> Callable[..., Any]:
    def lower(emit: Emitter, number: Any) -> Any:
        other = emit.convert(number, emit.argument_types[0], LanesType(types.int32, WIDTH))
        return emit.builder.icmp_signed(symbol, ir.Constant(other.type, list(range(WIDTH))), other)

    return lower


@lowered(_compare_lane_numbers("<"), returns=lambda count: _MASK)
def first(count: int) -> Lanes:
    """Return a mask of the first ``count`` lanes."""
    return np.arange(WIDTH) < count


@lowered(_compare_lane_numbers("=="), returns=lambda lane: _MASK)
def only(lane: int) -> Lanes:
    """Return a mask of one lane."""
    return np.arange(WIDTH) == lane


def _lower_shifted(emit: Emitter, values: Any, entering: Any) -> Any:
    before = emit.convert(entering, emit.argument_types[1], emit.result_type)
    return emit.shuffle(before, values, range(WIDTH - 1, 2 * WIDTH - 1))


@lowered(_lower_shifted, returns=lambda values, entering: values)
def shifted(values: Lanes, entering: float) -> Lanes:
    """Move every value up one lane, and put ``entering`` in the first."""
    return np.append(entering, values[:-1])


def _lower_bits(emit: Emitter, mask: Any) -> Any:
    return emit.builder.zext(
        emit.builder.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64)
    )


@lowered(_lower_bits, returns=lambda mask: types.int64)
def bits(mask: Lanes) -> int:
    """Return a mask as an integer whose bit i is lane i."""
    return sum(1 << int(lane) for lane in np.flatnonzero(mask))


def _lower_lowest_bit(emit: Emitter, value: Any) -> Any:
    return emit.builder.cttz(value, ir.Constant(ir.IntType(1), 1))


@lowered(_lower_lowest_bit, returns=lambda value: value)
def lowest_bit(value: int) -> int:
    """Return the position of the lowest bit that is set."""
    return int(value & -value).bit_length() - 1


def _lower_minimum(emit: Emitter, a: Any, b: Any) -> Any:
    return emit.builder.select(emit.builder.fcmp_ordered("<", a, b), a, b)


@elementwise(_lower_minimum)
def minimum(a: Lanes, b: Lanes) -> Lanes:
    """Return the smaller value, or ``b`` where either is NaN."""
    return np.where(a < b, a, b)


def _lower_maximum(emit: Emitter, a: Any, b: Any) -> Any:
    return emit.builder.select(emit.builder.fcmp_ordered(">", a, b), a, b)


@elementwise(_lower_maximum)
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """Return the larger value, or ``b`` where either is NaN."""
    return np.where(a > b, a, b)


def _across(combine: Callable[..., Any], emit: Emitter, values: Any) -> Any:
    for level in range(WIDTH.bit_length() - 1):
        partners = [lane ^ (WIDTH >> level + 1) for lane in range(WIDTH)]
        values = combine(emit, values, emit.shuffle(values, values, partners))
    return values


def _lower_total(emit: Emitter, values: Any) -> Any:
    sums = _across(_instruction("fadd"), emit, values)
    return emit.builder.extract_element(sums, ir.Constant(ir.IntType(32), 0))


@lowered(_lower_total, returns=lambda values: values.dtype)
def total(values: Lanes) -> float:
    """Return the sum of the lanes."""
    return float(values.sum())


@lowered(partial(_across, _lower_minimum), returns=lambda values: values)
def smallest(values: Lanes) -> Lanes:
    """Return the least of the values, in every lane. None may be NaN."""
    return np.full(WIDTH, values.min())


@elementwise(lambda emit, mask, a, b: emit.builder.select(mask, a, b))
def where(mask: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """Return ``a`` where the mask is set and ``b`` elsewhere."""
    return np.where(mask, a, b)


def _lower_multiply_add(emit: Emitter, a: Any, b: Any, c: Any) -> Any:
    # Lanes keep their order of summation, so that a box's bound rounds as its points' distances
    # do. A sum of plain numbers may be reordered, which lets LLVM vectorise it.
    freedom = () if isinstance(a.type, ir.VectorType) else ("reassoc", "nsz")
    return emit.intrinsic("fmuladd", [a, b, c], freedom)


@elementwise(_lower_multiply_add)
def multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Return ``a * b + c``, in one instruction where the processor has it."""
    return a * b + c


@elementwise(lambda emit, values: emit.intrinsic("rint", [values]))
def rounded(values: Lanes) -> Lanes:
    """Return the nearest whole numbers."""
    return np.rint(values)


@elementwise(lambda emit, values: emit.intrinsic("sqrt", [values]))
def root(values: Lanes) -> Lanes:
    """Return the square roots."""
    return np.sqrt(values)


def _lower_power_of_two(emit: Emitter, exponents: Any) -> Any:
    # Adding 2⁵² leaves a whole number in the low bits, from where it moves into the exponent.
    kind, integers = exponents.type, ir.VectorType(ir.IntType(64), WIDTH)
    biased = emit.builder.fadd(exponents, ir.Constant(kind, [2.0**52 + 1023] * WIDTH))
    moved = emit.builder.shl(
        emit.builder.bitcast(biased, integers), ir.Constant(integers, [52] * WIDTH)
    )
    return emit.builder.bitcast(moved, kind)


@elementwise(_lower_power_of_two)
def power_of_two(exponents: Lanes) -> Lanes:
    """Return 2 to whole powers from −1022 to 1023, and 0 for −1023."""
    return np.where(exponents > -1023, np.exp2(exponents), 0.0)


def _comparison(symbol: str) -> Callable[..., Any]:
    def lower(emit: Emitter, a: Any, b: Any) -> Any:
        if isinstance(a.type.element, ir.IntType):
            return emit.builder.icmp_signed(symbol, a, b)
        return emit.builder.fcmp_ordered(symbol, a, b)

    return lower


def _instruction(name: str) -> Callable[..., Any]:
    return lambda emit, a, b: getattr(emit.builder, name)(a, b)


def _intrinsic(name: str) -> Callable[..., Any]:
    return lambda emit, *operands: emit.intrinsic(name, operands)


_ARITHMETIC: dict[Any, Callable[..., Any]] = {
    operator.add: _instruction("fadd"),
    operator.sub: _instruction("fsub"),
    operator.mul: _instruction("fmul"),
    operator.truediv: _instruction("fdiv"),
    operator.and_: _instruction("and_"),
    operator.or_: _instruction("or_"),
    operator.pow: _intrinsic("pow"),
    abs: _intrinsic("fabs"),
}
for _operator, _lower in _ARITHMETIC.items():
    elementwise(_lower, lanes_only=True)(_operator)

for _comparator, _symbol in {
    operator.lt: "<",
    operator.le: "<=",
    operator.eq: "==",
    operator.ge: ">=",
    operator.gt: ">",
}.items():
    elementwise(_comparison(_symbol), lanes_only=True, gives_mask=True)(_comparator)
