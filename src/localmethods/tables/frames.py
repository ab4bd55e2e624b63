"""Reads any kind of table as plain columns, and makes frames of the user's own type."""

import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from localmethods.arrays import AnyArray, IntArray

_NUMBER_TYPES = {int, float, np.float64, np.float32, np.int64, np.int32}
_NESTED = "Column {!r} holds lists or records; each argument must be a string, date or number."


class Coded(NamedTuple):
    """A column of Python objects, as each row's position in a list of the distinct ones."""

    codes: IntArray
    values: list[Any]
    is_categorical: bool = False
    is_ordered: bool = False
    is_text_array: bool = False


Values = AnyArray | Coded
"""One column. An array holds numbers, truth values or times, with NaN or NaT for a gap."""


def is_dask(data: Any) -> bool:
    """Return whether this is a Dask array, frame or series, or a list of delayed tables."""
    first = data[0] if type(data) is list and data else data
    return hasattr(type(first), "__dask_graph__")


def is_sparse(data: Any) -> bool:
    """Return whether this is a SciPy sparse matrix, without importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(data))


def is_missing(value: object) -> bool:
    """Return whether a Python object stands for a gap."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA is neither equal nor unequal to itself.
        return True


def coded(values: Values) -> Coded:
    """Return any column as codes into its distinct values."""
    if isinstance(values, Coded):
        return values
    if values.dtype.kind in "biu" and len(values) and 0 <= values.min() <= values.max() < 2**16:
        whole = values.astype(np.intp)  # Counting these is several times faster than sorting.
        is_seen = np.bincount(whole) > 0
        distinct = np.flatnonzero(is_seen).astype(values.dtype)
        codes = (np.cumsum(is_seen) - 1).take(whole)
    else:
        distinct, codes = np.unique(values, return_inverse=True)
    return Coded(codes, list(distinct) if values.dtype.kind in "mM" else distinct.tolist())


def take(values: Values, rows: IntArray) -> Values:
    """Return some rows of a column."""
    return values._replace(codes=values.codes[rows]) if isinstance(values, Coded) else values[rows]


def _from_array(array: AnyArray, name: Hashable) -> Values:
    if array.dtype.kind == "c":
        raise ValueError(
            "Complex data not supported. Pass the real and imaginary parts as columns."
        )
    if array.dtype.kind in "biufmM":
        return array
    items = array.tolist()
    if set(map(type, items)) <= _NUMBER_TYPES:
        numbers = np.array(items)
        return numbers if numbers.dtype.kind != "O" else numbers.astype(float)
    try:
        positions = {value: code for code, value in enumerate(dict.fromkeys(items))}
    except TypeError:
        raise TypeError(_NESTED.format(name)) from None
    codes = np.fromiter(map(positions.__getitem__, items), np.int32)
    return Coded(codes, list(positions), is_text_array=array.dtype.kind in "UST")


def _from_series(series: Any, name: Hashable) -> Values:
    dtype = series.dtype
    if dtype.is_nested():
        raise TypeError(_NESTED.format(name))
    if dtype in (nw.Categorical, nw.Enum, nw.String) and not _holds_objects(series):
        return _from_labels(series)
    if dtype.is_numeric() and (series.null_count() or not _is_plain_number(dtype)):
        series = series.cast(nw.Float64)
    return _from_array(series.to_numpy(), name)


def _is_plain_number(dtype: Any) -> bool:
    """Return whether NumPy has this type of number."""
    return bool(dtype.is_integer() or dtype.is_float()) and dtype not in (nw.Int128, nw.UInt128)


