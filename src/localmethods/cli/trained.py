"""The model behind `predict` and `explain`: fitted to a table, or read from a model file."""

import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from localmethods.arrays import IntArray
from localmethods.cli.cells import Habits
from localmethods.cli.features import read_like
from localmethods.cli.options import Request
from localmethods.cli.reading import TableFile
from localmethods.cli.training import Job, prepare
from localmethods.storage.archive import is_model_file
from localmethods.storage.models import read_model, write_model
from localmethods.tables.columns import Boolean, Category, Column, Time

_FOR_FITTING = ("method", "task", "neighbors", "metric", "columns", "ignore", "categorical")


class Trained(NamedTuple):
    """A fitted predictor of one target."""

    model: Any
    dropped: IntArray
    """The rows of the file, counting from 0, that had no target."""

    @property
    def has_classes(self) -> bool:
        return hasattr(self.model, "classes_")

    @property
    def target(self) -> str:
        return str(self.model._training.heading.target_names[0])

    @property
    def names(self) -> list[Any]:
        return list(self.model._training.heading.schema.names)


def file_rows(rows: Any, dropped: IntArray) -> IntArray:
    """Return where training rows stood among the rows of the file, counting from 1."""
    gaps = dropped - np.arange(len(dropped))
    return np.asarray(rows + np.searchsorted(gaps, rows, side="right") + 1)


def save_model(job: Job, model: Any, path: Path) -> None:
    """Write a model with what a later command needs in order to read new rows alike."""
    habits = job.habits
    reading = {
        "units": list(habits.units.items()),
        "conventions": sorted(habits.conventions),
        "separator": habits.separator,
        "dropped_rows": job.skipped,
    }
    write_model(model, path, reading)


def model_and_rows(request: Request, new: Path) -> tuple[Trained, TableFile]:
    """Return the model and the rows to ask it about. A fault in those is found before fitting."""
    if not is_model_file(request.table):
        job = prepare(request)
        rows = read_like(new, job.habits, request)
        return Trained(job.fit(), job.skipped), rows
    for name in _FOR_FITTING:
        if getattr(request, name) != request._field_defaults[name]:
            raise ValueError(f"{request.table} is already fitted, so it takes no --{name}.")
    model, reading = read_model(request.table)
    heading = model._training.heading if hasattr(model, "predict") else None
    if heading is None or len(heading.target_names) > 1 or not heading.schema.is_named:
        raise ValueError(
            f"{request.table} holds a {type(model).__name__} that does not predict one target "
            "from named columns. Load it in Python."
        )
    examples = {str(column.name): _examples(column) for column in heading.schema.columns}
    habits, dropped = Habits(examples, {}, frozenset(), ""), np.empty(0, np.int64)
    if "separator" in reading:
        conventions = frozenset(map(str, reading.get("conventions", list)))
        units = {str(name): str(unit) for name, unit in reading.get("units", list)}
        habits = Habits(examples, units, conventions, reading.get("separator", str))
        dropped = reading.array("dropped_rows", [np.size(reading.get("dropped_rows"))], "i")
    trained = Trained(model, dropped)
    if request.target and request.target.casefold() != trained.target.casefold():
        raise ValueError(f"{request.table} predicts {trained.target!r}, not {request.target!r}.")
    return trained, read_like(new, habits, request)


def is_plain(labels: Any) -> bool:
    """Return whether a file can hold these labels as they are. Others, such as bins, are text."""
    kinds = str, int | float | np.number, bool | np.bool_, datetime.date
    return any(all(isinstance(each, kind) for each in labels) for kind in kinds)


def _examples(column: Column) -> pl.Series:
    """Return values of the type that the column had in the training table."""
    if isinstance(column, Category):
        if not is_plain(column.codes):
            column.codes = {str(level): code for level, code in column.codes.items()}
        return pl.Series(list(column.codes), strict=False)
    if isinstance(column, Time):
        is_date = column.origin.dtype.kind == "M"
        return pl.Series(dtype=pl.Datetime("us") if is_date else pl.Duration("us"))
    kind = pl.Boolean if type(column) is Boolean else pl.Int64 if column.is_integer else pl.Float64
    return pl.Series(dtype=kind)
