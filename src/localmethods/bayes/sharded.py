"""Naive Bayes's marginals over all the shards of a table, with the settings that a pilot chose."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.bayes.marginals import Kernels, Known, Marginal, Tallied
from localmethods.bayes.members import RTOL, ClassDensity
from localmethods.shards.places import Shards
from localmethods.shards.table import ShardedTable
from localmethods.sums.sharded import Outlines, add_up, without_means
from localmethods.sums.spread import Spread
from localmethods.sums.summation import Sums
from localmethods.tables.arranging import Block
from localmethods.tables.observations import times


def _known(block: Block, column: int, n_classes: int) -> list[Known]:
    """Return each class's rows that have the column."""
    values, codes = block.cells[:, column].astype(np.float64), block.targets[:, 0]
    rows = Known(values, block.counts, block.weights, times(block.counts, block.weights))
    return [
        rows.take(np.flatnonzero((codes == code) & (values == values))) for code in range(n_classes)
    ]


def _tallies(block: Block, marginals: Mapping[int, Any], n_classes: int) -> dict[int, FloatArray]:
    return {at: tally(_known(block, at, n_classes)) for at, tally in marginals.items()}


def _masses(classes: list[Known]) -> FloatArray:
    return np.array([[each.masses.sum()] for each in classes])


class _Column(NamedTuple):
    """What a shard needs to know of one column's kernel densities."""

    spreads: list[Spread]
    masses: FloatArray
    """Each class's weight in all the shards. One that has none takes the density of all rows."""


class _Densities:
    """One shard's kernel densities. A column's are made when they are first needed."""

    def __init__(self, block: Block, columns: Mapping[int, _Column], threads: int) -> None:
        self._block, self._columns, self._threads = block, columns, threads
        self._made: dict[int, dict[int, ClassDensity]] = {}

    def _make(self, at: int) -> dict[int, ClassDensity]:
        (spreads, masses), made = self._columns[at], {}
        classes, nameless = _known(self._block, at, len(spreads)), np.empty(0, np.intp)
        for code, spread in enumerate(spreads):
            own = classes[code] if masses[code] else Known.pooled(classes)
            if len(own.values):
                points = own.values[:, None]
                made[code] = ClassDensity(points, own.masses, nameless, spread, self._threads)
        return made

    def log_sums(self, points: FloatArray, at: int) -> Sums:
        """Return the log of each class's density here, times its weight here."""
        if at not in self._made:
            self._made[at] = self._make(at)
        logs = np.full((len(points), len(self._columns[at].spreads)), -np.inf)
        for code, density in self._made[at].items():
            logs[:, code] = density.sums.at(points, RTOL).logs
        return without_means(logs)


class _ShardedKernels(Kernels):
    def __init__(
        self, pilot: Kernels, parts: Shards, at: int, column: _Column, outlines: Outlines
    ) -> None:
        super().__init__(pilot.classes, pilot.kernel, pilot.widths, 1)
        self._parts, self._at, self._spreads, self._outlines = parts, at, column.spreads, outlines
        self.totals = np.where(column.masses > 0, column.masses, column.masses.sum())

    def _exactly(self, values: FloatArray) -> FloatArray:
        logs = class_sums(
            self._parts,
            _Densities.log_sums,
            self._outlines,
            self._spreads,
            values[:, None],
            self._at,
        )
        return np.asarray(logs - np.log(self.totals)[:, None])

    def _mend(self, logs: FloatArray, values: FloatArray) -> None:
        if len(rough := np.flatnonzero(np.isnan(logs).any(axis=0))):
            logs[:, rough] = self._exactly(values[rough])


def class_sums(
    parts: Shards,
    ask: Callable[..., Sums],
    outlines: Outlines,
    spreads: list[Spread],
    points: FloatArray,
    *settings: Any,
) -> FloatArray:
    """Return the log of each class's sum over the shards, shape (n_classes, n_points)."""

    def ceilings(batch: FloatArray) -> FloatArray:
        return np.stack([outlines.ceilings(batch, spread) for spread in spreads], axis=1)

    each = [settings] * len(parts)
    return add_up(parts, ask, ceilings, points, RTOL, each=each, n_classes=len(spreads)).logs.T


def over_shards(
    pilot: Mapping[int, Marginal], table: ShardedTable, threads: int
) -> tuple[dict[int, Marginal], Shards]:
    """Return each column's marginal of all the rows, and what the shards hold for them."""
    ways = {at: m.tally if isinstance(m, Tallied) else _masses for at, m in pilot.items()}
    tallies = table.blocks.ask(_tallies, ways, len(table.heading.classes[0]))
    totals = {at: np.sum([each[at] for each in tallies], axis=0) for at in pilot}
    columns = {
        at: _Column([Spread(m.kernel, width) for width in m.widths[:, None]], totals[at][:, 0])
        for at, m in pilot.items()
        if isinstance(m, Kernels)
    }
    parts, marginals = table.blocks.derive(_Densities, columns, threads), dict(pilot)
    for (at, marginal), total in zip(pilot.items(), totals.values(), strict=True):
        if isinstance(marginal, Kernels):
            outlines = Outlines.of(table, np.array([at]))
            marginals[at] = _ShardedKernels(marginal, parts, at, columns[at], outlines)
        elif isinstance(marginal, Tallied):
            # A class that never has the column takes its density over all the rows.
            tally = np.where(total.any(axis=1)[:, None], total, total.sum(axis=0))
            marginals[at] = marginal.with_tally(tally)
    return marginals, parts