def _from_labels(series: Any) -> Coded:
    if series.dtype == nw.String and series.implementation.is_pandas():
        codes, levels = series.to_native().factorize()
        return Coded(np.where(codes < 0, len(levels), codes), [*levels.tolist(), None])
    if hasattr(getattr(series.to_native(), "dtype", None), "pyarrow_dtype"):
        # pandas has no accessor for the levels of an Arrow dictionary.
        series = nw.from_native(series.to_frame().to_arrow())["values"]
    is_categorical = series.dtype != nw.String
    # Some versions of Polars call a categorical ordered by which level came first.
    has_own_order = series.dtype == nw.Enum or not series.implementation.is_polars()
    is_ordered = is_categorical and has_own_order and nw.is_ordered_categorical(series)
    values = (series.cat.get_categories() if is_ordered else series.unique().drop_nulls()).to_list()
    codes = np.full(len(series), len(values), np.int32)
    if values:
        present = ~series.is_null()
        known = series.filter(present).replace_strict(
            values, range(len(values)), return_dtype=nw.Int32
        )
        codes[present.to_numpy()] = known.to_numpy()
    return Coded(codes, [*values, None], is_categorical, is_ordered)


def _holds_objects(series: Any) -> bool:
    """Return whether this is a pandas column of objects, which may hold more than text."""
    return bool(series.implementation.is_pandas_like() and series.to_native().dtype == object)


def _named_columns(data: Any) -> dict[Hashable, list[Any]] | None:
    """Return the columns of a dict, a structured array or a list of named rows; else None."""
    if isinstance(data, np.ndarray):
        return data.dtype.names and {name: list(data[name].flat) for name in data.dtype.names}
    if isinstance(data, Mapping):
        return {name: _cells(value) for name, value in data.items()}
    if hasattr(data, "_asdict"):
        data = [data]
    if (
        isinstance(data, list | tuple)
        and data
        and any(hasattr(data[0], way) for way in ("keys", "_asdict"))
    ):
        rows = [row._asdict() if hasattr(row, "_asdict") else dict(row) for row in data]
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: [row.get(name) for row in rows] for name in names}
    return None


def _cells(column: Any) -> list[Any]:
    if isinstance(column, Mapping):
        return list(column.values())
    return [column] if isinstance(column, str) or not hasattr(column, "__len__") else list(column)


