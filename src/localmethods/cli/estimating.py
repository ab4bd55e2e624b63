"""From the user's file and options to a density for each group, and its values."""

import contextlib
import datetime
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from localmethods.arrays import AnyArray
from localmethods.bandwidth.selection import METHODS
from localmethods.cli.loading import load, refuse_infinity, split_names, values_of
from localmethods.cli.reading import TableFile
from localmethods.cli.terminal import counted, note
from localmethods.decisions.explanation import free_name
from localmethods.density.kernel import KernelDensity
from localmethods.tables.schema import listed
from localmethods.tables.times import SECONDS, seconds_in

if TYPE_CHECKING:
    from localmethods.cli.density import DensityRequest

_MOST_GROUPS = 500
_ZONE = r":\d\d(\.\d+)? ?[-+]\d\d:?\d\d$"
_CLOCK = r"(?i)^(\d{1,2}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?$"


class Group(NamedTuple):
    """The rows that share a label, which is None if there are no groups."""

    label: Any
    n_rows: int
    model: KernelDensity


@dataclass
class Estimates:
    """The densities, and what was asked about them."""

    rows: pl.DataFrame
    by: str | None
    groups: list[Group]
    limits: dict[str, Any]
    points: int | None

    def window(self, groups: list[Group]) -> list[tuple[Any, Any]]:
        """Return each column's stretch that shows these groups, less any distant outliers."""
        spans = [[_span(each.model, name) for each in groups] for name in self.rows.columns]
        window = []
        for name, own in zip(self.rows.columns, spans, strict=True):
            low, high = min(low for low, _ in own), max(high for _, high in own)
            if name in groups[0].model.period and len(groups) > 1:
                low, high = groups[0].model.marginal(name).ppf([0, 1])
            given = self.limits.get(name, (None, None))
            window.append(
                (low if given[0] is None else given[0], high if given[1] is None else given[1])
            )
        return window

    def values(self) -> pl.DataFrame:
        """Return each group's density on a grid of its own, a row for each point."""
        names, frames = self.rows.columns, []
        for group in self.groups:
            limits = self.limits if len(names) == 1 else self.window([group])
            axes, density = group.model.grid(self.points, limits)
            places = np.meshgrid(*([axes] if len(names) == 1 else axes), indexing="ij")
            columns = [
                pl.Series(name, each.ravel()) for each, name in zip(places, names, strict=True)
            ]
            if self.by is not None:
                columns.insert(
                    0, pl.Series(self.by, [group.label]).gather(np.zeros(density.size, int))
                )
            taken = [column.name for column in columns]
            frames.append(
                pl.DataFrame([*columns, pl.Series(free_name("density", taken), density.ravel())])
            )
        return pl.concat(frames)


def quiet_grid(model: KernelDensity, size: Any, limits: Any = None) -> tuple[Any, AnyArray]:
    """Return a grid that is known to be coarse."""
    with warnings.catch_warnings(action="ignore"):
        return model.grid(size, limits)


def _span(model: KernelDensity, name: str) -> tuple[Any, Any]:
    marginal = model.marginal(name)
    low, high = quiet_grid(marginal, 2)[0]
    if name in model.period or name in model.transform:
        return low, high
    lower, upper = marginal.ppf([0.05, 0.95])
    return max(low, lower - (upper - lower)), min(high, upper + (upper - lower))


def estimate(request: "DensityRequest") -> Estimates:
    """Read the table, say what was left out of it, and fit each group."""
    file = load(request.table, request, categorical=[request.by] if request.by else ())
    names = list(dict.fromkeys(map(file.column, split_names(request.columns))))
    by, weight = (name and file.column(name) for name in (request.by, request.weights))
    if not 1 <= len(names) <= 2:
        raise ValueError(f"--columns takes one column or two; got {len(names)}.")
    if by in names:
        raise ValueError(f"Column {by!r} cannot be in both --columns and --by.")
    if request.adaptive == "balloon":
        raise ValueError(
            "A balloon estimate does not integrate to 1. Use --adaptive abramson or breiman."
        )
    file = _with_hours(file, names)
    _check_columns(file, names, weight)
    is_kept = _complete_rows(file, names, by, weight)
    rows = pl.DataFrame([file.values[name] for name in names]).filter(is_kept)
    weights = values_of(file, weight).filter(is_kept).to_numpy() if weight else None
    settings = _settings(request, file, names)

    def fit(some: Any) -> KernelDensity:
        sample_weight = None if weights is None else weights[some]
        return KernelDensity(**settings).fit(rows[some], sample_weight=sample_weight)

    if by:
        groups = _fit_groups(by, values_of(file, by).filter(is_kept), fit)
    else:
        groups = [Group(None, rows.height, fit(slice(None)))]
    limits = _by_column(request.limits, "--limits", file, names, _pair)
    return Estimates(rows, by or None, groups, limits, request.points)


