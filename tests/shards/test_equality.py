"""A model fitted to shards answers as one fitted to the whole table does."""

from functools import partial
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import answers
from sklearn.base import clone

import localmethods as lm
from localmethods.search import sharded
from localmethods.shards import places, sources, table

CUTS = [0, 7, 7, 300, 310, 800, 1200]
NUMBERS = ["rounded", "skewed"]


def mixed(n_rows, seed):
    random = np.random.default_rng(seed)
    rounded, skewed = random.normal(size=n_rows).round(1), random.lognormal(size=n_rows).round(1)
    frame = pd.DataFrame(
        {"rounded": rounded, "skewed": skewed, "kind": random.choice(list("abcd"), n_rows)}
    )
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        random.integers(9, size=n_rows), "D"
    )
    frame["gappy"] = np.where(random.random(n_rows) < 0.2, np.nan, random.integers(3, size=n_rows))
    values = pd.Series(
        np.sin(2 * rounded) + (frame["kind"] == "a") + random.normal(size=n_rows) / 3, name="y"
    )
    labels = pd.Series(np.array(["low", "mid", "high"])[np.digitize(values, [0, 1])], name="y")
    # Sorted, so that some shards lack a class, a category, or all of a column.
    order = np.lexsort((frame["gappy"], frame["kind"], labels))
    return [each.iloc[order].reset_index(drop=True) for each in (frame, values, labels)]


X, VALUES, LABELS = mixed(1200, 0)
Q = mixed(60, 1)[0]
WEIGHTS, COUNTS = np.random.default_rng(2).integers([0, 1], 4, (1200, 2)).T
WEIGHTS[300:310] = 0


def in_shards(frame, cuts=CUTS):
    parts = [dask.delayed(frame.iloc[a:b]) for a, b in pairwise(cuts)]
    return dd.from_delayed(parts, meta=frame.iloc[:0])


@pytest.fixture(autouse=True)
def small_pilot(monkeypatch):
    """Keep the sample from being the whole table, which would hide any reliance on it."""
    monkeypatch.setattr(table, "PILOT_ROWS", 250)
    with dask.config.set(scheduler="sync"):
        yield


def both(model, columns=X.columns, y=None, **extras):
    y = (LABELS if hasattr(model, "predict_proba") else VALUES) if y is None else y
    whole = clone(model).fit(X[columns], y, **extras)
    return whole, clone(model).fit(in_shards(X[columns]), in_shards(y, [0, 500, 1200]), **extras)


@given(
    metric=st.sampled_from(
        ["euclidean", "manhattan", "chebyshev", "gower", "hamming", "cosine", "mahalanobis"]
    ),
    cuts=st.lists(st.integers(0, 1200), max_size=7),
    k=st.sampled_from([1, 9, 700]),
)
def test_an_index_finds_the_same_rows_ties_included(metric, cuts, k):
    columns = NUMBERS if metric in ("cosine", "mahalanobis") else [*NUMBERS, "kind", "gappy"]
    whole, parts = (
        lm.NeighborIndex(each, metric)
        for each in (X[columns], in_shards(X[columns], [0, *sorted(cuts), 1200]))
    )
    (distances, rows), expected = parts.query(Q, k), whole.query(Q, k)
    assert_allclose(distances, expected[0], atol=1e-12)
    if metric in ("chebyshev", "gower", "hamming"):
        assert_array_equal(rows, expected[1])
    radius = np.median(distances[:, 0]) + 0.123
    for found, own in zip(
        parts.query_radius(Q, radius)[1], whole.query_radius(Q, radius)[1], strict=True
    ):
        assert sorted(found) == sorted(own)


def test_a_lattice_gives_the_same_rows_in_the_same_order():
    points = np.random.default_rng(0).integers(4, size=(3000, 12)).astype(float)
    index = lm.NeighborIndex(da.from_array(points, (700, 5)), method="scan")
    np.testing.assert_equal(
        index.query(points[:50], 40), lm.NeighborIndex(points).query(points[:50], 40)
    )


def test_a_shard_out_of_reach_is_not_searched(monkeypatch):
    asked, nearest = [], sharded._Shard.nearest
    monkeypatch.setattr(
        sharded._Shard, "nearest", lambda *given: asked.append(given[0]) or nearest(*given)
    )
    index = lm.NeighborIndex(da.arange(1000.0, chunks=100))
    assert index.query([350.2, 399.9], 3)[1].tolist() == [[350, 351, 349], [400, 399, 401]]
    assert len(set(asked)) == 2


