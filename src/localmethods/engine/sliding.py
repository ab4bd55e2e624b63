"""Loess's moments along one sorted column, from sums of powers that slide with the window.

The tricube is a polynomial on each side of the query, so its sums follow from those of the powers
of the rows' positions. One set of lanes holds all the powers. They are taken about a centre near
the query, which is renewed before digits can cancel.
"""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined
from localmethods.engine.lanes import (
    WIDTH,
    Lanes,
    filled,
    load,
    multiply_add,
    only,
    shifted,
    store,
    total,
    where,
)


class Windows(NamedTuple):
    """Ascending queries with their radii, and the sorted rows."""

    queries: FloatArray
    radii: FloatArray
    places: FloatArray
    weights: FloatArray
    """The weight, and its product with each value, as rows."""
    n_weights: IntArray
    """How many of those each power of the offset is summed with."""


class Sliding(NamedTuple):
    """Scratch space."""

    bits: FloatArray
    """Bit i of each lane's number, in shape (4, ``WIDTH``)."""
    sums: FloatArray
    """Shape (2, len(weights), ``WIDTH``): left of the query, and right."""
    offsets: FloatArray
    """Shape (``WIDTH``, ``WIDTH``): each power of the offset, as a polynomial in the position."""


@inlined
def _powers(position: float, bits: FloatArray) -> Lanes:
    square = position * position
    fourth = square * square
    low = where(load(bits, 0) > 0.0, position, 1.0) * where(load(bits, WIDTH) > 0.0, square, 1.0)
    high = where(load(bits, 2 * WIDTH) > 0.0, fourth, 1.0)
    return low * (high * where(load(bits, 3 * WIDTH) > 0.0, fourth * fourth, 1.0))


@inlined
def _add_run(
    windows: Windows,
    space: Sliding,
    start: int,
    stop: int,
    frame: tuple[float, float],
    signs: tuple[float, float],
) -> None:
    """Add some rows to the left and right sums, times these signs."""
    center, rate = frame
    weights, last = windows.weights, len(windows.weights) - 1
    # Two columns at a time share the powers.
    for column in range(0, len(weights) if start < stop else 0, 2):
        ones, others = weights[column], weights[min(column + 1, last)]
        first = second = filled(0.0)
        for row in range(np.uint64(start), np.uint64(stop)):
            powers = _powers((windows.places[row] - center) * rate, space.bits)
            first = multiply_add(powers, ones[row], first)
            second = multiply_add(powers, others[row], second)
        for side in range(2):
            sums, at = space.sums[side], column * WIDTH
            store(sums, at, multiply_add(first, signs[side], load(sums, at)))
            if column < last:
                store(sums, at + WIDTH, multiply_add(second, signs[side], load(sums, at + WIDTH)))


@inlined
def _first_above(places: FloatArray, start: int, value: float) -> int:
    step = 1
    while start + step <= len(places) and places[start + step - 1] <= value:
        start, step = start + step, 2 * step
    while step > 1:
        step //= 2
        if start + step <= len(places) and places[start + step - 1] <= value:
            start += step
    return start


@inlined
def _write_moments(
    windows: Windows, space: Sliding, shift: float, scale: float, out: FloatArray
) -> None:
    """Write the sums under the tricube, where the offset is (position + shift) times scale."""
    offsets, polynomial = space.offsets, where(only(0), 1.0, 0.0)
    for power in range(len(windows.n_weights) + 9):
        store(offsets, power * WIDTH, polynomial)
        polynomial = multiply_add(polynomial, shift * scale, shifted(polynomial, 0.0) * scale)
    slot = 0
    for power in range(len(windows.n_weights)):
        at = power * WIDTH
        even = multiply_add(load(offsets, at + 6 * WIDTH), 3.0, load(offsets, at))
        odd = multiply_add(load(offsets, at + 3 * WIDTH), 3.0, load(offsets, at + 9 * WIDTH))
        for column in range(windows.n_weights[power]):
            left, right = load(space.sums[0], column * WIDTH), load(space.sums[1], column * WIDTH)
            out[slot] = total(multiply_add(even + odd, left, (even - odd) * right))
            slot += 1


@compiled
def slide(windows: Windows, space: Sliding, sums: FloatArray, masses: FloatArray) -> None:
    """Write each query's sums, and all the weight that they have passed through since renewal."""
    places = windows.places
    low = middle = high = 0
    center, unit, passed = np.nan, 1.0, 0.0
    for at in range(len(windows.queries)):
        query, radius = windows.queries[at], windows.radii[at]
        new_low = _first_above(places, low, query - radius)
        new_middle = _first_above(places, max(middle, new_low), query)
        new_high = _first_above(places, max(high, new_middle), query + radius)
        if not (query <= center + 0.5 * unit and radius >= 0.75 * unit):
            center, unit, passed = query + 0.5 * radius, radius, 0.0
            for place in range(0, space.sums.size, WIDTH):
                store(space.sums, place, filled(0.0))
            _add_run(windows, space, new_low, new_middle, (center, 1.0 / unit), (1.0, 0.0))
            low, middle, high = new_low, new_middle, new_middle
        frame = center, 1.0 / unit
        _add_run(windows, space, high, new_high, frame, (0.0, 1.0))
        _add_run(windows, space, middle, new_middle, frame, (1.0, -1.0))
        passed = max(passed, space.sums[0, 0, 0] + space.sums[1, 0, 0])
        _add_run(windows, space, low, new_low, frame, (-1.0, 0.0))
        low, middle, high = new_low, new_middle, new_high
        _write_moments(windows, space, (center - query) / unit, unit / radius, sums[at])
        masses[at] = passed
