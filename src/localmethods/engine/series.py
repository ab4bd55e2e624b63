"""Series expansions: the rows of a box, replaced by weights at its Chebyshev points.

Summing any smooth function over those points equals summing its interpolant over the rows. So one
expansion serves every kernel, and its error is that of the interpolation.
"""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined
from localmethods.engine.lanes import WIDTH, Lanes, filled, load, multiply_add, store, total
from localmethods.engine.whitening import Whitening, whiten_row

MOST_COLUMNS = 3
MOMENT_ROWS = 8 * WIDTH


class Sources(NamedTuple):
    """The rows of a sum. Row i has the weights ``weights[i * stride]``, so equal ones are free."""

    points: FloatArray
    weights: FloatArray
    """The weight, and then its product with each value."""
    stride: int
    sharpness: FloatArray
    """What each row's gaps are multiplied by, or nothing."""
    order: IntArray
    """Nothing, if row i is ``points[i]``. Otherwise it is ``points[order[i]]``, once whitened."""
    whitening: Whitening


class Boxes(NamedTuple):
    """A tree over runs of rows, with the root as box 0. A box's children are consecutive."""

    spans: IntArray
    """The first row and one past the last."""
    children: IntArray
    """The first child and one past the last."""
    lows: FloatArray
    highs: FloatArray
    weights: FloatArray
    sharpness: FloatArray
    """The least and the greatest, or nothing."""


class Series(NamedTuple):
    """The expansions of some boxes."""

    slots: IntArray
    """Each box's place in ``weights``, or −1."""
    nodes: FloatArray
    """The Chebyshev points, between −1 and 1."""
    weights: FloatArray
    """Shape (slots, sums, points, points, points), with one point on each unused axis first.

    Where rows differ in sharpness, the first axis is its square.
    """


@inlined
def is_fetched(sources: Sources, start: int, size: int, spare: FloatArray) -> bool:
    """Write the points of a run of rows to ``spare``, unless they already lie side by side."""
    for row in range(size if len(sources.order) else 0):
        whiten_row(sources.whitening, sources.points[sources.order[start + row]], spare[row])
    return len(sources.order) > 0


@inlined
def center_and_radius(boxes: Boxes, box: int, column: int) -> tuple[float, float]:
    """Return the middle of a box's side, and the distance from there to its ends."""
    low, high = boxes.lows[box, column], boxes.highs[box, column]
    center = low / 2 + high / 2
    return center, max(high - center, center - low)


@inlined
def squared_sharpness(boxes: Boxes, box: int) -> tuple[float, float]:
    """Return the middle of its range in a box, and the distance from there to its ends."""
    low, high = boxes.sharpness[box, 0] ** 2, boxes.sharpness[box, 1] ** 2
    return low / 2 + high / 2, high / 2 - low / 2


@inlined
def _write_polynomials(basis: FloatArray, order: int, size: int) -> None:
    """Given the first two Chebyshev polynomials of some rows, write the others."""
    for at in range(0, size, WIDTH):
        before, last = load(basis[0], at), load(basis[1], at)
        twice = last + last
        for degree in range(2, order):
            before, last = last, multiply_add(twice, last, 0.0 - before)
            store(basis[degree], at, last)


@inlined
def _add_moments(basis: FloatArray, weights: FloatArray, size: int, moments: FloatArray) -> None:
    for i in range(moments.shape[0]):
        for j in range(moments.shape[1]):
            for at in range(0, size, WIDTH):
                factors = load(basis[0, i], at) * load(basis[1, j], at)
                store(weights[1], at, load(weights[0], at) * factors)
            for k in range(moments.shape[2]):
                sums = filled(0.0)
                for at in range(0, size, WIDTH):
                    sums = multiply_add(load(weights[1], at), load(basis[2, k], at), sums)
                moments[i, j, k] += total(sums)


@inlined
def _move_to_nodes(to_nodes: FloatArray, weights: FloatArray, spare: FloatArray) -> None:
    """Turn contiguous moments into weights at the nodes, one axis at a time."""
    order, flat, stride = len(to_nodes), weights.flat, 1
    while stride < weights.size:
        for outer in range(0, weights.size, stride * order):
            for first in range(outer, outer + stride):
                line = filled(0.0)
                for degree in range(order):
                    moment = flat[first + degree * stride]
                    line = multiply_add(load(to_nodes, degree * WIDTH), moment, line)
                store(spare, 0, line)
                for node in range(order):
                    flat[first + node * stride] = spare[node]
        stride *= order


