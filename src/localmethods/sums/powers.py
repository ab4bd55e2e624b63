"""The powers of the offsets that a local polynomial fit needs, and where their sums stand."""

import itertools
import math

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.engine.kernels import ORDER
from localmethods.engine.lanes import WIDTH, aligned
from localmethods.engine.monomials import ROWS, Monomials
from localmethods.engine.series import MOST_COLUMNS

MOST_MOMENTS = 6000


class Powers:
    """The moments for polynomials of some degree in some columns.

    The sums' own columns are the weight, the targets, and then any others. A term is a sorted tuple
    of columns, such as (0, 0, 1) for x₀² x₁.

    Attributes
    ----------
    boosts : ndarray of shape (n_columns,)
        What one bandwidth counts as in an offset. It is 1 unless the caller changes it.
    terms : list
        The polynomial's terms, by ascending degree.
    gram, products : ndarray
        The place among all sums of each pair of terms, and of each term with each target.
    """

    def __init__(self, n_columns: int, degree: int, n_targets: int, n_own: int) -> None:
        if math.comb(n_columns + 2 * degree, n_columns) > MOST_MOMENTS:
            raise ValueError(
                f"A polynomial of degree {degree} in {n_columns} columns has too many terms to fit "
                "around every query. Lower the degree, or use fewer columns."
            )
        self.highest, self.boosts = 2 * degree, np.ones(n_columns)
        every = [
            term
            for size in range(self.highest + 1)
            for term in itertools.combinations_with_replacement(range(n_columns), size)
        ]
        self.terms = [term for term in every if len(term) <= degree]
        self.degrees = np.array([len(term) for term in self.terms])
        self._listed = sorted(every[1:])
        counts = [1 + n_targets * (len(term) <= degree) for term in self._listed]
        slots = dict(
            zip([(), *self._listed], [0, *(n_own + np.cumsum([0, *counts]))], strict=False)
        )
        self.n_sums = sum(counts)
        self.gram = np.array(
            [[slots[tuple(sorted(a + b))] for a in self.terms] for b in self.terms]
        )
        self.products = self.gram[0, :, None] + 1 + np.arange(n_targets)
        axes = range(n_columns - 1, n_columns - 1 - MOST_COLUMNS, -1)
        recipes = [
            (target, *map(term.count, axes), slots[term] + target)
            for term, count in zip([(), *self._listed], [n_own, *counts], strict=True)
            for target in range(count)
        ]
        degrees, columns = [len(term) for term in self._listed], [term[-1] for term in self._listed]
        lists = degrees, columns, counts, sorted(recipes)
        self._arrays = [np.array(each, np.int64) for each in lists]

    def compiled(self, gap: float) -> Monomials:
        """Return the monomials for one thread of the engine, whose gap for a bandwidth is this."""
        sides = aligned(MOST_COLUMNS, self.highest + 1, ORDER, WIDTH)
        sides[:, :, 0] = 1.0
        scratch = aligned(len(self.boosts), ROWS, WIDTH), aligned(self.highest + 1, ROWS, WIDTH)
        return Monomials._make([*self._arrays, self.boosts / -gap, *scratch, sides])

    def plainly(
        self, terms: FloatArray, offsets: FloatArray, weights: FloatArray
    ) -> list[FloatArray]:
        """Return the sums in NumPy, from the kernel and the offsets in bandwidths."""
        products = [terms]
        sums: list[FloatArray] = []
        for term, count in zip(self._listed, self._arrays[2], strict=True):
            offset = offsets[..., term[-1]] * self.boosts[term[-1]]
            products[len(term) :] = [products[len(term) - 1] * offset]
            sums.append(products[-1] @ weights[:, :count])
        return sums

    def design(self, offsets: FloatArray) -> FloatArray:
        """Return each term at offsets in bandwidths, along a new last axis."""
        boosted = offsets * self.boosts
        return np.stack([boosted[..., list(term)].prod(axis=-1) for term in self.terms], axis=-1)
