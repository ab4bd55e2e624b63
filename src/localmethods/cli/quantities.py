"""Columns of numbers or dates, and options in their units: `density` and `smooth` read alike."""

import contextlib
import datetime
from typing import Any

import numpy as np
import polars as pl

from localmethods.cli.loading import refuse_infinity, values_of
from localmethods.cli.reading import TableFile
from localmethods.cli.terminal import note
from localmethods.tables.schema import listed
from localmethods.tables.times import SECONDS, seconds_in
from localmethods.text import counted

_ZONE = r":\d\d(\.\d+)? ?[-+]\d\d:?\d\d$"
_CLOCK = r"(?i)^(\d{1,2}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?$"


def with_hours(file: TableFile, names: list[str], advice: str = "") -> TableFile:
    """Turn each of these columns that holds times such as 14:35 into hours."""
    for name in names:
        column = values_of(file, name)
        is_text = column.dtype == pl.String and column.count() and not file.folder
        if is_text and column.str.contains(_CLOCK).all():
            *parts, half = column.str.extract_groups(_CLOCK).struct.unnest()
            hours, minutes, seconds = (part.cast(pl.Float64) for part in parts)
            is_late = half.str.to_lowercase() == "p"
            hours = (hours % 12 + 12 * is_late.cast(pl.Float64)).fill_null(hours)
            file = file.with_values(
                (hours + minutes / 60 + seconds.fill_null(0) / 3600).alias(name)
            )
            note(f"Reading {name!r} as hours, so that 14:30 is 14.5.{advice}")
    return file


def check_columns(file: TableFile, names: list[str], weight: str | None) -> None:
    """Raise unless these columns hold numbers or dates, and any weights are numbers, 0 or more."""
    for name in [*names, *filter(None, [weight])]:
        column = values_of(file, name)
        if not column.count():
            raise ValueError(f"Column {name!r} of {file.path} is empty.")
        if not (column.dtype.is_numeric() or (column.dtype.is_temporal() and name != weight)):
            example = file.text[name][column.is_not_null().arg_true()[0]]
            advice = "" if name == weight else " To compare its groups, name it in --by."
            raise ValueError(
                f"Column {name!r} holds text such as {example!r}, not numbers.{advice}"
            )
        refuse_infinity(file, [name])
        if column.dtype.is_temporal() and file.text[name].alias("").str.contains(_ZONE).any():
            note(f"The times in {name!r} have a zone, and are shown in UTC.")
    if weight and len(negative := (values_of(file, weight) < 0).arg_true()):
        raise ValueError(f"{file.path}, line {file.lines[negative[0]]}: the weight is negative.")


def complete_rows(file: TableFile, names: list[str], *others: str | None) -> pl.Series:
    """Return which rows have all these columns, and say how many have not."""
    used = [*names, *filter(None, others)]
    is_complete = pl.Series(np.all([values_of(file, name).is_not_null() for name in used], axis=0))
    if not is_complete.any():
        raise ValueError(f"No row of {file.path} has a value in each of {listed(used)}.")
    lacking = [name for name in used if values_of(file, name).null_count()]
    if lacking and not file.folder:
        note(
            f"Left out {(~is_complete).sum():,} of {counted(len(is_complete), 'row')}, which lack "
            f"{' or '.join(map(repr, lacking))}."
        )
    return is_complete


def parse_length(text: str, file: TableFile, name: str, option: str) -> Any:
    """Return a duration for dates, and otherwise a number, which for hours may be one too."""
    column, seconds = values_of(file, name), seconds_in(text)
    if column.dtype.is_temporal():
        if seconds is not None:
            return datetime.timedelta(seconds=seconds)
    elif seconds is not None:
        hours = seconds / SECONDS["h"]
        if not file.text.get_column(name).alias("").str.contains(":").any():
            note(f"Taking {name!r} to be in hours, so that {option} {text} is {hours:g}.")
        return hours
    else:
        with contextlib.suppress(ValueError):
            return float(text)
    wanted = "a duration such as 7d, 12h or 30min" if column.dtype.is_temporal() else "a number"
    raise ValueError(f"{option} for column {name!r} takes {wanted}; got {text!r}.")


def _number_or_hours(text: str) -> float:
    hours, colon, minutes = text.partition(":")
    return float(hours) + (int(minutes) / 60 if colon else 0.0)


def parse_pair(text: str, file: TableFile, name: str, option: str) -> tuple[Any, ...]:
    """Return the two ends in ``LOW,HIGH``, with None for one left empty."""
    is_time = values_of(file, name).dtype.is_temporal()
    read = datetime.datetime.fromisoformat if is_time else _number_or_hours
    try:
        low, high = (read(end.strip()) if end.strip() else None for end in text.split(","))
    except ValueError:
        example = "2024-01-01,2025-01-01" if is_time else "0,100"
        raise ValueError(
            f"{option} for column {name!r} takes LOW,HIGH, such as {example}, with nothing "
            f"for an open end; got {text!r}."
        ) from None
    return low, high
