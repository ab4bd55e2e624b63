"""Predictors seen in two of their columns: decision regions, Voronoi cells, neighbours."""

import warnings
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D
from scipy.spatial import KDTree, Voronoi

from localmethods.arrays import AnyArray, FloatArray, IntArray, thinned
from localmethods.engine.metrics import Numbers, Squares
from localmethods.plot import style
from localmethods.search.distances import ColumnDistance
from localmethods.search.searcher import Searcher
from localmethods.tables.columns import Category
from localmethods.tables.items import ItemSchema
from localmethods.tables.schema import Encoded, Schema
from localmethods.tables.targets import Targets
from localmethods.text import counted

_WASH = 0.42
"""How much of a class's colour its region takes, so that the rows stand out against it."""
_MOST_CELLS = 20_000
_MOST_STARS = 60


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
    sample = thinned(cells, 2000)[:, usable].astype(np.float64)
    scores = (
        np.nan_to_num((sample - np.nanmean(sample, axis=0)) / (np.nanstd(sample, axis=0) + 1e-300))
        if len(usable) > 2
        else sample[:, :0]
    )
    others = np.flatnonzero(np.abs(scores.T @ scores[:, :1]).ravel()[1:] < 0.95 * len(scores))
    return [usable[0], usable[1 + others[0]]] if len(others) else usable[:2]


class _Plane:
    """Two columns of a model's training rows, on a pair of axes."""

    def __init__(self, model: Any, columns: Any, ax: Axes | None) -> None:
        if not hasattr(model, "predict") or not hasattr(model, "_check_fitted"):
            raise TypeError(f"This picture takes a fitted predictor; got a {type(model).__name__}.")
        model._check_fitted()
        self.heading, self.block = model._training.heading, model._training.block()
        self.schema: Schema = self.heading.schema
        usable = plane_columns(model)
        self.at = (
            _unlike(self.block.cells, usable)
            if columns is None
            else self.schema.positions(columns, "columns")
        )
        if len(self.at) != 2 or len(set(self.at) & set(usable)) != 2:
            raise ValueError("This picture needs two columns of numbers or dates that vary.")
        if self.block.targets.shape[1] > 1:
            raise ValueError("This picture is for a model of one target.")
        self.columns = [self.schema.columns[at] for at in self.at]
        self.points = self.block.cells[:, self.at].astype(np.float64)
        self.targets = self.block.targets[:, 0]
        codes = np.unique(self.targets)[: 50 if self.heading.classes else 0]
        groups = [self.points[self.targets == code] for code in codes] or [self.points]
        self.ends = np.array([style.joint_window(each[:, at] for each in groups) for at in (0, 1)])
        self.norm = Normalize(*style.window(1.0 * self.targets, 0.0))
        self.ax = style.axes_for(ax)

    def place(self, points: FloatArray) -> list[AnyArray]:
        """Return the x and y of some points."""
        return [style.in_units(*each) for each in zip(self.columns, points.T, strict=True)]

    def include(self, points: FloatArray) -> None:
        """Widen the axes to take in these points."""
        low, high = np.fmin.reduce(points), np.fmax.reduce(points)
        pad = 0.05 * (np.fmax(self.ends[:, 1], high) - np.fmin(self.ends[:, 0], low))
        self.ends = np.array(
            [np.fmin(self.ends[:, 0], low - pad), np.fmax(self.ends[:, 1], high + pad)]
        ).T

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
        return [
            (Line2D([], [], color=style.color(code), marker=style.marker(code), ls="", ms=5), name)
            for code, name in enumerate(self.heading.classes[0])
        ]

    def star(self, points: FloatArray) -> Any:
        """Mark queries."""
        x, y = self.place(thinned(points, _MOST_STARS))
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
        hidden = style.beyond(self.points, self.ends.T).any(axis=1).sum()
        style.remark(ax, remark, style.left_out(hidden, len(self.points)))
        return ax


def _class_target(model: Any) -> Any:
    return model._target if hasattr(model, "_target") else model._targets[0]


