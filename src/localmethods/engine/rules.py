"""What a search does with the rows that it meets.

A rule tells the search how far it still cares to look (``reach``), takes the rows found within
that (``take``, ``take_hits``), and says how many copies of one point can matter to it
(``most_copies``). All distances here are the metric's surrogate.
"""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined, record
from localmethods.engine.lanes import (
    WIDTH,
    Lanes,
    aligned,
    load,
    lowest_bit,
    maximum,
    minimum,
    shifted,
    store,
    where,
)

_ALL = 2**62
_GOLDEN = 2_654_435_769


@inlined
def _comes_after(distances: Lanes, rows: Lanes, distance: float, row: int) -> Lanes:
    return (distances > distance) | ((distances == distance) & (rows > row))


class Hits(NamedTuple):
    """Some of ``WIDTH`` rows: bit i marks ``rows[start + i]``, at ``distances[i]``."""

    bits: int
    distances: FloatArray
    rows: IntArray
    start: int


@inlined
def _take_each(rule: Any, query: int, hits: Hits) -> None:
    pending = hits.bits
    while pending:
        lane = np.uint64(lowest_bit(pending))
        pending &= pending - 1
        rule.take(query, hits.rows[np.uint64(hits.start) + lane], hits.distances[lane])


@inlined
def _inserted(distances: Lanes, rows: Lanes, distance: float, row: int) -> tuple[Lanes, Lanes]:
    """Insert into sorted lanes with no branch, which would be mispredicted more often than not."""
    later_distances, later_rows = shifted(distances, -1.0), shifted(rows, 0)
    changes = _comes_after(distances, rows, distance, row)
    moves = _comes_after(later_distances, later_rows, distance, row)
    return (
        minimum(maximum(later_distances, distance), distances),
        where(changes, where(moves, later_rows, row), rows),
    )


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
        while at > 0:
            before = np.uint64(at - 1)
            if not _comes_after(distances[before], rows[before], distance, row):
                break
            store(distances, at, shifted(load(distances, at), distances[before]))
            store(rows, at, shifted(load(rows, at), rows[before]))
            at -= WIDTH
        kept_distances, kept_rows = _inserted(load(distances, at), load(rows, at), distance, row)
        store(distances, at, kept_distances)
        store(rows, at, kept_rows)

    def take_hits(self, query: int, hits: Hits) -> None:
        if self.k > WIDTH:
            _take_each(self, query, hits)
            return
        # A short list stays in registers.
        distances, rows = load(self.distances, query * WIDTH), load(self.rows, query * WIDTH)
        pending = hits.bits
        while pending:
            lane = np.uint64(lowest_bit(pending))
            pending &= pending - 1
            row = hits.rows[np.uint64(hits.start) + lane]
            distances, rows = _inserted(distances, rows, hits.distances[lane], row)
        store(self.distances, query * WIDTH, distances)
        store(self.rows, query * WIDTH, rows)


def nearest(n_queries: int, k: int) -> Nearest:
    """Return the rule with empty lists, padded to whole lanes."""
    distances, spare = aligned(2, n_queries, -(-k // WIDTH) * WIDTH)
    rows = spare.view(np.int64)
    distances.fill(np.inf)
    rows.fill(_ALL)
    return Nearest(k, distances, rows)


@record
class Apart(NamedTuple):
    """Keep the nearest rows beyond each query's floor, which leaves out its own point."""

    kept: Nearest
    floors: FloatArray

    def reach(self, query: int) -> float:
        return self.kept.reach(query)

    def most_copies(self) -> int:
        return self.kept.k

    def take(self, query: int, row: int, distance: float) -> None:
        if distance > self.floors[query]:
            self.kept.take(query, row, distance)

    def take_hits(self, query: int, hits: Hits) -> None:
        _take_each(self, query, hits)


@record
class Sampled(NamedTuple):
    """Keep the nearest among a fixed, evenly spread share of the rows."""

    kept: Nearest
    share: float

    def reach(self, query: int) -> float:
        return self.kept.reach(query)

    def most_copies(self) -> int:
        return _ALL

    def take(self, query: int, row: int, distance: float) -> None:
        if (np.int64(row) * _GOLDEN & 0xFFFFFFFF) < self.share * 2**32:
            self.kept.take(query, row, distance)

    def take_hits(self, query: int, hits: Hits) -> None:
        _take_each(self, query, hits)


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

    def take_hits(self, query: int, hits: Hits) -> None:
        _take_each(self, query, hits)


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

    def take_hits(self, query: int, hits: Hits) -> None:
        _take_each(self, query, hits)


@compiled
def offer_pairs(rule: Any, first: int, rows: IntArray, distances: FloatArray) -> None:
    """Apply a rule to rows whose distances are known, with a line for each query from ``first``."""
    for line in range(distances.shape[0]):
        for at in range(distances.shape[1]):
            if distances[line, at] <= rule.reach(first + line):
                rule.take(first + line, rows[line, at], distances[line, at])


@compiled
def offer_each(rule: Any, queries: IntArray, rows: IntArray, distances: FloatArray) -> None:
    """Apply a rule to rows whose distances are known, each for its own query."""
    for at, query in enumerate(queries):
        if distances[at] <= rule.reach(query):
            rule.take(query, rows[at], distances[at])


@compiled
def sort_equals(keys: IntArray, distances: FloatArray, rows: IntArray) -> None:
    """Sort each run of equal keys by distance and then by row, in place (Shell's method)."""
    start = 0
    for stop in range(1, len(keys) + 1):
        if stop < len(keys) and keys[stop] == keys[stop - 1]:
            continue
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
        start = stop
