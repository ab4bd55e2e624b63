"""The races for densities, bandwidths and histograms."""

import warnings
from functools import partial
from typing import Any

import numpy as np

import localmethods as lm
from benchmarks import datasets
from benchmarks.racing import Race, Timed, run_r

_SJ_IN_R = """
x <- readBin("values", "double", 1e7)
once <- function() system.time(try(bw.SJ(x), silent = TRUE))[["elapsed"]]
cat(min(replicate(8, once())))
"""
_CHECKED = 60


def at_points(X: Any, Q: Any) -> Any:
    scotts_matrix = np.cov(X.T, ddof=1) * len(X) ** (-2 / (X.shape[1] + 4))
    return lm.KernelDensity(np.atleast_2d(scotts_matrix)).fit(X).pdf(Q)


def at_points_by_default(X: Any, Q: Any) -> Any:
    model = lm.KernelDensity().fit(X)
    return model.pdf(Q), model.bandwidth_matrix_, X, Q


def at_points_by_scipy(X: Any, Q: Any) -> Any:
    from scipy.stats import gaussian_kde

    return gaussian_kde(X.T)(Q.T)


def _direct(X: Any, Q: Any, matrix: Any) -> Any:
    from scipy.stats import multivariate_normal

    return np.array([multivariate_normal(query, matrix).pdf(X).mean() for query in Q])


def is_the_direct_sum(ours: Any, theirs: Any) -> bool:
    values, matrix, X, Q = ours
    return np.allclose(values[:_CHECKED], _direct(X, Q[:_CHECKED], matrix), 1e-6, 1e-300)


def gridded(shape: str, n_rows: int, n_columns: int) -> tuple[Any, ...]:
    X, _ = datasets.points(shape, n_rows, n_columns, 0)
    return X, float(X.std(axis=0).mean() * n_rows ** (-1 / (n_columns + 4))), 4 ** (6 - n_columns)


def on_grid(X: Any, bandwidth: float, size: int) -> Any:
    with warnings.catch_warnings(action="ignore"):  # Skewed rows make the grid coarse.
        return lm.KernelDensity(bandwidth).fit(X).grid(size), bandwidth, X


def on_grid_by_kdepy(X: Any, bandwidth: float, size: int) -> None:
    from KDEpy import FFTKDE

    FFTKDE(bw=bandwidth).fit(X).evaluate(size)


def is_within_a_thousandth(ours: Any, theirs: Any) -> bool:
    """Check against the direct sum: KDEpy's own values are off where its grid is coarse."""
    (axes, values), bandwidth, X = ours
    places = np.argsort(-values, axis=None)[np.geomspace(1, values.size, 12).astype(int) - 1]
    indices = np.unravel_index(places, values.shape)
    Q = np.column_stack([axis[at] for axis, at in zip(np.atleast_2d(axes), indices, strict=True)])
    truth = _direct(X, Q, np.eye(X.shape[1]) * bandwidth**2)
    return np.allclose(values[indices], truth, 0, 1e-3 * truth.max())


def column(shape: str, n_rows: int) -> tuple[Any]:
    return (datasets.points(shape, n_rows, 1, 0)[0][:, 0],)


def sheather_jones(x: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return lm.select_bandwidth(x, "sj"), x


def sheather_jones_in_r(x: Any) -> Timed:
    return Timed(run_r(_SJ_IN_R, {"values": x.tobytes()})[0], None)


def is_rs_with_fine_bins(ours: Any, theirs: Any) -> bool:
    """R's default 1,000 bins are too few for skewed rows, so the check gives it 200,000."""
    bandwidth, x = ours
    script = 'cat(bw.SJ(readBin("values", "double", 1e7), nb = 2e5, tol = 1e-9))'
    return bool(np.isclose(bandwidth, run_r(script, {"values": x.tobytes()})[0], rtol=5e-3))


def likelihood(X: Any, _: Any) -> Any:
    return lm.select_bandwidth(X, "mlcv")


def likelihood_by_statsmodels(X: Any, _: Any) -> Any:
    from statsmodels.nonparametric.kernel_density import KDEMultivariate

    with warnings.catch_warnings(action="ignore"):
        return KDEMultivariate(X, "cc", "cv_ml").bw


def binned(shape: str) -> tuple[Any, ...]:
    (x,) = column(shape, 10_000_000)
    return x, (x.min(), x.max() + 1e-9)


def histogram(x: Any, limits: Any) -> Any:
    return lm.Histogram(100, limits).fit(x).counts_


def histogram_by_fast_histogram(x: Any, limits: Any) -> Any:
    from fast_histogram import histogram1d

    return histogram1d(x, 100, limits)


_SHAPES = ("normal", "clustered", "skewed", "duplicated")
_FLOORS = {1: 500, 2: 50, 4: 10, 8: 10}

RACES = [
    *(
        Race(
            f"Density; 100,000 × {n_columns} {shape}; 10,000 points",
            "SciPy",
            floor,
            partial(datasets.points, shape, 100_000, n_columns, 10_000),
            at_points,
            at_points_by_scipy,
            partial(np.allclose, rtol=1e-6, atol=1e-300),
        )
        for n_columns, floor in _FLOORS.items()
        for shape in _SHAPES
    ),
    *(
        Race(
            f'Density with `"auto"`; 100,000 × {n_columns} normal; 10,000 points',
            "SciPy",
            floor,
            partial(datasets.points, "normal", 100_000, n_columns, 10_000),
            at_points_by_default,
            at_points_by_scipy,
            is_the_direct_sum,
        )
        for n_columns, floor in _FLOORS.items()
    ),
    *(
        Race(
            f"Grid of {size}; {n_rows:,} rows {shape}",
            "KDEpy",
            floor,
            partial(gridded, shape, n_rows, n_columns),
            on_grid,
            on_grid_by_kdepy,
            is_within_a_thousandth,
        )
        for size, n_rows, n_columns, floor in [("1,024", 10**7, 1, 1.5), ("256 × 256", 10**6, 2, 3)]
        for shape in _SHAPES
    ),
    *(
        Race(
            f"Sheather-Jones; 1,000,000 rows {shape}",
            "R bw.SJ",
            2,
            partial(column, shape, 10**6),
            sheather_jones,
            sheather_jones_in_r,
            is_rs_with_fine_bins,
        )
        for shape in _SHAPES
    ),
    *(
        Race(
            f"Likelihood cross-validation; 1,000 × 2 {shape}",
            "statsmodels",
            50,
            partial(datasets.points, shape, 1000, 2, 0),
            likelihood,
            likelihood_by_statsmodels,
            partial(np.allclose, rtol=5e-3, atol=0),
        )
        for shape in ("normal", "clustered")
    ),
    *(
        Race(
            f"Histogram of 100 bins; 10,000,000 rows {shape}",
            "fast-histogram",
            1,
            partial(binned, shape),
            histogram,
            histogram_by_fast_histogram,
            np.array_equal,
        )
        for shape in ("normal", "skewed")
    ),
]
