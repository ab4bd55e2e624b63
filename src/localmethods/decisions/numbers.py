"""Decisions about numbers: the local mean or linear fit, quantiles, and the least of any loss."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, frozen
from localmethods.decisions.losses import Distributions, Loss
from localmethods.decisions.neighborhoods import Members, Neighborhoods
from localmethods.engine.moments import Moments
from localmethods.engine.slopes import Design, SiteTargets, fit_slopes, workspace, write_shifts
from localmethods.engine.votes import tally_values
from localmethods.tables.rows import Rows


class Fitting(NamedTuple):
    """The local model: a constant, or ridge regression on the columns of ``design``."""

    design: Design | None = None
    ridge: float = 0.0


class NumberTarget:
    """Columns of numbers among the training rows. Results have the targets along their last axis.

    If the rows are part of a table, ``whole`` has the statistics of all its targets.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_targets)
    mean : ndarray of shape (n_targets,)
    """

    def __init__(self, rows: Rows, values: FloatArray, whole: Moments | None = None) -> None:
        self.values = values = frozen(values)
        masses = rows.sum_by_site(rows.masses)
        if rows.is_merged:
            values = frozen(rows.sum_by_site(values * rows.masses[:, None]) / masses[:, None])
        self._site_masses, self._site_means = masses, values
        self.mean = np.einsum("s,st->t", masses, values) / masses.sum()
        self._masses, self._whole = rows.masses, whole
        self.mean = self.mean if whole is None else whole.mean

    @cached_property
    def least(self) -> FloatArray:
        """Each target's least value."""
        return self.values.min(axis=0) if self._whole is None else self._whole.low

    def deviations(self) -> FloatArray:
        """Return each target's mean absolute deviation, or 1 for a constant."""
        sizes = np.average(np.abs(self.values - self.mean), axis=0, weights=self._masses)
        return np.where(np.ptp(self.values, axis=0) > 0, sizes, 1.0)

    def _left_out(self, hoods: Neighborhoods) -> FloatArray:
        """Return the vote, and that times each target, which a row adds to its own site."""
        sums = np.zeros((len(hoods), 1 + self.values.shape[1]))
        if hoods.own_rows is not None and hoods.cuts.own_votes.any():
            own = hoods.own()
            sums[:, 0] = hoods.cuts.own_votes * hoods.rows.weights[own]
            sums[:, 1:] = sums[:, :1] * self.values[own]
        return sums

    def means(self, hoods: Neighborhoods) -> FloatArray:
        """Return the weighted means, or NaN for an empty neighbourhood."""
        sums = -self._left_out(hoods)
        tally_values(hoods.found, hoods.cuts, self._site_masses, self._site_means, sums)
        return sums[:, 1:] / np.where(hoods.cuts.sizes > 0, sums[:, 0], np.nan)[:, None]

    def linear_fits(
        self, hoods: Neighborhoods, design: Design, ridges: Sequence[float]
    ) -> FloatArray:
        """Return the fits and their slopes, shape (n_ridges, n_hoods, 1 + n_slopes, n_targets)."""
        n_slopes, n_targets = len(design.columns), self.values.shape[1]
        fits = np.empty((len(ridges), len(hoods), 1 + n_slopes, n_targets))
        left_out, space = self._left_out(hoods), workspace(n_slopes, n_targets)
        queries, penalties = frozen(hoods.cells), np.array(ridges, float)
        sites = SiteTargets(hoods.rows.table.cells, self._site_masses, self._site_means)
        fit_slopes(
            hoods.found, hoods.cuts, sites, design, queries, left_out, penalties, space, fits
        )
        fits[:, hoods.cuts.sizes == 0] = np.nan
        return fits

    def adjuster(self, hoods: Neighborhoods, fitting: Fitting) -> Callable[[Members], FloatArray]:
        """Return a function for the members' targets, moved along the slopes to their query."""
        design = fitting.design
        if design is None:
            return lambda members: self.values[members.rows]
        fits = self.linear_fits(hoods, design, [fitting.ridge])[0]

        def adjusted(members: Members) -> FloatArray:
            shifts = np.zeros((len(members.rows), self.values.shape[1]))
            cells, queries = hoods.rows.table.cells, frozen(hoods.cells)
            write_shifts(design, cells, queries, fits, members.hoods, members.sites, shifts)
            return self.values[members.rows] - shifts

        return adjusted

    def summarize(
        self, hoods: Neighborhoods, fitting: Fitting, summary: Callable[[Distributions], FloatArray]
    ) -> FloatArray:
        """Return a summary of each neighbourhood's adjusted targets, with targets as axis 1."""
        adjusted = self.adjuster(hoods, fitting)
        parts = []
        for _, members in hoods.members():
            lists = (
                Distributions(members.starts, column, members.votes)
                for column in adjusted(members).T
            )
            parts.append(np.stack([summary(each) for each in lists], axis=1))
        return np.concatenate(parts)

    def decide(self, hoods: Neighborhoods, fitting: Fitting, loss: Loss | None) -> FloatArray:
        """Return the values of least expected loss. None stands for squared loss."""
        if loss is not None:
            return self.summarize(hoods, fitting, loss.minimize)
        if fitting.design is None:
            return self.means(hoods)
        return self.linear_fits(hoods, fitting.design, [fitting.ridge])[0, :, 0]
