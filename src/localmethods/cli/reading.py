"""Read a table as people save it."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from localmethods.cli.cells import Habits, Source, type_columns
from localmethods.cli.formats import read_layout, shown
from localmethods.cli.layout import Layout
from localmethods.tables.schema import listed

_LISTED_COLUMNS = 20
# In fewer rows than this, distinct or consecutive values are easily a coincidence.
_FEWEST_ROWS_FOR_IDENTIFIER = 20
_IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?id)|.*[a-z]I[Dd]")
_MOST_GAPS_IN_IDENTIFIER = 0.1
_SAVED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")
_COUNTER_NAME = re.compile(r"(?i)index|row[\W_]?(names?|number)?|n[or]\.?|#|column_1|unnamed: 0")
_QUANTITY_NAME = re.compile(r"(?i)[txn]|.*(time|hour|day|week|month|year|period|step|age|dose).*")


@dataclass(frozen=True)
class TableFile:
    """A table read from a file.

    Attributes
    ----------
    text
        The cells as they were typed, for echoing.
    lines
        The line of the file on which each row starts.
    notes
        What the user should know about how the file was read.
    folder
        The `Folder` of which this is a sample, if it is one.
    """

    path: Path
    text: pl.DataFrame
    lines: pl.Series
    notes: list[str]
    _habits: Habits
    folder: Any = None

    @cached_property
    def values(self) -> pl.DataFrame:
        """The rows and columns of `text`, typed, with null for gaps."""
        return pl.DataFrame(list(self._habits.columns.values()))

    @property
    def n_rows(self) -> int:
        """The rows of the file, or of the whole folder."""
        return int(self.folder.n_rows) if self.folder else self.text.height

    def column(self, name: str) -> str:
        """Return the column that the user means by `name`."""
        return _resolve(name, self.text.columns, self.path)

    def with_values(self, column: pl.Series) -> "TableFile":
        """Put other values in the column of that name."""
        columns = {**self._habits.columns, column.name: column}
        return replace(self, _habits=self._habits._replace(columns=columns))

    def habits(self, names: Iterable[str]) -> Habits:
        """Return how to read these columns of another file, which may hold anything in the rest."""
        return self._habits._replace(columns={name: self._habits.columns[name] for name in names})


class Usage(NamedTuple):
    """The columns that a command uses: those named, or else all, less the ignored ones."""

    named: Sequence[str] = ()
    ignored: Sequence[str] = ()
    needed: Sequence[str | None] = ()
    """Used in any case, such as the target."""

    def unused(self, columns: Sequence[str], path: Path) -> set[str]:
        """Return the others."""
        named, ignored, needed = ({_resolve(n, columns, path) for n in each if n} for each in self)
        return (ignored | (set(columns) - named if named else set())) - needed


def read_table(
    path: Path | str,
    *,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    categorical: Iterable[str] = (),
    like: Habits | None = None,
    usage: Usage | None = None,
) -> TableFile:
    """Read a file, or standard input for "-", raising ValueError for what the user must put right.

    Parameters
    ----------
    decimal : {".", ","}, optional
        The decimal mark of columns, such as one of 3.750, that can be read both ways.
    dates : {"dmy", "mdy"}, optional
        The order in columns, such as one of 01/02/2024, that can be read both ways.
    categorical
        Columns that are categories as typed, whatever they look like. Unused with `like`.
    like
        The training table's names, kinds and category spellings, which are followed. Columns that
        it lacks stay text, and columns that only it has are not added.
    usage
        A column that is not used may hold anything.
    """
    layout = read_layout(Path(path), encoding, sheet)
    return type_layout(layout, shown(Path(path)), decimal, dates, categorical, like, usage)


def type_layout(
    layout: Layout,
    path: Path,
    decimal: str | None = None,
    dates: str | None = None,
    categorical: Iterable[str] = (),
    like: Habits | None = None,
    usage: Usage | None = None,
) -> TableFile:
    """Name and type the columns, as `read_table` says."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ',', not {decimal!r}.")
    if dates not in (None, "dmy", "mdy"):
        raise ValueError(f"--dates must be 'dmy' or 'mdy', not {dates!r}.")
    names, renamings = _distinct_names(layout.header)
    if like:
        names, categorical = _adopt_names(names, list(like.columns)), ()
    text = layout.cells.clone()
    text.columns = names
    habits, remarks = type_columns(
        text,
        Source(str(path), layout.lines, layout.separator, set(compress(names, layout.has_numbers))),
        chosen=[option for option in (decimal, dates) if option],
        categorical={_resolve(name, names, path) for name in categorical},
        unused=usage.unused(names, path) if usage else (),
        like=like,
    )
    notes = [*layout.notes, *(f"{path}: {each}." for each in renamings), *remarks]
    return TableFile(path, text, layout.lines.alias("line"), notes, habits)


