import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline, make_smoothing_spline

import localmethods as lm
from localmethods.smoothing.loess_curve import LoessCurve


def naive_loess(x, y, queries, span, degree, weights):
    fits = []
    for query in queries:
        gaps = abs(x - query)
        radius = np.sort(gaps)[min(int(len(x) * span + 1e-5), len(x)) - 1] * max(span, 1) ** 0.5
        roots = np.sqrt((1 - np.minimum(gaps / radius, 1) ** 3) ** 3 * weights)
        terms = np.vander((x - query) / radius, degree + 1)
        fits.append(np.linalg.lstsq(terms * roots[:, None], y * roots)[0][-1])
    return np.array(fits)


@given(
    st.sampled_from(["normal", "clustered", "offset", "outlier"]),
    st.sampled_from([0.05, 0.3, 1, 1.7]),
    st.integers(0, 2),
    st.booleans(),
)
def test_loess_is_the_direct_fit_at_every_row(shape, span, degree, is_rounded):
    x = naive.points(shape, 20_000, 1, 0)[:, 0]
    x = x.round(5 if shape == "clustered" else 2) if is_rounded else x
    random = np.random.default_rng(0)
    y, weights = (
        np.sin(np.argsort(np.argsort(x)) / 3000) + random.normal(size=len(x)),
        random.random(len(x)),
    )
    if shape == "outlier" and span >= 1:
        x = x.clip(max=100)
    model = lm.Loess(span, degree).fit(x, y, weights)
    direct = np.concatenate([model.predict(part) for part in np.split(x, 4)])
    assert_allclose(
        direct[::400], naive_loess(x, y, x[::400], span, degree, weights), rtol=0, atol=1e-6
    )
    assert_allclose(model.predict(x), direct, rtol=0, atol=1e-4 * y.std())


@pytest.mark.parametrize("noise", [0.01, 1])
@pytest.mark.parametrize("frequency", [1, 6, 30])
def test_many_queries_stay_within_the_tolerance_of_the_direct_fit(frequency, noise):
    random = np.random.default_rng(0)
    x = np.append(random.normal(size=80_000), random.normal(7, 0.3, 20_000))
    y = np.sin(frequency * x) + (x > 0.5) + noise * random.normal(size=len(x))
    model, Q = lm.Loess(0.1, 1).fit(x, y), np.append(x, np.linspace(-6, 10, 20_000))
    direct = np.concatenate([model.predict(part) for part in np.split(Q, 20)])
    assert_allclose(model.predict(Q), direct, rtol=0, atol=1e-4 * y.std())


def test_loess_where_a_window_is_one_tie_or_lies_between_two():
    x, y = np.repeat([0.0, 1, 2, 3], 50), np.repeat([5.0, 7, 2, 4], 50) + np.tile([-1, 1], 100)
    assert_allclose(lm.Loess(0.2).fit(x, y).predict([0, 0.5, 2, 2.9]), [5, 6, 2, 4])


@pytest.mark.parametrize("n_columns", [1, 2])
def test_robust_loess_ignores_outliers_in_choosing_its_span_too(n_columns):
    random = np.random.default_rng(0)
    X = random.random((500, n_columns))
    truth = np.sin(9 * X[:, 0])
    y = truth + random.normal(size=500) / 10 + 500 * (random.random(500) < 0.03)
    assert np.median(abs(lm.Loess(robust=True).fit(X, y).predict(X) - truth)) < 0.04 * n_columns


@given(st.integers(5, 60), st.floats(-9, 2), st.integers(0, 99))
def test_spline_and_its_derivatives_are_scipys(n_rows, log_penalty, seed):
    random = np.random.default_rng(seed)
    x, y = np.cumsum(random.random(n_rows) + 0.05), random.normal(size=n_rows)
    weights, Q = random.random(n_rows) + 0.2, random.uniform(x[0], x[-1], 20)
    truth = make_smoothing_spline(x, y, weights / weights.mean(), np.exp(log_penalty))
    model = lm.SmoothingSpline(np.exp(log_penalty)).fit(x, y, weights)
    assert_allclose(model.predict(Q), truth(Q), atol=1e-8)
    for order in 1, 2, 3:
        assert_allclose(model.derivative(Q, order), truth(Q, order), rtol=1e-6, atol=1e-6)
    assert_allclose(model.predict([x[-1] + 7]), truth(x[-1]) + 7 * truth(x[-1], 1), atol=1e-7)
    assert_allclose(model.derivative([x[0] - 1, x[-1] + 1], 2), 0)


