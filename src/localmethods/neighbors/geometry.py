"""Settles the distance of a predictor: its metric, its ranked columns and its column weights."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.neighbors.column_weights import Lesson, learn_factors
from localmethods.search.distances import Distance
from localmethods.search.naming import POWERS, MetricLike, fit_distance, minkowski_power
from localmethods.tables.items import ItemSchema
from localmethods.tables.ranking import Ranking, learn_ranking, skewed_columns
from localmethods.tables.rows import Rows
from localmethods.tables.training import TrainingTable

_WIDE_COLUMNS = 16
_LARGE_CELLS = 2**20
_MOST_RANKED_CELLS = 2**22
"""Ranking costs a copy of the table, and gains little where rows are this plentiful."""
_RANKING_ROWS = 4096


class Geometry(NamedTuple):
    """The parameters of a distance. Until they are settled, the last three may be "auto"."""

    scale: str | None
    metric_params: Mapping[str, Any] | None
    metric: MetricLike
    ranked_columns: Any
    feature_weights: Any


class Space(NamedTuple):
    """A fitted geometry."""

    ranking: Ranking
    distance: Distance
    weights: FloatArray
    settled: Geometry


def is_auto(value: Any) -> bool:
    """Return whether a setting was left to us."""
    return isinstance(value, str) and value == "auto"


def candidate_spaces(
    rows: Rows,
    given: Geometry,
    lesson: Callable[[], Lesson] | None,
    needs_euclid: bool,
    seed: int,
    threads: int,
) -> list[Space]:
    """Settle what was left open: by learning if there is a lesson, and else by the textbook.

    Learning may leave more than one candidate. This moves the rows' table into the ranked
    columns' new units.
    """
    schema, settled = rows.table.schema, given
    if is_auto(given.metric):
        is_textbook = lesson is None or (needs_euclid and not isinstance(schema, ItemSchema))
        settled = given._replace(metric="euclidean" if is_textbook else _best_metric(rows.table))
    if isinstance(schema, ItemSchema):
        lesson = None
    ranking, ranked = _rank(rows, given, may_choose=lesson is not None and is_auto(given.metric))
    rows.transform(ranking.apply)
    settled = settled._replace(ranked_columns=[schema.names[at] for at in ranked])
    if not is_auto(given.feature_weights):
        candidates = [schema.per_column(given.feature_weights)]
    elif lesson is not None and settled.metric in (*POWERS, "minkowski", "gower"):
        candidates = _learn_weights(rows, settled, lesson(), seed, threads)
    else:
        candidates = [schema.per_column(None)]
    return [fit_space(rows, settled, ranking, weights) for weights in candidates]


def fit_space(rows: Rows, settled: Geometry, ranking: Ranking, weights: FloatArray) -> Space:
    """Fit a settled distance to rows that are already in the ranked columns' units."""
    schema, metric = rows.table.schema, settled.metric
    if isinstance(schema, ItemSchema):
        settled = settled._replace(scale=None)
    first_rows = rows.numbers[rows.starts[:-1]] if metric == "precomputed" else None
    distance = fit_distance(
        rows.table, metric, settled.metric_params, weights, settled.scale, first_rows
    )
    listed = weights.tolist()
    shown = dict(zip(schema.names, listed, strict=True)) if schema.is_named else listed
    return Space(
        ranking,
        distance,
        weights,
        settled._replace(feature_weights=shown if distance.has_columns else None),
    )


def _best_metric(table: TrainingTable) -> str:
    """Return Manhattan, which predicts a little better, unless Euclid's filter saves much time.

    Sparse rows are mostly counts of words, whose length says little.
    """
    if isinstance(table.schema, ItemSchema):
        return "cosine"
    is_plain = ~table.schema.is_category & (table.moments.known == table.total)
    is_wide = is_plain.sum() >= max(_WIDE_COLUMNS, 0.9 * len(is_plain))
    return "euclidean" if is_wide and table.cells.size >= _LARGE_CELLS else "manhattan"


def _rank(rows: Rows, given: Geometry, may_choose: bool) -> tuple[Ranking, list[int]]:
    schema = rows.table.schema
    is_open = is_auto(given.ranked_columns)
    columns = [] if is_open else schema.positions(given.ranked_columns, "ranked_columns")
    if not schema.is_scalable[columns].all() or (columns and isinstance(schema, ItemSchema)):
        raise ValueError(
            "ranked_columns may not name a column of categories or truth values, or a sparse one."
        )
    chooses = is_open and may_choose and rows.table.cells.size <= _MOST_RANKED_CELLS
    if not (chooses or columns):
        return Ranking(), []
    sample = rows.subset(rows.sample(_RANKING_ROWS))[0].table
    columns = skewed_columns(sample) if chooses else columns
    return learn_ranking(sample, columns), columns


def _learn_weights(
    rows: Rows, given: Geometry, lesson: Lesson, seed: int, threads: int
) -> list[FloatArray]:
    """Return candidates for the column weights, each with mean 1."""
    is_gower = given.metric == "gower"
    power = 1.0 if is_gower else minkowski_power(str(given.metric), given.metric_params)
    scaled = rows.table.scaling("range" if is_gower else given.scale).factors
    candidates = []
    for factors in learn_factors(rows, lesson, 1.0 if power < 1.5 else 2.0, seed, threads):
        weights = factors / np.where(scaled > 0, scaled, 1.0) if factors.any() else factors + 1
        weights = (weights / weights.max()) ** (1.0 if power == np.inf else power)
        # Three digits are all that was learned. Dropping the rest keeps rounding out of the model.
        candidates.append(np.array([float(f"{weight:.3g}") for weight in weights / weights.mean()]))
    return candidates
