"""Distances between the rows of sparse matrices, and their index."""

from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, frozen, sum_by
from localmethods.engine import metrics
from localmethods.engine.lanes import WIDTH
from localmethods.engine.postings import Lists, search_postings
from localmethods.search.interface import Index
from localmethods.search.supplied import Opaque
from localmethods.tables.items import Shelf

SPARSE_METRICS = ("cosine", "euclidean", "manhattan")

_SIDES: tuple[Any, ...] = ("left", "right")


class SparseDistance(Opaque):
    """The points are handles on rows that lie on a shelf."""

    subject = "a sparse matrix"

    def __init__(self, shelf: Shelf, metric: str) -> None:
        self._shelf, self._is_cosine = shelf, metric == "cosine"
        self.metric = metrics.Sum() if metric == "manhattan" else metrics.Squares()
        self.power = self.metric.power

    def own_index(self, points: FloatArray, threads: int) -> Index:
        return _Inverted(self, points)

    def rows(self, points: FloatArray) -> tuple[Any, FloatArray]:
        """Return the matrix of these points, and each row's distance from 0."""
        matrix = self._shelf.get(points)
        owners = np.repeat(np.arange(len(points)), np.diff(matrix.indptr))
        if not self._is_cosine:
            with np.errstate(over="ignore"):
                return matrix, sum_by(owners, np.abs(matrix.data) ** self.power, len(points))
        # As in a dense table, a row of zeros gets an axis of its own.
        from scipy import sparse

        matrix.data /= abs(matrix).max(axis=1).toarray().ravel()[owners]
        lengths = np.sqrt(sum_by(owners, matrix.data**2, len(points)))
        matrix.data /= lengths[owners]
        blanks = sparse.csr_array((lengths == 0)[:, None].astype(float))
        return sparse.hstack([matrix, blanks], format="csr"), np.ones(len(points))

    def finish(self, surrogates: FloatArray) -> FloatArray:
        return surrogates / 2 if self._is_cosine else super().finish(surrogates)

    def surrogate(self, distances: FloatArray) -> FloatArray:
        return distances * 2 if self._is_cosine else super().surrogate(distances)


class _Inverted(Index):
    def __init__(self, distance: SparseDistance, points: FloatArray) -> None:
        matrix, sizes = distance.rows(points)
        self._distance, self.smallest_chunk = distance, max(8, 2**21 // len(points))
        # Hashed features have billions of columns, of which few are in use.
        self._used = np.unique(matrix.indices) if matrix.shape[1] > 4 * matrix.nnz else None
        matrix = self._compacted(matrix)
        self._rows, self._columns = _lists(matrix, sizes), _lists(matrix.tocsc(), sizes)

    def _compacted(self, matrix: Any) -> Any:
        """Give the used columns the odd numbers, and each run of others the even one between."""
        if self._used is None:
            return matrix
        places = sum(np.searchsorted(self._used, matrix.indices, side) for side in _SIDES)
        shape = matrix.shape[0], 2 * len(self._used) + 1
        return type(matrix)((matrix.data, places, matrix.indptr), shape)

    def search(self, metric: Any, rule: Any, queries: FloatArray) -> int:
        totals = np.zeros(len(self._rows.sizes) + WIDTH)
        matrix, sizes = self._distance.rows(queries)
        asked = _lists(self._compacted(matrix), sizes)
        search_postings(self._rows, self._columns, metric, rule, asked, totals)
        return len(queries) * len(totals)


def _lists(matrix: Any, sizes: FloatArray) -> Lists:
    starts, positions = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
    return Lists._make(map(frozen, (starts, positions, matrix.data, sizes)))
