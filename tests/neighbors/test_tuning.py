import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import localmethods as lm
from localmethods.engine.metrics import Metric, Numbers, Squares, Sum
from localmethods.neighbors.relevance import log_relevance
from localmethods.neighbors.soft_loss import Batch, Pool, SoftLoss


def refitted(model, X, y, importance):
    """Return each row's prediction by a model that was fitted without it."""
    others = ~np.eye(len(y), dtype=bool)
    return np.array(
        [
            clone(model).fit(X[rest], y[rest], importance[rest]).predict(X[~rest])[0]
            for rest in others
        ]
    )


@pytest.mark.parametrize("shape", ["normal", "grid"])
@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (lm.KNNClassifier(), np.not_equal),
        (
            lm.KNNClassifier(weights="distance", loss=[[0, 1], [3, 0]]),
            lambda y, z: (y != z) * (1 + 2 * y),
        ),
        (lm.KNNRegressor(weights="triangular"), lambda y, z: (y - z) ** 2),
        (lm.KNNRegressor(loss="absolute"), lambda y, z: abs(y - z)),
        (lm.KNNRegressor(degree=1, ridge=1.0), lambda y, z: (y - z) ** 2),
    ],
)
def test_one_search_equals_refitting_without_each_row(model, loss, shape):
    X, random = naive.points(shape, 50, 3, 0), np.random.default_rng(1)
    y, importance = X[:, 0] + random.normal(size=50), random.uniform(0.5, 2, 50)
    y = (y > y.mean()) * 1 if isinstance(model, lm.KNNClassifier) else y
    if model.get_params().get("degree") == 1:
        importance[:] = 1  # A ridge is in units of the mean weight, which each refit would move.
    model = clone(model).set_params(scale=None, n_neighbors=[1, 2, 5, 12]).fit(X, y, importance)
    for k, reported in model.loo_curve_.items():
        single = clone(model).set_params(n_neighbors=k)
        predictions = refitted(single, X, y, importance)
        assert reported == pytest.approx(np.average(loss(y, predictions), weights=importance))
        assert_allclose(single.fit(X, y, importance).loo_predictions_, predictions)
    assert model.n_neighbors_ == min(model.loo_curve_, key=model.loo_curve_.get)


def test_leave_one_out_breaks_tied_votes_as_prediction_does():
    X, y = naive.points("grid", 60, 2, 3), np.random.default_rng(3).integers(2, size=60)
    model = lm.KNNClassifier(2, scale=None)
    assert_array_equal(model.fit(X, y).loo_predictions_, refitted(model, X, y, np.ones(60)))


@pytest.mark.parametrize("norm", [Sum(), Squares()])
@pytest.mark.parametrize("has_classes", [True, False])
def test_soft_gradient_matches_finite_differences(norm, has_classes):
    cells = naive.points("normal", 40, 3, 0)
    targets = (cells[:, :1] > 0) * 1 if has_classes else cells[:, :1] ** 2

    def loss(logs):
        gaps = np.abs(cells[:10, None] - cells) * np.exp(logs)
        shares = np.exp(-np.linalg.norm(gaps, norm.power, axis=2)) * ~np.eye(10, 40, dtype=bool)
        shares /= shares.sum(axis=1, keepdims=True)
        if has_classes:
            return -np.log((shares * (targets[:10] == targets.T)).sum(axis=1) + 1e-3).mean()
        return np.log(np.mean((targets[:10] - shares @ targets) ** 2)) / 2

    logs = np.array([0.3, -0.2, 0.5])
    soft = SoftLoss(Pool(cells, targets, np.ones(40)))
    gradient = soft.gradient(
        Metric(Numbers(np.exp(logs)), norm), Batch(np.arange(10), np.arange(40)[None])
    )
    assert_allclose(
        gradient, [(loss(logs + h) - loss(logs - h)) / 2e-6 for h in 1e-6 * np.eye(3)], rtol=1e-4
    )


def test_named_k_leaves_the_textbook_settings():
    X, y, _ = naive.mixed_table(100, 0)
    for k in 5, range(3, 9):
        params = lm.KNNClassifier(k).fit(X, y).best_params_
        assert set(params["feature_weights"].values()) == {1}
        names = ["metric", "weights", "smoothing", "sharpness", "ranked_columns"]
        assert [params[name] for name in names] == ["euclidean", "uniform", 0, 1, []]


def test_tuning_keeps_what_the_user_named():
    X, y, _ = naive.mixed_table(200, 0)
    named = {"metric": "gower", "weights": "uniform", "smoothing": 3.0}
    model = lm.KNNClassifier(**named).fit(X, y)
    assert named.items() <= model.best_params_.items()
    assert model.feature_weights_.std() > 0


@pytest.mark.parametrize("n_columns", [8, 150])
def test_weights_find_the_columns_that_matter_despite_an_outlier(n_columns):
    X, Q = np.split(naive.points("normal", 2000, n_columns, 0), [1500])
    y, truth = ((each[:, 0] * each[:, 1] + each[:, 0] > 0) for each in (X, Q))
    X[0, 0] = 1e7
    model = lm.KNNClassifier().fit(X, y)
    assert set(np.argsort(model.feature_weights_)[-2:]) == {0, 1}
    assert model.score(Q, truth) > 0.9
    assert model.predict_proba(Q).min() > 0


