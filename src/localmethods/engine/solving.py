"""Solves each query's weighted least squares from its moments, at a degree that they can support.

The terms stand by ascending degree, so one LDLᵀ factoring holds the fits of every lower degree too.
Each degree's own part is kept in full while the fit's variance stays under a cap, and fades out by
twice the cap. Fits are then continuous where rows thin out.
"""

from typing import NamedTuple

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined

_SINGULAR = 1e-11
_OFF_THE_SPAN = 1e-8


class Layout(NamedTuple):
    """As in `localmethods.sums.powers.Powers`, with the cap on the variance."""

    gram: IntArray
    products: IntArray
    degrees: IntArray
    cap: float


@inlined
def _moment(means: FloatArray, slot: int) -> float:
    return means[slot - 1] if slot else 1.0


@inlined
def _factor(layout: Layout, means: FloatArray, work: FloatArray) -> None:
    """Write L under the diagonal and 1/D on it. The later rows become L⁻¹ times the right sides."""
    n_terms, n_targets = layout.products.shape
    for j in range(n_terms):
        for i in range(j, n_terms + n_targets + 1):
            if i < n_terms:
                value = _moment(means, layout.gram[i, j])
            else:
                is_target = i < n_terms + n_targets
                value = _moment(means, layout.products[j, i - n_terms]) if is_target else j == 0
            # Above the diagonal is kept L times D.
            for k in range(j):
                value -= work[i, k] * work[k, j]
            if i == j:
                is_new = value > _SINGULAR * _moment(means, layout.gram[j, j]) + 1e-200
                work[j, j] = 1.0 / value if is_new else 0.0
            else:
                work[j, i], work[i, j] = value, value * work[j, j]


@inlined
def _write_shares(
    layout: Layout, means: FloatArray, work: FloatArray, lone: float, shares: FloatArray
) -> None:
    last, variance = len(work) - 1, 0.0
    for j in range(len(layout.degrees)):
        variance += work[j, last] * work[last, j] * lone
        # A term that the rows cannot tell from earlier ones is harmless only if the query cannot.
        if work[j, j] == 0.0 and work[j, last] ** 2 > _OFF_THE_SPAN * _moment(
            means, layout.gram[j, j]
        ):
            variance = 1e300
        shares[layout.degrees[j]] = min(max(2.0 - variance / layout.cap, 0.0), 1.0) if j else 1.0


@compiled
def solve_locally(
    layout: Layout,
    means: FloatArray,
    lone: FloatArray,
    work: FloatArray,
    shares: FloatArray,
    out: FloatArray,
) -> None:
    """Write the coefficients, in shape (queries, targets + 1, terms).

    The last are those of the fit's own weights: a row's is its share of the kernel times this
    polynomial. ``lone`` is the most that one row's share can be. ``work`` is square scratch with a
    row for each term and each set of coefficients, and ``shares`` has an entry for each degree.
    """
    n_terms, n_targets = layout.products.shape
    for query in range(len(means)):
        _factor(layout, means[query], work)
        _write_shares(layout, means[query], work, lone[query], shares)
        for side in range(n_targets + 1):
            for j in range(n_terms - 1, -1, -1):
                value = work[n_terms + side, j] * shares[layout.degrees[j]]
                for k in range(j + 1, n_terms):
                    value -= work[k, j] * out[query, side, k]
                out[query, side, j] = value
