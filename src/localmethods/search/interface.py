"""What a `Searcher` asks of an index."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray


class Index(ABC):
    """Offers a rule the rows near each query.

    Attributes
    ----------
    smallest_chunk : int
        The fewest queries that are worth a call.
    steady_chunk : int
        The queries past which a call gains nothing by having more, if that is further.
    held : int
        About the number of values that a search holds for each query.
    is_serial : bool
        Whether it must be searched from one thread, as the user's function must.
    is_exact : bool
    needed : ndarray or None
        The columns in which a query may not have a gap, if there are any.
    """

    smallest_chunk = 1
    steady_chunk = 1
    held = 1
    is_serial = False
    is_exact = True
    needed: BoolArray | None = None

    def homes(self, metric: Any, queries: FloatArray) -> IntArray:
        """Return a number for each query, such that queries are best answered in its order."""
        return np.zeros(len(queries), np.int32)

    @abstractmethod
    def search(self, metric: Any, rule: Any, queries: FloatArray) -> int:
        """Apply the rule to the rows near each query, and return about how many were measured."""
