"""The training rows of a predictor, in canonical order, and samples of them."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray, frozen, scattered
from localmethods.tables.schema import Schema
from localmethods.tables.sites import Sites
from localmethods.tables.training import Summary, TrainingTable


def effective_size(counts: FloatArray, weights: FloatArray) -> float:
    """Return how many rows of equal weight would give as precise a mean (Kish)."""
    total, squares = np.einsum("i,i", counts, weights), np.einsum("i,i,i", counts, weights, weights)
    return float(total * (total / squares)) if squares else 0.0


class Sample(NamedTuple):
    """Some rows, in canonical order, that stand for all."""

    rows: IntArray
    counts: FloatArray
    """The repeats that each entry stands for."""
    weights: FloatArray
    """The weight of each repeat, which makes averages over the sample unbiased."""

    @property
    def masses(self) -> FloatArray:
        return self.counts * self.weights

    def singly(self, table: "Rows", are_copies: bool) -> "Sample":
        """Return an entry for each repeat, or if repeats are mere copies, for each site."""
        repeats = self.counts.astype(np.intp)
        rows, weights = np.repeat(self.rows, repeats), np.repeat(self.weights, repeats)
        if are_copies:
            firsts = np.unique(table.sites_of(rows), return_index=True)[1]
            rows, weights = rows[firsts], np.add.reduceat(weights, firsts)
        return Sample(rows, np.ones(len(rows)), weights)


class Rows:
    """Rows grouped by site. Everything per row is in canonical order.

    Attributes
    ----------
    table : TrainingTable
        The sites, each with its number of rows.
    originals : ndarray
        The sites' cells in the user's own units.
    numbers : ndarray
        Where each row stood in the user's table.
    is_merged : bool
        Whether any site has several rows.
    counts, weights, masses : ndarray
        Each row's repeats, the weight of one repeat, and their product.
    """

    def __init__(
        self,
        schema: Schema,
        cells: FloatArray,
        sites: Sites,
        counts: FloatArray,
        weights: FloatArray | None,
    ) -> None:
        self.numbers, self.n_sites = sites.order, len(cells)
        self.is_merged = len(cells) < len(sites.order)
        if self.is_merged:
            self.starts = sites.starts
        self.counts = counts = frozen(counts)
        self.total = float(counts.sum())
        self.weights = np.broadcast_to(1.0, len(counts)) if weights is None else weights
        self.masses = counts if weights is None else frozen(counts * weights)
        self.table = TrainingTable(schema, cells, self.sum_by_site(counts))
        self.originals = self.table.cells

    def transform(
        self, function: Callable[[FloatArray], FloatArray], whole: Summary | None = None
    ) -> None:
        """Make the table a function of the original cells, and perhaps part of a larger one."""
        if (cells := function(self.originals)) is not self.originals or whole:
            self.table = TrainingTable(self.table.schema, cells, self.table.counts, whole)

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def starts(self) -> IntArray:
        """Site s holds the rows from ``starts[s]`` to ``starts[s + 1]``."""
        return np.arange(len(self) + 1, dtype=np.int32)

    def sum_by_site(self, values: FloatArray) -> FloatArray:
        """Return each site's total of a value that every row has."""
        return frozen(np.add.reduceat(values, self.starts[:-1]) if self.is_merged else values)

    def sites_of(self, rows: IntArray) -> IntArray:
        """Return the site of each row."""
        if not self.is_merged:
            return rows.astype(np.intp, copy=False)
        return np.searchsorted(self.starts, rows.astype(np.int32), side="right") - 1

    def cells_of(self, rows: IntArray) -> FloatArray:
        """Return the cells of each row."""
        return self.table.cells.take(self.sites_of(rows), axis=0)

    def sample(self, size: int, emphasis: FloatArray | None = None) -> Sample:
        """Draw up to ``size`` repeats, evenly along the canonical order and without randomness.

        ``emphasis`` makes some rows likelier to be drawn, and their weight less to match.
        """
        if self.total <= size:
            return Sample(np.arange(len(self)), self.counts, self.weights)
        if emphasis is None and self.total == len(self):
            # The same draws as below, without a running total as long as the table.
            rows, draws = np.unique((scattered(size) * len(self)).astype(int), return_counts=True)
            return Sample(rows, np.ones(len(rows)), self.weights[rows] * draws)
        lengths = self.counts if emphasis is None else self.counts * emphasis
        ends = np.cumsum(lengths)
        positions = scattered(size) * ends[-1]
        rows = np.searchsorted(ends, positions, side="right")
        rates = np.ones(size) if emphasis is None else emphasis[rows]
        repeats = np.floor((positions - ends[rows] + lengths[rows]) / rates)
        # A repeat that is drawn twice stands once, or it would become its own neighbour.
        firsts = np.flatnonzero(
            (np.diff(rows, prepend=-1) != 0) | (np.diff(repeats, prepend=0) != 0)
        )
        weights = np.add.reduceat(self.weights[rows] / rates, firsts)
        return Sample(rows[firsts], np.ones(len(firsts)), weights)

    def subset(self, sample: Sample) -> tuple["Rows", IntArray]:
        """Return the sampled rows as a table of their own, and the sites that it keeps."""
        sites, firsts = np.unique(self.sites_of(sample.rows), return_index=True)
        layout = Sites(
            self.numbers[sample.rows], np.append(firsts, len(sample.rows)).astype(np.int32)
        )
        cells = self.table.cells.take(sites, axis=0)
        rows = Rows(self.table.schema, cells, layout, sample.counts, sample.weights)
        if self.originals is not self.table.cells:
            rows.originals = self.originals.take(sites, axis=0)
        return rows, sites