def identifier_columns(values: pl.DataFrame) -> list[str]:
    """Return the columns that only identify rows: all-distinct text, or a running row number."""
    if values.height < 3:
        return []
    names = [column.name for column in values if _is_label(column)]
    # Beside a lone target, 1, 2, 3, ... is the only thing to predict from.
    if values.width > 2 and _is_row_number(first := values.to_series()) and first.name not in names:
        return [first.name, *names]
    return names


def _is_label(column: pl.Series) -> bool:
    """Tell whether every row has its own value, of a sort that measures nothing."""
    if _SAVED_INDEX.fullmatch(column.name):
        return True
    is_whole = column.dtype == pl.String or column.dtype.is_integer()
    if not is_whole or column.null_count() > _MOST_GAPS_IN_IDENTIFIER * len(column):
        return False
    column = column.alias("").drop_nulls().alias(column.name)
    counter = _COUNTER_NAME.fullmatch(column.name)
    if column.dtype == pl.String:
        likely = bool(counter) or len(column) >= _FEWEST_ROWS_FOR_IDENTIFIER
    else:
        likely = bool(counter) and column.is_sorted()
    if not likely and not _IDENTIFIER_NAME.fullmatch(column.name):
        return False
    return all(part.n_unique() == len(part) for part in (column.head(1000), column))


def _is_row_number(column: pl.Series) -> bool:
    return (
        len(column) >= _FEWEST_ROWS_FOR_IDENTIFIER
        and column.dtype.is_integer()
        and column[0] in (0, 1)
        and not _QUANTITY_NAME.fullmatch(column.name)
        and column.equals(pl.int_range(column[0], column[0] + len(column), eager=True))
    )


def _distinct_names(header: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return a name of its own for each column, and remarks on those that were changed."""
    typed = [unicodedata.normalize("NFC", " ".join(name.split())) for name in header]
    taken, seen = set(typed), {""}
    names, remarks = [], []
    last_numbers: dict[str, int] = {}
    for position, name in enumerate(typed, start=1):
        if name in seen:
            stem, number = (name, last_numbers.get(name, 2)) if name else ("column", position)
            while f"{stem}_{number}" in taken:
                number += 1
            last_numbers[name] = number
            problem = f"repeats the name {name!r}" if name else "has no name"
            name = f"{stem}_{number}"
            remarks.append(f"column {position} {problem}, so it is called {name!r}")
        seen.add(name)
        taken.add(name)
        names.append(name)
    return names, remarks


def _key(name: str) -> str:
    """Return what `Body Mass` and `body_mass` share."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _adopt_names(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """Respell each name as the one known column that it matches, exact matches first."""
    exact = set(names) & set(known)
    free: dict[str, list[str]] = {}
    for name in known:
        if name not in exact:
            free.setdefault(_key(name), []).append(name)
    adopted = []
    for name in names:
        matches = [] if name in exact else free.pop(_key(name), [])
        adopted.append(matches[0] if len(matches) == 1 else name)
    return adopted


def _resolve(name: str, columns: Sequence[str], path: Path) -> str:
    if name.strip() in columns:
        return name.strip()
    matches = [column for column in columns if _key(column) == _key(name)]
    if len(matches) == 1:
        return matches[0]
    by_key = {_key(column): column for column in columns}
    closest = matches or [by_key[key] for key in difflib.get_close_matches(_key(name), by_key, 1)]
    hint = f" Did you mean {' or '.join(map(repr, closest))}?" if closest else ""
    shown = listed(columns, _LISTED_COLUMNS)
    raise ValueError(f"{path} has no column {name!r}.{hint} Its columns are {shown}.")
