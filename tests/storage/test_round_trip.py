import datetime as dt
import json
import pickle
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import saved_models
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.exceptions import NotFittedError

import localmethods as lm
from localmethods.storage.models import MODELS

RELEASED = sorted(saved_models.FOLDER.glob("version-*/*.lm"))
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 3)).round(1)
Q = RANDOM.normal(size=(40, 3))
VALUES = X[:, 0] ** 2 + RANDOM.normal(size=300)
LABELS = np.where(VALUES > 1, "high", "low")
WEIGHTS, COUNTS = RANDOM.integers(0, 4, 300) / 7, RANDOM.integers(0, 3, 300)


@pytest.fixture
def again(tmp_path):
    def call(model):
        lm.save(model, tmp_path / "model.lm")
        return lm.load(tmp_path / "model.lm")

    return call


@pytest.fixture(scope="module")
def models():
    return saved_models.models()


def public_state(model):
    return {name: value for name, value in vars(model).items() if not name.startswith("_")}


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_released_files_still_give_their_answers(path):
    expected = json.loads((path.parent / "answers.json").read_text())[path.stem]
    assert_allclose(saved_models.answers(lm.load(path)), expected, rtol=1e-5, atol=1e-9)


def test_every_model_has_a_released_file():
    public = {name for name in lm.__all__ if hasattr(getattr(lm, name), "_saved")}
    assert public == set(MODELS) == {path.stem.split("-")[0] for path in RELEASED}


def test_a_loaded_model_is_the_saved_one(models, again, tmp_path):
    for model in models.values():
        loaded = again(model)
        assert_array_equal(saved_models.answers(loaded), saved_models.answers(model))
        np.testing.assert_equal(public_state(loaded), public_state(model))
        first = (tmp_path / "model.lm").read_bytes()
        again(pickle.loads(pickle.dumps(loaded)))
        assert (tmp_path / "model.lm").read_bytes() == first


def test_intervals_explanations_and_scores_survive(models, again):
    queries = saved_models.penguins()[1]
    for name in "KNNRegressor", "LocalPolynomial", "Loess", "SmoothingSpline":
        model, loaded = models[name], again(models[name])
        assert_array_equal(loaded.predict_interval(queries), model.predict_interval(queries))
        assert_array_equal(loaded.typicality(queries), model.typicality(queries))
        assert loaded.explain(queries).equals(model.explain(queries))
        assert loaded.loo_scores_ == model.loo_scores_
    model, loaded = models["KNNClassifier"], again(models["KNNClassifier"])
    assert loaded.loo_curve_ == model.loo_curve_
    assert_array_equal(loaded.loo_predictions_, model.loo_predictions_)
    assert_array_equal(loaded.predict_set(queries), model.predict_set(queries))


