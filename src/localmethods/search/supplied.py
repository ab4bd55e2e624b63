"""Distances that the user supplies, as a function or a matrix, and the index that reads them."""

import copy
import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray, frozen
from localmethods.engine.rules import offer_pairs
from localmethods.search.distances import Distance, rounding_error
from localmethods.search.interface import Index
from localmethods.tables.items import ItemSchema
from localmethods.tables.training import TrainingTable


class Opaque(Distance):
    """A distance that does not go column by column, and so brings its own index.

    Attributes
    ----------
    subject : str
        What to call it in a message.
    """

    subject: str
    metric: Any = None
    has_columns = False
    is_metric = False

    def own_index(self, points: FloatArray, threads: int) -> Index:
        """Return the index that serves it."""
        raise NotImplementedError

    def column_factors(self, table: TrainingTable) -> FloatArray:
        return table.scaling("standard").factors

    def rounding(self, points: FloatArray, is_whole: BoolArray) -> FloatArray:
        return np.zeros(len(points))

    def terms(self, points: FloatArray, queries: FloatArray) -> None:
        return None


class Supplied(Opaque):
    """A distance of which nothing is known but its values."""

    def table(self, points: FloatArray, queries: FloatArray) -> FloatArray:
        """Return the distance from each query to each point."""
        raise NotImplementedError

    def own_index(self, points: FloatArray, threads: int) -> Index:
        return _Exhaustive(points, self)


class Function(Supplied):
    """Calls ``function(query, row, **params)`` on objects, or on scaled numbers and codes."""

    subject = "a function"
    is_metric = True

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
        self._shelf = table.schema.shelf if isinstance(table.schema, ItemSchema) else None
        self.has_columns = self._shelf is None
        centers, factors = table.scaling(scale)
        self._centers = centers * table.schema.is_scalable
        self._factors = factors * weights

    def rounding(self, points: FloatArray, is_whole: BoolArray) -> FloatArray:
        if self._shelf:
            return np.zeros(len(points))
        return rounding_error(points + self._centers * self._factors, ~is_whole * 1.0)

    def embed(self, cells: FloatArray) -> FloatArray:
        return cells if self._shelf else np.asarray((cells - self._centers) * self._factors)

    def arguments(self, points: FloatArray) -> Any:
        """Return what the function is given for each point."""
        return self._shelf.get(points) if self._shelf else frozen(points)

    def between(self, query: Any, row: Any) -> float:
        """Return the checked distance between two arguments."""
        distance = float(self._function(query, row, **self._params))
        if not 0 <= distance < np.inf:
            _check(np.array([distance]))
        return distance

    def table(self, points: FloatArray, queries: FloatArray) -> FloatArray:
        pairs = itertools.product(self.arguments(queries), self.arguments(points))
        values = itertools.starmap(partial(self._function, **self._params), pairs)
        return np.fromiter(values, np.float64).reshape(len(queries), len(points))


class Precomputed(Supplied):
    """Each row holds its distances to the training rows. ``columns`` picks those in the index."""

    subject = "precomputed distances"

    def __init__(self, table: TrainingTable, columns: IntArray | None = None) -> None:
        self._columns = np.arange(len(table.cells)) if columns is None else columns
        _check(table.cells)

    def restricted(self, rows: IntArray) -> Distance:
        smaller = copy.copy(self)
        smaller._columns = self._columns[rows]
        return smaller

    def table(self, points: FloatArray, queries: FloatArray) -> FloatArray:
        return queries.take(self._columns, axis=1)


class _Exhaustive(Index):
    """The index that looks at every distance."""

    is_serial = True

    def __init__(self, points: FloatArray, distance: Supplied) -> None:
        self._points = frozen(points)
        self._distance, self.held = distance, len(points)

    def search(self, metric: Any, rule: Any, queries: FloatArray) -> int:
        distances = self._distance.table(self._points, queries)
        rows = np.broadcast_to(np.arange(len(self._points)), distances.shape)
        offer_pairs(rule, 0, rows, _check(distances))
        return distances.size


def _check(distances: FloatArray) -> FloatArray:
    if not (distances.min() >= 0 and distances.max() < np.inf):
        bad = distances[~((distances >= 0) & (distances < np.inf))][0]
        raise ValueError(f"Negative values in data, NaN and infinity are not distances; got {bad}.")
    return distances
