import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import localmethods as lm

REFERENCE = json.loads((Path(__file__).parent / "reference" / "neighbors.json").read_text())


def cases(*methods):
    chosen = [case for case in REFERENCE["cases"] if case["method"] in methods]
    return pytest.mark.parametrize("case", chosen, ids=[case["id"] for case in chosen])


def inputs(case):
    table = REFERENCE["data"][case["data"]]
    frame = pd.DataFrame(table["columns"])
    for name, levels in table["levels"].items():
        frame[name] = pd.Categorical(frame[name], levels, ordered=name in table["ordered"])
    query = case["query"] and pd.DataFrame(case["query"])
    return frame[case["x"]], case["y"] and frame[case["y"]], query


def check(case, name, values):
    np.testing.assert_allclose(values, case["expected"][name], **case["tolerance"][name])


def check_winners(case, predictions):
    for predicted, winners in zip(predictions, case["expected"]["winners"], strict=True):
        assert predicted in winners.split("|")


@cases("knn_distance")
@pytest.mark.parametrize("method", ["kd_tree", "scan"])
def test_distances_match_fnn(case, method):
    X, _, Q = inputs(case)
    check(case, "distance", lm.NeighborIndex(X, method=method).query(Q, case["params"]["k"])[0])


@cases("knn_class")
def test_votes_match_class_knn(case):
    X, y, Q = inputs(case)
    model = lm.KNNClassifier(case["params"]["k"], scale=None, ties="all").fit(X, y)
    check(case, "share", model.predict_proba(Q).max(axis=1))
    check_winners(case, model.predict(Q))


@cases("knn_cv")
def test_leave_one_out_matches_knn_cv(case):
    X, y, _ = inputs(case)
    model = lm.KNNClassifier(case["params"]["k"], scale=None, ties="all").fit(X, y)
    check_winners(case, model.loo_predictions_)
    shares = [
        model.fit(X.drop(row), y.drop(row)).predict_proba(X.loc[[row]]).max() for row in X.index
    ]
    check(case, "share", shares)


@cases("knn_reg")
def test_regression_matches_fnn(case):
    X, y, Q = inputs(case)
    check(case, "fit", lm.KNNRegressor(case["params"]["k"], scale=None).fit(X, y).predict(Q))


@cases("gknn")
def test_scaled_votes_match_gknn(case):
    X, y, Q = inputs(case)
    k, metric, scale = (case["params"][name] for name in ("k", "metric", "scale"))
    model = lm.KNNClassifier(k, metric=metric.lower(), scale="standard" if scale else None)
    check(case, "votes", (k * model.fit(X, y).predict_proba(Q)).round(12))


@cases("mahalanobis")
def test_mahalanobis_matches_r(case):
    X, _, Q = inputs(case)
    center = X.mean().to_frame().T
    # A row at the mean leaves the sums of squares as they are, and adds one to their divisor.
    distances = lm.pairwise_distances(pd.concat([center, X]), Q, "mahalanobis")[0]
    check(case, "squared", distances**2 * (len(X) - 1) / len(X))


@cases("gower")
def test_gower_matches_daisy(case):
    X, _, _ = inputs(case)
    weights = case["params"].get("column_weights")
    distances = lm.pairwise_distances(X, metric="gower", feature_weights=weights)
    check(case, "distance", distances[np.triu_indices(len(X), 1)])
