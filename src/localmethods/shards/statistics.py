"""The exact statistics of a table's columns, from those of its shards."""

from collections.abc import Sequence

import numpy as np

from localmethods.arrays import FloatArray, sum_by
from localmethods.engine.moments import Moments
from localmethods.shards.places import Shards
from localmethods.tables.arranging import Block
from localmethods.tables.ranking import Ranking
from localmethods.tables.schema import Schema
from localmethods.tables.training import (
    QUARTILES,
    Summary,
    TrainingTable,
    quantiles_of,
    score_products,
    without_noise,
)

_KNOTS = 1024


def as_table(block: Block, schema: Schema, ranking: Ranking) -> TrainingTable:
    """Return a shard in the ranked columns' units."""
    return TrainingTable(schema, ranking.apply(block.cells), block.counts)


def pooled(parts: Sequence[Summary]) -> Summary:
    """Return the total and the moments of all the rows."""
    known, lows, highs, means, sds, are_whole = map(
        np.array, zip(*(p.moments for p in parts), strict=True)
    )
    total, is_known = known.sum(axis=0), known > 0
    low, high = (
        np.where(total > 0, way.reduce(each, where=is_known, initial=start), 0.0)
        for way, each, start in [(np.minimum, lows, np.inf), (np.maximum, highs, -np.inf)]
    )
    # Measured against the range, the squares can neither overflow nor vanish.
    spans = np.where(high > low, high - low, 1.0)
    places = np.where(is_known, (means - low) / spans, 0.0)
    center = (known * places).sum(axis=0) / np.where(total > 0, total, 1.0)
    squares = np.maximum(known - 1, 0) * (sds / spans) ** 2 + known * (places - center) ** 2
    sd = np.sqrt(squares.sum(axis=0) / np.maximum(total - 1, 1)) * spans
    moments = Moments(total, low, high, low + center * spans, sd, np.asarray(are_whole.all(axis=0)))
    return Summary(sum(part.total for part in parts), without_noise(moments), None, None)


def _products(table: TrainingTable, stats: Moments) -> FloatArray:
    return score_products(table.cells, table.counts, stats)


def correlations(tables: Shards, whole: Summary) -> FloatArray:
    """Return `TrainingTable.correlations`."""
    return np.asarray(sum(tables.ask(_products, whole.moments)) / max(whole.total - 1, 1))


def _knots(table: TrainingTable, columns: list[int]) -> list[FloatArray]:
    """Return, for each column, values that cut its rows into equal parts, and a part's rows."""
    found = []
    for column in columns:
        values, ends = table.ladder(column)
        steps = (np.arange(_KNOTS) + 0.5) / _KNOTS * ends[-1] if len(ends) else ends
        knots = values[np.searchsorted(ends, steps)]
        found.append(np.array([knots, np.full(len(knots), ends[-1:].sum() / _KNOTS)]))
    return found


def _near(table: TrainingTable, brackets: list[tuple[int, float, float]]) -> list[FloatArray]:
    """Return the distinct values within each bracket and their rows, after those below it."""
    found = []
    for column, low, high in brackets:
        values = table.cells[:, column].astype(np.float64)
        is_near = values <= high
        distinct, places = np.unique(
            np.where(values < low, -np.inf, values)[is_near], return_inverse=True
        )
        found.append(np.array([distinct, sum_by(places, table.counts[is_near])]))
    return found


def _ladder(parts: Sequence[FloatArray]) -> tuple[FloatArray, FloatArray]:
    values, counts = np.hstack(parts)
    order = np.argsort(values)
    return values[order], np.cumsum(counts[order])


def quartiles(tables: Shards, schema: Schema, whole: Summary) -> FloatArray:
    """Return `TrainingTable.quartiles`: bracket each by a sketch, then list the values inside."""
    stats, result = whole.moments, np.zeros((3, len(schema.columns)))
    columns, brackets = np.flatnonzero(schema.is_scalable & (stats.sd > 0)).tolist(), []
    for column, parts in zip(columns, zip(*tables.ask(_knots, columns), strict=True), strict=True):
        values, ends = _ladder(parts)
        slack = np.array([-1, 1]) * (2 * ends[-1] / _KNOTS + 2)
        for level in QUARTILES:
            low, high = np.searchsorted(ends, level * ends[-1] + slack)
            brackets.append(
                (column, values[low] if low else -np.inf, np.append(values, np.inf)[high])
            )
    for at, parts in enumerate(zip(*tables.ask(_near, brackets), strict=True)):
        column, level = columns[at // 3], QUARTILES[at % 3, None]
        result[at % 3, column] = quantiles_of(*_ladder(parts), stats.known[column], level)[0]
    return result
