"""Exact search over shards. Each has its own index, and their lists merge."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, IntArray, frozen
from localmethods.engine import rules
from localmethods.engine.metrics import distances_to_boxes
from localmethods.engine.threads import report
from localmethods.search.distances import Distance
from localmethods.search.plans import Plan, build_searcher
from localmethods.search.searcher import (
    Matches,
    Searcher,
    close_calls,
    refuse_overflow,
    sorted_matches,
)
from localmethods.search.supplied import Opaque
from localmethods.shards.places import by_shard
from localmethods.shards.table import ShardedTable
from localmethods.tables.arranging import Block
from localmethods.tables.observations import column_ranges
from localmethods.tables.ranking import Ranking

UNSHARDED_METRICS = ("precomputed", "tangent")

_ENTRIES = 2**21
"""About the most neighbours, or pairs of a query and a shard, that the client holds at a time."""
_SWEPT_QUERIES = 32
_WIDENING = 2
_CHANCE = 4.0
"""In standard deviations of a count."""

Lists = tuple[IntArray, IntArray, FloatArray]
"""For each neighbour, its query, its row and its distance."""


class _Shard:
    """One shard's points. Their index is built at once if it will be kept, else for each call."""

    def __init__(
        self,
        block: Block,
        ranking: Ranking,
        distance: Distance,
        plan: Plan,
        threads: int,
        is_kept: bool,
    ) -> None:
        self._points, self._distance = distance.embed(ranking.apply(block.cells)), distance
        self._plan, self._threads = plan, threads
        self._index = build_searcher(self._points, distance, plan, threads) if is_kept else None

    def _searcher(self, n_queries: int) -> Searcher:
        is_few = n_queries < _SWEPT_QUERIES and not isinstance(self._distance, Opaque)
        method = "sweep" if is_few else "scan" if self._plan.method == "scan" else "auto"
        return self._index or Searcher(self._points, self._distance, method, self._threads)

    def bounds(self) -> FloatArray:
        """Return each column's ends, which are infinite where it has a gap."""
        ends = np.array(column_ranges(self._points), np.float64)
        return np.where(np.isnan(ends), [[-np.inf], [np.inf]], ends)

    def is_scanned(self) -> bool:
        return self._index is not None and self._index.method == "scan"

    def recall(self, k: int) -> float:
        return self._index.recall(min(k, len(self._points))) if self._index else 1.0

    def nearest(self, k: int, is_in_order: bool, queries: FloatArray, reach: FloatArray) -> Lists:
        searcher, k = self._searcher(len(queries)), min(k, len(self._points))
        distances, rows = searcher.nearest_within(queries, k, reach, is_in_order, self._threads)
        owners, places = np.nonzero(distances <= np.minimum(reach, 1e308)[:, None])
        return (
            owners.astype(np.int32),
            rows[owners, places].astype(np.int32),
            distances[owners, places],
        )

    def within(self, queries: FloatArray, radii: FloatArray) -> Lists:
        searcher, found = self._searcher(len(queries)), []

        def work(positions: IntArray, batch: FloatArray) -> None:
            for part, matches in searcher.within(batch, radii[positions]):
                owners = np.repeat(positions[part], np.diff(matches.starts))
                found.append((owners, matches.rows, matches.distances))

        searcher.for_each_batch(queries, work, 128, self._threads)
        owners, rows, distances = map(np.concatenate, zip(*found, strict=True))
        return owners, rows, distances


