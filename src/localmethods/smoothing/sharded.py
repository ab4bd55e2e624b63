"""A kernel smoother's sites when its table is in shards: a sample, whose sums are over all rows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.bandwidth.searching import clearly_best_factor
from localmethods.shards.places import Shards
from localmethods.shards.table import ShardedTable
from localmethods.smoothing.kernel_curve import KernelCurve
from localmethods.smoothing.sites import Sites
from localmethods.sums.sharded import Outlines, ShardedSums
from localmethods.sums.spread import Spread
from localmethods.sums.summation import KernelSums
from localmethods.tables.arranging import Block

_TRIED_SITES = 4000
_MOST_BINS = 2**16


def _sums(
    block: Block, columns: IntArray, scaling: FloatArray, is_weighted: bool, *settings: Any
) -> KernelSums:
    spread, threads, n_categories = settings
    values = (block.targets - scaling[0]) / scaling[1]
    values = np.column_stack([values, block.weights]) if is_weighted else values
    points = np.ascontiguousarray(block.cells[:, columns], np.float64)
    return KernelSums(
        points, block.counts * block.weights, spread, threads, values, None, n_categories
    )


def _outline(values: FloatArray, step: float) -> FloatArray:
    """Return the least and the greatest value in each bin, which have all the wider gaps."""
    values = np.sort(values)
    is_new = np.diff(np.floor(values / step)) > 0
    return np.asarray(values[np.append(True, is_new) | np.append(is_new, True)])


def _block_outline(block: Block, step: float) -> FloatArray:
    return _outline(block.cells[:, 0].astype(np.float64), step)


class ShardedSites(Sites):
    """``scaling`` has the centre and the spread by which the pilot's targets were standardised."""

    def __init__(
        self,
        pilot: Sites,
        table: ShardedTable,
        columns: IntArray,
        scaling: FloatArray,
        growth: float,
    ) -> None:
        super().__init__(
            pilot.points, pilot.masses, pilot.means, pilot.scatter, pilot.units, pilot.n_numbers
        )
        self._table, self._columns, self._scaling, self.growth = table, columns, scaling, growth
        self.sums: ShardedSums | None = None
        if not table.is_small:
            stats, targets = table.totals.columns.moments, table.totals.targets.moments
            self.corners = np.array([stats.low, stats.high])[:, columns[: self.n_numbers]]
            self.ends = (np.array([targets.low, targets.high]) - scaling[0]) / scaling[1]

    def summed(self, spread: Spread, threads: int) -> Any:
        if self.sums is None:
            settings = spread, threads, self.points.shape[1] - self.n_numbers
            parts = self._table.blocks.derive(
                _sums, self._columns, self._scaling, self.is_weighted, *settings
            )
            outlines = Outlines.of(self._table, self._columns[: self.n_numbers])
            self.sums = ShardedSums(parts, outlines, spread, self.summed_values.shape[1])
        return self.sums

    def held(self) -> list[Shards]:
        """Return what the workers must keep for the curve."""
        return [self._table.blocks, *([self.sums.parts] if self.sums else [])]

    @cached_property
    def places(self) -> FloatArray:
        assert self.sums is not None
        step = max(self.sums.spread.units[0] / 8, self.spans[0] / _MOST_BINS, 1e-300)
        return _outline(
            np.unique(np.concatenate(self._table.blocks.ask(_block_outline, step))), step
        )


def for_all_rows(
    sites: ShardedSites,
    widths: FloatArray,
    is_open: Any,
    make: Callable[[Sites, FloatArray], KernelCurve],
) -> FloatArray:
    """Narrow the widths that a pilot chose, as theory says for so many more rows.

    They narrow further if sampled rows, left out from among all the others, clearly gain by it.
    """
    is_number = np.arange(len(widths)) < sites.n_numbers
    is_local = is_open & (widths < np.append(sites.spans, np.ones(len(widths) - sites.n_numbers)))
    rates = np.where(is_number, 1, 2) / (4 + np.count_nonzero(is_local & is_number))
    widths = np.asarray(widths * sites.growth ** -(rates * is_local))
    if sites.growth == 1 or not (is_local & is_number).any():
        return np.asarray(widths)
    curve, sample = make(sites, widths), sites.sample(_TRIED_SITES)

    def scaled(factor: float) -> FloatArray:
        return np.asarray(widths * np.where(is_local & is_number, factor, 1.0))

    def squares(factor: float) -> FloatArray:
        return curve.with_widths(scaled(factor)).left_out_squares(sample) / sample.masses

    return scaled(clearly_best_factor(squares, sample.masses))
