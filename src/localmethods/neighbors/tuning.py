"""Chooses the size of the neighbourhood, and the decision's settings, by leave-one-out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.decisions.neighborhoods import Neighborhoods
from localmethods.neighbors.finding import Finder, Rule
from localmethods.tables.rows import Rows, Sample

AUTO_KS = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48, 64, 85, 113, 150, 200], float)

Losses = Callable[[Neighborhoods], FloatArray]
"""Gives the loss in each neighbourhood under each setting, shape (n_hoods, n_settings)."""


class Choice(NamedTuple):
    """The best size and setting, and the loss of every size under that setting."""

    size: float
    setting: int
    curve: FloatArray


def tuning_rows(rows: Rows) -> int:
    """Return how many rows to tune on. More than these would change the choice very little."""
    return int(np.clip(rows.total / 10, 1500, 5000))


def loo_losses(
    finder: Finder, rule: Rule, sample: Sample, losses: Losses, width: int, threads: int
) -> FloatArray:
    """Return the mean leave-one-out loss, shape (n_sizes, n_settings), from one search."""
    cells = finder.rows.cells_of(sample.rows)
    (each,) = finder.collect(
        cells, rule, lambda hoods: (losses(hoods),), threads, sample.rows, width, "Tuning"
    )
    return np.einsum("q,qst->st", sample.masses / sample.masses.sum(), each)  # type: ignore[no-any-return]


def choose(rule: Rule, table: FloatArray) -> Choice:
    """Return the least loss in the table. Among equals, the first setting and size win."""
    is_best = table <= np.nanmin(table) + 1e-9 * abs(np.nanmin(table))
    setting, size = np.argwhere(is_best.T)[0]
    return Choice(float(rule.sizes[size]), int(setting), table[:, setting])


def auto_ks(rows: Rows) -> FloatArray:
    """Return the numbers of neighbours to try."""
    return np.unique(np.minimum(AUTO_KS, max(rows.total - 1, 1)))


def auto_radii(finder: Finder, sample: Sample, threads: int) -> FloatArray:
    """Return radii to try: the usual reach of each k, but enough for 99% of rows to have company."""
    rule = Rule(auto_ks(finder.rows))
    cells = finder.rows.cells_of(sample.rows)
    (widths,) = finder.collect(
        cells, rule, lambda hoods: (hoods.cuts.widths,), threads, sample.rows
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
