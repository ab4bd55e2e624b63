"""Densities of two columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from localmethods.arrays import FloatArray, thinned
from localmethods.density.kernel import KernelDensity
from localmethods.plot import style
from localmethods.plot.lines import Line, fitted, hidden_remark
from localmethods.tables.schema import Encoded

_MAP_POINTS = 220


def contours(
    data: Any,
    by: Any = None,
    *,
    mass: Sequence[float] | None = None,
    points: bool = True,
    limits: Any = None,
    ax: Axes | None = None,
    **settings: Any,
) -> Axes:
    """Draw the density of two columns, as the smallest regions that hold given shares of its mass.

    Parameters
    ----------
    data : table of two columns, a fitted KernelDensity, or a dict of them by label
    by : array-like, optional
        Each row's group.
    mass : sequence of float, optional
        By default 25, 50, 75 and 95%, or for several groups 50 and 90%.
    points : bool
        Whether to draw the rows.
    limits : pair of pairs, optional
    """
    models = fitted(data, by, settings, 2)
    if not all(isinstance(model, KernelDensity) for model in models.values()):
        raise TypeError("Contours by mass take a KernelDensity.")
    if mass is None:
        mass = (0.25, 0.5, 0.75, 0.95) if len(models) == 1 else (0.5, 0.9)
    shares = np.unique(mass)[::-1]
    if not ((shares > 0) & (shares < 1)).all():
        raise ValueError(f"mass must be between 0 and 1, such as 0.9; got {shares.tolist()}.")
    ax, entries = style.axes_for(ax), []
    lines = [Line(list(models.values()), at, limits and limits[at]) for at in range(2)]
    sides = [line.points(_MAP_POINTS) for line in lines]
    x, y = (style.in_units(line.column, side) for line, side in zip(lines, sides, strict=True))
    # The regions lie one upon another, so each is faint.
    alpha = 0.5 / len(shares) ** 0.9 / len(models) ** 0.5
    for place, (name, model) in enumerate(models.items()):
        color = style.color(place)
        heights, levels = _map(model, lines, sides, shares)
        for level in levels:
            if heights.min() < level < heights.max():
                ax.contourf(x, y, heights, [level, np.inf], colors=[color], alpha=alpha)
                ax.contour(x, y, heights, [level], colors=[color], linewidths=0.9)
        if points:
            some = thinned(np.arange(len(model._mixture.points)), style.MOST_POINTS // len(models))
            across, up = (line.drawn(line.rows(model)[some]) for line in lines)
            look = {"color": "#333333" if name is None else color, "marker": style.marker(place)}
            style.dots(ax, across, up, 6 * len(some), linewidths=0, **look)
        if name is None:
            for layers, share in enumerate(shares, start=1):
                key = Line2D([], [], color=color, lw=7, alpha=1 - (1 - alpha) ** layers)
                entries.append((key, f"{share:.0%}"))
        else:
            entries.append((style.group_key(place), name))
    style.label(ax, lines[0].finish(ax, "x"), lines[1].finish(ax, "y"))
    style.legend(ax, entries, "mass within" if None in models else getattr(by, "name", None))
    held = f"contours hold {' and '.join(f'{share:.0%}' for share in shares[::-1])}"
    style.remark(ax, held * (None not in models), hidden_remark(*lines))
    return ax


def _map(
    model: KernelDensity, lines: list[Line], sides: list[FloatArray], shares: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the density on the scales drawn, with y along axis 0, and the levels of the shares."""
    is_log = np.array([line.is_log for line in lines])

    def heights(cells: FloatArray) -> FloatArray:
        return np.asarray(model.pdf(Encoded(cells)) * cells[:, is_log].prod(axis=1))

    shifts = [line.shift(model) for line in lines]
    grid = np.stack(np.meshgrid(*sides), axis=2).reshape(-1, 2) - shifts
    draws = model._support.backward(model._proper("contours").even_draws(14))
    return heights(grid).reshape(len(sides[1]), -1), np.quantile(heights(draws), 1 - shares)
