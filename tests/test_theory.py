"""The formulas, and simulations that bear them out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import localmethods as lm
from localmethods import theory

GRID = np.linspace(-5, 5, 401)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "uniform"])
def test_the_best_bandwidth_minimises_amise(kernel):
    widths = np.geomspace(0.1, 2, 20_001)
    errors = theory.amise(widths, 500, 0.3, kernel)
    assert_allclose(theory.best_bandwidth(500, 0.3, kernel), widths[errors.argmin()], rtol=1e-3)
    size = 500 * theory.kernel_efficiency(kernel)
    best = theory.amise(theory.best_bandwidth(size, 0.3, "epanechnikov"), size, 0.3, "epanechnikov")
    assert_allclose(best, errors.min(), rtol=1e-6)


def test_bias_and_variance_are_those_of_simulated_densities():
    random = np.random.default_rng(0)
    heights = [
        lm.KernelDensity(0.15).fit(random.normal(size=20_000)).pdf([0.0])[0] for _ in range(400)
    ]
    assert_allclose(np.mean(heights) - norm.pdf(0), theory.bias(0.15, -norm.pdf(0)), rtol=0.2)
    # The next term of the variance is −f² / n.
    assert_allclose(
        np.var(heights) + norm.pdf(0) ** 2 / 20_000,
        theory.variance(0.15, 20_000, norm.pdf(0)),
        rtol=0.15,
    )


def test_squared_error_falls_as_n_to_the_minus_four_fifths():
    random, sizes = np.random.default_rng(0), np.array([2000, 20_000, 200_000])
    errors = [
        np.mean(
            [
                np.trapezoid(
                    (lm.KernelDensity().fit(random.normal(size=n)).pdf(GRID) - norm.pdf(GRID)) ** 2,
                    GRID,
                )
                for _ in range(60)
            ]
        )
        for n in sizes
    ]
    assert_allclose(
        -np.polyfit(np.log(sizes), np.log(errors), 1)[0], theory.convergence_rate(), atol=0.06
    )
    roughness = theory.normal_roughness()
    assert_allclose(
        errors, theory.amise(theory.best_bandwidth(sizes, roughness), sizes, roughness), rtol=0.25
    )


@pytest.mark.parametrize("apart", [0.5, 2.0, 4.0])
def test_cover_and_harts_range_holds_the_true_bayes_error(apart):
    y = np.arange(40_000) % 2
    X = np.random.default_rng(0).normal(size=(40_000, 2)) + np.outer(y, [apart, 0])
    least, found = norm.cdf(-apart / 2), theory.check_bayes_error(X, y)
    assert found.low < least < found.high
    assert least < found.nearest_error < theory.cover_hart_bound(least)


def test_the_bound_is_reached_where_the_noise_is_even():
    random = np.random.default_rng(0)
    x = random.random(40_000)
    y = ((x * 3).astype(int) + (random.random(len(x)) < 0.2) * random.integers(1, 3, len(x))) % 3
    found = theory.check_bayes_error(x, y)
    assert abs(found.nearest_error - theory.cover_hart_bound(0.2, 3)) < 3 * found.standard_error
    assert_allclose(theory.bayes_error_range(theory.cover_hart_bound(0.2, 3), 3)[0], 0.2)


def test_copied_rows_do_not_hide_the_error():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(500, 2)), random.integers(2, size=500)
    assert theory.check_bayes_error(np.tile(X, (2, 1)), np.tile(y, 2)).nearest_error > 0.4


def test_neighbourhoods_stop_being_local_as_columns_are_added():
    random = np.random.default_rng(0)
    found = [
        theory.check_locality(random.random((5000, d)), 50, metric="chebyshev")
        for d in (1, 2, 4, 40)
    ]
    assert_allclose(
        [each.edge for each in found], theory.neighborhood_edge(50, 5000, [1, 2, 4, 40]), rtol=0.15
    )
    assert found[0].distance_ratio < 0.03
    assert found[-1].distance_ratio > 0.7
    flat = random.random((5000, 2)) @ random.normal(size=(2, 40))
    assert theory.check_locality(flat, 50).distance_ratio < 0.15


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.neighborhood_edge(9, 5, 2), "k / n must be above 0 and at most 1"),
        (lambda: theory.amise(-1, 10, 1), "bandwidth must be above 0"),
        (lambda: theory.cover_hart_bound(0.7), "bayes_error must be 0 or more and at most 0.5"),
        (lambda: theory.bayes_error_range(0.1, 1), "n_classes must be above 1"),
        (lambda: theory.check_locality([1.0, 2.0], 5), "n_neighbors=5 is more than"),
    ],
)
def test_values_out_of_range_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("check", [theory.check_bayes_error, theory.check_locality])
def test_settings_beside_a_model_are_refused_and_not_ignored(check):
    model = lm.KNNClassifier(1).fit([0, 1, 5, 6], list("aabb"))
    with pytest.raises(ValueError, match="Leave out metric"):
        check(model, metric="manhattan")
