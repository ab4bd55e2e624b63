"""Puts the weight of rows on a regular lattice: shared by a spline, or spread by the kernel."""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.engine.jit import compiled, inlined
from localmethods.engine.lanes import WIDTH, load, multiply_add, store

SPLINE_VARIANCE = 0.25
"""What binning adds to the variance of any row, in squared steps."""


class Lattice(NamedTuple):
    """Evenly spaced points, with a tuple entry for each of up to three columns."""

    starts: tuple[float, ...]
    """The place of point ``origins``."""
    origins: tuple[float, ...]
    rates: tuple[float, ...]
    """Points to the unit."""
    sizes: tuple[int, ...]


@inlined
def shares(offset: Any) -> tuple[Any, Any, Any]:
    """Return the quadratic B-spline's shares for the nearest point and the two beside it."""
    half = multiply_add(offset * 0.5, offset, 0.125)
    return (
        multiply_add(offset, -0.5, half),
        multiply_add(half, -2.0, 1.0),
        multiply_add(offset, 0.5, half),
    )


@inlined
def _place(lattice: Lattice, column: int, value: float) -> float:
    place = (value - lattice.starts[column]) * lattice.rates[column]
    return place + lattice.origins[column]


@inlined
def _nearest(lattice: Lattice, column: int, value: float) -> tuple[int, Any]:
    """Return the first of a value's three points, or −1 if they are not all there, and shares."""
    place = _place(lattice, column, value)
    nearest = np.rint(place)
    is_inside = 1.0 <= nearest < lattice.sizes[column] - 1
    return int(nearest) - 1 if is_inside else -1, shares(place - nearest)


@inlined
def _add_three(table: FloatArray, first: int, weight: float, parts: Any) -> None:
    for step in range(3):
        at = np.uint64(first + step)
        table[at] = multiply_add(weight, parts[step], table[at])


@compiled
def bin_rows(
    lattice: Lattice, points: FloatArray, weights: FloatArray, stride: int, table: FloatArray
) -> None:
    """Add each row's weight to the 3, 9 or 27 points around it, in a flat table."""
    n_columns, sizes = len(lattice.sizes), lattice.sizes
    for row in range(len(points)):
        weight = weights[np.uint64(row * stride)]
        i, along_i = _nearest(lattice, 0, points[row, 0])
        if i < 0:
            continue
        if n_columns == 1:
            _add_three(table, i, weight, along_i)
            continue
        k, along_k = _nearest(lattice, n_columns - 1, points[row, n_columns - 1])
        j, along_j = _nearest(lattice, n_columns // 2, points[row, n_columns // 2])
        if j < 0 or k < 0:
            continue
        for a in range(3):
            if n_columns == 2:
                _add_three(table, (i + a) * sizes[-1] + k, weight * along_i[a], along_k)
                continue
            for b in range(3):
                first = ((i + a) * sizes[n_columns // 2] + j + b) * sizes[-1] + k
                _add_three(table, first, weight * along_i[a] * along_j[b], along_k)


class Window(NamedTuple):
    """How many points a kernel is spread over in each column, and the gap between two."""

    sizes: tuple[int, ...]
    gaps: tuple[float, ...]
    heights: FloatArray
    """Scratch, of shape (3, ``WIDTH``)."""
    lane_numbers: FloatArray


@inlined
def _write_window(kernel: Any, lattice: Lattice, window: Window, column: int, value: float) -> int:
    """Write the kernel at the points nearest a value, and return the first of them."""
    place, size = _place(lattice, column, value), window.sizes[column]
    first = min(max(np.ceil(place - 0.5 * size), 0.0), lattice.sizes[column] - size)
    gaps = (load(window.lane_numbers, 0) + (first - place)) * window.gaps[column]
    store(window.heights, column * WIDTH, kernel.value(kernel.include(kernel.neutral(), gaps), 0.0))
    return int(first)


@compiled
def spread_rows(
    kernel: Any,
    window: Window,
    lattice: Lattice,
    points: FloatArray,
    weights: FloatArray,
    stride: int,
    table: FloatArray,
) -> None:
    """Add each row's kernel to the points around it. The last column's window is ``WIDTH``."""
    n_columns, sizes, heights = len(lattice.sizes), lattice.sizes, window.heights
    for row in range(len(points)):
        first = 0
        for column in range(n_columns):
            start = _write_window(kernel, lattice, window, column, points[row, column])
            first = first * sizes[column] + start
        line = load(heights, (n_columns - 1) * WIDTH) * weights[np.uint64(row * stride)]
        for a in range(window.sizes[0] if n_columns == 3 else 1):
            plane = first + a * sizes[n_columns // 2] * sizes[-1]
            scaled = line * heights[0, a] if n_columns == 3 else line
            for b in range(window.sizes[max(n_columns - 2, 0)] if n_columns > 1 else 1):
                at = plane + b * sizes[-1]
                height = heights[n_columns - 2, b] if n_columns > 1 else 1.0
                store(table, at, multiply_add(scaled, height, load(table, at)))
