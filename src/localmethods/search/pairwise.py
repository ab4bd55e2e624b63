"""`pairwise_distances`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, IntArray, frozen
from localmethods.engine.blocks import measure_all
from localmethods.engine.lanes import WIDTH, aligned
from localmethods.engine.threads import run_chunks, thread_count
from localmethods.search.distances import Distance
from localmethods.search.naming import MetricLike, check_metric, fit_distance
from localmethods.search.searcher import Searcher
from localmethods.search.sizes import check_result_size
from localmethods.search.supplied import Opaque
from localmethods.shards.sources import is_sharded
from localmethods.tables.items import learn_rows, read_table
from localmethods.tables.training import TrainingTable

_TILE_PAIRS = 2**16


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: MetricLike = "euclidean",
    *,
    metric_params: Mapping[str, Any] | None = None,
    feature_weights: Any = None,
    categorical: Any = None,
    n_jobs: int | None = -1,
) -> FloatArray:
    """Return the distance from each row of X to each row of Y, shape (len(X), len(Y)).

    Y is X unless given. Column kinds, ranges and covariances come from X alone. The other
    parameters are those of `NeighborIndex`.

    Examples
    --------
    >>> pairwise_distances([[1, "a"], [3, "b"], [5, "a"]], metric="gower")[0]
    array([0.  , 0.75, 0.5 ])
    """
    is_sharded(X, "pairwise_distances")
    check_metric(metric, metric_params, table := read_table(X, callable(metric)))
    schema, cells = learn_rows(table, categorical)
    training = TrainingTable(schema, cells, np.broadcast_to(1.0, len(cells)))
    weights = schema.per_column(feature_weights)
    distance = fit_distance(training, metric, metric_params, weights, None)
    queries = distance.embed(schema.encode(X if Y is None else Y, "pairwise_distances"))
    check_result_size(len(queries), len(cells))
    result = np.empty((len(queries), len(cells)))
    fill = _by_search if isinstance(distance, Opaque) else _by_tiles
    fill(distance, distance.embed(cells), queries, result, thread_count(n_jobs))
    return result.T


def _by_search(
    distance: Distance, points: FloatArray, queries: FloatArray, out: FloatArray, threads: int
) -> None:
    searcher = Searcher(points, distance, "scan", threads)

    def answer(positions: IntArray, batch: FloatArray) -> None:
        out[positions] = searcher.everything(batch)

    searcher.for_each_batch(queries, answer, len(points), threads)


def _by_tiles(
    distance: Distance, points: FloatArray, queries: FloatArray, out: FloatArray, threads: int
) -> None:
    queries = frozen(np.ascontiguousarray(queries, np.float64))
    n_rows = min(max(_TILE_PAIRS // max(len(queries), points.shape[1]), 512), len(points))
    n_rows += -n_rows % WIDTH
    n_queries, metric = max(_TILE_PAIRS // n_rows, 1), distance.metric_for(queries)
    n_bands = -(-len(points) // n_rows)

    def work(tiles: slice) -> None:
        block, found = aligned(1, points.shape[1], n_rows), aligned(n_queries, n_rows)
        block.fill(0.0)
        for tile in range(tiles.start, tiles.stop):
            first, start = tile // n_bands * n_queries, tile % n_bands * n_rows
            asked, rows = queries[first : first + n_queries], points[start : start + n_rows]
            block[0, :, : len(rows)] = rows.T
            measure_all(metric, block, asked, found)
            finished = distance.finish(found[: len(asked)])[:, : len(rows)]
            out[first : first + n_queries, start : start + n_rows] = finished

    run_chunks(work, n_bands * -(-len(queries) // n_queries), threads, label="Measuring")
