import pickle

import naive
import naive_density
import numpy as np
import pandas as pd
import polars as pl
import pytest
from naive_density import r_tables
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, logsumexp, softmax
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import localmethods as lm

MODELS = [lm.KernelDensityClassifier(), *map(lm.NaiveBayes, ["kernel", "gaussian", "histogram"])]
every_model = pytest.mark.parametrize("model", MODELS, ids=str)
Q = naive.mixed_table(40, 1)[0]


@pytest.mark.parametrize(("case", "X", "y", "queries"), r_tables("bayes"))
def test_agrees_with_r(case, X, y, queries):
    expected, params = case["expected"], case["params"]
    if case["method"] == "kda":
        model = lm.KernelDensityClassifier("normal", priors=params["prior"]).fit(X, y)
        joint = np.array(expected["density"]) * expected["prior"]
        assert_allclose(
            model.predict_proba(queries), joint / joint.sum(axis=1, keepdims=True), 1e-8, 1e-12
        )
        assert model.predict(queries).tolist() == expected["label"]
        return
    is_kernel = case["method"] == "kernel_naive_bayes"
    model = lm.NaiveBayes(
        "kernel" if is_kernel else "gaussian", "silverman", params.get("laplace", 0)
    )
    assert_allclose(
        model.fit(X, y).predict_proba(queries),
        expected["posterior"],
        **case["tolerance"]["posterior"],
    )


def blobs(n_rows, n_columns, seed, shift=1.0):
    random = np.random.default_rng(seed)
    y = random.integers(3, size=n_rows)
    return random.normal(size=(n_rows, n_columns)) + shift * (
        y[:, None] == np.arange(n_columns) % 3
    ), y


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_many_queries_get_the_product_of_the_columns_densities(kernel):
    X, y = blobs(6000, 3, 0)
    X[:, 2], weights = X[:, 2] ** 3, np.random.default_rng(0).random(6000)
    queries = np.vstack([X[::-1] * 1.1, X[:5] * 300][: 1 + (kernel == "gaussian")])
    model = lm.NaiveBayes(bandwidth=[0.3, 0.8, 9], kernel=kernel).fit(X, y, weights)
    logs = np.log(model.priors_) + np.transpose(
        [
            sum(
                naive_density.logpdf(X[y == c, j], queries[-300:, j], h, kernel, weights[y == c])
                for j, h in enumerate([0.3, 0.8, 9])
            )
            for c in range(3)
        ]
    )
    is_possible = np.isfinite(logs).all(axis=1)
    found = model.predict_log_proba(queries)[-300:][is_possible]
    assert_allclose(found, log_softmax(logs[is_possible], axis=1), rtol=1e-10, atol=2e-6)


@pytest.mark.parametrize("bandwidth", [np.array([0.5, 0.8]), np.array([[0.5, 0.3], [0.3, 0.8]])])
def test_joint_density_with_a_category_and_gaps_in_the_query(bandwidth):
    X, y = blobs(200, 2, 0)
    frame = pd.DataFrame(
        {"a": X[:, 0], "c": np.where(X.sum(axis=1) + y > 2, "u", "v"), "b": X[:, 1]}
    )
    model = lm.KernelDensityClassifier(bandwidth, priors="uniform").fit(frame, y)
    queries = frame[:6].assign(b=[*X[:3, 1], np.nan, np.nan, np.nan], c=[*frame.c[:5], None])
    first = bandwidth[0] if bandwidth.ndim == 1 else bandwidth[0, 0] ** 0.5
    terms = np.vstack(
        [
            naive_density.log_terms(X, X[:3], bandwidth),
            naive_density.log_terms(X[:, 0], X[3:6, 0], first),
        ]
    )
    terms[:5] += np.log(model.bandwidth_[0, 1]) * (
        frame.c.to_numpy()[:5, None] != frame.c.to_numpy()
    )
    logs = np.transpose(
        [logsumexp(terms[:, y == c], axis=1) - np.log(np.sum(y == c)) for c in range(3)]
    )
    assert_allclose(model.predict_proba(queries), softmax(logs, axis=1))


def test_evidence_adds_up_to_the_probabilities():
    X, y, _ = naive.mixed_table(300, 0)
    model = lm.NaiveBayes().fit(X, y)
    lines = model.explain(Q)
    totals = lines.groupby("query")[[f"evidence_{c}" for c in model.classes_]].sum()
    assert_allclose(softmax(totals, axis=1), model.predict_proba(Q))
    assert lines.column[: 1 + X.shape[1]].tolist() == ["(prior)", *X]
    assert (
        lines[(lines.value == "") & (lines.column != "(prior)")].filter(like="evidence") == 0
    ).all(axis=None)


