import itertools

import naive
import naive_density
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import localmethods as lm

KERNELS = st.one_of(st.just("gaussian"), st.sampled_from(naive_density.KERNELS))


def design(offsets, degree):
    columns = range(offsets.shape[1])
    terms = [
        t for k in range(degree + 1) for t in itertools.combinations_with_replacement(columns, k)
    ]
    return np.column_stack([offsets[:, list(term)].prod(axis=1) for term in terms])


def equivalent_kernel(X, query, weights, degree):
    """Each row's share in each coefficient of the weighted least squares around a query."""
    roots = np.sqrt(weights / weights.max())
    return np.linalg.pinv(design(X - query, degree) * roots[:, None]) * roots


def naive_fit(X, y, Q, h, degree, kernel="gaussian", weights=1.0):
    terms = naive_density.log_terms(X, Q, h, kernel)
    near = np.exp(terms - terms.max(axis=1, keepdims=True)) * weights
    return np.array([equivalent_kernel(X, q, w, degree) @ y for q, w in zip(Q, near, strict=True)])


def wavy(n_rows, n_columns, seed):
    random = np.random.default_rng(seed)
    X = random.random((n_rows, n_columns))
    return X, np.sin(5 * X).sum(axis=1) + random.normal(size=n_rows) / 3, random


@settings(max_examples=60)
@given(
    KERNELS,
    st.integers(0, 3),
    st.integers(1, 3),
    st.sampled_from([300, 5000]),
    st.sampled_from([0, 1e-6, 1e-3]),
    st.integers(0, 99),
)
def test_fits_and_slopes_are_weighted_least_squares(kernel, degree, n_columns, n_rows, rtol, seed):
    X, y, random = wavy(n_rows, n_columns, seed)
    X, weights, offset = X.round(3), random.random(n_rows) + 0.1, 1.7e9 * (seed % 2)
    X, Q = (X + offset) - offset, (random.random((200, n_columns)) + offset) - offset
    h = np.array([0.04, 0.2, 0.4][n_columns - 1] * random.uniform(1, 2, n_columns))
    model = lm.LocalPolynomial(h, kernel, rtol, degree).fit(X + offset, y, weights)
    truth = naive_fit(X, y, Q[::10], h, degree, kernel, weights)
    assert_allclose(
        model.predict(Q + offset)[::10], truth[:, 0], rtol=0, atol=(rtol + 1e-9) * y.std()
    )
    if degree:
        slopes = model.derivative(Q[::10] + offset).reshape(20, -1)
        assert_allclose(slopes, truth[:, 1 : 1 + n_columns], rtol=0, atol=1e-7)


@given(KERNELS, st.integers(1, 3), st.integers(1, 3), st.sampled_from([0.4, 5.0, 1e12]))
def test_degree_p_reproduces_every_polynomial_of_degree_p(kernel, degree, n_columns, h):
    X, _, random = wavy(400, n_columns, degree)
    Q, terms = random.uniform(-0.1, 1.1, (30, n_columns)), design(X, degree)
    coefficients = random.normal(size=terms.shape[1])
    model = lm.LocalPolynomial(h, kernel, degree=degree).fit(X, terms @ coefficients)
    assert_allclose(model.predict(Q), design(Q, degree) @ coefficients, atol=1e-7)


def test_higher_derivatives():
    x = np.linspace(-2, 2, 50)
    model = lm.LocalPolynomial(0.5, degree=3).fit(x, x**3)
    assert_allclose([model.derivative([1.0], order)[0] for order in (1, 2, 3)], [3, 6, 6])
    with pytest.raises(ValueError, match="needs degree=2"):
        lm.LocalPolynomial(0.5).fit(x, x).derivative([0.0], 2)


def test_nadaraya_watsons_slope_is_that_of_its_curve():
    x = np.arange(10.0)
    model = lm.NadarayaWatson(1).fit(x + 1.7e9, 2 * x + 1)
    assert_allclose(model.derivative([1.7e9 + 4.5]), 1.9999878, atol=1e-7)
    assert_allclose(model.predict([1.7e9 + 60]), 19)
    weights = np.exp(-0.5 * (x - 1) ** 2) / np.exp(-0.5 * (x - 1) ** 2).sum()
    assert_allclose(
        model.derivative([1.7e9 + 1], 2), 2 * weights @ (x - weights @ x) ** 3, rtol=1e-6
    )


@pytest.mark.parametrize("n_rows", [200, 3000])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", lm.Kernel("epanechnikov").pdf])
def test_categories_take_aitchison_and_aitkens_kernel(kernel, n_rows):
    X, y, random = wavy(n_rows, 1, 0)
    frame = pd.DataFrame({"c": random.choice(list("abc"), n_rows), "x": X[:, 0], "b": y > 0.5})
    model = lm.LocalPolynomial({"c": 0.3, "x": 0.1, "b": 0.05}, kernel).fit(frame, y)
    name, found = kernel if kernel == "gaussian" else "epanechnikov", model.predict(frame)
    for at in range(5):
        labels = np.where(frame.c == frame.c[at], 0.7, 0.15) * np.where(
            frame.b == frame.b[at], 0.95, 0.05
        )
        truth = naive_fit(X, y, X[at, None], 0.1, 1, name, labels)[0]
        assert_allclose(found[at], truth[0], atol=1e-6)
        assert_allclose(model.derivative(frame[at : at + 1]), [[0, truth[1], 0]], atol=1e-6)
    assert_allclose(model.bandwidth_, [0.3, 0.1, 0.05])


