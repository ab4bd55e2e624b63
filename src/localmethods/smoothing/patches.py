"""Loess at very many queries in two columns, from its exact fits at some of them.

The fit is a smooth function of the query and the window's radius, though the radius itself is
rough. So the queries are cut into patches until, in each, one polynomial in both predicts every
exact fit from the others.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from localmethods.arrays import FloatArray, IntArray, thinned
from localmethods.engine.threads import serial_blas

_EXPONENTS = np.array(
    [(i, j, r) for i, j, r in itertools.product(range(7), repeat=3) if i + j + 3 * r <= 6]
)
"""Each term's powers of the two columns and of the radius."""
_QUADRATIC = _EXPONENTS[(_EXPONENTS[:, 2] == 0) & (_EXPONENTS.sum(axis=1) <= 2)]
_FITS = 100
_WIDEST = 0.5
"""A patch's longest side, in radii."""
_ORDER = 0.25
"""A patch narrows as this power of its error."""
_MOST_LEVERAGE = 2.0
_SINGULAR = 1e-7
_ROWS_AT_ONCE = 2**14


def _terms(places: FloatArray, exponents: IntArray = _EXPONENTS) -> FloatArray:
    """Return shape (n_terms, n_places)."""
    terms = np.ones((len(exponents), len(places)))
    for column, powers in zip(places.T, exponents.T, strict=False):
        terms *= np.polynomial.chebyshev.chebvander(column, powers.max()).T[powers]
    return terms


def _centered(values: FloatArray) -> FloatArray:
    low, high = values.min(axis=0), values.max(axis=0)
    return np.asarray((2 * (values - low) - (high - low)) / np.where(high > low, high - low, 1.0))


def _with_radii(points: FloatArray, radii: FloatArray) -> FloatArray:
    """Return coordinates from −1 to 1, the last of them what a quadratic leaves of the radius."""
    terms = _terms(places := _centered(points), _QUADRATIC)
    trend = np.linalg.lstsq(thinned(terms.T, 200), thinned(radii, 200))[0] @ terms
    return np.column_stack([places, _centered(radii - trend)])


def _sample(places: FloatArray) -> IntArray:
    """Return rows that are spread over a patch, and most of all near its edges."""
    some = thinned(np.arange(len(places)), 8 * _FITS)
    some = np.concatenate([places.argmin(axis=0), places.argmax(axis=0), some])
    terms = _terms(places[some])
    ends = np.cumsum(np.square(np.linalg.qr(terms.T)[0]).sum(axis=1))
    drawn = np.searchsorted(ends, (np.arange(_FITS) + 0.5) / _FITS * ends[-1])
    return np.unique(some[np.append(drawn, np.arange(2 * places.shape[1]))])


def _patch(
    places: FloatArray, known: IntArray, fits: FloatArray, error: float
) -> tuple[FloatArray, float]:
    """Return the polynomial at each place, or NaN where the known fits cannot vouch for it.

    With it comes its worst miss of a fit that is left out, over the error allowed.
    """
    result = np.full((len(places), fits.shape[1]), np.nan)
    left, sizes, right = np.linalg.svd(_terms(places[known]).T, full_matrices=False)
    # Queries along a curve settle only some terms. Any that needs the others has a huge leverage.
    left *= sizes > _SINGULAR * sizes[0]
    along, leverage = left.T @ fits, np.square(left).sum(axis=1, keepdims=True)
    miss = float((abs(fits - left @ along) / np.maximum(1 - leverage, 0.2)).max()) / error
    right /= np.maximum(sizes, _SINGULAR * sizes[0])[:, None]
    for start in range(0, len(places) if miss <= 1 else 0, _ROWS_AT_ONCE):
        shares = right @ _terms(places[start : start + _ROWS_AT_ONCE])
        is_held = np.einsum("tp,tp->p", shares, shares)[:, None] <= _MOST_LEVERAGE
        result[start : start + _ROWS_AT_ONCE] = np.where(is_held, shares.T @ along, np.nan)
    result[known] = fits
    return result, miss


def _pieces(
    points: FloatArray, radii: FloatArray, patch: IntArray, widest: float
) -> Iterator[IntArray]:
    """Halve a patch until it is narrow enough, and yield the pieces that have many points."""
    pending = [patch]
    while pending:
        if len(patch := pending.pop()) < 2 * _FITS:
            continue
        columns = [column.take(patch) for column in points.T]
        low, high, column = max(
            ((each.min(), each.max(), each) for each in columns), key=lambda each: each[1] - each[0]
        )
        if high - low <= min(widest, _WIDEST * radii.take(patch).min()):
            yield patch
        elif (is_low := column < low / 2 + high / 2).any():
            pending += [patch[is_low], patch[~is_low]]


def interpolate(
    points: FloatArray,
    radii: FloatArray,
    exact: Callable[[IntArray], FloatArray],
    values: FloatArray,
    error: float,
) -> None:
    """Fill in ``values``, which start as NaN, except in patches too small to repay the trouble.

    ``points`` are in the units of the radii, and ``exact`` gives the fits at some of them.
    """
    points = np.asfortranarray(points)
    patches = list(_pieces(points, radii, np.arange(len(points)), np.inf))
    while patches:
        with serial_blas():
            places = [_with_radii(points[patch], radii[patch]) for patch in patches]
            tried = list(zip(patches, places, map(_sample, places), strict=True))
            wanted, patches = np.concatenate([patch[known] for patch, _, known in tried]), []
            values[wanted] = exact(wanted)
            for patch, own, known in tried:
                values[patch], miss = _patch(own, known, values[patch[known]], error)
                widest = np.ptp(points[patch], axis=0).max() * np.fmin(max(miss, 1) ** -_ORDER, 0.9)
                rest = patch[np.isnan(values[patch, 0])]
                patches += _pieces(points, radii, rest, widest) if widest else []
