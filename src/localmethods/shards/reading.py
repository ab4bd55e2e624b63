"""Learns the columns and classes of a table from all its shards, and encodes each in place."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import AnyArray, BoolArray, FloatArray, IntArray
from localmethods.shards.sources import Raw, raw_shards
from localmethods.shards.table import ShardedTable
from localmethods.tables.arranging import Block, Heading
from localmethods.tables.columns import Column, learn_column
from localmethods.tables.frames import Coded, Table, Values, coded, is_missing, take
from localmethods.tables.schema import Schema, exact_matrix, find_categorical, warn_incomplete
from localmethods.tables.targets import NO_WEIGHT, Targets, row_values


class Purpose(NamedTuple):
    """How an estimator reads its table."""

    categorical: Any = None
    has_target: bool = False
    has_classes: bool = False
    drops_gaps: bool = False


class _Opened(NamedTuple):
    table: Table
    kept: IntArray | None
    counts: FloatArray
    weights: FloatArray
    gaps: BoolArray
    """The columns for which rows were left out."""
    n_dropped: float


class _Sketch(NamedTuple):
    """As little of a shard as settles what the whole table holds."""

    names: Any
    library: Any
    is_flat: bool
    is_matrix: bool
    columns: list[tuple[Values, FloatArray]]
    targets: Any
    classes: list[AnyArray]
    weights: tuple[float, float, float]
    """The least, the greatest, and the mean."""
    total: float


def _open(raw: Raw, drops_gaps: bool) -> _Opened:
    table = Table(raw.X)
    weights = row_values(raw.sample_weight, table.n_rows, "sample_weight")
    counts = row_values(raw.counts, table.n_rows, "counts")
    is_plain = raw.sample_weight is None and raw.counts is None
    is_kept = None if is_plain else (weights > 0) & (counts > 0)
    gaps: Any = np.zeros(table.n_columns, bool)
    n_dropped = 0.0
    if drops_gaps:
        is_kept = np.ones(table.n_rows, bool) if is_kept is None else is_kept
        is_gap = np.column_stack([_gaps(table.column(at)) for at in range(len(gaps))])
        is_gap &= is_kept[:, None]
        gaps, is_dropped = is_gap.any(axis=0), is_gap.any(axis=1)
        is_kept, n_dropped = is_kept & ~is_dropped, float(counts[is_dropped].sum())
    if is_kept is None or is_kept.all():
        return _Opened(table, None, counts, weights, gaps, n_dropped)
    kept = np.flatnonzero(is_kept)
    return _Opened(table, kept, counts[kept], weights[kept], gaps, n_dropped)


def _gaps(values: Values) -> BoolArray:
    if isinstance(values, Coded):
        return np.array([is_missing(each) for each in values.values], bool)[values.codes]
    return np.asarray(values != values)


def _sketch(raw: Raw, purpose: Purpose) -> tuple[int, BoolArray, float, _Sketch | None]:
    table, kept, counts, weights, gaps, n_dropped = _open(raw, purpose.drops_gaps)
    if not len(counts):
        return table.n_rows, gaps, n_dropped, None
    declared = find_categorical(purpose.categorical, table.names or range(table.n_columns))
    matrix = None if declared else exact_matrix(table)
    columns: list[tuple[Values, FloatArray]]
    if matrix is not None:
        columns = [(each, np.ones(1)) for each in matrix[:1].T]
    else:
        values = (table.column(at) for at in range(table.n_columns))
        columns = [
            _compact(each if kept is None else take(each, kept), at in declared)
            for at, each in enumerate(values)
        ]
    targets, classes = None, []
    if purpose.has_target:
        given = Targets(raw.y, table.n_rows, kept)
        targets = given.names, given.is_flat
        classes = [each for each, _ in given.labels()] if purpose.has_classes else []
    spread = weights.min(), weights.max(), float(np.average(weights, weights=counts))
    about = table.names, table.library, table.is_flat, matrix is not None
    return (
        table.n_rows,
        gaps,
        n_dropped,
        _Sketch(*about, columns, targets, classes, spread, float(counts.sum())),
    )


def _compact(values: Values, is_categorical: bool) -> tuple[Values, FloatArray]:
    """Return a column's ends or its distinct values, and the rows that each stands for."""
    if not (is_categorical or isinstance(values, Coded)):
        return np.array([np.fmin.reduce(values), np.fmax.reduce(values)]), np.ones(2)
    labels = coded(values)
    counts = np.bincount(labels.codes, minlength=len(labels.values)).astype(np.float64)
    return labels._replace(codes=np.arange(len(counts))), counts


