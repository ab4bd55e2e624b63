"""The posterior of k and β: the priors, and its integration by quadrature. u is log(1 + β)."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from localmethods.arrays import FloatArray, IntArray, scattered
from localmethods.engine.threads import serial_blas
from localmethods.neighbors.likelihood import MOST_BETA, Likelihood
from localmethods.records import Record

_BETA_SCALE = 300.0
_FIRST_POINTS = 1024
_POINTS = 256
_STEEP_POINTS = 32
_NEGLIGIBLE = 25.0
"""In the log of the density, below its peak."""
_GAUSS_POINTS = (0.03, 3), (0.1, 6), (np.inf, 16)
"""The points that a rule needs while the standard deviation of u is below each size."""
_LEAST_WEIGHT = 1e-10


class Atoms(NamedTuple):
    """Pairs of k and β whose weights sum to 1. A place is k − 1."""

    places: IntArray
    betas: FloatArray
    weights: FloatArray

    def described(self) -> dict[str, Any]:
        """Return them for a model file."""
        return {"k": self.places + 1, "beta": self.betas, "weight": self.weights}

    @classmethod
    def read(cls, part: Record, most: int) -> "Atoms":
        """Undo `described`."""
        ks = np.array(part.array("k", [None], "i", 0, most))
        return cls(ks - 1, part.floats("beta", len(ks)), part.floats("weight", len(ks)))


def _log_prior(prior: Any, values: Any, name: str) -> FloatArray:
    """Return the log of a frozen SciPy distribution, or of a function, at these values."""
    method = getattr(prior, "logpdf", None) or getattr(prior, "logpmf", None)
    if name == "k_prior" and hasattr(prior, "logpmf") and (prior.logpmf(values) > -np.inf).any():
        method = prior.logpmf  # SciPy's newer distributions have both.
    if not (method or callable(prior)):
        raise ValueError(f"{name} must be a SciPy distribution or a function; got {prior!r}.")
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if method:
            logs = np.asarray(method(values), np.float64)
        else:
            logs = np.log(np.vectorize(prior, otypes=[np.float64])(values))
    if not (logs < np.inf).all():
        raise ValueError(f"{name} must be finite and not negative.")
    return logs


def log_k_prior(prior: Any, most: int) -> FloatArray:
    """Return the log prior of each k from 1. A sequence has k = 1 first, and 0 past its end."""
    if prior is None:
        return np.zeros(most)
    if hasattr(prior, "__len__") and not isinstance(prior, str):
        prior = np.append(np.asarray(prior, np.float64), np.zeros(most)).take
        return _log_prior(prior, np.arange(most), "k_prior")
    return _log_prior(prior, np.arange(1, most + 1), "k_prior")


class Posterior:
    """The unnormalised density of k and u, with a grid over the u that matter to each k.

    Attributes
    ----------
    masses : ndarray
        The probability of each k.
    """

    def __init__(self, likelihood: Likelihood, k_prior: Any, beta_prior: Any) -> None:
        self._likelihood, self._beta_prior = likelihood, beta_prior
        self._k_logs = log_k_prior(k_prior, len(likelihood))
        self.masses: FloatArray = np.zeros(len(likelihood))
        support = beta_prior.support() if hasattr(beta_prior, "support") else (0, MOST_BETA)
        low, high = self._ends = np.log1p(np.clip(support, 0, MOST_BETA))
        u = low + (np.arange(_FIRST_POINTS) + 0.5) * (high - low) / _FIRST_POINTS
        with serial_blas():
            logs = likelihood.table(u) + self._log_u_prior(u) + self._poles(u[None])
        if logs.max() == -np.inf or low == high:
            raise ValueError(f"beta_prior has no mass that can be found from 0 to {MOST_BETA:g}.")
        peaks = logs.max(axis=1) + self._k_logs
        # A sharp peak between two points may stand well above them.
        best = np.partition(logs, -2)[:, -2:].clip(-1e300)
        drop = min(float((best[:, 1] - best[:, 0]).max()), 1e6)
        self.places = np.flatnonzero(peaks > peaks.max() - _NEGLIGIBLE - drop)
        if not len(self.places):
            return
        self._u: FloatArray = np.tile(u, (len(self.places), 1))
        self._logs: FloatArray = logs[self.places]
        for _ in range(2):
            self._zoom()
        self._steps = self._u[:, 1] - self._u[:, 0]
        totals = logsumexp(self._logs, axis=1) + np.log(self._steps)
        self.masses[self.places] = np.exp(totals - logsumexp(totals))
        self._shares = np.exp(self._logs - logsumexp(self._logs, axis=1, keepdims=True))

    def _log_u_prior(self, u: FloatArray) -> FloatArray:
        betas = np.expm1(u)
        if self._beta_prior is None:
            return u - 0.5 * (betas / _BETA_SCALE) ** 2
        return u + _log_prior(self._beta_prior, betas, "beta_prior")

    def log_density(self, places: IntArray, u: FloatArray) -> FloatArray:
        """Return it at positions of k and values of u within their ranges."""
        return self._likelihood.at(places, u) + self._log_u_prior(u) + self._k_logs[places]

    def _zoom(self) -> None:
        """Lay new midpoints over the stretch in which the density is not negligible."""
        matters = self._logs >= self._logs.max(axis=1, keepdims=True) - _NEGLIGIBLE
        steps = self._u[:, 1] - self._u[:, 0]
        low = np.maximum(np.where(matters, self._u, np.inf).min(axis=1) - steps, self._ends[0])
        high = np.minimum(np.where(matters, self._u, 0.0).max(axis=1) + steps, self._ends[1])
        self._u = low[:, None] + np.outer(high - low, (np.arange(_POINTS) + 0.5) / _POINTS)
        self._logs = self.log_density(self.places[:, None], self._u) + self._poles(self._u)

    def _poles(self, u: FloatArray) -> FloatArray:
        """Return what to add at even midpoints, where a prior may be too steep for their rule."""
        extra = np.zeros(u.shape)
        if hasattr(self._beta_prior, "cdf"):
            near, steps = u[:, :_STEEP_POINTS], u[:, 1:2] - u[:, :1]
            edges = np.column_stack([near - steps / 2, near[:, -1:] + steps / 2])
            below = self._beta_prior.cdf(np.expm1(np.where(edges > 1e-9 * steps, edges, 0.0)))
            low, high = below[:, :-1], below[:, 1:]
            with np.errstate(divide="ignore", invalid="ignore"):
                logs = np.log((high - low) / steps) - self._log_u_prior(near)
            extra[:, :_STEEP_POINTS] = np.where(np.isfinite(logs) & (high - low > 1e-9), logs, 0.0)
        return extra

    def atoms(self) -> Atoms:
        """Return, for each k, Gauss's rule for its own posterior of u (Golub and Welsch 1969)."""
        x = np.linspace(-1, 1, _POINTS)
        widest = self.centers()[1][self.masses > _LEAST_WEIGHT].max()
        count = next(count for sd, count in _GAUSS_POINTS if widest < sd)
        jacobi = np.zeros((len(self.places), count, count))
        before, now, norm = 0 * self._shares, np.sqrt(self._shares), np.zeros((len(jacobi), 1))
        for at in range(count):
            jacobi[:, at, at] = np.vecdot(now * x, now)
            after = (x - jacobi[:, at, at, None]) * now - norm * before
            norm = np.linalg.norm(after, axis=1, keepdims=True)
            jacobi[:, at + 1 : at + 2, at] = norm[:, : count - at - 1]
            before, now = now, after / np.maximum(norm, 1e-9)
        nodes, vectors = np.linalg.eigh(jacobi)
        u = self._u[:, :1] + (nodes.clip(-1, 1) + 1) / 2 * (self._u[:, -1:] - self._u[:, :1])
        weights = vectors[:, 0] ** 2 * self.masses[self.places, None]
        lines, points = np.nonzero(weights > _LEAST_WEIGHT)
        kept = weights[lines, points]
        return Atoms(self.places[lines], np.expm1(u[lines, points]), kept / kept.sum())

    def spread_draws(self, count: int) -> tuple[IntArray, FloatArray]:
        """Return positions of k and values of u that are spread evenly over the posterior."""
        ends = np.cumsum(self.masses[self.places])
        lines = np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])
        # The golden ratio's multiples spread the quantiles of u evenly within any run of one k.
        levels = (scattered(count) * count) % 1
        u = np.empty(count)
        for line in np.unique(lines):
            edges = (
                np.append(self._u[line], self._u[line, -1] + self._steps[line])
                - self._steps[line] / 2
            )
            below = np.append(0.0, np.cumsum(self._shares[line]))
            u[lines == line] = np.interp(levels[lines == line], below, edges)
        return self.places[lines], u

    def centers(self) -> tuple[FloatArray, FloatArray]:
        """Return the mean and standard deviation of u at every k, carried to those of no mass."""
        means = np.vecdot(self._shares, self._u)
        sds = np.sqrt(np.vecdot(self._shares, (self._u - means[:, None]) ** 2))
        every = np.arange(len(self.masses))
        return np.interp(every, self.places, means), np.interp(every, self.places, sds)
