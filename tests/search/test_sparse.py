import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import localmethods as lm


def documents(n_rows, seed, n_words=60):
    random = np.random.default_rng(seed)
    counts = random.poisson(3 / np.arange(1, n_words + 1), (n_rows, n_words)) * random.random(
        n_words
    )
    counts[0], counts[1] = 0, counts[2]
    return counts


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
@given(
    st.sampled_from([sparse.csr_array, sparse.csc_matrix, sparse.coo_array]),
    st.integers(1, 30),
    st.sampled_from([0.0, 1.7e9]),
    st.integers(0, 999),
)
def test_sparse_rows_are_as_far_apart_as_dense_ones(metric, kind, k, offset, seed):
    X = documents(90, seed)
    X[3:, 0] += offset * (metric != "cosine")
    Q, truth = X[::4], lm.pairwise_distances(X, X[::4], metric).T
    index = lm.NeighborIndex(kind(X), metric)
    distances, rows = index.query(kind(Q), k)
    assert_allclose(distances, np.sort(truth)[:, :k], rtol=1e-11, atol=1e-15)
    assert_allclose(distances, np.take_along_axis(truth, rows, axis=1), rtol=1e-11, atol=1e-15)
    assert_array_equal(index.query(Q, k)[1], rows)
    assert_allclose(
        lm.pairwise_distances(kind(X), kind(Q), metric).T, truth, rtol=1e-11, atol=1e-15
    )


def test_estimators_answer_as_on_the_unscaled_dense_table():
    X, Q = np.split(documents(330, 0), [300])
    y, weights = X[:, 1] - X[:, 2], np.arange(300) % 3
    for kind, target, method in [
        (lm.KNNClassifier, y > 0, "predict_proba"),
        (lm.KNNRegressor, y, "predict"),
        (lm.BayesianKNNClassifier, y > 0, "predict_proba"),
    ]:
        model = pickle.loads(
            pickle.dumps(kind(7, "cosine").fit(sparse.csr_array(X), target, weights))
        )
        expected = getattr(kind(7, "cosine", None).fit(X, target, weights), method)(Q)
        assert_allclose(getattr(model, method)(sparse.csr_array(Q)), expected, atol=1e-9)


def test_a_tuned_model_takes_the_cosine_and_ignores_row_order():
    X = sparse.csr_array(documents(400, 0))
    y = X[:, [1]].toarray().ravel() > 0
    model = lm.KNNClassifier().fit(X, y)
    assert model.best_params_["metric"] == "cosine"
    assert model.explain(X[:2]).columns == ["query", "row", "distance", "vote", "target"]
    for twin in (
        lm.KNNClassifier().fit(X[::-1], y[::-1]),
        lm.KNNClassifier(**model.best_params_).fit(X, y),
    ):
        assert_allclose(twin.predict_proba(X), model.predict_proba(X))


def test_a_million_columns_are_never_made_dense():
    X = sparse.random_array(
        (2000, 10**6), density=2e-5, random_state=np.random.default_rng(0), format="csr"
    )
    model = lm.KNNClassifier(1, "cosine").fit(X[:9], np.arange(9))
    model.predict(X[:9])
    tracemalloc.start()
    assert_array_equal(model.fit(X, np.arange(2000) % 7).predict(X), np.arange(2000) % 7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def test_mistakes_are_named():
    X = sparse.csr_array(documents(9, 0))
    with pytest.raises(ValueError, match=r"takes the metrics 'cosine'.*toarray"):
        lm.NeighborIndex(X, "gower")
    with pytest.raises(ValueError, match="cannot serve a sparse matrix"):
        lm.NeighborIndex(X, method="kd_tree")
    with pytest.raises(ValueError, match="X has 5 features"):
        lm.NeighborIndex(X).query(X[:, :5])
    with pytest.raises(ValueError, match=r"Column 1 .* NaN or infinity \(row 2\)"):
        lm.NeighborIndex(sparse.csr_array([[1, 0], [0, 0], [0, np.nan]]))
