"""Counting finds the distance that sorting does."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import localmethods as lm
from localmethods.density import balls
from localmethods.engine.metrics import Metric, Numbers, Squares
from localmethods.search.kd_tree import KDTree
from localmethods.search.kth import KthDistance


@given(
    seed=st.integers(0, 999),
    n_rows=st.sampled_from([1, 2, 40, 1500]),
    n_columns=st.integers(1, 4),
    digits=st.sampled_from([-3, 0, 1, 9]),
    share=st.floats(0, 1),
)
def test_the_kth_distance_is_that_of_a_sorted_list(seed, n_rows, n_columns, digits, share):
    random, metric = np.random.default_rng(seed), Metric(Numbers(np.ones(n_columns)), Squares())
    points = random.standard_t(1.5, (n_rows, n_columns)).round(digits)
    counts = random.integers(1, 4, n_rows) + 500 * (random.random(n_rows) < 0.002)
    queries = np.vstack([points[:40], random.normal(size=(40, n_columns)), points[:2] + 1e12])
    k = max(1, round(share * counts.sum()))
    found = KthDistance(KDTree(points, metric, 1), metric, counts * 1.0, 1).surrogates(queries, k)
    listed = np.sort(cdist(queries, np.repeat(points, counts, axis=0), "sqeuclidean"))
    np.testing.assert_allclose(found, listed[:, k - 1], 1e-12)


def test_a_density_is_the_same_counted_as_listed(monkeypatch):
    x = np.random.default_rng(0).normal(size=(3000, 2)).round(1)
    model = lm.KNNDensity(40).fit(x)
    counted = model.pdf(x[:300] + 0.03)
    monkeypatch.setattr(balls, "_LISTED", 99)
    np.testing.assert_allclose(counted, model.pdf(x[:300] + 0.03), 1e-12)
