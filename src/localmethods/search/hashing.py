"""Locality-sensitive hashing by random projections, with several probes (Lv and others 2007)."""

from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, IntArray, frozen, offsets, sorting, thinned
from localmethods.engine.lanes import WIDTH
from localmethods.engine.offering import Buckets, Meeting, offer_buckets
from localmethods.engine.threads import run_chunks, serial_blas
from localmethods.search.projection import Projection

_TABLES = 16
_ROWS_PER_BUCKET = 2
_MOST_BITS = 20
_SAMPLE_ROWS = 4096
_BLOCK_CELLS = 2**18


class Hashing:
    """In each table, a row's bucket says on which side of some random planes it lies.

    A query probes its own bucket in every table, then those across the planes that it is closest
    to. Its ``effort`` is the number of buckets.
    """

    def __init__(self, points: FloatArray, projection: Projection, threads: int) -> None:
        self._points, self._projection = frozen(points), projection
        self._bits = bits = int(np.clip(np.log2(len(points) / _ROWS_PER_BUCKET), 1, _MOST_BITS))
        self.most_effort = min(max(2**bits // 2, _TABLES), 2**14)
        self._flips = _likeliest_flips(bits, -(-self.most_effort // _TABLES))
        codes = np.empty((_TABLES, len(points)), np.int32)

        def place(part: slice) -> None:
            codes[:, part] = self._codes(self._margins(points[part])).T

        with serial_blas():
            sample = projection.rough(thinned(points, _SAMPLE_ROWS))
            shape = sample.shape[1], _TABLES * bits
            self._planes = np.random.default_rng(0).standard_normal(shape, np.float32)
            self._levels = np.median(sample @ self._planes, axis=0)
            block = max(1, _BLOCK_CELLS // max(points.shape[1], shape[1]))
            run_chunks(place, len(points), threads, block, block)
        sizes = np.bincount(codes.ravel(), minlength=_TABLES << bits)
        self._buckets = Buckets(offsets(sizes), np.concatenate([sorting(each) for each in codes]))

    def _margins(self, points: FloatArray) -> FloatArray:
        heights = self._projection.rough(points) @ self._planes - self._levels
        return np.asarray(heights.reshape(len(points), _TABLES, self._bits))

    def _codes(self, margins: FloatArray) -> IntArray:
        values = (2.0 ** np.arange(self._bits)).astype(np.float32)
        codes = ((margins > 0).astype(np.float32) @ values).astype(np.int64)
        return np.asarray(codes + (np.arange(_TABLES) << self._bits))

    def probe(self, metric: Any, rule: Any, queries: FloatArray, effort: int) -> None:
        """Apply the rule to the rows in each query's ``effort`` likeliest buckets."""
        with serial_blas():
            margins = self._margins(queries)
            values = np.exp2(np.abs(margins).argsort(axis=2), dtype=np.float32)
            flips = self._flips[: -(-effort // _TABLES)] @ values.transpose(0, 2, 1)
        picks = (self._codes(margins)[:, None] ^ flips.astype(np.int64)).reshape(len(queries), -1)
        meeting = Meeting(self._points, queries, False, np.empty(WIDTH))
        seen = np.zeros(len(self._points), np.int32)
        offer_buckets(meeting, metric, rule, self._buckets, picks[:, :effort].copy(), seen)


def _likeliest_flips(bits: int, count: int) -> FloatArray:
    """Return sets of planes to cross, as 0 and 1 by rank of closeness, likeliest first."""
    costs = np.zeros(1)
    for rank in range(bits):
        costs = np.append(costs, costs + (rank + 1) ** 1.5)
    best = np.argsort(costs, kind="stable")[:count]
    return (best[:, None] >> np.arange(bits) & 1).astype(np.float32)
