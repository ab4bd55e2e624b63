"""What a predictor answers over two of its columns: decision regions and Voronoi cells."""

import warnings
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from scipy.spatial import Voronoi

from localmethods.arrays import FloatArray, thinned
from localmethods.engine.metrics import Numbers, Squares
from localmethods.plot import style
from localmethods.plot.planes import MOST_STARS, Plane, ring
from localmethods.plot.windows import window
from localmethods.search.distances import ColumnDistance
from localmethods.tables.schema import Encoded
from localmethods.tables.targets import Targets

_WASH = 0.42
"""How much of a class's colour its region takes, so that the rows stand out against it."""
_MOST_CELLS = 20_000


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
    plane = Plane(model, columns, ax)
    marked = None if new is None else plane.schema.encode(new, "the model")[:, plane.at]
    if marked is not None and 0 < len(marked) <= MOST_STARS:
        plane.include(marked)
    size = 220 if len(plane.points) <= 5000 else 100
    (x, y), points = plane.grid(size)
    is_smoother = hasattr(model, "derivative")
    cells = np.full((len(points), len(plane.schema.columns)), np.nan)
    if is_smoother:
        # The middle value and not a mean of two, which might be no category's code.
        in_order = np.sort(thinned(plane.block.cells, 9999), axis=0)
        cells[:] = in_order[len(in_order) // 2]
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
        strengths = 0.8 * plane.nearness(points).reshape(size, size) * ~np.isnan(values)
        plane.ax.pcolormesh(x, y, 1 - strengths[..., None] * (1 - colors), **mesh)
    outline = {} if plane.heading.classes else {"edgecolors": "#222222", "linewidths": 0.25}
    entries = plane.scatter(plane.points, plane.targets, **outline)
    if marked is not None:
        some = f"{MOST_STARS} of {len(marked):,} " * (len(marked) > MOST_STARS)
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
    plane = Plane(model, None, ax)
    if not (_is_euclidean(model) and plane.heading.classes and len(plane.schema.columns) == 2):
        raise ValueError(
            "Voronoi cells need a nearest-neighbour classifier on two columns with no gaps, under "
            "the Euclidean distance, such as KNNClassifier(1)."
        )
    rows, factors = model._rows, model._space.distance.metric.columns.factors
    if rows.n_sites > _MOST_CELLS:
        raise ValueError(f"Over {_MOST_CELLS:,} cells cannot be told apart. Use decision_regions.")
    whole = None if X is None else plane.schema.encode(X, "the model").astype(np.float64)
    if whole is not None:
        plane.ends = np.array([window(each) for each in whole.T])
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
    return plane.finish([*entries, (ring(), f"{len(plane.points):,} prototypes")])


def _is_euclidean(model: Any) -> bool:
    """Return whether the model's distance is a straight line through columns with no gaps."""
    space = getattr(model, "_space", None)
    if space is None or space.ranking.curves or not isinstance(space.distance, ColumnDistance):
        return False
    metric = space.distance.metric
    return type(metric.columns) is Numbers and type(metric.norm) is Squares


def _cell_outlines(sites: FloatArray, plane: Plane, factors: FloatArray) -> list[FloatArray]:
    center = plane.ends.mean(axis=1)
    scaled = (sites - center) * factors
    # Four distant sites close every cell, beyond the picture.
    far = 10 * max(np.abs(scaled).max(), (np.ptp(plane.ends, axis=1) * factors).max())
    diagram = Voronoi(np.vstack([scaled, far * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])]))
    x, y = plane.place(diagram.vertices / factors + center)
    plane.ax.plot(x[:1], y[:1], visible=False)  # Tells the axes if they hold dates.
    corners = np.column_stack([plane.ax.convert_xunits(x), plane.ax.convert_yunits(y)])
    return [corners[diagram.regions[at]] for at in diagram.point_region[: len(sites)]]
