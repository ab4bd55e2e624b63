"""Bands on the awkward tables: skewed or tied x, weights, gaps, and noise that is far from even."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import localmethods as lm

KINDS = [lm.NadarayaWatson, lm.LocalPolynomial, lm.Loess, lm.SmoothingSpline]
LEVELS = np.linspace(0.05, 0.95, 10)
TRIALS = {
    "skewed x": (lambda r: r.lognormal(0, 1.5, 400), np.log, np.exp(4.6 * LEVELS - 2.3), False),
    "six tied x": (
        lambda r: np.repeat(np.arange(6) / 5, 30),
        lambda x: np.sin(6 * x),
        LEVELS,
        False,
    ),
    "inverse-variance weights": (lambda r: r.random(300), lambda x: np.sin(6 * x), LEVELS, True),
}


def holds(bounds, values):
    return (bounds[:, 0] <= values) & (values <= bounds[:, 1])


@pytest.mark.parametrize("trial", TRIALS)
@pytest.mark.parametrize("kind", KINDS)
def test_bands_hold_the_curve_and_new_rows_everywhere(kind, trial):
    draw, truth, points, is_weighted = TRIALS[trial]
    curve_hits, row_hits = [], []
    for seed in range(25):
        random = np.random.default_rng(seed)
        x = draw(random)
        sd, there = (0.05 + each**2 if is_weighted else 0.3 + 0 * each for each in (x, points))
        model = kind().fit(x, truth(x) + sd * random.normal(size=len(x)), sd**-2)
        curve_hits.append(holds(model.confidence_interval(points), truth(points)))
        bounds = model.predict_interval(points)
        row_hits += [holds(bounds, random.normal(truth(points), there)) for _ in range(20)]
    assert np.mean(curve_hits) > 0.9
    assert np.mean(curve_hits, axis=0).min() > 0.75
    assert np.mean(row_hits, axis=0).min() > 0.82


def test_band_holds_a_surface_over_skewed_columns():
    random = np.random.default_rng(0)
    X = random.lognormal(size=(3000, 2))
    truth = np.log(X).sum(axis=1)
    model = lm.LocalPolynomial().fit(X, truth + 0.3 * random.normal(size=len(X)))
    assert holds(model.confidence_interval(X), truth).mean() > 0.9


def test_each_category_has_its_own_noise():
    random = np.random.default_rng(0)
    x, is_rare = random.random(2000), random.random(2000) < 0.1
    y = np.sin(6 * x) + 3 * is_rare + np.where(is_rare, 1, 0.1) * random.normal(size=2000)
    table = {"x": x, "kind": np.where(is_rare, "a", "b")}
    hits = holds(lm.LocalPolynomial().fit(table, y).predict_interval(table), y)
    assert_allclose([hits[is_rare].mean(), hits[~is_rare].mean()], 0.9, atol=0.05)


def test_a_wet_stretch_is_calibrated_apart_from_a_dry_one():
    random = np.random.default_rng(0)
    x = random.random(4000)
    rain = np.where(x > 0.85, random.exponential(size=4000), random.random(4000) < 0.002)
    assert holds(lm.Loess().fit(x, rain).predict_interval(x), rain)[x > 0.87].mean() > 0.82


@pytest.mark.parametrize(
    "model",
    [*(kind() for kind in KINDS), lm.SmoothingSpline(0.0), lm.SmoothingSpline(df=4)],
    ids=str,
)
def test_nothing_is_wild_between_tied_x_with_effects_of_their_own(model):
    random = np.random.default_rng(0)
    routes = np.append(np.round(random.gamma(2, 400, 120)), 6000)
    which = random.integers(len(routes), size=20_000)
    y = routes[which] / 8 + random.normal(0, 10, len(routes))[which] + random.normal(0, 10, 20_000)
    model.fit(routes[which], y)
    between = np.linspace(routes.min(), routes.max(), 3000)
    assert np.abs(model.predict(between) - y.mean()).max() < 1.3 * np.ptp(y)
    for bounds in model.confidence_interval(between), model.predict_interval(between):
        assert np.diff(bounds).max() < 2.5 * np.ptp(y)


def test_a_wide_gap_is_spanned_by_a_line_whose_votes_add_up():
    random = np.random.default_rng(0)
    x = np.append(random.random(50), 5 + random.random(50))
    y = x + random.normal(size=100)
    model, ends = lm.LocalPolynomial(0.1).fit(x, y), [x[:50].max(), x[50:].min()]
    assert_allclose(model.predict([2.0, 4.0]), np.interp([2, 4], ends, model.predict(ends)))
    assert_allclose(model.derivative([3.0]), np.diff(model.predict(ends)) / np.diff(ends))
    lines = model.explain([2.0])
    assert_allclose(lines["vote"].to_numpy() @ y[lines["row"]], model.predict([2.0]))


def test_robust_loess_keeps_the_signal_of_a_mostly_flat_target():
    x = np.linspace(0, 1, 300)
    y = np.where(x < 0.7, 0, 50 * (x - 0.7) ** 2 + 0.1 * np.random.default_rng(0).normal(size=300))
    assert holds(lm.Loess(robust=True).fit(x, y).confidence_interval([0.95]), 3.125)


def test_the_order_of_targets_changes_nothing_beyond_the_data():
    random = np.random.default_rng(0)
    x = random.random(60)
    Y = np.column_stack([np.sin(6 * x) + 0.2 * random.normal(size=60), 2 * x])
    one, other = (lm.LocalPolynomial(0.05).fit(x, each) for each in (Y, Y[:, ::-1]))
    assert_allclose(one.confidence_interval([1.3]), other.confidence_interval([1.3])[:, ::-1])


def test_rows_with_no_other_in_reach_are_scored_as_a_refit_would():
    x = np.cumsum(np.random.default_rng(0).uniform(1, 2, 30))
    y, model = np.sin(x / 3), lm.NadarayaWatson(0.01)
    refits = [model.fit(np.delete(x, i), np.delete(y, i)).predict([x[i]])[0] for i in range(30)]
    scores = model.fit(x, y).loo_scores_
    assert_allclose(scores["rmse"]["model"], np.sqrt(np.mean((y - refits) ** 2)))


def test_spline_quantiles_reach_enough_rows_in_a_sparse_tail():
    random = np.random.default_rng(0)
    x = random.lognormal(0, 1.5, 3000)
    model = lm.SmoothingSpline().fit(x, np.log(x) + 0.3 * random.normal(size=3000))
    assert np.diff(model.predict_quantiles([1, 10, 30], [0.05, 0.95])).min() > 0.5


def test_loess_says_when_it_has_too_many_terms():
    X = np.random.default_rng(0).normal(size=(60, 6))
    with pytest.warns(UserWarning, match="28 terms"):
        lm.Loess().fit(X, X[:, 0])
