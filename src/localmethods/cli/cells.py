"""Decide what each column of text holds: numbers, dates, booleans or categories.

A column of numbers or dates is read under both conventions (decimal point and comma; day first and
month first). Where only one fits, that is evidence for the file's other columns, where both do.
"""

import shlex
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import polars as pl

from localmethods.cli import dates, numerals
from localmethods.cli.categories import learn_categories, match_categories

Kind = Literal["numbers", "dates", "true or false", "text"]

_NEARLY_ALL = 0.8
_SAMPLE = 200
_OPTIONS = {
    ".": "--decimal .",
    ",": "--decimal ,",
    "dmy": "--dates dmy",
    "mdy": "--dates mdy",
}
_BOOLEANS = {"true": True, "false": False}
# On their own these are categories, so that a prediction comes out as yes or no.
_LOOSE_BOOLEANS = (
    _BOOLEANS
    | dict.fromkeys(["t", "yes", "y", "1"], True)
    | dict.fromkeys(["f", "no", "n", "0"], False)
)


@dataclass(frozen=True)
class Source:
    """Where the cells come from."""

    name: str
    lines: pl.Series
    separator: str = ","
    saved_as_numbers: Collection[str] = ()


class Habits(NamedTuple):
    """What a second file needs in order to be read as the first was."""

    columns: Mapping[str, pl.Series]
    """Values of each column's type, with all its categories."""
    units: Mapping[str, str]
    conventions: frozenset[str]
    separator: str


@dataclass(frozen=True)
class _Column:
    """A column's values under each convention that fits all its cells."""

    cells: pl.Series
    kind: Kind
    readings: dict[str, pl.Series]
    unit: str = ""
    remarks: list[str] = field(default_factory=list)


def type_columns(
    text: pl.DataFrame,
    source: Source,
    *,
    chosen: Collection[str] = (),
    categorical: Collection[str] = (),
    unused: Collection[str] = (),
    like: Habits | None = None,
) -> tuple[Habits, list[str]]:
    """Type every column, with remarks. `chosen` has the user's conventions, such as 'dmy'.

    An `unused` column that cannot be typed stays text.
    """
    columns = {}
    for named in text:
        # Polars takes a name such as ^a$ for a pattern, even in the methods of a series.
        name, cells = named.name, named.alias("")
        columns[name] = _Column(cells, "text", {"": cells})
        with _forgiving(name in unused):
            if like is None:
                columns[name] = _infer(name, cells, source, categorical=name in categorical)
            else:
                columns[name] = _follow(name, cells, source, like)
    typed = [each for name, each in columns.items() if name not in source.saved_as_numbers]
    shown = {key for each in typed if len(each.readings) == 1 for key in each.readings}

    values, notes = {}, []
    for name, column in columns.items():
        known = like.columns.get(name) if like else None
        usual = (
            _inherited(column, known, like) if like and like.separator == source.separator else ()
        )
        certain = ["."] * (name in source.saved_as_numbers)
        values[name] = column.cells.alias(name)
        with _forgiving(name in unused):
            reading, remarks = _settle(name, column, source, [certain, chosen, shown, usual])
            values[name] = _narrow(reading, column.kind, known).alias(name)
            remarks = [] if name in unused else column.remarks + remarks
            notes += [f"{source.name}: column {name!r} {each}." for each in remarks]
    units = {name: column.unit for name, column in columns.items() if column.unit}
    for rivals in {".", ","}, {"dmy", "mdy"}:
        if picked := rivals & set(chosen):
            shown = shown - rivals | picked
    return Habits(values, units, frozenset(shown), source.separator), notes


def _forgiving(is_unused: bool) -> AbstractContextManager[None]:
    return suppress(ValueError) if is_unused else nullcontext()


