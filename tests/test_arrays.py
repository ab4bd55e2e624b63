import numpy as np
import pytest

from localmethods.arrays import ordering


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0.0, -1.7e9, 1.7e12])
def test_ordering_is_the_stable_sort_even_where_only_the_last_bits_differ(dtype, offset):
    values = np.random.default_rng(0).normal(size=70_000)
    values[::7], values[1::7] = values[::7].round(1), 1 + values[1::7] * 1e-13
    values[:3] = np.inf, -np.inf, -0.0
    values = (values + offset).astype(dtype)
    order, ascending = ordering(values)
    np.testing.assert_array_equal(order, np.argsort(values, kind="stable"))
    np.testing.assert_array_equal(ascending, np.sort(values))
