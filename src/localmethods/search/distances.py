"""Distances that compare rows column by column, fitted to a training table.

Scaling is folded into each column's factor, and the points keep their own units. A gap is thus the
exact difference of two values, whatever their offset, and equal gaps stay equal.
"""

import math
from typing import Any

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray, frozen, is_finite, thinned
from localmethods.engine import metrics
from localmethods.tables.training import TrainingTable

_MOST_ROUNDING = 1e-4
_EPSILON = float(np.finfo(np.float64).eps)


class Distance:
    """A metric as the engine runs it, and the way from its surrogate back to the distance.

    Attributes
    ----------
    metric : record from `localmethods.engine.metrics`
        For queries with no missing values.
    filter_factors : ndarray or None
        Factors under which the Euclidean distance is a lower bound on this one, if there are any.
    has_columns : bool
        Whether the table's columns describe a row, which those of a distance matrix do not.
    power : float
        The surrogate is a distance to this power.
    unit : float
        What that distance is measured in.
    is_metric : bool
        Whether that distance keeps the triangle inequality, between rows with no gap.
    """

    metric: Any
    filter_factors: FloatArray | None = None
    has_columns = True
    is_metric = True
    power = 1.0
    unit = 1.0
    _usual_gap = 1.0

    def embed(self, cells: FloatArray) -> FloatArray:
        """Return the points that the metric compares."""
        return cells

    def restricted(self, rows: IntArray) -> "Distance":
        """Return this distance for an index of only some of the training points."""
        return self

    def column_factors(self, table: TrainingTable) -> FloatArray:
        """Return how much a gap of 1 counts in each column, for the purpose of its slope."""
        return self.metric.columns.factors  # type: ignore[no-any-return]

    def metric_for(self, points: FloatArray) -> Any:
        """Return the metric that can serve these queries."""
        return self.metric

    def finish(self, surrogates: FloatArray) -> FloatArray:
        """Return the distances for these surrogates."""
        roots = surrogates if self.power == 1 else surrogates ** (1 / self.power)
        return roots if self.unit == 1 else roots * self.unit

    def surrogate(self, distances: FloatArray) -> FloatArray:
        """Return the surrogates for these distances."""
        with np.errstate(over="ignore"):
            return (distances / self.unit) ** self.power

    def stretch(self, ratio: float) -> float:
        """Return a ratio of the surrogates' roots that keeps distances within this ratio."""
        return ratio

    def log_volume(self, radii: FloatArray) -> FloatArray:
        """Return the log of the volume, in the cells' units, of a ball of each radius."""
        norm, factors = self.metric.norm, self.metric.columns.factors * self.unit
        inverse = 0.0 if isinstance(norm, metrics.Largest) else 1 / norm.power
        side = math.log(2) + math.lgamma(1 + inverse)
        unit_ball = len(factors) * side - math.lgamma(1 + len(factors) * inverse)
        return np.asarray(unit_ball + len(factors) * np.log(radii) - np.log(factors).sum())

    def rounding(self, points: FloatArray, is_whole: BoolArray) -> FloatArray:
        """Return how far a distance from each point may be off because no float holds 0.1.

        ``is_whole`` marks the columns of whole numbers, which floats do hold.
        """
        errors = rounding_error(points, self.metric.columns.factors * ~is_whole) * self.unit
        # A huge stand-in for a gap, such as 1e20, is exact, and must not make everything a tie.
        return np.minimum(errors, _MOST_ROUNDING * self._usual_gap)  # type: ignore[no-any-return]

    def skipped(self, table: TrainingTable, cells: FloatArray) -> FloatArray | float:
        """Return about what the columns that these queries leave out would add to a distance."""
        return 0.0

    def terms(self, points: FloatArray, queries: FloatArray) -> FloatArray | None:
        """Return what each column adds to the distance of each pair, in any common unit."""
        gaps = np.empty(queries.shape)
        columns = self.metric_for(queries).columns
        metrics.paired_gaps(columns, frozen(points.astype(np.float64)), frozen(queries), gaps)
        return np.nan_to_num(gaps) ** self.power


