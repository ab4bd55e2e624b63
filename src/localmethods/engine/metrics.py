"""Distances as small steps, each of which works on lanes or on plain numbers.

A metric has two parts. Its *columns* say how far apart two values are, and its *norm* combines
those gaps. The result is a cheap surrogate that ranks as the distance does, such as its square.

The other end is a *source*: one row, the rows of a leaf, or the boxes of a node. A box answers
with its nearest corner, so the same steps give a lower bound on the distance to any row in it.
"""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.engine.jit import compiled, inlined, record
from localmethods.engine.lanes import Lanes, filled, maximum, multiply_add, where


@record
class Row(NamedTuple):
    """One row of a matrix, as a source."""

    values: FloatArray

    def zero(self) -> float:
        return 0.0

    def difference(self, column: int, value: float) -> Lanes:
        return self.values[column] - value

    def is_known(self, column: int) -> Lanes:
        return self.values[column] == self.values[column]


@record
class RowInOrder(NamedTuple):
    """One row in every lane: slower than `Row`, but it rounds exactly as a leaf does."""

    values: FloatArray

    def zero(self) -> Lanes:
        return filled(0.0)

    def difference(self, column: int, value: float) -> Lanes:
        return filled(0.0) + self.values[column] - value

    def is_known(self, column: int) -> Lanes:
        return filled(0.0) + self.values[column] > -np.inf


@record
class Numbers(NamedTuple):
    """Columns of numbers with none missing."""

    factors: FloatArray

    def gap(self, source: Any, column: int, value: float) -> Lanes:
        return source.difference(column, value) * self.factors[column]


@record
class Mixed(NamedTuple):
    """Numbers and categories, any of which may be missing.

    Categories are whole-number codes whose gap is capped at 1. A missing training number lies at
    the root mean square gap between the query and the column's known values. A missing query
    value is 0 from another and one spread from a known value; the spread is 0 for a column that
    is complete in training, which therefore drops out of that query.
    """

    factors: FloatArray
    caps: FloatArray
    centers: FloatArray
    spreads: FloatArray

    def gap(self, source: Any, column: int, value: float) -> Lanes:
        cap, spread = self.caps[column], self.spreads[column]
        if value != value:
            return where(source.is_known(column), spread, 0.0) * self.factors[column]
        beyond = cap
        if cap == np.inf and spread > 0:
            offset = (value - self.centers[column]) / spread
            beyond = spread * np.sqrt(1.0 + min(offset * offset, 1e300))
        gap = abs(source.difference(column, value))
        return where(gap < cap, gap, beyond) * self.factors[column]


@record
class Skipping(NamedTuple):
    """Numbers and categories, with a gap of NaN where either value is missing."""

    factors: FloatArray
    caps: FloatArray

    def gap(self, source: Any, column: int, value: float) -> Lanes:
        gap = abs(source.difference(column, value))
        return where(gap > self.caps[column], self.caps[column], gap) * self.factors[column]


@record
class Squares(NamedTuple):
    """The Euclidean norm, squared."""

    power: float = 2.0

    def add(self, total: Lanes, gap: Lanes, column: int) -> Lanes:
        return multiply_add(gap, gap, total)


@record
class Sum(NamedTuple):
    """The Manhattan norm."""

    power: float = 1.0

    def add(self, total: Lanes, gap: Lanes, column: int) -> Lanes:
        return total + abs(gap)


@record
class Largest(NamedTuple):
    """The Chebyshev norm."""

    power: float = 1.0

    def add(self, total: Lanes, gap: Lanes, column: int) -> Lanes:
        return maximum(total, abs(gap))


@record
class Powers(NamedTuple):
    """The Minkowski norm, to its power."""

    power: float

    def add(self, total: Lanes, gap: Lanes, column: int) -> Lanes:
        size = abs(gap)
        halves = int(2 * self.power)
        if halves != 2 * self.power:
            return total + size**self.power
        term = size**0.5 if halves % 2 else size
        for _ in range((halves - 1) // 2):
            term = term * size
        return total + term


@record
class Mismatches(NamedTuple):
    """The weighted share of columns that differ: Hamming's distance."""

    shares: FloatArray
    power: float = 1.0

    def add(self, total: Lanes, gap: Lanes, column: int) -> Lanes:
        return total + where(abs(gap) > 0.0, self.shares[column], 0.0)


@record
class Metric(NamedTuple):
    """A norm of the gaps."""

    columns: Any
    norm: Any

    def measure(self, source: Any, query: FloatArray) -> Lanes:
        total = source.zero()
        for column in range(len(query)):
            total = self.norm.add(total, self.columns.gap(source, column, query[column]), column)
        return total


@record
class Gower(NamedTuple):
    """The weighted mean of the gaps that are known, or 1 if none is."""

    columns: Skipping
    weights: FloatArray

    def measure(self, source: Any, query: FloatArray) -> Lanes:
        total = shared = source.zero()
        for column in range(len(query)):
            gap = self.columns.gap(source, column, query[column])
            total = total + where(gap == gap, gap, 0.0)
            shared = shared + where(gap == gap, self.weights[column], 0.0)
        return where(shared > 0.0, total / shared, 1.0)


@inlined
def write_gaps(columns: Any, point: FloatArray, query: FloatArray, gaps: FloatArray) -> None:
    """Write the size of the gap in each column between one point and one query."""
    for column in range(len(query)):
        gaps[column] = abs(columns.gap(Row(point), column, query[column]))


@compiled
def paired_gaps(columns: Any, points: FloatArray, queries: FloatArray, gaps: FloatArray) -> None:
    """Write the gaps between each point and the query in the same position."""
    for pair in range(len(points)):
        write_gaps(columns, points[pair], queries[pair], gaps[pair])


@compiled
def distances_to_boxes(
    metric: Any, boxes: FloatArray, queries: FloatArray, corner: FloatArray, out: FloatArray
) -> None:
    """Write each query's surrogate to the nearest point of each box, given as (2, n_columns)."""
    for at, query in enumerate(queries):
        for box in range(len(boxes)):
            for column in range(len(corner)):
                corner[column] = min(
                    max(query[column], boxes[box, 0, column]), boxes[box, 1, column]
                )
            out[at, box] = metric.measure(Row(corner), query)
