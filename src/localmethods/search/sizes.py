"""Refuses a result that could not be held, before its memory is taken."""

from collections.abc import Callable, Iterable, Sized

import numpy as np

from localmethods.arrays import IntArray, thinned

MOST_RESULTS = 2**32
"""The most values that one call returns: 32 GiB of them."""

_SAMPLED_LISTS = 16
_FEWEST_TO_SAMPLE = 4 * _SAMPLED_LISTS


def check_result_size(n_rows: int, n_columns: int) -> None:
    """Raise if a result of this shape is past the limit."""
    if n_rows * int(n_columns) > MOST_RESULTS:
        raise ValueError(
            f"The result would hold {n_rows:,} × {n_columns:,} values; the limit is "
            f"{MOST_RESULTS:,}. Pass the queries in parts."
        )


def check_list_lengths(
    lists_for: Callable[[IntArray], Iterable[Sized]], n_queries: int, n_rows: int, limit: int
) -> None:
    """Raise if a sample of the queries shows that their lists of rows add up to past the limit."""
    if n_queries < _FEWEST_TO_SAMPLE or n_queries * n_rows <= limit:
        return
    lengths = np.fromiter(map(len, lists_for(thinned(np.arange(n_queries), _SAMPLED_LISTS))), float)
    # A few long lists in the sample are no reason to refuse.
    usual = lengths.clip(max=np.median(lengths)).mean()
    if usual * n_queries > limit:
        raise ValueError(
            f"The result would list about {usual:,.0f} rows for each of {n_queries:,} queries; the "
            f"limit is {limit:,} in all. Pass the queries in parts."
        )
