"""The natural cubic smoothing spline at a given penalty."""

from functools import cached_property

import numpy as np
from scipy.ndimage import convolve1d

from localmethods.arrays import FloatArray, IntArray, frozen, in_order
from localmethods.engine.splines import Knots, read_spline, sweep
from localmethods.engine.threads import run_chunks
from localmethods.smoothing.sites import OVERSHOOT, Curve, Fit, Sites

_LOOSEST = 1e80
_NEARBY_SITES = 21


class SplineCurve(Curve):
    """``penalty`` is for x rescaled to a range of 1."""

    def __init__(self, sites: Sites, penalty: float, threads: int) -> None:
        self.sites, self.penalty, self.threads = sites, penalty, threads
        places, looseness = frozen(sites.points[:, 0]), 1 / max(penalty, 1 / _LOOSEST)
        self._knots = [
            Knots(
                places,
                sites.masses,
                frozen(np.ascontiguousarray(values)),
                float(1 / sites.spans[0]),
                float(looseness),
            )
            for values in sites.means.T
        ]
        self._states = [self._swept(knots) for knots in self._knots]

    @property
    def sharpness(self) -> float:
        return 0.75

    def _swept(self, knots: Knots) -> FloatArray:
        states = np.empty((2, len(knots.places), 5))

        def work(sides: slice) -> None:
            for side in range(sides.start, sides.stop):
                sweep(knots, 1 - 2 * side, states[side])

        run_chunks(work, 2, self.threads, 1 if len(knots.places) > 2**14 else 2)
        return states

    def _read(
        self, knots: Knots, states: FloatArray, queries: FloatArray, n_parts: int
    ) -> FloatArray:
        out, queries = np.empty((len(queries), n_parts)), frozen(np.ascontiguousarray(queries))

        def after(values: FloatArray) -> IntArray:
            return np.searchsorted(knots.places, values, side="right")

        def work(some: slice) -> None:
            read_spline(knots, states, queries[some], in_order(after, queries[some]), out[some])

        run_chunks(work, len(queries), self.threads, 2**14)
        return out

    def _read_all(self, points: FloatArray, n_parts: int) -> FloatArray:
        pairs = zip(self._knots, self._states, strict=True)
        return np.stack([self._read(*pair, points[:, 0], n_parts) for pair in pairs], axis=2)

    @cached_property
    def _units(self) -> FloatArray:
        """The usual weight of a row near each site."""
        sites = self.sites
        pair = np.array([sites.units * sites.masses, sites.masses])
        squares, masses = convolve1d(pair, np.ones(_NEARBY_SITES), mode="constant")
        return np.asarray(squares / masses)

    def at(self, points: FloatArray) -> Fit:
        parts, sites = self._read_all(points, 2), self.sites
        places, values, leverage = sites.points[:, 0], parts[:, 1], parts[:, 0, 0]
        units = np.interp(points[:, 0], places, self._units) if sites.units.strides[0] else 1.0
        # A steep end can swing a spline far out across a gap.
        low, high = sites.ends + OVERSHOOT * np.ptp(sites.ends, axis=0) * [[-1], [1]]
        if ((values < low) | (values > high)).any():
            is_inside = (places[0] < points) & (points < places[-1])
            values = np.where(is_inside, values.clip(low, high), values)
        return Fit(values, leverage, leverage * units)

    def derivative(self, points: FloatArray, order: int) -> FloatArray:
        if order > 3:
            raise ValueError("A cubic spline has derivatives of order 1, 2 and 3.")
        return np.asarray(
            self._read_all(points, 5)[:, None, 1 + order] / self.sites.spans[0] ** order
        )

    def shares(self, points: FloatArray) -> FloatArray:
        knots, shares = self._knots[0], np.empty((len(points), len(self.sites)))
        for share, (place,) in zip(shares, points, strict=True):
            # By symmetry, a site's share is the curve there for a lone 1 at the query.
            at = int(np.searchsorted(knots.places, place))
            arrays = zip(
                (knots.places, knots.weights, 0 * knots.values), (place, 1e-30, 1e30), strict=True
            )
            places, weights, values = (
                frozen(np.insert(array, at, added)) for array, added in arrays
            )
            lone = knots._replace(places=places, weights=weights, values=values)
            share[:] = self._read(lone, self._swept(lone), knots.places, 2)[:, 1] * knots.weights
        return shares

    def nearness(self, points: FloatArray) -> FloatArray:
        gaps, sites = np.abs(self._knots[0].places - points), self.sites
        # A spline smooths further where rows are sparse.
        enough = int(min(_NEARBY_SITES, sites.size / 4) * len(sites) / sites.size)
        widths = np.maximum(self.lengths()[0], np.partition(gaps, enough)[:, enough, None] / 2)
        logs = -0.5 * (gaps / widths) ** 2
        return np.asarray(np.exp(logs - logs.max(axis=1, keepdims=True)))

    def lengths(self) -> FloatArray:
        # Silverman's equivalent kernel has this bandwidth where x is spread evenly.
        share = (self.penalty / self.sites.masses.sum()) ** 0.25
        return np.asarray(self.sites.spans * np.clip(share, 1 / len(self.sites), 1.0))
