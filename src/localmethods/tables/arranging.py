"""From a predictor's table and targets to its training rows, in canonical order."""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray, is_finite
from localmethods.tables.copying import taken
from localmethods.tables.frames import Table
from localmethods.tables.items import learn_rows
from localmethods.tables.rows import Rows
from localmethods.tables.schema import Schema, complete_rows, learn_schema, refuse_empty, warn
from localmethods.tables.sites import Sites, find_sites
from localmethods.tables.targets import Labels, Targets, counted_rows
from localmethods.tables.training import Summary, TrainingTable


class Heading(NamedTuple):
    """What the rows of a table have in common."""

    schema: Schema
    n_given: int
    """The number of rows in the user's table, with those that were left out."""
    classes: list[AnyArray]
    """Each target's, or none if they are numbers."""
    target_names: list[Any]
    is_flat: bool


class Block(NamedTuple):
    """Some rows, in any order."""

    cells: FloatArray
    numbers: Any
    """Where each stood in the user's table. None if they are that table."""
    counts: FloatArray
    weights: FloatArray
    targets: AnyArray
    """Numbers or class codes, shape (n_rows, n_targets)."""


class Training(NamedTuple):
    """Checked training data, in canonical order."""

    heading: Heading
    rows: Rows
    targets: AnyArray

    def labels(self) -> list[Labels]:
        """Return each column of classes."""
        pairs = zip(self.heading.classes, self.targets.T, strict=True)
        return [Labels(each, np.ascontiguousarray(codes, np.int32)) for each, codes in pairs]

    def only_labels(self, owner: str) -> Labels:
        """Return the classes, for an owner that takes one target."""
        if len(self.heading.classes) > 1:
            raise ValueError(f"y should be a 1d array: {owner} takes one target.")
        if not self.heading.is_flat:
            from sklearn.exceptions import DataConversionWarning

            warn(
                "A column-vector y was passed when a 1d array was expected.", DataConversionWarning
            )
        return self.labels()[0]

    def block(self) -> Block:
        """Return the rows one by one, in the user's own units."""
        rows, cells = self.rows, self.rows.originals
        if rows.is_merged:
            cells = np.repeat(cells, np.diff(rows.starts), axis=0)
        return Block(cells, rows.numbers, rows.counts, rows.weights, self.targets)


def read_block(
    table: Table,
    y: Any,
    sample_weight: Any,
    counts: Any,
    categorical: Any,
    *,
    has_classes: bool,
    drops_gaps: bool = False,
) -> tuple[Heading, Block]:
    """Check a training table. Rows of weight or count 0 are dropped before all else.

    With ``drops_gaps``, a row with a missing cell is left out, with a warning.
    """
    refuse_empty(table)
    kept, weights, repeats = counted_rows(sample_weight, counts, table.n_rows)
    schema, cells = learn_rows(table, categorical, kept)
    if drops_gaps and not is_finite(cells) and np.isnan(cells).any():
        is_complete = complete_rows(schema, cells, repeats)
        kept = np.flatnonzero(is_complete) if kept is None else kept[is_complete]
        weights, repeats = weights[is_complete], repeats[is_complete]
        schema, cells = learn_schema(table, categorical, kept)
    given = Targets(y, table.n_rows, kept)
    labels = given.labels() if has_classes else []
    targets = np.column_stack([codes for _, codes in labels]) if labels else given.numbers()
    heading = Heading(
        schema, table.n_rows, [each for each, _ in labels], given.names, given.is_flat
    )
    if weights.min() < weights.max():
        weights = weights / weights.max()
        weights /= _mean_in_any_order(weights, repeats)
    else:
        weights = np.broadcast_to(1.0, len(cells))
    return heading, Block(cells, kept, repeats, weights, targets)


def _mean_in_any_order(weights: FloatArray, counts: FloatArray) -> float:
    return float(np.sort(weights * counts).sum() / counts.sum())


def arrange(
    heading: Heading,
    block: Block,
    threads: int,
    *,
    merges: bool = True,
    are_distances: bool = False,
    whole: Summary | None = None,
) -> Training:
    """Sort the rows. Unless ``merges``, each is a site of its own, so that it can be drawn alone.

    If they are part of a ``whole`` table, they take the order that they have there, as far as its
    statistics settle that.
    """
    cells, numbers, counts, weights, targets = block
    is_weighted = bool(weights.strides[0])
    values: list[FloatArray] = [] if heading.classes else list(targets.T)
    codes: list[IntArray] = list(targets.T) if heading.classes else []
    table = TrainingTable(heading.schema, cells, counts, whole)
    order, starts = find_sites(table, values + [weights] * is_weighted, codes, are_distances)
    if not merges:
        starts = np.arange(len(order) + 1, dtype=np.int32)
    rows = Rows(
        heading.schema,
        taken(np.asarray(cells), order[starts[:-1]], threads),
        Sites(order if numbers is None else np.asarray(numbers)[order], starts),
        counts[order] if counts.strides[0] else counts,
        weights[order] if is_weighted else None,
    )
    return Training(heading, rows, np.asarray(targets).take(order, axis=0))
