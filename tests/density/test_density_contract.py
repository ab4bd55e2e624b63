"""The rules that every density keeps."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import localmethods as lm

MODELS = [
    lm.KernelDensity(),
    lm.KernelDensity("sj", "epanechnikov", bounds=(None, None)),
    lm.KernelDensity(adaptive="abramson"),
    lm.KernelDensity(adaptive="breiman"),
    lm.Histogram(),
    lm.KNNDensity(),
]


@pytest.fixture(
    params=[(m, n, d) for m in MODELS for n, d in [(200, 1), (200, 2), (7000, 2)]], ids=str
)
def case(request):
    model, n_rows, n_columns = request.param
    X = np.random.default_rng(0).gamma(3, size=(n_rows + 150, n_columns))
    return clone(model), X[150:], X[:150]


def answers(model, Q):
    draws = model.sample(len(Q), 0) if hasattr(model, "sample") else Q
    return np.column_stack([model.pdf(Q), draws])


def assert_alike(a, b):
    assert_allclose(a, b, rtol=1e-6, atol=1e-12)


def test_row_order_batch_threads_and_a_pickle_change_nothing(case):
    model, X, Q = case
    expected = answers(model.fit(X), Q)
    assert_alike(np.concatenate([model.pdf(row[None]) for row in Q[:9]]), expected[:9, 0])
    assert_array_equal(answers(pickle.loads(pickle.dumps(model)), Q), expected)
    assert_array_equal(answers(model.set_params(n_jobs=1).fit(X), Q), expected)
    assert_alike(answers(model.fit(X[::-1]), Q), expected)


def test_units_and_offsets_change_nothing(case):
    model, X, Q = case
    units = np.array([1e-9, 1e7])[: X.shape[1]]
    expected = clone(model).fit(X).pdf(Q)
    assert_alike(model.fit((X + 1e4) * units).pdf((Q + 1e4) * units) * units.prod(), expected)


@pytest.mark.filterwarnings("ignore:.*collapsed")
def test_counts_are_repeats_and_weights_are_relative(case):
    model, X, Q = case
    counts = np.random.default_rng(0).integers(4, size=len(X))
    expected = answers(clone(model).fit(np.repeat(X, counts, axis=0)), Q)
    assert_alike(answers(model.fit(X, counts=counts), Q), expected)
    kept = counts > 0
    expected = answers(clone(model).fit(X[kept], sample_weight=counts[kept]), Q)
    spoiled = np.where(kept[:, None], X, 1e9)
    assert_alike(answers(model.fit(spoiled, sample_weight=counts * 1e-200), Q), expected)


def test_arrays_are_neither_changed_nor_relied_on(case):
    model, X, Q = case
    originals = [X, None, np.arange(1.0, len(X) + 1), np.ones(len(X))]
    given = [each if each is None else each.copy() for each in originals]
    fitted = clone(model).fit(*given)
    for at in 0, 2, 3:
        assert_array_equal(given[at], originals[at])
        given[at][:] = 7
    assert_array_equal(answers(fitted, Q), answers(model.fit(*originals), Q))


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_gaps_names_and_frames(model, penguins):
    table = penguins[["bill_length_mm", "bill_depth_mm"]]
    expected = clone(model).fit(table.dropna().to_numpy()).pdf(table.to_numpy())
    assert np.isnan(expected).sum() == 2
    for frame in table, pl.from_pandas(table), pa.Table.from_pandas(table):
        with pytest.warns(UserWarning, match="Left out 2 of 344 rows.*'bill_length_mm'"):
            fitted = clone(model).fit(frame)
        assert_array_equal(fitted.pdf(penguins.iloc[:, ::-1]), expected)
        assert not hasattr(model, "sample") or type(fitted.sample(2)) is type(frame)
    assert_alike(fitted.pdf(dict(table.iloc[0])), expected[:1])
    assert fitted.pdf(table[:0]).shape == (0,)
    with pytest.raises(NotFittedError):
        clone(model).pdf([1.0])


def test_draws_have_the_form_of_the_rows():
    x = np.arange(9.0)
    shapes = [lm.KernelDensity().fit(X).sample(4).shape for X in (x, pd.Series(x), x[:, None])]
    assert shapes == [(4,), (4,), (4, 1)]
    assert list(lm.Histogram().fit(pd.DataFrame({7: x, "b": x})).sample(0)) == [7, "b"]


@pytest.mark.parametrize("kernel", ["gaussian", lm.Kernel("biweight").pdf])
def test_memory_does_not_grow_as_rows_times_queries_and_threads_may_share(kernel):
    X = np.random.default_rng(0).normal(size=(3000, 2))
    model = lm.KernelDensity(0.2, kernel).fit(X)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(model.pdf, [X, X])
    tracemalloc.start()
    assert_array_equal([first, second], [model.pdf(X)] * 2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3000 * 3000 * 8 / 10


def test_a_grid_search_can_choose_the_bandwidth():
    x = np.random.default_rng(0).lognormal(size=(300, 1))
    search = GridSearchCV(lm.KernelDensity(transform="log"), {"bandwidth": [0.01, 0.4, 9]})
    assert search.fit(x).best_params_ == {"bandwidth": 0.4}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [lm.KernelDensity(), lm.Histogram(), lm.KNNDensity()],
    expected_failed_checks=lambda model: {
        "check_fit1d": "a flat array is one column",
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
