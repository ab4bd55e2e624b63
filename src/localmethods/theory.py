"""What theory says of local methods, and two checks of your own table.

A bandwidth is the kernel's standard deviation, as everywhere here, so the kernel's μ₂ is 1. The
formulas take numbers or arrays.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from localmethods.neighbors.answering import LocalEstimator
from localmethods.neighbors.checks import Locality
from localmethods.neighbors.classifying import Classifying
from localmethods.neighbors.knn import KNNClassifier, KNNRegressor
from localmethods.search.index import check_k
from localmethods.sums.kernels import Kernel, KernelLike
from localmethods.tables.items import read_table

__all__ = [
    "BayesError",
    "Locality",
    "amise",
    "bayes_error_range",
    "best_bandwidth",
    "bias",
    "check_bayes_error",
    "check_locality",
    "convergence_rate",
    "cover_hart_bound",
    "equivalent_sample_size",
    "kernel_efficiency",
    "neighborhood_edge",
    "normal_roughness",
    "variance",
]


def _checked(
    name: str, value: Any, least: float = 0.0, most: float = math.inf, may_be_least: bool = False
) -> Any:
    values = np.asarray(value, np.float64)
    is_above = values >= least if may_be_least else values > least
    if not (is_above & (values <= most) & np.isfinite(values)).all():
        start = f"{least:g} or more" if may_be_least else f"above {least:g}"
        end = f" and at most {most:g}" if most < math.inf else ""
        raise ValueError(f"{name} must be {start}{end}; got {value!r}.")
    return values[()]


def neighborhood_edge(k: Any, n: Any, d: Any) -> Any:
    """Return (k / n)^(1/d): the edge of a box that holds k of n uniform rows in the unit cube.

    >>> print(neighborhood_edge(5, 100, 100).round(2))
    0.97
    """
    share = _checked("k / n", _checked("k", k) / _checked("n", n), most=1)
    return share ** (1 / _checked("d", d))


def bias(bandwidth: Any, second_derivative: Any) -> Any:
    """Return h² f″(x) / 2, the leading bias of a kernel density at x."""
    return _checked("bandwidth", bandwidth) ** 2 * np.asarray(second_derivative)[()] / 2


def variance(bandwidth: Any, n: Any, density: Any, kernel: KernelLike = "gaussian") -> Any:
    """Return f(x) R(K) / (n h), the leading variance of a kernel density at x."""
    height = _checked("density", density, may_be_least=True)
    return height * Kernel(kernel).roughness / (_checked("n", n) * _checked("bandwidth", bandwidth))


def normal_roughness(sd: Any = 1.0) -> Any:
    """Return R(f″) = ∫ f″² for a normal density, which is 3 / (8 √π sd⁵)."""
    return 3 / (8 * math.sqrt(math.pi) * _checked("sd", sd) ** 5)


def amise(bandwidth: Any, n: Any, roughness: Any, kernel: KernelLike = "gaussian") -> Any:
    """Return R(K) / (n h) + h⁴ R(f″) / 4, the asymptotic mean integrated squared error.

    ``roughness`` is R(f″), the integral of the square of the true density's second derivative.
    """
    squared_bias = bias(bandwidth, 1.0) ** 2 * _checked("roughness", roughness, may_be_least=True)
    return variance(bandwidth, n, 1.0, kernel) + squared_bias


def best_bandwidth(n: Any, roughness: Any, kernel: KernelLike = "gaussian") -> Any:
    """Return (R(K) / (n R(f″)))^(1/5), at which `amise` is least, and falls as n^(−4/5).

    >>> print(best_bandwidth(1, normal_roughness()).round(3))
    1.059
    """
    return (Kernel(kernel).roughness / (_checked("n", n) * _checked("roughness", roughness))) ** 0.2


def kernel_efficiency(kernel: KernelLike) -> float:
    """Return the share of a kernel's rows with which Epanechnikov's, the best, would do as well."""
    return float(Kernel(kernel).efficiency)


def convergence_rate(d: Any = 1, smoothness: Any = 2.0) -> Any:
    """Return 2α / (d + 2α): squared error falls as n to minus this, for an α-Hölder target.

    Kernel densities and local lines can use a smoothness of up to 2.

    >>> print(convergence_rate(d=1))
    0.8
    """
    twice = 2 * _checked("smoothness", smoothness)
    return twice / (_checked("d", d) + twice)


def equivalent_sample_size(n: Any, d: Any, new_d: Any, smoothness: Any = 2.0) -> Any:
    """Return the rows that ``new_d`` columns need to match n rows in d, by the rates alone.

    >>> print(equivalent_sample_size(100, d=1, new_d=6).round())
    10000.0
    """
    power = convergence_rate(d, smoothness) / convergence_rate(new_d, smoothness)
    return _checked("n", n) ** power


def _worst_error(n_classes: int) -> float:
    check_k(n_classes, math.inf, "n_classes")
    return 1 - 1 / float(_checked("n_classes", n_classes, least=1))


def cover_hart_bound(bayes_error: Any, n_classes: int = 2) -> Any:
    """Return R*(2 − g R* / (g − 1)): the most that 1-NN errs in the limit (Cover and Hart 1967)."""
    worst = _worst_error(n_classes)
    least = _checked("bayes_error", bayes_error, most=worst, may_be_least=True)
    return least * (2 - least / worst)


def bayes_error_range(nearest_error: Any, n_classes: int = 2) -> tuple[Any, Any]:
    """Return the least and the greatest Bayes error that a limiting 1-NN error allows.

    >>> print(*np.round(bayes_error_range(0.18), 3))
    0.1 0.18
    """
    worst = _worst_error(n_classes)
    error = np.minimum(_checked("nearest_error", nearest_error, most=1, may_be_least=True), worst)
    return worst * (1 - np.sqrt(1 - error / worst)), error


class BayesError(NamedTuple):
    """The range of the least error that any classifier could have on these columns."""

    low: float
    high: float
    nearest_error: float
    """The leave-one-out error of 1-NN, from which both follow."""
    standard_error: float
    """Of that error."""


def _check_model(X: Any, allowed: type, settings: dict[str, Any]) -> None:
    if isinstance(X, allowed) and settings:
        raise ValueError(
            f"A model brings its own settings. Leave out {', '.join(settings)}, or pass its table."
        )
    if hasattr(X, "get_params") and not isinstance(X, allowed):
        raise TypeError(f"A {type(X).__name__} cannot be checked. Pass its table.")


def check_bayes_error(X: Any, y: Any = None, **settings: Any) -> BayesError:
    """Return Cover and Hart's range for a table's Bayes error.

    It holds in the limit of many rows. Where neighbourhoods are not local, 1-NN errs more than its
    limit, and the true Bayes error may lie below the range.

    Parameters
    ----------
    X : table, or a fitted `KNNClassifier` or `RadiusClassifier`
        A model brings its own rows and distance.
    y : array-like of shape (n_rows,)
    **settings
        For the `KNNClassifier` that measures a table, such as ``metric`` and ``scale``.
    """
    _check_model(X, Classifying, settings)
    model = X if isinstance(X, Classifying) else KNNClassifier(1, **settings).fit(X, y)
    error, standard_error = model._nearest_error()
    low, high = bayes_error_range(error, max(len(model.classes_), 2))
    return BayesError(float(low), float(high), error, standard_error)


def check_locality(X: Any, n_neighbors: int | None = None, **settings: Any) -> Locality:
    """Return how local a table's neighbourhoods are. Compare its edge with `neighborhood_edge`.

    Parameters
    ----------
    X : table, or a fitted kNN or radius estimator
    n_neighbors : int, optional
        By default the model's own, or 5 for a table.
    **settings
        As for `check_bayes_error`.
    """
    _check_model(X, LocalEstimator, settings)
    if isinstance(X, LocalEstimator):
        return X._locality(n_neighbors)
    n_rows = read_table(X, callable(settings.get("metric"))).n_rows
    model = KNNRegressor(min(5, n_rows) or 1, **settings).fit(X, np.zeros(n_rows))
    return model._locality(n_neighbors)
