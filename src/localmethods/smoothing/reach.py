"""The radius of Loess's window, which reaches the k-th nearest row."""

import math
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from localmethods.arrays import FloatArray, in_order
from localmethods.engine.metrics import Metric, Numbers, Squares
from localmethods.search.kd_tree import KDTree
from localmethods.search.kth import KthDistance
from localmethods.tables.observations import total_of

_ANCHORS_TO_A_RADIUS = 80


def _ascending(places: FloatArray) -> FloatArray:
    return np.asarray(places[np.append(True, places[1:] > places[:-1])])


class Reach:
    """The radius of the window at any point.

    ``counts`` is the number of rows at each site, and ``scales`` what each column is divided by.
    """

    def __init__(
        self, points: FloatArray, counts: FloatArray, scales: FloatArray, span: float, threads: int
    ) -> None:
        self.points, self.counts, self.scales, self.threads = points, counts, scales, threads
        self.span, self._total = span, total_of(counts)
        self.k = min(math.floor(self._total * span + 1e-5), self._total)

    def at(self, queries: FloatArray) -> FloatArray:
        """Return the radii, in the scaled columns."""
        if queries.base is vars(self).get("anchors", self) and len(queries) == len(self.anchors):
            radii = self._anchor_radii
        elif len(self.scales) == 1:
            radii = in_order(self._along_line, queries[:, 0])
        elif queries.shape == self.points.shape and np.shares_memory(queries[:1], self.points[:1]):
            radii = self._own_radii
        else:
            radii = self._in_space(queries)
        # k rows at the query itself share the window among them.
        return np.asarray(np.maximum(radii * math.sqrt(max(self.span, 1.0)), 1e-100))

    @cached_property
    def _anchor_radii(self) -> FloatArray:
        return self._along_line(self.anchors)

    @cached_property
    def _own_radii(self) -> FloatArray:
        return self._in_space(self.points)

    @cached_property
    def anchors(self) -> FloatArray:
        """Places along one column that are a small part of the radius apart, if they are few."""
        places = self.points[:, 0]
        marks = np.append(places[: -1 : max(int(len(places) * self.span) // 32, 1)], places[-1])
        radii = self.at(marks[:, None]) * self.scales[0]
        steps = np.diff(marks) / np.minimum(radii[1:], radii[:-1]) * _ANCHORS_TO_A_RADIUS
        ends = np.append(0.0, np.cumsum(np.minimum(steps, 20 * _ANCHORS_TO_A_RADIUS)))
        if not 16 < ends[-1] < self._total / 4:
            return np.empty(0)
        return _ascending(np.interp(np.linspace(0, ends[-1], int(ends[-1])), ends, marks))

    @cached_property
    def _runs(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The first place, the last and their sum for each run of k rows that begins a site."""
        places = self.points[:, 0]
        if self._total == len(places):
            lasts = places[int(self.k) - 1 :]
        else:
            ends = np.cumsum(self.counts)
            needed = ends - self.counts + self.k
            lasts = places[np.searchsorted(ends, needed[needed <= ends[-1] + 1e-6] - 1e-6)]
        firsts = places[: len(lasts)]
        return firsts, lasts, firsts + lasts

    def _along_line(self, queries: FloatArray) -> FloatArray:
        firsts, lasts, sums = self._runs
        after = np.searchsorted(sums, 2 * queries)
        left, right = (
            np.maximum(
                queries - firsts.take(run, mode="clip"), lasts.take(run, mode="clip") - queries
            )
            for run in (after - 1, after)
        )
        return np.asarray(np.minimum(left, right) / self.scales[0])

    def distances(self, queries: FloatArray) -> FloatArray:
        """Return the scaled distance from each query to each site."""
        center = self.points[len(self.points) // 2]
        return np.asarray(
            cdist((queries - center) / self.scales, (self.points - center) / self.scales)
        )

    @cached_property
    def _kth(self) -> KthDistance:
        metric = Metric(Numbers(1 / self.scales), Squares())
        return KthDistance(
            KDTree(self.points, metric, self.threads), metric, self.counts, self.threads
        )

    def _in_space(self, queries: FloatArray) -> FloatArray:
        return np.sqrt(self._kth.surrogates(queries, self.k))
