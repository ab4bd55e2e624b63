"""Every method with its defaults, from 100 rows to a million, on data that nothing was tuned to."""

import time
import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

import localmethods as lm
from benchmarks.racing import duration

SIZES = (100, 10_000, 100_000, 1_000_000)
_MOST_GROWTH = 20
_PATIENCE_SECONDS = 25.0
"""A size is skipped if the growth so far says that it would take longer."""


def table(shape: str, n_rows: int) -> tuple[pl.DataFrame, Any]:
    """Return two columns and a noisy function of them."""
    random = np.random.default_rng(7)
    values = random.standard_t(2, (n_rows, 2))
    if shape == "clustered":
        values = (
            random.normal(size=(n_rows, 2)) / 8
            + random.normal(size=(30, 2))[random.integers(30, size=n_rows)]
        )
    elif shape == "duplicated":
        values = random.normal(size=(n_rows, 2)).round(1)
    y = np.sin(2 * values[:, 0]) + np.tanh(values[:, 1]) + random.normal(size=n_rows) / 2
    return pl.DataFrame(values, ["a", "b"]), y


def _asked(
    kind: Any, method: str, columns: int = 2, has_classes: bool = False, **settings: Any
) -> Callable[..., Any]:
    def job(X: pl.DataFrame, y: Any) -> Any:
        X = X[:, :columns]
        return getattr(kind(**settings).fit(X, y > 0 if has_classes else y), method)(X)

    return job


JOBS: dict[str, Callable[..., Any]] = {
    "`NeighborIndex`, k = 10": lambda X, y: lm.NeighborIndex(X).query(X, 10),
    "`KNNClassifier`": _asked(lm.KNNClassifier, "predict_proba", has_classes=True),
    "`KNNRegressor`, intervals": _asked(lm.KNNRegressor, "predict_interval"),
    "`RadiusRegressor`": _asked(lm.RadiusRegressor, "predict"),
    "`BayesianKNNClassifier`": _asked(lm.BayesianKNNClassifier, "predict_proba", has_classes=True),
    "`condense`": lambda X, y: lm.condense(X, y > 0),
    "`edit`": lambda X, y: lm.edit(X, y > 0),
    "`KernelDensity`": _asked(lm.KernelDensity, "pdf"),
    "the same, one column, `cdf`": _asked(lm.KernelDensity, "cdf", 1),
    "the same, Epanechnikov": _asked(lm.KernelDensity, "pdf", kernel="epanechnikov"),
    "the same, adaptive": _asked(lm.KernelDensity, "pdf", adaptive="abramson"),
    "`Histogram`": _asked(lm.Histogram, "pdf"),
    "`KNNDensity`": _asked(lm.KNNDensity, "pdf"),
    "`NadarayaWatson`": _asked(lm.NadarayaWatson, "predict"),
    "`LocalPolynomial`": _asked(lm.LocalPolynomial, "predict"),
    "the same, one column, bands": _asked(lm.LocalPolynomial, "confidence_interval", 1),
    "`Loess`": _asked(lm.Loess, "predict"),
    "the same, one column": _asked(lm.Loess, "predict", 1),
    "`SmoothingSpline`": _asked(lm.SmoothingSpline, "predict", 1),
    "`KernelDensityClassifier`": _asked(
        lm.KernelDensityClassifier, "predict_proba", has_classes=True
    ),
    "`NaiveBayes`": _asked(lm.NaiveBayes, "predict_proba", has_classes=True),
}


def _times(job: Callable[..., Any], shape: str) -> list[float]:
    job(*table(shape, 2000))
    times: list[float] = []
    for n_rows in SIZES:
        growth = max(times[-1] / times[-2], 10) if len(times) > 2 else 10
        if times and times[-1] * growth > _PATIENCE_SECONDS:
            break
        data, began = table(shape, n_rows), time.perf_counter()
        job(*data)
        times.append(time.perf_counter() - began)
    return times


def run(
    only: str = "", shapes: tuple[str, ...] = ("clustered", "heavy-tailed", "duplicated")
) -> bool:
    """Print each job's worst time over the shapes, and return whether none grew too fast."""
    print(f"| Job | {' | '.join(f'{size:,}' for size in SIZES)} | Growth |\n|---|{'--:|' * 5}")
    passed = True
    for name, job in ((name, job) for name, job in JOBS.items() if only in name):
        with warnings.catch_warnings(action="ignore"):
            runs = [_times(job, shape) for shape in shapes]
        length = min(map(len, runs))
        cells = [duration(max(each[at] for each in runs)) for at in range(length)]
        steps = [b / a for each in runs for a, b in pairwise(each[1:])]
        growth = f"{max(steps):.0f}{' OVER' * (max(steps) > _MOST_GROWTH)}" if steps else ""
        passed &= "OVER" not in growth
        print(
            f"| {name} | {' | '.join(cells + [''] * (len(SIZES) - length))} | {growth} |",
            flush=True,
        )
    return passed
