"""Reads settings that are given for all columns at once, or for each."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from localmethods.arrays import AnyArray, FloatArray
from localmethods.tables.columns import Column, Time
from localmethods.tables.schema import Schema, warn
from localmethods.tables.times import as_time, is_time, seconds_in

_FEW_SECONDS = 2000


def is_single(value: Any) -> bool:
    """Return whether a setting is one number, word or time."""
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def is_pair(value: Any) -> bool:
    """Return whether a setting is one pair of ends, or is no sequence at all."""
    return is_single(value) or (len(value) == 2 and all(map(is_single, value)))


def by_column(
    value: Any, schema: Schema, name: str, is_shared: Callable[[Any], bool] = is_single
) -> list[Any]:
    """Return a setting for each column, from one for all, a list, or a dict that may omit some."""
    n_columns = len(schema.columns)
    if isinstance(value, Mapping) or (
        hasattr(value, "keys")
        and schema.is_named
        and not is_single(value)
        and set(value.keys()) <= set(schema.names)
    ):
        given = dict(value)
        found = dict(zip(schema.positions(list(given), name), given.values(), strict=True))
        return [found.get(at) for at in range(n_columns)]
    if is_shared(value):
        return [value] * n_columns
    if len(value) != n_columns:
        raise ValueError(
            f"{name} needs one entry for each of the {n_columns} columns, or a dict by column "
            f"name; got {len(value)} entries."
        )
    return list(value)


def read_length(value: Any, column: Column, name: str, span: float = 0.0) -> float:
    """Return a positive distance along a column. For times it is a duration, or seconds.

    ``span`` is the column's range, beside which a few seconds were likely meant as hours or days.
    """
    if value is None:
        raise ValueError(
            f"{name} needs a value for every column, and has none for {column.name!r}."
        )
    length = value.item() if isinstance(value, np.ndarray) and value.dtype.kind in "iuf" else value
    if isinstance(column, Time) and is_time(value) and as_time(value).dtype.kind == "m":
        length = as_time(value) / np.timedelta64(1, "s")
    if isinstance(column, Time) and isinstance(value, str):
        length = seconds_in(value)
    is_number = isinstance(length, Real) and not isinstance(length, bool | np.timedelta64)
    if not is_number or not 0 < float(length) < math.inf:
        raise ValueError(
            f"{name} must be a positive, finite number; got {value!r} for column {column.name!r}."
        )
    if isinstance(column, Time) and length is value and float(length) * _FEW_SECONDS < span:
        warn(
            f"{name}={value} for column {column.name!r} is in seconds. For days, write '{value}d'."
        )
    return float(length)


def read_ends(pair: Any, column: Column, name: str) -> tuple[float, float]:
    """Return the cells of a lower and an upper end. One that is None is infinite."""
    if pair is None:
        return -math.inf, math.inf
    try:
        if is_single(pair) or not is_pair(pair):
            raise ValueError
        low, high = (
            unset if end is None or (isinstance(end, float) and end == unset) else column.cell(end)
            for end, unset in zip(pair, (-math.inf, math.inf), strict=True)
        )
    except ValueError:
        low = high = math.nan
    if not low < high:
        raise ValueError(
            f"{name} for column {column.name!r} must be a pair (low, high) of its own kind of "
            f"value, with low below high, and None for an open end; got {pair!r}."
        )
    return low, high


def shown(cell: float, column: Column) -> str:
    """Return a cell as the user would write it."""
    value = column.between(np.array([cell]))[0]
    return str(value) if isinstance(column, Time) else f"{value:.12g}"


def is_method(bandwidth: Any) -> bool:
    """Return whether a bandwidth is the name of a way to choose one, and not a duration."""
    return isinstance(bandwidth, str) and seconds_in(bandwidth) is None


def read_bandwidth(bandwidth: Any, schema: Schema, spans: FloatArray) -> FloatArray:
    """Return a bandwidth for each column, or a matrix. ``spans`` are the columns' ranges."""
    n_columns = len(schema.columns)
    if isinstance(bandwidth, Mapping) or is_single(bandwidth) or np.ndim(bandwidth) < 2:
        each = zip(
            by_column(bandwidth, schema, "bandwidth"),
            schema.columns,
            spans,
            strict=True,
        )
        return np.array([read_length(v, column, "bandwidth", span) for v, column, span in each])
    if hasattr(bandwidth, "loc") and set(schema.names) == set(bandwidth.columns) == set(
        bandwidth.index
    ):
        bandwidth = bandwidth.loc[schema.names, schema.names]
    matrix: AnyArray = np.array(bandwidth, np.float64)
    if matrix.shape != (n_columns, n_columns):
        raise ValueError(
            f"A bandwidth matrix for {n_columns} columns has shape ({n_columns}, {n_columns}); "
            f"got {matrix.shape}."
        )
    return matrix
