import pickle
import warnings

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import localmethods as lm

SEEDS = st.integers(0, 10**6)
SHAPES = st.sampled_from(naive.SHAPES)


def labelled(shape, n_rows, n_columns, seed, n_classes=3):
    """Return distinct points in noisy bands of classes."""
    X = np.unique(naive.points(shape, n_rows, n_columns, seed), axis=0)
    places = np.arange(len(X)) / len(X) + 0.1 * np.random.default_rng(seed).normal(size=len(X))
    return X, (places.clip(0, 0.99) * n_classes).astype(int)


@pytest.mark.parametrize("method", ["hart", "fcnn"])
@given(
    SHAPES,
    st.integers(1, 500),
    st.integers(1, 6),
    st.sampled_from(["euclidean", "cityblock"]),
    SEEDS,
)
def test_every_row_is_strictly_nearest_to_a_kept_row_of_its_class(
    method, shape, n_rows, n_columns, metric, seed
):
    X, y = labelled(shape, n_rows, n_columns, seed)
    kept = lm.condense(X, y, method, 1, metric.replace("cityblock", "manhattan"), None)
    distances, is_friend = cdist(X, X[kept], metric), y[:, None] == y[kept]
    friend, enemy = (
        np.where(each, distances, np.inf).min(axis=1) for each in (is_friend, ~is_friend)
    )
    assert (friend < enemy).all()


@pytest.mark.parametrize("method", ["hart", "fcnn"])
@given(SHAPES, st.sampled_from([2, 3, 5]), SEEDS)
def test_with_more_voters_every_dropped_row_is_still_right(method, shape, k, seed):
    X, y = labelled(shape, 300, 2, seed)
    model = lm.KNNClassifier(k, prototypes=method).fit(X, y)
    assert_array_equal(model.prototype_indices_, lm.condense(X, y, method, k))
    assert np.delete(model.predict(X) == y, model.prototype_indices_).all()


@given(SHAPES, st.integers(2, 250), st.integers(1, 4), SEEDS)
def test_voronoi_condensing_changes_no_prediction_anywhere(shape, n_rows, n_columns, seed):
    X, y = labelled(shape, n_rows, n_columns, seed)
    random = np.random.default_rng(seed)
    a, b = X[random.integers(len(X), size=(2, 500))]
    Q = np.vstack([(a + b) / 2, a + (b - a) * random.normal(size=a.shape) * 3])
    whole, few = (lm.KNNClassifier(1, prototypes=each).fit(X, y) for each in (None, "voronoi"))
    assert_allclose(few.predict_proba(Q), whole.predict_proba(Q))


@pytest.mark.parametrize("method", ["hart", "fcnn", "voronoi"])
def test_separate_classes_keep_few_rows_whatever_their_order(method):
    X = np.random.default_rng(0).random((3000, 2))
    y = np.where(X[:, 0] > 0.5, "a", "b")
    kept = lm.condense(X, y, method)
    assert len(kept) < 150
    assert_array_equal(np.sort(2999 - lm.condense(X[::-1] * [1e3, 1], y[::-1], method)), kept)


def test_the_cases_that_other_libraries_get_wrong():
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 2))
    y = X[:, 0] + random.normal(size=60) > 0.5
    kept = lm.condense(X, y, "hart", scale=None)
    assert (y[kept][cdist(X, X[kept]).argmin(axis=1)] == y).all()
    x = [0, 1, 2.1, 3.3, 4.6, 2.5, 20, 21, 22.1, 23.3]
    assert lm.edit(x, [0] * 5 + [1] * 5, "wilson", 3, scale=None).tolist() == [
        0,
        1,
        2,
        3,
        4,
        6,
        7,
        8,
        9,
    ]


def test_equal_rows_keep_one_of_their_commonest_class():
    x, y = [0, 0, 0, 5, 5, 9], list("baabba")
    assert np.array(y)[lm.condense(x, y)].tolist() == ["a", "b", "a"]
    assert lm.condense(x, y, "voronoi").tolist() == [0, 1, 2, 3, 4, 5]


def outvoted(X, y, k):
    distances = cdist(X, X) + np.diag(np.full(len(X), np.inf))
    totals = np.array([naive.knn_votes(each, k) for each in distances]) @ np.eye(3)[y]
    return totals[np.arange(len(y)), y] < totals.max(axis=1) - 1e-9


@given(st.sampled_from(["normal", "grid"]), st.integers(1, 6), SEEDS)
def test_editing_matches_its_definition(shape, k, seed):
    X, y = labelled(shape, 200, 4, seed)
    kept = np.flatnonzero(~outvoted(X, y, k))
    assert_array_equal(lm.edit(X, y, "wilson", k, scale=None), kept)
    while (noisy := outvoted(X[kept], y[kept], k)).any():
        kept = kept[~noisy]
    assert_array_equal(lm.edit(X, y, "repeated", k, scale=None), kept)
    distances = cdist(X, X) + np.diag(np.full(len(X), np.inf))
    is_nearest = distances == distances.min(axis=1, keepdims=True)
    is_linked = (is_nearest & is_nearest.T & (y != y[:, None])).any(axis=1)
    is_spared = ~np.isin(y, y[~is_linked])
    with warnings.catch_warnings(action="ignore" if is_spared.any() else "error"):
        assert_array_equal(
            lm.edit(X, y, "tomek", scale=None), np.flatnonzero(~is_linked | is_spared)
        )


