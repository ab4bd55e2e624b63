"""The races for the smoothers and naive Bayes."""

from functools import partial
from typing import Any

import numpy as np

import localmethods as lm
from benchmarks import datasets
from benchmarks.racing import Race, Timed, run_r

_IN_R = """
suppressMessages(library(KernSmooth))
x <- readBin("x", "double", 1e7)
y <- readBin("y", "double", 1e7)
seconds <- min(replicate(3, system.time(answer <<- {})[["elapsed"]]))
cat(seconds, answer)
"""


def _truth(x: Any) -> Any:
    return np.sin(1.5 * x) + x / 2


def curve(shape: str, n_rows: int) -> tuple[Any, Any, Any]:
    """Return x, y, and points in the central 98% of x."""
    x = datasets.points(shape, n_rows, 1, 0)[0][:, 0]
    x = np.log1p(x) if shape == "skewed" else x
    x = (x - x.mean()) / x.std()
    y = _truth(x) + np.random.default_rng(1).normal(size=n_rows) / 2
    return x, y, np.quantile(x, np.linspace(0.01, 0.99, 2000))


def _in_r(expression: str, x: Any, y: Any, _: Any) -> Timed:
    numbers = run_r(_IN_R.replace("{}", expression), {"x": x.tobytes(), "y": y.tobytes()})
    return Timed(numbers[0], numbers[1:])


def local_linear(x: Any, y: Any, queries: Any) -> Any:
    return lm.LocalPolynomial(0.1).fit(x, y).predict(queries)


def local_linear_by_statsmodels(x: Any, y: Any, queries: Any) -> Any:
    from statsmodels.nonparametric.kernel_regression import KernelReg

    return KernelReg(y, x, "c", "ll", [0.1]).fit(queries)[0]


def chosen_curve(x: Any, y: Any, queries: Any) -> Any:
    model = lm.LocalPolynomial().fit(x, y)
    return model.predict(np.linspace(x.min(), x.max(), 401)), x


def is_as_near_the_truth(ours: Any, theirs: Any) -> bool:
    """Compare squared errors on R's grid, weighted by the rows near each of its points."""
    values, x = ours
    grid = np.linspace(x.min(), x.max(), 401)
    weights = np.bincount(np.rint((x - grid[0]) / (grid[1] - grid[0])).astype(int))
    misses = np.nan_to_num(np.array([values, theirs]) - _truth(grid)).clip(-1e9, 1e9)
    errors = misses**2 @ weights
    return bool(errors[0] <= 1.5 * errors[1])


def loess(x: Any, y: Any, _: Any) -> Any:
    return lm.Loess(0.1, 1, robust=True).fit(x, y).predict(x), x


def is_near_at_the_rows(ours: Any, theirs: Any, tolerance: float) -> bool:
    values, x = ours
    return bool(np.median(abs(values[np.argsort(x)][::100] - theirs)) < tolerance)


def spline(x: Any, y: Any, _: Any) -> Any:
    return lm.SmoothingSpline().fit(x, y).predict(x), x


def is_as_near_at_the_rows(ours: Any, theirs: Any) -> bool:
    values, x = ours
    order = np.argsort(x)[::100]
    return bool(np.std(values[order] - _truth(x[order])) <= 1.1 * np.std(theirs - _truth(x[order])))


def labelled(shape: str) -> tuple[Any, ...]:
    X, Q = datasets.points(shape, 100_000, 20, 100_000)
    random = np.random.default_rng(1)
    y, truth = (
        np.argmax(np.arcsinh(each[:, :3]) + random.gumbel(size=(len(X), 3)), 1) for each in (X, Q)
    )
    return X, y, Q, truth


def _log_loss(model: Any, X: Any, y: Any, Q: Any, truth: Any) -> float:
    shares = model.fit(X, y).predict_proba(Q)[np.arange(len(Q)), truth]
    return float(-np.log(np.maximum(shares, 1e-15)).mean())


def naive_bayes(*data: Any) -> float:
    return _log_loss(lm.NaiveBayes(), *data)


def gaussian_nb(*data: Any) -> float:
    from sklearn.naive_bayes import GaussianNB

    return _log_loss(GaussianNB(), *data)


def no_worse(ours: float, theirs: float) -> bool:
    return ours <= 1.03 * theirs


_SHAPES = ("normal", "clustered", "skewed", "duplicated")
_EVERY_100 = "[seq(1, length(x), 100)]"
_JOBS: list[Any] = [
    (
        "Local linear; 20,000 rows {}; 2,000 points",
        20_000,
        "statsmodels",
        100,
        local_linear,
        local_linear_by_statsmodels,
        partial(np.allclose, rtol=0, atol=1e-6),
    ),
    (
        "Chosen bandwidth and curve; 1,000,000 rows {}",
        10**6,
        "R dpill, locpoly",
        2,
        chosen_curve,
        partial(
            _in_r, "{h <- dpill(x, y); locpoly(x, y, bandwidth = if (is.finite(h)) h else 0.1)$y}"
        ),
        is_as_near_the_truth,
    ),
    (
        "Robust loess; 100,000 rows {}",
        10**5,
        "R lowess",
        1,
        loess,
        partial(_in_r, f"lowess(x, y, f = 0.1)$y{_EVERY_100}"),
        partial(is_near_at_the_rows, tolerance=0.01),
    ),
    (
        "Spline by GCV; 100,000 rows {}",
        10**5,
        "R smooth.spline",
        3,
        spline,
        partial(_in_r, f"predict(smooth.spline(x, y, all.knots = TRUE), sort(x){_EVERY_100})$y"),
        is_as_near_at_the_rows,
    ),
]

RACES = [
    *(
        Race(name.format(shape), peer, floor, partial(curve, shape, n_rows), *sides)
        for name, n_rows, peer, floor, *sides in _JOBS
        for shape in _SHAPES
    ),
    *(
        Race(
            f"Naive Bayes; 100,000 × 20 {shape}; as many queries",
            "GaussianNB",
            0.1,
            partial(labelled, shape),
            naive_bayes,
            gaussian_nb,
            no_worse,
        )
        for shape in _SHAPES
    ),
]
