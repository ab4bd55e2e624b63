import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import localmethods as lm

X, Q = np.split(naive.points("normal", 330, 3, 0), [300])
Y = np.exp(X[:, 0]) + X[:, 1] * X[:, 2]


def knn(k, **settings):
    return lm.KNNRegressor(k, scale=None, **settings)


def nearest_targets(k):
    return Y[np.argsort(cdist(Q, X))[:, :k]]


@given(
    st.integers(1, 80),
    st.sampled_from([*naive.KERNELS, "distance"]),
    st.sampled_from(["grid", "duplicated", "normal"]),
    st.integers(0, 10**6),
)
def test_means_match_a_plain_average(k, weights, shape, seed):
    rows, queries = np.split(naive.points(shape, 110, 3, seed), [80])
    y, importance = np.random.default_rng(seed).uniform(0.5, 2, size=(2, 80))
    votes = (
        np.array([naive.knn_votes(each, k, weights) for each in cdist(queries, rows)]) * importance
    )
    model = knn(k, weights=weights).fit(rows, y, importance)
    assert_allclose(model.predict(queries), votes @ y / votes.sum(axis=1))


@pytest.mark.parametrize("ridge", [0, 2.0])
def test_local_linear_fit_matches_weighted_ridge_regression(ridge):
    expected = []
    for query, distances in zip(Q, cdist(Q, X), strict=True):
        votes = naive.knn_votes(distances, 40, "tricube")
        design = np.column_stack([np.ones(len(X)), X - query])
        variance = np.diag(np.cov(X.T, aweights=votes, ddof=0)).mean()
        penalty = np.diag([0, 1, 1, 1]) * ridge * variance
        expected.append(
            np.linalg.solve(design.T * votes @ design + penalty, design.T @ (votes * Y))[0]
        )
    model = knn(40, weights="tricube", degree=1, ridge=ridge).fit(X, Y)
    assert_allclose(model.predict(Q), expected, rtol=1e-9)


def test_degree_one_reproduces_a_plane_with_many_and_redundant_columns():
    rows, queries = np.split(naive.points("normal", 420, 20, 0), [400])
    rows[:, 5], queries[:, 5] = rows[:, 0] * 2, queries[:, 0] * 2
    slopes = np.arange(20.0)
    model = lm.KNNRegressor(60, degree=1).fit(rows + 1e6, rows @ slopes)
    assert_allclose(model.predict(3 * queries + 1e6), 3 * queries @ slopes, atol=1e-5)


def test_tuned_slopes_stay_tame_far_from_the_data():
    x = np.linspace(0, 1, 200)
    model = lm.KNNRegressor(degree=1).fit(x, 10 * x)
    assert 9 < model.predict([1000.0]) < 20


@pytest.mark.parametrize("k", [6, 7])
def test_absolute_loss_gives_the_median(k):
    assert_allclose(
        knn(k, loss="absolute").fit(X, Y).predict(Q), np.median(nearest_targets(k), axis=1)
    )


def test_quantiles_minimize_pinball_loss():
    levels = [0, 0.1, 0.25, 0.83, 1]
    expected = np.quantile(nearest_targets(20), levels, axis=1, method="averaged_inverted_cdf").T
    assert_allclose(knn(20).fit(X, Y).predict_quantiles(Q, levels), expected)
    assert_allclose(knn(20).fit(X, Y).predict_quantiles(Q, 0.25), expected[:, 2])
    assert_allclose(knn(20, loss="pinball", quantile=0.83).fit(X, Y).predict(Q), expected[:, 3])


@pytest.mark.parametrize(
    ("loss", "solution"),
    [
        (lambda y, z: (y - z) ** 2, lambda y: y.mean(axis=1)),
        (lambda y, z: abs(y - z), lambda y: np.median(y, axis=1)),
        (lambda y, z: (y + 100 - z) ** 2, lambda y: y.mean(axis=1) + 100),
        (lambda y, z: np.exp(y - z) - (y - z), lambda y: np.log(np.exp(y).mean(axis=1))),
    ],
)
def test_own_loss_is_minimized(loss, solution):
    assert_allclose(knn(9, loss=loss).fit(X, Y).predict(Q), solution(nearest_targets(9)), atol=1e-6)


