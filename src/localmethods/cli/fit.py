"""The `fit` command."""

from dataclasses import replace
from typing import Any

from localmethods.cli.options import Method, Request, with_request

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


@with_request
def fit(request: Request) -> None:
    """Tune a model on TABLE, and show its settings, its score, and checks of the table."""
    from localmethods.cli.curves import smoothness
    from localmethods.cli.terminal import counted, note, print_lines
    from localmethods.cli.training import prepare
    from localmethods.progress import show_progress

    job = prepare(request)
    with show_progress():
        model = job.fit()
        scores = model.loo_scores_
        checks = _checks(job, model)
    kind = counted(len(model.classes_), "class") if job.has_classes else "a number"
    size = f"{counted(job.features.width, 'column')} of {counted(job.features.height, 'row')}"
    baseline = "class shares" if job.has_classes else "the mean"
    print_lines([[f"Predicting {job.target.name} ({kind}) from {size}"]])
    if hasattr(model, "best_params_"):
        print_lines([[], ["Settings"], *_settings(model.best_params_)])
        print_lines([[], ["Column weights"], *_weights(job.features.columns, model)])
    else:
        print_lines(
            [
                [],
                ["Settings"],
                ["  method", request.method],
                *(["  " + name, text] for name, text in smoothness(model)),
                *(_posterior(model) if hasattr(model, "posterior_k_") else ()),
            ]
        )
    if hasattr(model, "bandwidth_"):
        print_lines([[], ["Bandwidths"], *_bandwidths(job.features, model)])
    lines = [["Leave-one-out", "model", f"baseline ({baseline})"]]
    lines += [[f"  {_SCORES[name]}", *map(_figure, pair.values())] for name, pair in scores.items()]
    print_lines([[], *lines])
    if checks:
        print_lines([[], ["Checks of the table"], *checks])
    loss = scores["log_loss" if job.has_classes else "rmse"]
    if loss["model"] >= loss["baseline"] > 0:
        note(
            f"The model is no better than the baseline: "
            f"these columns do not predict {job.target.name!r}."
        )


def _checks(job: Any, model: Any) -> list[list[str]]:
    """Return what theory says of the table, under the model's distance if it has tuned one."""
    from localmethods import theory
    from localmethods.cli.terminal import counted

    if job.features.height < _FEWEST_ROWS_TO_CHECK:
        return []
    if not hasattr(model, "kneighbors"):
        textbook = job.request._replace(method=Method.knn, neighbors=5)
        model = replace(job, request=textbook).fit()
    k, ratio, edge = theory.check_locality(model)
    lines = [
        [
            f"  {counted(k, 'nearest row')}",
            f"within {ratio:.0%} of the distance between random rows",
        ]
    ]
    if edge == edge:
        lines.append(["", f"spanning {edge:.0%} of a usual column's values"])
    if ratio > _FAR:
        lines.append(["", "hardly local: fewer columns or more rows would help"])
    if job.has_classes:
        low, high, error, margin = theory.check_bayes_error(model)
        lines.append(["  least possible error", f"about {low:.1%} to {high:.1%} (Cover and Hart)"])
        lines.append(["", f"from a 1-NN error of {error:.1%} ± {margin:.1%}"])
    return lines


def _posterior(model: Any) -> list[list[str]]:
    import numpy as np

    ks = 1 + np.searchsorted(np.cumsum(model.posterior_k_), [0.5, 0.05, 0.95])
    betas = np.quantile(model.posterior_beta_, [0.5, 0.05, 0.95])
    return [
        ["  neighbours", "{} (90%: {} to {})".format(*ks)],
        ["  strength β", "{:.3g} (90%: {:.3g} to {:.3g})".format(*betas)],
    ]


def _settings(params: dict[str, Any]) -> list[list[str]]:
    shown = {
        "radius"
        if "radius" in params
        else "neighbours": f"{params.get('radius') or params['n_neighbors']:.6g}",
        "metric": params["metric"],
        "votes": params["weights"],
    }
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
    rest = len(weights) - _MOST_COLUMNS
    return [*lines, [f"  and {rest:,} more"]] if rest > 0 else lines


def _bandwidths(features: Any, model: Any) -> list[list[str]]:
    import numpy as np

    from localmethods.cli.rulers import quantity

    lines = []
    for column, widths in zip(
        features[:, :_MOST_COLUMNS], np.atleast_2d(model.bandwidth_).T, strict=False
    ):
        ends = [] if np.isnan(widths).any() else [widths.min(), widths.max()]
        texts = dict.fromkeys(quantity(end, column.dtype.is_temporal()) for end in ends)
        is_label = not (column.dtype.is_numeric() or column.dtype.is_temporal())
        lines.append(
            [
                f"  {column.name}",
                " to ".join(texts) + " for other levels" * is_label
                if texts
                else "its shares"
                if is_label
                else "none",
            ]
        )
    rest = features.width - _MOST_COLUMNS
    return [*lines, [f"  and {rest:,} more"]] if rest > 0 else lines


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= value < 1e15 else f"{value:#.4g}"
