"""A navigable graph of the rows (Malkov and Yashunin 2020), as faiss builds it."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, IntArray, frozen, offsets, sorting
from localmethods.engine.lanes import WIDTH
from localmethods.engine.offering import Buckets, Meeting, offer_buckets
from localmethods.engine.threads import report, serial_blas
from localmethods.search.distances import Distance
from localmethods.search.projection import Projection
from localmethods.search.repeats import distinct_rows
from localmethods.search.searcher import Searcher

_LINKS = 16
_BUILDING_EFFORT = 64
_ROWS_AT_ONCE = 4096


def graph_library() -> Any:
    """Return faiss, or say how to get it."""
    try:
        import faiss
    except ImportError:
        raise ImportError(
            "The method 'graph' needs faiss. Run: pip install 'localmethods[approx]'. "
            "The method 'auto' takes a recall without it."
        ) from None
    return faiss


class Graph:
    """The graph proposes ``effort`` distinct points, whose rows are then measured in full.

    A point in the graph is easier to search from than a new one, so those of the ``unseen`` rows
    stay out of it, and are searched exactly. Copies, which would trap a walk, are one point.
    """

    def __init__(
        self,
        points: FloatArray,
        distance: Distance,
        projection: Projection,
        unseen: IntArray,
        threads: int,
    ) -> None:
        self._points, self._projection = frozen(points), projection
        firsts, copies = distinct_rows(points)
        self._buckets = Buckets(offsets(np.bincount(copies)), sorting(copies))
        self._outside = np.unique(np.append(copies[unseen], 0))
        inside = np.delete(np.arange(len(firsts)), self._outside)
        # Sorted rows would make a poor graph. A walk that finds too few gives −1, the last entry.
        self._inside = np.append(np.random.default_rng(0).permutation(inside), -1)
        self._exact = Searcher(points[firsts[self._outside]], distance, "auto", threads)
        self.most_effort = min(len(firsts) // 4, 2**12)
        self._graph = self._built(firsts[self._inside[:-1]], threads)

    def _vectors(self, points: FloatArray) -> FloatArray:
        with serial_blas():
            return self._projection.project(points)[0].astype(np.float32)

    def _built(self, rows: IntArray, threads: int) -> Any:
        faiss = graph_library()
        graph = faiss.IndexHNSWFlat(self._projection.length, _LINKS)
        graph.hnsw.efConstruction = _BUILDING_EFFORT
        # OpenMP hangs in a forked thread that had used it before. A new thread has no such past.
        with ThreadPoolExecutor(1, "localmethods", faiss.omp_set_num_threads, (threads,)) as fresh:
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                vectors = self._vectors(self._points[rows[start : start + _ROWS_AT_ONCE]])
                fresh.submit(graph.add, vectors).result()
                report("Indexing", start + len(vectors), len(rows))
        return graph

    def probe(self, metric: Any, rule: Any, queries: FloatArray, effort: int) -> None:
        """Apply the rule to the rows that a walk of this breadth finds."""
        faiss, vectors = graph_library(), self._vectors(queries)
        threads = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)  # For this thread alone. The searcher runs its own.
        try:
            breadth = faiss.SearchParametersHNSW(efSearch=effort)
            found = self._graph.search(vectors, effort, params=breadth)[1]
        finally:
            faiss.omp_set_num_threads(threads)
        wanted = min(rule.most_copies() + 1, len(self._outside))
        outside = self._outside[self._exact.nearest(queries, wanted, settles_ties=False)[1]]
        picks = np.column_stack([self._inside[found], outside])
        meeting = Meeting(self._points, queries, False, np.empty(WIDTH))
        seen = np.zeros(len(self._points), np.int32)
        offer_buckets(meeting, metric, rule, self._buckets, picks, seen)
