import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import cosine_distances, haversine_distances

import localmethods as lm

X, Y = np.split(naive.points("normal", 90, 4, 0), [60])


@pytest.mark.parametrize(
    ("metric", "in_scipy", "params"),
    [
        ("euclidean", "euclidean", {}),
        ("manhattan", "cityblock", {}),
        ("minkowski", "minkowski", {"p": 3}),
        ("hamming", "hamming", {}),
        ("cosine", "cosine", {}),
    ],
)
def test_feature_weights_mean_what_they_do_in_scipy(metric, in_scipy, params):
    weights, A, B = [1, 0, 2.5, 0.3], X.round() + 0.5, Y.round() + 0.5
    ours = lm.pairwise_distances(A, B, metric, metric_params=params, feature_weights=weights)
    assert_allclose(ours, cdist(A, B, in_scipy, w=weights, **params), atol=1e-14)


def test_cosine_puts_a_zero_row_at_distance_one():
    A = np.vstack([X, np.zeros(4)])
    assert_allclose(lm.pairwise_distances(A, Y, "cosine"), cosine_distances(A, Y), atol=1e-14)


def test_haversine_matches_scikit_learn_in_any_unit():
    A, B = np.clip(X[:, :2], [-1.5, -9], [1.5, 9]), np.clip(Y[:, :2], [-1.5, -9], [1.5, 9])
    truth = haversine_distances(A, B)
    assert_allclose(lm.pairwise_distances(A, B, "haversine"), truth, rtol=1e-10)
    index = lm.NeighborIndex(
        np.degrees(A), "haversine", metric_params={"degrees": True, "radius": 6371}
    )
    _, rows = index.query_radius(np.degrees(B), 5000)
    assert [sorted(each) for each in rows] == [
        np.flatnonzero(d <= 5000 / 6371).tolist() for d in truth.T
    ]


def test_mahalanobis_takes_its_covariance_from_x_alone():
    rows = [[0, 0], [2, 1], [4, 5], [1, 3], [6, 2]]
    distances = lm.pairwise_distances(rows, [[3, 3], [90, -7]], "mahalanobis")[:, 0]
    assert_allclose(distances, [1.67261889, 1.04165445, 1.04165445, 0.93168406, 1.74133801])


@pytest.mark.parametrize("name", ["V", "VI"])
def test_mahalanobis_takes_a_given_matrix(name):
    covariance = np.cov(Y.T) * np.outer([1, 1e4, 1e-3, 1], [1, 1e4, 1e-3, 1])
    precision = np.linalg.inv(covariance)
    params = {name: covariance if name == "V" else precision}
    ours = lm.pairwise_distances(X, Y, "mahalanobis", metric_params=params)
    assert_allclose(ours, cdist(X, Y, "mahalanobis", VI=precision), rtol=1e-9)


def test_redundant_and_constant_columns_leave_mahalanobis_alone():
    wider = np.column_stack([X, X[:, 0] - 2 * X[:, 1], np.full(len(X), 0.1)])
    plain = lm.pairwise_distances(X, metric="mahalanobis")
    assert_allclose(lm.pairwise_distances(wider, metric="mahalanobis"), plain, atol=1e-9)


@pytest.mark.parametrize("column", [1.7e9 + np.array([0, 10, 20]), [-8.0, -4.0, 0.0], [1, 3, 5]])
def test_gower_ignores_offset_sign_and_type(column):
    assert lm.pairwise_distances(column, metric="gower")[0].tolist() == [0, 0.5, 1]


@pytest.mark.parametrize("queries", [[2], [2, 101]])
def test_gower_ranges_ignore_the_batch(queries):
    assert lm.pairwise_distances([1, 3], queries, "gower")[:, 0].tolist() == [0.5, 0.5]


def test_gower_skips_missing_values():
    distances = lm.pairwise_distances([[1, 1], [np.nan, 2], [5, 3]], metric="gower")
    assert distances[0].tolist() == [0, 0.5, 1]


def test_gower_puts_rows_with_nothing_in_common_at_one():
    rows = [[1, None], [None, 2], [5, 3]]
    assert lm.pairwise_distances(rows, metric="gower")[0, 1] == 1


def test_function_and_matrix_serve_as_metrics():
    truth = cdist(Y, X, "canberra")
    by_function = lm.NeighborIndex(
        X, lambda a, b, by: by * np.sum(abs(a - b) / (abs(a) + abs(b))), metric_params={"by": 1}
    )
    by_matrix = lm.NeighborIndex(cdist(X, X, "canberra"), "precomputed")
    for distances, rows in by_function.query(Y, 3), by_matrix.query(truth, 3):
        assert_allclose(distances, np.sort(truth)[:, :3])
        np.testing.assert_array_equal(rows, np.argsort(truth)[:, :3])


@pytest.mark.parametrize(
    ("data", "metric", "settings", "message"),
    [
        ([[1, "a"], [2, "b"]], "cosine", {}, "column 1 holds categories"),
        ([[51.5, 0.1], [48.9, 2.4]], "haversine", {}, "beyond the poles"),
        (X, "haversine", {}, "needs two columns"),
        (X, "precomputed", {}, "square matrix"),
        (-np.ones((2, 2)), "precomputed", {}, "Negative values"),
        (X, lambda a, b: np.nan, {}, "not distances"),
        (X, "minkowski", {"metric_params": {"p": 0}}, "p must be from"),
        (X, "mahalanobis", {"metric_params": {"V": np.eye(3)}}, "4 × 4 matrix"),
        (X, "mahalanobis", {"metric_params": {"V": 2 - np.eye(4)}}, "not positive semi-definite"),
        (X, "euclidean", {"feature_weights": [1, 2]}, "each of the 4 columns"),
        (X, "euclidean", {"feature_weights": [1, 1, 1, -1]}, "not negative"),
    ],
)
def test_unusable_metric_names_the_cause(data, metric, settings, message):
    with pytest.raises(ValueError, match=message):
        lm.pairwise_distances(data, metric=metric, **settings)
