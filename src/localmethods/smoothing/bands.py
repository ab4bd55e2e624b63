"""Intervals around a curve, in the standardised units of its targets."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from localmethods.arrays import FloatArray
from localmethods.smoothing.noise import Noise
from localmethods.smoothing.ranks import Ranks
from localmethods.smoothing.sites import Curve
from localmethods.sums.summation import KernelSums
from localmethods.tables.rows import Sample

_TWIN = 0.55
"""How far the twin smooths, beside the curve itself."""
_FINER = 3.0
_LEVELS = 5
_CHANCE = 1.3
"""A finer curve shows bias where it strays by more than this many of its variances."""
_BIAS_WIDTH = 0.05
_BIAS_ROWS = 8
_LEAST_SHARE = 0.5
_MOST_SHARE = 4.0


class Residuals(NamedTuple):
    """The leave-one-out errors of some rows."""

    sample: Sample
    points: FloatArray
    errors: FloatArray
    inflation: FloatArray
    """The variance of each error, over that of the noise."""


class _Reading(NamedTuple):
    values: FloatArray
    share: FloatArray
    """The values' variance, over that of the noise."""
    bend: FloatArray | float
    """How far the truth may bow away between two sites."""


def _shares(curve: Curve, points: FloatArray) -> tuple[FloatArray, FloatArray]:
    values, _, share = curve.at(points)
    share *= curve.sharpness + (1 - curve.sharpness) * np.minimum(share, 1.0)
    return values, share[:, None]


