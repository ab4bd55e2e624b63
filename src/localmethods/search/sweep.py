"""The index that builds nothing, for rows that will meet only a few queries."""

from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, frozen
from localmethods.engine.lanes import WIDTH
from localmethods.engine.offering import Meeting, offer_all
from localmethods.search.interface import Index


class Sweep(Index):
    """Measures every row as it lies."""

    def __init__(self, points: FloatArray) -> None:
        self._points = frozen(points)

    def search(self, metric: Any, rule: Any, queries: FloatArray) -> int:
        offer_all(Meeting(self._points, queries, True, np.empty(WIDTH)), metric, rule)
        return len(queries) * len(self._points)
