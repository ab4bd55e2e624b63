"""What was learned about a training table's columns, and how queries are read with it."""

import inspect
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from localmethods.arrays import AnyArray, BoolArray, FloatArray, IntArray, is_finite
from localmethods.tables.columns import (
    EXACT_INTEGERS,
    UNSEEN,
    Boolean,
    Category,
    Column,
    Ordered,
    Time,
    learn_column,
)
from localmethods.tables.frames import Table, coded, take

MOST_ROWS = 2**31 - 2**16
"""Row numbers are 32-bit integers."""

_FEW_CELLS = 256
_PACKAGE = str(Path(__file__).parents[1])


def warn(message: str, kind: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, kind, stacklevel=level)


def listed(items: Iterable[Any], most: int = 8) -> str:
    """Return the first few items for a message, and how many more there are."""
    items = list(items)
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


class Encoded(Table):
    """Queries that are already cells."""

    def __init__(self, cells: FloatArray, library: Any = None) -> None:
        self.cells, self.library = cells, library


class Schema:
    """The columns of a training table.

    Attributes
    ----------
    columns : list of Column
    names : list
        The columns' names, or their positions if the table had none.
    is_category, is_scalable : ndarray of shape (n_columns,)
        Which columns are compared only for equality, and which have units to scale away.
    """

    def __init__(self, columns: list[Column], is_named: bool, library: Any) -> None:
        self.columns = columns
        self.names = [column.name for column in columns]
        self.is_named, self.library, self.n_features = is_named, library, len(columns)
        kinds = [type(column) for column in columns]
        self.is_category = np.array([kind is Category for kind in kinds])
        self.is_scalable = np.array([kind not in (Category, Boolean) for kind in kinds])
        self._is_plain = all(type(column) is Column and not column.origin for column in columns)
        # Polars drops nanoseconds from the Python objects that it makes.
        self._has_times = Time in kinds
        self._labeled = [at for at, column in enumerate(columns) if isinstance(column, Category)]

    def of(self, positions: Sequence[int]) -> "Schema":
        """Return the schema of some columns. Those without names are numbered anew."""
        columns = [self.columns[at] for at in positions]
        if not self.is_named:
            columns = [replace(column, name=at) for at, column in enumerate(columns)]
        return Schema(columns, self.is_named, self.library)

    def encode(self, data: Any, owner: str, may_be_infinite: bool = False) -> FloatArray:
        """Return the cells of a query table, shape (n_rows, n_columns), as float32 or float64.

        ``owner`` names the model in messages. The result may be the caller's own array.
        """
        if isinstance(data, Encoded):
            return data.cells
        table = data if isinstance(data, Table) else self.table(data)
        positions = self._match(table, owner)
        if table.n_rows * table.n_columns <= _FEW_CELLS and not self._has_times:
            pairs = list(zip(self.columns, positions, strict=True))
            rows = [[column.cell(row[at]) for column, at in pairs] for row in table.records()]
            cells = np.array(rows).reshape(table.n_rows, len(pairs))
        elif self._is_plain and (matrix := table.matrix(positions)) is not None:
            cells = _as_floats(matrix)
        else:
            cells = np.empty((table.n_rows, len(positions)))
            for at, (column, position) in enumerate(zip(self.columns, positions, strict=True)):
                cells[:, at] = column.encode(table.column(position))
        if not may_be_infinite:
            self.refuse_infinity(cells)
        if self._labeled and (cells.take(self._labeled, axis=1) == UNSEEN).any():
            self._report_unseen(cells, table, positions)
        return cells

    def table(self, data: Any) -> Table:
        """Read a query. With several columns, a flat sequence or a pandas row is one row."""
        if isinstance(data, Encoded):
            return data
        table = Table([data] if isinstance(data, str) and self._has_times else data)
        if not table.is_flat or len(self.columns) == 1:
            return table
        if self.is_named and hasattr(data, "to_dict") and set(self.names) <= set(data.keys()):
            return Table(data.to_dict())
        return Table([list(data)]) if table.n_rows == len(self.columns) else table

    def training_cells(self, table: Table, rows: IntArray | None) -> FloatArray:
        """Return the cells of the training table, or of some rows. They may be its own array."""
        if self._is_plain and (matrix := table.matrix(range(table.n_columns))) is not None:
            return _as_floats(matrix if rows is None else matrix[rows])
        columns = (table.column(at) for at in range(table.n_columns))
        pairs = zip(self.columns, columns, strict=True)
        return np.column_stack([c.encode(v if rows is None else take(v, rows)) for c, v in pairs])

    def refuse_infinity(self, cells: FloatArray, numbers: IntArray | None = None) -> None:
        """Raise if a cell is infinite. ``numbers`` are those of the rows, if not 0, 1, 2..."""
        if not is_finite(cells) and np.isinf(cells).any():
            row, column = np.argwhere(np.isinf(cells))[0]
            row = row if numbers is None else numbers[row]
            raise ValueError(
                f"Column {self.names[column]!r} contains infinity (row {row}). "
                "Replace it with a number, or leave the cell empty."
            )

    def positions(self, columns: Any, parameter: str) -> list[int]:
        """Return the positions of columns that the user gave by name or number."""
        return _find(columns, self.names, parameter)

    def per_column(self, weights: Any) -> FloatArray:
        """Return one weight for each column, from a sequence or a mapping that may omit some."""
        result = np.ones(len(self.columns))
        if weights is None:
            return result
        if (hasattr(weights, "keys") and self.is_named) or isinstance(weights, Mapping):
            weights = dict(weights)
            result[self.positions(list(weights), "feature_weights")] = list(weights.values())
        elif isinstance(weights, str) or np.shape(weights) != result.shape:
            raise ValueError(
                f"feature_weights needs one number for each of the {len(result)} columns, or a "
                f"dict by column name; got {weights!r}."
            )
        else:
            result[:] = weights
        if not (np.isfinite(result).all() and result.min() >= 0 and result.max() > 0):
            raise ValueError("feature_weights must be finite and not negative, and not all zero.")
        return result

    def _match(self, table: Table, owner: str) -> Sequence[int]:
        if self.is_named and table.names is not None and not table.is_flat:
            if table.names == self.names:
                return range(table.n_columns)
            position = {name: at for at, name in enumerate(table.names)}
            if absent := [name for name in self.names if name not in position]:
                raise ValueError(
                    f"The query lacks the training column{'s' * (len(absent) > 1)} "
                    f"{listed(absent)}. It has {listed(table.names) or 'none'}."
                )
            return [position[name] for name in self.names]
        self._check_width(table, owner)
        return range(table.n_columns)

    def _check_width(self, table: Table, owner: str) -> None:
        if table.n_columns != self.n_features:
            raise ValueError(
                f"X has {table.n_columns} features, but {owner} is expecting "
                f"{self.n_features} features as input."
            )

    def _report_unseen(self, cells: FloatArray, table: Table, positions: Sequence[int]) -> None:
        found = []
        for at in self._labeled:
            rows = np.flatnonzero(cells[:, at] == UNSEEN)
            if len(rows):
                codes, values, *_ = coded(table.column(positions[at]))
                unseen = [values[code] for code in np.unique(codes[rows])]
                found.append(f"{listed(unseen, 5)} in column {self.names[at]!r}")
                if isinstance(self.columns[at], Ordered):
                    cells[rows, at] = np.nan  # It has no place in the order.
        warn(f"Categories not seen in training match no known one: {'; '.join(found)}.")


