"""The rules that every estimator keeps."""

import multiprocessing
import pickle
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import localmethods as lm

pytestmark = pytest.mark.filterwarnings("ignore:.*have no training row")

MODELS = [
    lm.KNNClassifier(),
    lm.KNNClassifier(4),
    lm.KNNClassifier(range(1, 9), metric="gower"),
    lm.KNNRegressor(),
    lm.KNNRegressor(6, loss="absolute"),
    lm.RadiusClassifier(),
    lm.RadiusRegressor(),
]
Q = naive.mixed_table(60, 1)[0]


@pytest.fixture(
    params=[
        (model, size)
        for model in MODELS
        for size in (300, 12_000)
        if size == 300 or not repr(model).endswith("')")
    ],
    ids=str,
)
def case(request):
    """A model, a table that is tuned on whole or on samples, and its target."""
    model, size = request.param
    X, labels, signal = naive.mixed_table(size, 0)
    return clone(model), X, labels if is_classifier(model) else signal


def answers(model, queries=Q):
    if is_classifier(model):
        parts = [
            model.predict_proba(queries),
            model.predict(queries)[:, None] == model.classes_,
            model.predict_set(queries),
        ]
    else:
        parts = [
            model.predict(queries),
            model.predict_interval(queries),
            model.predict_quantiles(queries, 0.3),
        ]
    return np.column_stack([*parts, model.typicality(queries)])


def assert_alike(a, b, atol=1e-9):
    assert_allclose(a, b, rtol=0, atol=atol)


def test_row_order_batch_index_and_threads_change_nothing(case):
    model, X, y = case
    expected = answers(clone(model).fit(X, y))
    order = np.random.default_rng(0).permutation(len(y))
    assert_array_equal(answers(model.fit(X.iloc[order], y[order])), expected)
    assert_array_equal(np.vstack([answers(model, Q[at : at + 1]) for at in range(8)]), expected[:8])
    assert_array_equal(answers(model.set_params(n_jobs=1).fit(X, y)), expected)
    assert_alike(answers(model.set_params(index="scan").fit(X, y)), expected)


def test_units_offsets_category_names_and_library_change_nothing(case):
    def disguised(frame):
        colors = frame.color.map({"red": "c", "green": "a", "blue": "b"})
        return pl.from_pandas(
            frame.assign(
                length=frame.length * 25.4,
                income=frame.income / 1e6,
                rooms=frame.rooms + 1.7e9,
                color=colors,
            )
        )

    model, X, y = case
    expected = answers(clone(model).fit(X, y))
    assert_alike(answers(model.fit(disguised(X), y), disguised(Q)), expected)


def test_column_order_changes_nothing(case):
    model, X, y = case
    expected = answers(clone(model).fit(X, y))
    assert_alike(answers(model.fit(X.iloc[:, ::-1], y)), expected)


def test_class_names_change_nothing():
    X, y, _ = naive.mixed_table(6000, 0)
    X, names = X[["color", "rooms", "is_new"]], {"low": 2, "mid": 0, "high": 1}
    for model, size in (lm.KNNClassifier(), 6000), (lm.KNNClassifier(2), 40):
        expected = pd.Series(clone(model).fit(X[:size], y[:size]).predict(Q)).map(names)
        assert_array_equal(model.fit(X[:size], pd.Series(y[:size]).map(names)).predict(Q), expected)


def test_counts_equal_repeated_rows(case):
    model, X, y = case
    counts = np.random.default_rng(0).integers(4, size=len(y))
    rows = np.repeat(np.arange(len(y)), counts)
    assert_alike(
        answers(clone(model).fit(X, y, counts=counts)), answers(model.fit(X.iloc[rows], y[rows]))
    )


def test_weights_are_relative_and_zero_drops_the_row(case):
    model, X, y = case
    weights = np.random.default_rng(0).integers(4, size=len(y)) * 1.0
    kept = weights > 0
    expected = answers(clone(model).fit(X[kept], y[kept], weights[kept]))
    X.loc[~kept, ["length", "color"]] = 1e9, "mauve"
    assert_alike(answers(model.fit(X, y, weights * 1e-7)), expected)


