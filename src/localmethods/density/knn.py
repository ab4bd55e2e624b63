"""`KNNDensity`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.density.balls import Balls, read_k
from localmethods.density.base import Density
from localmethods.engine.threads import thread_count
from localmethods.records import Record, unless_ones
from localmethods.search.naming import check_metric, fit_distance
from localmethods.search.plans import read_plan
from localmethods.search.repeats import once_each
from localmethods.tables.frames import Table
from localmethods.tables.observations import Observations, total_of
from localmethods.tables.schema import listed, warn
from localmethods.tables.training import SCALES, TrainingTable

METRICS = ("euclidean", "manhattan", "chebyshev", "minkowski", "mahalanobis", "haversine")

_MOST_NEIGHBORS = 200


class KNNDensity(Density):
    """The density k / (n V), where V is the volume of the ball that reaches the k-th nearest row.

    It does not integrate to 1. With weights, k / n becomes those rows' share of the weight.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
        "auto" is the root of the number of rows, up to 200, and never takes a ball of no volume.
    metric : str, default="euclidean"
        "euclidean", "manhattan", "chebyshev", "minkowski", "mahalanobis" or "haversine".
    scale : {"auto", "standard", "robust", "range"} or None, default="auto"
        Shapes the ball; the density stays in the data's units. "auto" is None, as in the textbook,
        if k is named, and otherwise "standard".
    index : str or dict, default="auto"
        As for `KNNClassifier`.
    metric_params : dict, optional
        As for `NeighborIndex`. A "haversine" density is per unit of the sphere's area.
    n_jobs : int, default=-1

    Attributes
    ----------
    n_neighbors_ : int

    Examples
    --------
    >>> KNNDensity(n_neighbors=2).fit([0.0, 1.0, 5.0, 6.0]).pdf([0.0, 3.0])
    array([0.25 , 0.125])
    """

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        metric: str = "euclidean",
        *,
        scale: str | None = "auto",
        index: Any = "auto",
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.scale = scale
        self.index = index
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _obstacle(self) -> str:
        return "KNNDensity"

    def _learn(self, rows: Observations) -> None:
        if self.metric not in METRICS:
            raise ValueError(
                f"A density needs the volume of a ball, which metric={self.metric!r} does not "
                f"give. Use {listed(METRICS)}."
            )
        if self.scale not in ("auto", *SCALES):
            raise ValueError(f"Unknown scale {self.scale!r}. Use {listed(('auto', *SCALES))}.")
        check_metric(self.metric, self.metric_params, Table(rows.cells))
        rows = rows.complete()
        total = total_of(rows.counts)
        self.n_neighbors_ = read_k(self.n_neighbors, total, min(math.sqrt(total), _MOST_NEIGHBORS))
        self._is_automatic = isinstance(self.n_neighbors, str)
        scale = ("standard" if self._is_automatic else None) if self.scale == "auto" else self.scale
        if self.metric == "mahalanobis" or (scale and self.metric != "haversine"):
            rows.refuse_constant("A scale", "Leave it out, or name n_neighbors.")
        self._distinct = distinct = rows.distinct
        table = TrainingTable(rows.schema, distinct.points, distinct.counts)
        weights = np.ones(rows.cells.shape[1])
        self._distance = fit_distance(table, self.metric, self.metric_params, weights, scale)
        if self.metric == "mahalanobis" and self._distance.log_volume(np.ones(1))[0] == math.inf:
            raise ValueError("The covariance is singular, so a Mahalanobis ball has no end.")
        points = self._distance.embed(table.cells)
        self._balls = Balls(distinct, points, self._distance, rows.threads, read_plan(self.index))

    def _state(self) -> dict[str, Any]:
        points, counts, weights, _ = self._distinct
        rows = {"cells": points, "counts": unless_ones(counts), "weights": unless_ones(weights)}
        return {"table": self._describe_columns() | rows}

    def _restore(self, state: Record) -> None:
        schema = self._read_columns(table := state.part("table"))
        cells = table.floats("cells", None, len(schema.columns))
        counts, weights = (table.per_row(name, len(cells)) for name in ("counts", "weights"))
        self._learn(Observations(schema, cells, counts, weights, thread_count(self.n_jobs)))

    def _log_density(self, cells: FloatArray) -> FloatArray:
        logs = once_each(self._log_ratios, cells)
        if n_infinite := np.count_nonzero(logs == np.inf):
            warn(
                f"The density is infinite at {n_infinite:,} queries, each of which coincides with "
                f"{self.n_neighbors_} or more rows. Raise n_neighbors, or leave it at 'auto'."
            )
        return logs

    def _log_ratios(self, cells: FloatArray) -> FloatArray:
        ball = self._balls.around(
            self._distance.embed(cells), self.n_neighbors_, self._is_automatic
        )
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(ball.masses) - self._distance.log_volume(ball.radii))
