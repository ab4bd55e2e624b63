"""The less common paths: other metrics and kernels, weights, gaps, intervals and pictures."""

import io
import math
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsTransformer

import localmethods as lm
from benchmarks.wide import rivals
from benchmarks.wide.rivals import Job, in_r, scipy_tree
from benchmarks.wide.tables import Data, make
from benchmarks.wide.timing import measure, shown

_SIZES = (100, 10_000, 1_000_000)
_FEW = 100
_PEER_PATIENCE = 20


class Path(NamedTuple):
    """A fit and the answers to some queries, on one kind of table."""

    name: str
    shape: str
    n_columns: int
    ours: Job
    peer: str = ""
    theirs: Job | None = None


def _search(metric: str, k: int = 10, **settings: Any) -> Job:
    return lambda data: lm.NeighborIndex(data.X, metric, **settings).query(
        data.Q, min(k, len(data.X))
    )


def _fitted(model: Any, data: Data, is_weighted: bool = False) -> Any:
    y = data.classes if hasattr(model, "predict_proba") else data.y
    return model.fit(data.X, y, data.weights if is_weighted else None)


def _ask(
    model: Any, method: str, *arguments: Any, most: int | None = None, is_weighted: bool = False
) -> Job:
    return lambda d: getattr(_fitted(model, d, is_weighted), method)(d.Q[:most], *arguments)


def _use(model: Any, use: Callable[[Any], Any]) -> Job:
    return lambda data: use(_fitted(model, data))


def _drawn(axes: Any) -> None:
    from matplotlib import pyplot

    axes.figure.savefig(io.BytesIO(), format="png")
    pyplot.close("all")


def _plot(name: str, model: Any = None) -> Job:
    return lambda d: _drawn(getattr(lm.plot, name)(d.X if model is None else _fitted(model, d)))


