"""Array types, and the NumPy idioms that every layer uses."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

AnyArray = NDArray[Any]
BoolArray = NDArray[np.bool_]
FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]

Array = TypeVar("Array", bound=AnyArray)


class Pieces(NamedTuple):
    """An array too large to hold, whose rows come a block at a time, once."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    blocks: Iterator[AnyArray]


def frozen(array: Array) -> Array:
    """Return a read-only view, so that Numba compiles one copy for any caller's array."""
    view = array.view()
    view.flags.writeable = False
    return view


def offsets(sizes: IntArray) -> IntArray:
    """Return where consecutive runs of these sizes begin, and where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def ranges(starts: IntArray, sizes: IntArray) -> IntArray:
    """Return ``start, start + 1, ...`` for each start and size, end to end."""
    ends = offsets(sizes)
    positions: IntArray = np.repeat(starts - ends[:-1], sizes) + np.arange(ends[-1])
    return positions


def sum_by(groups: IntArray, values: FloatArray, n_groups: int = 0) -> FloatArray:
    """Return the total of the values in each numbered group."""
    return np.bincount(groups, values, n_groups).astype(np.float64, copy=False)


def scattered(size: int) -> FloatArray:
    """Return one position in each of ``size`` equal parts of [0, 1), with no regular stride."""
    steps = np.arange(size)
    golden_ratio = (5**0.5 - 1) / 2
    return (steps + (steps + 1) * golden_ratio % 1) / size


def thinned(array: AnyArray, size: int) -> AnyArray:
    """Return at most ``size`` rows, spread over the array."""
    if len(array) <= size:
        return array
    return array.take((scattered(size) * len(array)).astype(np.intp), axis=0)


def sorting(keys: IntArray) -> IntArray:
    """Return the stable order of keys from 0 to 2³¹, several times faster than ``argsort``."""
    packed = keys.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys), dtype=np.int32)
    packed.sort()
    return packed.astype(np.int32)


def ordering(values: AnyArray) -> tuple[IntArray, AnyArray]:
    """Return an order of numbers that are not NaN, and the numbers in it.

    Sorting the leading bits of each with its position is several times faster than ``argsort``.
    """
    if len(values) < 2048 or values.dtype.kind != "f":
        order = np.argsort(values).astype(np.int32)
        return order, values.take(order)
    n_bits = len(values).bit_length()
    mask = 2**n_bits - 1
    packed = np.add(values, 0.0, dtype=np.float64).view(np.int64)
    for block in np.split(packed, range(2**16, len(packed), 2**16)):
        block ^= (block >> 63) & (2**63 - 1)  # Negative floats count downward.
    packed &= ~mask
    packed |= np.arange(len(values), dtype=np.int32)
    packed.sort()
    order = packed.astype(np.int32)
    order &= mask
    packed >>= n_bits
    is_close = np.zeros(len(values), bool)
    np.equal(packed[1:], packed[:-1], out=is_close[1:])
    packed[:] = order
    ascending = values.take(packed)
    del packed
    if (ascending[1:] < ascending[:-1]).any():
        # Only numbers that share their leading bits can be out of order.
        some = np.flatnonzero(is_close | np.roll(is_close, -1))
        moves = some.take(np.argsort(ascending.take(some), kind="stable"))
        order[some], ascending[some] = order.take(moves), ascending.take(moves)
    return order, ascending


def in_order(function: Callable[[FloatArray], Array], values: FloatArray) -> Array:
    """Apply a search to values in ascending order, where its branches and reads are predictable."""
    if len(values) < 4096 or (values[1:] >= values[:-1]).all():
        return function(values)
    order, ascending = ordering(values)
    found = function(ascending)
    result = np.empty_like(found)
    result[order] = found
    return result


def row_hashes(rows: FloatArray) -> AnyArray:
    """Return a 64-bit hash of the bits of each row."""
    bits = rows.view(f"u{rows.itemsize}")
    multipliers = np.cumprod(np.full(bits.shape[1], 0x9E3779B97F4A7C15, np.uint64))
    return np.asarray((bits ^ (bits >> 29)) @ multipliers)


def is_finite(array: FloatArray) -> bool:
    """Return True if no value is NaN or infinite, in one pass. Huge values may give False."""
    with np.errstate(over="ignore", invalid="ignore"):
        return math.isfinite(array.sum())


def strided(weights: FloatArray) -> tuple[FloatArray, int]:
    """Return weights as the engine takes them: a broadcast number is one, with a stride of 0."""
    stride = int(weights.strides[0] > 0)
    return frozen(np.ascontiguousarray(weights if stride else weights[:1])), stride