class Euclidean(Distance):
    """The plain distance between complete points that need no scaling."""

    power = 2.0

    def __init__(self, n_columns: int) -> None:
        self.filter_factors = np.ones(n_columns)
        self.metric = metrics.Metric(metrics.Numbers(self.filter_factors), metrics.Squares())


class ColumnDistance(Distance):
    """A norm of the columns' gaps: Minkowski's family, and Hamming's distance."""

    def __init__(self, table: TrainingTable, factors: FloatArray, norm: Any) -> None:
        self.power, self.is_metric = norm.power, norm.power >= 1 and table.is_complete
        is_category = table.schema.is_category
        self._usual_gap = _usual_gap(table, factors)
        if abs(norm.power * math.log2(self._usual_gap)) > 64 and norm.power != 1:
            self.unit = 2.0 ** round(math.log2(self._usual_gap))  # No power then overflows.
        centers: FloatArray = np.zeros(len(factors))
        spreads = np.zeros(len(factors))
        is_incomplete = np.zeros(len(factors), bool)
        if not table.is_complete:
            stats = table.moments
            is_incomplete = stats.known < table.total
            centers = stats.mean
            spreads = np.where(is_category | (stats.sd == 0), 1.0, stats.sd) * is_incomplete
        caps = np.where(is_category, 1.0, np.inf)
        factors = factors / self.unit
        self._general = metrics.Metric(metrics.Mixed(factors, caps, centers, spreads), norm)
        is_plain = ~(is_category | is_incomplete)
        self.metric = (
            metrics.Metric(metrics.Numbers(factors), norm) if is_plain.all() else self._general
        )
        if isinstance(norm, metrics.Squares) and (factors * is_plain).any():
            self.filter_factors = factors * is_plain

    def skipped(self, table: TrainingTable, cells: FloatArray) -> FloatArray | float:
        columns = self._general.columns
        usual = np.where(table.schema.is_category, 1.0, table.moments.sd) * (columns.spreads == 0)
        return np.isnan(cells) @ (usual * columns.factors * self.unit)  # type: ignore[no-any-return]

    def metric_for(self, points: FloatArray) -> Any:
        return self.metric if self.metric is self._general or is_finite(points) else self._general

    def terms(self, points: FloatArray, queries: FloatArray) -> FloatArray | None:
        gaps = super().terms(points, queries)
        assert gaps is not None
        norm = self.metric.norm
        if isinstance(norm, metrics.Largest):
            return np.where(gaps == gaps.max(axis=1, keepdims=True), gaps, 0.0)
        return (gaps > 0) * norm.shares if isinstance(norm, metrics.Mismatches) else gaps


class Gower(Distance):
    """The weighted mean of range-scaled gaps, over the columns present in both rows."""

    def __init__(self, table: TrainingTable, weights: FloatArray) -> None:
        factors = table.scaling("range").factors
        weights = weights * (factors > 0) / weights.max()
        caps = np.where(table.schema.is_category, 1.0, np.inf)
        self.is_metric = table.is_complete
        self.metric = metrics.Gower(metrics.Skipping(factors * weights, caps), weights)


def rounding_error(points: FloatArray, factors: FloatArray) -> FloatArray:
    """Return a bound on what the last bit of each value adds to a distance."""
    return np.vecdot(np.fmax(np.abs(points), 0.0), factors) * (4 * _EPSILON)  # type: ignore[no-any-return]


def _usual_gap(table: TrainingTable, factors: FloatArray) -> float:
    """Return the size of the largest gap between two rows, for a usual pair."""
    sample = thinned(table.cells, 9).astype(np.float64)
    gaps = np.abs(sample[1:] - sample[:-1])
    if not (gaps * factors > 0).any():
        gaps = (table.moments.high - table.moments.low)[None]
    largest = np.sort(
        np.fmax.reduce(np.where(table.schema.is_category, np.sign(gaps), gaps) * factors, axis=1)
    )
    largest = largest[(largest > 0) & (largest < np.inf)]
    return float(largest[len(largest) // 2]) if len(largest) else 1.0
