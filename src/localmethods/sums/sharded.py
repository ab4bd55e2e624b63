"""Kernel sums over shards. Each shard's is within ``rtol``, and so is their total."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.shards.places import Shards
from localmethods.sums.powers import Powers
from localmethods.sums.spread import Spread
from localmethods.sums.summation import KernelSums, Sums

_NUMBERS_AT_ONCE = 2**23


def batches(queries: FloatArray, shards: Shards, width: int = 1) -> list[FloatArray]:
    """Split queries so that the answers of all shards to one batch fit in memory."""
    size = max(256, _NUMBERS_AT_ONCE // (len(shards) * width))
    return [queries[start : start + size] for start in range(0, len(queries), size)]


def log_total(logs: Sequence[FloatArray]) -> FloatArray:
    """Return the log of a sum, from the logs of its parts."""
    return np.asarray(np.logaddexp.reduce(logs, axis=0))


class ShardedSums:
    """Stands in for a `KernelSums`, given one on each shard."""

    def __init__(self, parts: Shards, spread: Spread) -> None:
        self.parts, self.spread = parts, spread

    def at(self, queries: FloatArray, rtol: float, stretch: Any = 1.0) -> Sums:
        """Return `KernelSums.at`, for one stretch."""
        return self._added(KernelSums.at, queries, 4, rtol, stretch)

    def moments(self, queries: FloatArray, rtol: float, powers: Powers, stretch: Any = 1.0) -> Sums:
        """Return `KernelSums.moments`, for one stretch."""
        return self._added(KernelSums.moments, queries, 4 + powers.n_sums, rtol, powers, stretch)

    def _added(self, method: Any, queries: FloatArray, width: int, *settings: Any) -> Sums:
        found = []
        for batch in batches(queries, self.parts, width):
            logs, means = map(np.array, zip(*self.parts.ask(method, batch, *settings), strict=True))
            total = log_total(list(logs))
            with np.errstate(invalid="ignore"):
                shares = np.exp(logs - total)[..., None]
            found.append((total, (shares * np.where(shares > 0, means, 0.0)).sum(axis=0)))
        return Sums._make(map(np.concatenate, zip(*found, strict=True)))
