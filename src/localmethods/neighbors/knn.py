"""`KNNClassifier` and `KNNRegressor`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.neighbors.answering import LocalEstimator
from localmethods.neighbors.classifying import Classifying
from localmethods.neighbors.finding import Window
from localmethods.neighbors.geometry import is_auto
from localmethods.neighbors.learned import Whole
from localmethods.neighbors.reducing import CONDENSERS, Reduction, read_steps
from localmethods.neighbors.regressing import Regressing
from localmethods.neighbors.sharding import NoScoresError
from localmethods.neighbors.tuning import auto_ks
from localmethods.search.index import check_k
from localmethods.search.naming import MetricLike
from localmethods.tables.arranging import Training
from localmethods.tables.items import ItemSchema
from localmethods.tables.rows import Sample


class _ByCount(LocalEstimator):
    """The neighbourhood of the k nearest rows."""

    n_neighbors: Any
    n_neighbors_: int

    _size_name = "n_neighbors"

    def _given_sizes(self, n_rows: float) -> FloatArray:
        given = self.n_neighbors
        if isinstance(given, range) and given.step > 0:
            given = range(given.start, min(given.stop, int(n_rows) + 1), given.step) or given[:1]
        ks = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        # A list may run past a small table, or a fold of one, as long as some k fits.
        for k in ks or [given]:
            check_k(k, np.inf, "n_neighbors")
        check_k(min(ks), n_rows, "n_neighbors")
        return np.unique([float(k) for k in ks if k <= n_rows])

    def _auto_sizes(self, sample: Sample, window: Window) -> FloatArray:
        return auto_ks(self._rows, window.drops_copies)

    def _typical_k(self) -> int:
        return self.n_neighbors_


class KNNClassifier(_ByCount, Classifying):
    """Classification by the vote of the k nearest rows.

    Name k and you get the textbook; leave it and the model tunes itself. With a number for
    ``n_neighbors``, each setting left at "auto" takes the textbook value given below. With a list
    or range the same holds, and k is chosen by the leave-one-out ``loss``. With "auto", all of
    them are chosen by leave-one-out log loss.

    Parameters
    ----------
    n_neighbors : int, iterable of int or "auto", default="auto"
    metric : str or callable, default="auto"
        Any metric of `NeighborIndex`. Textbook: "euclidean".
    scale : {"standard", "robust", "range", None}, default="standard"
        Divide each column by its training standard deviation, interquartile range or range.
    feature_weights : sequence, dict or "auto", default="auto"
        Multiplies each column's term in the distance. Textbook: equal.
    ranked_columns : list or "auto", default="auto"
        Columns whose values are averaged with their ranks before scaling. Textbook: none. Tuning
        takes the skewed ones, unless ``metric`` is named.
    weights : str, default="auto"
        The votes: "uniform" (textbook), "distance" (inverse), or a kernel that reaches zero at the
        first row left out: "peaked" (used in tuning), "triangular", "epanechnikov", "biweight",
        "triweight", "tricube", "cosine" or "optcosine".
    smoothing : float or "auto", default="auto"
        Extra votes, spread over the classes as the prior is. Textbook: 0.
    sharpness : float or "auto", default="auto"
        Probabilities go as prior × (share of the vote / prior) ** sharpness. Textbook: 1.
    ties : {"share", "all", "random"}, default="share"
        Rows tied at the k-th distance share the remaining votes, each get one, or draw for them.
    loss : "zero_one", array-like, dict or callable, default="zero_one"
        Costs with true classes as rows and predicted ones as columns, or ``loss(true, predicted)``.
    class_weight : dict, "balanced" or list of dict, optional
    categorical : list, optional
        Columns to treat as categories although they hold numbers.
    prototypes : str or sequence, optional
        Methods of `edit` and `condense` to apply in turn, each a name or a pair of a name and its
        k. Only the kept rows are stored, under the whole table's scaling and tuning. Editing has
        k = 3, and condensing serves the model's k, which is 1 if it was left open.
    index : str or dict, default="auto"
        A method of `NeighborIndex`, or a dict of its ``method``, ``recall`` and ``epsilon``. "lsh"
        and "graph" alone have a recall of 0.95.
    metric_params : dict, optional
    n_jobs : int, default=-1
    random_state : int, default=0
        Seeds the minibatches that learn the column weights, and ``ties="random"``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_neighbors_ : int
    feature_weights_ : ndarray of shape (n_columns,)
    best_params_ : dict
        Parameters that rebuild this model without tuning.
    prototype_indices_ : ndarray
        With ``prototypes``, the numbers of the kept rows.

    Examples
    --------
    >>> model = KNNClassifier(3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"])
    >>> model.predict_proba([[0.5]]).round(2)
    array([[0.67, 0.33]])
    """

    prototypes: Any

    def __init__(
        self,
        n_neighbors: int | Iterable[int] | str = "auto",
        metric: MetricLike = "auto",
        scale: str | None = "standard",
        *,
        feature_weights: Any = "auto",
        ranked_columns: Any = "auto",
        weights: str = "auto",
        smoothing: float | str = "auto",
        sharpness: float | str = "auto",
        ties: str = "share",
        loss: Any = "zero_one",
        class_weight: Any = None,
        categorical: Any = None,
        prototypes: Any = None,
        index: Any = "auto",
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = -1,
        random_state: int | None = 0,
    ) -> None:
        self._keep(locals())

    def _read_targets(self, training: Training, totals: list[Any] | None) -> None:
        self._steps = read_steps(self.prototypes)
        if self._steps and training.targets.shape[1] > 1:
            raise ValueError("prototypes are chosen for one target; y has several.")
        super()._read_targets(training, totals)
        if self._steps and totals:
            self.prototype_indices_ = np.sort(training.rows.numbers).astype(np.int64)

    def _needs_euclid(self) -> bool:
        return super()._needs_euclid() or any(step.method == "voronoi" for step in self._steps)

    def _reduce(self) -> None:
        if not self._steps:
            return
        choice, target = self._choice, self._targets[0]
        if self._is_tuned and any(step.method in CONDENSERS for step in self._steps):
            textbook = {"smoothing": 0.0, "sharpness": 1.0}
            setting = {
                n: v if is_auto(getattr(self, n)) else getattr(self, n) for n, v in textbook.items()
            }
            choice = choice._replace(size=1, setting=setting)
        del self._finder
        whole = Whole(self._rows.table.summary(), [target.totals])
        reduction = Reduction(self._rows, target, self._space.distance, self._threads)
        for step in self._steps:
            reduction.apply(step, choice.size, self._window.seed)
        heading = self._training.heading
        if isinstance(heading.schema, ItemSchema):
            heading.schema.shelf.keep(reduction.rows.table.cells)
        kept = Training(heading, reduction.rows, reduction.target.codes[:, None]).block()
        self._resume(
            self._arranged(heading, kept), self._learned._replace(choice=choice, whole=whole)
        )

    def _need_every_row(self) -> None:
        super()._need_every_row()
        if self._steps:
            raise NoScoresError(
                "Leave-one-out scores, typicality and sets need the rows that prototypes drop. "
                "Fit without prototypes, or use cross-validation."
            )


class KNNRegressor(_ByCount, Regressing):
    """Regression on the k nearest rows.

    Tuning, and the parameters not described here, are as in `KNNClassifier`, with ``loss`` as the
    criterion.

    Parameters
    ----------
    degree : {0, 1, "auto"}, default="auto"
        A local constant (textbook), or a local linear fit.
    ridge : float or "auto", default="auto"
        The penalty on the local slopes, in votes. Textbook: 0, which is least squares.
    slope_columns : list or "auto", default="auto"
        The columns that get a slope. Textbook: all. Tuning takes the 14 that weigh most.
    loss : {"squared", "absolute", "pinball"} or callable, default="squared"
        Predict the mean, the median, a quantile, or the z that minimises the neighbours' mean
        ``loss(y, z)``. The function must work on arrays.
    quantile : float, default=0.5
        The level for "pinball".

    Attributes
    ----------
    n_neighbors_ : int
    feature_weights_ : ndarray of shape (n_columns,)
    best_params_ : dict

    Examples
    --------
    >>> KNNRegressor(3, loss="absolute").fit([0, 1, 2, 9], [1.0, 2.0, 60.0, 70.0]).predict([1])
    array([2.])
    """

    def __init__(
        self,
        n_neighbors: int | Iterable[int] | str = "auto",
        metric: MetricLike = "auto",
        scale: str | None = "standard",
        *,
        feature_weights: Any = "auto",
        ranked_columns: Any = "auto",
        weights: str = "auto",
        degree: int | str = "auto",
        ridge: float | str = "auto",
        slope_columns: Any = "auto",
        ties: str = "share",
        loss: Any = "squared",
        quantile: float = 0.5,
        categorical: Any = None,
        index: Any = "auto",
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = -1,
        random_state: int | None = 0,
    ) -> None:
        self._keep(locals())
