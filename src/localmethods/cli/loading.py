"""What commands do alike with the user's file: read it aloud, and pick out columns."""

import csv
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from localmethods.cli.reading import TableFile, read_table
from localmethods.cli.terminal import note


class FileOptions(Protocol):
    """The options that settle how a file is read."""

    @property
    def decimal(self) -> str | None: ...
    @property
    def dates(self) -> str | None: ...
    @property
    def encoding(self) -> str | None: ...
    @property
    def sheet(self) -> list[str] | None: ...


def load(path: Path, options: FileOptions, **settings: Any) -> TableFile:
    """Read a table, and print its notes. Of two sheets, the second is for rows read `like` it."""
    sheet = options.sheet[-1 if "like" in settings else 0] if options.sheet else None
    settings |= {"decimal": options.decimal, "dates": options.dates}
    if path.is_dir():
        from localmethods.cli.folders import read_folder

        file = read_folder(path, is_whole="like" in settings, **settings)
    else:
        file = read_table(path, encoding=options.encoding, sheet=sheet, **settings)
    for text in file.notes:
        note(text)
    return file


def split_names(given: list[str] | None) -> list[str]:
    """Split lists of names at commas. Quotes keep a comma within a name."""
    return [name for group in csv.reader(given or ()) for name in group if name.strip()]


def values_of(file: TableFile, name: str) -> pl.Series:
    """Return a typed column, without its name."""
    # Polars takes a name such as ^a$ for a pattern, even in the methods of a series.
    return file.values.get_column(name).alias("")


def refuse_infinity(file: TableFile, names: list[str]) -> None:
    """Raise, with the line, if one of these columns holds infinity."""
    for name in names:
        column = values_of(file, name)
        if column.dtype.is_float() and len(rows := column.is_infinite().arg_true()):
            raise ValueError(
                f"{file.path}, line {file.lines[rows[0]]}: column {name!r} holds infinity. "
                "Replace it with a number, or leave the cell empty."
            )