def _infer(name: str, cells: pl.Series, source: Source, *, categorical: bool) -> _Column:
    if not categorical:
        if readings := numerals.plain_numbers(cells):
            if all(values.null_count() < len(cells) for values in readings.values()):
                return _Column(cells, "numbers", readings)
        elif readings := dates.plain_dates(cells):
            return _Column(cells, "dates", readings)

    counts = _count(cells)
    if not categorical and (column := _recognize(name, cells, counts, source)):
        return column
    categories, remarks = learn_categories(counts, keep_case=categorical)
    if categories.null_count() == len(categories):
        remarks.append("has no values")
    return _Column(cells, "text", {"": _spread(cells, counts, categories)}, remarks=remarks)


def _recognize(name: str, cells: pl.Series, counts: pl.DataFrame, source: Source) -> _Column | None:
    """Return the column as booleans, numbers or dates, or None if it is text."""
    # The commonest cells rule out most text cheaply; ties go by hash, never by row order.
    common = counts
    if counts.height > _SAMPLE:
        common = counts.top_k(_SAMPLE, by=["count", pl.col("cell").hash()])
    sample = _trim(common["cell"]).drop_nulls()
    if not sample.str.contains(r"\d").any():
        if len(sample) and sample.str.to_lowercase().is_in(list(_BOOLEANS)).all():
            return _Column(cells, "true or false", _parse(cells, counts, "true or false"))
        return None

    unit = numerals.shared_unit(sample)
    kinds: tuple[Kind, ...] = ("numbers", "dates")
    for kind in kinds:
        if all(each.is_null().all() for each in _read(sample, kind, unit).values()):
            continue
        readings = _parse(cells, counts, kind, unit)
        if fitting := _fitting(cells, readings):
            if kind == "numbers" and unit:
                return _Column(cells, kind, fitting, unit, [f"is read without its {unit!r}"])
            return _Column(cells, kind, fitting)
        n_filled = len(cells) - int(numerals.is_gap(cells).sum())
        n_read = pl.select(pl.coalesce(*readings.values()).count()).item()
        if n_read >= min(_NEARLY_ALL * n_filled, max(n_filled - 1, 2)):
            row = _first_misfit(cells, readings)
            raise ValueError(
                f"{source.name}: column {name!r} is {kind} except for {cells[row]!r} "
                f"(line {source.lines[row]}). Correct that value, or pass "
                f"--categorical {shlex.quote(name)}."
            )
    return None


def _follow(name: str, cells: pl.Series, source: Source, like: Habits) -> _Column:
    """Read a column as the training table's column of that name was read."""
    known = like.columns.get(name)
    if known is None:
        return _Column(cells, "text", {"": cells})
    if known.dtype == pl.String:
        counts = _count(cells)
        categories = match_categories(counts, known.alias("").unique())
        return _Column(cells, "text", {"": _spread(cells, counts, categories)})

    if like.units.get(name) == "%" and name in source.saved_as_numbers:
        raise ValueError(
            f"{source.name}: column {name!r} has plain numbers where the training table has text "
            "such as 10%, which a spreadsheet stores as 0.1. Save both files in the same format."
        )
    kind: Kind
    if known.dtype.is_numeric() or known.dtype == pl.Duration:
        kind, readings = "numbers", numerals.plain_numbers(cells)
    elif known.dtype.is_temporal():
        kind, readings = "dates", dates.plain_dates(cells)
    else:
        kind, readings = "true or false", {}
    if readings:
        return _Column(cells, kind, readings)
    readings = _parse(cells, _count(cells), kind, like.units.get(name, ""))
    if fitting := _fitting(cells, readings):
        return _Column(cells, kind, fitting)
    row = _first_misfit(cells, readings)
    raise ValueError(
        f"{source.name}, line {source.lines[row]}: {cells[row]!r} does not fit column "
        f"{name!r}, which is {kind} in the training table. Correct it or leave it empty."
    )


def _count(cells: pl.Series) -> pl.DataFrame:
    """Return each distinct `cell` with its `count`: careful reading is done once for each."""
    return cells.alias("cell").drop_nulls().value_counts()


