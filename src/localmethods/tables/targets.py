"""Reads and checks what goes with each training row: its targets, weight and count."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray
from localmethods.tables.columns import Category, Column, Time, learn_column
from localmethods.tables.frames import Coded, Table, Values, coded, is_missing, take

NO_WEIGHT = "Every row has a sample weight or count of zero; none is left to fit."

_MOST_COPIES = 2**53


class Labels(NamedTuple):
    """One column of classes."""

    classes: AnyArray
    codes: IntArray


class Targets:
    """The columns of y, for the rows that count.

    Attributes
    ----------
    names : list
    is_flat : bool
        Whether y was one column with no second axis.
    """

    def __init__(self, y: Any, n_rows: int, rows: IntArray | None) -> None:
        table = Table(y, role="y")
        if table.n_rows != n_rows:
            raise ValueError(f"X has {n_rows:,} rows but y has {table.n_rows:,}.")
        if not table.n_columns:
            raise ValueError("y has no columns.")
        self.is_flat = table.is_flat
        unnamed = (
            ["target"]
            if table.n_columns == 1
            else [f"target_{at}" for at in range(table.n_columns)]
        )
        self.names: list[Hashable] = table.names or list(unnamed)
        self._rows = np.broadcast_to(0, 0) if rows is None else rows
        columns = (table.column(at) for at in range(table.n_columns))
        self._columns = [column if rows is None else take(column, rows) for column in columns]

    def numbers(self) -> FloatArray:
        """Return the targets of a regression, shape (n_rows, n_targets)."""
        columns = []
        for name, values in zip(self.names, self._columns, strict=True):
            column = learn_column(name, values, False, way_out="or use a classifier.")
            if isinstance(column, Category | Time):
                raise ValueError(
                    f"The target {name!r} holds a {column.kind} in each row, not a number. "
                    "Convert it to numbers, or use a classifier."
                )
            columns.append(Column(name).encode(values))
            self._refuse(name, np.isnan(columns[-1]), "is missing (NaN)")
            self._refuse(name, np.isinf(columns[-1]), "contains infinity")
        return np.column_stack(columns)

    def labels(self) -> list[Labels]:
        """Return each column of classes, with the classes sorted."""
        return [self._labels(*pair) for pair in zip(self.names, self._columns, strict=True)]

    def _labels(self, name: Hashable, values: Values) -> Labels:
        codes, levels, *_ = coded(values)
        self._refuse(
            name, np.array([is_missing(level) for level in levels])[codes], "is missing (NaN)"
        )
        used = np.flatnonzero(np.bincount(codes))
        classes = np.fromiter(levels, object if isinstance(values, Coded) else values.dtype)[used]
        if isinstance(values, Coded):
            kinds = {isinstance(label, str) for label in classes}
            if len(kinds) > 1:
                raise ValueError(
                    f"Unknown label type: the target {name!r} mixes text with other values."
                )
            classes = (
                classes if kinds == {True} and not values.is_text_array else _narrowed(classes)
            )
        if classes.dtype.kind == "f":
            if np.isinf(classes).any():
                raise ValueError(f"The target {name!r} contains infinity.")
            if (classes % 1 != 0).any() and not (
                isinstance(values, Coded) and values.is_categorical
            ):
                raise ValueError(
                    f"Unknown label type: continuous. The target {name!r} holds fractions. "
                    "Use a regressor, or turn the classes into text."
                )
        order = np.argsort(classes)
        recode = np.zeros(len(levels), np.int32)
        recode[used[order]] = np.arange(len(order))
        return Labels(classes[order], recode[codes])

    def _refuse(self, name: Hashable, is_bad: AnyArray, fault: str) -> None:
        if is_bad.any():
            first = self._rows[is_bad.argmax()] if len(self._rows) else is_bad.argmax()
            raise ValueError(
                f"The target {name!r} {fault} in {is_bad.sum():,} of {len(is_bad):,} rows, "
                f"first in row {first}. Leave those rows out."
            )


def _narrowed(classes: AnyArray) -> AnyArray:
    """Return objects as the NumPy type that they share, if there is one."""
    array = np.array(classes.tolist())
    return array if array.shape == classes.shape else classes


def counted_rows(
    sample_weight: Any, counts: Any, n_rows: int
) -> tuple[IntArray | None, FloatArray, FloatArray]:
    """Return the rows that count, unless all do, and the weights and counts of those."""
    weights = row_values(sample_weight, n_rows, "sample_weight")
    repeats = row_values(counts, n_rows, "counts")
    if (sample_weight is None or weights.all()) and (counts is None or repeats.all()):
        return None, weights, repeats
    kept = np.flatnonzero((weights > 0) & (repeats > 0)).astype(np.int32)
    if not len(kept):
        raise ValueError(NO_WEIGHT)
    return kept, weights[kept], repeats[kept]


def row_values(values: Any, n_rows: int, name: str) -> FloatArray:
    """Return checked ``sample_weight`` or ``counts``. A default of ones takes no memory."""
    if values is None:
        return np.broadcast_to(1.0, n_rows)
    if isinstance(values, str):
        raise ValueError(f"{name} takes a number for each row, not a column's name: {values!r}.")
    array = np.asarray(values, np.float64)
    if array.shape not in [(), (n_rows,)]:
        raise ValueError(f"{name} has shape {array.shape}, but X has {n_rows:,} rows.")
    if not (array.min(initial=0) >= 0 and array.max(initial=0) < np.inf):
        raise ValueError(f"{name} must be finite and not negative.")
    if name == "counts" and ((array % 1).any() or array.sum() > _MOST_COPIES):
        raise ValueError(
            "counts must be whole numbers that total under 2⁵³. For fractions use sample_weight."
        )
    return np.broadcast_to(array, n_rows)
