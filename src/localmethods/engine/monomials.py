"""What a kernel sum adds up besides its weights: the moments of a local polynomial fit, or nothing.

The powers are of each row's *offset* from the query, so that no digits cancel far from the origin.
"""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import record
from localmethods.engine.jobs import Job, Queries, Scratch, add_to, gap_range
from localmethods.engine.lanes import (
    WIDTH,
    Lanes,
    filled,
    load,
    maximum,
    multiply_add,
    store,
    where,
)
from localmethods.engine.series import (
    MOST_COLUMNS,
    Boxes,
    Sources,
    across,
    center_and_radius,
    write_lines,
)

ROWS = 32
"""The rows whose products are held at a time."""


@record
class Nothing(NamedTuple):
    """No further sums."""

    unused: int = 0

    def errors(
        self, boxes: Boxes, group: Queries, box: int, least: Lanes, most: Lanes
    ) -> tuple[Lanes, Lanes]:
        """Return the error of settling a box at once, and what multiplies that of its series."""
        return most - least, filled(1.0)

    def add_block(
        self,
        sources: Sources,
        points: FloatArray,
        group: Queries,
        start: int,
        size: int,
        terms: FloatArray,
    ) -> None:
        """Add a run of rows, given the kernel at each."""

    def write_sides(self, job: Job, group: Queries, box: int, heights: FloatArray) -> None:
        """Make ready for a box's series, given the kernel at its nodes."""

    def add_plane(
        self,
        expansions: FloatArray,
        plane: int,
        group: Queries,
        scratch: Scratch,
        is_flat: Lanes,
        scale: Lanes,
    ) -> None:
        """Add one plane of a series to every sum, except in the flat lanes."""
        heights, lines = scratch.heights, scratch.terms
        for target in range(len(expansions)):
            write_lines(expansions[target, plane], heights[2], lines)
            value = across(lines, expansions.shape[2], heights[1]) * load(heights, plane * WIDTH)
            add_to(group.sums, target, where(is_flat, 0.0, value * scale))


@record
class Monomials(NamedTuple):
    """Products of offsets, depth first: each is the last of one degree less, times a column."""

    degrees: IntArray
    columns: IntArray
    n_weights: IntArray
    """How many of the weights' columns each is summed with."""
    recipes: IntArray
    """For each sum: its weights' column, its powers along a series' axes, last first, its slot."""
    boosts: FloatArray
    """What turns each column's gap into an offset."""
    offsets: FloatArray
    """Scratch, of shape (columns, ``ROWS``, ``WIDTH``)."""
    products: FloatArray
    """Scratch, of shape (degrees + 1, ``ROWS``, ``WIDTH``)."""
    sides: FloatArray
    """Scratch: ones, of shape (``MOST_COLUMNS``, degrees + 1, ``ORDER``, ``WIDTH``)."""

    def errors(
        self, boxes: Boxes, group: Queries, box: int, least: Lanes, most: Lanes
    ) -> tuple[Lanes, Lanes]:
        farthest = filled(0.0)
        for column in range(len(self.boosts)):
            low, high = gap_range(boxes, group, box, column)
            farthest = maximum(maximum(high, 0.0 - low) * abs(self.boosts[column]), farthest)
        growth = filled(1.0)
        for _ in range(len(self.products) - 1):
            growth = growth * (farthest + 1.5)
        return where(most > 0.0, most * growth, 0.0), growth

    def add_block(
        self,
        sources: Sources,
        points: FloatArray,
        group: Queries,
        start: int,
        size: int,
        terms: FloatArray,
    ) -> None:
        for first in range(0, size, ROWS):
            count = min(ROWS, size - first)
            for column in range(len(self.boosts)):
                query = load(group.points, column * WIDTH)
                rate = load(group.factors, column * WIDTH) * self.boosts[column]
                for row in range(count):
                    offset = (query - points[first + row, column]) * rate
                    store(self.offsets[column], row * WIDTH, offset)
            slot = sources.weights.shape[1]
            for at in range(len(self.degrees)):
                degree, offsets = self.degrees[at], self.offsets[self.columns[at]]
                lower = self.products[degree - 1] if degree > 1 else terms[first:]
                n_weights, products = self.n_weights[at], self.products[degree]
                # Two columns at a time share the products, and do not wait for each other.
                for target in range(0, n_weights, 2):
                    other = min(target + 1, n_weights - 1)
                    sums = others = filled(0.0)
                    for row in range(count):
                        product = load(lower, row * WIDTH) * load(offsets, row * WIDTH)
                        store(products, row * WIDTH, product)
                        weights = sources.weights[np.uint64((start + first + row) * sources.stride)]
                        sums = multiply_add(product, weights[target], sums)
                        others = multiply_add(product, weights[other], others)
                    add_to(group.sums, slot + target, sums)
                    if other > target:
                        add_to(group.sums, slot + other, others)
                slot += n_weights

    def write_sides(self, job: Job, group: Queries, box: int, heights: FloatArray) -> None:
        nodes, sides = job.series.nodes, self.sides
        for column in range(len(self.boosts)):
            axis = MOST_COLUMNS - len(self.boosts) + column
            center, radius = center_and_radius(job.boxes, box, column)
            middle = load(group.points, column * WIDTH) - center
            rate = load(group.factors, column * WIDTH) * self.boosts[column]
            for node in range(len(nodes)):
                offset = (middle - radius * nodes[node]) * rate
                height = load(heights[axis], node * WIDTH)
                for degree in range(sides.shape[1]):
                    store(sides[axis, degree], node * WIDTH, height)
                    height = height * offset

    def add_plane(
        self,
        expansions: FloatArray,
        plane: int,
        group: Queries,
        scratch: Scratch,
        is_flat: Lanes,
        scale: Lanes,
    ) -> None:
        sides, lines, recipes = self.sides, scratch.terms, self.recipes
        for at in range(len(recipes)):
            target, k, j, i = recipes[at, 0], recipes[at, 1], recipes[at, 2], recipes[at, 3]
            # The recipes are sorted, so those that can share their lines stand together.
            if at == 0 or target != recipes[at - 1, 0] or k != recipes[at - 1, 1]:
                write_lines(expansions[target, plane], sides[2, k], lines)
            value = across(lines, expansions.shape[2], sides[1, j]) * load(
                sides[0, i], plane * WIDTH
            )
            add_to(group.sums, recipes[at, 4], where(is_flat, 0.0, value * scale))