class ShardedSearcher:
    """Answers as a `Searcher` over all the rows would, with rows given by their positions.

    A shard is asked only about the queries for which its bounding box lies within reach.
    """

    def __init__(
        self, table: ShardedTable, ranking: Ranking, distance: Distance, plan: Plan, threads: int
    ) -> None:
        self.table, self.distance, self.n_rows, self.method = table, distance, len(table), "shards"
        settings = ranking, distance, plan, threads, table.blocks.is_kept
        self.shards = table.blocks.derive(_Shard, *settings)
        self._is_scanned = self.shards.is_kept and any(self.shards.ask(_Shard.is_scanned))
        self._boxes = np.array(self.shards.ask(_Shard.bounds))

    def recall(self, k: int) -> float:
        """Return the least recall of any shard."""
        return float(np.min(self.shards.ask(_Shard.recall, k))) if self.shards.is_kept else 1.0

    def _gaps(self, queries: FloatArray) -> FloatArray:
        """Return a lower bound on each query's distance to each shard."""
        gaps = np.zeros((len(queries), len(self._boxes)))
        if not isinstance(self.distance, Opaque):
            corner = np.empty(queries.shape[1])
            distances_to_boxes(self.distance.metric, self._boxes, frozen(queries), corner, gaps)
            gaps[np.isnan(queries).any(axis=1)] = 0.0
        return self.distance.finish(gaps * (1 - 1e-9))

    def for_each_batch(
        self,
        queries: FloatArray,
        work: Callable[[IntArray, FloatArray], None],
        width: int,
        threads: int,
    ) -> None:
        """Call ``work(positions, queries)`` on batches as large as memory allows."""
        size = max(1, _ENTRIES // max(width, len(self.shards), queries.shape[1]))
        for start in range(0, len(queries), size):
            report("Searching", start, len(queries))
            positions = np.arange(start, min(start + size, len(queries)))
            work(positions, queries[positions].astype(np.float64, copy=False))

    def all_nearest(self, queries: FloatArray, k: int, threads: int) -> tuple[FloatArray, IntArray]:
        """Return the distances and positions of the k nearest rows. Ties go to the lower one."""
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def work(positions: IntArray, batch: FloatArray) -> None:
            # As on one machine, a scan sums in any order, and in the tree's only for close calls.
            best = self._merged(batch, min(k + self._is_scanned, self.n_rows), not self._is_scanned)
            distances[positions], rows[positions] = best.distances[:, :k], best.rows[:, :k]
            if self._is_scanned and len(close := close_calls(best.distances[:, : best.k])):
                again, some = self._merged(batch[close], k, True), positions[close]
                distances[some], rows[some] = again.distances[:, :k], again.rows[:, :k]

        self.for_each_batch(queries, work, k, threads)
        refuse_overflow(distances)
        return distances, rows

    def _merged(
        self, queries: FloatArray, k: int, is_in_order: bool, may_guess: bool = True
    ) -> rules.Nearest:
        """Search in rounds. A query whose guessed reach proves too short is searched again."""
        may_guess &= self.shards.is_kept
        best, gaps = rules.nearest(len(queries), k), self._gaps(queries)
        seen, trusted = np.zeros(len(queries)), np.full(len(queries), np.inf)
        sizes = np.diff(self.table.starts)
        for is_due in self._rounds(gaps, k):
            reach = best.distances[:, k - 1].copy()
            if may_guess:
                # Where every shard is near, those seen so far hold about their share of the k.
                due = k * seen / self.n_rows
                places = np.minimum(due + _CHANCE * np.sqrt(due) + _CHANCE, k - 1).astype(np.intp)
                guess = best.distances[np.arange(len(queries)), places]
                is_guessed = (guess < reach) & (gaps.max(axis=1) <= guess / 4)
                reach[is_guessed] = guess[is_guessed]
                trusted = np.where(is_guessed, np.minimum(guess, trusted), trusted)
                seen += np.broadcast_to(is_due, gaps.shape) @ sizes
            asked = by_shard(is_due & (gaps <= reach[:, None]))
            each = {at: (queries[some], reach[some]) for at, some in asked.items()}
            found = self.shards.ask(_Shard.nearest, k, is_in_order, each=each)
            for (at, some), (owners, rows, distances) in zip(asked.items(), found, strict=True):
                rules.offer_each(best, some[owners], rows + self.table.starts[at], distances)
        if len(wrong := np.flatnonzero(best.distances[:, k - 1] > trusted)):
            again = self._merged(queries[wrong], k, is_in_order, may_guess=False)
            best.distances[wrong], best.rows[wrong] = again.distances, again.rows
        return best

    def _rounds(self, gaps: FloatArray, k: int) -> Iterator[Any]:
        """Yield which queries meet which shards. What one round finds spares work in the next."""
        n_queries, n_shards = gaps.shape
        if not self.shards.is_kept:
            # Each shard is read only once, those near most queries first.
            yield from (
                np.arange(n_shards) == at for at in np.argsort(gaps.mean(axis=0), kind="stable")
            )
            return
        # Equally near shards take turns at coming first, so that all have work in every round.
        turns = (
            np.arange(n_shards) - np.arange(n_queries)[:, None] * n_shards // n_queries
        ) % n_shards
        ranks, done = np.lexsort((turns, gaps)).argsort(axis=1), 0
        # A round returns about k rows for each query and unit of widening. Few can hurry.
        widening = (
            _WIDENING if n_queries >= n_shards else max(_ENTRIES // (n_queries * k), _WIDENING)
        )
        while done < n_shards:
            more = done * widening + 1
            yield (ranks >= done) & (ranks < more)
            done = more

    def within(self, queries: FloatArray, radii: FloatArray) -> Iterator[tuple[slice, Matches]]:
        """Yield the rows at up to each query's radius."""
        asked = by_shard(self._gaps(queries) <= radii[:, None])
        found = self.shards.ask(
            _Shard.within, each={at: (queries[s], radii[s]) for at, s in asked.items()}
        )
        lists = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
        for (at, some), (owners, rows, distances) in zip(asked.items(), found, strict=True):
            lists.append((some[owners], rows + self.table.starts[at], distances))
        owners, rows, distances = map(np.concatenate, zip(*lists, strict=True))
        yield (
            slice(0, len(queries)),
            sorted_matches(owners, rows, distances, np.full(len(queries), np.inf)),
        )