class Table:
    """A table of any supported kind, read no further than is asked.

    Attributes
    ----------
    names : list or None
        The columns' names, if they have any.
    library : narwhals Implementation or None
        The library whose frame this is.
    """

    def __init__(self, data: Any, role: str = "X") -> None:
        self.names: list[Hashable] | None = None
        self.library: Any = None
        self.is_flat = False
        self._native: Any = None
        self._array: Any = None
        if role == "X" and is_dask(data):
            raise ValueError(
                "This method needs the whole table in one place, so it cannot take a Dask "
                "collection. Pass X.compute(), or a sample of it."
            )
        if type(data) not in (np.ndarray, list, tuple, dict):
            data = self._read_frame(data, role)
        if (columns := _named_columns(data)) is not None:
            if len(set(map(len, columns.values()))) > 1:
                raise ValueError(f"The columns of {role} differ in length.")
            self.names = list(columns)
            data = np.array(list(columns.values()), object, ndmin=2).T
        if self._native is None:
            self._read_array(data, role)
        source: Any = self._array if self._native is None else self._native
        shape: tuple[int, int] = source.shape
        self.n_rows, self.n_columns = shape

    def _read_frame(self, data: Any, role: str) -> Any:
        if is_sparse(data):
            raise TypeError(
                "Sparse data is supported only by nearest-neighbour models that are fitted on it. "
                f"Pass {role}.toarray()."
            )
        # Wrapping a pandas frame would take a third of the time for a query of one row.
        is_pandas = type(data) is getattr(sys.modules.get("pandas"), "DataFrame", None)
        if is_pandas and len(set(names := data.columns.tolist())) == len(names):
            self.names, self.library, self._native = names, nw.Implementation.PANDAS, data
            return None
        frame = nw.from_native(data, allow_series=True, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        if isinstance(frame, nw.Series):
            self.is_flat = True
            self.names = [frame.name] if frame.name else None
            self._frame = frame.alias("values").to_frame()
        elif isinstance(frame, nw.DataFrame):
            self.names = list(frame.columns)
            self._frame = frame
        else:
            return data
        self.library, self._native = self._frame.implementation, self._frame.to_native()
        return None

    @cached_property
    def _frame(self) -> Any:
        return None if self._native is None else nw.from_native(self._native)

    def _read_array(self, data: Any, role: str) -> None:
        if isinstance(data, np.ma.MaskedArray):
            data = np.where(np.ma.getmaskarray(data), None, data.data)  # type: ignore[call-overload]
        if isinstance(data, Iterator):
            data = list(data)
        if isinstance(data, list | tuple):
            array = np.array(data, object)
            if array.ndim == 1 and len(array) and isinstance(array[0], list | tuple | np.ndarray):
                raise ValueError(f"The rows of {role} differ in length.")
        elif data is None or isinstance(data, str):
            raise ValueError(
                f"{role} must be a table, such as a data frame or array; got {data!r}."
            )
        else:
            array = np.asarray(data)
        if array.ndim > 2:
            raise ValueError(
                f"{role} has {array.ndim} dimensions; a table has 2. Flatten each row, as with "
                f"{role}.reshape(len({role}), -1)."
            )
        self.is_flat = array.ndim < 2
        self._array = array.reshape(-1, 1) if self.is_flat else array

    def column(self, position: int) -> Values:
        """Return one column."""
        name = self.names[position] if self.names else position
        if self._frame is None:
            return _from_array(self._array[:, position], name)
        # Polars takes a name such as ^a$ for a pattern, even in the methods of a series.
        series = self._frame.get_column("values" if self.is_flat else name)
        return _from_series(series.alias("values"), name)

    def matrix(self, positions: Sequence[int]) -> AnyArray | None:
        """Return these columns at once if all are plain numbers, without a copy if possible."""
        everything = list(positions) == list(range(self.n_columns))
        if self._frame is None:
            array = self._array if everything else self._array[:, positions]
        else:
            dtypes = self._frame.schema.dtypes()
            if not all(_is_plain_number(dtypes[at]) for at in positions):
                return None
            array = (self._frame if everything else self._frame[:, list(positions)]).to_numpy()
        return array if array.dtype.kind in "iuf" else None

    def records(self) -> Sequence[Sequence[Any]]:
        """Return the rows as Python objects, which is the quickest way to read very few."""
        if self._native is None:
            rows = self._array.tolist()
        elif self.library.is_pandas_like():
            rows = self._native.to_numpy(dtype=object).tolist()
        else:
            rows = self._frame.rows()
        return rows  # type: ignore[no-any-return]


def make_frame(columns: Mapping[str, AnyArray], library: Any) -> Any:
    """Return a frame of the given library, or of Polars if there is none. NaN becomes a gap."""
    backend: Any = library or nw.Implementation.POLARS
    data: dict[str, Any] = {}
    # Gaps are marked before the frame is made, because Polars cannot compute after a fork.
    for name, values in columns.items():
        if values.dtype.kind == "f" and not backend.is_pandas_like() and np.isnan(values).any():
            values = np.where(np.isnan(values), np.array(None), values)
        data[name] = values.tolist() if values.dtype.kind == "O" else values
        if values.dtype.kind == "O" and not backend.is_pandas_like() and _is_mixed(data[name]):
            data[name] = [None if each is None else str(each) for each in data[name]]
    return nw.from_dict(data, backend=backend).to_native()


def _is_mixed(values: list[Any]) -> bool:
    """Return whether a typed column could not hold these objects."""
    return len(set(map(type, values)) - {type(None)}) > 1


def renumbered(frame: Any, first: Any) -> Any:
    """Return an explanation with its queries counted from ``first``."""
    return nw.from_native(frame).with_columns(nw.col("query") + int(first)).to_native()


def join_results(parts: Sequence[Any]) -> Any:
    """Return arrays, frames or series end to end, or each in a tuple or list of them."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, tuple | list):
        return type(first)(map(join_results, zip(*parts, strict=True)))
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    frames = [nw.from_native(part, allow_series=True) for part in parts]
    if isinstance(frames[0], nw.Series):
        whole = nw.concat([each.alias("values").to_frame() for each in frames])
        return whole["values"].alias(frames[0].name).to_native()
    if frames[0].implementation.is_polars():
        return sys.modules["polars"].concat(parts, how="vertical_relaxed")
    return nw.maybe_reset_index(nw.concat(frames)).to_native()
