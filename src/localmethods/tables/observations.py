"""The rows of a density: numbers or times, each with a weight and a count."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray, frozen, scattered
from localmethods.engine.threads import run_chunks
from localmethods.tables.frames import Table
from localmethods.tables.rows import effective_size
from localmethods.tables.schema import (
    Schema,
    complete_rows,
    learn_schema,
    refuse_empty,
    warn,
)
from localmethods.tables.sites import sort_rows
from localmethods.tables.targets import counted_rows
from localmethods.tables.training import is_constant

_BLOCK = 2**17


def part_of(values: FloatArray, which: AnyArray | slice) -> FloatArray:
    """Return ``values[which]``. A broadcast number stays one, and so takes no memory."""
    if values.strides[0] or isinstance(which, slice) or not len(values):
        return values[which]
    return np.broadcast_to(
        values[0], int(np.count_nonzero(which)) if which.dtype == bool else len(which)
    )


def times(values: FloatArray, factors: FloatArray | float) -> FloatArray:
    """Return a product, as a broadcast number if both sides are."""
    factors = np.broadcast_to(factors, values.shape)
    if values.strides[0] or factors.strides[0]:
        return values * factors
    return np.broadcast_to(values[0] * factors[0], len(values))


def total_of(values: FloatArray, factors: FloatArray | None = None) -> float:
    """Return the sum of values, or of their products with factors; at once if broadcast."""
    if not len(values):
        return 0.0
    if factors is not None and factors.strides[0]:
        return float(np.einsum("i,i", values, factors))
    total = float(values.sum() if values.strides[0] else values[0] * len(values))
    return total if factors is None else total * float(factors[0])


def _shares(counts: FloatArray, weights: FloatArray) -> FloatArray:
    return times(counts, times(weights, 1 / total_of(counts, weights)))


def column_ranges(cells: FloatArray, threads: int = 1) -> tuple[FloatArray, FloatArray]:
    """Return the least and the greatest value of each column, or NaN if it has a gap."""
    n_rows, n_columns = cells.shape
    ends = []

    def scan(part: slice) -> None:
        block = cells[part]
        if 1 < n_columns <= 64 and len(block) > 256:
            # NumPy is quick only along long rows.
            wide = block[: len(block) & -256].reshape(-1, 256 * n_columns)
            block = np.vstack([wide.min(axis=0), wide.max(axis=0), block[-256:].ravel()])
            block = np.asfortranarray(block.reshape(-1, n_columns))
        ends.extend([block.min(axis=0), block.max(axis=0)])

    size = max(1, _BLOCK // n_columns)
    run_chunks(scan, n_rows, threads if cells.size > 8 * _BLOCK else 1, size, size)
    columns = np.concatenate(ends).reshape(-1, n_columns).T.copy()
    return columns.min(axis=1), columns.max(axis=1)


class Distinct(NamedTuple):
    """Distinct points in ascending order, with the rows at each."""

    points: FloatArray
    counts: FloatArray
    weights: FloatArray
    """The mean weight of a row there."""
    squares: FloatArray
    """The mean of its square."""

    @property
    def masses(self) -> FloatArray:
        """Each point's share of all the weight."""
        return _shares(self.counts, self.weights)

    @property
    def size(self) -> float:
        """How many rows of equal weight would give as precise a mean."""
        total = total_of(self.counts, self.weights)
        return total * (total / total_of(self.counts, self.squares))

    def once(self) -> "Distinct":
        """Return each point as one row, with the weight of all those at it."""
        masses = self.masses
        return Distinct(
            self.points, np.broadcast_to(1.0, len(masses)), masses, times(masses, masses)
        )

    def sample(self, size: int) -> "Distinct":
        """Return all the points, or ``size`` draws of equal weight that are spread evenly."""
        if len(self.points) <= size:
            return self
        places, masses = scattered(size), self.masses
        if masses.strides[0]:
            ends = np.cumsum(masses)
            drawn = np.searchsorted(ends, places * ends[-1])
        else:
            drawn = (places * len(masses)).astype(np.intp)
        drawn, counts = np.unique(drawn, return_counts=True)
        ones = np.broadcast_to(1.0, len(drawn))
        return Distinct(self.points[drawn], counts.astype(np.float64), ones, ones)


def merged(cells: FloatArray, counts: FloatArray, weights: FloatArray) -> Distinct:
    """Sort rows, and merge those at one point."""
    if cells.shape[1] > 1 or counts.strides[0] or weights.strides[0]:
        order, starts = sort_rows(cells)
        cells, counts, weights = cells[order], part_of(counts, order), part_of(weights, order)
    else:
        cells = np.sort(cells[:, 0])[:, None]
        starts = _run_starts(cells[:, 0])
    if len(starts) > len(cells) or not len(starts):
        return Distinct(cells, counts, weights, times(weights, weights))
    firsts = starts[:-1]
    cells = cells[firsts]
    if counts.strides[0]:
        totals = np.add.reduceat(counts, firsts)
    else:
        totals = np.subtract(starts[1:], firsts, dtype=np.float64)
        totals *= counts[0]
    if not weights.strides[0]:
        weights = part_of(weights, firsts)
        return Distinct(cells, totals, weights, times(weights, weights))
    means, squares = (np.add.reduceat(counts * weights**p, firsts) / totals for p in (1, 2))
    return Distinct(cells, totals, means, squares)


