"""Two columns of a predictor's training rows, on a pair of axes."""

from collections.abc import Collection
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from scipy.spatial import KDTree

from localmethods.arrays import AnyArray, FloatArray, thinned
from localmethods.plot import style
from localmethods.plot.windows import beyond, joint_window, window
from localmethods.tables.columns import Category
from localmethods.tables.items import ItemSchema
from localmethods.tables.schema import Schema

MOST_STARS = 60


def plane_columns(model: Any) -> list[int]:
    """Return the columns that can be axes, those that tell most about the target first."""
    training = model._training
    schema, table = training.heading.schema, training.rows.table
    is_label = [isinstance(column, Category) for column in schema.columns]
    usable = np.flatnonzero(schema.is_scalable & (table.moments.sd > 0) & ~np.array(is_label))
    if isinstance(schema, ItemSchema) or len(usable) <= 2:
        return list(usable)
    weights = getattr(model, "feature_weights_", np.ones(1))
    if np.ptp(weights):
        return list(usable[np.argsort(-weights[usable], kind="stable")])
    some = thinned(np.arange(len(training.rows)), 2000)
    cells, targets = training.rows.cells_of(some), training.targets[some, 0]
    if training.heading.classes:
        targets = targets[:, None] == np.unique(targets)[:50]
    # Sorted by a column that matters, the targets change little from one row to the next.
    steps = [
        np.abs(np.diff(1.0 * targets[np.argsort(cells[:, at])], axis=0)).sum() for at in usable
    ]
    return list(usable[np.argsort(steps, kind="stable")])


def _unlike(cells: FloatArray, usable: list[int]) -> list[int]:
    """Return the first column, and the next that is not nearly a copy of it."""
    if len(usable) <= 2:
        return usable
    sample = thinned(cells, 2000)[:, usable].astype(np.float64)
    spreads = np.nanstd(sample, axis=0) + 1e-300
    scores = np.nan_to_num((sample - np.nanmean(sample, axis=0)) / spreads)
    correlations = scores[:, 0] @ scores[:, 1:] / len(scores)
    return [usable[0], usable[1 + np.argmax(np.abs(correlations) < 0.95)]]


def ring() -> Line2D:
    """Return what stands for the outlined rows in a legend."""
    return Line2D([], [], marker="o", ls="", mfc="none", mec="black")


class Plane:
    """The two columns asked for, or the most telling: if it can be, not of those ``avoided``."""

    def __init__(
        self, model: Any, columns: Any, ax: Axes | None, avoided: Collection[int] = ()
    ) -> None:
        if not hasattr(model, "predict") or not hasattr(model, "_check_fitted"):
            raise TypeError(f"This picture takes a fitted predictor; got a {type(model).__name__}.")
        model._check_fitted()
        self.heading, self.block = model._training.heading, model._training.block()
        self.schema: Schema = self.heading.schema
        usable = plane_columns(model)
        if columns is None:
            wanted = [at for at in usable if at not in avoided]
            self.at = _unlike(self.block.cells, wanted if len(wanted) >= 2 else usable)
        else:
            self.at = self.schema.positions(columns, "columns")
        if len(self.at) != 2 or len(set(self.at) & set(usable)) != 2:
            raise ValueError("This picture needs two columns of numbers or dates that vary.")
        if self.block.targets.shape[1] > 1:
            raise ValueError("This picture is for a model of one target.")
        self.columns = [self.schema.columns[at] for at in self.at]
        self.points = self.block.cells[:, self.at].astype(np.float64)
        self.targets = self.block.targets[:, 0]
        codes = np.unique(self.targets)[: 50 if self.heading.classes else 0]
        groups = [self.points[self.targets == code] for code in codes] or [self.points]
        self.ends = np.array([joint_window(each[:, at] for each in groups) for at in (0, 1)])
        self.norm = Normalize(*window(1.0 * self.targets, 0.0))
        self.ax = style.axes_for(ax)

    def place(self, points: FloatArray) -> list[AnyArray]:
        """Return the x and y of some points."""
        return [style.in_units(*each) for each in zip(self.columns, points.T, strict=True)]

    def include(self, points: FloatArray) -> None:
        """Widen the axes to take in these points."""
        low, high = np.fmin.reduce(points), np.fmax.reduce(points)
        starts, stops = self.ends.T
        pad = 0.05 * (np.fmax(stops, high) - np.fmin(starts, low))
        self.ends = np.column_stack([np.fmin(starts, low - pad), np.fmax(stops, high + pad)])

    def grid(self, size: int) -> tuple[list[AnyArray], FloatArray]:
        """Return the axes of a grid, and its points, row after row."""
        sides = np.linspace(self.ends[:, 0], self.ends[:, 1], size)
        return self.place(sides), np.stack(np.meshgrid(*sides.T), axis=2).reshape(-1, 2)

    def nearness(self, points: FloatArray) -> FloatArray:
        """Return 1 for a point among the rows, falling to 0.2 away from them."""
        known = thinned(self.points[~np.isnan(self.points).any(axis=1)], 20_000)
        spans = np.ptp(self.ends, axis=1)
        gaps = KDTree(known / spans).query(points / spans)[0]
        return np.asarray(0.2 + 0.8 * np.exp(-((gaps / 0.17) ** 4)))

    def scatter(self, points: FloatArray, targets: AnyArray, **look: Any) -> list[tuple[Any, Any]]:
        """Draw rows in the colours of their targets, and return the entries for a legend."""
        n_rows, some = len(points), thinned(np.arange(len(points)), style.MOST_POINTS)
        points, targets = points[some], targets[some]
        if not self.heading.classes:
            x, y = self.place(points)
            style.dots(self.ax, x, y, n_rows, c=targets, norm=self.norm, **look)
            return []
        # Rare classes go on top.
        codes, counts = np.unique(targets, return_counts=True)
        for code in codes[np.argsort(-counts, kind="stable")]:
            x, y = self.place(points[targets == code])
            style.dots(
                self.ax, x, y, n_rows, color=style.color(code), marker=style.marker(code), **look
            )
        classes = enumerate(self.heading.classes[0])
        return [(style.group_key(code, size=5, line=""), name) for code, name in classes]

    def star(self, points: FloatArray) -> Any:
        """Mark queries."""
        x, y = self.place(thinned(points, MOST_STARS))
        size = 230 if len(points) < 10 else 60
        return self.ax.scatter(
            x, y, size, "black", marker="*", edgecolors="white", lw=0.7, zorder=6
        )

    def finish(self, entries: list[tuple[Any, Any]], remark: str = "") -> Axes:
        """Label the axes, and add the legend and the small print."""
        ax, target = self.ax, self.heading.target_names[0]
        for which, column, ends in zip("xy", self.columns, self.ends, strict=True):
            style.fit_axis(ax, which, column, ends)
        style.label(ax, *(style.name_of(each, self.schema.is_named) for each in self.columns))
        style.legend(ax, entries, place="below")
        if not self.heading.classes and np.ptp(self.targets):
            bar = ax.figure.colorbar(ScalarMappable(self.norm), ax=ax, aspect=30)
            bar.set_label(style.text(target), **style.PLAIN)
        hidden = beyond(self.points, self.ends.T).any(axis=1).sum()
        style.remark(ax, remark, style.left_out(hidden, len(self.points)))
        return ax