def test_own_loss_need_not_be_convex():
    model = knn(5, loss=lambda y, z: 1 - np.exp(-((y - z) ** 2))).fit(
        np.arange(5), [0, 50, 70, 70, 200]
    )
    assert model.predict([2]) == pytest.approx(70)


@pytest.mark.parametrize("settings", [{}, {"degree": 1}, {"loss": "absolute"}])
def test_several_targets_are_each_as_alone(settings):
    both = knn(12, **settings).fit(X, np.column_stack([Y, X[:, 0]]))
    alone = knn(12, **settings).fit(X, X[:, 0])
    assert_allclose(both.predict(Q)[:, 1], alone.predict(Q))
    assert_allclose(both.predict_interval(Q)[:, 1], alone.predict_interval(Q))
    assert_allclose(
        both.predict_quantiles(Q, [0.2, 0.7])[:, 1], alone.predict_quantiles(Q, [0.2, 0.7])
    )


def test_radius_takes_rows_strictly_below_it():
    model = lm.RadiusRegressor(0.2, scale=None).fit([0.1, 0.2, 0.3, 0.5], [1, 2, 4, 8])
    assert model.predict([0.3]) == 3


@pytest.mark.parametrize(
    "settings", [{}, {"degree": 1}, {"loss": "absolute"}, {"loss": lambda y, z: abs(y - z)}]
)
def test_empty_window_gives_nan_and_a_warning(settings):
    model = lm.RadiusRegressor(1, scale=None, **settings).fit([0, 1], [3, 4])
    with pytest.warns(UserWarning, match="1 of 2 queries have no training row"):
        assert_allclose(model.predict([9, 0]), [np.nan, 3])


