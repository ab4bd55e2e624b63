"""Finds the most similar rows for the `neighbors` command."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from localmethods.cli.features import distance_settings, feature_names, load_features, read_like
from localmethods.cli.loading import refuse_infinity
from localmethods.cli.reading import identifier_columns
from localmethods.cli.terminal import note
from localmethods.decisions.explanation import free_name
from localmethods.search.index import ScaledIndex
from localmethods.tables.training import SCALES
from localmethods.text import counted

if TYPE_CHECKING:
    from localmethods.cli.neighbors import NeighborsRequest

_MOST_CELLS = 2**29


def similar_rows(request: "NeighborsRequest") -> tuple[pl.DataFrame, list[str], Any]:
    """Return a line for each query and neighbour, the added columns, and a drawing."""
    scale = None if request.scale.lower() == "none" else request.scale.lower()
    if scale not in SCALES:
        raise ValueError(f"--scale must be standard, robust, range or none; got {request.scale!r}.")
    file = load_features(request.table, request)
    names, k = feature_names(file, request), request.neighbors
    refuse_infinity(file, names)
    asked = read_like(request.new, file.habits(names), request) if request.new else file
    if file.folder and asked is file:
        raise ValueError("With a folder, name the rows to search for, as NEW.")
    if k > (others := file.n_rows - (asked is file)):
        raise ValueError(f"-k {k} is more than the {counted(others, 'row')} that can be listed.")
    if asked.text.height * k * (file.text.width + 4) > _MOST_CELLS:
        raise ValueError(
            f"{k:,} neighbours for each of {asked.text.height:,} rows would be over "
            f"{_MOST_CELLS:,} cells. Lower -k, or search for fewer rows."
        )
    features = pl.DataFrame([file.values[name] for name in names])
    settings = distance_settings(request.metric, features)
    X = file.folder.arguments(file, names)[0] if file.folder else features
    index = ScaledIndex(X, scale, recall=request.recall, **settings)
    distances, rows = index.query(asked.values, k + (asked is file))
    if request.recall < 1:
        note(f"Recall measured on a sample: {index.measured_recall(rows.shape[1]):.3f}.")
    if asked is file:
        is_self = rows == np.arange(len(rows))[:, None]
        is_self[:, -1] |= ~is_self.any(axis=1)  # Among many copies, a row may miss its own list.
        distances, rows = distances[~is_self], rows[~is_self]
    queries = np.repeat(np.arange(asked.text.height), k)
    labels = [name for name in identifier_columns(file.values) if name in asked.text.columns]
    added = {
        "query": pl.Series(queries + 1),
        **{f"query_{name}": asked.text[name].gather(queries) for name in labels[:1]},
        "rank": pl.Series(np.tile(np.arange(1, k + 1), asked.text.height)),
        "row": pl.Series(rows.ravel() + 1),
        "distance": pl.Series(distances.ravel()),
    }
    columns = [each.alias(free_name(name, file.text.columns)) for name, each in added.items()]
    cells = file.folder.text(rows.ravel()) if file.folder else file.text[rows.ravel()]
    lines = pl.DataFrame([*columns, *cells])

    def draw(ax: Any) -> None:
        from localmethods import KNNRegressor, plot

        # The first row is not its own neighbour.
        weights = np.arange(features.height) >= (asked is file)
        model = KNNRegressor(k, scale=scale, **settings)
        plot.neighbors(model.fit(features, 0.0 * weights, weights), asked.values[0], ax=ax)

    return lines, [column.name for column in columns], draw
