"""Every way of summing is within ``rtol`` of the definition."""

from unittest import mock

import naive
import naive_density
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import localmethods as lm
from localmethods.sums import boxes
from localmethods.sums.spread import Spread
from localmethods.sums.summation import KernelSums

KERNELS = st.one_of(st.just("gaussian"), st.sampled_from(naive_density.KERNELS))
SHAPES = st.sampled_from(["normal", "clustered", "skewed", "duplicated"])
RTOLS = st.sampled_from([0, 1e-10, 1e-6, 1e-6, 1e-3, 0.2])


def problem(shape, n_columns, seed, n_rows=3000):
    """Rows with outliers, weights of wild sizes or none, and queries near and far."""
    random = np.random.default_rng(seed)
    X = naive.points(shape, n_rows, n_columns, seed).astype(float)
    X /= X.std(axis=0)
    X[:3] += random.normal(size=(3, n_columns)) * [[10], [1e3], [1e6]]
    weights = [np.ones(n_rows), random.random(n_rows), np.exp(20 * random.normal(size=n_rows))]
    spans = np.repeat([0.01, 0.3, 3.0, 100.0], [300, 150, 100, 10])[:, None]
    Q = X[:560] + random.normal(size=(560, n_columns)) * spans
    bandwidth = np.exp(random.uniform(-3, 1) + random.normal(size=n_columns) / 3)
    return X, weights[seed % 3], Q, bandwidth


def assert_within(logs, truth, rtol):
    assert_array_equal(logs == -np.inf, truth == -np.inf)
    is_positive = truth > -np.inf
    errors = abs(np.expm1(logs[is_positive] - truth[is_positive]))
    # A log of size L is itself only known to about 1e-16 L, and a kernel's very end little better.
    assert (errors <= rtol + 2e-10 + 4e-15 * abs(truth[is_positive])).all()


@settings(max_examples=120)
@given(KERNELS, SHAPES, st.sampled_from([1, 1, 2, 2, 3, 5]), RTOLS, st.integers(0, 999))
def test_sums_and_means_are_within_rtol(kernel, shape, n_columns, rtol, seed):
    X, weights, Q, bandwidth = problem(shape, n_columns, seed)
    values = np.column_stack([np.sin(X[:, 0]), np.random.default_rng(0).uniform(-1, 1, len(X))])
    sums = KernelSums(X, weights, Spread(lm.Kernel(kernel), bandwidth), 2, values)
    logs, means = sums.at(Q, rtol)
    some = slice(None, None, 3)
    terms = naive_density.log_terms(X, Q[some], bandwidth, kernel) + np.log(weights)
    with np.errstate(divide="ignore", invalid="ignore"):
        truth = logsumexp(terms, axis=1)
        true_means = np.exp(terms - truth[:, None]) @ values
    assert_within(logs[some], truth, rtol)
    assert_within(sums.at(Q[some][:40], rtol).logs, truth[:40], 0)
    is_near = truth > -1e4
    assert_allclose(means[some][is_near], true_means[is_near], rtol=0, atol=rtol + 1e-9)
    assert np.isnan(means[logs == -np.inf]).all()


@given(KERNELS, SHAPES, st.integers(1, 4), RTOLS, st.integers(0, 999), st.booleans())
def test_bandwidths_may_vary_by_row_and_by_query(kernel, shape, n_columns, rtol, seed, by_row):
    X, weights, Q, bandwidth = problem(shape, n_columns, seed)
    random = np.random.default_rng(seed)
    scales = np.exp(random.normal(size=len(X)) / 2) if by_row else None
    stretch = np.exp(random.normal(size=(len(Q), 1)) / 2)
    sums = KernelSums(X, weights, Spread(lm.Kernel(kernel), bandwidth), 2, scales=scales)
    scales = scales if by_row else 1.0
    terms = naive_density.log_terms(X, Q[::5], bandwidth, kernel, stretch[::5] * scales)
    with np.errstate(divide="ignore"):
        truth = logsumexp(terms + np.log(weights * scales**n_columns), axis=1)
    assert_within(sums.at(Q, rtol, stretch).logs[::5], truth, rtol)


@given(KERNELS, SHAPES, st.integers(1, 4), RTOLS, st.integers(0, 999), st.sampled_from([9, 1500]))
def test_leave_one_out_is_within_rtol(kernel, shape, n_columns, rtol, seed, n_rows):
    X, weights, _, bandwidth = problem(shape, n_columns, seed)
    X, weights = X[:n_rows], weights[:n_rows]
    sums = KernelSums(X, weights, Spread(lm.Kernel(kernel), bandwidth / 2), 2)
    terms = naive_density.log_terms(X, X[:200], bandwidth, kernel) + np.log(weights)
    np.fill_diagonal(terms, -np.inf)
    with np.errstate(divide="ignore"):
        assert_within(sums.leave_one_out(rtol, 2.0).logs[:200], logsumexp(terms, axis=1), rtol)


