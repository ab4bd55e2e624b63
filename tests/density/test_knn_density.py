import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from localmethods import KNNDensity

X, Q = np.split(np.random.default_rng(0).normal(size=(230, 3)) @ np.tri(3), [200])


@pytest.mark.parametrize(
    ("metric", "params", "scipy", "unit_ball"),
    [
        ("euclidean", None, {}, 4 * np.pi / 3),
        ("manhattan", None, {"metric": "cityblock"}, 4 / 3),
        ("chebyshev", None, {}, 8),
        ("minkowski", {"p": 0.5}, {"p": 0.5}, 4 / 45),
        (
            "mahalanobis",
            None,
            {"VI": np.linalg.inv(np.cov(X.T))},
            4 * np.pi / 3 * np.linalg.det(np.cov(X.T)) ** 0.5,
        ),
    ],
)
def test_density_is_the_neighbors_weight_over_the_balls_volume(metric, params, scipy, unit_ball):
    distances, weights = cdist(Q, X, **{"metric": metric} | scipy), np.arange(1.0, 201)
    volumes = unit_ball * np.sort(distances)[:, 6] ** 3
    model = KNNDensity(7, metric, metric_params=params)
    assert_allclose(model.fit(X).pdf(Q), 7 / 200 / volumes)
    shares = weights[np.argsort(distances)[:, :7]].sum(axis=1) / weights.sum()
    assert_allclose(model.fit(X, sample_weight=weights).pdf(Q), shares / volumes)


def test_haversine_is_per_unit_of_the_spheres_area():
    model = KNNDensity(2, "haversine", metric_params={"degrees": True, "radius": 2.0})
    assert_allclose(model.fit([[80, 0], [0, 10], [-50, 0]]).pdf([[90, 0]]), 2 / 3 / (8 * np.pi))


def test_auto_scales_the_ball_and_keeps_the_units():
    units = np.array([1e-30, 1, 1e40])
    assert_allclose(KNNDensity().fit(X * units).pdf(Q * units) * 1e10, KNNDensity().fit(X).pdf(Q))


def test_copies_make_only_a_named_k_infinite():
    x = np.repeat([0.0, 1, 2], [50, 100, 50])
    assert_allclose(KNNDensity().fit(x).pdf([0, 0.5, 1, 1.2]), [0.25, 0.375, 0.5, 0.5])
    with pytest.warns(UserWarning, match="infinite at 1 "):
        assert_allclose(KNNDensity(5).fit(x).pdf([1, 1.25]), [np.inf, 0.05])


@pytest.mark.parametrize(
    ("settings", "rows", "cause"),
    [
        ({"metric": "cosine"}, X, "volume"),
        ({"n_neighbors": 201}, X, "more than the 200"),
        ({"n_neighbors": 0}, X, "1 or more"),
        ({}, X * [1, 0, 1], "Column 1 is constant"),
        ({"metric": "mahalanobis"}, X[:, [0, 0]], "singular"),
    ],
)
def test_errors_name_the_cause(settings, rows, cause):
    with pytest.raises(ValueError, match=cause):
        KNNDensity(**settings).fit(rows)
