"""Lists exactly k training rows for each query, where a neighbourhood would share among ties."""

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.neighbors.finding import Finder
from localmethods.search.index import check_k
from localmethods.search.sizes import check_result_size


def nearest_rows(
    finder: Finder, cells: FloatArray | None, k: int, threads: int
) -> tuple[FloatArray, IntArray]:
    """Return the distances and the user's row numbers, with each row once for each repeat.

    With no cells, the queries are the training rows in canonical order, each without itself.
    """
    rows, is_own = finder.rows, cells is None
    check_k(k, rows.total - is_own, "n_neighbors")
    queries = rows.cells_of(np.arange(len(rows))) if cells is None else cells
    check_result_size(len(queries), k)
    distances, numbers = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
    length = int(k) + is_own
    # Every repeat of every row has a place on one line, in canonical order.
    row_ends = None if rows.total == len(rows) else np.cumsum(rows.counts)

    def work(positions: IntArray, batch: FloatArray) -> None:
        gaps, sites = finder.searcher.nearest(batch, min(length, rows.n_sites))
        counts = rows.table.counts[sites]
        before = np.cumsum(counts, axis=1) - counts
        taken = np.clip(length - before, 0, counts).astype(np.intp).ravel()
        gaps = np.repeat(gaps, taken).reshape(-1, length)
        firsts = np.repeat(rows.starts[sites], taken).reshape(-1, length)
        places = np.arange(length) - np.repeat(before, taken).reshape(-1, length).astype(np.intp)
        found = firsts + places
        if row_ends is not None:
            on_line = row_ends[firsts] - rows.counts[firsts] + places
            found = np.searchsorted(row_ends, on_line, side="right")
        if is_own:
            is_self = found == positions[:, None]
            is_self[:, -1] = True  # Among many copies, a row may not have made its own list.
            kept = np.arange(length) != is_self.argmax(axis=1)[:, None]
            gaps, found = gaps[kept].reshape(-1, k), found[kept].reshape(-1, k)
        distances[positions], numbers[positions] = gaps, rows.numbers[found]

    finder.searcher.for_each_batch(finder.distance.embed(queries), work, 4 * length, threads)
    return distances, numbers
