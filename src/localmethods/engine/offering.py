"""Offers a rule rows that an index has picked out one by one, after measuring them in full."""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined
from localmethods.engine.lanes import store
from localmethods.engine.metrics import Row, RowInOrder

REORDERING = 1e-11
"""More than the order of summation can change a squared distance, relative to its size."""


class Meeting(NamedTuple):
    """The rows and the queries of a search."""

    points: Any
    queries: Any
    is_in_order: bool
    """Whether to sum the columns in order, so that equal distances are those of the k-d tree."""
    lanes: FloatArray
    """Scratch space."""


@inlined
def offer_row(meeting: Meeting, metric: Any, rule: Any, query: int, row: int) -> float:
    """Give the rule the row if it is within reach, and return its distance."""
    distance: float = metric.measure(Row(meeting.points[row]), meeting.queries[query])
    if meeting.is_in_order and distance <= rule.reach(query) * (1 + REORDERING):
        again = metric.measure(RowInOrder(meeting.points[row]), meeting.queries[query])
        store(meeting.lanes, 0, again)
        distance = meeting.lanes[0]
    if distance <= rule.reach(query):
        rule.take(query, row, distance)
    return distance


class Buckets(NamedTuple):
    """Bucket b holds ``rows[starts[b] : starts[b + 1]]``. A row may be in several."""

    starts: IntArray
    rows: IntArray


@compiled
def offer_buckets(
    meeting: Meeting, metric: Any, rule: Any, buckets: Buckets, picks: IntArray, seen: IntArray
) -> None:
    """Offer each query the rows of the buckets in its line of ``picks``, each row once.

    A negative pick is none. ``seen`` has an entry for each row, and must start at 0.
    """
    for query in range(len(picks)):
        for bucket in picks[query]:
            if bucket < 0:
                continue
            for at in range(buckets.starts[bucket], buckets.starts[bucket + 1]):
                row = buckets.rows[np.uint64(at)]
                if seen[row] <= query:
                    seen[row] = query + 1
                    offer_row(meeting, metric, rule, query, row)


@compiled
def offer_all(meeting: Meeting, metric: Any, rule: Any) -> None:
    """Offer every row to each query."""
    for query in range(len(meeting.queries)):
        for row in range(len(meeting.points)):
            offer_row(meeting, metric, rule, query, row)
