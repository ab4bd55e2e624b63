import pickle

import naive
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import localmethods as lm

METHODS = ["kd_tree", "scan"]
WITH_COVER_TREE = [*METHODS, "cover_tree"]
SEEDS = st.integers(0, 10**6)
NORMS = [
    ("euclidean", "euclidean", {}),
    ("manhattan", "cityblock", {}),
    ("chebyshev", "chebyshev", {}),
    ("minkowski", "minkowski", {"p": 3}),
    ("minkowski", "minkowski", {"p": 1.5}),
    ("minkowski", "minkowski", {"p": 0.7}),
    ("hamming", "hamming", {}),
]


def check_nearest(index, Q, k, truth):
    distances, rows = index.query(Q, k)
    np.testing.assert_allclose(distances, np.sort(truth)[:, :k], rtol=1e-12)
    np.testing.assert_allclose(np.take_along_axis(truth, rows, axis=1), distances, rtol=1e-12)
    assert all(len(set(each)) == k for each in rows.tolist())


@pytest.mark.parametrize(("metric", "in_scipy", "params"), NORMS)
@given(
    st.sampled_from(naive.SHAPES),
    st.integers(1, 900),
    st.sampled_from([1, 2, 7, 40]),
    st.sampled_from(WITH_COVER_TREE),
    st.integers(1, 70),
    SEEDS,
)
def test_nearest_rows_match_brute_force(
    metric, in_scipy, params, shape, n_rows, n_columns, method, k, seed
):
    X, Q = np.split(naive.points(shape, n_rows + 20, n_columns, seed), [n_rows])
    assume(method != "cover_tree" or params.get("p", 1) >= 1)
    index = lm.NeighborIndex(X, metric, method, metric_params=params)
    check_nearest(index, Q, min(k, n_rows), cdist(Q, X, in_scipy, **params))


@given(
    st.sampled_from(naive.SHAPES),
    st.sampled_from([1, 3, 30]),
    st.sampled_from(WITH_COVER_TREE),
    st.floats(0, 1),
    SEEDS,
)
def test_radius_queries_match_brute_force(shape, n_columns, method, level, seed):
    X, Q = np.split(naive.points(shape, 420, n_columns, seed), [400])
    truth = cdist(Q, X)
    radii = np.quantile(truth, level, axis=1) * (1 + 1e-12)
    found = lm.NeighborIndex(X, method=method).query_radius(Q, radii)
    for distances, rows, everything, radius in zip(*found, truth, radii, strict=True):
        assert sorted(rows) == np.flatnonzero(everything <= radius).tolist()
        np.testing.assert_allclose(distances, np.sort(everything[rows]), rtol=1e-12)


@pytest.mark.parametrize("method", WITH_COVER_TREE)
@pytest.mark.parametrize("k", [1, 10, 40, 1500])
def test_ties_go_to_the_lower_row(method, k):
    X, Q = np.split(naive.points("grid", 3050, 3, 0), [3000])
    _, rows = lm.NeighborIndex(X, method=method).query(Q, k)
    np.testing.assert_array_equal(rows, np.argsort(cdist(Q, X), kind="stable")[:, :k])


