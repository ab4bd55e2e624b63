"""The smallest ball around a query that holds k rows."""

from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.votes import RELATIVE_TIE
from localmethods.search.distances import Distance
from localmethods.search.kth import KthDistance
from localmethods.search.plans import Plan, build_searcher
from localmethods.search.searcher import refuse_overflow
from localmethods.tables.observations import Distinct

_LISTED = 24
_COUNTED_COLUMNS = 4
"""For more neighbours than the first, in up to so many columns, counting beats a list."""


class Ball(NamedTuple):
    """For each query."""

    radii: FloatArray
    masses: FloatArray
    """The share of all weight that its k rows have."""


def read_k(n_neighbors: Any, available: float, automatic: float) -> int:
    """Return the number of neighbours that was asked for, or ``automatic`` for "auto"."""
    if isinstance(n_neighbors, str) and n_neighbors == "auto":
        return int(max(1, min(round(automatic), available)))
    if isinstance(n_neighbors, bool) or not isinstance(n_neighbors, Integral) or n_neighbors < 1:
        raise ValueError(f"n_neighbors must be 'auto' or 1 or more; got {n_neighbors!r}.")
    if int(n_neighbors) > available:
        raise ValueError(
            f"n_neighbors={n_neighbors} is more than the {available:,.0f} rows (n_samples) that "
            "can be neighbours."
        )
    return int(n_neighbors)


class Balls:
    """An index over distinct points, each of which stands for its count of rows.

    ``points`` are those of ``rows``, as the distance embeds them.
    """

    def __init__(
        self,
        rows: Distinct,
        points: FloatArray,
        distance: Distance,
        threads: int,
        plan: Plan | None = None,
    ) -> None:
        self.searcher = build_searcher(points, distance, plan or Plan(), threads)
        self.counts, self._masses, self._threads = rows.counts, rows.masses, threads
        is_plain = points.shape[1] <= _COUNTED_COLUMNS and np.ptp(rows.weights) == 0
        self._tree = self.searcher.plain_tree if is_plain else None

    @cached_property
    def _kth(self) -> KthDistance:
        assert self._tree is not None
        return KthDistance(self._tree, self.searcher.distance.metric, self.counts, self._threads)

    def around(self, queries: FloatArray, k: int, spreads_copies: bool) -> Ball:
        """Return each query's ball.

        With ``spreads_copies``, a ball goes at least halfway from the nearest point to the next,
        and has all the weight of a point that fills it alone.
        """
        if self._tree and k > _LISTED and not (spreads_copies and self.counts.max() >= k):
            radii = self.searcher.distance.finish(self._kth.surrogates(queries, k))
            refuse_overflow(radii[:, None])
            return Ball(radii, np.full(len(radii), k * self._masses[0] / self.counts[0]))
        listed = min(k + 1, self.searcher.n_rows)
        result = Ball(np.empty(len(queries)), np.empty(len(queries)))

        def answer(positions: IntArray, batch: FloatArray) -> None:
            distances, sites = self.searcher.nearest(batch, listed)
            counts, masses = self.counts[sites], self._masses[sites]
            last = (np.cumsum(counts, axis=1) >= k).argmax(axis=1)
            radii = distances[np.arange(len(batch)), last, None]
            is_inside = distances < radii * (1 - RELATIVE_TIE)
            is_tied = ~is_inside & (distances <= radii * (1 + RELATIVE_TIE))
            share = (k - np.vecdot(counts, is_inside)) / np.vecdot(counts, is_tied)
            held = np.vecdot(masses, is_inside) + share * np.vecdot(masses, is_tied)
            radii = radii[:, 0]
            if spreads_copies and listed > 1:
                is_alone = last == 0
                radii = np.where(is_alone, distances[:, :2].mean(axis=1), radii)
                held = np.where(is_alone, np.vecdot(masses, is_tied) / is_tied.sum(axis=1), held)
            result.radii[positions], result.masses[positions] = radii, held

        self.searcher.for_each_batch(queries, answer, max(4 * listed, 128), self._threads)
        return result
