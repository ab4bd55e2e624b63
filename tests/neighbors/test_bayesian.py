import tracemalloc
from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax

import localmethods as lm


@pytest.fixture(scope="module")
def ripley():
    table = pd.read_csv(Path(__file__).parents[1] / "reference" / "ripley.csv")
    return [(part[["xs", "ys"]], part.yc) for part in (table[:250], table[250:])]


def blobs(n_rows, n_classes, seed, apart=1.0):
    random = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    return random.normal(size=(n_rows, 2)) + apart * np.column_stack([y, y % 2]), y


def shares(distances, y, most):
    votes = np.array([[naive.knn_votes(each, k) for each in distances] for k in range(1, most + 1)])
    return votes / votes.sum(axis=2, keepdims=True) @ np.eye(y.max() + 1)[y]


@settings(max_examples=12)
@given(st.integers(2, 5), st.sampled_from([0.0, 1.0, 20.0]), st.booleans(), st.integers(0, 999))
def test_quadrature_matches_a_plain_sum_over_a_fine_grid(n_classes, apart, has_ties, seed):
    X, y = blobs(45, n_classes, seed, apart)
    X, Q = np.split(X.round() if has_ties else X, [40])
    y, u = y[:40], (np.arange(3000) + 0.5) / 3000 * np.log(2001)
    betas = np.expm1(u)[:, None, None, None]
    own = shares(cdist(X, X) + np.diag(np.full(40, np.inf)), y, 8)
    logs = log_softmax(betas * own, axis=3)[:, :, np.arange(40), y].sum(axis=2)
    posterior = softmax(logs + (u - 0.5 * (np.expm1(u) / 300) ** 2)[:, None])
    each = softmax(betas * shares(cdist(Q, X), y, 8), axis=3)
    model = lm.BayesianKNNClassifier(8, scale=None).fit(X, y)
    assert_allclose(model.posterior_k_, posterior.sum(axis=0), atol=2e-4)
    assert_allclose(model.predict_proba(Q), np.einsum("bk,bkqc->qc", posterior, each), atol=2e-4)
    low, high = np.moveaxis(model.credible_interval(Q, 0.8), 2, 0)
    assert np.einsum("bk,bkqc->qc", posterior, each < low - 1e-9).max() < 0.11
    assert np.einsum("bk,bkqc->qc", posterior, each > high + 1e-9).max() < 0.11


def test_ripleys_figures(ripley):
    (X, y), (Q, truth) = ripley
    model = lm.BayesianKNNClassifier(scale=None).fit(X, y)
    assert_allclose(1 - model.score(Q, truth), 0.084)
    assert round(-np.log(model.predict_proba(Q)[np.arange(1000), truth]).mean(), 4) == 0.2145
    assert (model.posterior_k_.argmax() + 1, len(model.posterior_k_)) == (66, 249)
    assert round(model.posterior_beta_.mean(), 2) == 5.00


def test_mcmc_agrees_with_quadrature_within_its_own_stated_error(ripley):
    (X, y), (Q, _) = ripley
    exact, drawn = (
        lm.BayesianKNNClassifier(inference=each).fit(X, y) for each in ("quadrature", "mcmc")
    )
    error = drawn.effective_sample_size_**-0.5
    assert 0.1 < drawn.acceptance_rate_ < 0.7
    assert 300 < drawn.effective_sample_size_ < 20_000
    assert abs(np.cumsum(exact.posterior_k_ - drawn.posterior_k_)).max() < 2 * error
    assert (
        abs(exact.posterior_beta_.mean() - drawn.posterior_beta_.mean())
        < 4 * error * exact.posterior_beta_.std()
    )
    assert_allclose(drawn.predict_proba(Q), exact.predict_proba(Q), atol=0.01)
    assert_allclose(drawn.credible_interval(Q), exact.credible_interval(Q), atol=0.05)


@pytest.mark.parametrize("inference", ["quadrature", "mcmc"])
def test_the_users_priors_are_followed(inference):
    X, y = blobs(120, 2, 0)
    model = lm.BayesianKNNClassifier(
        k_prior=[0, 0, 1], beta_prior=stats.uniform(2, 0.01), inference=inference
    )
    assert model.fit(X, y).posterior_k_[2] == pytest.approx(1)
    votes = lm.KNNClassifier(3).fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(X), softmax(2.005 * votes, axis=1), atol=2e-4)


def test_a_prior_on_k_reweights_its_posterior():
    X, y = blobs(120, 2, 0)
    flat = lm.BayesianKNNClassifier().fit(X, y).posterior_k_ * stats.geom(0.1).pmf(range(1, 120))
    for prior in stats.geom(0.1), lambda k: 0.9**k:
        assert_allclose(
            lm.BayesianKNNClassifier(k_prior=prior).fit(X, y).posterior_k_,
            flat / flat.sum(),
            atol=1e-8,
        )


def test_the_limit_widens_until_no_mass_sits_at_it():
    X, y = blobs(2500, 2, 0, apart=1.5)
    model = lm.BayesianKNNClassifier().fit(X, y)
    assert 64 < model.max_neighbors_ < 2499
    whole = lm.BayesianKNNClassifier(2499).fit(X, y)
    assert_allclose(model.predict_proba(X[:50]), whole.predict_proba(X[:50]), atol=1e-4)


def test_memory_does_not_grow_as_rows_times_neighbours():
    X, y = blobs(20_000, 2, 0)
    model = lm.BayesianKNNClassifier(300, n_jobs=1)
    model.fit(X[:400], y[:400])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 300 * 20_000 / 3


def test_order_counts_weights_and_class_names_change_nothing():
    X, y, _ = naive.mixed_table(300, 0)
    counts, model = np.arange(300) % 3, lm.BayesianKNNClassifier()
    repeated = np.repeat(np.arange(300), counts)[::-1]
    expected = model.fit(X.iloc[repeated], y[repeated]).predict_proba(X)
    assert_allclose(
        model.fit(X, y, np.full(300, 7.0), counts).predict_proba(X), expected, atol=1e-9
    )
    renamed = pd.Series(y).map({"high": 2, "low": 1, "mid": 0})
    assert_allclose(
        model.fit(X, renamed, counts=counts).predict_proba(X)[:, ::-1], expected, atol=1e-9
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_neighbors": 0}, "max_neighbors must be"),
        ({"inference": "gibbs"}, "inference must be one of"),
        ({"k_prior": [0] * 30 + [1]}, "no weight to any k from 1 to 19"),
        ({"k_prior": [1, -1]}, "k_prior must be finite and not negative"),
        ({"beta_prior": stats.uniform(-5, 1)}, "beta_prior has no mass"),
        ({"beta_prior": "flat"}, "SciPy distribution or a function"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        lm.BayesianKNNClassifier(**settings).fit(*blobs(20, 2, 0))


def test_a_prior_with_a_pole_keeps_its_mass_there():
    random, prior = np.random.default_rng(0), stats.gamma(0.1, scale=10)
    x, y = random.normal(size=200), random.integers(2, size=200)
    same = (y[np.argsort(abs(x - x[:, None]))[:, 1]] == y).sum()
    betas = prior.ppf((np.arange(10**5) + 0.5) / 10**5)
    logs = same * betas - 200 * np.logaddexp(0, betas)
    expected = np.average(betas, weights=np.exp(logs - logs.max()))
    model = lm.BayesianKNNClassifier(1, beta_prior=prior).fit(x, y)
    assert model.posterior_beta_.mean() == pytest.approx(expected, abs=0.003)
