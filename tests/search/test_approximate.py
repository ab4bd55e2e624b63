import multiprocessing
import pickle
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import localmethods as lm

METHODS = ["scan", "lsh", "graph"]


def embeddings(n_rows, seed, shape="plain"):
    """Return rows and 3,000 new queries that lie near a curved surface in 40 columns."""
    random = np.random.default_rng(seed)
    hidden = random.normal(size=(n_rows + 3000, 12))
    values = np.tanh(hidden @ random.normal(size=(12, 40)) / 4) + 1.7e9 * (shape == "offset")
    X, Q = np.split(values, [n_rows])
    return X[random.integers(n_rows // 12, size=n_rows)] if shape == "duplicated" else X, Q


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=12)
@given(
    st.sampled_from([0.6, 0.9, 0.98]),
    st.sampled_from([1, 10, 30]),
    st.sampled_from(["plain", "duplicated", "offset"]),
    st.integers(0, 999),
)
def test_new_queries_get_the_recall_that_was_asked_and_true_distances(
    method, recall, k, shape, seed
):
    X, Q = embeddings(6000, seed, shape)
    index = lm.NeighborIndex(X, method=method, recall=recall)
    distances, rows = index.query(Q, k)
    found = np.mean(distances <= lm.NeighborIndex(X).query(Q, k)[0][:, -1:] * (1 + 1e-9))
    assert found > recall - 0.01
    assert index.measured_recall(k) >= recall
    assert abs(index.measured_recall(k) - found) < 0.06
    assert_allclose(distances[:99], np.linalg.norm(X[rows[:99]] - Q[:99, None], axis=2), rtol=1e-12)
    assert (np.diff(np.sort(rows)) > 0).all()


@pytest.mark.parametrize("method", METHODS)
def test_it_does_cut_the_search_short_and_no_batch_changes_that(method):
    X, Q = embeddings(6000, 0)
    index = lm.NeighborIndex(X, "cosine", method, 0.7)
    Q[0, 0], X[:] = np.nan, 0
    rows = index.query(Q, 10)[1]
    assert 0.7 <= index.recall_ < 0.97
    assert_array_equal(np.vstack([index.query(each, 10)[1] for each in Q[:20]]), rows[:20])
    assert_array_equal(pickle.loads(pickle.dumps(index)).query(Q, 10)[1], rows)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_rows", [1, 2, 5, 40])
def test_a_tiny_table_and_a_query_with_a_gap_get_whole_answers(method, n_rows):
    X, Q = embeddings(n_rows, 0)
    Q[0, 3] = np.nan
    found = lm.NeighborIndex(X, method=method, recall=0.9).query(Q[:5], n_rows)
    assert_allclose(found[0], lm.NeighborIndex(X).query(Q[:5], n_rows)[0])


def test_auto_approximates_only_where_that_is_quicker():
    X = embeddings(25_000, 0)[0]
    assert 0.9 <= lm.NeighborIndex(X, recall=0.9).recall_ < 1
    assert lm.NeighborIndex(X[:, :3], recall=0.9).recall_ == 1
    assert lm.NeighborIndex(X, "manhattan", recall=0.9).recall_ == 1


@pytest.mark.parametrize("index", ["lsh", "graph", {"method": "scan", "recall": 0.95}], ids=str)
def test_estimators_take_an_approximate_index(index):
    X, Q = embeddings(3000, 0)
    y = X[:, 0] + X[:, 1]
    for model, target in [
        (lm.KNNClassifier(index=index), y > 0),
        (lm.KNNRegressor(9, index=index), y),
    ]:
        assert model.fit(X, target).recall_ >= 0.95
        assert np.mean((model.predict(Q) > 0) == (Q[:, 0] + Q[:, 1] > 0)) > 0.85


def _search_anew(index, X, Q, sender):
    fresh = lm.NeighborIndex(X, method="graph", recall=0.9)
    sender.send((index.query(Q, 5)[1], fresh.recall_))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_the_graph_is_searched_and_built_after_a_fork():
    X, Q = embeddings(5000, 0)
    index = lm.NeighborIndex(X, method="graph", recall=0.9)
    expected, (receiver, sender) = index.query(Q, 5)[1], multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=_search_anew, args=(index, X, Q, sender), daemon=True
    )
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child.start()
    assert receiver.poll(60)
    rows, recall = receiver.recv()
    assert_array_equal(rows, expected)
    assert recall >= 0.9


def test_an_approximate_method_with_no_recall_stays_exact():
    X, Q = embeddings(500, 0)
    with pytest.warns(UserWarning, match="Ask for a recall below 1"):
        index = lm.NeighborIndex(X, method="lsh")
    assert_array_equal(index.query(Q, 3)[1], lm.NeighborIndex(X).query(Q, 3)[1])


@pytest.mark.parametrize("recall", [0, -0.5, 1.01, 95, np.nan, "high", None])
def test_a_recall_out_of_range_is_refused(recall):
    with pytest.raises(ValueError, match=r"above 0 and at most 1, such as 0\.95"):
        lm.NeighborIndex([[0.0]], recall=recall)


def test_other_mistakes_say_what_to_do(monkeypatch):
    X = embeddings(50, 0)[0]
    with pytest.raises(ValueError, match=r"needs the Euclidean.*Use 'auto'"):
        lm.NeighborIndex(X, "manhattan", "lsh", 0.9)
    with pytest.raises(ValueError, match="index has no setting 'probes'"):
        lm.KNNRegressor(index={"probes": 3}).fit(X, X[:, 0])
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(ImportError, match=r"pip install 'localmethods\[approx\]'"):
        lm.NeighborIndex(X, method="graph", recall=0.9)


@pytest.mark.parametrize("method", ["auto", "lsh", "graph"])
@pytest.mark.parametrize(("repeats", "k"), [(2, 1), (12, 10)])
def test_repeated_measures_do_not_flatter_the_recall_for_new_subjects(method, repeats, k):
    random = np.random.default_rng(0)
    subjects, new = random.normal(size=(24_000 // repeats, 24)), random.normal(size=(1500, 24))
    rows = np.repeat(subjects, repeats, axis=0) + random.normal(size=(24_000, 24)) / 100
    found = lm.NeighborIndex(rows, method=method, recall=0.95).query(new, k)[0]
    assert np.mean(found <= lm.NeighborIndex(rows).query(new, k)[0][:, -1:] + 1e-9) > 0.935