def _run_starts(values: FloatArray) -> IntArray:
    """Return where runs of equal values begin and the last ends, or nothing if none repeats."""
    is_first = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=is_first[1:-1])
    return (
        np.empty(0, np.int32)
        if is_first.all()
        else np.arange(len(is_first), dtype=np.int32)[is_first]
    )


class Observations:
    """Rows in the user's order. Nearly all that follows needs them `complete`.

    Attributes
    ----------
    schema : Schema
    cells : ndarray of shape (n_rows, n_columns)
        May be the user's own array.
    counts, weights : ndarray of shape (n_rows,)
        Each row's repeats, and the relative weight of one repeat.
    growth : float
        How many times as many rows the table has, if these are a sample of it.
    """

    growth = 1.0

    def __init__(
        self,
        schema: Schema,
        cells: FloatArray,
        counts: FloatArray,
        weights: FloatArray,
        threads: int,
    ) -> None:
        self.schema, self.cells, self.threads = schema, frozen(cells), threads
        self.counts, self.weights = counts, weights

    @cached_property
    def _ranges(self) -> tuple[FloatArray, FloatArray]:
        return column_ranges(self.cells, self.threads)

    @property
    def low(self) -> FloatArray:
        """Each column's least value."""
        return self._ranges[0]

    @property
    def high(self) -> FloatArray:
        """Each column's greatest value."""
        return self._ranges[1]

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Return a function of each part of the table, which here is the whole."""
        return [function(self, *arguments)]

    def complete(self) -> "Observations":
        """Return the rows that have no gap, with a warning if some have. Infinity is an error."""
        if np.isfinite(self._ranges).all():
            return self
        self.schema.refuse_infinity(self.cells)
        return self._only(complete_rows(self.schema, self.cells, self.counts))

    def moved(self, move: Callable[[FloatArray], FloatArray]) -> "Observations":
        """Return the same rows in other coordinates."""
        if (cells := move(self.cells)) is self.cells:
            return self
        return Observations(self.schema, cells, self.counts, self.weights, self.threads)

    def within(self, ends: FloatArray) -> "Observations":
        """Return the rows that lie between each column's two ends."""
        return self._only(((self.cells >= ends[:, 0]) & (self.cells <= ends[:, 1])).all(axis=1))

    def _only(self, is_kept: Any) -> "Observations":
        counts, weights = part_of(self.counts, is_kept), part_of(self.weights, is_kept)
        return Observations(self.schema, self.cells[is_kept], counts, weights, self.threads)

    @property
    def masses(self) -> FloatArray:
        """Each row's share of all the weight."""
        return _shares(self.counts, self.weights)

    @property
    def size(self) -> float:
        """How many rows of equal weight would give as precise a mean."""
        is_weighted = self.weights.strides[0]
        return effective_size(self.counts, self.weights) if is_weighted else total_of(self.counts)

    @cached_property
    def distinct(self) -> Distinct:
        """The rows sorted and merged, which is the same whatever their order."""
        return merged(self.cells, self.counts, self.weights)

    def column(self, at: int) -> Distinct:
        """Return the distinct values of one column."""
        return merged(self.cells[:, at, None], self.counts, self.weights)

    def refuse_constant(self, chosen: str, way_out: str, columns: Any = True) -> None:
        """Raise if there is no spread in these columns from which to choose something."""
        if total_of(self.counts) == 1:
            raise ValueError(f"{chosen} cannot be chosen from one row (1 sample). {way_out}")
        is_whole = (self.low % 1 == 0) & (self.high % 1 == 0)
        if len(constant := np.flatnonzero(is_constant(self.low, self.high, is_whole) & columns)):
            raise ValueError(
                f"Column {self.schema.names[constant[0]]!r} is constant, so {chosen.lower()} "
                f"cannot be chosen from its spread. {way_out}"
            )
        if self.size < 1 + 1e-6:
            raise ValueError(
                f"{chosen} cannot be chosen when one row has all the weight. {way_out}"
            )


def refuse_categories(schema: Schema) -> None:
    """Raise unless every column can have a density."""
    if labeled := [column.name for column in schema.columns if column.kind == "category"]:
        raise ValueError(
            f"A density needs numbers or dates, but column {labeled[0]!r} holds categories. "
            "Leave it out, or fit each category on its own."
        )


def read_observations(table: Table, sample_weight: Any, counts: Any, threads: int) -> Observations:
    """Read a table of numbers, without a pass over it if it is an array of floats."""
    refuse_empty(table)
    if (
        table.names is None
        and table.n_columns >= 30
        and table.n_rows <= min(10, table.n_columns / 10)
    ):
        warn(
            f"The table has only {table.n_rows} rows, and {table.n_columns:,} columns. If each "
            "column is an observation, as SciPy has it, pass the transpose."
        )
    kept, weights, repeats = counted_rows(sample_weight, counts, table.n_rows)
    schema, cells = learn_schema(
        table, None, kept, may_be_infinite=True, way_out="or leave it out."
    )
    refuse_categories(schema)
    if weights.strides[0] and weights.min() < weights.max():
        # A weight too small to survive this has no effect, but must stay positive.
        weights = np.maximum(weights / weights.max(), 1e-150)
    else:
        weights = np.broadcast_to(1.0, len(cells))
    repeats = repeats.copy() if repeats.strides[0] else repeats
    return Observations(schema, cells.astype(np.float64, copy=False), repeats, weights, threads)
