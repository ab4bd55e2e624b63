import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier, RadiusNeighborsClassifier

import localmethods as lm


def knn(k, **settings):
    return lm.KNNClassifier(k, scale=None, **settings)


@given(
    st.integers(1, 60),
    st.sampled_from([*naive.KERNELS, "distance"]),
    st.sampled_from(["share", "all"]),
    st.integers(0, 10**6),
)
def test_probabilities_match_a_plain_count(k, weights, ties, seed):
    (X, y, _), Q = naive.mixed_table(60, seed), naive.mixed_table(25, seed + 1)[0]
    X, Q = X.drop(columns="income"), Q.drop(columns="income")
    importance = np.random.default_rng(seed).uniform(0.5, 2, len(y))
    model = lm.KNNClassifier(k, metric="manhattan", weights=weights, ties=ties)
    model.fit(X, y, sample_weight=importance)
    distances = naive.mixed_gaps(X, Q, standardize=True).sum(axis=2)
    votes = np.array([naive.knn_votes(each, k, weights, ties) for each in distances]) * importance
    totals = votes @ (y[:, None] == model.classes_)
    assert_allclose(model.predict_proba(Q), totals / totals.sum(axis=1, keepdims=True), atol=1e-9)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_textbook_matches_scikit_learn(weights):
    X, Q = np.split(naive.points("normal", 700, 3, 0), [500])
    y = np.random.default_rng(0).integers(3, size=500)
    for ours, theirs in [
        (knn(7, weights=weights), KNeighborsClassifier(7, weights=weights)),
        (
            lm.RadiusClassifier(2.5, scale=None, weights=weights),
            RadiusNeighborsClassifier(2.5, weights=weights),
        ),
    ]:
        assert_allclose(ours.fit(X, y).predict_proba(Q), theirs.fit(X, y).predict_proba(Q))


@pytest.mark.parametrize(
    ("k", "scale", "share"), [(1, "standard", 1), (5, "standard", 0.8), (5, None, 0.6)]
)
def test_the_long_billed_penguin_is_a_gentoo(penguins, k, scale, share):
    model = lm.KNNClassifier(k, scale=scale).fit(
        penguins[["bill_length_mm", "bill_depth_mm"]], penguins.species
    )
    assert model.predict([[59, 17]]) == "Gentoo"
    assert model.predict_proba([[59, 17]])[0, 2] == pytest.approx(share)


def test_rows_tied_at_the_kth_distance_share_the_vote():
    rows = np.arange(200)
    assert_allclose(knn(5).fit(rows % 2, rows >= 20).predict_proba([0]), [[0.1, 0.9]])


@pytest.mark.parametrize(
    ("rows", "query"),
    [([3, 7], 5), ([7, 3], 5), ([0.1, 0.3], 0.2), (1.7e9 + np.array([0.1, 0.3]), 1.7e9 + 0.2)],
)
def test_rows_equally_far_up_to_rounding_are_tied(rows, query):
    assert knn(1).fit(rows, ["a", "b"]).predict_proba([query]).tolist() == [[0.5, 0.5]]


def test_tied_vote_goes_to_the_nearer_class():
    assert knn(2).fit([0, 10], ["z", "m"]).predict([1, 9]).tolist() == ["z", "m"]


@pytest.mark.parametrize("next_label", ["a", "b"])
def test_vote_tied_in_distance_too_goes_to_the_next_neighbor(next_label):
    other = "b" if next_label == "a" else "a"
    model = knn(2).fit([-1, 1, -2, 2, 3, 9, 10], ["a", "b", "a", "b", next_label, other, other])
    assert model.predict([0]) == next_label


def test_random_ties_draw_whole_votes_fairly():
    X, y = np.zeros(10), ["a"] * 3 + ["b"] * 7
    shares = [
        knn(4, ties="random", random_state=seed).fit(X, y).predict_proba([0])[0, 0]
        for seed in range(200)
    ]
    assert set(shares) == {0, 0.25, 0.5, 0.75}
    assert np.mean(shares) == pytest.approx(0.3, abs=0.04)


def test_smoothing_adds_votes_at_the_prior_and_sharpness_is_a_power():
    X, y = [0, 1, 2, 10, 11, 12, 13, 14], list("aaabbbbb")
    prior = np.array([3, 5]) / 8
    smoothed = (np.array([3, 0]) + 2 * prior) / 5
    sharpened = prior * (smoothed / prior) ** 2
    assert_allclose(knn(3, smoothing=2).fit(X, y).predict_proba([1]), [smoothed])
    assert_allclose(
        knn(3, smoothing=2, sharpness=2).fit(X, y).predict_proba([1]), [sharpened / sharpened.sum()]
    )


@pytest.mark.parametrize("class_weight", [{"a": 3}, "balanced"])
def test_class_weight_multiplies_the_votes(class_weight):
    model = knn(2, class_weight=class_weight).fit([0, 1, 5, 6], list("abbb"))
    assert_allclose(model.predict_proba([0.4]), [[0.75, 0.25]])