def _saved_and_loaded(model: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        lm.save(model, f"{folder}/model")
        return lm.load(f"{folder}/model")


def _bandwidth(method: str) -> Job:
    return lambda data: lm.select_bandwidth(data.X, method)


def _kdepy_isj(data: Data) -> Any:
    from KDEpy.bw_selection import improved_sheather_jones

    return improved_sheather_jones(data.X)


def _tomek_links(data: Data) -> Any:
    from imblearn.under_sampling import TomekLinks

    return TomekLinks(sampling_strategy="all", n_jobs=-1).fit_resample(data.X, data.classes)


_SKLEARN, _SCIPY = "scikit-learn", "SciPy"
_knn, _regressor, _density = lm.KNNClassifier, lm.KNNRegressor, lm.KernelDensity
_loess = 'predict(loess(y ~ x, span = 0.3, statistics = "none"{}), q)'.format

PATHS = [
    Path(
        "Search, k = 1", "heavy-tailed", 2, _search("euclidean", 1), "pykdtree", rivals.pykdtree(1)
    ),
    Path(
        "Search, k = 200", "flights", 4, _search("euclidean", 200), "pykdtree", rivals.pykdtree(200)
    ),
    Path(
        "Search, k = 1,000",
        "clustered",
        3,
        _search("euclidean", 1000),
        "pykdtree",
        rivals.pykdtree(1000),
    ),
    Path("Search", "clustered", 40, _search("euclidean"), "faiss", rivals.faiss),
    Path("Search", "heavy-tailed", 40, _search("euclidean"), "faiss", rivals.faiss),
    Path(
        "Search, recall 0.9",
        "clustered",
        40,
        _search("euclidean", recall=0.9),
        "faiss",
        rivals.faiss,
    ),
    Path(
        "Search, Manhattan",
        "heavy-tailed",
        5,
        _search("manhattan"),
        _SCIPY,
        scipy_tree("query", 10, p=1),
    ),
    Path(
        "Search, Manhattan",
        "clustered",
        20,
        _search("manhattan"),
        _SCIPY,
        scipy_tree("query", 10, p=1),
    ),
    Path(
        "Search, Chebyshev",
        "duplicated",
        5,
        _search("chebyshev"),
        _SCIPY,
        scipy_tree("query", 10, p=np.inf),
    ),
    Path(
        "Search, Minkowski 1.7",
        "clustered",
        5,
        _search("minkowski", metric_params={"p": 1.7}),
        _SCIPY,
        scipy_tree("query", 10, p=1.7),
    ),
    Path(
        "Search, Mahalanobis",
        "flights",
        4,
        _search("mahalanobis"),
        _SKLEARN,
        lambda d: rivals.nearest_neighbors(
            metric="mahalanobis", metric_params={"V": np.cov(d.X.T)}, algorithm="ball_tree"
        )(d),
    ),
    Path("Search, cosine", "heavy-tailed", 20, _search("cosine"), "faiss", rivals.faiss),
    Path(
        "Search, Hamming",
        "duplicated",
        6,
        _search("hamming"),
        _SKLEARN,
        rivals.nearest_neighbors(metric="hamming"),
    ),
    Path(
        "Search, haversine",
        "clustered",
        2,
        lambda d: _search("haversine", metric_params={"degrees": False})(
            d._replace(X=d.X / 4, Q=d.Q / 4)
        ),
        _SKLEARN,
        lambda d: rivals.nearest_neighbors(metric="haversine")(d._replace(X=d.X / 4, Q=d.Q / 4)),
    ),
    Path("Search, Gower", "categorical", 8, _search("gower")),
    Path(
        "Search, cover tree",
        "clustered",
        3,
        _search("euclidean", method="cover_tree"),
        "`BallTree`",
        rivals.nearest_neighbors(algorithm="ball_tree"),
    ),
    Path(
        "`query_radius`",
        "clustered",
        3,
        lambda d: lm.NeighborIndex(d.X).query_radius(d.Q, 0.05),
        _SCIPY,
        scipy_tree("query_ball_point", 0.05),
    ),
    Path(
        "`pairwise_distances` to 100 rows",
        "clustered",
        3,
        lambda d: lm.pairwise_distances(d.X, d.Q[:_FEW]),
        _SCIPY,
        lambda d: cdist(d.X, d.Q[:_FEW]),
    ),
    Path(
        "`pairwise_distances` to 100 rows",
        "clustered",
        40,
        lambda d: lm.pairwise_distances(d.X, d.Q[:_FEW]),
        _SCIPY,
        lambda d: cdist(d.X, d.Q[:_FEW]),
    ),
    Path(
        "`NeighborsTransformer`",
        "flights",
        3,
        lambda d: lm.NeighborsTransformer().fit_transform(d.X),
        _SKLEARN,
        lambda d: KNeighborsTransformer(n_jobs=-1).fit_transform(d.X),
    ),
    Path(
        "`KNNClassifier(15)`",
        "heavy-tailed",
        3,
        _ask(_knn(15), "predict"),
        _SKLEARN,
        rivals.scaled("KNeighborsClassifier", 15),
    ),
    Path(
        "`KNNClassifier(15)`",
        "clustered",
        40,
        _ask(_knn(15), "predict"),
        _SKLEARN,
        rivals.scaled("KNeighborsClassifier", 15),
    ),
    Path(
        "the same, random ties",
        "duplicated",
        2,
        _ask(_knn(15, ties="random"), "predict"),
        _SKLEARN,
        rivals.scaled("KNeighborsClassifier", 15),
    ),
    Path(
        "`KNNRegressor(15)`",
        "categorical",
        8,
        _ask(_regressor(15), "predict"),
        _SKLEARN,
        rivals.pipeline,
    ),
    Path(
        "`KNNRegressor(15)`", "gaps", 6, _ask(_regressor(15), "predict"), _SKLEARN, rivals.pipeline
    ),
    Path(
        "the same, `predict_quantiles`",
        "duplicated",
        2,
        _ask(_regressor(15), "predict_quantiles", [0.1, 0.9]),
    ),
    Path(
        "`RadiusRegressor(0.1)`",
        "clustered",
        2,
        _ask(lm.RadiusRegressor(0.1), "predict"),
        _SKLEARN,
        rivals.scaled("RadiusNeighborsRegressor", 0.1),
    ),
    Path("`KNNClassifier()`, `predict_set`", "flights", 8, _ask(_knn(), "predict_set")),
    Path(
        "the same, weighted, `typicality`",
        "categorical",
        20,
        _ask(_knn(), "typicality", is_weighted=True),
    ),
    Path("the same, `explain`", "gaps", 6, _ask(_knn(), "explain")),
    Path(
        "`KNNRegressor()`, `predict_interval`",
        "heavy-tailed",
        20,
        _ask(_regressor(), "predict_interval"),
    ),
    Path("the same, absolute loss", "flights", 8, _ask(_regressor(loss="absolute"), "predict")),
    Path(
        "Bayesian kNN to k = 50, `credible_interval`",
        "clustered",
        2,
        _ask(lm.BayesianKNNClassifier(50), "credible_interval"),
    ),
    Path("`condense`, FCNN", "clustered", 2, lambda d: lm.condense(d.X, d.classes, "fcnn")),
    Path(
        "`edit`, Tomek",
        "heavy-tailed",
        3,
        lambda d: lm.edit(d.X, d.classes, "tomek"),
        "imbalanced-learn",
        _tomek_links,
    ),
    Path("`save` and `load`", "flights", 8, _use(_regressor(15), _saved_and_loaded)),
    Path(
        "Density, weighted",
        "heavy-tailed",
        2,
        _ask(_density(0.2), "pdf", is_weighted=True),
        _SKLEARN,
        rivals.sklearn_density("gaussian", 0.2, True),
    ),
    Path(
        "Density, Epanechnikov",
        "clustered",
        2,
        _ask(_density(0.02, "epanechnikov"), "pdf"),
        _SKLEARN,
        rivals.sklearn_density("epanechnikov", 0.05),
    ),
    Path(
        "Density",
        "clustered",
        20,
        _ask(_density(), "pdf"),
        _SCIPY,
        rivals.scipy_density(lambda kde, d: kde(d.Q.T)),
    ),
    Path(
        "Density, own kernel",
        "flights",
        1,
        _ask(_density(kernel=lambda u: np.exp(-abs(u)) / 2), "pdf"),
        _SKLEARN,
        rivals.sklearn_density("exponential", 1.0),
    ),
    Path("Density, Abramson", "heavy-tailed", 1, _ask(_density(adaptive="abramson"), "pdf")),
    Path("Density, Breiman", "clustered", 2, _ask(_density(adaptive="breiman"), "pdf")),
    Path("Density, balloon", "flights", 2, _ask(_density(adaptive="balloon"), "pdf")),
    Path("Density, periodic", "heavy-tailed", 2, _ask(_density(period=6), "pdf")),
    Path(
        "Density, `cdf`",
        "heavy-tailed",
        1,
        _ask(_density(), "cdf"),
        _SCIPY,
        rivals.scipy_density(lambda kde, d: [kde.integrate_box_1d(-np.inf, q) for q in d.Q[:, 0]]),
    ),
    Path("Density, `cdf`", "clustered", 2, _ask(_density(), "cdf")),
    Path(
        "Density, `ppf`",
        "flights",
        1,
        _use(_density(), lambda m: m.ppf(np.linspace(0.01, 0.99, 99))),
    ),
    Path(
        "Density, `sample`",
        "clustered",
        3,
        _use(_density(), lambda m: m.sample(10**6)),
        _SCIPY,
        rivals.scipy_density(lambda kde, d: kde.resample(10**6)),
    ),
    Path(
        "Density, `conditional` and `grid`",
        "clustered",
        3,
        _use(_density(), lambda m: m.conditional({0: 0.5}).grid()),
    ),
    Path(
        "Density, `modes` and `levels`",
        "flights",
        2,
        _use(_density(), lambda m: (m.modes(), m.levels(0.9))),
    ),
    Path(
        "`Histogram`",
        "heavy-tailed",
        1,
        lambda d: lm.Histogram("fd").fit(d.X),
        "NumPy",
        lambda d: np.histogram(d.X, "fd"),
    ),
    Path(
        "`Histogram`",
        "clustered",
        3,
        lambda d: lm.Histogram(30).fit(d.X),
        "NumPy",
        lambda d: np.histogramdd(d.X, 30),
    ),
    Path(
        "`KNNDensity(50)`",
        "heavy-tailed",
        3,
        _ask(lm.KNNDensity(50), "pdf"),
        "pykdtree",
        rivals.pykdtree(50),
    ),
    Path("Bandwidth, `ucv`", "clustered", 1, _bandwidth("ucv"), "R", in_r("bw.ucv(x)")),
    Path("Bandwidth, `dpi`", "flights", 1, _bandwidth("dpi"), "R", in_r("KernSmooth::dpik(x)")),
    Path("Bandwidth, `isj`", "heavy-tailed", 1, _bandwidth("isj"), "KDEpy", _kdepy_isj),
    Path(
        "Bandwidth, `plugin`",
        "clustered",
        2,
        _bandwidth("plugin"),
        "R ks",
        in_r("ks::Hpi(x, binned = TRUE)"),
    ),
    Path("Bandwidth, `mlcv`", "clustered", 1, _bandwidth("mlcv")),
    Path(
        "`NadarayaWatson(0.2)`, tricube",
        "heavy-tailed",
        2,
        _ask(lm.NadarayaWatson(0.2, "tricube"), "predict"),
        "statsmodels",
        rivals.statsmodels_regression("lc"),
    ),
    Path("`NadarayaWatson()`", "categorical", 8, _ask(lm.NadarayaWatson(), "predict")),
    Path(
        "the same, 100 quantiles",
        "flights",
        1,
        _ask(lm.NadarayaWatson(), "predict_quantiles", 0.9, most=_FEW),
    ),
    Path(
        "`LocalPolynomial(0.2)`",
        "clustered",
        6,
        _ask(lm.LocalPolynomial(0.2), "predict"),
        "statsmodels",
        rivals.statsmodels_regression("ll"),
    ),
    Path(
        "`LocalPolynomial()`, `derivative`",
        "heavy-tailed",
        1,
        _ask(lm.LocalPolynomial(degree=2), "derivative", is_weighted=True),
    ),
    Path(
        "the same, `confidence_interval`",
        "flights",
        2,
        _ask(lm.LocalPolynomial(), "confidence_interval"),
    ),
    Path(
        "the same, `explain` of a row",
        "clustered",
        1,
        _ask(lm.LocalPolynomial(), "explain", most=1),
    ),
    Path("`Loess(0.3)`", "heavy-tailed", 1, _ask(lm.Loess(0.3), "predict"), "R", in_r(_loess(""))),
    Path("`Loess(0.3)`", "clustered", 2, _ask(lm.Loess(0.3), "predict"), "R", in_r(_loess(""))),
    Path(
        "the same, robust",
        "flights",
        2,
        _ask(lm.Loess(0.3, robust=True), "predict"),
        "R",
        in_r(_loess(', family = "symmetric"')),
    ),
    Path("`Loess()`, `predict_interval`", "clustered", 1, _ask(lm.Loess(), "predict_interval")),
    Path(
        "`SmoothingSpline()`, `confidence_interval`",
        "heavy-tailed",
        1,
        _ask(lm.SmoothingSpline(), "confidence_interval"),
    ),
    Path(
        "`NaiveBayes`, Gaussian",
        "clustered",
        20,
        _ask(lm.NaiveBayes("gaussian"), "predict"),
        _SKLEARN,
        _ask(GaussianNB(), "predict"),
    ),
    Path("`NaiveBayes()`, `explain`", "categorical", 20, _ask(lm.NaiveBayes(), "explain")),
    Path("`KernelDensityClassifier()`", "gaps", 6, _ask(lm.KernelDensityClassifier(), "predict")),
    Path(
        "`KernelDensityClassifier()`", "flights", 8, _ask(lm.KernelDensityClassifier(), "predict")
    ),
    Path("`check_locality`", "heavy-tailed", 20, lambda d: lm.theory.check_locality(d.X)),
    Path(
        "`check_bayes_error`", "flights", 8, lambda d: lm.theory.check_bayes_error(d.X, d.classes)
    ),
    Path("`plot.density`", "heavy-tailed", 1, _plot("density")),
    Path("`plot.contours`", "clustered", 2, _plot("contours")),
    Path("`plot.smooth`", "flights", 1, _plot("smooth", lm.LocalPolynomial())),
    Path("`plot.decision_regions`", "clustered", 2, _plot("decision_regions", _knn(15))),
]


def run(only: str) -> bool:
    """Print each path's times, and return whether all ended and none was slower than its peer."""
    sizes = " | ".join(f"{size:,} rows" for size in _SIZES)
    print(f"| Job | Table | {sizes} | Peer | Peer's | Ratio |\n|---|---|--:|--:|--:|---|--:|--:|")
    passed = True
    for path in (path for path in PATHS if only in path.name):
        table = partial(make, path.shape, n_columns=path.n_columns)
        times = [measure(path.ours, table, size) for size in _SIZES]
        cells = [
            path.name,
            f"{path.shape} × {path.n_columns}",
            *map(shown, times),
            path.peer,
            "",
            "",
        ]
        passed &= math.isfinite(sum(times))
        if path.theirs:
            patience = max(_PEER_PATIENCE, math.ceil(2 * np.fmin(times[-1], 60)))
            theirs = measure(path.theirs, table, _SIZES[-1], patience=patience)
            ratio = min(theirs, patience) / times[-1]
            passed &= ratio >= 1
            verdict = f"{'> ' * (theirs == math.inf)}{ratio:.1f}{' SLOWER' * (ratio < 1)}"
            cells[-2:] = shown(theirs, patience), verdict
        print(f"| {' | '.join(cells)} |", flush=True)
    return passed
