"""Columns, rows and their statistics, to and from the names that they have in a model file."""

from collections.abc import Hashable
from importlib.util import find_spec
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from localmethods.arrays import FloatArray
from localmethods.engine.moments import Moments
from localmethods.records import Record, unless_ones
from localmethods.tables.arranging import Block, Heading
from localmethods.tables.columns import Boolean, Category, Column, Ordered, Time
from localmethods.tables.items import Items, ItemSchema, learn_rows
from localmethods.tables.ranking import Curve, Ranking
from localmethods.tables.schema import MOST_ROWS, Schema
from localmethods.tables.training import Summary

_KINDS = {
    Column: "number",
    Boolean: "boolean",
    Time: "time",
    Category: "category",
    Ordered: "ordered",
}
_LIBRARIES = ("pandas", "polars", "pyarrow")
_STATISTICS = ("known", "min", "max", "mean", "sd")


def describe_schema(schema: Schema) -> dict[str, Any]:
    """Return the columns, and the kind of table that they came in."""
    columns: list[dict[str, Any]] = []
    for column in schema.columns:
        columns.append({"name": column.name, "kind": _KINDS[type(column)]})
        if isinstance(column, Category):
            columns[-1]["levels"] = list(column.codes)
        elif not isinstance(column, Boolean):
            columns[-1] |= {"origin": column.origin, "is_integer": column.is_integer}
    library = schema.library and schema.library.value
    return {"columns": columns, "has_names": schema.is_named, "library": library}


def read_schema(table: Record) -> Schema:
    """Undo `describe_schema`. If the frames' library is not installed, results come in Polars."""
    columns = [_read_column(each) for each in table.parts("columns")]
    if not columns or len({column.name for column in columns}) < len(columns):
        raise table.fault("columns")
    name = table.get("library")
    library = nw.Implementation(name) if name in _LIBRARIES and find_spec(name) else None
    return Schema(columns, table.get("has_names", bool), library)


def _read_column(column: Record) -> Column:
    name, kind = column.get("name"), column.get("kind", str)
    if kind in ("category", "ordered"):
        codes = {level: float(code) for code, level in enumerate(column.get("levels", list))}
        return (Ordered if kind == "ordered" else Category)(name, codes=codes)
    if kind == "boolean":
        return Boolean(name)
    if kind == "time":
        return Time(name, column.get("origin", np.datetime64 | np.timedelta64))
    column.number("origin", -(2**64), 2**64)
    return Column(name, column.get("origin", int), column.get("is_integer", bool))


def describe_cells(schema: Schema, cells: Any) -> dict[str, Any]:
    """Return a table's columns and cells, or its sparse matrix."""
    if not isinstance(schema, ItemSchema):
        return describe_schema(schema) | {"cells": cells}
    rows = schema.shelf.get(cells)
    parts = {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}
    return {"sparse": parts | {"n_columns": rows.shape[1]}}


def read_cells(table: Record) -> tuple[Schema, FloatArray]:
    """Undo `describe_cells`. The cells may be memory-mapped."""
    if "sparse" in table:
        return _read_sparse(table.part("sparse"))
    schema = read_schema(table)
    highs = np.array([_highest_cell(each) for each in schema.columns])
    lows = np.where(highs < np.inf, -1e-9, -np.inf)
    return schema, table.array("cells", [None, len(highs)], "f", lows, highs, has_gaps=True)


def _highest_cell(column: Column) -> float:
    if isinstance(column, Category):
        return len(column.codes) - 1.0
    return 1.0 if isinstance(column, Boolean) else np.inf


def _read_sparse(part: Record) -> tuple[Schema, FloatArray]:
    from scipy.sparse import csr_array

    starts = np.array(part.array("indptr", [None], "i"))
    size, n_columns = int(starts[-1]), part.number("n_columns", 1, MOST_ROWS)
    arrays = part.floats("data", size), np.array(part.array("indices", [size], "i")), starts
    matrix = csr_array(arrays, shape=(len(starts) - 1, n_columns))
    matrix.check_format()
    return learn_rows(Items(matrix, as_matrix=True))


def describe_rows(heading: Heading, block: Block) -> dict[str, Any]:
    """Return a predictor's training rows."""
    classes: list[Any] = list(heading.classes) or [None] * len(heading.target_names)
    return describe_cells(heading.schema, block.cells) | {
        "n_rows": heading.n_given,
        "row_numbers": block.numbers,
        "counts": unless_ones(block.counts),
        "weights": unless_ones(block.weights),
        "targets": block.targets,
        "target_columns": [
            {"name": name, "classes": each}
            for name, each in zip(heading.target_names, classes, strict=True)
        ],
        "is_flat": heading.is_flat,
    }


def read_rows(table: Record, has_classes: bool) -> tuple[Heading, Block]:
    """Undo `describe_rows`."""
    schema, cells = read_cells(table)
    n_rows, columns = len(cells), table.parts("target_columns")
    n_given = int(table.number("n_rows", n_rows, MOST_ROWS))
    classes = [np.array(each.get("classes", np.ndarray)) for each in columns if has_classes]
    if not columns or any(each.ndim != 1 for each in classes):
        raise table.fault("target_columns")
    shape = [n_rows, len(columns)]
    if has_classes:
        targets = table.array("targets", shape, "i", -1, np.array([len(c) - 1 for c in classes]))
    else:
        targets = table.array("targets", shape)
    numbers = table.array("row_numbers", [n_rows], "i", -1, n_given - 1)
    counts, weights = table.per_row("counts", n_rows), table.per_row("weights", n_rows)
    if counts.strides[0] and (counts % 1).any():
        raise table.fault("counts")
    names = [each.get("name", Hashable) for each in columns]
    heading = Heading(schema, n_given, classes, names, table.get("is_flat", bool))
    return heading, Block(cells, numbers, counts, weights, targets)


def describe_summary(summary: Summary) -> dict[str, Any]:
    """Return the statistics of a table that is not itself stored."""
    return dict(zip(_STATISTICS, summary.moments, strict=False)) | {
        "is_whole": summary.moments.is_whole,
        "total": summary.total,
        "quartiles": summary.quartiles,
        "correlations": summary.correlations,
    }


def read_summary(part: Record, n_columns: int) -> Summary:
    """Undo `describe_summary`."""
    is_whole = np.array(part.array("is_whole", [n_columns], "b"))
    return Summary(
        part.number("total", 1, 2**53),
        Moments._make([*(part.floats(name, n_columns) for name in _STATISTICS), is_whole]),
        part.floats("quartiles", 3, n_columns) if "quartiles" in part else None,
        part.floats("correlations", n_columns, n_columns) if "correlations" in part else None,
    )


def describe_ranking(ranking: Ranking) -> list[dict[str, Any]]:
    """Return the curve of each ranked column."""
    return [
        {"column": at, "values": knots, "ranks": ranks, "origin": float(origin)}
        for at, knots, ranks, origin in ranking.curves
    ]


def read_ranking(parts: list[Record], n_columns: int) -> Ranking:
    """Undo `describe_ranking`."""
    curves = []
    for part in parts:
        column, knots = int(part.number("column", 0, n_columns - 1)), part.floats("values", None)
        origin = part.number("origin", -1e308, 1e308)
        curves.append(Curve(column, knots, part.floats("ranks", len(knots)), origin))
    return Ranking(curves)
