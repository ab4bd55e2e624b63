"""Chooses the size of the neighbourhood, and the decision's settings, by leave-one-out."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.decisions.neighborhoods import Neighborhoods
from localmethods.neighbors.finding import Finder, Window
from localmethods.neighbors.geometry import is_auto
from localmethods.tables.rows import Rows, Sample

AUTO_KS = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48, 64, 85, 113, 150, 200], float)
_CLEAR_GAIN = 0.01
_MOST_PLACES = 8
_PROBES = 16
_VOTES_PER_ROW = 1000
_ROW_COST = 4.0
_MOST_THINNING = 10


class Trial(NamedTuple):
    """Settings of the decision to try, as the estimator's parameters."""

    settings: Sequence[dict[str, Any]]
    losses: Callable[[Neighborhoods], FloatArray]
    """Gives the loss in each neighbourhood under each setting, shape (n_hoods, n_settings)."""
    width: int
    """About the number of values that the losses need for one neighbourhood."""
    handicaps: FloatArray | float = 1.0
    """Factors on the losses of settings that should win only by a margin."""


class Choice(NamedTuple):
    """The best size and setting, and the loss of every size under that setting."""

    size: Any
    setting: dict[str, Any]
    loss: float
    curve: dict[Any, float]


def check_open_value(name: str, given: Any, least: float) -> None:
    """Raise unless a numeric setting is "auto" or in range."""
    if not (is_auto(given) or (isinstance(given, Real) and least <= float(given) < np.inf)):
        raise ValueError(f"{name} must be 'auto' or a number from {least:g} up; got {given!r}.")


def open_values(
    given: Any, tried: Sequence[float], textbook: float, is_tuned: bool
) -> Sequence[float]:
    """Return the values that a numeric setting may still take."""
    if not is_auto(given):
        return [float(given)]
    return tried if is_tuned else [textbook]


def tuning_rows(total: float) -> int:
    """Return how many rows to tune on. More than these would change the choice very little."""
    return int(np.clip(total / 10, 1500, 5000))


def choose(finder: Finder, window: Window, sample: Sample, trial: Trial, threads: int) -> Choice:
    """Return the size and setting of least leave-one-out loss, all from one search."""
    cells = finder.rows.cells_of(sample.rows)
    (each,) = finder.collect(
        cells,
        window,
        lambda hoods: (trial.losses(hoods),),
        threads,
        sample.rows,
        trial.width,
        "Tuning",
    )
    table = np.einsum("q,qst->st", sample.masses / sample.masses.sum(), each)
    setting, size = divmod(_first_least((table * trial.handicaps).T.ravel()), len(window.sizes))
    sizes, losses = window.named_sizes(), table[:, setting].tolist()
    return Choice(
        sizes[size], trial.settings[setting], losses[size], dict(zip(sizes, losses, strict=True))
    )


def best_choice(choices: Sequence[Choice]) -> int:
    """Return the position of the best, where the last is kept unless another is clearly better."""
    losses = np.array([choice.loss for choice in choices])
    losses[:-1] += _CLEAR_GAIN * np.abs(losses[:-1])
    return _first_least(losses)


def _first_least(losses: FloatArray) -> int:
    """Return the position of the first loss that is the least up to rounding."""
    least = np.fmin.reduce(losses)
    return int(np.argmax(losses <= least + 1e-9 * abs(least)))


def auto_ks(rows: Rows, has_copies: bool) -> FloatArray:
    """Return the numbers of neighbours to try. Where rows are copies, each takes several places."""
    most = _MOST_PLACES * rows.table.counts.min()
    places = min(round(rows.total / rows.n_sites), most) if has_copies else 1
    return np.unique(np.minimum(AUTO_KS * places, max(rows.total - 1, 1)))


def affordable_rows(finder: Finder, window: Window, most: int, visits_rows: bool) -> int:
    """Return how many rows can be scored in good time, if ties make neighbourhoods very large.

    Their answers then differ little, so fewer rows are enough.
    """
    rows = finder.rows
    if rows.total <= _VOTES_PER_ROW:
        return most

    def voters(hoods: Neighborhoods) -> tuple[FloatArray]:
        cuts = hoods.cuts
        return (_ROW_COST * cuts.sizes if visits_rows else 1.0 * (cuts.ends - cuts.begins),)

    probe = rows.cells_of(rows.sample(_PROBES).rows)
    (counts,) = finder.collect(probe, window.at(window.sizes[-1])._replace(ties="all"), voters, 1)
    return int(np.clip(most * _VOTES_PER_ROW / max(counts.mean(), 1), most / _MOST_THINNING, most))


def auto_radii(finder: Finder, sample: Sample, has_copies: bool, threads: int) -> FloatArray:
    """Return radii to try: the usual reach of each k, where that leaves under 1% of rows alone."""
    window = Window(auto_ks(finder.rows, has_copies), drops_copies=has_copies)
    cells = finder.rows.cells_of(sample.rows)
    (widths,) = finder.collect(
        cells, window, lambda hoods: (hoods.cuts.widths,), threads, sample.rows
    )
    widths = np.repeat(widths, sample.counts.astype(np.intp), axis=0)
    least = np.quantile(widths[:, 0], 0.99, method="higher")
    reaches = np.append(
        np.quantile(widths, 0.5, axis=0, method="higher"), [least, 1.25 * least, 1.5 * least]
    )
    # A window holds the rows below its radius, so step just past each reach.
    radii = np.unique([float(f"{radius:.6g}") for radius in reaches[reaches >= least] * 1.0001])
    gap = widths[widths > 0].min(initial=np.inf)
    return np.unique(np.where(radii > 0, radii, gap / 2 if gap < np.inf else 1e-9))
