"""The races for search, tuning and prediction."""

from functools import partial
from typing import Any

import numpy as np

import localmethods as lm
from benchmarks import datasets
from benchmarks.racing import Race, Timed, run_r

_GOWER_IN_R = """
rows <- read.csv("rows.csv", stringsAsFactors = TRUE)
top <- function() gower::gower_topn(rows[20001:22000, ], rows[1:20000, ], n = 5, nthread = threads)
threads <- parallel::detectCores()
seconds <- system.time(found <- top())[["elapsed"]]
cat(seconds, found$distance)
"""


def search(X: Any, Q: Any) -> Any:
    return lm.NeighborIndex(X).query(Q, 10)[0]


def search_pykdtree(X: Any, Q: Any) -> Any:
    from pykdtree.kdtree import KDTree

    return KDTree(X).query(Q, 10)[0]


def search_faiss(X: Any, Q: Any) -> Any:
    import faiss

    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X)
    return np.sqrt(index.search(Q, 10)[0])


def noise() -> tuple[Any, ...]:
    return tuple(each.astype(np.float32) for each in datasets.points("normal", 100_000, 64, 10_000))


def labelled_points() -> tuple[Any, Any]:
    X, _ = datasets.points("normal", 20_000, 8, 0)
    return X, X[:, 0] + X[:, 1] * X[:, 2] + np.random.default_rng(1).normal(size=len(X)) > 0


def choose_k(X: Any, y: Any) -> float:
    return min(lm.KNNClassifier(range(1, 51)).fit(X, y).loo_curve_.values())


def choose_k_by_grid(X: Any, y: Any) -> float:
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsClassifier

    grid = GridSearchCV(
        KNeighborsClassifier(algorithm="brute"), {"n_neighbors": range(1, 51)}, n_jobs=-1
    )
    return float(1 - grid.fit(X, y).best_score_)


def mixed_table(*source: str) -> tuple[Any, Any, bool]:
    X, y = datasets.real_table(*source)
    rows = np.random.default_rng(0).permutation(len(y))[:3000]
    return X.iloc[rows], y.iloc[rows], y.dtype.kind not in "if"


def fit_auto(X: Any, y: Any, has_classes: bool) -> float:
    model = (lm.KNNClassifier if has_classes else lm.KNNRegressor)().fit(X, y)
    return min(model.loo_curve_.values())


def fit_grid(X: Any, y: Any, has_classes: bool) -> float:
    from benchmarks.peers import knn_grid

    scoring = "neg_log_loss" if has_classes else "neg_mean_squared_error"
    return float(-knn_grid(has_classes, scoring, n_jobs=-1).fit(X, y).best_score_)


def fitted_models() -> tuple[Any, Any, Any]:
    from benchmarks.peers import knn_pipeline

    X, y, _ = mixed_table("modeldata", "credit_data", "Status")
    return lm.KNNClassifier().fit(X, y), knn_pipeline(True).fit(X, y), X.iloc[:1].copy()


def one_row(ours: Any, theirs: Any, row: Any) -> Any:
    return ours.predict(row)


def one_row_by_pipeline(ours: Any, theirs: Any, row: Any) -> Any:
    return theirs.predict(row)


def diamonds() -> tuple[Any]:
    X, price = datasets.real_table("ggplot2", "diamonds", "price")
    table = X.assign(price=price * 1.0).sample(frac=1, random_state=0)
    # R takes its ranges from the queries too, so the training rows are given the extremes.
    numbers = table.select_dtypes("number")
    is_extreme = table.index.isin([*numbers.idxmin(), *numbers.idxmax()])
    return (table.iloc[np.argsort(~is_extreme, kind="stable")[:22_000]],)


def gower(table: Any) -> Any:
    return lm.NeighborIndex(table[:20_000], "gower").query(table[20_000:], 5)[0]


def gower_in_r(table: Any) -> Timed:
    numbers = run_r(_GOWER_IN_R, {"rows.csv": table.to_csv(index=False).encode()})
    return Timed(numbers[0], numbers[1:].reshape(-1, 5))


def no_worse(ours: float, theirs: float) -> bool:
    return ours <= 1.03 * theirs


def _tree_race(floor: float, shape: str, n_rows: int, n_columns: int, n_queries: int) -> Race:
    return Race(
        f"k = 10; {n_rows:,} × {n_columns} {shape}; {n_queries:,} queries",
        "pykdtree",
        floor,
        partial(datasets.points, shape, n_rows, n_columns, n_queries),
        search,
        search_pykdtree,
        partial(np.allclose, rtol=1e-12, atol=0),
    )


_SHAPES = ("uniform", "clustered", "skewed", "duplicated")
_AS_FLOAT32 = partial(np.allclose, rtol=1e-3, atol=0)

RACES = [
    *(_tree_race(3, shape, 1_000_000, 3, 500_000) for shape in _SHAPES),
    *(_tree_race(3.5, shape, 200_000, 8, 20_000) for shape in _SHAPES),
    _tree_race(0.8, "uniform", 2000, 2, 2000),
    Race("k = 10; Fashion-MNIST", "faiss", 3, datasets.fashion, search, search_faiss, _AS_FLOAT32),
    Race(
        "k = 10; 100,000 × 64 noise; 10,000 queries",
        "faiss",
        1,
        noise,
        search,
        search_faiss,
        _AS_FLOAT32,
    ),
    Race(
        "Choose k from 1 to 50; 20,000 × 8",
        "GridSearchCV",
        50,
        labelled_points,
        choose_k,
        choose_k_by_grid,
        no_worse,
    ),
    *(
        Race(
            f"Auto fit; 3,000 rows of {source[1]}",
            "GridSearchCV",
            2,
            partial(mixed_table, *source),
            fit_auto,
            fit_grid,
            no_worse,
        )
        for source in [("modeldata", "credit_data", "Status"), ("ggplot2", "diamonds", "price")]
    ),
    Race(
        "Predict one row of credit_data",
        "Pipeline",
        10,
        fitted_models,
        one_row,
        one_row_by_pipeline,
        np.array_equal,
    ),
    Race(
        "Gower top 5; diamonds, 20,000 × 2,000",
        "R gower",
        20,
        diamonds,
        gower,
        gower_in_r,
        partial(np.allclose, rtol=1e-6),
    ),
]
