"""Tables whose rows are not cells: the rows of a sparse matrix, or objects such as strings.

The rows are put on a *shelf*, and the table's one column of cells holds a handle on each. All that
sorts, samples and batches cells then serves them too, and only the distance looks at the shelf.
"""

import copy
import itertools
import weakref
from numbers import Number
from typing import Any

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray
from localmethods.tables.columns import Column
from localmethods.tables.frames import Table, is_missing, is_sparse
from localmethods.tables.schema import Schema, learn_schema, refuse_empty
from localmethods.tables.sites import mix

_ROOM = 2**31
_tickets = itertools.count()


class Items(Table):
    """A table of rows that are taken whole.

    Attributes
    ----------
    items : csr_array or ndarray of objects
    """

    def __init__(self, data: Any, as_matrix: bool) -> None:
        self.names, self.library, self.is_flat, self.is_sparse = None, None, False, as_matrix
        self.items = _sparse_rows(data) if as_matrix else _objects(data)
        self.n_rows, self.n_columns = self.items.shape if as_matrix else (len(self.items), 1)


def read_table(data: Any, takes_objects: bool) -> Table:
    """Read a training table. With ``takes_objects``, a column of anything but numbers is items."""
    if is_sparse(data):
        return Items(data, as_matrix=True)
    if takes_objects and isinstance(data, list | tuple) and _is_ragged(data):
        return Items(data, as_matrix=False)
    table = Table(data)
    if takes_objects and table.n_columns == 1:
        values = (value for (value,) in table.records() if not is_missing(value))
        if not isinstance(next(values, 0), Number | np.bool_):
            return Items(data, as_matrix=False)
    return table


def _is_ragged(rows: Any) -> bool:
    return len({len(row) for row in rows if isinstance(row, list | tuple | np.ndarray)}) > 1


def _objects(data: Any) -> AnyArray:
    if isinstance(data, str | bytes | set | frozenset):
        data = [data]
    if not isinstance(data, list | tuple):
        table = Table(data)
        if table.n_columns != 1:
            raise ValueError(f"Pass the objects as a list or one column, not {table.n_columns}.")
        data = [value for (value,) in table.records()]
    for row, value in enumerate(data):
        if value is None or (isinstance(value, float) and value != value):
            raise ValueError(f"Row {row} is missing, so the metric has nothing to measure.")
    return np.fromiter(data, object, len(data))


def _sparse_rows(data: Any) -> Any:
    from scipy import sparse

    if not is_sparse(data):
        data = np.atleast_2d(np.asarray(data))
    if data.dtype.kind not in "biuf":
        raise ValueError(f"Rows for a sparse model must be real numbers; got {data.dtype}.")
    matrix = sparse.csr_array(data if data.ndim == 2 else data.reshape(1, -1), copy=True)
    matrix = matrix.astype(np.float64, copy=False)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not (is_finite := np.isfinite(matrix.data)).all():
        at = int(is_finite.argmin())
        raise ValueError(
            f"Column {matrix.indices[at]} of the sparse matrix contains NaN or infinity "
            f"(row {np.searchsorted(matrix.indptr, at, side='right') - 1})."
        )
    return matrix


class Shelf:
    """The training rows for good, and each batch of queries for as long as its handles live."""

    def __init__(self, items: Any) -> None:
        self._training = items
        self._handles: FloatArray = np.arange(float(items.shape[0]))
        self._queries: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_queries": {}}

    def lend(self, items: Any) -> FloatArray:
        """Return handles on some queries."""
        ticket = 1 + next(_tickets) % 2**21
        handles = np.empty((items.shape[0], 1))
        handles[:, 0] = ticket * _ROOM + np.arange(len(handles))
        self._queries[ticket] = items
        weakref.finalize(handles, self._queries.pop, ticket)
        return handles

    def get(self, handles: FloatArray) -> Any:
        """Return the rows for some handles that were made together. A matrix is a copy."""
        ticket = int(handles[0, 0]) // _ROOM
        if ticket:
            return self._queries[ticket][handles[:, 0].astype(np.int64) % _ROOM]
        return self._training[np.searchsorted(self._handles, handles[:, 0])]

    def keep(self, handles: FloatArray) -> None:
        """Let go of every other training row."""
        kept = np.unique(handles)
        self._training, self._handles = self.get(kept[:, None]), kept


class ItemSchema(Schema):
    """One column of handles."""

    def __init__(self, training: Items, distinct: Any) -> None:
        super().__init__([Column(0)], is_named=False, library=None)
        self.shelf, self.is_sparse = Shelf(distinct), training.is_sparse
        self.n_features = training.n_columns

    def table(self, data: Any) -> Table:
        return Items(data, self.is_sparse)

    def per_column(self, weights: Any) -> FloatArray:
        if weights is not None:
            raise ValueError(
                "feature_weights is for a dense table. Multiply a sparse matrix's columns yourself."
            )
        return np.ones(1)

    def encode(self, data: Any, owner: str, may_be_infinite: bool = False) -> FloatArray:
        table = data if isinstance(data, Items) else Items(data, self.is_sparse)
        self._check_width(table, owner)
        return self.shelf.lend(table.items)


def learn_rows(
    table: Table, categorical: Any = None, rows: IntArray | None = None
) -> tuple[Schema, FloatArray]:
    """Return `learn_schema`, or for items their handles, which are equal for equal ones."""
    if not isinstance(table, Items):
        return learn_schema(table, categorical, rows)
    refuse_empty(table)
    if categorical is not None:
        raise ValueError("categorical is for a dense table, not a sparse matrix or objects.")
    items = table.items if rows is None else table.items[rows]
    _, firsts, handles = np.unique(_keys(items), return_index=True, return_inverse=True)
    distinct = items[firsts] if table.is_sparse else copy.deepcopy(items[firsts])
    return ItemSchema(table, distinct), handles.astype(np.float64)[:, None]


def _spelled(item: Any) -> str | None:
    """Return text that is the same for equal plain values and collections of them, or None."""
    if item is None or isinstance(item, str | bytes | Number):
        return repr(item)
    if type(item) not in (tuple, list, set, frozenset):
        return None
    parts: list[Any] = list(map(_spelled, item))
    if None in parts:
        return None
    in_order = parts if isinstance(item, tuple | list) else sorted(parts)
    return f"{type(item).__name__}({', '.join(in_order)})"


def _keys(items: Any) -> AnyArray:
    """Return what sorts the rows whatever their order, if anything does, or else their places."""
    if not is_sparse(items):
        if all(isinstance(each, str) for each in items):
            return np.asarray(items)
        texts = list(map(_spelled, items))
        return np.arange(len(items)) if None in texts else np.array(texts, object)
    hashes = mix(mix(items.indices.astype(np.uint64)) + items.data.view(np.uint64))
    return np.asarray(np.diff(np.append(np.uint64(0), np.cumsum(hashes))[items.indptr]))
