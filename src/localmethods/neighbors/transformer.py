"""`NeighborsTransformer`."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from localmethods.arrays import offsets
from localmethods.decisions.estimator import Estimator
from localmethods.neighbors.indexed import check_choice, describe_input
from localmethods.records import Record
from localmethods.search.index import ScaledIndex, check_k
from localmethods.search.naming import MetricLike
from localmethods.search.plans import read_plan
from localmethods.shards.lazy import takes_shards
from localmethods.tables.training import SCALES


class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """Turns rows into a sparse matrix of their distances to their nearest training rows.

    That is the graph which scikit-learn's estimators take under ``metric="precomputed"``.

    Parameters
    ----------
    n_neighbors : int, default=5
        As in scikit-learn, a line of distances has one more, since a training row finds itself.
    metric : str or callable, default="euclidean"
    scale : {"standard", "robust", "range", None}, default=None
    radius : float, optional
        List every row at up to this distance instead, as ``DBSCAN`` needs for its ``eps``.
    mode : {"distance", "connectivity"}, default="distance"
        "connectivity" gives 1 for each of ``n_neighbors`` rows.
    feature_weights, categorical, index, metric_params, n_jobs
        As for `KNNClassifier`.

    Attributes
    ----------
    n_samples_fit_ : int

    Examples
    --------
    >>> NeighborsTransformer(1).fit_transform([[0.0], [1.0], [5.0]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """

    n_neighbors: int
    metric: Any
    scale: str | None
    radius: float | None
    mode: str
    index: Any

    def __init__(
        self,
        n_neighbors: int = 5,
        metric: MetricLike = "euclidean",
        scale: str | None = None,
        *,
        radius: float | None = None,
        mode: str = "distance",
        feature_weights: Any = None,
        categorical: Any = None,
        index: Any = "auto",
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = -1,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of X."""
        self._forget()
        settings = self._index_settings()
        self._adopt(ScaledIndex(X, self.scale, **settings))
        return self

    def _index_settings(self) -> dict[str, Any]:
        check_choice("scale", self.scale, SCALES)
        check_choice("mode", self.mode, ("distance", "connectivity"))
        if self.radius is not None and not (isinstance(self.radius, Real) and self.radius >= 0):
            raise ValueError(f"radius must be 0 or more; got {self.radius!r}.")
        names = "metric", "metric_params", "feature_weights", "categorical", "n_jobs"
        return {name: getattr(self, name) for name in names} | read_plan(self.index)._asdict()

    def _adopt(self, index: ScaledIndex) -> None:
        if self.radius is None:
            check_k(self.n_neighbors, len(index), "n_neighbors")
        self._index = index
        self.n_samples_fit_ = self._n_features_out = len(index)
        self._adopt_columns(index.schema)

    @property
    def recall_(self) -> float:
        """The measured share of the neighbours that the index finds: 1 if it is exact."""
        self._check_fitted()
        k = min(self.n_neighbors + 1, self.n_samples_fit_)
        return self._index.measured_recall(k) if self.radius is None else 1.0

    def _state(self) -> dict[str, Any]:
        return self._index._saved()[1]

    def _restore(self, state: Record) -> None:
        self._adopt(ScaledIndex._loaded(self._index_settings(), state, self.scale))

    @takes_shards
    def transform(self, X: Any) -> Any:
        """Return a CSR matrix of shape (n_queries, n_samples_fit_), each line nearest first.

        A distance of 0 is stored, and so differs from a row that is not listed.
        """
        self._check_fitted()
        if self.radius is None:
            k = min(self.n_neighbors + (self.mode == "distance"), self.n_samples_fit_)
            distances, rows = self._index.query(X, k)
            starts = offsets(np.full(len(rows), k))
            distances, rows = distances.ravel(), rows.ravel()
        else:
            lists = self._index.query_radius(X, self.radius)
            starts = offsets(np.fromiter(map(len, lists[1]), np.int64))
            distances, rows = (np.concatenate([np.empty(0, int), *each]) for each in lists)
        values = distances if self.mode == "distance" else np.ones(len(rows))
        return sparse.csr_matrix((values, rows, starts), (len(starts) - 1, self.n_samples_fit_))

    def __sklearn_tags__(self) -> Any:
        return describe_input(super().__sklearn_tags__(), self.metric)
