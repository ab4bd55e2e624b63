"""The two passes over a minibatch that learning column weights needs.

``references`` has shape (n_columns, n_references), with a multiple of ``WIDTH`` references.
"""

from typing import Any

from localmethods.arrays import FloatArray
from localmethods.engine.jit import compiled
from localmethods.engine.lanes import WIDTH, filled, load, multiply_add, store
from localmethods.engine.tree import Points


@compiled
def measure_all(metric: Any, references: FloatArray, queries: FloatArray, out: FloatArray) -> None:
    """Write the surrogate distance from each query to each reference."""
    count = references.shape[1]
    for at in range(0, count, WIDTH):
        points = Points(references, at, count)
        for query in range(len(queries)):
            store(out, query * count + at, metric.measure(points, queries[query]))


@compiled
def sum_terms(
    metric: Any, references: FloatArray, queries: FloatArray, pulls: FloatArray, sums: FloatArray
) -> None:
    """Write each column's terms of those distances, times ``pulls``, summed into ``WIDTH`` lanes."""
    count = references.shape[1]
    for column in range(len(references)):
        total = filled(0.0)
        for query in range(len(queries)):
            for at in range(0, count, WIDTH):
                gap = metric.columns.gap(
                    Points(references, at, count), column, queries[query, column]
                )
                term = metric.norm.add(filled(0.0), gap, column)
                total = multiply_add(term, load(pulls, query * count + at), total)
        store(sums, column * WIDTH, total)
