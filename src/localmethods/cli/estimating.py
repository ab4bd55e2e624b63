"""From the user's file and options to a density for each group, and its values."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from localmethods.arrays import AnyArray
from localmethods.bandwidth.selection import METHODS
from localmethods.cli.groups import (
    MOST_DRAWN,
    Group,
    fit_groups,
    labeled,
    largest,
    load_groups,
    name_legend,
)
from localmethods.cli.loading import split_names, values_of
from localmethods.cli.quantities import (
    check_columns,
    complete_rows,
    parse_length,
    parse_pair,
    with_hours,
)
from localmethods.cli.reading import TableFile
from localmethods.density.kernel import KernelDensity
from localmethods.tables.schema import listed

if TYPE_CHECKING:
    from localmethods.cli.density import DensityRequest


@dataclass
class Estimates:
    """The densities, and what was asked about them."""

    rows: pl.DataFrame
    by: str | None
    groups: list[Group]
    limits: dict[str, Any]
    points: int | None

    @cached_property
    def _spans(self) -> dict[tuple[Any, str], tuple[Any, Any]]:
        """Each group's own stretch of each column, which takes a pass over its rows."""
        names = self.rows.columns
        return {(each.label, n): _span(each.model, n) for each in self.groups for n in names}

    def window(self, groups: list[Group]) -> list[tuple[Any, Any]]:
        """Return each column's stretch that shows these groups, less any distant outliers."""
        window = []
        for name in self.rows.columns:
            lows, highs = zip(*(self._spans[each.label, name] for each in groups), strict=True)
            low, high = min(lows), max(highs)
            if name in groups[0].model.period and len(groups) > 1:
                low, high = groups[0].model.marginal(name).ppf([0, 1])
            start, stop = self.limits.get(name, (None, None))
            window.append((low if start is None else start, high if stop is None else stop))
        return window

    def draw(self, ax: Any) -> None:
        """Draw the largest groups, over the limits if there are any."""
        from localmethods import plot

        groups, names = largest(self.groups, MOST_DRAWN), self.rows.columns
        models, window = {each.label: each.model for each in groups}, self.window(groups)
        limits = [
            ends if name in self.limits else None for name, ends in zip(names, window, strict=True)
        ]
        if len(names) == 1:
            plot.density(models, histogram=self.by is None, limits=limits[0], ax=ax)
        else:
            plot.contours(models, limits=limits, ax=ax)
        name_legend(ax, self.by, len(groups), len(self.groups))

    def values(self) -> pl.DataFrame:
        """Return each group's density on a grid of its own, a row for each point."""
        names, frames = self.rows.columns, []
        for group in self.groups:
            limits = self.limits if len(names) == 1 else self.window([group])
            axes, density = group.model.grid(self.points, limits)
            mesh = np.meshgrid(*([axes] if len(names) == 1 else axes), indexing="ij")
            places = {name: each.ravel() for name, each in zip(names, mesh, strict=True)}
            frames.append(labeled(self.by, group, places, {"density": density.ravel()}))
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
    asked = split_names(request.columns)
    file = load_groups(request, asked)
    names = list(dict.fromkeys(map(file.column, asked)))
    by, weight = (name and file.column(name) for name in (request.by, request.weights))
    if not 1 <= len(names) <= 2:
        raise ValueError(f"--columns takes one column or two; got {len(names)}.")
    if by in names:
        raise ValueError(f"Column {by!r} cannot be in both --columns and --by.")
    if request.adaptive == "balloon":
        raise ValueError(
            "A balloon estimate does not integrate to 1. Use --adaptive abramson or breiman."
        )
    file = with_hours(file, names, " If it wraps, pass --period 24.")
    check_columns(file, names, weight)
    is_kept = complete_rows(file, names, by, weight)
    rows = pl.DataFrame([file.values[name] for name in names]).filter(is_kept)
    weights = values_of(file, weight).filter(is_kept).to_numpy() if weight else None
    settings = _settings(request, file, names)

    def fit(some: Any) -> KernelDensity:
        if file.folder:
            return KernelDensity(**settings).fit(*file.folder.arguments(file, names, None, weight))
        sample_weight = None if weights is None else weights[some]
        return KernelDensity(**settings).fit(rows[some], sample_weight=sample_weight)

    groups = fit_groups(file, by, is_kept, fit)
    limits = _by_column(request.limits, "--limits", file, names, parse_pair)
    return Estimates(rows, by or None, groups, limits, request.points)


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
        bandwidth = [parse_length(text, file, name, "--bandwidth") for text, name in pairs]
    return {
        "bandwidth": bandwidth,
        "kernel": request.kernel.lower(),
        "adaptive": request.adaptive and request.adaptive.lower(),
        "bounds": _by_column(request.bounds, "--bounds", file, names, parse_pair),
        "period": _by_column(request.period, "--period", file, names, parse_length),
        "transform": _by_column(
            request.transform, "--transform", file, names, lambda text, *_: text.lower()
        ),
    }


def _by_column(
    given: list[str] | None,
    option: str,
    file: TableFile,
    names: list[str],
    parse: Callable[[str, TableFile, str, str], Any],
) -> dict[str, Any]:
    """Read each ``[COL=]VALUE``. Without a name it is for every column."""
    settings = {}
    for each in given or ():
        name, _, text = each.rpartition("=")
        for column in [file.column(name)] if name else names:
            if column not in names:
                raise ValueError(f"{option} names {column!r}, which is not in --columns.")
            settings[column] = parse(text.strip(), file, column, option)
    return settings
