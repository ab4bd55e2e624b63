"""The `fit` command."""

from typing import Any

from localmethods.cli.options import Request, with_request

_BAR = 24
_MOST_COLUMNS = 30
_SCORES = {
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "rmse": "RMS error",
    "mae": "mean absolute error",
}


@with_request
def fit(request: Request) -> None:
    """Tune a model on TABLE, and show its settings, column weights and score."""
    from localmethods.cli.curves import smoothness
    from localmethods.cli.terminal import counted, note, print_lines
    from localmethods.cli.training import prepare
    from localmethods.progress import show_progress

    job = prepare(request)
    with show_progress():
        model = job.fit()
        scores = model.loo_scores_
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
            ]
        )
    if hasattr(model, "bandwidth_"):
        print_lines([[], ["Bandwidths"], *_bandwidths(job.features, model)])
    lines = [["Leave-one-out", "model", f"baseline ({baseline})"]]
    lines += [[f"  {_SCORES[name]}", *map(_figure, pair.values())] for name, pair in scores.items()]
    print_lines([[], *lines])
    loss = scores["log_loss" if job.has_classes else "rmse"]
    if loss["model"] >= loss["baseline"] > 0:
        note(
            f"The model is no better than the baseline: "
            f"these columns do not predict {job.target.name!r}."
        )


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