class Bands:
    """Allows for bias, for noise that varies with x, and for the want of rows.

    Parameters
    ----------
    curve : Curve
    sharper : callable
        Gives the curve that smooths over that share of the rows that this one does.
    residuals : Residuals
    doubt : callable
        Gives how far off the curve may be at some points, for want of rows.
    largest_error : float
        The size beyond which an error counts no further toward the noise's variance.
    threads : int
    """

    def __init__(
        self,
        curve: Curve,
        sharper: Callable[[float], Curve],
        residuals: Residuals,
        doubt: Callable[[FloatArray], FloatArray],
        largest_error: float,
        threads: int,
    ) -> None:
        self._curve, self._sharper, self._doubt = curve, sharper, doubt
        sites, self._points = curve.sites, residuals.points
        shape = np.minimum(curve.lengths()[: sites.n_numbers] / (sites.spans + 1e-300), 1.0)
        self._n_local = max(int(np.count_nonzero(shape < 1)), 1)
        shape = np.sqrt(shape / shape.min(initial=1.0))
        self._ranks = Ranks(residuals.points, residuals.sample, shape, threads)
        errors = residuals.errors / np.sqrt(residuals.inflation)[:, None]
        self._noises = [Noise(self._ranks, each, largest_error) for each in errors.T]

    def _noise_at(self, points: FloatArray) -> FloatArray:
        """Return the variances and their degrees of freedom, each with a column for each target."""
        return np.transpose([noise.at(points) for noise in self._noises], (1, 2, 0))

    @cached_property
    def _twin(self) -> Curve:
        return self._sharper(_TWIN)

    @cached_property
    def _bias(self) -> tuple[KernelSums, float]:
        """How far ever finer curves stray from the twin, and the least variance to grant it.

        One smoothness for all x leaves the most bias where rows are densest.
        """
        twin, own = _shares(self._twin, self._points)
        variances, excesses = self._noise_at(self._points)[0], []
        for level in range(1, _LEVELS + 1):
            finer, share = _shares(self._sharper(_TWIN / _FINER**level), self._points)
            excess = (finer - twin) ** 2 - _CHANCE * variances * share
            # A curve that all but passes through a row says nothing of bias there.
            excesses.append(np.nan_to_num(excess * np.clip(3 - 5 * share, 0, 1)))
            if not (share < 0.6).any():
                break
        usual = np.average(np.fmin(own[:, 0], 1.0), weights=self._ranks.masses)
        return self._ranks.sums(np.hstack(excesses)), _LEAST_SHARE * float(usual)

    def _read(self, curve: Curve, points: FloatArray) -> _Reading:
        """Return a curve where it can be trusted. Along one column that is at the sites."""
        sites = curve.sites
        if sites.points.shape[1] > 1 or not sites.n_numbers or len(sites) < 2:
            values, share = _shares(curve, points)
            trust = np.nan_to_num(_MOST_SHARE / np.maximum(share, _MOST_SHARE))
            if (trust < 1).any():
                values = np.nan_to_num(values) * trust + self._curve.values(points) * (1 - trust)
            return _Reading(values, np.fmin(share, _MOST_SHARE), 0.0)
        places = sites.places
        inside = points.clip(places[0], places[-1])
        after = np.searchsorted(places, inside[:, 0]).clip(1, len(places) - 1)
        around = (after + np.arange(-2, 2)[:, None]).clip(0, len(places) - 1)
        distinct, back = np.unique(around, return_inverse=True)
        fits, shares = (
            each[back.reshape(4, -1)] for each in _shares(curve, places[distinct, None])
        )
        steps = np.diff(places[around], axis=0)[:, :, None]
        part = (inside - places[after - 1, None]) / steps[1]
        values, share = (a[1] + part * (a[2] - a[1]) for a in (fits, np.fmin(shares, 1.0)))
        slopes = np.diff(fits, axis=0) / np.where(steps > 0, steps, np.nan)
        turns = np.abs(np.diff(slopes, axis=0)) / (steps[1:] + steps[:-1]) * steps[1] ** 2
        bend = np.fmin(np.fmax(*turns), 2.0) * part * (1 - part)
        if len(beyond := np.flatnonzero(inside != points)):
            own, own_share = _shares(self._curve, points[beyond])
            rise = own - self._curve.values(inside[beyond])
            values[beyond] += rise
            onward = (slopes[1] * (points - inside))[beyond]
            bend[beyond] = np.fmin(abs(onward - rise) / 2, 1.0)
            share[beyond] = np.fmax(share[beyond], np.fmin(own_share, _MOST_SHARE))
        return _Reading(values, share, bend)

    def confidence(self, points: FloatArray, level: float) -> FloatArray:
        """Return bounds on the true curve, shape (n_points, n_targets, 2)."""
        own, (values, share, bend) = self._curve.values(points), self._read(self._twin, points)
        (variances, freedoms), (strays, least) = self._noise_at(points), self._bias
        width = max(_BIAS_WIDTH, _BIAS_ROWS / len(self._points))
        stretch = self._ranks.stretch(width ** (1 / self._n_local), 1e-3)
        excesses = np.nan_to_num(strays.at(self._ranks.of(points), 1e-9, stretch)[1])
        bias = excesses.reshape(len(points), -1, own.shape[1]).max(axis=1).clip(0)
        doubt = self._doubt(points)[:, None]
        errors = np.sqrt(np.maximum(share, least) * variances + bias + bend**2 + doubt**2)
        reach = stdtrit(freedoms, (1 + level) / 2) * errors
        bounds = (
            np.minimum(values - reach, own - reach / 4),
            np.maximum(values + reach, own + reach / 4),
        )
        return np.stack(bounds, axis=2)

    def prediction(self, points: FloatArray, level: float) -> FloatArray:
        """Return bounds on a new row's targets, shape (n_points, n_targets, 2)."""
        (_, share, bend), variances = self._read(self._curve, points), self._noise_at(points)[0]
        pairs = zip(self._noises, variances.T, strict=True)
        multiples = np.stack([noise.multiples(each, level) for noise, each in pairs], axis=1)
        doubt = np.hypot(self._doubt(points)[:, None], bend)
        reach = np.hypot(
            np.sqrt(variances * (1 + share))[:, :, None] * multiples,
            doubt[:, :, None] * stdtrit(30, (1 + level) / 2),
        )
        return np.asarray(self._curve.values(points)[:, :, None] + reach * [-1, 1])
