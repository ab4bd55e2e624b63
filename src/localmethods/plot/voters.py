"""One query among the rows that vote on it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from localmethods.arrays import FloatArray, IntArray
from localmethods.plot import style
from localmethods.plot.planes import Plane, ring
from localmethods.search.searcher import Searcher
from localmethods.tables.schema import Encoded
from localmethods.text import counted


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
    cells = model._training.heading.schema.encode(query, "the model").astype(np.float64)
    if len(cells) != 1:
        raise ValueError(f"This picture takes one query; got {len(cells):,}.")
    plane = Plane(model, columns, ax, avoided=np.flatnonzero(np.isnan(cells[0])).tolist())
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
    entries += [(plane.star(point), "query"), (ring(), f"its {counted(len(rows), 'neighbour')}")]
    if np.isnan(point).any():
        return plane.finish(entries, "the query lacks one of these columns")
    return plane.finish(entries, f"near in all {cells.shape[1]} columns" * (cells.shape[1] > 2))


def _draw_edge(model: Any, plane: Plane, query: FloatArray, radius: float) -> None:
    ranking, distance, size = model._space.ranking, model._space.distance, 300
    (x, y), points = plane.grid(size)
    origin = distance.embed(ranking.apply(query))
    others = distance.embed(ranking.apply(points[:, np.argsort(plane.at)]))
    gaps = Searcher(others, distance, "auto", 1).everything(origin).reshape(size, size)
    if gaps.min() < radius < gaps.max():
        plane.ax.contour(x, y, gaps, [radius], colors="black", linewidths=0.8, linestyles="--")
