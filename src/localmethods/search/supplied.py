"""Distances that the user supplies, as a function or a matrix, and the index that reads them."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray, frozen
from localmethods.engine.rules import offer_table
from localmethods.search.distances import Distance, rounding_error
from localmethods.tables.training import TrainingTable


class Supplied(Distance):
    """A distance of which nothing is known but its values."""

    metric = None

    def table(self, points: FloatArray, queries: FloatArray) -> FloatArray:
        """Return the distance from each query to each point."""
        raise NotImplementedError

    def column_factors(self, table: TrainingTable) -> FloatArray:
        return table.scaling("standard").factors

    def rounding(self, points: FloatArray, is_whole: BoolArray) -> FloatArray:
        return np.zeros(len(points))

    def terms(self, points: FloatArray, queries: FloatArray) -> None:
        return None


class Function(Supplied):
    """Calls ``function(query, row, **params)`` on scaled rows. Categories arrive as codes."""

    def __init__(
        self,
        table: TrainingTable,
        function: Callable[..., float],
        params: Mapping[str, Any],
        weights: FloatArray,
        scale: str | None,
    ) -> None:
        self._function = function
        self._params = dict(params)
        centers, factors = table.scaling(scale)
        self._centers = centers * table.schema.is_scalable
        self._factors = factors * weights

    def rounding(self, points: FloatArray, is_whole: BoolArray) -> FloatArray:
        return rounding_error(points + self._centers * self._factors, ~is_whole * 1.0)

    def embed(self, cells: FloatArray) -> FloatArray:
        return (cells - self._centers) * self._factors  # type: ignore[no-any-return]

    def table(self, points: FloatArray, queries: FloatArray) -> FloatArray:
        values = (self._function(query, row, **self._params) for query in queries for row in points)
        return np.fromiter(values, np.float64).reshape(len(queries), len(points))


class Precomputed(Supplied):
    """Each row holds its distances to the training rows. ``columns`` picks those in the index."""

    has_columns = False

    def __init__(self, table: TrainingTable, columns: IntArray | None = None) -> None:
        self._columns = np.arange(len(table.cells)) if columns is None else columns
        _check(table.cells)

    def restricted(self, rows: IntArray) -> Distance:
        smaller = copy.copy(self)
        smaller._columns = self._columns[rows]
        return smaller

    def table(self, points: FloatArray, queries: FloatArray) -> FloatArray:
        return queries.take(self._columns, axis=1)


class Exhaustive:
    """The index that looks at every distance."""

    smallest_chunk = 1

    def __init__(self, points: FloatArray, distance: Supplied) -> None:
        self._points = frozen(points)
        self._distance = distance

    def homes(self, metric: Any, queries: FloatArray) -> IntArray:
        """Return one position for all: the order of the queries makes no difference here."""
        return np.zeros(len(queries), np.int32)

    def search(self, metric: Any, rule: Any, queries: FloatArray) -> int:
        """Apply the rule to every row for each query."""
        distances = self._distance.table(self._points, queries)
        offer_table(rule, _check(distances))
        return distances.size


def _check(distances: FloatArray) -> FloatArray:
    if not (distances.min() >= 0 and distances.max() < np.inf):
        bad = distances[~((distances >= 0) & (distances < np.inf))][0]
        raise ValueError(f"Negative values in data, NaN and infinity are not distances; got {bad}.")
    return distances
