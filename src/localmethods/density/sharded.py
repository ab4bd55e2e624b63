"""The kernel density of a table in shards: a mixture of each shard's own."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, Pieces
from localmethods.bandwidth.joint import least_factor
from localmethods.bandwidth.searching import clearly_best_factor
from localmethods.density.mixture import Mixture
from localmethods.density.pilot import ShardedObservations
from localmethods.shards.places import Shards
from localmethods.shards.table import weights_alike
from localmethods.sums.sharded import Outlines, add_up, without_means
from localmethods.sums.spread import Spread
from localmethods.sums.summation import Sums
from localmethods.tables.observations import Observations, times, total_of

_TRIED_ROWS = 4000
_LONELY = 1e-3
"""A row counts as having at least this much of one neighbour, so that outliers decide nothing."""


def _part(rows: Observations, like: Mixture) -> Mixture:
    return replace(like, points=np.ascontiguousarray(rows.cells), masses=rows.masses)


def _mass(rows: Observations) -> float:
    return total_of(rows.counts, rows.weights)


def _ends(part: Mixture) -> tuple[FloatArray, FloatArray]:
    return part.ends


def _field(part: Mixture, name: str, factor: float) -> FloatArray:
    return np.asarray(getattr(part, name) * factor)


def _log_sums(part: Mixture, queries: FloatArray, log_share: float, floor: float) -> Sums:
    return without_means(part.logpdf(queries, floor) + log_share)


def spread_over(rows: ShardedObservations, pilot: Mixture) -> "ShardedMixture":
    """Return the density of all the rows, with the kernel that a pilot's density has."""
    like = replace(pilot, points=pilot.points[:1], masses=pilot.masses[:1])
    return _pooled(pilot, rows.parts.derive(_part, like), np.array(rows.each(_mass)))


def narrowed(rows: ShardedObservations, pilot: Mixture) -> "ShardedMixture":
    """Return `spread_over`, with a narrower kernel if that clearly predicts sampled rows better.

    Each is left out, with any copies of it, from among all the others.
    """
    sample, tried = rows.distinct.sample(_TRIED_ROWS), dict[float, ShardedMixture]()
    own = sum(rows.each(_weights_at, sample.points)) / sum(rows.each(_mass))

    def surprises(factor: float) -> FloatArray:
        bandwidth = pilot.spread.bandwidth
        spread = Spread(pilot.spread.kernel, bandwidth * factor**bandwidth.ndim)
        tried[factor] = spread_over(rows, replace(pilot, spread=spread))
        log_peak = spread.logpdf(0 * sample.points[:1])
        others = np.maximum(np.exp(tried[factor].logpdf(sample.points) - log_peak) - own, 0.0)
        return np.asarray(
            -log_peak - np.log(others + _LONELY / rows.size * factor ** len(pilot.folds))
        )

    return tried[clearly_best_factor(surprises, sample.masses, least_factor(rows, pilot.spread))]


def _weights_at(rows: Observations, points: FloatArray) -> FloatArray:
    return weights_alike(rows.cells, times(rows.counts, rows.weights), points)


def _pooled(pilot: Mixture, parts: Shards, shares: FloatArray) -> "ShardedMixture":
    lows, highs = map(np.array, zip(*parts.ask(_ends), strict=True))
    points = np.vstack([pilot.points, lows.min(axis=0), highs.max(axis=0)])
    masses = np.append(pilot.masses, [1e-300, 1e-300])
    settings = pilot.spread, pilot.folds, pilot.rtol, pilot.threads
    outlines = Outlines(lows, highs, np.log(shares / shares.sum()))
    return ShardedMixture(points, masses, *settings, parts=parts, outlines=outlines)


@dataclass(kw_only=True)
class ShardedMixture(Mixture):
    """A mixture of each shard's own. Its points, a sample and both ends, only place grids."""

    parts: Shards
    outlines: Outlines

    @property
    def shares(self) -> FloatArray:
        """Each shard's share of the weight."""
        return np.exp(self.outlines.log_weights)

    def total(self, function: Callable[..., FloatArray], *arguments: Any) -> FloatArray:
        pairs = zip(self.shares, self.parts.ask(function, *arguments), strict=True)
        return np.asarray(sum(share * each for share, each in pairs))

    def logpdf(self, queries: FloatArray, floor: float = -math.inf) -> FloatArray:
        ceilings = partial(self.outlines.ceilings, spread=self.spread, folds=self.folds)
        each = [(log_share, floor) for log_share in self.outlines.log_weights]
        return add_up(self.parts, _log_sums, ceilings, queries, self.rtol, each=each).logs[:, 0]

    def draw(self, uniforms: FloatArray) -> FloatArray:
        ends, points = np.cumsum(self.shares), np.empty((len(uniforms), len(self.folds)))
        homes = np.searchsorted(ends[:-1], uniforms[:, 0])
        own = uniforms.copy()
        own[:, 0] = (1 - (ends[homes] - uniforms[:, 0]) / self.shares[homes]).clip(0, 1)
        each = {at: (own[homes == at],) for at in np.unique(homes)}
        for at, drawn in zip(each, self.parts.ask(Mixture.draw, each=each), strict=True):
            points[homes == at] = drawn
        return points

    def _pilot(self) -> Mixture:
        return Mixture(self.points, self.masses, self.spread, self.folds, self.rtol, self.threads)

    def marginal(self, columns: list[int]) -> Mixture:
        return _pooled(
            self._pilot().marginal(columns),
            self.parts.derive(Mixture.marginal, columns),
            self.shares,
        )

    def conditional(self, given: list[int], point: FloatArray) -> Mixture | None:
        logs = np.ravel(self.parts.derive(Mixture.marginal, given).ask(Mixture.logpdf, point[None]))
        if logs.max() == -math.inf:
            return None
        shares = self.shares * np.exp(logs - logs.max())
        kept = np.flatnonzero(shares > 1e-280)
        parts = self.parts.derive(Mixture.conditional, given, point, each=dict.fromkeys(kept, ()))
        (pilot,) = parts.ask(_thinned, each={int(shares[kept].argmax()): ()})
        return _pooled(pilot, parts, shares[kept])

    def stored(self) -> tuple[Any, Any]:
        n_rows = sum(self.parts.ask(_length))

        def pieces(name: str, factors: FloatArray, *shape: int) -> Pieces:
            each = (
                self.parts.ask(_field, name, f, each={at: ()})[0] for at, f in enumerate(factors)
            )
            return Pieces((n_rows, *shape), np.dtype(np.float64), each)

        points = pieces("points", np.ones(len(self.shares)), len(self.folds))
        return points, pieces("masses", self.shares)


def _length(part: Mixture) -> int:
    return len(part.points)


def _thinned(part: Mixture) -> Mixture:
    step = len(part.points) // 10_000 + 1
    return replace(part, points=part.points[::step], masses=part.masses[::step])
