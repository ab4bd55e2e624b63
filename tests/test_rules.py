"""Every estimator, on generated tables, keeps the rules that they all share.

scikit-learn's own checks, and tables large enough to be tuned on samples, are with each family.
"""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, clone, is_classifier

import localmethods as lm

ESTIMATORS = [
    name
    for name in lm.__all__
    if name[0].isupper() and issubclass(getattr(lm, name), BaseEstimator)
]
COLUMNS = dict.fromkeys(["Histogram", "KNNDensity", "KernelDensity", "Loess"], ("a", "b")) | {
    "SmoothingSpline": ("a",)
}
SHAPES = {
    "normal": lambda random, n: random.normal(size=n),
    "skewed": lambda random, n: random.lognormal(0, 1.5, n),
    "rounded": lambda random, n: random.integers(12, size=n) * 1.0,
    "clustered": lambda random, n: random.normal(size=n) + 20 * random.integers(3, size=n),
}

pytestmark = pytest.mark.parametrize(
    "name", [each for each in ESTIMATORS if each != "NeighborsTransformer"]
)
tables = given(
    seed=st.integers(0, 999),
    n_rows=st.integers(40, 150),
    shapes=st.tuples(*[st.sampled_from(list(SHAPES))] * 2),
)
quick = settings(max_examples=4)


class Case:
    """An estimator with its defaults, a table that it takes, and some queries."""

    def __init__(self, name, seed, n_rows, shapes):
        self.model, self.random = getattr(lm, name)(), np.random.default_rng(seed)
        size, random = n_rows + 12, self.random
        table = pd.DataFrame(
            {
                column: SHAPES[shape](random, size)
                for column, shape in zip("ab", shapes, strict=True)
            }
        )
        table["kind"] = random.choice(["p", "q", "r"], size, p=[0.5, 0.3, 0.2])
        signal = table["a"].rank(pct=True) + (table["kind"] == "p") + random.normal(size=size) / 4
        self.y = (
            np.digitize(signal, [0.7, 1.4]) if is_classifier(self.model) else signal.to_numpy()
        )[:n_rows]
        table = table[list(COLUMNS.get(name, table))]
        self.X, self.Q = table[:n_rows], table[n_rows:]
        self.is_density = hasattr(self.model, "pdf")

    def fit(self, X=None, rows=slice(None), **extras):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return clone(self.model).fit(
                self.X.iloc[rows] if X is None else X, self.y[rows], **extras
            )

    def ask(self, model, Q=None):
        method = next(each for each in ("predict_proba", "predict", "pdf") if hasattr(model, each))
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return getattr(model, method)(self.Q if Q is None else Q)


def assert_alike(found, expected, tolerance=1e-6):
    assert_allclose(found, expected, rtol=0, atol=tolerance * np.nanmax(np.abs(expected)))


@quick
@tables
def test_tables_are_taken_as_they_come(name, seed, n_rows, shapes):
    case = Case(name, seed, n_rows, shapes)
    expected = case.ask(model := case.fit())
    for table in pl.from_pandas(case.X), pa.Table.from_pandas(case.X), case.X.to_dict("list"):
        assert_alike(case.ask(case.fit(table)), expected, 0)
    assert_alike(case.ask(model, case.Q.iloc[:, ::-1].assign(extra="x")), expected, 0)
    assert_alike(case.ask(model, case.Q.iloc[0].to_dict()), expected[:1])


@quick
@tables
def test_each_query_gets_one_answer_or_its_column_is_named(name, seed, n_rows, shapes):
    case = Case(name, seed, n_rows, shapes)
    model, gappy = case.fit(), case.Q.assign(a=case.Q["a"].mask(np.arange(12) == 3))
    found, expected = case.ask(model, gappy), case.ask(model)
    assert_alike(np.delete(found, 3, axis=0), np.delete(expected, 3, axis=0))
    needs_every_column = case.is_density or hasattr(model, "derivative")
    assert np.isnan(found[3]).any() == needs_every_column or name == "RadiusRegressor"
    assert len(case.ask(model, case.Q[:0])) == 0
    with pytest.raises(ValueError, match="'a' contains infinity"):
        case.ask(model, case.Q.assign(a=np.inf))


@quick
@tables
def test_no_accident_changes_an_answer(name, seed, n_rows, shapes):
    def disguised(frame):
        frame = frame.assign(a=frame["a"] * 64 + 2**12)
        return (
            frame.assign(kind=frame["kind"].map({"p": "z", "q": "x", "r": "y"}))
            if "kind" in frame
            else frame
        )

    case = Case(name, seed, n_rows, shapes)
    expected = case.ask(case.fit())
    assert_alike(case.ask(case.fit(rows=case.random.permutation(n_rows))), expected)
    found = case.ask(case.fit(disguised(case.X)), disguised(case.Q))
    assert_alike(found * (64 if case.is_density else 1), expected, 1e-4)
    case.model.set_params(n_jobs=1)
    assert_alike(case.ask(case.fit()), expected, 0)


@quick
@tables
def test_counts_are_repeats_and_weights_are_relative(name, seed, n_rows, shapes):
    case = Case(name, seed, n_rows, shapes)
    counts = case.random.integers(4, size=n_rows)
    repeated = case.fit(rows=np.repeat(np.arange(n_rows), counts))
    assert_alike(case.ask(case.fit(counts=counts)), case.ask(repeated), 1e-5)
    kept = np.flatnonzero(counts)
    scaled = case.fit(rows=kept, sample_weight=counts[kept] * 1e9)
    assert_alike(case.ask(case.fit(sample_weight=counts)), case.ask(scaled), 1e-5)


@quick
@tables
def test_a_model_stands_on_its_own(name, tmp_path_factory, seed, n_rows, shapes):
    case, path = Case(name, seed, n_rows, shapes), tmp_path_factory.getbasetemp() / "rules.lm"
    X, queries = (each.select_dtypes("number").to_numpy().copy() for each in (case.X, case.Q))
    before, model = X.copy(), case.fit(X)
    expected = case.ask(model, queries)
    assert (before == X).all()
    X[:], case.y = 0, None
    lm.save(model, path)
    copies = [model, model, pickle.loads(pickle.dumps(model)), lm.load(path)]
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(2) as pool:
        for found in pool.map(lambda each: case.ask(each, queries), copies):
            assert_alike(found, expected, 0)