def test_spline_merges_ties():
    model = lm.SmoothingSpline(1).fit([0, 1, 1, 2, 3, 4], [0, 1, 3, 2, 5, 4])
    assert_allclose(
        model.predict(range(5)), [0.3099631, 1.6900369, 2.8634686, 3.8929889, 4.5535055], atol=1e-7
    )


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_spline_by_gcv_in_any_units(unit):
    x = np.linspace(0, 1, 40)
    y = np.sin(2 * np.pi * x) + 0.3 * np.sin(np.arange(40) ** 2)
    model = lm.SmoothingSpline().fit(unit * x, y)
    assert round(np.mean((y - model.predict(unit * x)) ** 2) ** 0.5, 4) == 0.2014
    assert round(model.df_, 2) == 6.24


def test_spline_runs_from_a_line_to_interpolation():
    x, y = np.array([0, 1, 2.5, 3, 7.0]), np.array([1, -1, 4, 2, 3.0])
    assert_allclose(
        lm.SmoothingSpline(df=2).fit(x, y).predict(x), np.polyval(np.polyfit(x, y, 1), x)
    )
    natural = CubicSpline(x, y, bc_type="natural")
    assert_allclose(lm.SmoothingSpline(df=5).fit(x, y).predict([0.4, 5]), natural([0.4, 5]))
    assert_allclose(
        [lm.SmoothingSpline(df=df).fit(x, y).df_ for df in (2.001, 3.3, 4.999)], [2.001, 3.3, 4.999]
    )


def test_spline_is_stable_on_crowded_x():
    random = np.random.default_rng(0)
    sites = np.arange(300) / 300
    x, noise = np.repeat(sites, 1000), random.normal(size=300_000)
    y, crowded = np.sin(6 * x) + noise, x + random.random(len(x)) * 1e-13
    expected = lm.SmoothingSpline().fit(x, y)
    assert_allclose(
        lm.SmoothingSpline(expected.penalty_).fit(crowded, y).predict(sites),
        expected.predict(sites),
        atol=1e-9,
    )
    assert_allclose(lm.SmoothingSpline().fit(crowded, y).df_, expected.df_, rtol=0.02)


@pytest.mark.parametrize("robust", [False, True])
def test_many_queries_in_two_columns_are_interpolated_within_the_promise(robust, monkeypatch):
    random, asked, at = np.random.default_rng(0), [], LoessCurve.at
    x = random.standard_t(4, (2500, 2))
    y = np.sin(x[:, 0]) * x[:, 1] + random.normal(size=len(x))
    model, queries = lm.Loess(0.6, robust=robust).fit(x, y), random.normal(size=(30_000, 2)) / 3
    exact = np.concatenate([model.predict(part) for part in np.split(queries, 5)])
    monkeypatch.setattr(LoessCurve, "at", lambda *given: asked.append(len(given[1])) or at(*given))
    assert abs(model.predict(queries) - exact).max() < 1e-4 * y.std()
    assert sum(asked) < len(queries) / 2


@pytest.mark.parametrize("jitter", [0, 1e-6])
def test_many_queries_along_a_curve_keep_the_promise(jitter):
    random, along = np.random.default_rng(0), np.linspace(-2, 2, 10_000)
    x = random.standard_t(3, (3000, 2))
    y = np.exp(np.sin(2 * x[:, 0]) * np.tanh(x[:, 1]) + random.normal(size=len(x)))
    model = lm.Loess(0.4).fit(x, y)
    for curve in along, np.sin(along):
        queries = np.column_stack([along, curve + jitter * random.normal(size=len(along))])
        exact = np.concatenate([model.predict(part) for part in np.split(queries, 2)])
        assert abs(model.predict(queries) - exact).max() < 1e-4 * y.std()
