import itertools
import pickle

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import localmethods as lm

METRICS = ["euclidean", "manhattan", "chebyshev", "hamming", "gower", "cosine", "mahalanobis"]


def edit_distance(one, other):
    line = list(range(len(other) + 1))
    for at, letter in enumerate(one, 1):
        before, line = line, [at]
        for place, each in enumerate(other):
            line.append(min(before[place] + (letter != each), before[place + 1] + 1, line[-1] + 1))
    return line[-1]


def words(count, seed):
    random = np.random.default_rng(seed)
    return ["".join(random.choice(list("abcd"), random.integers(1, 9))) for _ in range(count)]


@pytest.mark.parametrize("metric", METRICS)
@given(st.sampled_from(naive.SHAPES), st.integers(2, 9), st.integers(1, 25), st.integers(0, 999))
def test_it_agrees_with_the_scan(metric, shape, n_columns, k, seed):
    X, Q = np.split(naive.points(shape, 730, n_columns, seed), [700])
    Q[0, 0] = np.nan
    tree, scan = (lm.NeighborIndex(X, metric, method) for method in ("cover_tree", "scan"))
    found, expected = tree.query(Q, k), scan.query(Q, k)
    assert_allclose(found[0], expected[0], rtol=1e-14)
    assert_array_equal(found[1], expected[1])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine"])
@given(st.sampled_from([0.05, 0.5, 3.0]), st.integers(0, 999))
def test_each_distance_is_within_epsilon(metric, epsilon, seed):
    size = 1030, 2 if metric == "haversine" else 6
    X, Q = np.split(np.random.default_rng(seed).uniform(-1.5, 1.5, size), [1000])
    distances, rows = lm.NeighborIndex(X, metric, epsilon=epsilon).query(Q, 5)
    truth = lm.pairwise_distances(X, Q, metric).T
    assert_allclose(distances, np.take_along_axis(truth, rows, axis=1))
    assert (distances <= (1 + epsilon) * np.sort(truth)[:, :5] + 1e-12).all()


def test_strings_are_searched_with_few_calls_of_the_users_function():
    calls, known, asked = itertools.count(), words(800, 0), words(30, 1)

    def counted(one, other):
        next(calls)
        return edit_distance(one, other)

    index = lm.NeighborIndex(known, counted, "cover_tree")
    truth = np.array([[edit_distance(query, word) for word in known] for query in asked])
    before, (distances, rows) = next(calls), index.query(asked, 3)
    assert next(calls) - before < truth.size / 2
    assert_array_equal(rows, np.argsort(truth, kind="stable")[:, :3])
    assert_array_equal(distances, np.sort(truth)[:, :3])
    assert_array_equal(
        np.sort(index.query_radius(asked[0], 2)[1][0]), np.flatnonzero(truth[0] <= 2)
    )


@pytest.mark.parametrize("index", ["auto", "cover_tree"])
def test_an_estimator_takes_objects_in_any_order_and_keeps_no_query(index):
    known, asked = pd.Series(words(150, 0)), words(20, 1)
    labels = known.str.count("a") > 1
    model = lm.KNNClassifier(3, edit_distance, index=index).fit(known, labels)
    size = len(pickle.dumps(model))
    table = [[edit_distance(one, other) for other in known] for one in [*known, *asked]]
    twin = lm.KNNClassifier(3, "precomputed").fit(table[:150], labels)
    assert_allclose(model.predict_proba(asked), twin.predict_proba(table[150:]))
    assert len(pickle.dumps(model)) < size + 1000
    assert_allclose(
        model.fit(known[::-1], labels[::-1]).predict_proba(asked), twin.predict_proba(table[150:])
    )


def test_sets_and_ragged_lists_reach_the_function_as_they_are():
    def jaccard(one, other):
        return 1 - len(set(one) & set(other)) / len(set(one) | set(other))

    for kind in set, list:
        index = lm.NeighborIndex([kind("ab"), kind("bcd"), kind("e")], jaccard, "cover_tree")
        assert_allclose(index.query([kind("bc")], 3)[0], [[1 / 3, 2 / 3, 1]])


def test_a_metric_of_one_value_builds_in_near_linear_time():
    calls = itertools.count()
    lm.NeighborIndex(
        [f"w{i}" for i in range(2000)], lambda a, b: (next(calls), a != b)[1], "cover_tree"
    )
    assert next(calls) < 60 * 2000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": lambda a, b: ((a - b) ** 2).sum()}, "triangle inequality.*'scan'"),
        ({"metric": "minkowski", "metric_params": {"p": 0.5}}, "triangle inequality.*'auto'"),
        ({"metric": "tangent"}, "cannot serve the tangent distance. Use 'auto'"),
        ({"epsilon": -1}, "epsilon must be 0 or more"),
    ],
)
def test_what_is_no_metric_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        lm.NeighborIndex(naive.points("normal", 50, 4, 0), method="cover_tree", **settings)