def _spread(cells: pl.Series, counts: pl.DataFrame, values: pl.Series) -> pl.Series:
    """Return, for every row, the value of its distinct cell."""
    if values.dtype == pl.String and values.equals(counts["cell"]):
        return cells
    return cells.replace_strict(counts["cell"], values, default=None, return_dtype=values.dtype)


def _trim(cells: pl.Series) -> pl.Series:
    """Return cells with ordinary digits and spaces, and null for gaps."""
    trimmed = cells.str.normalize("NFKC").str.strip_chars()
    return trimmed.set(numerals.is_gap(cells), None)


def _read(trimmed: pl.Series, kind: Kind, unit: str) -> dict[str, pl.Series]:
    if kind == "numbers":
        return numerals.parse_numbers(trimmed, unit)
    if kind == "dates":
        return dates.parse_dates(trimmed)
    words = trimmed.str.to_lowercase()
    return {"": words.replace_strict(_LOOSE_BOOLEANS, default=None, return_dtype=pl.Boolean)}


def _parse(
    cells: pl.Series, counts: pl.DataFrame, kind: Kind, unit: str = ""
) -> dict[str, pl.Series]:
    readings = _read(_trim(counts["cell"]), kind, unit)
    return {key: _spread(cells, counts, values) for key, values in readings.items()}


def _fitting(cells: pl.Series, readings: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
    return {key: values for key, values in readings.items() if numerals.is_complete(cells, values)}


def _first_misfit(cells: pl.Series, readings: Mapping[str, pl.Series]) -> int:
    best = min(readings.values(), key=pl.Series.null_count)
    return int((best.is_null() & ~numerals.is_gap(cells)).arg_true()[0])


def _inherited(column: _Column, known: pl.Series | None, like: Habits) -> set[str]:
    """Return the training file's conventions, unless they make 3.750 a fraction among integers."""
    keys = column.readings.keys() & like.conventions
    if known is not None and known.dtype.is_integer():
        return {key for key in keys if numerals.narrowest(column.readings[key]).dtype.is_integer()}
    return keys


def _settle(
    name: str, column: _Column, source: Source, evidence: list[Collection[str]]
) -> tuple[pl.Series, list[str]]:
    """Choose a reading by the first evidence that names just one, and remark on a guess."""
    first, *others = column.readings.values()
    if not others or first is others[0] or first.equals(others[0]):
        return first, []
    for conventions in evidence:
        if len(keys := column.readings.keys() & set(conventions)) == 1:
            return column.readings[keys.pop()], []

    row = (first != others[0]).arg_true()[0]
    cell = f"{column.cells[row].strip()!r} (line {source.lines[row]})"
    meaning = {
        key: _narrow(each[row : row + 1], column.kind)[0] for key, each in column.readings.items()
    }
    # Where commas separate cells, the decimal mark is nearly always a point.
    if column.kind == "numbers" and source.separator == ",":
        return column.readings["."], [
            f"has {cell}, read as {meaning['.']}; pass --decimal , if it means {meaning[',']}"
        ]
    choices = " or ".join(f"{_OPTIONS[key]} for {value}" for key, value in meaning.items())
    raise ValueError(
        f"{source.name}: column {name!r} has {cell}, which can be read in two ways. Pass {choices}."
    )


def _narrow(values: pl.Series, kind: Kind, known: pl.Series | None = None) -> pl.Series:
    """Return the training column's type or a simpler one, wherever that loses nothing."""
    if known is not None and known.dtype == pl.Duration:
        return (values * 1e6).round().cast(pl.Int64).cast(known.dtype)
    if known is not None and known.dtype in (pl.Float64, pl.Datetime):
        return values.cast(known.dtype)
    if kind == "numbers":
        return numerals.narrowest(values)
    return dates.narrowest(values) if kind == "dates" else values
