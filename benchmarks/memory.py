"""Peak memory of the whole process on five million rows, against its allowance."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import localmethods as lm
from benchmarks.racing import duration, in_new_process, peak_megabytes

_ROWS = 5_000_000
_QUERIES = 500_000


def _search(X: Any, Q: Any) -> list[Any]:
    return list(lm.NeighborIndex(X).query(Q, 10))


def _classify(X: Any, Q: Any, y: Any) -> list[Any]:
    return [lm.KNNClassifier().fit(X, y).predict_proba(Q)]


def _regress(X: Any, Q: Any, y: Any) -> list[Any]:
    return [lm.KNNRegressor().fit(X, y).predict(Q)]


def _density(X: Any, Q: Any) -> list[Any]:
    return [lm.KernelDensity().fit(X).pdf(Q)]


def _measure(
    job: Callable[..., list[Any]], n_columns: int, n_rows: int
) -> tuple[float, float, float]:
    random = np.random.default_rng(0)
    data = [random.normal(size=(size, n_columns)) for size in (n_rows, n_rows * _QUERIES // _ROWS)]
    if job in (_classify, _regress):
        y = random.normal(size=n_rows)
        y += data[0][:, 0]
        y += data[0][:, 1]
        data.append(y if job is _regress else (y > 0).astype(np.int64))
        del y
    began = time.perf_counter()
    results = job(*data)
    allowed = (
        3 * sum(each.nbytes for each in data) + sum(each.nbytes for each in results)
    ) / 1e6 + 300
    return time.perf_counter() - began, peak_megabytes(), allowed


def run() -> bool:
    """Print a Markdown table, and return whether every peak was within its allowance."""
    print("| Job, on 5,000,000 rows and 500,000 queries | Time | Peak MB | Allowed MB |")
    print("|---|--:|--:|--:|")
    passed = True
    for name, job, widths in [
        ("`NeighborIndex`, k = 10", _search, (3, 8)),
        ("`KNNClassifier()`", _classify, (3, 8)),
        ("`KNNRegressor()`", _regress, (3, 8)),
        ("`KernelDensity()`", _density, (1, 2, 3)),
    ]:
        for n_columns in widths:
            in_new_process(_measure, job, n_columns, 10_000)  # Leaves compiled code in the cache.
            seconds, peak, allowed = in_new_process(_measure, job, n_columns, _ROWS)
            passed &= peak <= allowed
            print(
                f"| {name}; {n_columns} column{'s' * (n_columns > 1)} | {duration(seconds)} "
                f"| {peak:.0f}{' OVER' * (peak > allowed)} | {allowed:.0f} |",
                flush=True,
            )
    return passed