@every_model
@pytest.mark.parametrize("n_rows", [200, 4000])
def test_no_accident_changes_the_answer(model, n_rows):
    X, y, _ = naive.mixed_table(n_rows, 0)
    expected = clone(model).fit(X, y).predict_proba(Q)
    fitted = clone(model).set_params(n_jobs=1).fit(X.iloc[::-1], y[::-1])
    assert_allclose(pickle.loads(pickle.dumps(fitted)).predict_proba(Q), expected, atol=1e-12)
    assert_allclose(fitted.predict_proba(Q[3:4]), expected[3:4], atol=1e-6)

    def disguised(frame):
        colors = frame.color.map({"red": "c", "green": "a", "blue": "b"})
        return pl.from_pandas(
            frame.assign(length=frame.length * 1e7, rooms=frame.rooms + 1.7e9, color=colors)
        )

    assert_allclose(fitted.fit(disguised(X), y).predict_proba(disguised(Q)), expected, atol=1e-4)
    counts = np.random.default_rng(0).integers(3, size=n_rows)
    rows = np.repeat(np.arange(n_rows), counts)
    repeated = clone(model).fit(X.iloc[rows], y[rows]).predict_proba(Q)
    assert_allclose(fitted.fit(X, y, counts=counts).predict_proba(Q), repeated, atol=1e-6)
    weighted = clone(model).fit(X[counts > 0], y[counts > 0], counts[counts > 0]).predict_proba(Q)
    assert_allclose(fitted.fit(X, y, counts * 1e-20).predict_proba(Q), weighted, atol=1e-6)


@every_model
def test_priors_and_costs(model):
    X, y = blobs(200, 2, 0)
    model = clone(model).set_params(bandwidth=0.5)
    plain = model.fit(X, y).predict_log_proba(X)
    shift = np.log([0.1, 0.2, 0.7]) - np.log(model.priors_)
    costs = np.array([[0, 1, 1], [9, 0, 9], [1, 1, 0]])
    model.set_params(priors={2: 7, 0: 1, 1: 2}, loss=costs).fit(X, y)
    assert_allclose(model.predict_log_proba(X), log_softmax(plain + shift, axis=1))
    assert_array_equal(model.predict(X), (model.predict_proba(X) @ costs).argmin(axis=1))


@pytest.mark.parametrize(
    "model", [*MODELS, lm.NaiveBayes(bandwidth="sj"), lm.KernelDensityClassifier("normal")], ids=str
)
def test_a_class_of_one_row_and_a_column_constant_within_a_class(model):
    X, y = blobs(120, 3, 0, shift=4)
    X[y == 0, 1], X[0], y[0] = 0.0, 12, 3
    fitted = clone(model).fit(np.column_stack([X, np.ones(120)]), y)
    queries = np.column_stack([np.vstack([X + 1e-3, [1e6] * 3]), np.arange(121)])
    assert np.isfinite(fitted.predict_log_proba(queries)).all()
    assert np.mean(fitted.predict(queries)[:-1] == y) > 0.95
    assert "histogram" in str(model) or fitted.predict(queries)[0] == 3
    assert fitted.loo_scores_["accuracy"]["model"] > 0.9


@every_model
def test_a_thousand_columns(model):
    (X, y), (new, truth) = blobs(90, 1000, 0, 0.8), blobs(60, 1000, 1, 0.8)
    fitted = clone(model).fit(X * 1e-20, y)
    assert_allclose(fitted.predict_proba(new * 1e-20).sum(axis=1), 1)
    assert fitted.score(new * 1e-20, truth) > 0.95


@pytest.mark.parametrize("model", MODELS[:2], ids=str)
def test_default_bandwidths_classify_better_than_a_densitys(model):
    def table(seed):
        X, y = blobs(400, 3, seed, 1.5)
        return np.hstack([X, np.random.default_rng(seed + 9).normal(size=(400, 7))]), y

    (X, y), (new, truth) = table(0), table(1)
    tuned, plain = (
        clone(model).set_params(bandwidth=way).fit(X, y) for way in ("auto", "silverman")
    )
    least = log_loss(truth, softmax(1.5 * new[:, :3], axis=1))
    excess = [log_loss(truth, each.predict_proba(new)) - least for each in (tuned, plain)]
    assert excess[0] < 0.75 * excess[1]
    assert tuned.bandwidth_[0, :3].mean() < tuned.bandwidth_[0, 3:].mean()


def test_no_density_anywhere_gives_the_prior():
    model = lm.KernelDensityClassifier(0.1, "uniform").fit([0, 1, 2], list("aab"))
    with pytest.warns(UserWarning, match="1 of 2 queries"):
        assert_allclose(model.predict_proba([2, 9]), [[0, 1], [2 / 3, 1 / 3]])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lm.NaiveBayes("normal"), "Unknown marginal"),
        (lm.NaiveBayes(alpha=-1), "alpha"),
        (lm.NaiveBayes(bandwidth=0), "positive"),
        (lm.NaiveBayes(priors=[1]), "for each class"),
        (lm.KernelDensityClassifier(priors={"a": 1}), "for each class"),
        (lm.KernelDensityClassifier("wide"), "Unknown bandwidth"),
        (lm.KernelDensityClassifier(loss=np.eye(3)), "2 × 2 cost matrix"),
    ],
)
def test_errors_name_the_cause(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit([0, 1, 2], list("aab"))


@pytest.mark.filterwarnings("default")
@parametrize_with_checks(
    MODELS[:3],
    expected_failed_checks=lambda model: {
        "check_sample_weight_equivalence_on_dense_data": "weights are not repeats; counts are",
        "check_fit1d": "a flat array is one column",
        "check_fit2d_predict1d": "a flat array is one row",
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
