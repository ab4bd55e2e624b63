"""For a table in shards: fetches the rows near some queries, as a small table of their own.

Every neighbourhood of those queries is the same in that *excerpt* as in the whole table, so the
code for one machine can answer them.
"""

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray
from localmethods.engine.votes import tie_slack
from localmethods.neighbors.geometry import Space
from localmethods.search.plans import Plan
from localmethods.search.repeats import distinct_rows
from localmethods.search.sharded import ShardedSearcher
from localmethods.shards.table import ShardedTable
from localmethods.tables.arranging import Block

MOST_CELLS = 2**23
"""About the size of an excerpt, unless ties make it larger."""

_SPARE = 3
_LIST_ENTRIES = 2**21


class Excerpts:
    """The index of all the shards, under a settled distance."""

    def __init__(
        self, table: ShardedTable, space: Space, is_whole: BoolArray, plan: Plan, threads: int
    ) -> None:
        self.table, self._distance, self._is_whole = table, space.distance, is_whole
        self.searcher = ShardedSearcher(table, space.ranking, space.distance, plan, threads)

    def around(
        self, cells: FloatArray, k: int, radius: float = 0.0, depth: int = 1, are_own: bool = False
    ) -> Block:
        """Return the k nearest rows to each query, all within the radius, and some beyond.

        The queries are in the ranked columns' units. ``depth`` counts the distinct distances beyond
        that must occur. For queries that ``are_own`` rows, k more than their copies are taken.
        """
        points = self._distance.embed(cells[distinct_rows(np.ascontiguousarray(cells))[0]])
        length, found = k + depth + _SPARE + 32 * bool(radius), np.empty(0, np.int64)
        while len(points):
            length, is_open = min(length, len(self.table)), np.zeros(len(points), bool)
            step = max(1, _LIST_ENTRIES // length)
            for start in range(0, len(points), step):
                some = points[start : start + step].astype(np.float64)
                distances, rows = self.searcher.all_nearest(some, length, 1)
                is_needed = self._levels(some, distances, k, radius, are_own) < depth
                is_open[start : start + step] = is_needed[:, -1] & (length < len(self.table))
                is_needed = np.column_stack([np.ones(len(some), bool), is_needed[:, :-1]])
                found = np.union1d(found, rows[is_needed & ~is_open[start : start + step, None]])
            points, length = points[is_open], 4 * length
        return self.table.take(found)

    def _levels(
        self, points: FloatArray, distances: FloatArray, k: int, radius: float, are_own: bool
    ) -> IntArray:
        """Return how many distinct distances past its neighbourhood each entry lies."""
        slack = 2 * tie_slack(distances, self._distance.rounding(points, self._is_whole)[:, None])
        places = (
            np.arange(distances.shape[1])
            - (distances <= slack).sum(axis=1, keepdims=True) * are_own
        )
        is_step = np.diff(distances, prepend=distances[:, :1]) > slack
        return np.cumsum(is_step & (places >= k) & (distances > radius + slack), axis=1)
