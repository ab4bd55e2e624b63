"""The tables of the wide benchmark."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.datasets import real_table

SHAPES = ("clustered", "heavy-tailed", "duplicated")
QUERIES = 10_000


class Data(NamedTuple):
    """Rows, a noisy function of them as numbers and as classes, and some queries."""

    X: Any
    y: Any
    classes: Any
    Q: Any

    @property
    def weights(self) -> Any:
        return 1.0 + np.arange(len(self.y)) % 7


def _numbers(shape: str, n_rows: int, n_columns: int, random: Any) -> Any:
    if shape == "heavy-tailed":
        return random.standard_t(2, (n_rows, n_columns))
    values = random.normal(size=(n_rows, n_columns))
    if shape == "duplicated":
        return values.round(1)
    centers = np.random.default_rng(3).normal(size=(30, n_columns))
    return values / 8 + centers[random.integers(30, size=n_rows)]


def _simulated(shape: str, n_rows: int, n_columns: int, seed: int) -> tuple[Any, Any]:
    random = np.random.default_rng(seed)
    values = _numbers(shape, n_rows, n_columns, random)
    y = np.sin(2 * values[:, 0]) + np.tanh(values[:, -1]) + random.normal(size=n_rows) / 2
    if shape == "gaps":
        values[random.random(values.shape) < 0.05] = np.nan
    if shape != "categorical":
        return values, y
    frame = pd.DataFrame({"size": values[:, 0]})
    for at in range(1, n_columns):
        codes = random.zipf(1.5, n_rows) % (2, 4, 12, 300)[at % 4]
        frame[f"kind{at}"] = np.char.add("level ", np.arange(300).astype(str))[codes]
        y += (codes == 1) / at
    return frame, y


def _flights(n_rows: int, n_columns: int) -> tuple[Any, Any]:
    """Return flights from New York in 2013, of which there are 327,346."""
    X, y = real_table("nycflights13", "flights", "arr_delay")
    names = ["dep_delay", "air_time", "distance", "dep_time", "month", "carrier", "origin", "dest"]
    rows = np.random.default_rng(0).permutation(len(X))[:n_rows]
    X = X[names[:n_columns]].iloc[rows]
    return X.to_numpy(float) if n_columns <= 5 else X, y.to_numpy()[rows]


def make(shape: str, n_rows: int, n_columns: int) -> Data:
    """Return a table, with as many queries as rows, up to ``QUERIES``."""
    n_queries = min(n_rows, QUERIES)
    if shape == "flights":
        X, y = _flights(n_rows + n_queries, n_columns)
        X, y, Q = X[n_queries:], y[n_queries:], X[:n_queries]
    else:
        X, y = _simulated(shape, n_rows, n_columns, 7)
        Q = _simulated(shape, n_queries, n_columns, 8)[0]
    return Data(X, y, y > np.median(y), Q)