@pytest.mark.parametrize("method", ["wilson", "repeated", "tomek"])
def test_editing_spares_a_class_that_it_would_remove(method):
    with pytest.warns(UserWarning, match="whole of class 'rare'"):
        assert 3 in lm.edit([0, 1, 2, 2.1, 4, 5], ["a", "a", "a", "rare", "a", "a"], method)


@pytest.mark.parametrize("k", [1, "auto"])
def test_a_model_stores_only_its_prototypes_under_the_whole_tables_scaling(k):
    X, y, _ = naive.mixed_table(3000, 0)
    model = lm.KNNClassifier(k, prototypes=["repeated", "hart"]).fit(X, y)
    whole = lm.KNNClassifier(**model.best_params_ | {"prototypes": None}).fit(X, y)
    distances, rows = whole.kneighbors(X[:50], len(X))
    is_kept = np.isin(rows, model.prototype_indices_)
    assert_allclose(
        model.kneighbors(X[:50], 1)[0][:, 0], distances[np.arange(50), is_kept.argmax(axis=1)]
    )
    assert len(pickle.dumps(model)) < len(pickle.dumps(whole)) / 3
    lines = model.explain(X[:5])
    assert_allclose(lines["income"], X.income[lines["row"]])
    assert not hasattr(model, "loo_scores_")
    with pytest.raises(ValueError, match="need the rows that prototypes drop"):
        model.predict_set(X[:5])


def test_counts_are_repeats():
    X, y = labelled("normal", 200, 2, 0)
    counts = np.arange(200) % 3
    model = lm.KNNClassifier(1, prototypes=[("wilson", 5), "fcnn"])
    expected = model.fit(np.repeat(X, counts, axis=0), np.repeat(y, counts)).predict(X)
    assert_array_equal(model.fit(X, y, counts=counts).predict(X), expected)


def test_precomputed_and_sparse_rows_are_condensed_too():
    X, y = labelled("normal", 150, 3, 0)
    for table, metric in [(cdist(X, X), "precomputed"), (sparse.csr_array(X), "cosine")]:
        model = lm.KNNClassifier(1, metric, prototypes="hart").fit(table, y)
        assert len(model.prototype_indices_) < 130
        assert model.score(table, y) == 1


def test_mistakes_are_named():
    X, y = labelled("normal", 400, 12, 0)
    with pytest.raises(ValueError, match=r"12 columns are too many.*Use 'fcnn' or 'hart'"):
        lm.condense(X, y, "voronoi")
    with pytest.raises(ValueError, match="needs the Euclidean"):
        lm.condense(X[:, :2], y, "voronoi", metric="manhattan")
    with pytest.raises(ValueError, match="'hart', 'fcnn', 'voronoi'; got 'wilson'"):
        lm.condense(X, y, "wilson")
    with pytest.raises(ValueError, match="Unknown prototype method 'enn'"):
        lm.KNNClassifier(prototypes=["enn"]).fit(X, y)


def test_voronoi_refuses_cells_too_fine_to_find():
    points = np.vstack([np.random.default_rng(0).normal(size=(500, 2)), [1e12, 1e12]])
    with pytest.raises(ValueError, match="million times nearer"):
        lm.condense(points, points[:, 0] > 0, "voronoi")


def test_equal_objects_are_one_point_and_are_copied():
    sets = [{1, 2}, {2, 1}, {1, 2}, {5, 6}]
    model = lm.KNNClassifier(1, lambda a, b: 1 - len(a & b) / len(a | b), prototypes="hart")
    model.fit(sets, list("aabc"))
    sets[0].clear()
    assert model.predict_proba([{1, 2}]).tolist() == [[1, 0, 0]]


@pytest.mark.parametrize("method", ["hart", "fcnn"])
@pytest.mark.parametrize(("metric", "k"), [("euclidean", 1), ("cosine", 3)])
def test_skipping_sites_out_of_reach_changes_nothing(method, metric, k, monkeypatch):
    X = np.random.default_rng(0).standard_t(3, (4000, 3))
    y = X[:, 0] + np.random.default_rng(1).normal(size=len(X)) / 4 > 0
    plain = lm.condense(X, y, method, k, metric)
    monkeypatch.setattr("localmethods.neighbors.condensing._MANY_SITES", 0)
    monkeypatch.setattr("localmethods.neighbors.condensing._RUN", 24)
    np.testing.assert_array_equal(lm.condense(X, y, method, k, metric), plain)
