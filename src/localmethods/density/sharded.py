"""Densities of a table in shards. A sample chooses the settings, and every row counts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, Pieces
from localmethods.density.mixture import Mixture
from localmethods.density.support import Support
from localmethods.shards.places import Shards
from localmethods.shards.table import ShardedTable
from localmethods.sums.sharded import batches, log_total
from localmethods.tables.arranging import Block
from localmethods.tables.observations import Observations, times, total_of
from localmethods.tables.schema import Schema


def observed(block: Block, schema: Schema, threads: int) -> Observations:
    """Return a shard's rows."""
    return Observations(
        schema, np.asarray(block.cells, np.float64), block.counts, block.weights, threads
    )


class ShardedObservations(Observations):
    """The pilot of a table, with the whole table's ranges."""

    def __init__(self, table: ShardedTable, threads: int) -> None:
        pilot, stats = table.pilot(has_extremes=True), table.totals.columns.moments
        super().__init__(
            table.heading.schema,
            pilot.cells.astype(np.float64),
            pilot.counts,
            pilot.weights,
            threads,
        )
        self.table, self.growth = table, table.growth(pilot)
        self._ranges = (self.low, self.high) if table.is_small else (stats.low, stats.high)

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.table.blocks.derive(observed, self.schema, self.threads).ask(
            function, *arguments
        )


def _part(block: Block, support: Support, like: Mixture) -> Mixture:
    points, masses = (
        np.ascontiguousarray(block.cells, np.float64),
        times(block.counts, block.weights),
    )
    return replace(like, points=support.points(points), masses=times(masses, 1 / total_of(masses)))


def _mass(block: Block) -> float:
    return total_of(block.counts, block.weights)


def _ends(part: Mixture) -> tuple[FloatArray, FloatArray]:
    return part.ends


def _field(part: Mixture, name: str, factor: float) -> FloatArray:
    return np.asarray(getattr(part, name) * factor)


def spread_over(table: ShardedTable, support: Support, pilot: Mixture) -> "ShardedMixture":
    """Return the density of all the rows, with the kernel that a pilot's density has."""
    like = replace(pilot, points=pilot.points[:1], masses=pilot.masses[:1])
    return _pooled(
        pilot, table.blocks.derive(_part, support, like), np.array(table.blocks.ask(_mass))
    )


def _pooled(pilot: Mixture, parts: Shards, shares: FloatArray) -> "ShardedMixture":
    lows, highs = zip(*parts.ask(_ends), strict=True)
    ends = np.min(lows, axis=0), np.max(highs, axis=0)
    points, masses = np.vstack([pilot.points, *ends]), np.append(pilot.masses, [1e-300, 1e-300])
    settings = pilot.spread, pilot.folds, pilot.rtol, pilot.threads
    return ShardedMixture(points, masses, *settings, parts=parts, shares=shares / shares.sum())


@dataclass(kw_only=True)
class ShardedMixture(Mixture):
    """A mixture of each shard's own. Its points, a sample and both ends, only place grids."""

    parts: Shards
    shares: FloatArray

    def total(self, function: Callable[..., FloatArray], *arguments: Any) -> FloatArray:
        pairs = zip(self.shares, self.parts.ask(function, *arguments), strict=True)
        return np.asarray(sum(share * each for share, each in pairs))

    def logpdf(self, queries: FloatArray, floor: float = -math.inf) -> FloatArray:
        logs = np.log(self.shares)[:, None]
        return np.concatenate(
            [
                log_total(self.parts.ask(Mixture.logpdf, b, floor) + logs)
                for b in batches(queries, self.parts)
            ]
        )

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

        return pieces("points", np.ones(len(self.shares)), len(self.folds)), pieces(
            "masses", self.shares
        )


def _length(part: Mixture) -> int:
    return len(part.points)


def _thinned(part: Mixture) -> Mixture:
    step = len(part.points) // 10_000 + 1
    return replace(part, points=part.points[::step], masses=part.masses[::step])
