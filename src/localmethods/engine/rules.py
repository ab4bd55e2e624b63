"""What a search does with the rows that it meets.

A rule tells the search how far it still cares to look (``reach``), takes each row found within
that (``take``), and says how many copies of one point can matter to it (``most_copies``).
All distances here are the metric's surrogate.
"""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined, record
from localmethods.engine.lanes import WIDTH, Lanes, load, shifted, store, where

_ALL = 2**62


@inlined
def _comes_after(distances: Lanes, rows: Lanes, distance: float, row: int) -> Lanes:
    return (distances > distance) | ((distances == distance) & (rows > row))


@record
class Nearest(NamedTuple):
    """Keep each query's k nearest rows, sorted by distance and then by row number."""

    k: int
    distances: FloatArray
    rows: IntArray

    def reach(self, query: int) -> float:
        return self.distances[query, self.k - 1]  # type: ignore[no-any-return]

    def most_copies(self) -> int:
        return self.k

    def take(self, query: int, row: int, distance: float) -> None:
        distances, rows = self.distances[query], self.rows[query]
        at = len(rows) - WIDTH
        while at > 0 and _comes_after(distances[at - 1], rows[at - 1], distance, row):
            store(distances, at, shifted(load(distances, at), distances[at - 1]))
            store(rows, at, shifted(load(rows, at), rows[at - 1]))
            at -= WIDTH
        # A branch on where the row lands would be mispredicted more often than not.
        old_distances, old_rows = load(distances, at), load(rows, at)
        new_distances, new_rows = shifted(old_distances, -1.0), shifted(old_rows, 0)
        changes = _comes_after(old_distances, old_rows, distance, row)
        moves = _comes_after(new_distances, new_rows, distance, row)
        store(distances, at, where(changes, where(moves, new_distances, distance), old_distances))
        store(rows, at, where(changes, where(moves, new_rows, row), old_rows))


def nearest(n_queries: int, k: int) -> Nearest:
    """Return the rule with empty lists, padded to whole lanes."""
    shape = (n_queries, -(-k // WIDTH) * WIDTH)
    return Nearest(k, np.full(shape, np.inf), np.full(shape, _ALL))


@record
class Within(NamedTuple):
    """List the rows within each query's radius, and lower ``beyond`` to the next distance.

    ``found`` counts on when the lists are full, so that the caller can try again with room.
    """

    radii: FloatArray
    beyond: FloatArray
    found: IntArray
    queries: IntArray
    rows: IntArray
    distances: FloatArray

    def reach(self, query: int) -> float:
        return self.beyond[query]  # type: ignore[no-any-return]

    def most_copies(self) -> int:
        return _ALL

    def take(self, query: int, row: int, distance: float) -> None:
        if distance > self.radii[query]:
            self.beyond[query] = min(distance, self.beyond[query])
            return
        at = self.found[0]
        self.found[0] = at + 1
        if at < len(self.rows):
            self.queries[at], self.rows[at], self.distances[at] = query, row, distance


@record
class Everything(NamedTuple):
    """Fill in the distance from every query to every row."""

    distances: FloatArray

    def reach(self, query: int) -> float:
        return np.inf

    def most_copies(self) -> int:
        return _ALL

    def take(self, query: int, row: int, distance: float) -> None:
        self.distances[query, row] = distance


@compiled
def offer_table(rule: Any, distances: FloatArray) -> None:
    """Apply a rule to distances that are already known, shape (n_queries, n_rows)."""
    for query in range(distances.shape[0]):
        for row in range(distances.shape[1]):
            if distances[query, row] <= rule.reach(query):
                rule.take(query, row, distances[query, row])


@compiled
def sort_runs(starts: IntArray, distances: FloatArray, rows: IntArray) -> None:
    """Sort each run by distance and then by row, in place (Shell's method)."""
    for run in range(len(starts) - 1):
        start, stop = starts[run], starts[run + 1]
        gap = stop - start
        while gap > 1:
            gap = 1 if gap < 16 else gap * 5 // 13 | 1
            for entry in range(start + gap, stop):
                distance, row, at = distances[entry], rows[entry], entry
                while at - gap >= start and _comes_after(
                    distances[at - gap], rows[at - gap], distance, row
                ):
                    distances[at], rows[at] = distances[at - gap], rows[at - gap]
                    at -= gap
                distances[at], rows[at] = distance, row