def test_best_params_and_a_pickle_rebuild_the_model(case):
    model, X, y = case
    expected = answers(model.fit(X, y))
    rebuilt = type(model)(**model.best_params_).fit(X, y)
    assert_array_equal(answers(rebuilt), expected)
    assert_array_equal(answers(model), answers(pickle.loads(pickle.dumps(model))))


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_arrays_are_neither_changed_nor_relied_on(model):
    X, y, weights = naive.points("skewed", 99, 3, 0), np.arange(99) % 3.0, np.arange(1.0, 100)
    given = [X.copy(), y.copy(), weights.copy(), np.ones(99)]
    fitted = clone(model).fit(*given)
    for array, original in zip(given, [X, y, weights, np.ones(99)], strict=True):
        assert_array_equal(array, original)
        array[:] = 7
    assert_array_equal(answers(fitted, X), answers(clone(model).fit(X, y, weights), X))


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_no_queries_give_empty_answers(model):
    X, y, _ = naive.mixed_table(50, 0)
    model = clone(model).fit(X, y == "low")
    assert answers(model, Q[:0]).shape == (0, answers(model).shape[1])
    assert list(model.explain(Q[:0])) == list(model.explain(Q))


def test_memory_does_not_grow_as_rows_times_queries():
    X = naive.points("normal", 6000, 2, 0)
    model = lm.RadiusRegressor(1.5, n_jobs=1).fit(X, X[:, 0])
    model.predict(X[:5])
    tracemalloc.start()
    model.predict(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 6000 * 6000 * 8 / 4


def _send_predictions(model, queries, connection):
    model.explain(queries[:5])
    connection.send(model.predict(queries))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_same_answers_after_fork_and_from_two_threads():
    X = naive.points("normal", 20_000, 3, 0)
    model = lm.KNNRegressor(5).fit(X, X[:, 0])
    expected = model.predict(X)
    model.explain(X[:5])
    with ThreadPoolExecutor(2) as pool:
        assert_array_equal(list(pool.map(model.predict, [X, X])), [expected, expected])
    receiver, sender = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=_send_predictions, args=(model, X, sender), daemon=True
    )
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child.start()
    assert receiver.poll(60)
    assert_array_equal(receiver.recv(), expected)


def expected_failures(model):
    failures = {
        "check_sample_weight_equivalence_on_dense_data": "weights are not repeats; counts are",
        "check_sample_weight_equivalence_on_sparse_data": "weights are not repeats; counts are",
        "check_fit1d": "a flat array is one column",
        "check_fit2d_predict1d": "a flat array is one row",
    }
    if is_classifier(model) and model.get_params().get("n_neighbors") == 3:
        failures["check_classifiers_train"] = "a tied vote goes to the nearer class, not the first"
        failures["check_class_weight_classifiers"] = "no weight helps a class that has no voter"
    return failures


@pytest.mark.filterwarnings("default")
@parametrize_with_checks(
    [
        lm.KNNClassifier(),
        lm.KNNClassifier(3),
        lm.KNNRegressor(),
        lm.KNNRegressor(3),
        lm.RadiusClassifier(),
        lm.RadiusRegressor(),
        lm.BayesianKNNClassifier(),
        lm.NeighborsTransformer(),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_works_in_pipelines_grid_searches_and_cross_validation(penguins):
    X, y = penguins.drop(columns="species"), penguins.species
    assert cross_val_score(lm.KNNClassifier(), X, y).mean() > 0.97
    pipeline = make_pipeline(StandardScaler(), lm.KNNClassifier(scale=None))
    search = GridSearchCV(pipeline, {"knnclassifier__n_neighbors": [5, 250]})
    assert search.fit(X.select_dtypes("number"), y).best_params_ == {
        "knnclassifier__n_neighbors": 5
    }
