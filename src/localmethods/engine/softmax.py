"""The denominators of Bayesian kNN's likelihood, at many strengths at once."""

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.engine.jit import compiled
from localmethods.engine.kernels import exp2
from localmethods.engine.lanes import WIDTH, filled, load, multiply_add, store


@compiled
def multiply_denominators(
    totals: FloatArray, rates: FloatArray, lags: FloatArray, products: FloatArray
) -> None:
    """Write the product over some rows of Σ exp(β (s − the largest s)), for each k and β.

    ``totals`` has each class's votes, in shape (classes, rows, ks), and ``rates`` each β / log 2.
    ``lags`` is scratch space for each class. No factor is more than the number of classes.
    """
    n_classes, n_rows, n_ks = totals.shape
    for k in range(n_ks):
        for start in range(0, len(rates), WIDTH):
            store(products[k], start, filled(1.0))
        for row in range(n_rows):
            most, whole = 0.0, 0.0
            for code in range(n_classes):
                most, whole = max(most, totals[code, row, k]), whole + totals[code, row, k]
            # The leaders add 1 each, and the classes with no vote one and the same term.
            n_leaders, n_absent, n_others = 0.0, 0.0, 0
            for code in range(n_classes):
                votes = totals[code, row, k]
                lags[np.uint64(n_others)] = (votes - most) / whole
                n_leaders += votes == most
                n_absent += votes == 0 < most
                n_others += 0 < votes < most
            for start in range(0, len(rates), WIDTH):
                some, sums = load(rates, start), filled(n_leaders)
                if n_absent:
                    sums = multiply_add(exp2(some * (-most / whole)), n_absent, sums)
                for other in range(n_others):
                    sums = sums + exp2(some * lags[other])
                store(products[k], start, load(products[k], start) * sums)
