"""How predictions fared on rows that the model had not seen."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from localmethods.arrays import FloatArray, thinned
from localmethods.plot import style
from localmethods.plot.windows import beyond, window
from localmethods.text import figure

_MOST_BINS = 10
_ROWS_PER_BIN = 15


def calibration(y: Any, probabilities: Any, classes: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how often a class came true, against the probability that it was given.

    Of two classes the second is drawn, and of more all together. The bars are 90% intervals.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
    probabilities : array-like of shape (n_rows, n_classes)
    classes : array-like of shape (n_classes,)
    """
    ax = style.axes_for(ax)
    classes, shares = np.asarray(classes), np.asarray(probabilities, float)
    hits = np.asarray(y).reshape(-1, 1) == classes
    if hits.shape != shares.shape:
        raise ValueError(f"probabilities must have shape {hits.shape}; got {shares.shape}.")
    is_pair = len(classes) == 2
    hits, shares = hits[:, int(is_pair) :].ravel(), shares[:, int(is_pair) :].ravel()
    top = min(1.0, 1.1 * shares.max()) or 1.0
    n_bins = int(np.clip(len(shares) // (3 * _ROWS_PER_BIN), 3, _MOST_BINS))
    bins = np.minimum(shares / top * n_bins, n_bins - 1).astype(np.intp)
    sizes, stated, came = (np.bincount(bins, w)[np.unique(bins)] for w in (None, shares, hits))
    rates, z = came / sizes, 1.645
    # Wilson's interval keeps its width where nothing or everything came true.
    centers = (came + z**2 / 2) / (sizes + z**2)
    reach = z * np.sqrt(came * (1 - rates) + z**2 / 4) / (sizes + z**2)
    ax.axline((0, 0), slope=1, color=style.GREY, lw=0.8, ls="--")
    ax.vlines(stated / sizes, centers - reach, centers + reach, color=style.color(0), lw=1)
    ax.plot(stated / sizes, rates, color=style.color(0), marker="o", ms=5, lw=1)
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * max(top, rates.max())))
    what = style.text(classes[1]) if is_pair else "a class"
    style.label(ax, f"predicted probability of {what}", "share of rows in which it came true")
    return ax


def residuals(y: Any, predictions: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each row's error against its prediction. A series ``y`` gives its name to the axes."""
    ax, name = style.axes_for(ax), style.text(getattr(y, "name", None) or "value")
    fits: FloatArray = np.asarray(predictions, float).ravel()
    errors = np.asarray(y, float).ravel() - fits
    ends = window(fits), window(errors)
    some = thinned(np.argsort(fits), style.MOST_POINTS)
    ax.axhline(0, color="black", lw=0.8, zorder=3)
    style.dots(ax, fits[some], errors[some], len(fits), color=style.color(0))
    ax.set(xlim=ends[0], ylim=ends[1])
    style.plain_ticks(ax, "both")
    style.label(ax, f"predicted {name}", "actual less predicted")
    hidden = (beyond(fits, ends[0]) | beyond(errors, ends[1])).sum()
    style.remark(ax, style.left_out(hidden, len(fits)))
    return ax


def losses(
    scores: Mapping[Any, tuple[float, float]], name: str = "loss", *, ax: Axes | None = None
) -> Axes:
    """Draw each method's loss with its standard error, from a dict of those pairs, best on top."""
    ax, methods = style.axes_for(ax), sorted(scores, key=lambda method: scores[method][0])
    means, errors = np.array([scores[method] for method in methods], float).T
    places = -np.arange(len(methods))
    colors = [style.GREY if method == "baseline" else style.color(0) for method in methods]
    ax.barh(places, means, 0.6, color=colors, alpha=0.75, xerr=errors, error_kw={"lw": 1})
    for place, mean, error in zip(places, means, errors, strict=True):
        ax.annotate(
            figure(mean),
            (mean + error, place),
            (4, 0),
            textcoords="offset points",
            va="center",
            fontsize="small",
        )
    ax.set_yticks(places, list(map(style.text, methods)), **style.PLAIN)
    ax.tick_params(axis="y", length=0)
    ax.set_xlim(0, 1.18 * (means + errors).max() or 1.0)
    style.label(ax, f"{style.text(name)}, with its standard error", "")
    return ax


def tally(predictions: Any, name: Any, *, ax: Axes) -> Axes:
    """Draw how many rows got each of the commonest predictions, or each range of them."""
    ax, values = style.axes_for(ax), np.asarray(predictions)
    if values.dtype.kind == "f":
        ax.hist(values[np.isfinite(values)], 30, range=tuple(window(values)), color=style.color(0))
        style.label(ax, f"predicted {style.text(name)}", "new rows")
        return ax
    labels, counts = np.unique(values, return_counts=True)
    order = np.argsort(-counts, kind="stable")[: 2 * _MOST_BINS]
    ax.barh(-np.arange(len(order)), counts[order], 0.65, color=style.color(0))
    ax.set_yticks(-np.arange(len(order)), list(map(style.text, labels[order])), **style.PLAIN)
    style.label(ax, "new rows", f"predicted {style.text(name)}")
    return ax