def _quietly(ask: Any, cells: FloatArray) -> FloatArray:
    """Ask about a grid, whose corners may well have no row in reach."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return np.asarray(ask(Encoded(cells)))


def _washed(shares: FloatArray) -> FloatArray:
    colors = to_rgba_array([style.color(code) for code in range(shares.shape[-1])])[:, :3]
    return np.asarray((1 - _WASH + _WASH * shares @ colors).clip(0, 1))


def decision_regions(
    model: Any, columns: Any = None, new: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw what a predictor answers over two columns, under its training rows.

    For a classifier the class colours are blended by their probabilities, and a line marks each
    change of the predicted class. A regressor's surface fades away from the rows. Any other columns
    are left unknown, or for a smoother, which needs them, at their medians.

    Parameters
    ----------
    model : fitted classifier or regressor
    columns : pair of names or positions, optional
        By default the two that tell most about the target.
    new : table, optional
        Rows to mark with stars.
    """
    plane = _Plane(model, columns, ax)
    marked = None if new is None else plane.schema.encode(new, "the model")[:, plane.at]
    if marked is not None and 0 < len(marked) <= _MOST_STARS:
        plane.include(marked)
    size = 220 if len(plane.points) <= 5000 else 100
    (x, y), points = plane.grid(size)
    is_smoother = hasattr(model, "derivative")
    cells = np.full((len(points), len(plane.schema.columns)), np.nan)
    if is_smoother:
        cells[:] = np.sort(thinned(plane.block.cells, 9999), axis=0)[
            min(len(plane.points), 9999) // 2
        ]
    cells[:, plane.at] = points
    mesh: dict[str, Any] = {"shading": "nearest", "rasterized": True, "zorder": 0}
    if plane.heading.classes:
        shares = _quietly(model.predict_proba, cells).reshape(size, size, -1)
        plane.ax.pcolormesh(x, y, _washed(shares), **mesh)
        costs = _class_target(model).costs
        gains = shares if costs is None else -shares @ costs
        for code in np.unique(gains.argmax(axis=2))[:-1]:
            lead = gains[..., code] - np.delete(gains, code, axis=2).max(axis=2)
            plane.ax.contour(x, y, lead, [1e-9], colors="#444444", linewidths=0.7, zorder=1)
    else:
        values = _quietly(model.predict, cells).reshape(size, size)
        colors = ScalarMappable(plane.norm).to_rgba(values)[..., :3]
        strengths = (
            0.8 * plane.nearness(points).reshape(size, size, 1) * ~np.isnan(values[..., None])
        )
        plane.ax.pcolormesh(x, y, 1 - strengths * (1 - colors), **mesh)
    outline = {} if plane.heading.classes else {"edgecolors": "#222222", "linewidths": 0.25}
    entries = plane.scatter(plane.points, plane.targets, **outline)
    if marked is not None:
        some = f"{_MOST_STARS} of {len(marked):,} " * (len(marked) > _MOST_STARS)
        entries.append((plane.star(marked), f"{some}new rows"))
    others = "other columns at their medians" if is_smoother else "other columns unknown"
    return plane.finish(entries, others * (cells.shape[1] > 2))