@pytest.mark.parametrize("k", ["auto", 1, 30])
def test_intervals_cover_where_noise_is_small_and_where_it_is_large(k):
    random = np.random.default_rng(0)
    x = random.uniform(size=24_000)
    y = np.sin(6 * x) + (0.05 + x) * random.exponential(size=len(x))
    low, high = lm.KNNRegressor(k).fit(x[:4000], y[:4000]).predict_interval(x[4000:], 0.9).T
    is_covered = pd.Series((low <= y[4000:]) & (y[4000:] <= high))
    assert is_covered.mean() == pytest.approx(0.9, abs=0.015)
    assert is_covered.groupby(x[4000:] // 0.34).mean().between(0.85, 0.95).all()


def test_interval_widens_far_from_the_data():
    near, far = np.diff(lm.KNNRegressor().fit(X, Y).predict_interval([[0, 0, 0], [0, 40, 0]]))
    assert far > 4 * near


def test_too_few_rows_for_the_level_give_an_infinite_interval():
    with pytest.warns(UserWarning, match="too few to calibrate"):
        assert knn(1).fit([0, 1, 2], [0, 1, 2]).predict_interval([1]).tolist() == [
            [-np.inf, np.inf]
        ]


def test_constant_target_gives_itself():
    model = lm.KNNRegressor().fit(X, np.full(len(X), 0.1))
    assert_allclose(model.predict_interval(Q), 0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: knn(1).fit([0, 1], ["a", "b"]), "holds a category .* use a classifier"),
        (lambda: knn(1).fit([0, 1], [1, np.nan]), "is missing"),
        (lambda: knn(1).fit([0, 1], [1, np.inf]), "contains infinity"),
        (lambda: knn(1).fit([0, 1], [1, 2], [0, 0]), "weight or count of zero"),
        (lambda: knn(1).fit([0, 1], [1, 2], [1, -1]), "sample_weight must be finite and not neg"),
        (lambda: knn(1).fit([0, 1], [1, 2], counts=[1, 0.5]), "counts must be whole"),
        (lambda: knn(1, degree=2).fit(X, Y), "degree must be"),
        (lambda: knn(1, loss="huber").fit(X, Y), "loss must be"),
        (lambda: knn(1, quantile=0.9).fit(X, Y), "needs loss='pinball'"),
        (lambda: knn(3, loss=lambda y, z: y - z).fit(X, Y).predict(Q), "no minimum"),
        (lambda: knn(1).fit(X, Y).predict_interval(Q, 90), "level must be between"),
        (lambda: knn(1).fit(X, Y).predict_quantiles(Q, [2]), "q must be"),
        (lambda: lm.RadiusRegressor(0).fit(X, Y), "radius must be"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("k", ["auto", 5])
def test_gap_that_training_never_had_widens_the_interval(k):
    rows, queries = np.split(naive.points("normal", 3000, 3, 0), [1000])
    y, truth = (10 * each[:, 0] + np.sin(99 * each[:, 1]) for each in (rows, queries))
    queries[:, 0] = np.nan
    model = lm.KNNRegressor(k).fit(rows, y)
    low, high = model.predict_interval(queries).T
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.9, abs=0.04)
    assert model.typicality(queries).mean() < 0.1


def test_interval_holds_its_prediction_and_the_targets_sign():
    random = np.random.default_rng(0)
    claims = (random.random(300) < 0.04) * random.exponential(1000, 300)
    model = lm.KNNRegressor(100).fit(X, claims)
    low, high = model.predict_interval(Q).T
    assert ((low >= 0) & (low <= model.predict(Q)) & (model.predict(Q) <= high)).all()


def test_a_few_heavy_weights_count_as_a_few_rows():
    weights = np.where(np.arange(300) < 5, 1e6, 1)
    with pytest.warns(UserWarning, match="worth 5 of equal weight"):
        assert np.isinf(knn(3).fit(X, Y, weights).predict_interval(Q)).all()


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis"])
def test_column_that_is_constant_up_to_rounding_counts_for_nothing(metric):
    ones = np.random.default_rng(0).dirichlet([1, 1, 1], 330).sum(axis=1)
    model = lm.KNNRegressor(5, metric=metric)
    expected = model.fit(X, Y).predict(Q)
    assert_allclose(model.fit(np.c_[X, ones[:300]], Y).predict(np.c_[Q, ones[300:]]), expected)


def test_huge_stand_in_does_not_tie_its_rows():
    rows = np.c_[np.arange(300.0), np.where(np.arange(300) % 10, X[:, 0], 1e20)]
    model = lm.KNNRegressor(1, scale="robust").fit(rows, rows[:, 0])
    assert model.predict(rows[::10]).tolist() == rows[::10, 0].tolist()


@pytest.mark.parametrize(
    "settings",
    [
        {"metric": "cosine"},
        {"metric": lambda a, b: abs(a - b).sum()},
        {"ranked_columns": [0]},
        {"ties": "random"},
    ],
)
def test_ties_survive_a_change_of_units_and_offset(settings):
    grid, y = np.argwhere(np.ones((5, 5))) * 1.0, np.arange(25.0) ** 2
    model = lm.KNNRegressor(2, **settings)
    expected = model.fit(grid, y).predict(grid)
    assert_allclose(model.fit(grid * 0.1 + 1e4, y).predict(grid * 0.1 + 1e4), expected)


def test_an_interval_between_heavily_tied_values_is_about_as_wide_as_at_them():
    random = np.random.default_rng(0)
    x = random.binomial(8, 0.5, 1000) * 1.0
    model = lm.KNNRegressor(100).fit(x, x + random.normal(size=1000))
    at, *between = np.ptp(model.predict_interval([4, 4.1, 4.4]), axis=1)
    assert at == pytest.approx(2 * 1.645, rel=0.15)
    assert max(between) < 1.25 * at
