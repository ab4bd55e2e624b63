"""Tuning must neither learn from an accident of the table nor report skill that it lacks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import localmethods as lm


def test_training_gaps_do_not_give_the_class_away():
    random = np.random.default_rng(0)
    y = random.integers(2, size=3600)
    X = random.normal(size=(3600, 3)) + y[:, None] * [1.2, 0.5, 0.5]
    holed = X[:600].copy()
    holed[:, 1:][random.random((600, 2)) < 0.6] = np.nan
    model = lm.KernelDensityClassifier().fit(holed, y[:600])
    assert model.score(X[600:], y[600:]) > 0.73
    assert model.loo_scores_["accuracy"]["model"] < 0.78


@pytest.mark.parametrize(
    "model", [lm.KernelDensityClassifier(), lm.NaiveBayes(), lm.NaiveBayes("gaussian")], ids=str
)
def test_wide_noise_is_reported_as_noise(model):
    X = np.random.default_rng(0).normal(size=(200, 150))
    assert model.fit(X, np.arange(200) % 2).loo_scores_["accuracy"]["model"] < 0.6


def test_normal_marginals_leave_a_row_out_as_a_refit_would():
    X, y = np.random.default_rng(0).normal(size=(30, 4)), np.arange(30) % 3
    model = lm.NaiveBayes("gaussian", priors="uniform")
    logs = [
        model.fit(np.delete(X, i, 0), np.delete(y, i)).predict_log_proba(X[[i]])[0, y[i]]
        for i in range(30)
    ]
    assert_allclose(model.fit(X, y).loo_scores_["log_loss"]["model"], -np.mean(logs))


@pytest.mark.parametrize("kind", [lm.KernelDensityClassifier, lm.NaiveBayes])
def test_one_outlier_in_training_costs_nothing(kind):
    random = np.random.default_rng(0)
    y = random.integers(2, size=2600)
    X = random.normal(size=(2600, 2)) + y[:, None] * [1.5, 0]
    X[0, 0] = 99_999
    assert kind().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.75


def test_one_far_value_does_not_outweigh_every_other_column():
    y = np.arange(400) % 2
    X = np.random.default_rng(0).normal(size=(400, 12)) + 3 * y[:, None]
    model = lm.NaiveBayes().fit(X, y)
    assert model.predict([[300.0] + [0.0] * 11]) == 0
    assert model.predict([[300.0] + [np.nan] * 11]) == 1


def test_a_mixed_table_takes_back_its_own_bandwidths(penguins):
    X, y = penguins.dropna()[["bill_length_mm", "sex"]], penguins.dropna().species
    widths = lm.KernelDensityClassifier().fit(X, y).bandwidth_[0]
    assert lm.KernelDensityClassifier(widths).fit(X, y).bandwidth_[0, 0] == widths[0]
