"""What a kernel sum adds up besides its weights: the moments of a local polynomial fit, or nothing.

The powers are of each row's *offset* from the query, so that no digits cancel far from the origin.
"""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import record
from localmethods.engine.jobs import Job, Queries, add_to, gap_range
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
from localmethods.engine.series import MOST_COLUMNS, Boxes, Sources, center_and_radius, evaluate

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

    def add_series(
        self, job: Job, group: Queries, box: int, heights: FloatArray, is_flat: Lanes, scale: Lanes
    ) -> None:
        """Add a box by its series, given the kernel at its nodes, except in the flat lanes."""


@record
class Monomials(NamedTuple):
    """Products of offsets, depth first: each is the last of one degree less, times a column."""

    degrees: IntArray
    columns: IntArray
    n_weights: IntArray
    """How many of the weights' columns each is summed with."""
    exponents: IntArray
    """Its powers along the axes of a series."""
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
                for target in range(self.n_weights[at]):
                    sums = filled(0.0)
                    for row in range(count):
                        product = load(lower, row * WIDTH) * load(offsets, row * WIDTH)
                        store(self.products[degree], row * WIDTH, product)
                        place = np.uint64((start + first + row) * sources.stride)
                        sums = multiply_add(product, sources.weights[place, target], sums)
                    add_to(group.sums, slot, sums)
                    slot += 1

    def add_series(
        self, job: Job, group: Queries, box: int, heights: FloatArray, is_flat: Lanes, scale: Lanes
    ) -> None:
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
        slot, expansions = job.boxes.weights.shape[1], job.series.weights[job.series.slots[box]]
        for at in range(len(self.degrees)):
            i, j, k = self.exponents[at, 0], self.exponents[at, 1], self.exponents[at, 2]
            for target in range(self.n_weights[at]):
                value = evaluate(expansions[target], sides[0, i], sides[1, j], sides[2, k])
                add_to(group.sums, slot, where(is_flat, 0.0, value * scale))
                slot += 1
