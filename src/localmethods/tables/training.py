"""A training table as numbers, with the statistics that distances ask of it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, frozen, is_finite, strided
from localmethods.engine.moments import Moments, find_moments
from localmethods.engine.threads import serial_blas
from localmethods.tables.schema import Schema

SCALES = ("standard", "robust", "range", None)
QUARTILES = np.array([0.25, 0.5, 0.75])


def is_constant(low: FloatArray, high: FloatArray, is_whole: BoolArray) -> BoolArray:
    """Return which columns vary at most in their last bits, as a sum of shares does."""
    noise = 16 * np.spacing(np.maximum(np.abs(low), np.abs(high)))
    return np.asarray(high - low <= noise * ~is_whole)


def without_noise(stats: Moments) -> Moments:
    """Make the columns that are constant up to rounding exactly so, in place."""
    is_noise = is_constant(stats.low, stats.high, stats.is_whole)
    stats.low[is_noise], stats.sd[is_noise] = stats.high[is_noise], 0.0
    return stats


class Scaling(NamedTuple):
    """A value is scaled to ``(value - center) * factor``. A constant column has factor 0."""

    centers: FloatArray
    factors: FloatArray


class Summary(NamedTuple):
    """All that a distance asks of a table. The last two are there only if it does ask."""

    total: float
    moments: Moments
    quartiles: FloatArray | None
    correlations: FloatArray | None


class TrainingTable:
    """Cells, of which each row stands ``counts`` times. Statistics are found when first needed.

    If the cells are only part of a table, ``whole`` gives that table's statistics in their place.
    """

    def __init__(
        self, schema: Schema, cells: FloatArray, counts: FloatArray, whole: Summary | None = None
    ) -> None:
        self.schema = schema
        self.cells = frozen(cells)
        self.counts = counts
        if whole is not None:
            vars(self).update((name, v) for name, v in whole._asdict().items() if v is not None)
            self.is_complete = bool((whole.moments.known == whole.total).all())

    def summary(self) -> Summary:
        """Return the statistics, with the costly ones if they have been needed."""
        return Summary(self.total, self.moments, *map(vars(self).get, Summary._fields[2:]))

    @cached_property
    def total(self) -> float:
        """The number of rows."""
        return float(self.counts.sum())

    @cached_property
    def quartiles(self) -> FloatArray:
        """Shape (3, n_columns), and 0 for a column that is not scaled."""
        result = np.zeros((3, self.cells.shape[1]))
        for column in np.flatnonzero(self.schema.is_scalable & (self.moments.sd > 0)).tolist():
            values, ends = self.ladder(column)
            result[:, column] = quantiles_of(values, ends, ends[-1], QUARTILES)
        return result

    def ladder(self, column: int) -> tuple[FloatArray, FloatArray]:
        """Return a column's known values, ascending, and the number of rows up to each."""
        values = self.cells[:, column]
        order = np.argsort(values)[: np.count_nonzero(values == values)]
        return values[order], np.cumsum(self.counts[order])

    @cached_property
    def correlations(self) -> FloatArray:
        """Those between the columns, with a gap taken as its column's mean."""
        return score_products(self.cells, self.counts, self.moments) / max(self.total - 1, 1)

    @cached_property
    def is_complete(self) -> bool:
        """Whether no cell is missing."""
        return is_finite(self.cells) or not np.isnan(self.cells).any()

    @cached_property
    def moments(self) -> Moments:
        """Each column's range, mean and standard deviation."""
        return self._measured(True)

    @property
    def outline(self) -> Moments:
        """The `moments`, though perhaps with 0 for each standard deviation."""
        return self.moments if "moments" in vars(self) else self._measured(False)

    def _measured(self, has_spread: bool) -> Moments:
        known, mean, sd = np.zeros((3, self.cells.shape[1]))
        result = Moments(known, known + np.inf, known - np.inf, mean, sd, known == 0)
        find_moments(self.cells, *strided(self.counts), has_spread, result)
        return without_noise(result)

    def scaling(self, scale: str | None) -> Scaling:
        """Return the scaling of this name. Columns that have no units keep their gap of 1."""
        is_scalable = self.schema.is_scalable
        if scale is None:
            return Scaling(np.zeros(len(is_scalable)), np.ones(len(is_scalable)))
        stats = self.moments
        centers, units = stats.mean, stats.sd
        if scale == "range":
            centers, units = stats.low, stats.high - stats.low
        elif scale == "robust":
            lower, middle, upper = self.quartiles
            centers = np.where(is_scalable & (units > 0), middle, centers)
            # A column that is mostly one value has no interquartile range.
            units = np.where(upper > lower, upper - lower, units)
        varies = stats.high > stats.low
        return Scaling(centers, varies / np.where(is_scalable & varies, units, 1.0))


def quantiles_of(
    values: FloatArray, ends: FloatArray, total: float, levels: FloatArray
) -> FloatArray:
    """Return NumPy's default quantiles, given ascending values and the rows up to each."""
    positions = levels * (total - 1)
    below, above = (
        values[np.searchsorted(ends, rounded(positions), side="right")].astype(float)
        for rounded in (np.floor, np.ceil)
    )
    return np.asarray(below + (above - below) * (positions % 1))


def score_products(cells: FloatArray, counts: FloatArray, stats: Moments) -> FloatArray:
    """Return the sums of products of the columns' standard scores, which are 0 in a gap."""
    scores = np.nan_to_num((cells - stats.mean) / np.where(stats.sd > 0, stats.sd, np.inf))
    with serial_blas():
        return np.asarray((scores.T * counts) @ scores)
