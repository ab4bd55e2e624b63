import math
import pickle

import naive_density as naive
import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermeval
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad

import localmethods as lm
from localmethods.engine.kernels import HERMITE_OFFSET

U = np.linspace(-3.3, 3.3, 67)


@pytest.mark.parametrize("name", naive.KERNELS)
def test_named_kernel_has_its_shape_unit_variance_and_constants(name):
    kernel = pickle.loads(pickle.dumps(lm.Kernel(name)))
    assert_allclose(kernel.pdf(U), np.exp(naive.log_kernel(name, U)), atol=1e-13)
    end = min(kernel.half_width, 12)
    assert_allclose(2 * quad(lambda u: u * u * kernel.pdf(u), 0, end)[0], 1)
    assert_allclose(2 * quad(lambda u: kernel.pdf(u) ** 2, 0, end)[0], kernel.roughness)
    assert_allclose(kernel.cdf([-0.7, 0.7]), 0.5 + np.array([-1, 1]) * quad(kernel.pdf, 0, 0.7)[0])
    levels = np.linspace(0.001, 0.999, 99)
    assert_allclose(kernel.cdf(kernel.ppf(levels)), levels, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "half_width", "efficiency"),
    [  # The efficiencies are from Silverman (1986), table 3.1.
        ("epanechnikov", 5**0.5, 1.0),
        ("biweight", 7**0.5, 0.9939),
        ("triangular", 6**0.5, 0.9859),
        ("gaussian", math.inf, 0.9512),
        ("uniform", 3**0.5, 0.9295),
    ],
)
def test_constants_are_the_textbooks(name, half_width, efficiency):
    assert_allclose(lm.Kernel(name).half_width, half_width, rtol=1e-14)
    assert_allclose(lm.Kernel(name).efficiency, efficiency, atol=5e-5)


@pytest.mark.parametrize(
    ("function", "truth", "half_width"),
    [
        (stats.norm(scale=1e-4).pdf, stats.norm(), math.inf),
        (lambda u: np.exp(-u) / (1 + np.exp(-u)) ** 2, stats.logistic(0, 3**0.5 / np.pi), math.inf),
        (stats.t(5).pdf, stats.t(5, scale=0.6**0.5), math.inf),
        (lambda u: 0.1 if -5 <= u < 5 else 0.0, stats.uniform(-(3**0.5), 12**0.5), 3**0.5),
        (lambda u: math.exp(-abs(u)) / 2, stats.laplace(0, 0.5**0.5), math.inf),
    ],
)
def test_own_function_is_stretched_to_unit_variance(function, truth, half_width):
    kernel = lm.Kernel(function)
    assert_allclose(kernel.pdf(U), truth.pdf(U), rtol=1e-9)
    assert_allclose(kernel.cdf(U), truth.cdf(U), atol=1e-10)
    assert_allclose(kernel.half_width, half_width)
    assert_allclose(truth.cdf(kernel.ppf([0.01, 0.3, 0.9])), [0.01, 0.3, 0.9], atol=1e-6)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (stats.norm(0.2).pdf, "symmetric"),
        (stats.expon.pdf, "symmetric"),
        (lambda u: stats.norm.pdf(u) * (3 - u * u) / 2, "negative"),
        (lambda u: 0.75 * (1 - u * u), "negative"),
        (lambda u: 2 * stats.norm.pdf(u), "integrates to 2"),
        (stats.cauchy.pdf, "variance"),
        (np.ones_like, "variance"),
        (np.zeros_like, "is 0"),
        (lambda u: (abs(u) < 1) / np.sqrt(abs(u)) / 4, "finite"),
        ("gauss", "Unknown kernel"),
    ],
)
def test_what_is_no_kernel_is_refused(function, cause):
    with pytest.raises(ValueError, match=cause):
        lm.Kernel(function)


def test_own_function_can_be_normalized():
    kernel = lm.Kernel(lambda u: np.maximum(1 - u * u, 0), normalize=True)
    assert_allclose(kernel.pdf(U), lm.Kernel("epanechnikov").pdf(U), atol=1e-13)


def test_the_bound_on_the_gaussians_derivative_holds():
    u = np.linspace(0, 35, 100_001)
    logs = np.log(abs(hermeval(u, [0] * 16 + [1]))) - u * u / 2
    outward = np.maximum.accumulate(logs[::-1])[::-1]
    assert (outward <= 8 * np.log(u * u + HERMITE_OFFSET) - u * u / 2).all()
