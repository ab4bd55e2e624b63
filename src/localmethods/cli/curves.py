"""From the user's file and options to a smooth curve for each group, and its values."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

import localmethods
from localmethods.arrays import AnyArray
from localmethods.cli.groups import (
    MOST_DRAWN,
    Group,
    fit_groups,
    labeled,
    largest,
    load_groups,
    name_legend,
)
from localmethods.cli.loading import values_of
from localmethods.cli.options import ESTIMATORS, Method
from localmethods.cli.quantities import (
    check_columns,
    complete_rows,
    parse_length,
    parse_pair,
    with_hours,
)
from localmethods.cli.reading import TableFile
from localmethods.decisions.calibration import check_level
from localmethods.smoothing.kernel import METHODS

if TYPE_CHECKING:
    from localmethods.cli.smooth import SmoothRequest

_TAKES = {
    Method.local_polynomial: {"bandwidth", "degree"},
    Method.nadaraya_watson: {"bandwidth"},
    Method.loess: {"span", "degree", "robust"},
    Method.spline: {"df"},
}


def evenly(low: Any, high: Any, count: int) -> AnyArray:
    """Return evenly spaced numbers or times."""
    return np.asarray(low + (high - low) * np.linspace(0, 1, count))


@dataclass
class Curves:
    """The fitted curves, with the rows and what was asked about them."""

    request: "SmoothRequest"
    method: Method
    names: tuple[str, str]
    by: str | None
    x: AnyArray
    y: AnyArray
    groups: list[Group]
    limits: tuple[Any, ...]

    def stretch(self, groups: list[Group]) -> tuple[Any, Any]:
        """Return the ends of x: the limits, or else the range of these groups."""
        x = np.concatenate([self.x[group.rows] for group in groups])
        if groups[0].model._table:
            table = groups[0].model._table
            stats, column = table.totals.columns.moments, table.heading.schema.columns[0]
            x = column.between(np.append(stats.low, stats.high)).astype(x.dtype)
        low, high = (
            own if given is None else x.dtype.type(given)
            for own, given in zip((x.min(), x.max()), self.limits, strict=True)
        )
        if not low < high:
            if len(groups) < len(self.groups):  # They lie beyond the one limit that was given.
                return self.stretch(self.groups)
            raise ValueError(f"--limits leaves no stretch of {self.names[0]!r}. Give LOW,HIGH.")
        return low, high

    def draw(self, ax: Any) -> None:
        """Draw the largest groups."""
        from localmethods import plot

        groups = largest(self.groups, MOST_DRAWN)
        limits = self.stretch(groups) if self.request.limits else None
        models = {group.label: group.model for group in groups}
        plot.smooth(models, level=self.request.level, limits=limits, ax=ax)
        name_legend(ax, self.by, len(groups), len(self.groups))

    def values(self) -> pl.DataFrame:
        """Return each group's curve and bands over its own range of x."""
        frames, level = [], self.request.level
        for group in self.groups:
            model, x = group.model, evenly(*self.stretch([group]), self.request.points)
            results = {"fit": model.predict(x)}
            results["lower"], results["upper"] = model.confidence_interval(x, level).T
            lower, upper = model.predict_interval(x, level).T
            results |= {"prediction_lower": lower, "prediction_upper": upper}
            frames.append(labeled(self.by, group, {self.names[0]: x}, results))
        return pl.concat(frames)


def smoothness(model: Any) -> list[tuple[str, str]]:
    """Return the names and values of what says how much a fitted model smooths."""
    shown = [("span", f"{model.span_:.3g}")] if hasattr(model, "span_") else []
    return [*shown, ("degrees of freedom", f"{model.df_:.1f}")] if hasattr(model, "df_") else shown


def fit_curves(request: "SmoothRequest") -> Curves:
    """Read the table, say what was left out of it, and fit each group."""
    check_level(request.level)
    file = load_groups(request, [request.x, request.y])
    x_name, y_name = names = file.column(request.x), file.column(request.y)
    by, weight = (name and file.column(name) for name in (request.by, request.weights))
    if len({x_name, y_name, by}) < 3:
        raise ValueError("--x, --y and --by must be different columns.")
    file = with_hours(file, list(names))
    if file.values[y_name].dtype == pl.Boolean:
        file = file.with_values(values_of(file, y_name).cast(pl.Int8).alias(y_name))
    check_columns(file, list(names), weight)
    if file.values[y_name].dtype.is_temporal():
        raise ValueError(f"--y needs numbers, but {y_name!r} holds dates. Those can be --x.")
    is_kept = complete_rows(file, list(names), by, weight)
    x, y = (values_of(file, name).filter(is_kept).to_numpy() for name in names)
    x = x.astype("M8[us]" if x.dtype.kind == "M" else np.float64)
    weights = values_of(file, weight).filter(is_kept).to_numpy() if weight else None
    method, settings = _settings(request, file, x_name)

    def fit(some: Any) -> Any:
        model = getattr(localmethods, str(ESTIMATORS[method][1]))(**settings)
        if file.folder:
            return model.fit(*file.folder.arguments(file, [x_name], y_name, weight))
        return model.fit(
            pl.Series(x_name, x[some]),
            pl.Series(y_name, y[some]),
            None if weights is None else weights[some],
        )

    limits = parse_pair(request.limits or ",", file, x_name, "--limits")
    groups = fit_groups(file, by, is_kept, fit)
    return Curves(request, method, names, by or None, x, y.astype(np.float64), groups, limits)


def _settings(
    request: "SmoothRequest", file: TableFile, x_name: str
) -> tuple[Method, dict[str, Any]]:
    options = {name: getattr(request, name) for name in sorted(set().union(*_TAKES.values()))}
    given = {
        name: value for name, value in options.items() if value is not None and value is not False
    }
    asked = [Method(request.method)] if request.method else list(_TAKES)
    method = next((each for each in asked if given.keys() <= _TAKES[each]), None)
    if method is None:
        who = f"--method {asked[0]} does not take" if request.method else "No method takes"
        raise ValueError(f"{who} {' with '.join(f'--{name}' for name in given)}. See --help.")
    if "bandwidth" in given:
        text = given["bandwidth"].lower()
        is_method = text in METHODS
        given["bandwidth"] = text if is_method else parse_length(text, file, x_name, "--bandwidth")
    return method, given
