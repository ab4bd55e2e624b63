"""Naive Bayes's marginals over all the shards of a table, with the settings that a pilot chose."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.bayes.marginals import Kernels, Known, Marginal, Tallied
from localmethods.bayes.members import ClassDensity
from localmethods.shards.places import Shards
from localmethods.shards.table import ShardedTable
from localmethods.sums.kernels import Kernel
from localmethods.sums.sharded import batches, log_total
from localmethods.sums.spread import Spread
from localmethods.tables.arranging import Block
from localmethods.tables.observations import times, total_of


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


class _Densities:
    """One shard's kernel densities, each made when it is first needed."""

    def __init__(self, block: Block, n_classes: int, kernel: Kernel, threads: int) -> None:
        self._block, self._n_classes, self._kernel, self._threads = (
            block,
            n_classes,
            kernel,
            threads,
        )
        self._made: dict[tuple[int, int], Any] = {}

    def log_sums(
        self, column: int, widths: FloatArray, lacking: Any, values: FloatArray
    ) -> FloatArray:
        """Return the log of each class's density here, times its weight here."""
        if (column, 0) not in self._made:
            classes = _known(self._block, column, self._n_classes)
            for code in reversed(range(self._n_classes)):
                own, spread = (
                    Known.pooled(classes) if lacking[code] else classes[code],
                    Spread(self._kernel, widths[code, None]),
                )
                self._made[column, code] = len(own.values) and (
                    ClassDensity(
                        own.values[:, None], own.masses, np.empty(0, np.intp), spread, self._threads
                    ),
                    np.log(total_of(own.masses)),
                )
        logs = np.full((self._n_classes, len(values)), -np.inf)
        for code, row in enumerate(logs):
            if made := self._made[column, code]:
                row[:] = made[0].logpdf(values[:, None]) + made[1]
        return logs


class _ShardedKernels(Kernels):
    def __init__(self, pilot: Kernels, parts: Shards, column: int, masses: FloatArray) -> None:
        super().__init__(pilot.classes, pilot.kernel, pilot.widths, 1)
        self._parts, self._log_masses = parts, np.log(np.where(masses > 0, masses, masses.sum()))
        self._asked = column, pilot.widths, masses[:, 0] == 0

    def _exactly(self, values: FloatArray) -> FloatArray:
        parts = batches(values, self._parts, len(self.widths))
        found = [log_total(self._parts.ask(_Densities.log_sums, *self._asked, b)) for b in parts]
        return np.asarray(np.hstack(found) - self._log_masses)

    def _mend(self, logs: FloatArray, values: FloatArray) -> None:
        if len(rough := np.flatnonzero(np.isnan(logs).any(axis=0))):
            logs[:, rough] = self._exactly(values[rough])


def over_shards(
    pilot: Mapping[int, Marginal], table: ShardedTable, kernel: Kernel, threads: int
) -> tuple[dict[int, Marginal], Shards]:
    """Return each column's marginal of all the rows, and what the shards hold for them."""
    n_classes = len(table.heading.classes[0])
    ways = {at: m.tally if isinstance(m, Tallied) else _masses for at, m in pilot.items()}
    tallies = table.blocks.ask(_tallies, ways, n_classes)
    parts, marginals = table.blocks.derive(_Densities, n_classes, kernel, threads), dict(pilot)
    for at, marginal in pilot.items():
        total = np.sum([each[at] for each in tallies], axis=0)
        if isinstance(marginal, Kernels):
            marginals[at] = _ShardedKernels(marginal, parts, at, total)
        elif isinstance(marginal, Tallied):
            # A class that never has the column takes its density over all the rows.
            marginals[at] = marginal.with_tally(
                np.where(total.any(axis=1)[:, None], total, total.sum(axis=0))
            )
    return marginals, parts