@compiled
def expand_boxes(
    sources: Sources,
    boxes: Boxes,
    chosen: IntArray,
    to_nodes: FloatArray,
    expansions: FloatArray,
    scratch: FloatArray,
    spare: FloatArray,
) -> None:
    """Write each chosen box's weights, which start at 0, by way of its Chebyshev moments.

    Row k of ``to_nodes`` has, in ``WIDTH`` lanes, what moment k gives each node. ``scratch`` is
    ones, of shape (``MOST_COLUMNS`` + 1, ``ORDER``, ``MOMENT_ROWS``), and ``spare`` has room for
    that many points.
    """
    n_columns, n_sums = sources.points.shape[1], expansions.shape[1]
    weights = scratch[MOST_COLUMNS]
    for slot, box in enumerate(chosen):
        for start in range(boxes.spans[box, 0], boxes.spans[box, 1], MOMENT_ROWS):
            size = min(MOMENT_ROWS, boxes.spans[box, 1] - start)
            points = spare if is_fetched(sources, start, size, spare) else sources.points[start:]
            for column in range(-1 if len(sources.sharpness) else 0, n_columns):
                if column < 0:
                    basis, (center, radius) = scratch[0], squared_sharpness(boxes, box)
                    for row in range(size):
                        basis[1, row] = sources.sharpness[start + row] ** 2
                else:
                    basis = scratch[MOST_COLUMNS - n_columns + column]
                    center, radius = center_and_radius(boxes, box, column)
                    for row in range(size):
                        basis[1, row] = points[row, column]
                scale = 1.0 / radius if radius > 1e-300 else 0.0
                for row in range(size):
                    basis[1, row] = (basis[1, row] - center) * scale
                _write_polynomials(basis, len(to_nodes), size)
            for target in range(n_sums):
                for row in range(size):
                    place = np.uint64((start + row) * sources.stride)
                    weights[0, row] = sources.weights[place, target]
                for row in range(size, MOMENT_ROWS):
                    weights[0, row] = 0.0
                _add_moments(scratch, weights, size, expansions[slot, target])
        for target in range(n_sums):
            _move_to_nodes(to_nodes, expansions[slot, target], weights[0])


@inlined
def write_heights(
    kernel: Any, nodes: FloatArray, middle: Lanes, radius: Lanes, heights: FloatArray
) -> Lanes:
    """Write a kernel at one side's Chebyshev points, and return its shift: the least depth."""
    highest, _ = kernel.extremes(middle - radius, middle + radius)
    shift = kernel.depth(kernel.include(kernel.neutral(), highest))
    for at in range(len(nodes)):
        gap = multiply_add(radius, -nodes[at], middle)
        store(heights, at * WIDTH, kernel.value(kernel.include(kernel.neutral(), gap), shift))
    return shift


@inlined
def write_lines(plane: FloatArray, heights: FloatArray, lines: FloatArray) -> None:
    """Write each line of an expansion's plane, times the heights along it, added up."""
    n_lines, n_nodes = plane.shape
    # Four lines at a time share the loads.
    for j in range(0, n_lines - 3, 4):
        a = b = c = d = filled(0.0)
        one, two, three, four = plane[j], plane[j + 1], plane[j + 2], plane[j + 3]
        for k in range(n_nodes):
            height = load(heights, k * WIDTH)
            a, b = multiply_add(height, one[k], a), multiply_add(height, two[k], b)
            c, d = multiply_add(height, three[k], c), multiply_add(height, four[k], d)
        store(lines, j * WIDTH, a)
        store(lines, (j + 1) * WIDTH, b)
        store(lines, (j + 2) * WIDTH, c)
        store(lines, (j + 3) * WIDTH, d)
    for j in range(n_lines & -4, n_lines):
        a, one = filled(0.0), plane[j]
        for k in range(n_nodes):
            a = multiply_add(load(heights, k * WIDTH), one[k], a)
        store(lines, j * WIDTH, a)


@inlined
def across(lines: FloatArray, n_lines: int, heights: FloatArray) -> Lanes:
    """Return the sum of a plane's lines, times the heights across them."""
    result = filled(0.0)
    for at in range(0, n_lines * WIDTH, WIDTH):
        result = multiply_add(load(lines, at), load(heights, at), result)
    return result