def _find(columns: Any, names: Sequence[Hashable], parameter: str) -> list[int]:
    wanted: list[Any] = [columns] if isinstance(columns, str | Integral) else list(columns)
    if len(wanted) == len(names) and all(isinstance(item, bool | np.bool_) for item in wanted):
        return [at for at, is_wanted in enumerate(wanted) if is_wanted]
    position = {at: at for at in range(len(names))} | {name: at for at, name in enumerate(names)}
    for name in wanted:
        if name not in position:
            raise ValueError(
                f"{parameter} names {name!r}, which is not a column. "
                f"The columns are {listed(names, 20)}."
            )
    return [position[name] for name in wanted]


def _as_floats(matrix: AnyArray) -> FloatArray:
    """Return contiguous floats, as float32 only where that loses nothing."""
    is_small = np.can_cast(matrix.dtype, np.float32)
    return np.ascontiguousarray(matrix, np.float32 if is_small else np.float64)


def complete_rows(schema: Schema, cells: FloatArray, counts: FloatArray) -> BoolArray:
    """Return which rows have no gap, and warn that the others are left out."""
    is_missing = np.isnan(cells)
    is_complete = np.asarray(~is_missing.any(axis=1))
    warn_incomplete(schema, is_missing.any(axis=0), counts[~is_complete].sum(), counts.sum())
    return is_complete


