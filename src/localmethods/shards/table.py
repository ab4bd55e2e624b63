"""A table of encoded shards: its statistics, a sample of it, and any of its rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray, Pieces, offsets, row_hashes, sum_by
from localmethods.shards import statistics
from localmethods.shards.places import Shards, Streamed
from localmethods.shards.sources import slices
from localmethods.tables.arranging import Block, Heading
from localmethods.tables.observations import part_of
from localmethods.tables.ranking import Ranking
from localmethods.tables.schema import Schema
from localmethods.tables.sites import mix
from localmethods.tables.training import Summary, TrainingTable

PILOT_ROWS = 100_000
_PILOT_CELLS = 2**21
_LEAST_OF_A_CLASS = 200


class Totals(NamedTuple):
    """Of one shard, or of all."""

    n_rows: int
    columns: Summary
    targets: Summary
    """Of numbers; each row counts by its weight."""
    classes: list[FloatArray]
    """For each target, each class's rows, repeats and weight, shape (3, n_classes)."""
    are_varied: tuple[bool, bool]
    """Whether any count, and any weight, is other than 1."""


def _totals(block: Block, heading: Heading) -> Totals:
    table = TrainingTable(heading.schema, block.cells, block.counts)
    if not np.isfinite([table.moments.low, table.moments.high]).all():
        heading.schema.refuse_infinity(block.cells, block.numbers)
    masses = block.counts * block.weights
    classes = [
        np.array(
            [np.bincount(codes, each, len(labels)) for each in (None, block.counts, masses)], float
        )
        for labels, codes in zip(heading.classes, block.targets.T, strict=False)
    ]
    targets = TrainingTable(
        heading.schema, np.ascontiguousarray(block.targets, float), masses
    ).summary()
    are_varied = bool((block.counts != 1).any()), bool((block.weights != 1).any())
    return Totals(len(masses), table.summary(), targets, classes, are_varied)


def take_rows(block: Block, rows: IntArray) -> Block:
    """Return some rows of a block, in memory."""
    cells, numbers, counts, weights, targets = map(np.asarray, block)
    return Block(
        cells[rows], numbers[rows], part_of(counts, rows), part_of(weights, rows), targets[rows]
    )


def _hashes(cells: FloatArray) -> AnyArray:
    return row_hashes(np.add(cells, 0.0, dtype=np.float64, order="C"))  # −0 becomes 0.


def _drawn(block: Block, rates: FloatArray, by_class: bool) -> Block:
    """Draw each row at its class's rate, by its content alone, and weight it to match."""
    hashes = _hashes(block.cells)
    hashes = mix(mix(hashes) + row_hashes(np.ascontiguousarray(block.targets, np.float64)))
    order = np.argsort(hashes)
    ascending = hashes[order]
    # Copies of a row are spread evenly, or all would be drawn or none.
    copies = np.arange(len(order)) - np.searchsorted(ascending, ascending)
    own = rates[block.targets[order, 0]] if by_class else rates
    is_drawn = (ascending / 2.0**64 + copies * 0.618033988749895) % 1 < own
    drawn = take_rows(block, np.sort(order[is_drawn]))
    if by_class and np.ptp(rates):
        drawn = drawn._replace(weights=drawn.weights * rates.min() / rates[drawn.targets[:, 0]])
    return drawn


def weights_alike(rows: FloatArray, weights: FloatArray, wanted: FloatArray) -> FloatArray:
    """Return the total weight of the rows that equal each wanted one."""
    own, (hashes, back) = _hashes(rows), np.unique(_hashes(wanted), return_inverse=True)
    places = np.searchsorted(hashes, own).clip(max=len(hashes) - 1)
    return sum_by(places, weights * (hashes[places] == own), len(hashes))[back]


def _extremes(block: Block, columns: IntArray, ends: FloatArray) -> Block:
    is_end = block.cells[:, None, columns] == ends
    return take_rows(block, np.unique(is_end.argmax(axis=0)[is_end.any(axis=0)]))


def _field(block: Block, name: str, dtype: Any) -> AnyArray:
    return np.asarray(getattr(block, name), dtype)


def join_blocks(blocks: Sequence[Block]) -> Block:
    """Return the rows of some blocks, each once, in the user's order."""
    cells, numbers, counts, weights, targets = map(np.concatenate, zip(*blocks, strict=True))
    counts, weights = (
        np.broadcast_to(1.0, len(a)) if (a == 1).all() else a for a in (counts, weights)
    )
    whole = Block(cells, numbers, counts, weights, targets)
    return take_rows(whole, np.unique(numbers, return_index=True)[1]) if numbers.any() else whole


