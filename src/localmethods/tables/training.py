"""A training table as numbers, with the statistics that distances ask of it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, frozen, is_finite
from localmethods.engine.moments import Moments, find_moments
from localmethods.tables.schema import Schema

SCALES = ("standard", "robust", "range", None)


def is_constant(low: FloatArray, high: FloatArray, is_whole: BoolArray) -> BoolArray:
    """Return which columns vary at most in their last bits, as a sum of shares does."""
    noise = 16 * np.spacing(np.maximum(np.abs(low), np.abs(high)))
    return np.asarray(high - low <= noise * ~is_whole)


class Scaling(NamedTuple):
    """A value is scaled to ``(value - center) * factor``. A constant column has factor 0."""

    centers: FloatArray
    factors: FloatArray


class TrainingTable:
    """Cells, of which each row stands ``counts`` times. Statistics are found when first needed."""

    def __init__(self, schema: Schema, cells: FloatArray, counts: FloatArray) -> None:
        self.schema = schema
        self.cells = frozen(cells)
        self.counts = counts

    @cached_property
    def is_complete(self) -> bool:
        """Whether no cell is missing."""
        return is_finite(self.cells) or not np.isnan(self.cells).any()

    @cached_property
    def moments(self) -> Moments:
        """Each column's range, mean and standard deviation."""
        known, mean, sd = np.zeros((3, self.cells.shape[1]))
        result = Moments(known, known + np.inf, known - np.inf, mean, sd, known == 0)
        find_moments(self.cells, frozen(self.counts), result)
        is_noise = is_constant(result.low, result.high, result.is_whole)
        result.low[is_noise], result.sd[is_noise] = result.high[is_noise], 0.0
        return result

    def scaling(self, scale: str | None) -> Scaling:
        """Return the scaling of this name. Columns that have no units keep their gap of 1."""
        is_scalable = self.schema.is_scalable
        if scale is None:
            return Scaling(np.zeros(len(is_scalable)), np.ones(len(is_scalable)))
        stats = self.moments
        centers, units = stats.mean.copy(), stats.sd.copy()
        if scale == "range":
            centers, units = stats.low, stats.high - stats.low
        elif scale == "robust":
            for column in np.flatnonzero(is_scalable & (units > 0)).tolist():
                lower, centers[column], upper = self.quantiles(column, np.array([0.25, 0.5, 0.75]))
                # A column that is mostly one value has no interquartile range.
                units[column] = upper - lower or units[column]
        varies = stats.high > stats.low
        return Scaling(centers, varies / np.where(is_scalable & varies, units, 1.0))

    def quantiles(self, column: int, levels: FloatArray) -> FloatArray:
        """Return NumPy's default quantiles of a column's known values."""
        values = self.cells[:, column]
        order = np.argsort(values)[: np.count_nonzero(values == values)]
        ends = np.cumsum(self.counts[order])
        positions = levels * (ends[-1] - 1)
        below, above = (
            values[order[np.searchsorted(ends, rounded(positions), side="right")]].astype(float)
            for rounded in (np.floor, np.ceil)
        )
        return below + (above - below) * (positions % 1)  # type: ignore[no-any-return]