def _learn(name: Any, parts: list[tuple[Values, FloatArray]], is_categorical: bool) -> Column:
    arrays = [each for each, _ in parts if not isinstance(each, Coded)]
    if len(arrays) == len(parts):
        # A shard in which a column is all gaps may not know its type.
        known = [each for each in arrays if (each == each).any()] or arrays[:1]
        return learn_column(name, np.concatenate(known), False)
    labels = [coded(each) for each, _ in parts]
    values = list(dict.fromkeys(value for each in labels for value in each.values))
    if any(each.is_ordered for each in labels):
        orders = [[v for v in each.values if not is_missing(v)] for each in labels]
        values = [*_one_order(name, orders), *filter(is_missing, values)]
    places = {value: at for at, value in enumerate(values)}
    counts = np.zeros(len(places))
    for each, (_, own) in zip(labels, parts, strict=True):
        np.add.at(counts, [places[each.values[code]] for code in each.codes], own)
    flags = np.any([each[2:] for each in labels], axis=0).tolist()
    whole = Coded(np.arange(len(places)), list(places), *flags)
    return learn_column(name, whole, is_categorical, counts=counts)


def _one_order(name: Any, orders: list[list[Any]]) -> list[Any]:
    """Return an order of levels that every shard's agrees with."""
    levels = {level for each in orders for level in each}
    for whole in max(orders, key=len), sorted(levels):
        places = {level: at for at, level in enumerate(whole)}
        if len(places) == len(levels) and all(
            each == sorted(each, key=places.__getitem__) for each in orders
        ):
            return whole
    raise ValueError(
        f"The shards order the levels of column {name!r} differently. Give them one order."
    )


def _encode(
    raw: Raw, purpose: Purpose, heading: Heading, mean_weight: float, first_row: int
) -> Block:
    table, kept, counts, weights, _, _ = _open(raw, purpose.drops_gaps)
    cells = heading.schema.training_cells(table, kept)
    targets: AnyArray = np.empty((len(cells), 0))
    if purpose.has_classes:
        pairs = zip(heading.classes, Targets(raw.y, table.n_rows, kept).labels(), strict=True)
        codes = [np.searchsorted(every, own).astype(np.int32)[at] for every, (own, at) in pairs]
        targets = np.column_stack(codes)
    elif purpose.has_target:
        targets = Targets(raw.y, table.n_rows, kept).numbers()
    weights = weights / mean_weight if mean_weight else np.broadcast_to(1.0, len(cells))
    numbers = first_row + (np.arange(len(cells)) if kept is None else kept)
    return Block(cells, numbers, counts, weights, targets)


def read_shards(given: Raw, purpose: Purpose) -> ShardedTable:
    """Return the table, checked and encoded. Shards with no row that counts are dropped."""
    raw = raw_shards(given)
    lengths, gaps, dropped, found = zip(*raw.ask(_sketch, purpose), strict=True)
    used = [at for at, each in enumerate(found) if each]
    sketches: list[_Sketch] = [found[at] for at in used]
    if not sketches:
        cause = (
            "Every row has a missing value (NaN); none is left to fit."
            if sum(dropped)
            else NO_WEIGHT
        )
        raise ValueError(cause if sum(lengths) else "The training table has no rows (0 samples).")
    schema, first = _schema(sketches, purpose.categorical), sketches[0]
    totals = np.array([each.total for each in sketches])
    if sum(dropped):
        warn_incomplete(schema, np.any(gaps, axis=0), sum(dropped), sum(dropped) + totals.sum())
    classes = [
        np.unique(np.concatenate(each)) for each in zip(*(s.classes for s in sketches), strict=True)
    ]
    heading = Heading(schema, sum(lengths), classes, *(first.targets or ([], first.is_flat)))
    lows, highs, means = np.transpose([each.weights for each in sketches])
    mean = float(means @ (totals / totals.sum())) * (lows.min() < highs.max())
    starts = np.cumsum([0, *lengths])
    blocks = raw.derive(_encode, purpose, heading, mean, each={at: (starts[at],) for at in used})
    return ShardedTable(heading, blocks)


def _schema(sketches: list[_Sketch], categorical: Any) -> Schema:
    first = sketches[0]
    if any(
        (each.names, len(each.columns)) != (first.names, len(first.columns)) for each in sketches
    ):
        raise ValueError("The shards of X differ in their columns.")
    names = first.names or range(len(first.columns))
    declared = find_categorical(categorical, names)
    columns = [
        _learn(name, [each.columns[at] for each in sketches], at in declared)
        for at, name in enumerate(names)
    ]
    if all(each.is_matrix for each in sketches):
        columns = [replace(each, is_integer=all(c.is_integer for c in columns)) for each in columns]
    return Schema(columns, first.names is not None, first.library)
