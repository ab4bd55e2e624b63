"""Columns of quantities, split into groups: what `density` and `smooth` read alike."""

import contextlib
import datetime
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from localmethods.cli.loading import refuse_infinity, values_of
from localmethods.cli.reading import TableFile
from localmethods.cli.terminal import note
from localmethods.tables.schema import listed
from localmethods.tables.times import SECONDS, seconds_in
from localmethods.text import counted

MOST_DRAWN = 10

_MOST_GROUPS = 500
_ZONE = r":\d\d(\.\d+)? ?[-+]\d\d:?\d\d$"
_CLOCK = r"(?i)^(\d{1,2}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?$"
_TOO_FEW = "cannot be chosen|none is left|distinct x|fewer than the|found none"


class Group(NamedTuple):
    """The rows that share a label, which is None if there are no groups, and their model."""

    label: Any
    rows: Any
    model: Any
    n_rows: int


def largest(groups: list[Group], count: int) -> list[Group]:
    """Return the groups that have the most rows, in their own order."""
    places = sorted(range(len(groups)), key=lambda at: -groups[at].n_rows)[:count]
    return [groups[at] for at in sorted(places)]


def name_legend(ax: Any, by: str | None, n_drawn: int, n_groups: int) -> None:
    """Put the groups' column above their labels, and say if some were not drawn."""
    from localmethods.plot.style import text

    if by is not None:
        ax.get_legend().set_title(
            text(by) + f" (largest {n_drawn} of {n_groups})" * (n_drawn < n_groups)
        )


def labeled(by: str | None, group: Group, columns: list[pl.Series]) -> list[pl.Series]:
    """Put a group's label before its columns of results."""
    if by is None:
        return columns
    return [pl.Series(by, [group.label]).gather(np.zeros(len(columns[0]), int)), *columns]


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


def fit_groups(
    file: TableFile, by: str | None, is_kept: pl.Series, fit: Callable[[Any], Any]
) -> list[Group]:
    """Call ``fit`` on each group's positions among the kept rows, and name any too small."""
    if not by:
        kept = np.arange(int(is_kept.sum()))
        return [Group(None, kept, fit(slice(None)), file.n_rows if file.folder else len(kept))]
    if file.folder:
        raise ValueError("--by takes a file, not a folder. Put each group in a folder of its own.")
    labels = values_of(file, by).filter(is_kept)
    if (count := labels.n_unique()) > _MOST_GROUPS:
        raise ValueError(f"Column {by!r} has {count:,} groups; --by takes at most {_MOST_GROUPS}.")
    members = pl.DataFrame({"label": labels}).with_row_index().group_by("label").agg("index")
    as_numbers = pl.col("label").cast(pl.Float64, strict=False)
    in_order = members.sort(as_numbers, "label", nulls_last=True)
    groups, faults = [], {}
    for label, rows in zip(in_order["label"], in_order["index"], strict=True):
        try:
            groups.append(Group(label, rows.to_numpy(), fit(rows.to_numpy()), len(rows)))
        except ValueError as error:
            # Any other fault is in the options, and must not cost a group its place.
            if not re.search(_TOO_FEW, str(error)):
                raise
            faults[label] = error
    if not groups:
        raise ValueError(f"No group of {by!r} can be fitted. {next(iter(faults.values()))}")
    if faults:
        note(f"Left out {listed(faults)}, with too few values. {next(iter(faults.values()))}")
    return groups


def parse_length(text: str, column: pl.Series, option: str) -> Any:
    """Return a duration for dates, and otherwise a number, which for hours may be one too."""
    seconds = seconds_in(text)
    if column.dtype.is_temporal():
        if seconds is not None:
            return datetime.timedelta(seconds=seconds)
    elif seconds is not None:
        return seconds / SECONDS["h"]
    else:
        with contextlib.suppress(ValueError):
            return float(text)
    wanted = "a duration such as 7d, 12h or 30min" if column.dtype.is_temporal() else "a number"
    raise ValueError(f"{option} for column {column.name!r} takes {wanted}; got {text!r}.")


def _number_or_hours(text: str) -> float:
    hours, colon, minutes = text.partition(":")
    return float(hours) + (int(minutes) / 60 if colon else 0.0)


def parse_pair(text: str, column: pl.Series, option: str) -> tuple[Any, ...]:
    """Return the two ends in ``LOW,HIGH``, with None for one left empty."""
    is_time = column.dtype.is_temporal()
    read = datetime.datetime.fromisoformat if is_time else _number_or_hours
    try:
        low, high = (read(end.strip()) if end.strip() else None for end in text.split(","))
    except ValueError:
        example = "2024-01-01,2025-01-01" if is_time else "0,100"
        raise ValueError(
            f"{option} for column {column.name!r} takes LOW,HIGH, such as {example}, with nothing "
            f"for an open end; got {text!r}."
        ) from None
    return low, high