@pytest.mark.parametrize(
    "model",
    [
        lm.KNNClassifier(range(1, 9), "cosine", class_weight={"high": 2.0}, ties="random"),
        lm.KNNClassifier(3, "mahalanobis", prototypes=["wilson", ("hart", 3)]),
        lm.KNNClassifier(
            prototypes="fcnn", loss=pd.DataFrame([[0, 3], [1, 0]], *[["high", "low"]] * 2)
        ),
        lm.KNNClassifier(5, "minkowski", metric_params={"p": np.inf}, index="cover_tree"),
        lm.KNNRegressor(loss="pinball", quantile=0.8, feature_weights=np.array([1, 0, 2.5])),
        lm.BayesianKNNClassifier(
            9, beta_prior=stats.gamma(2, scale=3), inference="mcmc", n_draws=400
        ),
        lm.KernelDensity([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]], lm.Kernel("biweight")),
        lm.KernelDensity(adaptive="balloon", period={0: 9.0}, bounds={1: (-9, None)}),
        lm.Histogram(200),
        lm.KNNDensity(4, "manhattan"),
        lm.NadarayaWatson([0.5, None, 2], loss="absolute"),
        lm.KernelDensityClassifier("normal", priors={"high": 1, "low": 3}),
        lm.NaiveBayes("gaussian", priors="uniform"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_settings_weights_and_counts_survive(model, again):
    model.fit(X, LABELS if hasattr(model, "predict_proba") else VALUES, WEIGHTS, COUNTS)
    assert_allclose(saved_models.answers(again(model), Q), saved_models.answers(model, Q), 1e-13)


def test_every_kind_of_column_name_and_label_survives(again):
    rows = np.arange(60)
    table = pd.DataFrame(
        {
            ("a", 1): pd.cut(rows, 3),
            "$ü": pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(rows**3, "ns"),
            7: 2**60 + rows,
            "flag": rows % 2 == 0,
            "price": pd.Categorical([Decimal(int(row % 3)) for row in rows]),
            "day": pd.Categorical([dt.date(2024, 1, 1 + row % 4) for row in rows]),
            "wait": pd.to_timedelta(rows % 7, "h"),
        }
    )
    y = pd.DataFrame({"text": np.where(rows % 3, "", "a\0"), "truth": rows > 20, "code": rows % 2})
    model = lm.KNNClassifier(3).fit(table, y)
    loaded = again(model)
    assert_array_equal(loaded.predict(table), model.predict(table))
    pd.testing.assert_frame_equal(loaded.explain(table), model.explain(table))


@pytest.mark.parametrize("method", ["kd_tree", "scan", "cover_tree"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_an_index_survives(again, metric, method):
    index = lm.NeighborIndex(np.tile(X.round(), (9, 1)), metric, method)
    np.testing.assert_equal(again(index).query(Q, 30), index.query(Q, 30))


def test_sparse_and_precomputed_tables_survive(again):
    rows = sparse.csr_array(X * (X > 0.5))
    distances = lm.pairwise_distances(X)
    for table, settings in (rows, {}), (distances, {"metric": "precomputed"}):
        for prototypes in None, "hart":
            model = lm.KNNClassifier(1, prototypes=prototypes, **settings).fit(table, LABELS)
            np.testing.assert_equal(again(model).kneighbors(table), model.kneighbors(table))


def test_a_derived_density_survives(again):
    whole = lm.KernelDensity(np.cov(X.T), adaptive="breiman").fit(X)
    for density, points in (whole.marginal(0), Q[:, 0]), (whole.conditional({0: 1}), Q[:, 1:]):
        assert_array_equal(again(density).pdf(points), density.pdf(points))
        assert_array_equal(again(density).sample(5, 0), density.sample(5, 0))


def test_settings_changed_after_the_fit_are_not_saved_with_it(again):
    model = lm.KNNRegressor(3).fit(X, VALUES)
    expected = model.predict(Q)
    assert_array_equal(again(model.set_params(n_neighbors=9, scale=None)).predict(Q), expected)


def test_prototypes_save_only_the_kept_rows(tmp_path):
    model = lm.KNNClassifier(prototypes=["wilson", "hart"]).fit(X, LABELS)
    lm.save(model, tmp_path / "model.lm")
    with np.load(tmp_path / "model.lm") as arrays:
        assert_array_equal(arrays["state/table/cells"], X[arrays["state/table/row_numbers"]])
        assert_array_equal(np.sort(arrays["state/table/row_numbers"]), model.prototype_indices_)
    assert zipfile.ZipFile(tmp_path / "model.lm").testzip() is None


def test_what_cannot_be_saved_is_named_and_the_old_file_stays(tmp_path):
    path = tmp_path / "model.lm"
    path.write_text("old")
    with pytest.raises(ValueError, match="params/metric is a function"):
        lm.save(lm.KNNRegressor(1, lambda a, b: abs(a - b).sum()).fit(X[:5], VALUES[:5]), path)
    with pytest.raises(NotFittedError):
        lm.save(lm.Loess(), path)
    with pytest.raises(TypeError, match=r"save\(model, path\)"):
        lm.save(path, lm.Loess())
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(*arguments, **settings):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.lm"
    path.write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array_header_1_0", fail)
    with pytest.raises(OSError, match=r"No space.*model\.lm"):
        lm.save(lm.Histogram().fit(VALUES), path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
