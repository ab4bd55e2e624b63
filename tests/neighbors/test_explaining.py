import datetime as dt

import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import localmethods as lm

X, LABELS, SIGNAL = naive.mixed_table(200, 0)
Q = naive.mixed_table(20, 1)[0]


def test_neighbors_come_in_their_own_units_with_their_shares():
    lines = lm.KNNClassifier(5).fit(X, LABELS).explain(Q)
    squares = naive.mixed_gaps(X, Q, standardize=True)[lines["query"], lines.row] ** 2
    assert_allclose(lines.distance**2, squares.sum(axis=1))
    assert_allclose(lines.filter(like="_share"), squares / squares.sum(axis=1, keepdims=True))
    assert_array_equal(lines.target, LABELS[lines.row])
    pd.testing.assert_frame_equal(
        lines[X.columns], X.loc[lines.row].reset_index(drop=True), check_dtype=False
    )


@pytest.mark.parametrize(
    "model",
    [lm.KNNClassifier(9, class_weight="balanced"), lm.KNNClassifier(), lm.RadiusClassifier(4)],
)
def test_votes_add_up_to_the_probabilities_of_the_classes_that_have_any(model):
    lines = model.fit(X, LABELS, counts=np.arange(200) % 3).explain(Q)
    votes = lines.pivot_table("vote", "query", "target", "sum", fill_value=0).to_numpy()
    probabilities = model.predict_proba(Q) * (votes > 0)
    assert_allclose(votes, probabilities / probabilities.sum(axis=1, keepdims=True))
    assert_array_equal(lines.income, X.income[lines.row])


def test_adjusted_targets_add_up_to_the_prediction():
    model = lm.KNNRegressor(degree=1).fit(X, pd.Series(SIGNAL, name="price"))
    lines = model.explain(Q)
    assert_allclose(
        (lines.vote * lines.price_adjusted).groupby(lines["query"]).sum(), model.predict(Q)
    )


@pytest.mark.parametrize(
    "metric", ["manhattan", "chebyshev", "gower", "hamming", "mahalanobis", "cosine", "haversine"]
)
def test_all_the_distance_is_laid_to_the_column_that_differs(metric):
    rows = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [-1, 0], [-1, 1]]) * [0.5, 1.0] - [0, 0.5]
    lines = lm.KNNRegressor(6, metric=metric).fit(rows, np.arange(6)).explain(rows[:1])
    assert lines.filter(row=1)["x0_share", "x1_share"].row(0) == pytest.approx((0, 1))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_explanation_is_the_users_kind_of_frame_and_keeps_clashing_names(make):
    days = [dt.datetime(2024, 1, 1, 12), dt.datetime(2024, 5, 1), None]
    frame = make({"distance": [1, 2, 3], "day": days, "is_new": [True, False, True]})
    lines = lm.KNNRegressor(1).fit(frame, [1.0, 2.0, 3.0]).explain(frame)
    assert type(lines) is type(frame)
    shown = pa.table(lines).to_pydict()
    assert (shown["distance_"], shown["day"], shown["is_new"]) == (
        [1, 2, 3],
        days,
        [True, False, True],
    )


def test_typicality_is_the_share_of_wider_neighborhoods():
    rows, queries = np.split(naive.points("normal", 350, 2, 0), [300])
    own, widths = np.sort(cdist(rows, rows))[:, 5], np.sort(cdist(queries, rows))[:, 4]
    model = lm.KNNRegressor(5, scale=None).fit(rows, rows[:, 0])
    assert_allclose(model.typicality(queries), (own >= widths[:, None]).mean(axis=1), atol=1e-12)


@pytest.mark.parametrize("model", [lm.KNNClassifier(), lm.RadiusClassifier()])
def test_typicality_is_zero_far_from_the_data(model):
    model.fit(X, LABELS)
    assert model.typicality(Q).mean() > 0.3
    assert model.typicality(Q.assign(rooms=500)).max() == 0


def test_kneighbors_lists_exactly_k_rows_with_their_repeats():
    model = lm.KNNRegressor(4, scale=None).fit(
        [5, 0, 9, 1, 2], np.arange(5), counts=[1, 2, 1, 0, 3]
    )
    distances, rows = model.kneighbors([0.5])
    assert (distances.tolist(), rows.tolist()) == ([[0.5, 0.5, 1.5, 1.5]], [[1, 1, 4, 4]])
    own = model.kneighbors(n_neighbors=2, return_distance=False)
    assert own.tolist() == [[4, 4], [1, 4], [0, 4], [-1, -1], [4, 4]]


def test_levels_of_mixed_types_are_shown_as_text():
    X = np.array([["a", 0.0], [2, 1.0], ["a", 2.0]], object)
    lines = lm.KNNRegressor(1, categorical=[0]).fit(X, [1, 2, 3]).explain(X)
    assert lines["x0"].to_list() == ["a", "2", "a"]
