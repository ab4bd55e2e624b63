"""The rules that every smoother keeps, and the honesty of its intervals."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import localmethods as lm

MODELS = [lm.NadarayaWatson(), lm.LocalPolynomial(), lm.Loess(), lm.SmoothingSpline()]
every_model = pytest.mark.parametrize("model", MODELS, ids=str)


def truth(x):
    return np.sin(7 * x) + 2 * np.exp(-(((x - 0.6) / 0.09) ** 2))


def noise(x):
    return 0.08 + 0.6 * x**2


def draw(n_rows, seed):
    random = np.random.default_rng(seed)
    x = random.random(n_rows)
    return x, truth(x) + noise(x) * random.normal(size=n_rows)


@pytest.fixture(
    params=[
        (m, n, d)
        for m in [*MODELS, lm.Loess(robust=True)]
        for n, d in [(150, 1), (6000, 1), (150, 2)]
        if d == 1 or "Spline" not in str(m)
    ],
    ids=str,
)
def case(request):
    model, n_rows, n_columns = request.param
    x, y = draw(n_rows + 20, 0)
    X = np.column_stack([x, np.random.default_rng(1).normal(size=len(x))])[:, :n_columns]
    return clone(model), X[20:], y[20:] + X[20:, -1] ** 2, X[:20]


def answers(model, Q):
    methods = model.predict, model.confidence_interval, model.predict_interval, model.typicality
    return np.column_stack([*(method(Q) for method in methods), model.predict_quantiles(Q, 0.3)])


def test_row_order_batch_threads_and_a_pickle_change_nothing(case):
    model, X, y, Q = case
    expected = answers(model.fit(X, y), Q)
    assert_allclose(answers(model, Q[3:4]), expected[3:4], atol=1e-6)
    assert_array_equal(answers(pickle.loads(pickle.dumps(model)), Q), expected)
    X, y = X[::-1].copy(), y[::-1].copy()
    model.set_params(n_jobs=1).fit(X, y)
    X[:], y[:] = 7, 7
    assert_array_equal(answers(model, Q), expected)


def test_units_and_offsets_change_nothing(case):
    model, X, y, Q = case
    units, expected = np.array([1e-7, 1e5])[: X.shape[1]], answers(clone(model).fit(X, y), Q)
    found = answers(model.fit((X + 100) * units, 1e6 * (y + 1000)), (Q + 100) * units)
    is_target = np.arange(7) != 5
    assert_allclose(np.where(is_target, found / 1e6 - 1000, found), expected, atol=1e-4)


def test_counts_are_repeats_and_weights_are_relative(case):
    model, X, y, Q = case
    counts = np.random.default_rng(0).integers(4, size=len(y))
    expected = answers(clone(model).fit(np.repeat(X, counts, axis=0), np.repeat(y, counts)), Q)
    assert_allclose(answers(model.fit(X, y, counts=counts), Q), expected, atol=1e-5)
    kept = counts > 0
    expected = answers(clone(model).fit(X[kept], y[kept], counts[kept]), Q)
    assert_allclose(
        answers(model.fit(X, np.where(kept, y, 1e9), counts * 1e-30), Q), expected, atol=1e-5
    )


def test_votes_add_up_to_the_prediction(case):
    model, X, y, Q = case
    X = X.round(2)
    lines = model.fit(X, y, np.arange(1.0, len(y) + 1)).explain(Q[:3]).to_pandas()
    assert_allclose(lines.groupby("query").vote.sum(), 1)
    assert_allclose(
        (lines.vote * lines.target).groupby(lines["query"]).sum(), model.predict(Q[:3]), atol=1e-6
    )
    assert_array_equal(lines.x0, X[lines.row, 0])
    assert lines.groupby("query").distance.is_monotonic_increasing.all()


@every_model
def test_a_table_entered_twice_is_not_interpolated(model):
    x, y = draw(150, 0)
    assert_allclose(
        clone(model).fit(np.tile(x, 2), np.tile(y, 2)).df_, clone(model).fit(x, y).df_, rtol=0.1
    )


@every_model
def test_intervals_cover_where_the_curve_bends_and_the_noise_grows(model):
    Q, hits, masses, widths = np.linspace(0.05, 0.95, 19), [], [], []
    for seed in range(120):
        fitted = clone(model).fit(*draw(250, seed))
        low, high = fitted.confidence_interval(Q).T
        hits.append((low <= truth(Q)) & (truth(Q) <= high))
        widths.append(high - low)
        masses.append(
            np.diff(norm.cdf(fitted.predict_interval(Q).T, truth(Q), noise(Q)), axis=0)[0]
        )
    assert 0.92 <= np.mean(hits) <= 0.98
    assert np.mean(hits, axis=0).min() >= 0.85
    assert 0.88 <= np.mean(masses) <= 0.93
    assert np.mean(masses, axis=0).min() >= 0.83
    assert np.mean(widths, axis=0)[-1] > 3 * np.mean(widths, axis=0)[0]


@pytest.mark.parametrize(
    "model", [*MODELS, lm.LocalPolynomial(degree=3), lm.LocalPolynomial(0.01)], ids=str
)
def test_gaps_and_far_queries_get_sane_values_and_wide_intervals(model):
    x, y = draw(600, 0)
    is_kept = abs(x - 0.55) > 0.2
    fitted = clone(model).fit(x[is_kept], y[is_kept])
    Q = np.array([0.2, 0.55, 1.3, -0.4])
    assert (abs(fitted.predict(np.linspace(-0.1, 1.1, 300))) < 6).all()
    assert "Spline" in str(model) or (abs(fitted.predict([-1e3, 3, 1e9])) < 6).all()
    for interval in fitted.confidence_interval(Q), fitted.predict_interval(Q):
        assert (np.diff(interval)[1:] > 3 * np.diff(interval)[0]).all()
    assert_array_equal(fitted.typicality(Q) < 0.01, [False, True, True, True])


@every_model
def test_quantiles_follow_the_noise(model):
    Q, levels = np.array([0.3, 0.85]), np.array([0.1, 0.5, 0.9])
    found = clone(model).fit(*draw(20_000, 0)).predict_quantiles(Q, levels)
    assert_allclose(found, norm.ppf(levels, truth(Q)[:, None], noise(Q)[:, None]), atol=0.1)


@pytest.mark.parametrize(
    "model",
    [lm.NadarayaWatson(0.1), lm.LocalPolynomial(0.1), lm.Loess(0.4), lm.SmoothingSpline(df=6)],
    ids=str,
)
def test_several_targets_are_each_smoothed_alone(model):
    x, y = draw(80, 0)
    Y, Q = np.column_stack([y, 1e5 * y**2]), x[:4]
    both, second = clone(model).fit(x, Y), clone(model).fit(x, Y[:, 1])
    assert_allclose(both.predict(Q)[:, 1], second.predict(Q))
    assert_allclose(both.derivative(Q)[:, 1], second.derivative(Q), rtol=1e-6)
    assert (
        both.confidence_interval(Q).shape
        == both.predict_quantiles(Q, [0.1, 0.9]).shape
        == (4, 2, 2)
    )


@every_model
def test_gaps_dates_and_frames(model, penguins):
    X, y = penguins[["flipper_length_mm"]], penguins.body_mass_g
    with pytest.warns(UserWarning, match="Left out 2 of 344 rows"):
        fitted = clone(model).fit(pl.from_pandas(X), y)
    found = answers(fitted, penguins[:5])
    assert_array_equal(np.isnan(found).all(axis=1), X[:5].isna().to_numpy()[:, 0])
    assert answers(fitted, X[:0]).shape == (0, 7)
    assert set(fitted.explain(X[:5])["query"]) == {0, 1, 2, 4}
    days = (pd.Timestamp("2020-01-01") + pd.to_timedelta(X.flipper_length_mm, "D")).dropna()
    dated = clone(model).fit(days, y.dropna())
    assert_allclose(dated.predict(days[:3]), found[:3, 0], rtol=1e-6)
    assert_allclose(dated.derivative(days[:3]) * 86400, fitted.derivative(X[:3]), rtol=1e-4)


@every_model
def test_a_constant_target_and_very_few_rows(model):
    fitted = clone(model).fit([0, 1, 2, 4, 5], [3] * 5)
    assert_allclose(fitted.predict([0.5, 3]), 3)
    assert np.isfinite(answers(clone(model).fit([0, 1, 2, 4], [3, 1, 4, 1]), [0.5, 9])).all()


@pytest.mark.parametrize(
    ("model", "x", "y", "cause"),
    [
        *((model, [2, 2, 2, 2], [1, 2, 3, 4], "distinct x") for model in MODELS),
        *((model, [1, 2, 3, 4], [1, 2, 3], "4 rows but y has 3") for model in MODELS),
        *((model, [1, 2, 3, 4], [1, 2, None, 4], "target.*missing") for model in MODELS),
        (lm.LocalPolynomial(1, degree=3), [1, 2, 3, 3], [1, 2, 3, 4], "at least 4 distinct x"),
        (lm.LocalPolynomial(degree=4), range(9), range(9), "degree must be"),
        (lm.LocalPolynomial(-1), range(9), range(9), "positive"),
        (lm.LocalPolynomial("aic"), range(9), range(9), "Unknown bandwidth method"),
        (lm.LocalPolynomial("plugin"), np.eye(9), range(9), "one column"),
        (lm.LocalPolynomial("plugin"), range(30), range(30), "found none"),
        (lm.LocalPolynomial(1, degree=3), np.eye(20), range(20), "too many terms"),
        (lm.NadarayaWatson({"c": 0.6}), {"c": list("abab")}, range(4), "from 0 to 0.5"),
        (lm.Loess(0), range(9), range(9), "span must be"),
        (lm.Loess(0.1), range(9), range(9), "fewer than the 4 rows"),
        (lm.Loess(), list("abcd"), range(4), "categories"),
        (lm.SmoothingSpline(df=1.5), range(9), range(9), "df must be from 2 to"),
        (lm.SmoothingSpline(df=10), range(9), range(9), "df must be from 2 to"),
        (lm.SmoothingSpline(1, df=3), range(9), range(9), "not both"),
        (lm.SmoothingSpline(-1), range(9), range(9), "penalty must be"),
        (lm.SmoothingSpline(), np.eye(9), range(9), "one column"),
    ],
)
def test_errors_name_the_cause(model, x, y, cause):
    with pytest.raises(ValueError, match=cause):
        clone(model).fit(x, y)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    MODELS[:3],
    expected_failed_checks=lambda model: {
        "check_sample_weight_equivalence_on_dense_data": "weights are not repeats; counts are",
        "check_fit1d": "a flat array is one column",
        "check_fit2d_predict1d": "a flat array is one row",
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
