"""Kernel sums over shards. Each shard's is within ``rtol``, and so is their total.

A shard is asked about a query only if its bounding box lets it add enough to matter.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray
from localmethods.shards.places import Shards, by_shard
from localmethods.shards.table import ShardedTable
from localmethods.sums.folds import Fold
from localmethods.sums.kernels import log_height_beyond
from localmethods.sums.powers import Powers
from localmethods.sums.spread import Spread
from localmethods.sums.summation import ROUNDING, KernelSums, Sums

_NUMBERS_AT_ONCE = 2**23
_USUAL_SHORTFALL = 15.0
"""How far, in logs, a sum may lie below its ceiling before a second round of shards is needed."""


class Outlines(NamedTuple):
    """Each shard's least and greatest value in each numeric column, and the log of its weight."""

    lows: FloatArray
    highs: FloatArray
    log_weights: FloatArray

    @classmethod
    def of(cls, table: ShardedTable, columns: IntArray) -> "Outlines":
        """Return those of some columns of a table."""
        stats = [each.columns.moments for each in table.each]
        return cls(
            np.array([each.low[columns] for each in stats]),
            np.array([each.high[columns] for each in stats]),
            np.log([each.targets.total for each in table.each]),
        )

    def ceilings(
        self, queries: FloatArray, spread: Spread, folds: Sequence[Fold] = ()
    ) -> FloatArray:
        """Return a bound on the log of each shard's sum, shape (n_queries, n_shards)."""
        folds = folds or [Fold()] * len(spread.widths)
        logs = np.zeros((len(queries), len(self.lows)))
        peak = log_height_beyond(spread.kernel, np.zeros(1))
        for column, fold in enumerate(folds):
            gaps = self._gaps(queries[:, column, None], column, fold) / spread.extents[column]
            heights = log_height_beyond(spread.kernel, gaps)
            if spread.root is None:
                # The images lie in four trains, each of which falls off at least this fast.
                trains = 1 if fold.is_open else 4 + 16 * spread.widths[column] / fold.width
                logs += heights + math.log(trains)
            elif fold.is_open:
                # Of a tilted kernel, only the column that is furthest off is known to count.
                logs = np.minimum(logs, heights - peak)
            else:
                return logs + np.nan
        logs += self.log_weights - spread.log_volume
        return logs if spread.root is None else logs + len(folds) * peak

    def _gaps(self, values: FloatArray, column: int, fold: Fold) -> FloatArray:
        lows, highs = self.lows[:, column], self.highs[:, column]
        gaps = np.maximum(lows - values, values - highs)
        if fold.is_periodic:
            gaps = np.minimum(gaps, fold.width - np.maximum(highs - values, values - lows))
        return np.asarray(np.maximum(gaps, 0.0) * ((lows >= fold.low) & (highs <= fold.high)))

    def farthest(self, queries: FloatArray, units: FloatArray) -> FloatArray:
        """Return the greatest gap in any column between each query and each shard's rows."""
        gaps = np.zeros((len(queries), len(self.lows)))
        for values, lows, highs, unit in zip(
            queries.T[:, :, None], self.lows.T, self.highs.T, units, strict=False
        ):
            gaps = np.maximum(gaps, np.maximum(highs - values, values - lows) / unit)
        return gaps


def add_up(
    parts: Shards,
    ask: Callable[..., Sums],
    ceilings: Callable[[FloatArray], FloatArray],
    queries: FloatArray,
    rtol: float,
    *,
    each: Sequence[tuple[Any, ...]],
    width: int = 0,
    n_classes: int = 1,
) -> Sums:
    """Return the total of ``ask(part, queries, *own)``, where ``each`` has every shard's ``own``.

    The logs have shape (n_queries, n_classes), and the means this ``width``. ``ceilings`` bounds
    the logs, with a last axis for the shards. A bound of NaN rules nothing out.
    """
    size = max(256, _NUMBERS_AT_ONCE // (len(parts) * (4 + width + 2 * n_classes)))
    negligible = math.log(max(rtol / 8, ROUNDING) / len(parts))
    total = Sums(np.full((len(queries), n_classes), -np.inf), np.zeros((len(queries), width)))

    def add(first: int, is_due: BoolArray) -> None:
        asked = {at: first + some for at, some in by_shard(is_due).items()}
        found = parts.ask(ask, each={at: (queries[some], *each[at]) for at, some in asked.items()})
        for some, (logs, means) in zip(asked.values(), found, strict=True):
            logs = logs.reshape(len(some), n_classes)
            total.logs[some] = np.logaddexp(total.logs[some], logs)
            with np.errstate(invalid="ignore"):
                share = np.exp(logs[:, :1] - total.logs[some, :1])
            total.means[some] += np.where(share > 0, share * (means - total.means[some]), 0.0)

    for first in range(0, len(queries), size):
        logs = total.logs[first : first + size, :, None]
        with np.errstate(invalid="ignore"):
            bounds = ceilings(queries[first : first + size]).reshape(len(logs), -1, len(parts))
        highest = bounds.max(axis=2, keepdims=True)
        is_likely = ~(bounds <= np.minimum(highest, 700) + negligible - _USUAL_SHORTFALL).all(
            axis=1
        )
        add(first, is_likely)
        add(first, ~is_likely & ~(bounds <= logs + negligible).all(axis=1))
    total.means[total.logs[:, 0] == -np.inf] = np.nan
    return total


def without_means(logs: FloatArray) -> Sums:
    """Return the sums of a density, which has no values."""
    return Sums(logs, np.empty((len(logs), 0)))


class ShardedSums:
    """Stands in for a `KernelSums` of ``n_values`` values, given one on each shard."""

    def __init__(self, parts: Shards, outlines: Outlines, spread: Spread, n_values: int) -> None:
        self.parts, self.spread, self._outlines, self._n_values = parts, spread, outlines, n_values

    def moments(
        self, queries: FloatArray, rtol: float, powers: Powers | None, stretch: FloatArray
    ) -> Sums:
        """Return `KernelSums.moments`, for one stretch."""

        def ceilings(batch: FloatArray) -> FloatArray:
            logs = self.ceilings(batch, stretch)
            if powers is None:
                return logs
            widths = (self.spread.widths * stretch)[: len(powers.boosts)]
            offsets = self._outlines.farthest(batch, widths / powers.boosts)
            return np.asarray(logs + powers.highest * np.log1p(offsets))

        width = self._n_values + (powers.n_sums if powers else 0)
        each = [(rtol, powers, stretch)] * len(self.parts)
        logs, means = add_up(
            self.parts, KernelSums.moments, ceilings, queries, rtol, each=each, width=width
        )
        return Sums(logs[:, 0], means)

    def ceilings(self, queries: FloatArray, stretch: FloatArray) -> FloatArray:
        """Return `Outlines.ceilings`. A category can only lower a sum."""
        widths = (self.spread.widths * stretch)[: self._outlines.lows.shape[1]]
        return self._outlines.ceilings(queries, Spread(self.spread.kernel, widths))