def warn_incomplete(schema: Schema, has_gaps: Any, n_dropped: float, total: float) -> None:
    """Say how many rows were left out for gaps in these columns, or raise if all were."""
    names = listed(schema.names[at] for at in np.flatnonzero(has_gaps))
    if n_dropped == total:
        raise ValueError(f"Every row has a missing value (NaN), in {names}; none is left to fit.")
    warn(f"Left out {n_dropped:,.0f} of {total:,.0f} rows, which have a missing value in {names}.")


def refuse_empty(table: Table) -> None:
    """Raise if a training table has nothing to learn from, or more than can be indexed."""
    if not table.n_rows:
        raise ValueError("The training table has no rows (0 samples).")
    if not table.n_columns:
        raise ValueError(
            f"The training table has 0 feature(s) (shape=({table.n_rows}, 0)) while a minimum of "
            "1 is required."
        )
    if table.n_rows > MOST_ROWS:
        raise ValueError(f"The table has {table.n_rows:,} rows; the limit is {MOST_ROWS:,}.")


def learn_schema(
    table: Table,
    categorical: Any = None,
    rows: IntArray | None = None,
    may_be_infinite: bool = False,
    way_out: str = "",
) -> tuple[Schema, FloatArray]:
    """Learn the columns of a training table, from ``rows`` alone if given, and encode those rows.

    The cells may be the caller's own array.
    """
    refuse_empty(table)
    names: Sequence[Hashable] = table.names or range(table.n_columns)
    declared = find_categorical(categorical, names)
    matrix = None if declared else exact_matrix(table)
    if matrix is not None:
        cells = _as_floats(matrix if rows is None else matrix[rows])
        columns = [Column(name, is_integer=matrix.dtype.kind != "f") for name in names]
    else:
        cells = np.empty((table.n_rows if rows is None else len(rows), table.n_columns))
        columns = []
        for at, name in enumerate(names):
            values = table.column(at) if rows is None else take(table.column(at), rows)
            columns.append(learn_column(name, values, at in declared, way_out))
            cells[:, at] = columns[at].encode(values)
    schema = Schema(columns, table.names is not None, table.library)
    if not may_be_infinite:
        schema.refuse_infinity(cells)
    return schema, cells


def find_categorical(categorical: Any, names: Sequence[Hashable]) -> set[int]:
    """Return the positions of the columns that the user has called categories."""
    return set() if categorical is None else set(_find(categorical, names, "categorical"))


def exact_matrix(table: Table) -> AnyArray | None:
    """Return a table of plain numbers at once, unless an integer may round in becoming a float."""
    matrix = table.matrix(range(table.n_columns))
    if (
        matrix is None
        or matrix.itemsize < 8
        or (matrix.dtype.kind == "f" and table.library is None)
    ):
        return matrix
    low, high = np.fmin.reduce(matrix, axis=None), np.fmax.reduce(matrix, axis=None)
    return matrix if low > -EXACT_INTEGERS and high < EXACT_INTEGERS else None
