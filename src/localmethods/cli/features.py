"""Picks the columns by which rows are compared, and reads new rows to match."""

from pathlib import Path
from typing import Any, Protocol

import polars as pl

from localmethods.cli.cells import Habits
from localmethods.cli.loading import FileOptions, load, refuse_infinity, split_names, values_of
from localmethods.cli.reading import TableFile, Usage, identifier_columns
from localmethods.cli.terminal import note
from localmethods.tables.schema import listed

_ON_EARTH = {"degrees": True, "radius": 6371.0}


class ColumnOptions(Protocol):
    """The options that pick columns."""

    @property
    def columns(self) -> list[str] | None: ...
    @property
    def ignore(self) -> list[str] | None: ...


def load_features(path: Path, request: Any, target: str | None = None) -> TableFile:
    """Read a training table under the options for files and for columns."""
    usage = Usage(split_names(request.columns), split_names(request.ignore), [target])
    return load(path, request, categorical=split_names(request.categorical), usage=usage)


def feature_names(file: TableFile, options: ColumnOptions, target: str | None = None) -> list[str]:
    """Return the columns to use, and say which were left out as identifiers."""
    chosen = list(dict.fromkeys(map(file.column, split_names(options.columns))))
    unwanted = {target, *map(file.column, split_names(options.ignore))}
    for name in [] if chosen else identifier_columns(file.values):
        if name not in unwanted:
            note(f"Left out {name!r}, which only identifies rows. To use it, name it in --columns.")
            unwanted.add(name)
    names = [
        name
        for name in chosen or file.text.columns
        if name not in unwanted and values_of(file, name).count()
    ]
    if not names:
        purpose = "compare rows by" if target is None else f"predict {target!r} from"
        raise ValueError(f"{file.path} has no column left to {purpose}.")
    return names


def read_like(path: Path, habits: Habits, options: FileOptions) -> TableFile:
    """Read the rows to answer for, as the training table's columns were read."""
    new = load(path, options, like=habits)
    if absent := [name for name in habits.columns if name not in new.text.columns]:
        raise ValueError(
            f"{new.path} lacks {listed(absent)}, which the training table has. Add what is missing "
            "(empty cells will do), or fit without it by --ignore."
        )
    refuse_infinity(new, list(habits.columns))
    return new


def distance_settings(metric: str, features: pl.DataFrame) -> dict[str, Any]:
    """Return the library's parameters for --metric on these columns."""
    return {
        "metric": metric,
        "metric_params": _ON_EARTH if metric == "haversine" else None,
        # The reader has already told text from numbers.
        "categorical": [column.name for column in features if column.dtype == pl.String],
    }
