"""Search that may miss neighbours, tuned against exact answers to miss no more than was asked."""

import math
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from localmethods.arrays import FloatArray, IntArray, frozen, thinned
from localmethods.engine import rules
from localmethods.engine.offering import REORDERING
from localmethods.search.cells import Cells
from localmethods.search.distances import Distance
from localmethods.search.graph import Graph, graph_library
from localmethods.search.hashing import Hashing
from localmethods.search.searcher import BATCH_ENTRIES, LONG_LIST, Searcher

_TRIAL_ROWS = 1000
_MOST_TRIAL_ENTRIES = 2**17
_CLUMP_ROWS = 48
_JUMP = 1.7
"""In squared distance, from the last of a row's near copies to the next row."""
_GROWTH = 1.25
_SHORTFALL = 0.005
_ERRORS = 2.0
"""The true recall is at most the shortfall below what was asked, by so many standard errors."""


class Prober(Protocol):
    """An index that finds more of the true neighbours the more effort it makes."""

    @property
    def most_effort(self) -> int: ...

    def probe(self, metric: Any, rule: Any, queries: FloatArray, effort: int) -> None: ...


class _Tuning(NamedTuple):
    effort: int
    """0 for the exact search."""
    recall: float


class ApproximateSearcher(Searcher):
    """Only `nearest` is approximate, and its distances are true ones.

    Each k is tuned when it is first asked for. The trial's queries are training rows that did not
    shape the index, each without itself or its near copies, so they are as hard as new ones.
    """

    def __init__(
        self, points: FloatArray, distance: Distance, method: str, recall: float, threads: int
    ) -> None:
        if method == "graph":
            graph_library()
        assert distance.filter_factors is not None
        self._trial_rows: IntArray = thinned(
            np.arange(len(points)), min(_TRIAL_ROWS, len(points) // 4)
        )
        cells = Cells(points, distance.filter_factors, threads, self._trial_rows)
        self._serve(points, distance, method, cells)
        self._asked, self._threads = recall, threads
        self._prober: Prober = cells
        if method == "lsh":
            self._prober = Hashing(points, cells.projection, threads)
        elif method == "graph":
            self._prober = Graph(points, distance, cells.projection, self._unseen_rows(), threads)
        self._tunings: dict[int, _Tuning] = {}

    def recall(self, k: int) -> float:
        return self._tuned(k).recall

    def all_nearest(self, queries: FloatArray, k: int, threads: int) -> tuple[FloatArray, IntArray]:
        self._tuned(k)  # Or each thread would do it.
        return super().all_nearest(queries, k, threads)

    def _listed(self, queries: FloatArray, k: int, checks_order: bool) -> rules.Nearest:
        effort = self._tuned(k).effort
        if not effort:
            return super()._listed(queries, k, checks_order)
        rule, lacking = rules.nearest(len(queries), k), self._lacking(queries)
        served = np.arange(len(queries)) if lacking is None else np.flatnonzero(~lacking)
        step = max(1, 4 * BATCH_ENTRIES // effort)
        for start in range(0, len(served), step):
            some = served[start : start + step]
            found = self._probed(queries[some], k, effort)
            rule.distances[some], rule.rows[some] = found.distances, found.rows
        if len(short := np.flatnonzero(rule.distances[:, k - 1] == np.inf)):
            exact = super()._listed(queries[short], k, False)
            rule.distances[short], rule.rows[short] = exact.distances, exact.rows
        return rule

    def _probed(
        self, queries: FloatArray, k: int, effort: int, floors: FloatArray | None = None
    ) -> rules.Nearest:
        found = rules.nearest(len(queries), k)
        rule = found if floors is None else rules.Apart(found, floors)
        if effort:
            self._prober.probe(self.distance.metric_for(queries), rule, frozen(queries), effort)
        else:
            self._search(rule, queries, is_in_order=False)
        return found

    def _tuned(self, k: int) -> _Tuning:
        if k not in self._tunings:
            self._tunings[k] = self._tune(k)
        return self._tunings[k]

    def _tried(self, queries: FloatArray, floors: FloatArray, k: int, effort: int) -> FloatArray:
        distances = np.empty((len(queries), k))

        def answer(positions: IntArray, batch: FloatArray) -> None:
            found = self._probed(batch, k, effort, floors[positions])
            distances[positions] = found.distances[:, :k]

        self.for_each_batch(queries, answer, max(k, effort // 4), self._threads, "Tuning")
        return distances

    @cached_property
    def _floors(self) -> FloatArray:
        """How far each trial row's near copies reach.

        Repeated measures of one subject find each other at once, which says nothing of a new one.
        """
        queries = self._points[self._trial_rows]
        near = self._tried(queries, np.zeros(len(queries)), _CLUMP_ROWS, 0)
        is_jump = (near[:, 1:] > _JUMP * near[:, :-1]) & (near[:, 1:] < np.inf)
        return np.asarray(np.where(is_jump, near[:, :-1] * (1 + _JUMP) / 2, 0.0).max(axis=1))

    def _unseen_rows(self) -> IntArray:
        """Return the trial rows and their near copies, and thin the trial if those are many."""
        clumps: list[IntArray] = []
        queries = self._points[self._trial_rows].astype(np.float64)
        for _, found in self.within(queries, self.distance.finish(self._floors)):
            clumps += np.split(found.rows, found.starts[1:-1])
        room = max(self.n_rows // 10, 3 * _TRIAL_ROWS) / max(sum(map(len, clumps)), 1)
        kept = thinned(np.arange(len(clumps)), max(int(len(clumps) * room), _TRIAL_ROWS // 4))
        self._trial_rows, self._floors = self._trial_rows[kept], self._floors[kept]
        return np.concatenate([self._trial_rows, *(clumps[at] for at in kept)])

    def _tune(self, k: int) -> _Tuning:
        """Raise the effort until the recall is enough, trying again only the queries that fail."""
        some = thinned(np.arange(len(self._trial_rows)), max(_MOST_TRIAL_ENTRIES // k, 100))
        if len(some) < 2 or k > LONG_LIST:
            return _Tuning(0, 1.0)
        queries, floors = self._points[self._trial_rows[some]], self._floors[some]
        limits = self._tried(queries, floors, k, 0)[:, -1:] * (1 + REORDERING)
        shares, effort = np.zeros(len(queries)), k if isinstance(self._prober, Graph) else 1
        while effort <= self._prober.most_effort:
            failing = np.flatnonzero(shares < 1)
            found = self._tried(queries[failing], floors[failing], k, effort)
            shares[failing] = np.mean((found <= limits[failing]) & (found < np.inf), axis=1)
            # The added square keeps a small trial with no miss from seeming certain.
            error = math.sqrt(shares.var() / len(shares) + 1 / len(shares) ** 2)
            needed = self._asked + max(_ERRORS * error - _SHORTFALL, 0.0)
            if shares.mean() >= needed:
                return _Tuning(effort, float(shares.mean()))
            # Misses seldom fall faster than the square of the effort.
            leap = math.sqrt((1 - shares.mean()) / max(1 - needed, 1e-3))
            effort = math.ceil(effort * min(max(leap, _GROWTH), 4.0))
        return _Tuning(0, 1.0)
