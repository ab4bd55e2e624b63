"""Bandwidths that vary, from row to row or from query to query, about their geometric mean."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.density.balls import Balls, read_k
from localmethods.density.mixture import Mixture
from localmethods.records import Record
from localmethods.search.distances import Euclidean
from localmethods.tables.observations import Distinct, total_of

FORMS = ("abramson", "breiman", "balloon")

_MOST_NEIGHBORS = 50


def adapt(fixed: Mixture, rows: Distinct, form: str, n_neighbors: Any, least: float) -> Mixture:
    """Return the adaptive form of a density whose kernels stand on these points.

    No bandwidth is multiplied by less than ``least``, nor widened past a folded column's length.
    """
    lengths = np.array([fold.width for fold in fixed.folds]) / fixed.spread.widths
    limits = max(least, 1e-100), float(np.clip(lengths.min(), 1.0, 1e100))
    if form == "abramson":
        logs = -0.5 * fixed.logpdf(fixed.points)
        if not np.isfinite(logs).all():
            raise ValueError("adaptive='abramson' needs a kernel that is above 0 at its centre.")
        return replace(fixed, scales=np.exp(logs - logs @ fixed.masses).clip(*limits))
    if len(rows.points) == 1:
        raise ValueError(
            f"adaptive={form!r} needs rows at two or more points, not 1 sample or copies of it."
        )
    total = total_of(rows.counts)
    k = read_k(n_neighbors, total - (form == "breiman"), min(math.sqrt(total), _MOST_NEIGHBORS))
    reach = NeighborReach(fixed, rows, k, limits)
    return replace(fixed, balloon=reach) if form == "balloon" else replace(fixed, scales=reach.own)


class NeighborReach:
    """The distance in bandwidths to the k-th row, over its geometric mean among the rows."""

    def __init__(self, fixed: Mixture, rows: Distinct, k: int, limits: tuple[float, float]) -> None:
        self._spread, self._folds, self._k, self._limits = fixed.spread, fixed.folds, k, limits
        self._center = fixed.points[len(fixed.points) // 2]
        points = self._embed(fixed.points)
        self._balls = Balls(rows, points, Euclidean(points.shape[1]), fixed.threads)
        # A row is not its own neighbour.
        with_own = int(min(k + 1, total_of(rows.counts)))
        logs = np.log(np.maximum(self._balls.around(points, with_own, True).radii, 1e-150))
        self._usual = math.exp(logs @ fixed.masses)
        self.own = (np.exp(logs) / self._usual).clip(*limits)

    def described(self) -> dict[str, Any]:
        """Return what a model file needs beside the kernels."""
        return {"n_neighbors": self._k, "counts": self._balls.counts, "limits": list(self._limits)}

    @classmethod
    def read(cls, part: Record, fixed: Mixture) -> "NeighborReach":
        """Undo `described`."""
        counts = part.per_row("counts", len(fixed.points))
        low, high = map(float, part.get("limits", list))
        rows = Distinct(fixed.points, counts, fixed.masses / counts, counts)
        return cls(fixed, rows, read_k(part.get("n_neighbors", int), counts.sum(), 1), (low, high))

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
        return np.asarray((radii / self._usual).clip(*self._limits))