def test_large_table_finds_structure_too_fine_for_a_sample():
    X, Q = np.split(np.random.default_rng(0).uniform(size=(102_000, 6)), [100_000])
    y, truth = ((each[:, :2] // 0.125).sum(axis=1) % 2 for each in (X, Q))
    assert lm.KNNClassifier().fit(X, y).score(Q, truth) > 0.97


def test_regression_takes_slopes_where_they_help():
    X, Q = np.split(naive.points("normal", 700, 5, 0), [500])
    model = lm.KNNRegressor().fit(X, X.sum(axis=1))
    assert model.best_params_["degree"] == 1
    assert model.score(Q, Q.sum(axis=1)) > 0.999


def test_ranks_are_mixed_into_skewed_columns_only():
    X, _, signal = naive.mixed_table(400, 0)
    assert lm.KNNRegressor().fit(X, signal).best_params_["ranked_columns"] == ["income"]
    x = pd.Series([0.0, 1, 2, 100])
    mixed = (x + x.rank() * x.std() / x.rank().std()) / 2
    model = lm.KNNRegressor(4, scale=None, ranked_columns=[0]).fit(x, x)
    assert_allclose(model.kneighbors([0.0])[0][0], mixed - mixed[0])


def test_auto_radius_leaves_few_queries_alone():
    (X, _, y), (Q, _, truth) = naive.mixed_table(1500, 0), naive.mixed_table(1000, 1)
    with pytest.warns(UserWarning, match="no training row"):
        predictions = (
            lm.RadiusRegressor().fit(X, y).predict(pd.concat([Q, Q[:1].assign(length=1e6)]))
        )
    assert np.isnan(predictions).mean() < 0.02
    assert np.nanstd(predictions[:-1] - truth) < 0.5 * truth.std()


def test_scores_stand_beside_the_baseline():
    X, y, signal = naive.mixed_table(300, 0)
    classifier, regressor = lm.KNNClassifier().fit(X, y), lm.KNNRegressor().fit(X, signal)
    shares = pd.Series(y).value_counts(normalize=True)
    accuracy = {"model": np.mean(classifier.loo_predictions_ == y), "baseline": shares.max()}
    log_loss = {"model": min(classifier.loo_curve_.values()), "baseline": -shares @ np.log(shares)}
    rmse = {
        "model": np.sqrt(np.mean((regressor.loo_predictions_ - signal) ** 2)),
        "baseline": signal.std(),
    }
    assert classifier.loo_scores_["accuracy"] == pytest.approx(accuracy)
    assert classifier.loo_scores_["log_loss"] == pytest.approx(log_loss)
    assert regressor.loo_scores_["rmse"] == pytest.approx(rmse)


@pytest.mark.parametrize(
    "estimator", [lm.KNNClassifier, lm.KNNRegressor, lm.RadiusClassifier, lm.RadiusRegressor]
)
@pytest.mark.parametrize(
    "X", [[[1.0, 2.0]], [[1.0, 2.0]] * 30, [[np.nan, 2.0], [np.nan, 3.0]] * 15]
)
def test_degenerate_tables_still_tune(estimator, X):
    assert estimator().fit(X, [7] * len(X)).predict(X[:1]) == pytest.approx(7)


@pytest.mark.parametrize("copies", [2, 50, "bootstrap"])
def test_copied_rows_fool_neither_tuning_nor_calibration(copies):
    random = np.random.default_rng(0)
    X = random.normal(size=(4600, 4))
    y = X[:, 0] + random.normal(size=4600)
    counts = random.poisson(size=600) if copies == "bootstrap" else np.full(600, copies)
    model = lm.KNNRegressor().fit(X[:600], y[:600], counts=counts)
    low, high = model.predict_interval(X[600:]).T
    assert np.std(model.predict(X[600:]) - y[600:]) < 1.08
    assert model.loo_scores_["rmse"]["model"] == pytest.approx(1, abs=0.1)
    assert np.mean((low <= y[600:]) & (y[600:] <= high)) == pytest.approx(0.9, abs=0.03)
    assert model.typicality(X[600:]).mean() == pytest.approx(0.5, abs=0.05)


def test_textbook_leaves_out_one_copy_at_a_time():
    x = np.tile(np.arange(30.0), 2)
    assert_array_equal(lm.KNNRegressor(1).fit(x, x**2).loo_predictions_, x**2)


def test_limit_on_the_slopes_does_not_see_the_row_left_out():
    random = np.random.default_rng(8)
    X, y = random.integers(0, 5, (14, 2)) * 1.0, random.normal(size=14)
    model = lm.KNNRegressor(4, degree=1, ridge=0.02, scale=None)
    assert_allclose(model.fit(X, y).loo_predictions_, refitted(model, X, y, np.ones(14)))


def test_precomputed_tuning_ignores_row_order():
    X = naive.points("normal", 1700, 2, 0)
    distances, y = lm.pairwise_distances(X), X[:, 0] + np.sin(99 * X[:, 1])
    model = lm.KNNRegressor(metric="precomputed")
    assert (
        model.fit(distances, y).loo_curve_ == model.fit(distances[::-1, ::-1], y[::-1]).loo_curve_
    )


def test_relevance_is_the_root_of_the_variance_explained():
    cells = np.argwhere(np.ones((4, 4, 256))) * 1.0
    pool = Pool(cells, 2 * cells[:, :1] + cells[:, 1:2], np.ones(len(cells)))
    logs = log_relevance(pool, np.array([False, True, False]))
    assert_allclose(np.exp(2 * (logs - logs[0])), np.array([0.84, 0.24, 0.04]) / 0.84, atol=1e-3)
