"""Settles the distance of a predictor: its metric and its column weights."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.neighbors.column_weights import Lesson, learn_factors
from localmethods.search.naming import POWERS, MetricLike
from localmethods.tables.rows import Rows
from localmethods.tables.training import TrainingTable

_WIDE_COLUMNS = 16
_LARGE_CELLS = 2**20


class Geometry(NamedTuple):
    """A metric with one weight for each column."""

    metric: MetricLike
    feature_weights: FloatArray


def is_auto(value: Any) -> bool:
    """Return whether a setting was left to us."""
    return isinstance(value, str) and value == "auto"


def best_metric(table: TrainingTable) -> str:
    """Return Manhattan, which predicts a little better, unless Euclid's filter saves much time."""
    is_plain = ~table.schema.is_category & (table.moments.known == table.counts.sum())
    is_wide = is_plain.sum() >= max(_WIDE_COLUMNS, 0.9 * len(is_plain))
    return "euclidean" if is_wide and table.cells.size >= _LARGE_CELLS else "manhattan"


def learn_weights(
    rows: Rows,
    metric: MetricLike,
    params: Mapping[str, Any] | None,
    scale: str | None,
    lesson: Callable[[], Lesson],
    seed: int,
) -> FloatArray:
    """Return column weights with mean 1, or equal ones for a metric that has no gap per column."""
    if metric == "gower":
        power, scale = 1.0, "range"
    elif metric in ("euclidean", "manhattan", "chebyshev", "minkowski"):
        power = POWERS.get(str(metric)) or float((params or {}).get("p", 2.0))
    else:
        return np.ones(rows.table.cells.shape[1])
    learned = learn_factors(rows, lesson(), 1.0 if power < 1.5 else 2.0, seed)
    if not learned.any():
        return np.ones(len(learned))
    scaled = rows.table.scaling(scale).factors
    weights = learned / np.where(scaled > 0, scaled, 1.0)
    weights = (weights / weights.max()) ** (1.0 if power == np.inf else power)
    # Three digits are all that was learned. Dropping the rest keeps rounding out of the model.
    return np.array([float(f"{weight:.3g}") for weight in weights / weights.mean()])