def voronoi(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the cell in which each stored row of a classifier is the nearest.

    Parameters
    ----------
    model : fitted KNNClassifier
        On two complete columns, with a named k or the Euclidean distance.
    X, y : optional
        The whole table of a model with ``prototypes``. Its rows are drawn faint, and the
        prototypes ringed.
    """
    plane = _Plane(model, None, ax)
    space = getattr(model, "_space", None)
    is_flat = space and isinstance(space.distance, ColumnDistance) and not space.ranking.curves
    if not (is_flat and plane.heading.classes and len(plane.schema.columns) == 2) or (
        type(model._space.distance.metric.columns),
        type(model._space.distance.metric.norm),
    ) != (Numbers, Squares):
        raise ValueError(
            "Voronoi cells need a nearest-neighbour classifier on two columns with no gaps, under "
            "the Euclidean distance, such as KNNClassifier(1)."
        )
    rows, factors = model._rows, model._space.distance.metric.columns.factors
    if rows.n_sites > _MOST_CELLS:
        raise ValueError(f"Over {_MOST_CELLS:,} cells cannot be told apart. Use decision_regions.")
    whole = None if X is None else plane.schema.encode(X, "the model").astype(np.float64)
    if whole is not None:
        plane.ends = np.array([style.window(each) for each in whole.T])
    target = _class_target(model)
    codes = target.codes[target.leading_rows(rows)]
    colors = _washed(np.eye(len(target.classes))[codes])
    outlines = _cell_outlines(rows.originals, plane, factors)
    plane.ax.add_collection(PolyCollection(outlines, facecolors=colors, edgecolors="white", lw=0.6))
    if whole is None:
        return plane.finish(plane.scatter(plane.points, plane.targets))
    ((classes, own),) = Targets(y, len(whole), None).labels()
    plane.scatter(whole, np.searchsorted(target.classes, classes)[own], alpha=0.45, s=11)
    entries = plane.scatter(
        plane.points, plane.targets, edgecolors="black", linewidths=0.9, s=36, alpha=1
    )
    ring = Line2D([], [], marker="o", ls="", mfc="none", mec="black")
    return plane.finish([*entries, (ring, f"{len(plane.points):,} prototypes")])


def _cell_outlines(sites: FloatArray, plane: _Plane, factors: FloatArray) -> list[FloatArray]:
    center = plane.ends.mean(axis=1)
    scaled = (sites - center) * factors
    # Four distant sites close every cell, beyond the picture.
    far = 10 * max(np.abs(scaled).max(), (np.ptp(plane.ends, axis=1) * factors).max())
    diagram = Voronoi(np.vstack([scaled, far * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])]))
    x, y = plane.place(diagram.vertices / factors + center)
    plane.ax.plot(x[:1], y[:1], visible=False)  # Tells the axes if they hold dates.
    corners = np.column_stack([plane.ax.convert_xunits(x), plane.ax.convert_yunits(y)])
    return [corners[diagram.regions[at]] for at in diagram.point_region[: len(sites)]]


def neighbors(model: Any, query: Any, columns: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw one query among the training rows, joined to those that vote on it.

    A neighbour is larger the more its vote counts. With only two columns, the edge of the
    neighbourhood is drawn too.

    Parameters
    ----------
    model : fitted kNN or radius estimator
    query : table of one row
    columns : pair of names or positions, optional
    """
    if not hasattr(model, "kneighbors"):
        raise TypeError(f"This picture takes a kNN or radius model; got a {type(model).__name__}.")
    model._check_fitted()
    model._need_one_place()
    plane = _Plane(model, columns, ax)
    cells = plane.schema.encode(query, "the model").astype(np.float64)
    if len(cells) != 1:
        raise ValueError(f"This picture takes one query; got {len(cells):,}.")
    lines = model.explain(Encoded(cells))
    votes, distances = np.asarray(lines["vote"]), np.asarray(lines["distance"])
    order = np.argsort(plane.block.numbers)
    rows: IntArray = order[np.searchsorted(plane.block.numbers[order], np.asarray(lines["row"]))]
    point, near = cells[:, plane.at], plane.points[rows]
    plane.include(np.vstack([point, near]))
    entries = plane.scatter(plane.points, plane.targets, alpha=0.35)
    spokes = np.stack(np.broadcast_arrays(point, near[:200], np.nan), axis=1).reshape(-1, 2)
    plane.ax.plot(
        *plane.place(spokes), color=style.GREY, lw=0.5, alpha=min(20 / (len(rows) + 1), 1), zorder=3
    )
    sizes = 8 + (40 if len(rows) < 40 else 22) * votes / votes.max(initial=1e-300)
    look: dict[str, Any] = {"edgecolors": "black", "linewidths": 0.6, "alpha": 1, "zorder": 4}
    for code in np.unique(plane.targets[rows]) if plane.heading.classes else [None]:
        some = np.flatnonzero((plane.targets[rows] == code) | (code is None))[: style.MOST_POINTS]
        plane.scatter(near[some], plane.targets[rows[some]], s=sizes[some], **look)
    if cells.shape[1] == 2 and len(rows) and not np.isnan(cells).any():
        _draw_edge(model, plane, cells, getattr(model, "radius_", distances.max()))
    ring = Line2D([], [], marker="o", ls="", mfc="none", mec="black")
    entries += [(plane.star(point), "query"), (ring, f"its {counted(len(rows), 'neighbour')}")]
    remark = f"near in all {cells.shape[1]} columns" * (cells.shape[1] > 2)
    return plane.finish(
        entries, "the query lacks one of these columns" if np.isnan(point).any() else remark
    )


def _draw_edge(model: Any, plane: _Plane, query: FloatArray, radius: float) -> None:
    ranking, distance, size = model._space.ranking, model._space.distance, 300
    (x, y), points = plane.grid(size)
    origin, others = (
        distance.embed(ranking.apply(a)) for a in (query, points[:, np.argsort(plane.at)])
    )
    gaps = Searcher(others, distance, "auto", 1).everything(origin).reshape(size, size)
    if gaps.min() < radius < gaps.max():
        plane.ax.contour(x, y, gaps, [radius], colors="black", linewidths=0.8, linestyles="--")