def _with_hours(file: TableFile, names: list[str]) -> TableFile:
    """Turn each of these columns that holds times such as 14:35 into hours."""
    for name in names:
        column = values_of(file, name)
        if column.dtype == pl.String and column.count() and column.str.contains(_CLOCK).all():
            *parts, half = column.str.extract_groups(_CLOCK).struct.unnest()
            hours, minutes, seconds = (part.cast(pl.Float64) for part in parts)
            is_late = half.str.to_lowercase() == "p"
            hours = (hours % 12 + 12 * is_late.cast(pl.Float64)).fill_null(hours)
            file = file.with_values(
                (hours + minutes / 60 + seconds.fill_null(0) / 3600).alias(name)
            )
            note(
                f"Reading {name!r} as hours, so that 14:30 is 14.5. If it wraps, pass --period 24."
            )
    return file


def _check_columns(file: TableFile, names: list[str], weight: str | None) -> None:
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


def _complete_rows(file: TableFile, names: list[str], *others: str | None) -> pl.Series:
    used = [*names, *filter(None, others)]
    is_complete = pl.Series(np.all([values_of(file, name).is_not_null() for name in used], axis=0))
    if not is_complete.any():
        raise ValueError(f"No row of {file.path} has a value in each of {listed(used)}.")
    if lacking := [name for name in used if values_of(file, name).null_count()]:
        note(
            f"Left out {(~is_complete).sum():,} of {counted(len(is_complete), 'row')}, which lack "
            f"{' or '.join(map(repr, lacking))}."
        )
    return is_complete


def _fit_groups(by: str, labels: pl.Series, fit: Callable[[Any], KernelDensity]) -> list[Group]:
    if (count := labels.n_unique()) > _MOST_GROUPS:
        raise ValueError(f"Column {by!r} has {count:,} groups; --by takes at most {_MOST_GROUPS}.")
    members = pl.DataFrame({"label": labels}).with_row_index().group_by("label").agg("index")
    groups, faults = [], {}
    in_order = members.sort(
        pl.col("label").cast(pl.Float64, strict=False), "label", nulls_last=True
    )
    for label, rows in zip(in_order["label"], in_order["index"], strict=True):
        try:
            groups.append(Group(label, len(rows), fit(rows.to_numpy())))
        except ValueError as error:
            # Any other fault is in the options, and must not cost a group its place.
            if not re.search("cannot be chosen|none is left", str(error)):
                raise
            faults[label] = error
    if not groups:
        raise ValueError(f"No group of {by!r} has a density. {next(iter(faults.values()))}")
    if faults:
        note(
            f"Left out {listed(faults)}: too few different values to choose a bandwidth. "
            "Give one with --bandwidth."
        )
    return groups


def _settings(request: "DensityRequest", file: TableFile, names: list[str]) -> dict[str, Any]:
    bandwidth: Any = request.bandwidth.strip().lower()
    if bandwidth not in METHODS:
        if not re.search(r"\d", bandwidth):
            raise ValueError(
                f"--bandwidth takes numbers, or {listed(METHODS, 10)}; got {bandwidth!r}."
            )
        texts = bandwidth.split(",")
        if len(texts) not in (1, len(names)):
            raise ValueError("--bandwidth takes a number for each column, with '.' for decimals.")
        pairs = zip(texts * 2, names, strict=False)
        bandwidth = [_length(text, file.values[name], "--bandwidth") for text, name in pairs]
    return {
        "bandwidth": bandwidth,
        "kernel": request.kernel.lower(),
        "adaptive": request.adaptive and request.adaptive.lower(),
        "bounds": _by_column(request.bounds, "--bounds", file, names, _pair),
        "period": _by_column(request.period, "--period", file, names, _length),
        "transform": _by_column(
            request.transform, "--transform", file, names, lambda text, *_: text.lower()
        ),
    }


def _by_column(
    given: list[str] | None,
    option: str,
    file: TableFile,
    names: list[str],
    parse: Callable[[str, pl.Series, str], Any],
) -> dict[str, Any]:
    """Read each ``[COL=]VALUE``. Without a name it is for every column."""
    settings = {}
    for each in given or ():
        name, _, text = each.rpartition("=")
        for column in [file.column(name)] if name else names:
            if column not in names:
                raise ValueError(f"{option} names {column!r}, which is not in --columns.")
            settings[column] = parse(text.strip(), file.values[column], option)
    return settings


def _length(text: str, column: pl.Series, option: str) -> Any:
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


def _pair(text: str, column: pl.Series, option: str) -> tuple[Any, ...]:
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
