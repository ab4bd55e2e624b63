"""Smooth curves among their rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from localmethods.arrays import FloatArray, thinned
from localmethods.plot import style
from localmethods.plot.windows import beyond, joint_window, shift
from localmethods.tables.columns import Column
from localmethods.tables.schema import Encoded

_POINTS = 400


def smooth(
    model: Any,
    *,
    level: float = 0.95,
    prediction: bool | None = None,
    points: bool = True,
    limits: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a regression on one column, with its bands.

    Parameters
    ----------
    model : fitted smoother or regressor, or a dict of them by label
    level : float, default=0.95
        The coverage of the band for the curve, and of that for new rows.
    prediction : bool, optional
        Whether to draw the band for new rows. By default it is drawn for a single curve.
    points : bool
        Whether to draw the rows.
    limits : pair, optional
        The stretch of x.
    """
    models = dict(model) if isinstance(model, Mapping) else {None: model}
    for each in models.values():
        _check(each)
    heading = next(iter(models.values()))._training.heading
    column, ax = heading.schema.columns[0], style.axes_for(ax)
    curves = [_Curve.of(each, column) for each in models.values()]
    x = np.concatenate([curve.x for curve in curves])
    y = np.concatenate([curve.y for curve in curves])
    if limits is None:
        x_ends = joint_window((curve.x for curve in curves), 0.02)
    else:
        x_ends = np.array([column.cell(end) for end in limits])
    y_ends = joint_window(curve.y[~beyond(curve.x, x_ends)] for curve in curves)
    has_prediction = len(models) == 1 if prediction is None else prediction
    entries: list[tuple[Any, Any]] = []
    for place, (name, curve) in enumerate(zip(models, curves, strict=True)):
        color = style.color(place)
        if points:
            look = {"color": style.GREY if name is None else color, "marker": style.marker(place)}
            curve.draw_rows(ax, len(x), **look)
        own_ends = np.clip([np.nanmin(curve.x), np.nanmax(curve.x)], *x_ends)
        low, high = own_ends if limits is None else x_ends
        cells = np.linspace(low, high, _POINTS)
        reached = np.append(y_ends, curve.draw_fit(ax, cells, color))
        y_ends = np.array([np.nanmin(reached), np.nanmax(reached)])
        bands = curve.draw_bands(ax, cells, color, level, has_prediction)
        entries += bands if name is None else [(style.group_key(place), name)]
    style.fit_axis(ax, "x", column, x_ends)
    ax.set_ylim(*(y_ends + np.ptp(y_ends) * 0.08 * has_prediction * np.array([-1, 1])))
    style.plain_ticks(ax, "y")
    x_name = style.name_of(column, heading.schema.is_named, "x")
    style.label(ax, x_name, style.text(heading.target_names[0]))
    style.legend(ax, entries, place="below")
    n_hidden = (beyond(x, x_ends) | beyond(y, np.array(ax.get_ylim()))).sum()
    coverage = f"{100 * level:g}% bands for the curves" * (None not in models)
    style.remark(ax, coverage, style.left_out(n_hidden, len(x)) * points)
    return ax


class _Curve(NamedTuple):
    """A model and its rows, with x as cells of the column that the axis shows."""

    model: Any
    column: Column
    shift: float
    x: FloatArray
    y: FloatArray

    @classmethod
    def of(cls, model: Any, column: Column) -> Self:
        block = model._training.block()
        moved = shift(model._training.heading.schema.columns[0], column)
        return cls(model, column, moved, block.cells[:, 0] + moved, block.targets[:, 0])

    def draw_rows(self, ax: Axes, n_all: int, **look: Any) -> None:
        """Draw this curve's share of the rows that a picture can hold."""
        some = thinned(np.arange(len(self.x)), max(style.MOST_POINTS * len(self.x) // n_all, 1))
        places = style.in_units(self.column, self.x[some])
        style.dots(ax, places, self.y[some], n_all, alpha=0.45, **look)

    def draw_fit(self, ax: Axes, cells: FloatArray, color: str) -> FloatArray:
        """Draw the curve, and return its heights."""
        fits: FloatArray = self.model.predict(self._queries(cells)).ravel()
        ax.plot(style.in_units(self.column, cells), fits, color=color, lw=1.9, zorder=4)
        return fits

    def draw_bands(
        self, ax: Axes, cells: FloatArray, color: str, level: float, has_prediction: bool
    ) -> list[tuple[Any, str]]:
        """Draw the bands that the model has, and return the entries for a legend."""
        queries, places = self._queries(cells), style.in_units(self.column, cells)
        entries: list[tuple[Any, str]] = []
        if hasattr(self.model, "confidence_interval") and self.model._loss is None:
            lower, upper = self.model.confidence_interval(queries, level).reshape(-1, 2).T
            ax.fill_between(places, lower, upper, color=color, alpha=0.3, lw=0, zorder=3)
            key = Patch(color=color, alpha=0.3, lw=0)
            entries.append((key, f"{100 * level:g}% band for the curve"))
        if has_prediction:
            bounds = self.model.predict_interval(queries, level).reshape(-1, 2)
            lines = ax.plot(places, bounds, color=color, lw=0.8, ls="--", zorder=3)
            if np.isfinite(bounds).any():
                entries.append((lines[0], f"{100 * level:g}% band for new rows"))
        return entries

    def _queries(self, cells: FloatArray) -> Encoded:
        return Encoded(cells[:, None] - self.shift)


def _check(model: Any) -> None:
    if not hasattr(model, "predict_interval"):
        raise TypeError(f"This picture takes a fitted regressor; got a {type(model).__name__}.")
    model._check_fitted()
    heading = model._training.heading
    if len(heading.target_names) > 1 or heading.schema.is_scalable.tolist() != [True]:
        raise ValueError(
            "This picture takes one column of numbers or dates, and one target. For two columns, "
            "use decision_regions."
        )
