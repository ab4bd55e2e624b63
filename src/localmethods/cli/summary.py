"""A fitted model in words: its settings, its scores, and checks of its table."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from localmethods import theory
from localmethods.arrays import FloatArray
from localmethods.cli.curves import smoothness
from localmethods.cli.options import Method
from localmethods.cli.rulers import quantity
from localmethods.cli.training import Job
from localmethods.text import counted, figure

_BAR = 24
_FEWEST_ROWS_TO_CHECK = 10
_FAR = 0.75
_MOST_COLUMNS = 30
_SCORES = {
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "rmse": "RMS error",
    "mae": "mean absolute error",
}


def describe_model(job: Job, model: Any) -> dict[str, list[list[str]]]:
    """Return titled groups of lines."""
    if hasattr(model, "best_params_"):
        groups = {
            "Settings": _settings(model.best_params_),
            "Column weights": _weights(job.features.columns, model),
        }
    else:
        settings = [["  " + name, text] for name, text in smoothness(model)]
        settings += _posterior(model) if hasattr(model, "posterior_k_") else []
        groups = {"Settings": [["  method", str(job.request.method)], *settings]}
    if hasattr(model, "bandwidth_"):
        groups["Bandwidths"] = _bandwidths(job.features, model)
    checks = _checks(job, model)
    return groups | {"Checks of the table": checks} if checks else groups


def describe_scores(job: Job, model: Any) -> list[list[str]]:
    """Return the leave-one-out scores, under a header."""
    baseline = "class shares" if job.has_classes else "the mean"
    return [["Leave-one-out", "model", f"baseline ({baseline})"]] + [
        [f"  {_SCORES[name]}", *map(figure, pair.values())]
        for name, pair in model.loo_scores_.items()
    ]


def _checks(job: Job, model: Any) -> list[list[str]]:
    """Return what theory says of the table, under the model's distance if it has tuned one."""
    if job.features.height < _FEWEST_ROWS_TO_CHECK or job.is_sharded:
        return []
    if not hasattr(model, "kneighbors"):
        textbook = job.request._replace(method=Method.knn, neighbors=5)
        model = replace(job, request=textbook).fit()
    k, ratio, edge = theory.check_locality(model)
    nearest = counted(k, "nearest row")
    lines = [[f"  {nearest}", f"within {ratio:.0%} of the distance between random rows"]]
    if not np.isnan(edge):
        lines.append(["", f"spanning {edge:.0%} of a usual column's values"])
    if ratio > _FAR:
        lines.append(["", "hardly local: fewer columns or more rows would help"])
    if job.has_classes:
        low, high, error, margin = theory.check_bayes_error(model)
        lines.append(["  least possible error", f"about {low:.1%} to {high:.1%} (Cover and Hart)"])
        lines.append(["", f"from a 1-NN error of {error:.1%} ± {margin:.1%}"])
    return lines


def _posterior(model: Any) -> list[list[str]]:
    ks = 1 + np.searchsorted(np.cumsum(model.posterior_k_), [0.5, 0.05, 0.95])
    betas = np.quantile(model.posterior_beta_, [0.5, 0.05, 0.95])
    return [
        ["  neighbours", "{} (90%: {} to {})".format(*ks)],
        ["  strength β", "{:.3g} (90%: {:.3g} to {:.3g})".format(*betas)],
    ]


def _settings(params: dict[str, Any]) -> list[list[str]]:
    if "radius" in params:
        shown = {"radius": f"{params['radius']:.6g}"}
    else:
        shown = {"neighbours": f"{params['n_neighbors']:.6g}"}
    shown |= {"metric": params["metric"], "votes": params["weights"]}
    if "degree" in params:
        shown["local fit"] = (
            f"linear, ridge {params['ridge']:g}" if params["degree"] else "constant"
        )
    else:
        shown |= {name: f"{params[name]:g}" for name in ("smoothing", "sharpness")}
    return [[f"  {name}", str(value)] for name, value in shown.items()]


def _weights(names: list[str], model: Any) -> list[list[str]]:
    weights = sorted(zip(names, model.feature_weights_, strict=True), key=lambda pair: -pair[1])
    ranked = set(model.best_params_["ranked_columns"])
    lines = [
        [
            f"  {name}",
            f"{weight:.2f}",
            "#" * round(_BAR * weight / weights[0][1]),
            "(ranked)" * (name in ranked),
        ]
        for name, weight in weights[:_MOST_COLUMNS]
    ]
    return lines + _rest(len(weights))


def _bandwidths(features: pl.DataFrame, model: Any) -> list[list[str]]:
    pairs = zip(features[:, :_MOST_COLUMNS], np.atleast_2d(model.bandwidth_).T, strict=False)
    lines = [[f"  {column.name}", _bandwidth(column, widths)] for column, widths in pairs]
    return lines + _rest(features.width)


def _bandwidth(column: pl.Series, widths: FloatArray) -> str:
    """Return a column's bandwidth, or the range of those of the classes."""
    is_time = column.dtype.is_temporal()
    is_label = not (column.dtype.is_numeric() or is_time)
    if np.isnan(widths).any():
        return "its shares" if is_label else "none"
    ends = dict.fromkeys(quantity(end, is_time) for end in (widths.min(), widths.max()))
    return " to ".join(ends) + " for other levels" * is_label


def _rest(n_columns: int) -> list[list[str]]:
    return [[f"  and {n_columns - _MOST_COLUMNS:,} more"]] if n_columns > _MOST_COLUMNS else []