@pytest.mark.parametrize(
    "loss",
    [
        [[0, 1], [5, 0]],
        {"sick": {"sick": 0, "fine": 5}, "fine": {"sick": 1, "fine": 0}},
        pd.DataFrame([[0, 5], [1, 0]], ["sick", "fine"], ["sick", "fine"]),
        lambda true, predicted: (true != predicted) * (5 if true == "sick" else 1),
    ],
)
def test_costs_choose_the_cheapest_class(loss):
    model = knn(5, loss=loss).fit(np.arange(10), ["sick"] + ["fine"] * 9)
    assert model.predict([1, 8]).tolist() == ["sick", "fine"]
    assert_allclose(model.predict_proba([1]), [[0.8, 0.2]])


def test_several_targets_are_each_as_alone():
    X, y, signal = naive.mixed_table(120, 0)
    Y = pd.DataFrame({"level": y, "is_high": signal > 0.5})
    both = lm.KNNClassifier(6).fit(X, Y)
    for at, name in enumerate(Y):
        alone = lm.KNNClassifier(6).fit(X, Y[name])
        assert_array_equal(both.predict(X)[:, at], alone.predict(X))
        assert_allclose(both.predict_proba(X)[at], alone.predict_proba(X))
        assert_array_equal(both.predict_set(X)[at], alone.predict_set(X))


def test_empty_window_gives_the_prior_and_one_warning():
    model = lm.RadiusClassifier(1, scale=None).fit([0, 1, 1.5, 2], list("abbb"))
    with pytest.warns(UserWarning, match="2 of 3 queries have no training row") as caught:
        assert model.predict_proba([9, 0, 3]).tolist() == [[0.25, 0.75], [1, 0], [0.25, 0.75]]
    assert len(caught) == 1


def test_precomputed_distances_give_the_same_model():
    X, Q = np.split(naive.points("grid", 130, 4, 0), [100])
    y, importance = np.random.default_rng(0).integers(3, size=(2, 100))
    plain = knn(range(1, 9)).fit(X, y, importance)
    given = knn(range(1, 9), metric="precomputed").fit(cdist(X, X), y, importance)
    assert given.loo_curve_ == pytest.approx(plain.loo_curve_)
    assert_allclose(given.predict_proba(cdist(Q, X)), plain.predict_proba(Q))


@pytest.mark.parametrize("k", ["auto", 7])
@pytest.mark.parametrize("level", [0.6, 0.9])
def test_sets_cover_at_their_level(k, level):
    (X, y, _), (Q, truth, _) = naive.mixed_table(3000, 0), naive.mixed_table(6000, 1)
    model = lm.KNNClassifier(k).fit(X, y)
    sets = model.predict_set(Q, level)
    assert sets[model.classes_ == truth[:, None]].mean() == pytest.approx(level, abs=0.025)
    assert len(np.unique(sets.sum(axis=1))) > 1


def test_too_few_rows_for_the_level_give_full_sets():
    with pytest.warns(UserWarning, match="worth 4 of equal weight, are too few"):
        assert knn(1).fit([0, 1, 5, 6], list("aabb")).predict_set([0]).all()


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({"n_neighbors": 4}, "abb", "n_neighbors=4 is more than the number of training rows"),
        ({"n_neighbors": 2.5}, "abb", "whole number"),
        ({"n_neighbors": []}, "abb", "whole number"),
        ({"metric": "taxicab"}, "abb", "Unknown metric 'taxicab'"),
        ({"weights": "gaussian"}, "abb", "weights must be one of"),
        ({"scale": "minmax"}, "abb", "scale must be one of"),
        ({"smoothing": -1}, "abb", "smoothing must be"),
        ({"loss": [[0, 1]]}, "abb", "2 × 2 cost matrix"),
        ({"class_weight": {"c": 2}}, "abb", "class_weight names 'c'"),
        ({}, ["a", None, "b"], "is missing .* first in row 1"),
        ({}, [0.5, 1.5, 2.0], "Use a regressor"),
        ({}, "ab", "X has 3 rows but y has 2"),
    ],
)
def test_bad_input_names_the_cause(settings, y, message):
    with pytest.raises(ValueError, match=message):
        lm.KNNClassifier(**settings).fit([0, 1, 2], list(y))


def test_gap_that_training_never_had_widens_the_set():
    X, Q = np.split(naive.points("normal", 2000, 3, 0), [1000])
    truth, Q[:, 0] = Q[:, 0] > 0, np.nan
    sets = lm.KNNClassifier().fit(X, X[:, 0] > 0).predict_set(Q)
    assert sets[np.arange(1000), truth * 1].mean() >= 0.9


def test_score_takes_every_target_that_fit_does():
    x = np.arange(30.0)
    for y in pd.Series(pd.cut(x, 3)), pd.DataFrame({"a": x // 9, "b": np.where(x < 7, "p", "q")}):
        assert lm.KNNClassifier(1).fit(x, y).score(np.r_[29, x[1:]], y) == 29 / 30
