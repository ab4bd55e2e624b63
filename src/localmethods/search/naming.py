"""From a metric's name and settings to a fitted `Distance`."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine import metrics
from localmethods.search.distances import ColumnDistance, Distance, Gower
from localmethods.search.embeddings import Cosine, Haversine, Mahalanobis
from localmethods.search.sparse import SPARSE_METRICS, SparseDistance
from localmethods.search.supplied import Function, Precomputed
from localmethods.search.tangent import Tangent
from localmethods.tables.frames import Table
from localmethods.tables.items import Items, ItemSchema
from localmethods.tables.schema import listed
from localmethods.tables.training import TrainingTable

MetricLike = str | Callable[..., float]

_SETTINGS = {
    "euclidean": (),
    "manhattan": (),
    "chebyshev": (),
    "minkowski": ("p",),
    "mahalanobis": ("V", "VI"),
    "cosine": (),
    "hamming": (),
    "haversine": ("degrees", "radius"),
    "gower": (),
    "tangent": ("shape", "shortlist", "blur"),
    "precomputed": (),
}
POWERS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": np.inf}
_LARGEST_POWER = 20


def check_metric(metric: MetricLike, params: Mapping[str, Any] | None, table: Table | None) -> None:
    """Raise if the metric is unknown, or its settings are not its own."""
    if isinstance(table, Items) and table.is_sparse and metric not in SPARSE_METRICS:
        raise ValueError(
            f"A sparse matrix takes the metrics {listed(SPARSE_METRICS)}; got {metric!r}. "
            "For another, pass X.toarray()."
        )
    if callable(metric):
        return
    if not isinstance(metric, str) or metric not in _SETTINGS:
        raise ValueError(f"Unknown metric {metric!r}. Use a function or {listed(_SETTINGS, 20)}.")
    if unknown := [name for name in params or () if name not in _SETTINGS[metric]]:
        raise ValueError(
            f"metric={metric!r} has no setting {listed(unknown)}. "
            f"Its metric_params are: {listed(_SETTINGS[metric]) or 'none'}."
        )
    if metric == "precomputed" and table and table.n_rows != table.n_columns:
        raise ValueError(
            "metric='precomputed' needs the square matrix of distances between the training rows; "
            f"got shape ({table.n_rows}, {table.n_columns})."
        )


def fit_distance(
    table: TrainingTable,
    metric: MetricLike,
    params: Mapping[str, Any] | None,
    weights: FloatArray,
    scale: str | None,
    row_numbers: IntArray | None = None,
) -> Distance:
    """Return the distance for a checked metric. ``weights`` multiply each column's term.

    ``row_numbers`` says where the table's rows stood in the user's, if they have moved.
    """
    params = params or {}
    if isinstance(table.schema, ItemSchema) and not callable(metric):
        return SparseDistance(table.schema.shelf, metric)
    if callable(metric):
        return Function(table, metric, params, weights, scale)
    if metric == "gower":
        return Gower(table, weights)
    if metric == "hamming":
        weights = weights * (table.scaling(scale).factors > 0)
        norm: Any = metrics.Mismatches(weights / (weights.sum() or 1.0))
        return ColumnDistance(table, np.sign(weights), norm)
    if metric in POWERS or metric == "minkowski":
        power = minkowski_power(metric, params)
        named = {1.0: metrics.Sum(), 2.0: metrics.Squares(), np.inf: metrics.Largest()}
        norm = named.get(power, metrics.Powers(power))
        return ColumnDistance(
            table, table.scaling(scale).factors * weights ** (1 / norm.power), norm
        )
    if table.schema.is_category.any():
        name = table.schema.names[table.schema.is_category.argmax()]
        raise ValueError(
            f"metric={metric!r} needs numbers, but column {name!r} holds categories. "
            "Leave it out, or use 'euclidean', 'manhattan' or 'gower'."
        )
    if metric == "mahalanobis":
        return Mahalanobis(table, weights, params)
    if metric == "cosine":
        return Cosine(table, weights, scale)
    if (weights != 1).any():
        raise ValueError(f"metric={metric!r} takes no feature_weights.")
    if metric == "tangent":
        return Tangent(table, params)
    return Haversine(table, params) if metric == "haversine" else Precomputed(table, row_numbers)


def minkowski_power(metric: str, params: Mapping[str, Any] | None) -> float:
    """Return the checked p of a metric of Minkowski's family."""
    power = POWERS.get(metric, (params or {}).get("p", 2.0))
    if not isinstance(power, Real) or not (
        0.1 <= float(power) <= _LARGEST_POWER or power == np.inf
    ):
        raise ValueError(
            f"Minkowski's p must be from 0.1 to {_LARGEST_POWER}, or infinity; got {power!r}. "
            "Beyond that range its powers leave the range of floats."
        )
    return float(power)
