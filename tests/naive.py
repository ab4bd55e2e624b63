"""Slow, plain twins of the fast code, and random tables to try both on."""

import numpy as np
import pandas as pd

SHAPES = ["normal", "clustered", "skewed", "grid", "duplicated", "offset", "outlier"]


def points(shape, n_rows, n_columns, seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(n_rows, n_columns))
    if shape == "clustered":
        return values * 1e-3 + random.normal(size=(4, n_columns))[random.integers(4, size=n_rows)]
    if shape == "skewed":
        return np.exp(4 * values)
    if shape == "grid":
        return random.integers(3, size=values.shape).astype(float)
    if shape == "duplicated":
        return values[random.integers(min(n_rows, 5), size=n_rows)]
    if shape == "offset":
        return 1.7e9 + values
    if shape == "outlier":
        values[random.integers(n_rows)] = 1e25
    return values


def mixed_table(n_rows, seed, gaps=0.1):
    """Return rounded numbers, categories and truth values with gaps, a class and a number."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "length": random.normal(size=n_rows).round(1),
            "income": random.lognormal(size=n_rows).round(2),
            "color": random.choice(["red", "green", "blue"], n_rows),
            "rooms": random.integers(4, size=n_rows) * 1.0,
            "is_new": random.random(n_rows) < 0.4,
        }
    )
    signal = X.length + np.log(X.income + 0.1) + (X.color == "red") + random.normal(size=n_rows) / 2
    for name in "length", "color":
        X[name] = X[name].mask(random.random(n_rows) < gaps)
    labels = np.array(["low", "mid", "high"])[np.digitize(signal, [0, 1])]
    return X, labels, signal.to_numpy()


def mixed_gaps(X, Q, standardize=False):
    """Return the gap in each column between each query and row, by the documented rules."""
    gaps = []
    for name in X:
        x, q = X[name], Q[name]
        x_missing, q_missing = x.isna().to_numpy(), q.isna().to_numpy()[:, None]
        if x.dtype.kind in "fi":
            mean, sd = x.mean(), x.std()
            gap = np.abs(q.to_numpy()[:, None] - x.to_numpy())
            gap = np.where(x_missing, np.hypot(q.to_numpy()[:, None] - mean, sd), gap)
            gap = np.where(q_missing, sd * ~x_missing * x_missing.any(), gap)
            gaps.append(gap / sd if standardize else gap)
        else:
            gap = q.to_numpy(object)[:, None] != x.to_numpy(object)
            gaps.append(np.where(q_missing, ~x_missing * x_missing.any(), gap) * 1.0)
    return np.stack(gaps, axis=2)


def gower(X, Q, weights):
    total, shared = np.zeros((2, len(Q), len(X)))
    for name, weight in zip(X, weights, strict=True):
        x, q = X[name], Q[name]
        is_known = x.notna().to_numpy() & q.notna().to_numpy()[:, None]
        if x.dtype.kind in "fi":
            gap = np.abs(q.to_numpy()[:, None] - x.to_numpy()) / (x.max() - x.min())
        else:
            gap = q.to_numpy(object)[:, None] != x.to_numpy(object)
        total += weight * np.where(is_known, gap, 0)
        shared += weight * is_known
    return np.where(shared > 0, total / np.maximum(shared, 1e-300), 1.0)


KERNELS = {
    "uniform": np.ones_like,
    "peaked": lambda u: (1 - u) ** 2,
    "triangular": lambda u: 1 - u,
    "epanechnikov": lambda u: 1 - u**2,
    "biweight": lambda u: (1 - u**2) ** 2,
    "triweight": lambda u: (1 - u**2) ** 3,
    "tricube": lambda u: (1 - u**3) ** 3,
    "cosine": lambda u: (1 + np.cos(np.pi * u)) / 2,
    "optcosine": lambda u: np.cos(np.pi * u / 2),
}


def knn_votes(distances, k, weights="uniform", ties="share"):
    """Return every row's vote for one query."""
    kth = np.sort(distances)[k - 1]
    is_tied = np.abs(distances - kth) < 1e-9
    is_inside = (distances < kth) & ~is_tied
    portion = (k - is_inside.sum()) / is_tied.sum() if ties == "share" else 1.0
    votes = is_inside + is_tied * portion
    if weights == "distance":
        nearest = distances.min()
        return votes * (distances < 1e-9 if nearest < 1e-9 else nearest / distances)
    edge = distances[votes == 0].min(initial=np.inf)
    return votes * KERNELS[weights](np.minimum(distances / edge, 1))
