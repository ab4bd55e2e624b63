"""Kernel densities by their definitions, with nothing shared with the library."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.special import logsumexp
from scipy.stats import norm

SHAPES = {
    "uniform": lambda u: 1 + 0 * u,
    "triangular": lambda u: 1 - u,
    "epanechnikov": lambda u: 1 - u**2,
    "biweight": lambda u: (1 - u**2) ** 2,
    "triweight": lambda u: (1 - u**2) ** 3,
    "tricube": lambda u: (1 - u**3) ** 3,
    "cosine": lambda u: 2 * np.cos(np.pi * u / 2) ** 2,
    "optcosine": lambda u: np.cos(np.pi * u / 2),
}
KERNELS = ["gaussian", *SHAPES]


def normal_scores(n):
    return norm.ppf((np.arange(n) + 0.5) / n)


@cache
def area_and_half_width(name):
    area = 2 * quad(SHAPES[name], 0, 1)[0]
    return area, (2 * quad(lambda u: u * u * SHAPES[name](u), 0, 1)[0] / area) ** -0.5


def log_kernel(name, u):
    if name == "gaussian":
        return -u * u / 2 - np.log(2 * np.pi) / 2
    area, half_width = area_and_half_width(name)
    u = abs(u) / half_width
    with np.errstate(divide="ignore"):
        return np.log(np.where(u <= 1, SHAPES[name](np.minimum(u, 1)), 0) / area / half_width)


def log_terms(X, Q, bandwidth, kernel="gaussian", scales=1.0):
    """The log of each row's kernel at each query. ``scales`` broadcasts to (queries, rows)."""
    X, Q = np.reshape(X, (len(X), -1)), np.reshape(Q, (len(Q), -1))
    root = np.eye(X.shape[1]) * bandwidth
    if np.ndim(bandwidth) == 2:
        values, vectors = np.linalg.eigh(bandwidth)
        root = (vectors * np.sqrt(values)) @ vectors.T
    gaps = (Q[:, None] - X) @ np.linalg.inv(root) / np.asarray(scales)[..., None]
    volume = np.linalg.slogdet(root)[1] + X.shape[1] * np.log(scales)
    return log_kernel(kernel, gaps).sum(axis=2) - volume


def logpdf(X, Q, bandwidth, kernel="gaussian", weights=None, scales=1.0):
    weights = np.ones(len(X)) if weights is None else weights
    terms = log_terms(X, Q, bandwidth, kernel, scales) + np.log(weights / weights.sum())
    with np.errstate(divide="ignore"):
        return logsumexp(terms, axis=1)


def r_cases(name):
    """Each case of a reference file as (case, X), for parametrising."""
    file = json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())
    return [
        pytest.param(
            case,
            np.column_stack([file["data"][case["data"]]["columns"][x] for x in case["x"]]),
            id=case["id"],
        )
        for case in file["cases"]
    ]


def r_tables(name):
    """Each case of a reference file as (case, X, y, queries), with X and the queries as frames."""
    file = json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())
    tables = {key: pd.DataFrame(table["columns"]) for key, table in file["data"].items()}
    return [
        pytest.param(
            case,
            tables[case["data"]][case["x"]],
            tables[case["data"]][case["y"]],
            pd.DataFrame(case["query"]),
            id=case["id"],
        )
        for case in file["cases"]
    ]
