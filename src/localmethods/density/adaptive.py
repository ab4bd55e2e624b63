"""Bandwidths that vary, from row to row or from query to query, about their geometric mean."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.density.balls import Balls, read_k
from localmethods.density.mixture import Mixture
from localmethods.search.distances import Euclidean
from localmethods.tables.observations import Distinct, total_of

FORMS = ("abramson", "breiman", "balloon")

_MOST_NEIGHBORS = 50


def adapt(fixed: Mixture, rows: Distinct, form: str, n_neighbors: Any, least: float) -> Mixture:
    """Return the adaptive form of a density whose kernels stand on these points.

    No bandwidth is multiplied by less than ``least``.
    """
    if form == "abramson":
        logs = -0.5 * fixed.logpdf(fixed.points)
        return replace(fixed, scales=np.maximum(np.exp(logs - logs @ fixed.masses), least))
    if len(rows.points) == 1:
        raise ValueError(f"adaptive={form!r} needs rows at two or more points; got 1 sample.")
    total = total_of(rows.counts)
    k = read_k(n_neighbors, total - (form == "breiman"), min(math.sqrt(total), _MOST_NEIGHBORS))
    reach = _NeighborReach(fixed, rows, k, least)
    return replace(fixed, balloon=reach) if form == "balloon" else replace(fixed, scales=reach.own)


class _NeighborReach:
    """The distance in bandwidths to the k-th row, over its geometric mean among the rows."""

    def __init__(self, fixed: Mixture, rows: Distinct, k: int, least: float) -> None:
        self._spread, self._folds, self._k, self._least = fixed.spread, fixed.folds, k, least
        self._center = fixed.points[len(fixed.points) // 2]
        points = self._embed(fixed.points)
        self._balls = Balls(rows, points, Euclidean(points.shape[1]), fixed.threads)
        # A row is not its own neighbour.
        with_own = int(min(k + 1, total_of(rows.counts)))
        logs = np.log(np.maximum(self._balls.around(points, with_own, True).radii, 1e-150))
        self._usual = math.exp(logs @ fixed.masses)
        self.own = np.maximum(np.exp(logs) / self._usual, least)

    def _embed(self, points: FloatArray) -> FloatArray:
        """Return coordinates in bandwidths, with each periodic column bent into its circle."""
        gaps, rings = points - self._center, []
        for column, fold in enumerate(self._folds):
            if fold.is_periodic:
                angles = gaps[:, column] * (2 * math.pi / fold.width)
                radius = fold.width / (2 * math.pi * self._spread.widths[column])
                rings += [radius * np.cos(angles), radius * np.sin(angles)]
                gaps[:, column] = 0.0
        return np.column_stack([self._spread.whiten(gaps) / self._spread.units, *rings])

    def __call__(self, queries: FloatArray) -> FloatArray:
        radii = self._balls.around(self._embed(queries), self._k, True).radii
        return np.asarray(np.maximum(radii / self._usual, max(self._least, 1e-100)))
