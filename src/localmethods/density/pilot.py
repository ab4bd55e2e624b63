"""The rows of a density whose table is in shards, as the selectors see them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, sum_by
from localmethods.bandwidth.lines import Line
from localmethods.shards.places import Shards
from localmethods.shards.table import ShardedTable
from localmethods.tables.arranging import Block
from localmethods.tables.observations import Distinct, Observations, times, total_of
from localmethods.tables.schema import Schema

_STEP = 1 / 8
"""The most that a value is moved, in bandwidths by the rule of thumb."""


def _observed(block: Block, schema: Schema, threads: int) -> Observations:
    return Observations(
        schema, np.asarray(block.cells, np.float64), block.counts, block.weights, threads
    )


class ShardedObservations(Observations):
    """The pilot of a table, with the size, the ranges and the columns of the whole.

    ``parts`` holds each shard's `Observations`.
    """

    def __init__(self, pilot: Observations, parts: Shards) -> None:
        super().__init__(pilot.schema, pilot.cells, pilot.counts, pilot.weights, pilot.threads)
        self.parts, self._columns = parts, dict[int, Distinct]()
        sums, lows, highs = zip(*filter(None, parts.ask(_totals)), strict=True)
        n_rows, weight, squares = np.sum(sums, axis=0).tolist()
        self._ranges = np.min(lows, axis=0), np.max(highs, axis=0)
        self._size, self.growth = weight * (weight / squares), n_rows / total_of(pilot.counts)

    @classmethod
    def of(cls, table: ShardedTable, threads: int) -> "ShardedObservations":
        """Return the rows of a table."""
        settings = table.heading.schema, threads
        pilot = _observed(table.pilot(has_extremes=True), *settings)
        return cls(pilot, table.blocks.derive(_observed, *settings))

    @property
    def size(self) -> float:
        return self._size if self.growth > 1 else super().size

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.parts.ask(function, *arguments)

    def moved(self, move: Callable[[FloatArray], FloatArray]) -> Observations:
        if (pilot := super().moved(move)) is self:
            return self
        return ShardedObservations(pilot, self.parts.derive(Observations.moved, move))

    def within(self, ends: FloatArray) -> Observations:
        if not len((pilot := super().within(ends)).cells):
            return pilot
        return ShardedObservations(pilot, self.parts.derive(Observations.within, ends))

    def column(self, at: int) -> Distinct:
        """Return the pilot's values, with its ties, each weighted by all the rows next to it."""
        if at not in self._columns:
            pilot = super().column(at)
            is_sample = self.growth > 1 and self.low[at] < self.high[at]
            self._columns[at] = self._reweighted(at, pilot) if is_sample else pilot
        return self._columns[at]

    def _reweighted(self, at: int, pilot: Distinct) -> Distinct:
        places = pilot.points[:, 0]
        scale = Line(pilot).scale() if len(places) > 1 else (self.high[at] - self.low[at]) / 100
        found = np.hstack(self.each(_gathered, at, places, _STEP * scale * self.size**-0.2))
        values, rows, weights, squares = _summed_by_value(found[0], found[1:])
        known = np.searchsorted(places, values).clip(max=len(places) - 1)
        counts = np.where(
            places[known] == values, pilot.counts[known], np.minimum(rows / self.growth, 1.0)
        )
        if len(values) < len(self.cells) / 10:
            counts = rows  # So few values are ties, and not the work of moving them.
        return Distinct(values[:, None], counts, weights / counts, squares / counts)


def _totals(rows: Observations) -> tuple[list[float], FloatArray, FloatArray] | None:
    if not len(rows.cells):
        return None
    masses = times(rows.counts, rows.weights)
    sums = [total_of(rows.counts), total_of(masses), total_of(masses, rows.weights)]
    return sums, rows.low, rows.high


def _gathered(rows: Observations, at: int, places: FloatArray, step: float) -> FloatArray:
    """Move a column's values to the nearest place, or if none is within a step, to a lattice."""
    if not len(rows.cells):
        return np.empty((4, 0))
    own = rows.column(at)
    values = own.points[:, 0]
    nearest = places[np.searchsorted(places[:-1] / 2 + places[1:] / 2, values)]
    gaps = values - nearest
    moved = np.where(abs(gaps) > step, nearest + np.rint(gaps / step) * step, nearest)
    return _summed_by_value(moved, own.counts * [np.ones(len(values)), own.weights, own.squares])


def _summed_by_value(values: FloatArray, sums: FloatArray) -> FloatArray:
    distinct, places = np.unique(values, return_inverse=True)
    return np.array([distinct, *(sum_by(places, each) for each in sums)])
