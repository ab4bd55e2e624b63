"""Passes over every pair of a query and a reference: for distances, and for their gradients.

``references`` has shape (n_groups, n_columns, n_references), with a multiple of ``WIDTH``
references. The queries are shared evenly among the groups, and meet only their own group's.
"""

from typing import Any

from localmethods.arrays import FloatArray
from localmethods.engine.jit import compiled
from localmethods.engine.lanes import WIDTH, filled, load, multiply_add, store
from localmethods.engine.tree import Points


@compiled
def measure_all(metric: Any, references: FloatArray, queries: FloatArray, out: FloatArray) -> None:
    """Write the surrogate distance from each query to each of its references."""
    n_groups, n_columns, count = references.shape
    share = len(queries) // n_groups
    for group in range(n_groups):
        for at in range(0, count, WIDTH):
            points = Points(references, group * n_columns * count + at, count)
            for query in range(group * share, (group + 1) * share):
                store(out, query * count + at, metric.measure(points, queries[query]))


@compiled
def sum_terms(
    metric: Any, references: FloatArray, queries: FloatArray, pulls: FloatArray, sums: FloatArray
) -> None:
    """Add each column's terms of those distances, times ``pulls``, into its lanes of ``sums``."""
    n_groups, n_columns, count = references.shape
    share = len(queries) // n_groups
    for group in range(n_groups):
        for column in range(n_columns):
            total = load(sums, column * WIDTH)
            for query in range(group * share, (group + 1) * share):
                value = queries[query, column]
                for at in range(0, count, WIDTH):
                    points = Points(references, group * n_columns * count + at, count)
                    gap = metric.columns.gap(points, column, value)
                    term = metric.norm.add(filled(0.0), gap, column)
                    total = multiply_add(term, load(pulls, query * count + at), total)
            store(sums, column * WIDTH, total)
