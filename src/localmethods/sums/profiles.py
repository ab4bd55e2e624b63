"""A kernel's shape as a function of distance, with its support and its integrals."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss

from localmethods.arrays import FloatArray

Function = Callable[[FloatArray], FloatArray]

_NODES, _WEIGHTS = leggauss(12)
_PROBES = np.exp2(np.arange(-60 * 8, 60 * 8 + 1) / 8)
_MOST_PANELS = 2**14
_NEGLIGIBLE = 1e-100


def _integrals(function: Function, starts: FloatArray, stops: FloatArray) -> FloatArray:
    radii = (stops - starts) / 2
    points = (starts + radii)[..., None] + radii[..., None] * _NODES
    return np.asarray(function(points) @ _WEIGHTS * radii)


class Profile:
    """A symmetric function that is 0 beyond ``reach``, cut into panels on which it is smooth."""

    def __init__(self, function: Function, reach: float) -> None:
        self.function, self.reach = function, reach
        self.edges = self._panels(np.append(0.0, reach * np.exp2(np.arange(-64.0, 1.0))))
        halves = self._by_panel(function)
        self.area = 2 * float(halves.sum())
        self._beyond = np.append(np.cumsum(halves[:0:-1])[::-1], 0.0) / self.area
        self.second_moments = 2 * self._by_panel(lambda u: u * u * function(u)) / self.area
        self.sd = float(np.sqrt(self.second_moments.sum()))
        squares = self._by_panel(lambda u: (function(u) / self.area) ** 2)
        self.roughness = 2 * float(squares.sum()) * self.sd

    def _panels(self, edges: FloatArray) -> FloatArray:
        for _ in range(60):
            starts, stops = edges[:-1], edges[1:]
            # An uneven cut, so that a jump in the middle of a panel cannot go unseen.
            cuts = starts + 0.45 * (stops - starts)
            whole = _integrals(self.function, starts, stops)
            parts = _integrals(self.function, starts, cuts) + _integrals(self.function, cuts, stops)
            is_rough = abs(whole - parts) > 1e-15 * whole.sum()
            if not is_rough.any() or len(edges) > _MOST_PANELS:
                break
            edges = np.union1d(edges, cuts[is_rough])
        return edges

    def _by_panel(self, function: Function) -> FloatArray:
        return _integrals(function, self.edges[:-1], self.edges[1:])

    def tail(self, distances: FloatArray) -> FloatArray:
        """Return the share of the area that lies beyond each distance, on one side."""
        distances = np.minimum(distances, self.reach)
        panels = np.searchsorted(self.edges[1:-1], distances, side="right")
        partial = _integrals(self.function, distances, self.edges[panels + 1])
        return np.asarray(self._beyond[panels] + partial / self.area)

    @cached_property
    def _table(self) -> tuple[FloatArray, FloatArray]:
        steps = np.linspace(0, 1, max(16, 2**17 // len(self.edges)), endpoint=False)
        inner = self.edges[:-1, None] + np.diff(self.edges)[:, None] * steps
        distances = np.append(inner, self.reach)[::-1]
        return np.maximum.accumulate(self.tail(distances)), distances

    def distance_at(self, tails: FloatArray) -> FloatArray:
        """Invert `tail`, to about 1e-7 in probability."""
        return np.asarray(np.interp(tails, *self._table))


class OwnFunction:
    """The user's function, on arrays of any shape."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        try:
            with np.errstate(all="ignore"):
                self.takes_arrays = np.shape(function(np.array([0.0, 0.5]))) == (2,)
        except (TypeError, ValueError):
            self.takes_arrays = False

    def __call__(self, u: FloatArray) -> FloatArray:
        """Return its values, with 0 where it gives none, as when it overflows far out."""
        return np.nan_to_num(self.unguarded(u), nan=0.0, posinf=np.inf, neginf=-np.inf)

    def unguarded(self, u: FloatArray) -> FloatArray:
        """Return its values as they are."""
        with np.errstate(all="ignore"):
            flat = u.ravel()
            values = self.function(flat) if self.takes_arrays else list(map(self.function, flat))
        return np.asarray(values, np.float64).reshape(u.shape)


def own_profile(function: Function, normalize: bool) -> tuple[Profile, bool]:
    """Check that a function is a kernel. Return its profile, and whether its support is bounded."""
    own = OwnFunction(function)
    positive = np.flatnonzero(_checked_values(own, np.append(0.0, _PROBES))[1:])
    if not len(positive):
        raise ValueError("The kernel function is 0 wherever it was tried.")
    if positive[-1] + 1 == len(_PROBES):
        inside = outside = float(_PROBES[-1])
    else:
        inside, outside = _PROBES[positive[-1] : positive[-1] + 2].tolist()
    while inside < (middle := (inside + outside) / 2) < outside:
        inside, outside = (middle, outside) if own(np.array(middle)) > 0 else (inside, middle)
    profile = Profile(own, inside)
    _checked_values(own, np.linspace(0, min(inside, 50 * profile.sd) * 1.5, 4001))
    is_endless = inside == _PROBES[-1]
    if is_endless and not profile.second_moments[-4:].sum() < 1e-9 * profile.sd**2:
        raise ValueError(
            "The kernel function has tails too heavy for a finite variance, so a bandwidth cannot "
            "be its standard deviation. If it is meant to end, make it 0 beyond its support."
        )
    if not normalize and abs(profile.area - 1) > 1e-3:
        raise ValueError(
            f"A kernel must integrate to 1, but this function integrates to {profile.area:.6g}. "
            "Divide it by that, or pass Kernel(function, normalize=True)."
        )
    fades = own(np.array(inside)) < _NEGLIGIBLE and inside > 10 * profile.sd
    return profile, not (is_endless or fades)


def _checked_values(own: OwnFunction, distances: FloatArray) -> FloatArray:
    right, left = own(distances), own(-distances)
    for is_faulty, fault in [
        (np.minimum(left, right) < -1e-12 * right.max(), "must not be negative"),
        (
            np.isinf(left) | np.isinf(right) | np.isnan(own.unguarded(0 * distances)),
            "must be finite",
        ),
    ]:
        if is_faulty.any():
            raise ValueError(
                f"A kernel {fault}, but this function is not so at ±"
                f"{distances[is_faulty.argmax()]:.6g}."
            )
    # A box that is closed at one end only differs at a single point, which has no weight.
    is_lopsided = abs(left - right) > 1e-9 * right.max()
    if is_lopsided.sum() > 1:
        at = abs(left - right).argmax()
        raise ValueError(
            f"A kernel must be symmetric, but this function gives {left[at]:.6g} at "
            f"{-distances[at]:.6g} and {right[at]:.6g} at {distances[at]:.6g}."
        )
    return np.maximum(right, 0.0)