@given(KERNELS, SHAPES, st.integers(1, 2), RTOLS, st.integers(0, 999))
def test_integrals_are_within_rtol(name, shape, n_columns, rtol, seed):
    X, weights, Q, bandwidth = problem(shape, n_columns, seed, 1500)
    kernel = lm.Kernel(name)
    truth = kernel.cdf((Q[::14, None] - X) / bandwidth).prod(axis=2) @ weights
    found = KernelSums(X, weights, Spread(kernel, bandwidth), 2).up_to(Q, rtol)[::14]
    assert_allclose(found, truth, rtol=rtol + 1e-9, atol=1e-250)


@pytest.mark.parametrize("n_columns", [1, 2, 3])
@pytest.mark.parametrize("kernel", ["gaussian", "tricube", "cosine"])
def test_series_are_used_on_dense_rows_and_threads_change_nothing(kernel, n_columns):
    X, Q = np.split(np.random.default_rng(0).random((40_600, n_columns)), [40_000])
    spread, weights = Spread(lm.Kernel(kernel), np.full(n_columns, 0.2)), np.ones(len(X))
    sums = KernelSums(X, weights, spread, 2)
    logs = sums.at(Q, 1e-6).logs
    assert len(sums._tree._latest[1].weights)
    assert_within(logs[:100], sums.at(Q[:100], 0).logs, 1e-6)
    assert_array_equal(KernelSums(X, weights, spread, 1).at(Q, 1e-6).logs, logs)


@given(KERNELS, SHAPES, st.integers(1, 3), st.booleans(), st.integers(0, 999))
def test_a_table_too_large_to_copy_gives_the_same_sums(kernel, shape, n_columns, is_tilted, seed):
    X, weights, Q, bandwidth = problem(shape, n_columns, seed)
    X[3] = 1e60
    if is_tilted:
        bandwidth = np.outer(bandwidth, bandwidth) * (np.eye(n_columns) + 1)
    copied, fetched = (
        KernelSums(X, weights, Spread(lm.Kernel(kernel), bandwidth), 2) for _ in "ab"
    )
    with mock.patch.object(boxes, "_COPIED_NUMBERS", 0):
        logs = fetched.at(Q, 1e-6).logs
    assert bool(len(fetched._tree.sources.order)) == (n_columns < 3)
    assert_within(logs, copied.at(Q, 0).logs, 1e-6)


@pytest.mark.parametrize("name", ["gaussian", "biweight"])
def test_own_kernel_sums_as_the_named_one_does(name):
    X, weights, Q, bandwidth = problem("normal", 2, 1, 1200)
    named, own = (
        KernelSums(X, weights, Spread(kernel, bandwidth * 3), 2, X[:, :1].clip(-9, 9))
        for kernel in (lm.Kernel(name), lm.Kernel(lm.Kernel(name).pdf))
    )
    for answer in lambda s: s.at(Q[3:450], 0), lambda s: s.leave_one_out(0, 1.5):
        for found, truth in zip(answer(own), answer(named), strict=True):
            assert_allclose(found[3:], truth[3:], atol=1e-8)
    assert_allclose(own.up_to(Q[:20], 0), named.up_to(Q[:20], 0), atol=1e-8)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_a_thousand_columns_do_not_underflow(kernel):
    X, Q = np.split(np.random.default_rng(0).random((60, 1000)), [50])
    logs = lm.KernelDensity(0.5, kernel).fit(X * 1e3 / 1e3).logpdf(Q)
    assert_allclose(logs, naive_density.logpdf(X, Q, 0.5, kernel), rtol=1e-12)


@pytest.mark.parametrize("n_columns", [1, 2])
@pytest.mark.parametrize("roughness", [0.0, 0.2])
def test_series_hold_where_rows_differ_in_bandwidth(n_columns, roughness):
    random = np.random.default_rng(0)
    points = random.normal(size=(40_000, n_columns))
    scales = np.exp(np.square(points).sum(axis=1) / 8 + roughness * random.random(len(points)))
    spread, queries = Spread(lm.Kernel(), np.full(n_columns, 0.4)), 3 * points[:150]
    sums = KernelSums(points, np.ones(len(points)), spread, 1, scales=scales)
    found = sums.at(queries, 1e-6).logs
    assert len(sums._tree._latest[1].weights)
    squares = np.square(queries[:, None] - points).sum(axis=2) / (0.4 * scales) ** 2
    expected = np.log(np.exp(-squares / 2).sum(axis=1) / (2 * np.pi * 0.16) ** (n_columns / 2))
    assert abs(found - expected).max() < 1e-6
