"""The tangent distance between images (Simard, LeCun and Denker 1993).

Shifts, scaling, rotation and the two shears together span an image's slopes g and h times 1, x and
y. Thickening is g² + h². A pixel's seven tangents in each image, and its difference, fill one set
of lanes, whose products give the normal equations of the least distance between the two planes.
"""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined
from localmethods.engine.lanes import WIDTH, aligned, filled, load, multiply_add, store

_TANGENTS = 7
_DIFFERENCE = 2 * _TANGENTS
_DEPENDENT = 1e-11
"""A tangent with less than this share of its square outside the earlier ones adds nothing."""


class Easel(NamedTuple):
    """Scratch space for images of one shape."""

    vectors: FloatArray
    """Shape (height, width, WIDTH): the query's tangents, the row's, and their difference."""
    products: FloatArray
    remains: FloatArray


def empty_easel(height: int, width: int) -> Easel:
    """Return scratch space for one thread."""
    vectors = aligned(height, width, WIDTH)
    vectors.fill(0.0)
    return Easel(vectors, *aligned(2, WIDTH, WIDTH))


@inlined
def _write_tangents(image: FloatArray, vectors: FloatArray, lane: int) -> None:
    height, width = vectors.shape[:2]
    for row in range(height):
        above, below = max(row - 1, 0) * width, min(row + 1, height - 1) * width
        here, y = row * width, row - (height - 1) / 2
        for column in range(width):
            left, right = max(column - 1, 0), min(column + 1, width - 1)
            across = image[np.uint64(here + right)] - image[np.uint64(here + left)]
            down = image[np.uint64(below + column)] - image[np.uint64(above + column)]
            x, out = column - (width - 1) / 2, vectors[np.uint64(row), np.uint64(column)]
            out[lane], out[lane + 1], out[lane + 2] = across, across * x, across * y
            out[lane + 3], out[lane + 4], out[lane + 5] = down, down * x, down * y
            out[lane + 6] = across * across + down * down


@inlined
def _write_products(vectors: FloatArray, lane: int, products: FloatArray) -> None:
    """Write the products of eight lanes, from this one on, with every lane."""
    a = b = c = d = e = f = g = h = filled(0.0)
    for row in vectors:
        for pixel in row:
            every = load(pixel, 0)
            a, b = multiply_add(every, pixel[lane], a), multiply_add(every, pixel[lane + 1], b)
            c, d = multiply_add(every, pixel[lane + 2], c), multiply_add(every, pixel[lane + 3], d)
            e, f = multiply_add(every, pixel[lane + 4], e), multiply_add(every, pixel[lane + 5], f)
            g, h = multiply_add(every, pixel[lane + 6], g), multiply_add(every, pixel[lane + 7], h)
    for at, sums in enumerate((a, b, c, d, e, f, g, h)):
        store(products, (lane + at) * WIDTH, sums)


@inlined
def _unexplained(products: FloatArray, remains: FloatArray) -> float:
    """Return the square of what is left of the difference once every tangent is taken out."""
    for line in range(_DIFFERENCE + 1):
        store(remains, line * WIDTH, load(products, line * WIDTH))
    for line in range(_TANGENTS):
        for lane in range(_TANGENTS, _DIFFERENCE + 1):
            remains[line, lane] = products[lane, line]
    for pivot in range(_DIFFERENCE):
        if remains[pivot, pivot] > _DEPENDENT * products[pivot, pivot]:
            unit = load(remains, pivot * WIDTH) * (-1 / remains[pivot, pivot])
            for line in range(pivot + 1, _DIFFERENCE + 1):
                rest = multiply_add(unit, remains[line, pivot], load(remains, line * WIDTH))
                store(remains, line * WIDTH, rest)
    return max(remains[_DIFFERENCE, _DIFFERENCE], 0.0)


@compiled
def tangent_squares(
    images: FloatArray, queries: FloatArray, rows: IntArray, easel: Easel, out: FloatArray
) -> None:
    """Write the squared distance from each query to each image in its line of ``rows``."""
    vectors, width = easel.vectors, easel.vectors.shape[1]
    for query in range(len(queries)):
        _write_tangents(queries[query], vectors, 0)
        _write_products(vectors, 0, easel.products)
        for place in range(rows.shape[1]):
            image = images[rows[query, place]]
            _write_tangents(image, vectors, _TANGENTS)
            for row in range(len(vectors)):
                for column in range(width):
                    pixel = np.uint64(row * width + column)
                    vectors[row, column, _DIFFERENCE] = image[pixel] - queries[query, pixel]
            _write_products(vectors, _TANGENTS, easel.products)
            out[query, place] = _unexplained(easel.products, easel.remains)