@pytest.mark.parametrize("criterion", ["loo", "gcv"])
@pytest.mark.parametrize(("n_columns", "degree"), [(1, 0), (1, 2), (2, 1)])
def test_chosen_bandwidths_have_the_least_risk(n_columns, degree, criterion):
    X, y, _ = wavy(90, n_columns, 1)
    X = X.round(2)

    def risk(logs):
        near = np.exp(naive_density.log_terms(X, X, np.exp(logs)))
        if criterion == "loo":
            np.fill_diagonal(near, 0)
        S = np.array([equivalent_kernel(X, q, w, degree)[0] for q, w in zip(X, near, strict=True)])
        return np.mean((y - S @ y) ** 2) / (1 - np.trace(S) / len(y)) ** 2, np.trace(S)

    model = lm.LocalPolynomial(criterion, degree=degree).fit(X, y)
    best = minimize(
        lambda logs: risk(logs)[0], np.full(n_columns, -2.3), method="Nelder-Mead", tol=1e-3
    )
    value, trace = risk(np.log(model.bandwidth_))
    assert value <= best.fun * (1 + 1e-4)
    assert_allclose(
        model.df_ if criterion == "gcv" else model.loo_scores_["rmse"]["model"] ** 2, trace or value
    )


def test_columns_that_say_nothing_are_smoothed_away():
    X, _, random = wavy(600, 2, 0)
    frame = pd.DataFrame({"x": X[:, 0], "noise": X[:, 1], "same": 3.0})
    frame["group"], frame["junk"] = random.choice(list("abcd"), (2, 600))
    y = np.sin(6 * frame.x) + 2 * (frame.group == "a") + random.normal(size=600) / 4
    x, noise, _, group, junk = lm.NadarayaWatson().fit(frame, y).bandwidth_
    assert x < 0.08 < 0.5 < noise
    assert group < 0.02 < 0.5 < junk


@pytest.mark.parametrize("method", ["loo", "plugin"])
def test_a_large_table_gets_about_the_best_bandwidth(method):
    random = np.random.default_rng(0)
    x = random.random(200_000)
    y = np.sin(2 * np.pi * x) + random.normal(size=len(x)) / 2
    best = (0.25 / (2 * np.sqrt(np.pi) * 8 * np.pi**4 * len(x))) ** 0.2
    assert_allclose(lm.LocalPolynomial(method).fit(x, y).bandwidth_, best, rtol=0.2)


def test_any_loss_and_quantiles_follow_the_kernels_weights():
    X, y, _ = wavy(200, 1, 0)
    order, near = np.argsort(y), np.exp(naive_density.log_terms(X, X[:9], 0.1))
    below = np.cumsum(near[:, order], axis=1) / near.sum(axis=1, keepdims=True)
    truth = y[order][(below[:, :, None] >= [0.5, 0.9]).argmax(axis=1)]
    assert_allclose(lm.NadarayaWatson(0.1).fit(X, y).predict_quantiles(X[:9], [0.5, 0.9]), truth)
    assert_allclose(lm.NadarayaWatson(0.1, loss="absolute").fit(X, y).predict(X[:9]), truth[:, 0])
    assert_allclose(
        lm.NadarayaWatson(0.1, loss="pinball", quantile=0.9).fit(X, y).predict(X[:9]), truth[:, 1]
    )
    squared = lm.NadarayaWatson(0.1, loss=lambda a, b: (a - b) ** 2).fit(X, y)
    assert_allclose(squared.predict(X[:9]), near @ y / near.sum(axis=1), atol=1e-6)


def test_an_empty_window_gives_nan_and_one_warning():
    model = lm.LocalPolynomial(0.5, "epanechnikov").fit([0, 1, 2], [3, 4, 5])
    for method in (
        model.predict,
        model.derivative,
        model.predict_interval,
        model.confidence_interval,
    ):
        with pytest.warns(UserWarning, match="1 of 2 queries") as record:
            assert np.isnan(method([1, 9])).reshape(2, -1).all(axis=1).tolist() == [False, True]
        assert len(record) == 1


@given(
    st.sampled_from(["clustered", "skewed", "duplicated", "outlier", "grid"]),
    st.integers(0, 3),
    st.integers(1, 2),
)
def test_awkward_x_gives_values_near_the_targets_range(shape, degree, n_columns):
    X = naive.points(shape, 300, n_columns, 0)
    y = np.random.default_rng(0).normal(size=300) + np.argsort(np.argsort(X[:, 0])) / 100
    degree = min(degree, len(np.unique(X, axis=0)) - 1)
    fits = (
        lm.LocalPolynomial(degree=degree)
        .fit(X, y)
        .predict(np.vstack([X, (X + X[::-1]) / 2, 50 * X]))
    )
    assert (abs(fits - y.mean()) < 1.5 * np.ptp(y)).all()
