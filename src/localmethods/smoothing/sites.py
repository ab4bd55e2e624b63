"""The rows of a smoother, merged at each point, and the scores of a curve through them."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray, frozen, thinned
from localmethods.sums.spread import Spread
from localmethods.sums.summation import KernelSums
from localmethods.tables.rows import Rows

CRITERIA = ("loo", "gcv")
OVERSHOOT = 0.25
"""How far a curve may go past the range of the sites' means, as a share of it."""


class Sites:
    """Distinct points, with the numeric columns first, and standardised targets.

    Attributes
    ----------
    points : ndarray of shape (n_sites, n_columns)
    masses : ndarray of shape (n_sites,)
    means : ndarray of shape (n_sites, n_targets)
    scatter : ndarray of shape (n_sites,)
        The weighted sum of squares about those means, averaged over the targets.
    units : ndarray of shape (n_sites,)
        The weight of one observation there: the mean of the rows', weighted by itself.
    row_masses : ndarray of shape (n_rows,)
        The weight of each row, if these are all the sites of a table.
    """

    row_masses: FloatArray
    growth = 1.0
    """How many times as many rows the sums are over."""

    def __init__(
        self,
        points: FloatArray,
        masses: FloatArray,
        means: FloatArray,
        scatter: FloatArray,
        units: FloatArray,
        n_numbers: int,
    ) -> None:
        self.points, self.means, self.scatter = frozen(points), frozen(means), scatter
        self.masses = frozen(np.ascontiguousarray(masses))
        self.units, self.n_numbers = units, n_numbers

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def size(self) -> float:
        """The number of observations."""
        return float((self.masses / np.maximum(self.units, 1e-300)).sum())

    @cached_property
    def corners(self) -> FloatArray:
        """The least and the greatest value of each numeric column."""
        columns = self.points.T[: self.n_numbers]
        return np.array([[each.min() for each in columns], [each.max() for each in columns]])

    @cached_property
    def spans(self) -> FloatArray:
        """The range of each numeric column."""
        return np.asarray(self.corners[1] - self.corners[0])

    @cached_property
    def places(self) -> FloatArray:
        """Along one column, the values that border its gaps."""
        return self.points[:, 0]

    @cached_property
    def is_weighted(self) -> bool:
        """Whether observations differ in weight."""
        return bool(self.units.strides[0] and self.units.min() < self.units.max())

    @property
    def summed_values(self) -> FloatArray:
        """The values whose means come first among a local fit's moments."""
        return np.column_stack([self.means, self.units]) if self.is_weighted else self.means

    def summed(self, spread: Spread, threads: int) -> KernelSums:
        """Return the sums of those values under a kernel, in this spread's units or its own."""
        n_categories = self.points.shape[1] - self.n_numbers
        return KernelSums(
            self.points, self.masses, spread, threads, self.summed_values, None, n_categories
        )

    @cached_property
    def ends(self) -> FloatArray:
        """The least and the greatest mean of each target."""
        return np.array([[column.min(), column.max()] for column in self.means.T]).T

    def take(self, some: IntArray) -> "Sites":
        """Return some of the sites."""
        arrays = self.points, self.masses, self.means, self.scatter, self.units
        a, b, c, d, e = (each[some] for each in arrays)
        return Sites(a, b, c, d, e, self.n_numbers)

    def sample(self, size: int) -> "Sites":
        """Return at most so many sites, spread over the canonical order."""
        return self if len(self) <= size else self.take(thinned(np.arange(len(self)), size))

    def binned(self, size: int) -> "Sites":
        """Return the sites of one sorted column, pooled into at most so many narrow bins."""
        if len(self) <= size:
            return self
        places = self.points[:, 0]
        even = np.searchsorted(
            places, np.linspace(places[0], places[-1], size // 2, endpoint=False)
        )
        firsts = np.union1d(even, np.arange(size // 2) * len(self) // (size // 2))
        masses = np.add.reduceat(self.masses, firsts)

        def mean(values: FloatArray) -> FloatArray:
            return np.asarray(np.add.reduceat(values * self.masses, firsts) / masses)

        means = np.column_stack([mean(column) for column in self.means.T])
        spread = mean(np.einsum("st,st->s", self.means, self.means)) - np.vecdot(means, means)
        scatter = (
            np.add.reduceat(self.scatter, firsts) + np.maximum(spread, 0) * masses / means.shape[1]
        )
        lasts = np.append(firsts[1:], len(self)) - 1
        centers = (places[len(self) // 2] + mean(places - places[len(self) // 2])).clip(
            places[firsts], places[lasts]
        )
        units = mean(self.units) if self.units.strides[0] else self.units[: len(masses)]
        return Sites(centers[:, None], masses, means, scatter, units, 1)


def merge_rows(
    rows: Rows,
    columns: IntArray,
    n_numbers: int,
    values: FloatArray,
    are_copies: bool,
    damping: FloatArray | None = None,
) -> Sites:
    """Return the sites of some rows. ``damping`` scales their weights, and is overwritten."""
    weights = rows.weights
    row_masses = rows.masses if damping is None else np.multiply(damping, rows.masses, out=damping)
    cells = rows.table.cells
    is_in_order = (columns == np.arange(len(columns))).all()
    points = np.ascontiguousarray(cells if is_in_order else cells[:, columns], np.float64)
    masses, means, scatter, units = row_masses, values, np.broadcast_to(0.0, len(points)), weights
    if rows.is_merged:
        masses = rows.sum_by_site(row_masses)
        divisors = np.maximum(masses, 1e-300)
        weighted = values * row_masses[:, None]
        means = rows.sum_by_site(weighted) / divisors[:, None]
        gaps = np.repeat(means, np.diff(rows.starts), axis=0)
        gaps -= values
        scatter = (
            rows.sum_by_site(np.einsum("rt,rt,r->r", gaps, gaps, row_masses)) / values.shape[1]
        )
        if weights.strides[0]:
            units = rows.sum_by_site(rows.masses * weights) / rows.sum_by_site(rows.masses)
        else:
            units = np.broadcast_to(1.0, len(points))
    sites = Sites(
        points,
        masses,
        means,
        scatter,
        rows.sum_by_site(rows.masses) if are_copies else units,
        n_numbers,
    )
    sites.row_masses = row_masses
    return sites


class Fit(NamedTuple):
    """A curve at some points. All are NaN where no row is in reach."""

    values: FloatArray
    leverage: FloatArray
    """How far the value would move toward a row there, for each unit of its weight."""
    variance: FloatArray
    """A bound on the value's variance, over that of the noise."""


class Curve(ABC):
    """A smoother with its settings fixed, which makes it linear in the targets."""

    sites: Sites

    @property
    @abstractmethod
    def sharpness(self) -> float:
        """The fit's variance, as a share of the bound on it, where rows are many."""

    @abstractmethod
    def at(self, points: FloatArray) -> Fit:
        """Return the fit at complete points."""

    def values(self, points: FloatArray) -> FloatArray:
        """Return the fit's values alone."""
        return self.at(points).values

    @abstractmethod
    def derivative(self, points: FloatArray, order: int) -> FloatArray:
        """Return shape (n_points, n_numeric_columns, n_targets)."""

    @abstractmethod
    def nearness(self, points: FloatArray) -> FloatArray:
        """Return the kernel between each point and each site, times any factor for the point."""

    @abstractmethod
    def shares(self, points: FloatArray) -> FloatArray:
        """Return the share that each site's mean has in the fit at each point."""

    @abstractmethod
    def lengths(self) -> FloatArray:
        """Return about how far it smooths in each column: a Gaussian bandwidth, or a ratio."""

    def degrees_of_freedom(self, sites: Sites) -> float:
        """Return the trace of the smoother, scaled up from a sample of its sites."""
        trace = np.nansum(sites.masses * self.at(sites.points).leverage)
        return float(trace * self.sites.growth * len(self.sites) / len(sites))

    def risk(self, criterion: str = "loo") -> float:
        """Return the mean squared error of leaving each row out, or its generalised form."""
        sites = self.sites
        if criterion == "loo":
            return float(self.left_out_squares(sites).sum() / sites.masses.sum())
        squares, leverage = self._squares(sites)
        rest = 1 - float(sites.masses @ leverage) / sites.size
        return float(squares.sum() / sites.masses.sum() / rest**2) if rest > 1e-3 else np.inf

    def _squares(self, sites: Sites) -> tuple[FloatArray, FloatArray]:
        values, leverage, _ = self.at(sites.points)
        gaps = sites.means - values
        squares = np.einsum("st,st,s->s", gaps, gaps, sites.masses) / gaps.shape[1]
        return sites.scatter + squares, leverage

    def left_out_squares(self, sites: Sites) -> FloatArray:
        """Return the weighted squared errors at each site, with each row left out in turn."""
        squares, leverage = self._squares(sites)
        kept = 1 - sites.units * leverage
        # A row with no other in reach is predicted by the overall mean, and no row wildly.
        alone = sites.scatter + (1 + np.mean(sites.means**2, axis=1)) * sites.masses
        worst = (1.25 * np.ptp(sites.ends, axis=0).max()) ** 2 * sites.masses + alone
        errors = np.minimum(squares / kept.clip(1e-9) ** 2, worst)
        return np.asarray(np.where(kept > 1e-9, errors, alone))
