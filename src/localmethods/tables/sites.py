"""Sorts training rows into an order that no accident can change, and merges equal points.

The order depends on how values compare, and so not on row order, units or offsets. Columns take
their turns by the shape of their values, and categories are ranked by the rows that they occur in,
so neither positions nor names matter. Whatever samples or sums the rows in this order inherits
that independence.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray, ordering, sorting, sum_by
from localmethods.tables.training import TrainingTable

_RANKING_ROUNDS = 3


class Sites(NamedTuple):
    """The distinct points of a table, its *sites*, and the rows that stand at each."""

    order: IntArray
    """The table's row numbers in canonical order."""
    starts: IntArray
    """Site s holds ``order[starts[s] : starts[s + 1]]``."""


class _Refinement:
    """Rows in runs that no key so far tells apart. Each new key sorts only within those runs."""

    def __init__(self, n_rows: int) -> None:
        self.order = np.arange(n_rows, dtype=np.int32)
        self.is_first = np.zeros(n_rows, bool)
        self.is_first[0] = True
        self.tied = self.order.copy()

    def sort_by(self, key: AnyArray) -> None:
        if not len(self.tied):
            return
        tied = slice(None) if len(self.tied) == len(self.order) else self.tied
        rows, is_first = self.order[tied], self.is_first[tied]
        values = key.take(rows) if key.flags.contiguous else key[rows]
        if values.dtype.kind == "f":
            values[np.isnan(values)] = np.inf
        if (is_first[1:] | (values[1:] == values[:-1])).all():
            return
        moves, values = ordering(values)
        if is_first[1:].any():
            by_run = sorting(np.cumsum(is_first, dtype=np.int32).take(moves))
            moves, values = moves.take(by_run), values.take(by_run)
        is_first[1:] |= values[1:] != values[:-1]
        self.order[tied], self.is_first[tied] = rows.take(moves), is_first
        self.tied = self.tied[~(is_first & np.append(is_first[1:], True))]

    def ranks(self) -> IntArray:
        """Return the number of each row's run."""
        ranks = np.empty(len(self.order), np.int32)
        ranks[self.order] = np.cumsum(self.is_first, dtype=np.int32)
        return ranks


def sort_rows(cells: FloatArray) -> Sites:
    """Return the sites of a table of numbers, sorted by the first column, then the next."""
    rows = _Refinement(len(cells))
    for column in cells.T:
        rows.sort_by(column)
    return Sites(rows.order, np.append(np.flatnonzero(rows.is_first), len(cells)).astype(np.int32))


def find_sites(
    table: TrainingTable,
    numbers: Sequence[FloatArray],
    labels: Sequence[IntArray],
    are_distances: bool,
) -> Sites:
    """Return the sites of a table.

    ``numbers`` and ``labels`` are what else is known of each row, such as its target. They order
    the rows within a site. ``are_distances`` says that the columns are in the order of the rows.
    """
    cells, counts, is_category = table.cells, table.counts, table.schema.is_category
    rows = _Refinement(len(cells))
    if are_distances:
        rows.sort_by(np.array([np.sort(row).sum() for row in cells]))
    for column in _numbers_by_shape(table):
        rows.sort_by(cells[:, column])
    categories: list[IntArray] = []
    keys: list[IntArray] = []
    if len(rows.tied) and (labels or is_category.any()):
        columns = (cells[:, at] for at in np.flatnonzero(is_category))
        categories = [np.nan_to_num(each + 1).astype(np.int32) for each in columns]
        categories.sort(key=lambda codes: np.square(sum_by(codes, counts)).sum())
        keys = _rank_levels([*categories, *labels], rows.ranks(), numbers, counts)
    for key in keys[: len(categories)]:
        rows.sort_by(key)
    starts = np.append(np.flatnonzero(rows.is_first), len(cells)).astype(np.int32)
    for values in [*numbers, *keys[len(categories) :]]:
        rows.sort_by(values)
    return Sites(sorting(rows.ranks()) if len(rows.tied) else rows.order, starts)


def _numbers_by_shape(table: TrainingTable) -> IntArray:
    """Return the columns that are not categories, by where in its range each has its mean."""
    columns = np.flatnonzero(~table.schema.is_category)
    if len(columns) < 2:
        return columns
    stats = table.outline
    spans = np.where(stats.high > stats.low, stats.high - stats.low, np.inf)
    places = ((stats.mean - stats.low) / spans).round(4)[columns]
    return columns[np.argsort(-places, kind="stable")]


def _rank_levels(
    columns: list[IntArray], ranks: IntArray, numbers: Sequence[FloatArray], counts: FloatArray
) -> list[IntArray]:
    """Recode each column by a hash of the rows in which each level occurs (colour refinement)."""
    colors = mix(ranks.astype(np.uint64))
    for values in numbers:
        colors = mix(colors + np.unique(values, return_inverse=True)[1].astype(np.uint64))
    repeats = counts.astype(np.uint64)
    signatures = [np.zeros(codes.max() + 1, np.uint64) for codes in columns]
    for _ in range(_RANKING_ROUNDS):
        for codes, signature in zip(columns, signatures, strict=True):
            np.add.at(signature, codes, colors * repeats)
            colors = mix(colors + signature[codes])
    level_ranks = (np.argsort(np.argsort(s, kind="stable")).astype(np.int32) for s in signatures)
    return [rank[codes] for rank, codes in zip(level_ranks, columns, strict=True)]


def mix(values: AnyArray) -> AnyArray:
    """Scramble 64-bit integers in place."""
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        values += np.uint64(1)
        values *= np.uint64(multiplier)
        values ^= values >> np.uint64(29)
    return values
