"""Fills the gaps of training rows, so that each class keeps its spread in each column."""

import zlib
from collections.abc import Callable

import numpy as np
from scipy.special import ndtr, ndtri

from localmethods.arrays import FloatArray, IntArray, sum_by
from localmethods.tables.rows import Rows

Quantiles = Callable[[int, FloatArray], FloatArray]
"""Gives the values of a class at some levels."""


def fill_gaps(points: FloatArray, n_numbers: int, rows: Rows, codes: IntArray) -> None:
    """Fill them in place, with evenly spread draws from a smooth model of the class's values.

    A class's mean, or a value lent by one of its rows, would stand out under a narrow kernel and
    so give the class away to leave-one-out.
    """
    for column in np.flatnonzero(np.isnan(points).any(axis=0)):
        values = points[:, column]
        known, gaps = np.flatnonzero(values == values), np.flatnonzero(values != values)
        model = _numbers if column < n_numbers else _levels
        quantiles = model(values[known], codes[known], rows.masses[known])
        sites = rows.sites_of(gaps)
        # The seed comes from which rows lack the column, which no order of rows or columns changes.
        random = np.random.default_rng(zlib.crc32(np.unique(sites).tobytes()))
        for code in dict.fromkeys(codes[gaps].tolist()):
            is_own = codes[gaps] == code
            distinct, places = np.unique(sites[is_own], return_inverse=True)
            levels = (random.permutation(len(distinct)) + 0.5) / len(distinct)
            values[gaps[is_own]] = quantiles(code, levels)[places]


def _numbers(values: FloatArray, codes: IntArray, masses: FloatArray) -> Quantiles:
    """Take each class as normal in the normal scores of all the values."""
    distinct, places = np.unique(values, return_inverse=True)
    shares = sum_by(places, masses) / masses.sum()
    ends = np.cumsum(shares)
    scores = ndtri((ends - shares / 2).clip(1e-12, 1 - 1e-12))[places]

    def quantiles(code: int, levels: FloatArray) -> FloatArray:
        own = masses * (codes == code)
        # One row's worth of the whole column steadies a class that has few values.
        mean = own @ scores / (own.sum() + 1)
        sd = np.sqrt((own @ (scores - mean) ** 2 + 1) / (own.sum() + 1))
        return np.asarray(np.interp(ndtr(mean + sd * ndtri(levels)), ends - shares / 2, distinct))

    return quantiles


def _levels(values: FloatArray, codes: IntArray, masses: FloatArray) -> Quantiles:
    _, firsts, places = np.unique(values, return_index=True, return_inverse=True)
    order = np.argsort(firsts)

    def quantiles(code: int, levels: FloatArray) -> FloatArray:
        ends = np.cumsum(sum_by(places, masses * ((codes == code) + 1 / masses.sum()))[order])
        return np.asarray(values[firsts[order[np.searchsorted(ends, levels * ends[-1])]]])

    return quantiles
