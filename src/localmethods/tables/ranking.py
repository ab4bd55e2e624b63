"""Mixes ranks into skewed columns, so that a long tail does not squeeze the rest together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, sum_by
from localmethods.tables.training import TrainingTable

_SKEWED = 1.0


class Curve(NamedTuple):
    """One column's distinct values and their ranks."""

    column: int
    knots: FloatArray
    ranks: FloatArray
    origin: float


class Ranking(NamedTuple):
    """Replaces a value by its mean with its mid-rank, the ranks stretched to the column's spread.

    Beyond the training values the rank stops growing, and the value does not.
    """

    curves: Sequence[Curve] = ()

    def apply(self, cells: FloatArray) -> FloatArray:
        """Return the cells with the ranks mixed in. They are copied only if that changes any."""
        if not self.curves:
            return cells
        mixed = cells.astype(np.float64)
        for column, knots, ranks, origin in self.curves:
            values = mixed[:, column]
            mixed[:, column] = (values - origin + np.interp(values, knots, ranks)) / 2
        return mixed


def learn_ranking(sample: TrainingTable, columns: Sequence[int]) -> Ranking:
    """Read the ranks of some columns from a sample of the rows."""
    curves = []
    for column in columns:
        knots, counts = _distinct(sample, column)
        if len(knots) > 1:
            ranks = np.cumsum(counts) - counts / 2
            spread = np.sqrt(np.cov(ranks, fweights=counts.astype(np.int64)))
            ranks *= sample.moments.sd[column] / spread
            # Whole numbers lose their offset exactly. Others keep it, so that ties are still
            # judged by the rounding that they came with.
            curves.append(Curve(column, knots, ranks, knots[0] * sample.moments.is_whole[column]))
    return Ranking(curves)


def skewed_columns(sample: TrainingTable) -> list[int]:
    """Return the columns of three or more values whose skewness is at least 1 either way."""
    stats = sample.moments
    columns = np.flatnonzero(sample.schema.is_scalable & (stats.sd > 0))
    scores = np.nan_to_num((sample.cells[:, columns] - stats.mean[columns]) / stats.sd[columns])
    skewness = np.einsum("r,rc->c", sample.counts, scores * scores * scores) / stats.known[columns]
    return [
        at
        for at in columns[np.abs(skewness) >= _SKEWED].tolist()
        if len(_distinct(sample, at)[0]) > 2
    ]


def _distinct(sample: TrainingTable, column: int) -> tuple[FloatArray, FloatArray]:
    values = sample.cells[:, column].astype(np.float64)
    is_known = values == values
    knots, positions = np.unique(values[is_known], return_inverse=True)
    return knots, sum_by(positions, sample.counts[is_known])