class ShardedTable:
    """``blocks`` holds a `Block` for each shard. A row's *position* counts through all of them."""

    def __init__(self, heading: Heading, blocks: Shards) -> None:
        self.heading, self.blocks = heading, blocks
        self.each: list[Totals] = blocks.ask(_totals, heading)
        self.starts = offsets(np.array([each.n_rows for each in self.each]))
        self.totals = Totals(
            int(self.starts[-1]),
            statistics.pooled([each.columns for each in self.each]),
            statistics.pooled([each.targets for each in self.each]),
            [np.sum(parts, axis=0) for parts in zip(*(e.classes for e in self.each), strict=True)],
            (any(e.are_varied[0] for e in self.each), any(e.are_varied[1] for e in self.each)),
        )

    @classmethod
    def of_mapped(cls, heading: Heading, block: Block) -> "ShardedTable":
        """Return the table of a block that is already encoded, and lies in a file."""
        cuts = slices(block.cells)
        return cls(
            heading, Streamed([(Block._make(np.asarray(a[cut]) for a in block),) for cut in cuts])
        )

    @classmethod
    def of_cells(
        cls, schema: Schema, cells: FloatArray, weights: FloatArray | None = None
    ) -> "ShardedTable":
        """Return the table of mapped cells that have no targets, and whose rows need no numbers."""
        ones, nothing = np.broadcast_to(1.0, len(cells)), np.empty((len(cells), 0))
        block = Block(
            cells,
            np.broadcast_to(0, len(cells)),
            ones,
            ones if weights is None else weights,
            nothing,
        )
        return cls.of_mapped(Heading(schema, len(cells), [], [], False), block)

    def __len__(self) -> int:
        return self.totals.n_rows

    def summary(self, scale: str | None, metric: Any, ranking: Ranking | None = None) -> Summary:
        """Return the statistics that this distance needs, in the ranked columns' units."""
        tables = self.blocks.derive(statistics.as_table, self.heading.schema, ranking or Ranking())
        found = self.totals.columns
        if ranking and ranking.curves:
            found = statistics.pooled(tables.ask(TrainingTable.summary))
        if scale == "robust":
            found = found._replace(
                quartiles=statistics.quartiles(tables, self.heading.schema, found)
            )
        if isinstance(metric, str) and metric == "mahalanobis":
            found = found._replace(correlations=statistics.correlations(tables, found))
        return found

    @cached_property
    def _rate(self) -> float:
        n_columns = len(self.heading.schema.columns)
        return min(min(max(_PILOT_CELLS // n_columns, 5000), PILOT_ROWS) / len(self), 1.0)

    @property
    def is_small(self) -> bool:
        """Whether the `pilot` is the whole table."""
        return self._rate == 1

    def pilot(self, has_extremes: bool = False) -> Block:
        """Return a sample that depends on neither the order of the rows nor the shards.

        Only which copies of a row are drawn may. Every class is in it. With ``has_extremes``, so
        are both ends of any column that would otherwise seem constant.
        """
        rates, by_class = np.array([self._rate]), len(self.heading.classes) == 1
        if by_class:
            rates = np.clip(_LEAST_OF_A_CLASS / self.totals.classes[0][0], self._rate, 1.0)
        drawn = join_blocks(self.blocks.ask(_drawn, rates, by_class))
        stats = self.totals.columns.moments
        is_flat = ~(np.fmax.reduce(drawn.cells) > np.fmin.reduce(drawn.cells)) & (
            stats.high > stats.low
        )
        if has_extremes and len(columns := np.flatnonzero(is_flat)):
            ends = np.array([stats.low, stats.high])[:, columns]
            found = join_blocks(self.blocks.ask(_extremes, columns, ends))
            firsts = np.unique((found.cells[:, None, columns] == ends).argmax(axis=0))
            drawn = join_blocks([drawn, take_rows(found, firsts)])
        if not self.is_small and drawn.weights.strides[0]:
            drawn = drawn._replace(
                weights=drawn.weights / np.average(drawn.weights, weights=drawn.counts)
            )
        return drawn

    def growth(self, pilot: Block) -> float:
        """Return how many times as many rows the table has as its pilot."""
        return self.totals.columns.total / float(pilot.counts.sum())

    def class_shares(self, target: int) -> FloatArray:
        """Return each class's share of the weight."""
        masses = self.totals.classes[target][2]
        return np.asarray(masses / masses.sum())

    def class_growth(self, pilot: Block) -> FloatArray:
        """Return `growth` for each class."""
        counts = self.totals.classes[0][1]
        return np.asarray(counts / sum_by(pilot.targets[:, 0], pilot.counts, len(counts)))

    def take(self, positions: IntArray) -> Block:
        """Return the rows at some distinct, ascending positions."""
        parts = np.split(positions, np.searchsorted(positions, self.starts[1:-1]))
        each = {at: (part - self.starts[at],) for at, part in enumerate(parts) if len(part)}
        return join_blocks(self.blocks.ask(take_rows, each=each))

    def streamed(self) -> Block:
        """Return all the rows as `Pieces`, each of which is fetched as it is written."""
        first, fields = self.take(np.zeros(1, np.int64)), []
        is_needed = True, True, *self.totals.are_varied, True
        for name, example, needed in zip(Block._fields, first, is_needed, strict=True):
            dtype = np.float64 if name == "cells" and self.blocks.is_kept else example.dtype
            pieces = Pieces(
                (len(self), *example.shape[1:]), np.dtype(dtype), self._pieces(name, dtype)
            )
            fields.append(pieces if needed else np.ones(1))
        return Block._make(fields)

    def _pieces(self, name: str, dtype: Any) -> Iterator[AnyArray]:
        for at in range(len(self.blocks)):
            yield from self.blocks.ask(_field, name, dtype, each={at: ()})
