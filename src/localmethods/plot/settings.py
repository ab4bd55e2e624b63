"""What tuning found, and what theory expects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from localmethods.plot import style
from localmethods.plot.densities import density
from localmethods.theory import neighborhood_edge

_MOST_BARS = 20


def _need(model: Any, attribute: str, kind: str) -> Any:
    if hasattr(model, "_check_fitted"):
        model._check_fitted()
    if not hasattr(model, attribute):
        raise TypeError(f"This picture takes a fitted {kind}; got a {type(model).__name__}.")
    return getattr(model, attribute)


def loo_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the leave-one-out loss of each k or radius that a model tried, and mark its choice."""
    curve, ax = _need(model, "loo_curve_", "kNN or radius model"), style.axes_for(ax)
    by_count = hasattr(model, "n_neighbors_")
    sizes, losses = np.array(list(curve), float), np.array(list(curve.values()))
    if hasattr(model, "classes_"):
        own = "error rate" if model.loss == "zero_one" else "cost"
        name = "log loss" if model._is_tuned else own
    elif model.loss == "squared":
        name, losses = "RMS error", np.sqrt(losses)
    else:
        name = f"{model.loss} loss" if isinstance(model.loss, str) else "loss"
    ax.plot(sizes, losses, color=style.color(0), marker="o", ms=3.5)
    if (chosen := model.n_neighbors_ if by_count else model.radius_) in curve:
        (ring,) = ax.plot(chosen, losses[sizes == chosen], "o", mfc="none", mec="black", ms=11)
        style.legend(ax, [(ring, f"chosen: {chosen:.4g}")])
    if sizes.max() > 60 * sizes.min():
        ax.set_xscale("log")
        style.log_ticks(ax.xaxis)
    elif by_count:
        ax.xaxis.set_major_locator(style.round_ticks(8, integer=True))
    style.label(ax, "neighbours k" if by_count else "radius", f"leave-one-out {name}")
    return ax


def feature_weights(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each column's weight in a model's distance: the 20 heaviest, if there are more."""
    weights, ax = _need(model, "feature_weights_", "kNN or radius model"), style.axes_for(ax)
    schema, order = model._training.heading.schema, np.argsort(-weights, kind="stable")[:_MOST_BARS]
    names = [style.name_of(schema.columns[at], schema.is_named) for at in order]
    ax.barh(-np.arange(len(order)), weights[order], 0.65, color=style.color(0))
    ax.set_yticks(-np.arange(len(order)), names, fontsize="small", **style.PLAIN)
    ax.tick_params(axis="y", length=0)
    style.label(ax, "weight in the distance (mean 1)", "")
    style.remark(ax, f"{len(order)} of {len(weights):,} columns" * (len(order) < len(weights)))
    return ax


def posterior_k(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the posterior of k in a `BayesianKNNClassifier`, over the ks that have its mass."""
    masses, ax = _need(model, "posterior_k_", "BayesianKNNClassifier"), style.axes_for(ax)
    low, high = np.searchsorted(np.cumsum(masses), [5e-4, 1 - 5e-4]) + 1
    ax.stairs(masses, np.arange(len(masses) + 1) + 0.5, fill=True, color=style.color(0))
    pad = 0.05 * (high - low) + 1
    ax.set_xlim(max(low - pad, 0.5), high + pad)
    ax.xaxis.set_major_locator(style.round_ticks(8, integer=True))
    style.label(ax, "neighbours k", "posterior probability")
    style.remark(ax, f"most probable: {masses.argmax() + 1}")
    return ax


def posterior_beta(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the posterior of the strength β in a `BayesianKNNClassifier`."""
    draws = _need(model, "posterior_beta_", "BayesianKNNClassifier")
    ax = density(draws, rug=False, bounds=(0, None), ax=ax)
    style.label(ax, "strength β", "posterior density")
    low, median, high = np.quantile(draws, [0.05, 0.5, 0.95])
    style.remark(ax, f"median {median:.3g}, 90% within {low:.3g} to {high:.3g}")
    return ax


def neighborhood_size(
    shares: Sequence[float] = (0.1, 0.01, 0.001),
    dimensions: Sequence[int] = range(1, 31),
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw the edge of a box that holds each share of uniform rows, against the columns."""
    ax, entries = style.axes_for(ax), []
    for place, share in enumerate(shares):
        edges = neighborhood_edge(share, 1, np.asarray(dimensions))
        (line,) = ax.plot(
            dimensions, edges, color=style.color(place), marker=style.marker(place), ms=3.5
        )
        entries.append((line, f"{100 * share:g}%"))
    ax.set_ylim(0, 1)
    ax.xaxis.set_major_locator(style.round_ticks(8, integer=True))
    style.label(ax, "columns", "edge, as a share of each range")
    style.legend(ax, entries, "rows held", "lower right")
    return ax