@pytest.mark.parametrize(
    "model",
    [
        lm.KNNClassifier(4),
        lm.KNNClassifier(
            9, "manhattan", "robust", weights="peaked", smoothing=1, class_weight="balanced"
        ),
        lm.KNNClassifier(2, "gower", ties="all"),
        lm.RadiusClassifier(2.5, scale="range"),
        lm.KNNRegressor(12, degree=1, ridge=1, weights="distance"),
        lm.KNNRegressor(5, loss="absolute"),
        lm.RadiusRegressor(2.5, weights="tricube"),
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    "extras", [{}, {"sample_weight": WEIGHTS, "counts": COUNTS}], ids=["plain", "weighted"]
)
def test_neighbours_vote_alike(model, extras):
    whole, parts = both(model, **extras)
    if hasattr(model, "predict_proba"):
        assert_allclose(parts.predict_proba(Q), whole.predict_proba(Q), atol=1e-12)
        assert_array_equal(parts.predict(Q), whole.predict(Q))
    else:
        assert_allclose(parts.predict(Q), whole.predict(Q), atol=1e-9)
        assert_allclose(
            parts.predict_quantiles(Q, 0.37), whole.predict_quantiles(Q, 0.37), atol=1e-9
        )
    assert_allclose(parts.kneighbors(Q, 20)[0], whole.kneighbors(Q, 20)[0], atol=1e-12)
    lines = [
        each.explain(Q[:5]).sort_values(["query", "row"], ignore_index=True)
        for each in (parts, whole)
    ]
    pd.testing.assert_frame_equal(*lines)


@pytest.mark.parametrize(
    "model", [lm.KNNClassifier(), lm.KNNRegressor(), lm.RadiusRegressor([2, 3])], ids=repr
)
def test_tuning_and_calibration_are_the_same_for_a_table_that_fits_the_sample(model, monkeypatch):
    monkeypatch.setattr(table, "PILOT_ROWS", 1200)
    whole, parts = both(model)
    assert parts.best_params_ == whole.best_params_
    for name in "predict_set", "predict_interval", "typicality":
        if hasattr(model, name):
            assert_allclose(getattr(parts, name)(Q), getattr(whole, name)(Q), atol=1e-9)
    pd.testing.assert_frame_equal(pd.DataFrame(parts.loo_scores_), pd.DataFrame(whole.loo_scores_))


@pytest.mark.parametrize(
    "model", [lm.KNNRegressor(), lm.RadiusRegressor(), lm.LocalPolynomial()], ids=repr
)
@pytest.mark.filterwarnings("ignore:.*within radius")
def test_tuning_on_a_sample_serves_all_the_rows(model, monkeypatch):
    monkeypatch.setattr(table, "PILOT_ROWS", 1500)
    x = np.random.default_rng(0).uniform(size=(32_000, 1))
    y = np.sin(60 * x[:, 0]) + np.random.default_rng(1).normal(size=len(x)) / 4
    parts = clone(model).fit(da.from_array(x[2000:], 7000), y[2000:])
    whole, (low, high) = clone(model).fit(x[2000:], y[2000:]), parts.predict_interval(x[:2000]).T
    assert parts.score(x[:2000], y[:2000]) > whole.score(x[:2000], y[:2000]) - 0.003
    assert 0.87 < np.mean((low < y[:2000]) & (y[:2000] < high)) < 0.93
    assert parts.loo_scores_["rmse"]["model"] == pytest.approx(0.25, rel=0.06)


@pytest.mark.parametrize(
    "settings",
    [
        {"bandwidth": [[0.1, 0.05], [0.05, 0.2]]},
        {"bandwidth": 0.3, "kernel": "biweight", "period": {"rounded": 5}},
        {"bandwidth": 0.3, "bounds": {"skewed": (-1, None)}, "transform": {"skewed": "log"}},
    ],
    ids=["matrix", "periodic", "log"],
)
def test_densities_add_up(settings):
    whole, parts = both(lm.KernelDensity(**settings), NUMBERS, sample_weight=WEIGHTS)
    far = pd.concat([Q, Q[NUMBERS].abs() * 9])
    assert_allclose(parts.logpdf(far), whole.logpdf(far), atol=2e-6)
    assert_allclose(parts.cdf(Q), whole.cdf(Q), atol=1e-9)
    (axes, heights), (own_axes, own) = parts.grid(150), whole.grid(150)
    assert_allclose(axes, own_axes)
    assert_allclose(heights, own, atol=1e-3 * own.max())
    for derive in lambda m: m.marginal("skewed"), lambda m: m.conditional({"rounded": 0.55}):
        assert_allclose(derive(parts).ppf([0.01, 0.5]), derive(whole).ppf([0.01, 0.5]), 1e-6)
    assert np.mean(parts.sample(4000, 0)["skewed"] < 1) == pytest.approx(
        whole.marginal(1).cdf([1])[0], abs=0.03
    )


@pytest.mark.parametrize(
    "bins", [7, [[-1, 0, 0.05, 2], [0, 1, 5]], 3000], ids=["equal", "given", "sparse"]
)
@pytest.mark.filterwarnings("ignore:Left out")
def test_histograms_add_up(bins):
    whole, parts = both(
        lm.Histogram(bins), ["rounded", "gappy"], sample_weight=WEIGHTS, counts=COUNTS
    )
    assert_allclose(parts.counts_, whole.counts_)
    assert_array_equal(parts.occupied_, whole.occupied_)


@pytest.mark.parametrize(
    "model",
    [
        lm.KernelDensity(),
        lm.KernelDensity("dpi", period=7),
        lm.KernelDensity(bounds=(-9, None), transform="log"),
        lm.Histogram(),
        lm.Histogram("fd", limits=(0, 1)),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:Left out")
def test_one_column_is_tuned_on_peaks_too_faint_for_the_pilot(model, monkeypatch):
    monkeypatch.setattr(table, "PILOT_ROWS", 3000)
    random = np.random.default_rng(0)
    peaks = random.integers(-5, 5, 20_000) / 5 + random.normal(size=20_000) / 100
    x, weights = np.sort(np.append(random.normal(size=80_000), peaks)), random.random(100_000)
    parts, whole = (clone(model).fit(each, None, weights) for each in (da.from_array(x, 30_000), x))
    if hasattr(whole, "edges_"):
        assert len(parts.edges_) == pytest.approx(len(whole.edges_), rel=0.02)
    else:
        assert parts.bandwidth_ == pytest.approx(whole.bandwidth_, rel=0.02)


def test_a_kernel_in_two_columns_narrows_only_for_detail_that_all_the_rows_show(monkeypatch):
    monkeypatch.setattr(table, "PILOT_ROWS", 1500)
    random = np.random.default_rng(0)
    noise = random.normal(size=(30_000, 2))
    dots = random.integers(50, size=noise.shape) + noise / 20
    assert lm.KernelDensity().fit(da.from_array(dots, 9000)).bandwidth_.max() < 0.1
    for smooth in noise, np.tile(noise[:10_000], (3, 1)):
        parts, whole = (lm.KernelDensity().fit(x) for x in (da.from_array(smooth, 9000), smooth))
        assert parts.bandwidth_ == pytest.approx(whole.bandwidth_, rel=0.25)


@pytest.mark.parametrize("place", [np.asarray, partial(da.from_array, chunks=9000)])
def test_a_bayes_classifier_finds_detail_that_its_trial_is_too_small_for(place):
    x = np.random.default_rng(0).random((31_000, 2))
    y = np.sin(100 * x[:, 0]) * np.sin(100 * x[:, 1]) > 0
    model = lm.KernelDensityClassifier().fit(place(x[1000:]), y[1000:])
    assert model.score(x[:1000], y[:1000]) > 0.8
    assert model.loo_scores_["accuracy"]["model"] == pytest.approx(
        model.score(x[:1000], y[:1000]), abs=0.04
    )


@pytest.mark.parametrize("columns", [["kind"], ["skewed", "kind"]], ids=str)
@pytest.mark.parametrize("model", [lm.NaiveBayes(bandwidth=0.3), lm.KernelDensityClassifier(0.3)])
def test_bayes_scores_leave_sampled_rows_out_from_among_all(model, columns):
    whole, parts = (each.loo_scores_["log_loss"]["model"] for each in both(model, columns))
    assert parts == pytest.approx(whole, rel=0.04)


@pytest.mark.parametrize(
    "model",
    [
        lm.KernelDensity(1.0),
        lm.KernelDensity([[1, 0.5], [0.5, 1]], "biweight"),
        lm.KernelDensity(1.0, period=[1000, None], bounds=[None, (0, None)]),
        lm.KernelDensity(1.0, lambda u: (abs(u) < 1) * 1.5 * u**2),
        lm.LocalPolynomial(1.0),
        lm.KernelDensityClassifier(1.0),
    ],
    ids=["plain", "tilted", "folded", "own kernel", "smoother", "classifier"],
)
def test_a_shard_out_of_reach_is_not_summed(model, monkeypatch):
    x = np.column_stack([np.arange(0, 1000, 0.5), np.random.default_rng(0).random(2000)])
    y, queries = np.arange(2000) % 3, np.array([[0.1, 0.5], [350, 0.2], [399.9, 0.5]])
    parts, whole = clone(model).fit(da.from_array(x, 200), y), clone(model).fit(x, y)
    name = next(each for each in ("pdf", "predict_proba", "predict") if hasattr(model, each))
    asked, ask = set(), places.Placed._ask
    monkeypatch.setattr(places.Placed, "_ask", lambda *a: asked.update(a[1]) or ask(*a))
    assert_allclose(getattr(parts, name)(queries), getattr(whole, name)(queries), 2e-6)
    assert asked == {0, 3, 4} | ({9} if getattr(model, "period", None) else set())


def test_a_class_is_summed_from_far_shards_if_the_near_ones_lack_it():
    x, y = np.arange(0, 60, 0.1), np.arange(600) >= 500
    for model in lm.NaiveBayes(bandwidth=1.0), lm.KernelDensityClassifier(1.0):
        parts, whole = (clone(model).fit(each, y) for each in (da.from_array(x, 100), x))
        assert_allclose(parts.predict_log_proba(x[::50]), whole.predict_log_proba(x[::50]), 0, 1e-6)


def test_bands_know_of_rows_that_the_pilot_lacks():
    random = np.random.default_rng(0)
    x = np.append(random.random(30_000), np.linspace(1, 3, 60))
    y = x + random.normal(size=len(x))
    parts, whole = (
        np.ptp(lm.LocalPolynomial(0.1).fit(each, y).confidence_interval([1.5, 2, 2.5]), axis=1)
        for each in (da.from_array(x, 9000), x)
    )
    assert parts == pytest.approx(whole, rel=0.25)


@pytest.mark.parametrize(
    ("model", "columns"),
    [
        (lm.NadarayaWatson([0.2, 0.1]), ["rounded", "kind"]),
        (lm.LocalPolynomial(0.5, degree=2), NUMBERS),
        (lm.LocalPolynomial(0.3), ["skewed"]),
    ],
    ids=repr,
)
def test_smoothers_add_up(model, columns):
    whole, parts = both(model, columns, sample_weight=WEIGHTS, counts=COUNTS)
    assert_allclose(parts.predict(Q), whole.predict(Q), atol=1e-5)
    assert_allclose(parts.derivative(Q), whole.derivative(Q), atol=1e-4)


@pytest.mark.parametrize(
    ("model", "columns"),
    [
        (lm.NaiveBayes("gaussian"), X.columns),
        (lm.NaiveBayes(bandwidth=0.4), [*NUMBERS, "kind", "gappy"]),
        (lm.KernelDensityClassifier([[0.1, 0.05], [0.05, 0.2]]), NUMBERS),
    ],
    ids=repr,
)
def test_bayes_classifiers_add_up(model, columns):
    whole, parts = both(model, columns, sample_weight=WEIGHTS, counts=COUNTS)
    many = pd.concat([Q] * 70).assign(skewed=np.linspace(0, 40, 4200))
    for queries in Q.assign(rounded=Q["rounded"].mask(Q.index < 9)), many:
        assert_allclose(parts.predict_proba(queries), whole.predict_proba(queries), atol=1e-5)


def test_queries_in_shards_give_a_lazy_result():
    for model in both(lm.KNNClassifier(5)):
        queries = in_shards(Q, [0, 0, 25, 60])
        shares = model.predict_proba(queries)
        assert isinstance(shares, da.Array)
        assert_allclose(shares.compute(), model.predict_proba(Q))
        assert_array_equal(model.predict(queries).compute(), model.predict(Q))
        assert_array_equal(model.explain(queries).compute()["query"], model.explain(Q)["query"])
    points = X[NUMBERS].to_numpy()
    distances, rows = lm.NeighborIndex(points).query(da.from_array(points, 500), k=3)
    assert distances.shape == (1200, 3)
    assert_array_equal(rows.compute(), lm.NeighborIndex(points).query(points, 3)[1])


@pytest.mark.parametrize(
    "model",
    [
        lm.KNNClassifier(5),
        lm.KNNRegressor(),
        lm.KernelDensity(0.3),
        lm.LocalPolynomial(0.5),
        lm.NaiveBayes(bandwidth=0.3),
        lm.KernelDensityClassifier(0.3),
        lm.NeighborsTransformer(3),
    ],
    ids=repr,
)
def test_a_mapped_array_is_streamed_saved_and_mapped_again(model, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "LEAST_MAPPED_BYTES", 1000)
    monkeypatch.setattr(sources, "STREAMED_CELLS", 700)
    points, queries = X[NUMBERS].to_numpy(), Q[NUMBERS].to_numpy()
    np.save(tmp_path / "x.npy", points)
    y = LABELS if hasattr(model, "predict_proba") else VALUES
    streamed = clone(model).fit(np.load(tmp_path / "x.npy", mmap_mode="r"), y)
    lm.save(streamed, tmp_path / "m")
    whole = clone(model).set_params(**getattr(streamed, "best_params_", {}))
    mapped, loaded = (lm.load(tmp_path / "m", mmap=each) for each in (True, False))
    assert getattr(mapped, "_index", mapped)._held
    expected = answers(
        loaded if model.get_params().get("n_neighbors") == "auto" else whole.fit(points, y), queries
    )
    for each in streamed, mapped, loaded:
        assert_allclose(answers(each, queries), expected, atol=1e-5)
        assert_allclose(answers(each, queries[:2]), expected[:2], atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        lm.Loess(),
        lm.SmoothingSpline(),
        lm.KNNDensity(),
        lm.BayesianKNNClassifier(),
        lm.KNNClassifier(prototypes="hart"),
        lm.KernelDensity(adaptive="abramson"),
    ],
    ids=repr,
)
def test_the_rest_refuse_clearly(model):
    with pytest.raises(ValueError, match=r"cannot take a Dask collection.*compute"):
        model.fit(da.arange(50.0), np.arange(50) % 2)


def test_what_needs_every_row_says_so():
    knn, curve = both(lm.KNNRegressor(5))[1], both(lm.NadarayaWatson(1.0), NUMBERS)[1]
    for ask in lambda: knn.loo_predictions_, knn.kneighbors, lambda: curve.explain(Q):
        with pytest.raises(ValueError, match="in shards"):
            ask()
    with pytest.raises(ValueError, match="X has 1,200 rows but y has 60"):
        knn.fit(in_shards(X), VALUES[:60])
    with pytest.raises(ValueError, match=r"'skewed' contains infinity \(row 900\)"):
        knn.fit(in_shards(X.assign(skewed=X["skewed"].mask(X.index == 900, np.inf))), VALUES)


def test_a_lazy_result_and_a_score_are_those_of_the_model_as_it_was():
    model, y = lm.KNNRegressor(5), VALUES.to_numpy().copy()
    expected, lazy = model.fit(in_shards(X), y).predict(Q), model.predict(in_shards(Q, [0, 60]))
    y *= 9
    assert_allclose(model.predict(Q), expected)
    assert model.score(in_shards(X), in_shards(VALUES)) == pytest.approx(model.score(X, VALUES))
    model.fit(X, -y)
    assert_allclose(lazy.compute(), expected)


def test_shards_that_know_only_some_ordered_levels_agree_on_their_order():
    frame = pd.DataFrame({"level": list("aaccbb"), "x": np.arange(6.0)})
    ordered = {"level": pd.CategoricalDtype(ordered=True)}
    parts = lm.NeighborIndex(dd.from_pandas(frame, npartitions=3).astype(ordered))
    np.testing.assert_equal(
        parts.query(frame, 6), lm.NeighborIndex(frame.astype(ordered)).query(frame, 6)
    )


def test_a_value_too_rare_for_the_pilot_still_shows_the_rounding():
    x = (np.arange(20_000) >= 19_998) * 1.0
    parts, whole = (lm.KernelDensity().fit(each) for each in (da.from_array(x, 7000), x))
    assert parts.bandwidth_ == pytest.approx(whole.bandwidth_, rel=0.02)


def test_a_reach_that_was_guessed_too_short_is_searched_again():
    random = np.random.default_rng(0)
    # Every shard spans the same box, but only one has rows near its middle.
    points = np.vstack([random.normal(size=(300, 3)) / 50, random.uniform(-1, 1, (2100, 3))])
    points[0], points[1] = -1, 1
    queries = np.vstack([points[2:20], random.uniform(-1, 1, (40, 3))])
    np.testing.assert_equal(
        lm.NeighborIndex(da.from_array(points, 300)).query(queries, 200),
        lm.NeighborIndex(points).query(queries, 200),
    )
