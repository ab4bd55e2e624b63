"""`select_bandwidth`, and the selectors by name."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.bandwidth import cross_validation, matrix, plug_in
from localmethods.bandwidth.joint import joint_bandwidth
from localmethods.bandwidth.likelihood import most_likely
from localmethods.bandwidth.lines import Line
from localmethods.bandwidth.safe import rule_of_thumb, safe_bandwidth, untied
from localmethods.engine.threads import serial_blas, thread_count
from localmethods.sums.folds import Fold, folded
from localmethods.sums.kernels import Kernel, KernelLike
from localmethods.tables.frames import Table
from localmethods.tables.observations import Observations, read_observations
from localmethods.tables.schema import listed, warn

METHODS = ("auto", "silverman", "normal", "sj", "dpi", "isj", "ucv", "bcv", "mlcv", "plugin")

_FOR_ONE_COLUMN: dict[str, Callable[[Line], float]] = {
    "auto": lambda line: safe_bandwidth(untied(line)),
    "silverman": partial(rule_of_thumb, factor=0.9),
    "normal": partial(rule_of_thumb, factor=1.06),
    "sj": plug_in.sheather_jones,
    "dpi": plug_in.sheather_jones_direct,
    "isj": plug_in.improved_sheather_jones,
    "ucv": cross_validation.unbiased,
    "bcv": cross_validation.biased,
    "plugin": plug_in.wand_jones,
}
_RULES_OF_THUMB = ("silverman", "normal")


def select_bandwidth(
    X: Any,
    method: str = "auto",
    kernel: KernelLike = "gaussian",
    *,
    sample_weight: Any = None,
    counts: Any = None,
    n_jobs: int | None = -1,
) -> float | FloatArray:
    """Choose the bandwidth of a kernel density: the kernel's standard deviation.

    Parameters
    ----------
    X : table of shape (n_rows,) or (n_rows, n_columns)
    method : str, default="auto"
        "auto" is Sheather and Jones's, made safe against rounding, point masses and distant
        clusters. "silverman" and "normal" are R's ``bw.nrd0`` and ``bw.nrd``; "sj" and "dpi" are
        its ``bw.SJ``; "isj" is Botev's; "ucv", "bcv" and "mlcv" are unbiased, biased and likelihood
        cross-validation; "plugin" is Duong and Hazelton's.
    kernel : str, callable or Kernel, default="gaussian"
    sample_weight : array-like of shape (n_rows,), optional
        Relative importance. Unequal weights count for fewer rows.
    counts : array-like of shape (n_rows,), optional
        Whole numbers. The result is that of repeating each row so many times.
    n_jobs : int, default=-1

    Returns
    -------
    float or ndarray
        A float for one column. For more, the kernel's covariance matrix from "auto", "normal" and
        "plugin", and otherwise one bandwidth for each column.

    Examples
    --------
    >>> round(select_bandwidth([1.0, 2.0, 2.5, 4.0, 7.0], "silverman"), 4)
    0.9736
    """
    rows = read_observations(Table(X), sample_weight, counts, thread_count(n_jobs)).complete()
    chosen = select(rows, method, Kernel(kernel), [Fold()] * rows.cells.shape[1])
    return chosen.item() if chosen.size == 1 else chosen


def select(rows: Observations, method: str, kernel: Kernel, folds: list[Fold]) -> FloatArray:
    """Return a bandwidth for each column, or a matrix, for rows that lie within their folds."""
    if not isinstance(method, str) or method not in METHODS:
        hint = " Scott's rule is 'normal'." * (method == "scott")
        raise ValueError(f"Unknown bandwidth method {method!r}. Use {listed(METHODS, 10)}.{hint}")
    rows.refuse_constant("A bandwidth", "Give the bandwidth as a number.")
    rows, folds = _centered(rows, folds)
    with serial_blas():
        chosen = _for_gaussian(rows, method, kernel.is_gaussian, folds)
    if method in _RULES_OF_THUMB:
        return chosen
    n_columns = len(folds)
    factor = (kernel.roughness / plug_in.GAUSSIAN_ROUGHNESS) ** (n_columns / (n_columns + 4))
    return np.asarray(chosen * factor**chosen.ndim)


def _for_gaussian(rows: Observations, method: str, may_tilt: bool, folds: list[Fold]) -> FloatArray:
    n_columns, size = len(folds), rows.size
    if method == "mlcv":
        return most_likely(rows)
    if n_columns > 1 and method == "auto":
        return joint_bandwidth(rows, not (may_tilt and all(fold.is_open for fold in folds)))
    if n_columns > 1 and method in ("normal", "plugin"):
        return _matrix(rows, method)
    widths = [_for_column(rows, at, method, fold) for at, fold in enumerate(folds)]
    widening = matrix.normal_factor(n_columns, size) / matrix.normal_factor(1, size)
    return np.array([width * widening for width in widths])


def _for_column(rows: Observations, column: int, method: str, fold: Fold) -> float:
    line = Line(rows.column(column), fold)
    width = _FOR_ONE_COLUMN[method](line)
    if method in ("sj", "dpi", "isj", "plugin") and width < untied(line).step / 4:
        warn(
            f"{method!r} has collapsed onto the tied values of column "
            f"{rows.schema.names[column]!r}, and gives a spike at each. 'auto' allows for rounding."
        )
    return width


def _matrix(rows: Observations, method: str) -> FloatArray:
    n_columns = rows.cells.shape[1]
    if method == "plugin" and n_columns > matrix.MOST_PLUG_IN_COLUMNS:
        raise ValueError(
            f"'plugin' takes at most {matrix.MOST_PLUG_IN_COLUMNS} columns; got {n_columns}. "
            "Use 'auto'."
        )
    mean, covariance = matrix.covariance(rows.distinct)
    sds = np.sqrt(np.diag(covariance))
    correlations = covariance / sds / sds[:, None]
    if np.linalg.eigvalsh(correlations)[0] < 1e-12:
        raise ValueError(
            f"{method!r} needs a covariance that is not singular, but some column is a linear "
            "function of the others. Leave it out, or use 'auto'."
        )
    if method == "normal":
        return np.asarray(covariance * matrix.normal_factor(n_columns, rows.size) ** 2)
    root = sds[:, None] * matrix.matrix_power(correlations, 0.5)
    sample = rows.distinct.sample(matrix.pilot_rows(n_columns))
    sphered = sample._replace(points=np.linalg.solve(root, (sample.points - mean).T).T)
    return np.asarray(root @ matrix.plug_in(sphered, rows.size, rows.threads) @ root.T)


def _centered(rows: Observations, folds: list[Fold]) -> tuple[Observations, list[Fold]]:
    """Cut each circle opposite its mean direction, so that where the user cut it cannot matter."""
    if not any(fold.is_periodic for fold in folds):
        return rows, folds
    folds, masses = list(folds), rows.masses
    for column, fold in enumerate(folds):
        if fold.is_periodic:
            angles = (rows.cells[:, column] - fold.low) * (2 * math.pi / fold.width)
            mean = complex(masses @ np.cos(angles), masses @ np.sin(angles))
            # Evenly spread rows have no mean direction. An odd fraction keeps the cut off ties.
            turned = (np.angle(mean) if abs(mean) > 1e-9 else 0.0) / (2 * math.pi) + 1e-7
            low = fold.low + fold.width * (turned - 0.5)
            folds[column] = Fold(low, low + fold.width, is_periodic=True)
    return rows.moved(partial(folded, folds=folds)), folds
