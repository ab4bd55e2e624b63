"""`NeighborIndex`: search on tables, with no scaling."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray, thinned
from localmethods.engine.threads import thread_count
from localmethods.records import Record
from localmethods.search.distances import Distance
from localmethods.search.naming import MetricLike, check_metric, fit_distance
from localmethods.search.plans import Plan, build_searcher
from localmethods.search.sharded import UNSHARDED_METRICS, ShardedSearcher
from localmethods.search.sizes import MOST_RESULTS, check_list_lengths, check_result_size
from localmethods.shards.lazy import takes_shards
from localmethods.shards.reading import Purpose, read_shards
from localmethods.shards.sources import Raw, is_mapped, is_sharded
from localmethods.shards.table import ShardedTable
from localmethods.tables.items import learn_rows, read_table
from localmethods.tables.ranking import Ranking
from localmethods.tables.schema import Schema
from localmethods.tables.stored import describe_cells, read_cells
from localmethods.tables.training import TrainingTable


class NeighborIndex:
    """Search for the rows nearest to a query, exact unless ``recall`` or ``epsilon`` is given.

    The index keeps its own copy of the data, and never scales it. Categories are at distance 0 or
    1. Among rows at the same distance, the lower row number comes first.

    Parameters
    ----------
    X : table of shape (n_rows, n_columns)
        Or a sparse matrix; or for a function, a list of any objects, such as strings. A Dask
        collection or a large memory-mapped array stays where it is, and is not copied.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "chebyshev", "minkowski", "mahalanobis", "cosine", "hamming",
        "haversine", "gower", "tangent", "precomputed", or a function of two rows.
    method : {"auto", "kd_tree", "scan", "cover_tree", "lsh", "graph"}, default="auto"
        "auto" tries a tree on a sample, and scans if that would have to measure too many rows.
        "cover_tree" needs only the triangle inequality. The last two need a ``recall`` below 1.
    recall : float, default=1.0
        The share of the true neighbours that `query` must find on average. Below 1, the index
        tunes itself for each k against exact answers. Distances are true ones all the same.
    epsilon : float, default=0.0
        For the cover tree: each distance from `query` may be this share more than the true one.
    metric_params : dict, optional
        ``p`` for "minkowski"; ``V`` or ``VI`` for "mahalanobis"; ``degrees`` and ``radius`` for
        "haversine"; ``shape``, ``shortlist`` and ``blur`` for "tangent"; keyword
        arguments for a function.
    feature_weights : sequence or dict, optional
        Multiplies each column's term in the distance, as SciPy's ``w`` does.
    categorical : list, optional
        Columns to treat as categories although they hold numbers.
    n_jobs : int, default=-1
        Threads to use; -1 is every core that the process may use.

    Attributes
    ----------
    method_ : str
        The method in use.
    recall_ : float
        `measured_recall` for ten neighbours.

    Examples
    --------
    >>> index = NeighborIndex([[0.0], [3.0], [7.0], [20.0]])
    >>> index.query([[6.0]], k=2)
    (array([[1., 3.]]), array([[2, 1]]))
    """

    _scale: str | None = None

    def __init__(
        self,
        X: Any,
        metric: MetricLike = "euclidean",
        method: str = "auto",
        recall: float = 1.0,
        *,
        epsilon: float = 0.0,
        metric_params: Mapping[str, Any] | None = None,
        feature_weights: Any = None,
        categorical: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self._params = {
            name: value for name, value in locals().items() if name not in ("self", "X")
        }
        if is_sharded(X, f"metric={metric!r}" * (metric in UNSHARDED_METRICS)):
            check_metric(metric, metric_params, None)
            self._spread_over(read_shards(Raw(X), Purpose(categorical)))
        else:
            check_metric(metric, metric_params, table := read_table(X, callable(metric)))
            self._build(*learn_rows(table, categorical))

    def _fit_distance(self, table: TrainingTable) -> tuple[Distance, Plan, int]:
        params, self._schema, self.n_jobs = self._params, table.schema, self._params["n_jobs"]
        plan = Plan._make(params[name] for name in Plan._fields).checked()
        weights = table.schema.per_column(params["feature_weights"])
        distance = fit_distance(
            table, params["metric"], params["metric_params"], weights, self._scale
        )
        return distance, plan, thread_count(self.n_jobs)

    def _build(self, schema: Schema, cells: FloatArray) -> None:
        table = TrainingTable(schema, cells, np.broadcast_to(1.0, len(cells)))
        distance, plan, threads = self._fit_distance(table)
        points = distance.embed(cells)
        self._cells = None if points is cells else cells.copy()
        self._searcher: Any = build_searcher(points, distance, plan, threads, points is cells)
        self.method_ = self._searcher.method

    def _spread_over(self, table: ShardedTable) -> None:
        few = table.take(thinned(np.arange(min(len(table), table.starts[1])), 9))
        whole = table.summary(self._scale, self._params["metric"])
        settings = self._fit_distance(
            TrainingTable(table.heading.schema, few.cells, few.counts, whole)
        )
        self._searcher = ShardedSearcher(table, Ranking(), *settings)
        self.method_, self._held = self._searcher.method, [table.blocks, self._searcher.shards]

    def _saved(self) -> tuple[dict[str, Any], dict[str, Any]]:
        if isinstance(self._searcher, ShardedSearcher):
            cells = self._searcher.table.streamed().cells
        else:
            cells = self._searcher.points() if self._cells is None else self._cells
        return self._params, {"table": describe_cells(self._schema, cells)}

    @classmethod
    def _loaded(cls, params: dict[str, Any], state: Record, scale: str | None = None) -> Self:
        index = cls.__new__(cls)
        index._params, index._scale = params, scale
        check_metric(params["metric"], params["metric_params"], None)
        schema, cells = read_cells(state.part("table"))
        if is_mapped(cells) and params["metric"] not in UNSHARDED_METRICS:
            index._spread_over(ShardedTable.of_cells(schema, cells))
        else:
            index._build(schema, cells)
        return index

    def __len__(self) -> int:
        return int(self._searcher.n_rows)

    def __repr__(self) -> str:
        return f"<NeighborIndex of {len(self):,} rows, by {self.method_}>"

    def measured_recall(self, k: int) -> float:
        """Return the share of the true k nearest rows that was found for a sample of queries.

        It is 1 for an exact search, and NaN under ``epsilon`` or a shortlist, which measure none.
        """
        check_k(k, len(self), "k")
        return float(self._searcher.recall(int(k)))

    @property
    def recall_(self) -> float:
        """The measured recall of ten neighbours."""
        return self.measured_recall(min(10, len(self)))

    def _points(self, Q: Any) -> FloatArray:
        return np.asarray(self._searcher.distance.embed(self._schema.encode(Q, "NeighborIndex")))

    @takes_shards
    def query(self, Q: Any, k: int = 1) -> tuple[FloatArray, IntArray]:
        """Return the distances and row numbers of each query's k nearest rows, nearest first.

        Both have shape (n_queries, k).
        """
        check_k(k, len(self), "k")
        queries = self._points(Q)
        check_result_size(len(queries), k)
        distances, rows = self._searcher.all_nearest(queries, int(k), thread_count(self.n_jobs))
        return distances, rows

    @takes_shards
    def query_radius(self, Q: Any, r: float | FloatArray) -> tuple[AnyArray, AnyArray]:
        """Return the distances and row numbers of the rows at most ``r`` from each query.

        ``r`` is one radius, or one for each query. Each result is an array of n_queries arrays,
        nearest first.
        """
        queries = self._points(Q)
        radii = np.asarray(r)
        if (
            radii.dtype.kind not in "iuf"
            or radii.shape not in [(), (len(queries),)]
            or not (radii >= 0).all()
        ):
            raise ValueError(f"r must be a radius of 0 or more, or one for each query; got {r!r}.")
        radii = np.broadcast_to(radii.astype(np.float64), len(queries))
        check_list_lengths(
            lambda some: self._within(queries[some], radii[some])[1],
            len(queries),
            len(self),
            MOST_RESULTS,
        )
        return self._within(queries, radii)

    def _within(self, queries: FloatArray, radii: FloatArray) -> tuple[AnyArray, AnyArray]:
        distances, rows = np.empty(len(queries), object), np.empty(len(queries), object)

        def answer(positions: IntArray, batch: FloatArray) -> None:
            for part, found in self._searcher.within(batch, radii[positions]):
                starts = found.starts.tolist()
                runs = list(map(slice, starts, starts[1:]))
                for result, values in (distances, found.distances), (rows, found.rows):
                    result[positions[part]] = np.fromiter(map(values.__getitem__, runs), object)

        self._searcher.for_each_batch(queries, answer, 128, thread_count(self.n_jobs))
        return distances, rows


class ScaledIndex(NeighborIndex):
    """A `NeighborIndex` whose distances are taken between scaled columns."""

    def __init__(self, X: Any, scale: str | None, **settings: Any) -> None:
        self._scale = scale
        super().__init__(X, **settings)

    @property
    def schema(self) -> Schema:
        """The training table's columns."""
        return self._schema


def check_k(k: Any, n_rows: float, name: str) -> None:
    """Raise unless k is a number of neighbours that the table can supply."""
    if not isinstance(k, Integral) or isinstance(k, bool) or int(k) < 1:
        raise ValueError(f"{name} must be a whole number, 1 or more; got {k!r}.")
    if int(k) > n_rows:
        raise ValueError(
            f"{name}={k} is more than the number of training rows (n_samples = {n_rows:.0f}). "
            f"Ask for {n_rows:.0f} or fewer."
        )