@pytest.mark.parametrize("shape", naive.SHAPES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_filter_loses_no_neighbor_in_wide_data(shape, dtype):
    mixing = np.random.default_rng(0).normal(size=(12, 300))
    data = naive.points(shape, 3300, 12, 1) @ mixing + naive.points("normal", 3300, 300, 2) / 1000
    X, Q = np.split(data.astype(dtype), [3000])
    check_nearest(lm.NeighborIndex(X, method="scan"), Q, 10, cdist(Q, X))


@pytest.mark.parametrize(
    ("metric", "method"), [("euclidean", "kd_tree"), ("euclidean", "scan"), ("manhattan", "scan")]
)
@pytest.mark.parametrize("shape", ["clustered", "skewed", "grid"])
def test_tree_of_many_parts_matches_brute_force(metric, method, shape):
    X, Q = np.split(naive.points(shape, 400_300, 4, 0), [400_000])
    index = lm.NeighborIndex(X, metric, method)
    distances, _ = index.query(Q, 5)
    truth = cdist(Q[:20], X, "cityblock" if metric == "manhattan" else metric)
    np.testing.assert_allclose(distances[:20], np.sort(truth)[:, :5], rtol=1e-12)


@given(st.sampled_from(METHODS), st.sampled_from([0, 0.02, 0.5]), st.sampled_from([1, 2]), SEEDS)
def test_mixed_tables_with_gaps_match_the_documented_distance(method, gaps, power, seed):
    X, Q = naive.mixed_table(500, seed, gaps)[0], naive.mixed_table(30, seed + 1, 0.3)[0]
    truth = (naive.mixed_gaps(X, Q) ** power).sum(axis=2) ** (1 / power)
    index = lm.NeighborIndex(X, "manhattan" if power == 1 else "euclidean", method)
    check_nearest(index, Q, 12, truth)


@given(st.sampled_from(METHODS), st.sampled_from([0, 0.02, 0.5]), SEEDS)
def test_gower_with_gaps_matches_brute_force(method, gaps, seed):
    X, Q = naive.mixed_table(500, seed, gaps)[0], naive.mixed_table(30, seed + 1, 0.3)[0]
    weights = np.random.default_rng(seed).integers(3, size=5) + np.array([1, 0, 0, 0, 0])
    index = lm.NeighborIndex(X, "gower", method, feature_weights=weights)
    check_nearest(index, Q, 12, naive.gower(X, Q, weights))


def test_wide_scan_serves_gaps_in_rows_and_queries():
    import pandas as pd

    X, Q = (pd.DataFrame(each) for each in np.split(naive.points("normal", 1400, 40, 0), [1000]))
    X.iloc[::7, 3] = Q.iloc[::5, 3] = Q.iloc[::9, 8] = np.nan
    truth = np.sqrt((naive.mixed_gaps(X, Q) ** 2).sum(axis=2))
    check_nearest(lm.NeighborIndex(X, method="scan"), Q, 5, truth)


@pytest.mark.parametrize("method", WITH_COVER_TREE)
def test_timestamps_keep_their_gaps(method):
    index = lm.NeighborIndex(1.7e9 + np.array([0, 3, 7, 20]), method=method)
    distances, rows = index.query([1.7e9 + 6], 2)
    assert (distances.tolist(), rows.tolist()) == ([[1, 3]], [[2, 1]])


def test_integers_beyond_floats_keep_their_gaps():
    start = 1_700_000_000_000_000_000
    distances, rows = lm.NeighborIndex(start + np.array([0, 3, 7, 20])).query([start + 6], 2)
    assert (distances.tolist(), rows.tolist()) == ([[1, 3]], [[2, 1]])


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("method", WITH_COVER_TREE)
def test_extreme_units_neither_overflow_nor_vanish(unit, method):
    X, Q = np.split(naive.points("normal", 220, 3, 0), [200])
    check_nearest(lm.NeighborIndex(X * unit, method=method), Q * unit, 4, cdist(Q, X) * unit)


def test_a_million_copies_cost_no_more_than_distinct_rows():
    from localmethods.engine import rules

    values = naive.points("normal", 200, 3, 0)
    X = values[np.random.default_rng(1).integers(200, size=1_000_000)]
    searcher = lm.NeighborIndex(X)._searcher
    rule = rules.nearest(200, 10)
    values.flags.writeable = False
    assert searcher._index.search(searcher.distance.metric, rule, values) == 200 * 10
    np.testing.assert_array_equal(rule.rows[0, :10], np.flatnonzero(X[:, 0] == values[0, 0])[:10])


def test_repeated_queries_each_get_their_answer():
    X, distinct = np.split(naive.points("normal", 500, 3, 0), [200])
    Q = distinct[np.random.default_rng(0).integers(300, size=5000)]
    check_nearest(lm.NeighborIndex(X), Q, 4, cdist(Q, X))


def test_method_follows_the_data_not_its_width():
    noise = naive.points("normal", 30_000, 32, 0)
    plane = noise[:, :2] @ naive.points("normal", 2, 32, 1)
    assert lm.NeighborIndex(noise).method_ == "scan"
    assert lm.NeighborIndex(plane).method_ == "kd_tree"


def test_radius_results_larger_than_a_batch_are_whole():
    X = np.arange(600_000.0)
    distances, rows = lm.NeighborIndex(X).query_radius([0.0, 10.0, 300_000.0], [np.inf, 1, 5])
    np.testing.assert_array_equal(rows[0], X)
    assert (rows[1].tolist(), distances[1].tolist(), len(rows[2])) == ([10, 9, 11], [0, 1, 1], 11)


@pytest.mark.parametrize("method", WITH_COVER_TREE)
def test_index_keeps_its_own_copy_and_pickles(method):
    X, Q = np.split(naive.points("normal", 520, 20, 0), [500])
    truth, index = cdist(Q, X), lm.NeighborIndex(X, method=method)
    X[:] = 0
    check_nearest(index, Q, 3, truth)
    check_nearest(pickle.loads(pickle.dumps(index)), Q, 3, truth)


def test_no_queries_give_empty_results():
    distances, rows = lm.NeighborIndex([[0, 1], [2, 3]]).query(np.empty((0, 2)), 2)
    assert distances.shape == rows.shape == (0, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lm.NeighborIndex(np.empty((0, 2))), "no rows"),
        (lambda: lm.NeighborIndex([1, 2]).query([1], 3), "k=3 is more than the number of training"),
        (lambda: lm.NeighborIndex([1, 2]).query([1], 0), "k must be a whole number"),
        (lambda: lm.NeighborIndex([1, 2]).query([np.inf]), "Column 0 contains infinity"),
        (lambda: lm.NeighborIndex([1, 2]).query([1e300]), "too large for a float"),
        (lambda: lm.NeighborIndex([1, 2]).query_radius([1], -1), "radius of 0 or more"),
        (lambda: lm.NeighborIndex([1, 2], "cityblock"), "Unknown metric 'cityblock'"),
        (lambda: lm.NeighborIndex([1, 2], method="ball"), "Unknown index method 'ball'"),
        (lambda: lm.NeighborIndex([1, 2], metric_params={"p": 3}), "no setting 'p'"),
        (lambda: lm.NeighborIndex([1, 2], n_jobs=0), "n_jobs"),
        (lambda: lm.NeighborIndex([1, 2], max, "kd_tree"), "cannot serve a function"),
        (lambda: lm.pairwise_distances(np.zeros(70_000)), "70,000 × 70,000 values; the limit"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_scan_and_tree_agree_where_only_rounding_separates_rows():
    X, Q = np.split(naive.points("grid", 2200, 24, 0) * 0.1, [2000])
    tree, scan = (lm.NeighborIndex(X, method=method) for method in METHODS)
    np.testing.assert_array_equal(scan.query(Q, 5)[1], tree.query(Q, 5)[1])
    for ours, theirs in zip(
        scan.query_radius(Q, 0.4)[1], tree.query_radius(Q, 0.4)[1], strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_rows_that_differ_only_in_their_gaps_make_a_shallow_tree():
    X = np.where(np.random.default_rng(0).random((20_000, 30)) < 0.5, 1.0, np.nan)
    assert lm.NeighborIndex(X, method="kd_tree")._searcher._index.depth < 10


def test_tiny_gaps_in_a_mostly_constant_column_survive_a_high_power():
    X = np.r_[0, 3e-18, 2e-18, 1e-18, np.zeros(96)]
    assert lm.NeighborIndex(X, "minkowski", metric_params={"p": 20}).query([1e-18])[1] == 3
