"""`condense` and `edit`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from localmethods.arrays import IntArray
from localmethods.decisions.classes import ClassTarget
from localmethods.neighbors.indexed import Indexed, check_choice
from localmethods.neighbors.reducing import CONDENSERS, EDITING_K, EDITORS, Reduction, Step
from localmethods.search.index import check_k
from localmethods.search.naming import MetricLike


class Selection(Indexed):
    """Reads a table as `KNNClassifier` does, to return some of its rows."""

    _has_classes = True
    index = "auto"

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._keep({"random_state": 0, **settings})

    def _need_target(self, y: Any) -> None:
        if y is None:
            raise ValueError("Prototypes are chosen by class, but the target y is None.")

    def kept(self, X: Any, y: Any, step: Step) -> IntArray:
        """Return the numbers of the rows that the step keeps."""
        check_k(step.k, np.inf, "n_neighbors")
        self._training = training = self._read(X, y, None, None)
        target = ClassTarget(
            training.rows, training.only_labels("Choosing prototypes"), None, "zero_one"
        )
        reduction = Reduction(self._rows, target, self._spaces()[0].distance, self._threads)
        reduction.apply(step, 1, self._seed())
        return np.sort(reduction.rows.numbers).astype(np.int64)


def condense(
    X: Any,
    y: Any,
    method: str = "hart",
    n_neighbors: int = 1,
    metric: MetricLike = "euclidean",
    scale: str | None = "standard",
    *,
    metric_params: Mapping[str, Any] | None = None,
    feature_weights: Any = None,
    categorical: Any = None,
    n_jobs: int | None = -1,
    random_state: int | None = 0,
) -> IntArray:
    """Return the ascending numbers of a few rows on which 1-NN gets every row right.

    That is under the whole table's scaling, which ``KNNClassifier(prototypes=...)`` keeps. Where
    equal rows differ in class, their commonest class counts as right.

    Parameters
    ----------
    X : table of shape (n_rows, n_columns)
    y : array-like of shape (n_rows,)
    method : {"hart", "fcnn", "voronoi"}, default="hart"
        "hart" visits the rows in a seeded order, and keeps those that it gets wrong. "fcnn" grows
        from each class's centre toward the borders, and keeps a few less. "voronoi" keeps more, and
        changes no 1-NN prediction anywhere; it takes Euclidean distances in a few columns.
    n_neighbors : int, default=1
        For "hart" and "fcnn": every row that is dropped wins a majority among so many kept ones.
    metric, scale, metric_params, feature_weights, categorical, n_jobs, random_state
        As for `KNNClassifier`.

    Examples
    --------
    >>> condense([0, 1, 2, 3, 7, 8, 9], list("aaaabbb"), "voronoi")
    array([3, 4])
    """
    settings = locals()
    check_choice("method", method, CONDENSERS)
    if method == "voronoi" and n_neighbors != 1:
        raise ValueError(
            "Voronoi condensing keeps the rule of one neighbour: n_neighbors must be 1."
        )
    return Selection(settings).kept(X, y, Step(method, n_neighbors))


def edit(
    X: Any,
    y: Any,
    method: str = "wilson",
    n_neighbors: int = EDITING_K,
    metric: MetricLike = "euclidean",
    scale: str | None = "standard",
    *,
    metric_params: Mapping[str, Any] | None = None,
    feature_weights: Any = None,
    categorical: Any = None,
    n_jobs: int | None = -1,
) -> IntArray:
    """Return the ascending numbers of the rows that do not look like noise.

    A class that would lose every row keeps them, with a warning.

    Parameters
    ----------
    X : table of shape (n_rows, n_columns)
    y : array-like of shape (n_rows,)
    method : {"wilson", "repeated", "tomek"}, default="wilson"
        "wilson" drops the rows that their neighbours outvote, and "repeated" does so until none is.
        "tomek" drops both of any two rows that are each other's nearest and differ in class.
    n_neighbors : int, default=3
        The voters, for "wilson" and "repeated".
    metric, scale, metric_params, feature_weights, categorical, n_jobs
        As for `KNNClassifier`.

    Examples
    --------
    >>> edit([0, 1, 2, 2.5, 3, 20, 21, 22], list("aaababbb"))
    array([0, 1, 2, 4, 5, 6, 7])
    """
    settings = locals()
    check_choice("method", method, EDITORS)
    return Selection(settings).kept(X, y, Step(method, n_neighbors))
