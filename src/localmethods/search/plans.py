"""From the user's choice of index to a searcher."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.search.approximate import ApproximateSearcher
from localmethods.search.choice import can_filter, choose_method
from localmethods.search.distances import Distance
from localmethods.search.searcher import Searcher
from localmethods.tables.schema import listed, warn

METHODS = ("auto", "kd_tree", "scan", "cover_tree", "lsh", "graph")

_APPROXIMATE = ("lsh", "graph")
_USUAL_RECALL = 0.95
_FEWEST_ROWS_TO_APPROXIMATE = 20_000


class Plan(NamedTuple):
    """Which index to use, and how far from exact it may be."""

    method: str = "auto"
    recall: float = 1.0
    epsilon: float = 0.0

    def checked(self) -> "Plan":
        """Return the plan that this amounts to, or raise."""
        method, recall, epsilon = self
        if not isinstance(method, str) or method not in METHODS:
            raise ValueError(f"Unknown index method {method!r}. Use {listed(METHODS)}.")
        if not isinstance(recall, Real) or not 0 < recall <= 1:
            raise ValueError(
                "recall is the share of the true neighbours to find: above 0 and at most 1, such "
                f"as 0.95; got {recall!r}."
            )
        if not isinstance(epsilon, Real) or not 0 <= epsilon < np.inf:
            raise ValueError(f"epsilon must be 0 or more, such as 0.1; got {epsilon!r}.")
        if epsilon and method not in ("auto", "cover_tree"):
            raise ValueError(
                f"epsilon is for the method 'cover_tree'. For {method!r}, give recall."
            )
        return Plan("cover_tree" if epsilon else method, float(recall), float(epsilon))


def read_plan(index: Any) -> Plan:
    """Read an estimator's ``index``: a method's name, or a dict of the fields of a `Plan`."""
    given = dict(index) if isinstance(index, Mapping) else {"method": index}
    if unknown := given.keys() - set(Plan._fields):
        raise ValueError(f"index has no setting {listed(unknown)}. Use {listed(Plan._fields)}.")
    if given.get("method") in _APPROXIMATE:
        given.setdefault("recall", _USUAL_RECALL)
    return Plan(**given).checked()


def build_searcher(
    points: FloatArray, distance: Distance, plan: Plan, threads: int, is_borrowed: bool = False
) -> Searcher:
    """Return the searcher for a checked plan. It is exact wherever that is as quick."""
    method = plan.method
    if method in _APPROXIMATE:
        if not can_filter(points, distance):
            raise ValueError(
                f"The method {method!r} needs the Euclidean, cosine, Mahalanobis or haversine "
                "distance on a dense table that is mostly numbers with no gaps. Use 'auto'."
            )
        if plan.recall == 1:
            warn(f"{method!r} is approximate, so it was not used. Ask for a recall below 1.")
            return Searcher(points, distance, "auto", threads, is_borrowed)
    elif plan.recall == 1 or not can_filter(points, distance):
        return Searcher(points, distance, method, threads, is_borrowed, plan.epsilon)
    elif method == "auto" and len(points) >= _FEWEST_ROWS_TO_APPROXIMATE:
        method = choose_method(points, distance)
    if method not in ("scan", *_APPROXIMATE):
        return Searcher(points, distance, method, threads, is_borrowed, plan.epsilon)
    kept = points.copy() if is_borrowed else points
    return ApproximateSearcher(kept, distance, method, plan.recall, threads)
