"""The races and tables for approximate search, other distances, prototypes and Bayesian kNN."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import localmethods as lm
from benchmarks import datasets
from benchmarks.racing import Race, Timed, duration

_RECALL = 0.95
_CHECKED = 1000


def _recall(found: Any, X: Any, Q: Any) -> float:
    limits = lm.NeighborIndex(X).query(Q[:_CHECKED], 10)[0][:, -1:]
    return float(np.mean(found[:_CHECKED] <= limits * (1 + 1e-5)))


def _timed(work: Callable[[], Any]) -> Timed:
    began = time.perf_counter()
    answer = work()
    return Timed(time.perf_counter() - began, answer)


def approximate(X: Any, Q: Any) -> Timed:
    seconds, found = _timed(lambda: lm.NeighborIndex(X, recall=_RECALL).query(Q, 10)[0])
    return Timed(seconds, _recall(found, X, Q))


def approximate_by_hnsw(X: Any, Q: Any) -> Timed:
    """Take a small graph, and leave out the time to find the least effort that is enough."""
    import faiss

    index = faiss.IndexHNSWFlat(X.shape[1], 16)
    building = _timed(lambda: index.add(X)).seconds
    for index.hnsw.efSearch in np.geomspace(10, 2000, 25).astype(int).tolist():
        if (recall := _recall(np.sqrt(index.search(Q[:_CHECKED], 10)[0]), X, Q)) >= _RECALL:
            break
    return Timed(building + _timed(lambda: index.search(Q, 10)).seconds, recall)


def embeddings(n_rows: int = 500_000, n_queries: int = 20_000) -> tuple[Any, ...]:
    """Return rows of 128 columns near a curved, lumpy surface of 16 dimensions."""
    random, size = np.random.default_rng(0), n_rows + n_queries
    hidden = random.normal(size=(size, 16))
    hidden += 2 * random.normal(size=(300, 16))[random.integers(300, size=size)]
    values = np.tanh(hidden @ random.normal(size=(16, 128)) / 6).astype(np.float32)
    values += 0.1 * random.standard_normal(values.shape, np.float32)
    return values[:n_rows], values[n_rows:]


def labelled(shape: str, n_rows: int, n_columns: int) -> tuple[Any, Any]:
    X, _ = datasets.points(shape, n_rows, n_columns, 0)
    ranks = X[:, 0].argsort().argsort() / n_rows
    return X, (ranks + 0.15 * np.random.default_rng(1).normal(size=n_rows) > 0.5).astype(int)


def hart(X: Any, y: Any) -> int:
    return len(lm.condense(X, y, "hart", scale=None))


def hart_by_imblearn(X: Any, y: Any) -> int:
    from imblearn.under_sampling import CondensedNearestNeighbour

    return len(CondensedNearestNeighbour(random_state=0).fit_resample(X, y)[1])


def wilson(X: Any, y: Any) -> Any:
    return lm.edit(X, y, "wilson", scale=None)


def wilson_by_imblearn(X: Any, y: Any) -> Any:
    from imblearn.under_sampling import EditedNearestNeighbours

    editor = EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode", n_jobs=-1)
    editor.fit_resample(X, y)
    return np.sort(editor.sample_indices_)


def with_limit(n_columns: int, limit: int | str) -> tuple[Any, ...]:
    X, y = labelled("normal", 20_000, n_columns)
    return X, y, limit, lm.BayesianKNNClassifier(limit).fit(X, y).max_neighbors_


def bayesian(X: Any, y: Any, limit: int | str, k: int) -> int:
    return lm.BayesianKNNClassifier(limit).fit(X, y).max_neighbors_


def its_search(X: Any, y: Any, limit: int | str, k: int) -> int:
    index = lm.NeighborIndex(X)
    return min(index.query(part, k + 1)[1].shape[1] - 1 for part in np.array_split(X, 10))


def documents() -> tuple[Any, ...]:
    """Return the TF-IDF rows of 50,000 texts of 80 words each under Zipf's law, and 2,000 more."""
    from scipy.sparse import csr_array
    from sklearn.feature_extraction.text import TfidfTransformer

    words = np.random.default_rng(0).zipf(1.2, 52_000 * 80) % 100_000
    counts = csr_array((np.ones(len(words)), (np.arange(len(words)) // 80, words)))
    rows = TfidfTransformer().fit_transform(counts)
    return rows[:50_000], rows[50_000:]


def cosine(X: Any, Q: Any) -> Any:
    return lm.NeighborIndex(X, "cosine").query(Q, 10)[0]


def cosine_by_sklearn(X: Any, Q: Any) -> Any:
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(metric="cosine", n_jobs=-1).fit(X).kneighbors(Q, 10)[0]


def cover(X: Any, Q: Any) -> Any:
    return lm.NeighborIndex(X, method="cover_tree").query(Q, 10)[0]


def cover_by_ball_tree(X: Any, Q: Any) -> Any:
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(algorithm="ball_tree", n_jobs=-1).fit(X).kneighbors(Q, 10)[0]


def _reaches_recall(ours: float, theirs: float) -> bool:
    return min(ours, theirs) >= _RECALL - 0.01


RACES = [
    Race(
        "Recall 0.95, k = 10; Fashion-MNIST",
        "faiss HNSW",
        3,
        datasets.fashion,
        approximate,
        approximate_by_hnsw,
        _reaches_recall,
    ),
    Race(
        "Hart's condensing; 1,000 × 2",
        "imbalanced-learn",
        100,
        partial(labelled, "normal", 1000, 2),
        hart,
        hart_by_imblearn,
        np.less_equal,
    ),
    *(
        Race(
            f"Wilson's editing; 100,000 × 8 {shape}",
            "imbalanced-learn",
            4,
            partial(labelled, shape, 100_000, 8),
            wilson,
            wilson_by_imblearn,
            np.array_equal,
        )
        for shape in ("normal", "clustered", "skewed")
    ),
    *(
        Race(
            f"Bayesian kNN, `max_neighbors={limit!r}`; 20,000 × {d}",
            "its own search",
            0.1,
            partial(with_limit, d, limit),
            bayesian,
            its_search,
            np.equal,
        )
        for d, limit in [(2, 100), (2, "auto"), (8, "auto")]
    ),
    Race(
        "Cosine, k = 10; 50,000 TF-IDF rows; 2,000 queries",
        "scikit-learn",
        2,
        documents,
        cosine,
        cosine_by_sklearn,
        np.allclose,
    ),
    Race(
        "Cover tree, k = 10; 100,000 × 8 clustered; 20,000 queries",
        "`BallTree`",
        1,
        partial(datasets.points, "clustered", 100_000, 8, 20_000),
        cover,
        cover_by_ball_tree,
        np.allclose,
    ),
]


def run_indexes() -> bool:
    """Print each approximate method's times, and return whether new queries got their recall."""
    print(
        "| Rows | `method` | Build | Tune | Queries | Recall: stated, found |",
        "|---|---|--:|--:|--:|---|",
        sep="\n",
    )
    passed = True
    for name, data in [
        ("Fashion-MNIST; 10,000 queries", datasets.fashion),
        ("500,000 × 128 embeddings; 20,000 queries", embeddings),
        (
            "100,000 × 32 noise; 5,000 queries",
            partial(datasets.points, "normal", 100_000, 32, 5000),
        ),
    ]:
        X, Q = data()
        for method, recall in [
            ("auto", 1),
            *((each, _RECALL) for each in ("scan", "lsh", "graph")),
        ]:
            lm.NeighborIndex(X[:30_000], method=method, recall=recall).query(Q[:300], 10)
            building, index = _timed(partial(lm.NeighborIndex, X, method=method, recall=recall))
            tuning, stated = _timed(partial(index.measured_recall, 10))
            searching, (distances, _) = _timed(partial(index.query, Q, 10))
            if recall == 1:
                limits = distances[:, -1:] * (1 + 1e-9)
            found = np.mean(distances <= limits)
            passed &= found >= recall - 0.01
            times = " | ".join(map(duration, (building, tuning, searching)))
            labels = f"{name} | exact" if recall == 1 else f" | {method}"
            print(f"| {labels} | {times} | {stated:.3f}, {found:.3f} |", flush=True)
    return bool(passed)


def run_prototypes() -> bool:
    """Print the share of rows that each method keeps, and 1-NN's accuracy on other rows."""
    from sklearn.model_selection import StratifiedShuffleSplit

    tables = {
        "Ripley's": datasets.real_table("MASS", "synth.te", "yc"),
        "biopsy": datasets.real_table("MASS", "biopsy", "class", ("ID",)),
        "credit_data": datasets.real_table("modeldata", "credit_data", "Status"),
        "hpc_data": datasets.real_table("modeldata", "hpc_data", "class"),
    }
    print(f"| `prototypes` | {' | '.join(tables)} |\n|---|{'--:|' * len(tables)}")
    for steps in (
        None,
        "wilson",
        "repeated",
        "tomek",
        "hart",
        "fcnn",
        "voronoi",
        ["wilson", "hart"],
        ["repeated", "fcnn"],
    ):
        cells = []
        for X, y in tables.values():
            if steps == "voronoi" and X.shape[1] > 2:
                cells.append("")
                continue
            figures = []
            for train, test in StratifiedShuffleSplit(10, test_size=0.3, random_state=0).split(
                X, y
            ):
                model = lm.KNNClassifier(1, prototypes=steps).fit(X.iloc[train], y.iloc[train])
                kept = len(model.prototype_indices_) / len(train) if steps else 1.0
                figures.append([kept, model.score(X.iloc[test], y.iloc[test])])
            cells.append("{:.0%}: {:.3f}".format(*np.mean(figures, axis=0)))
        print(f"| `{steps!r}` | {' | '.join(cells)} |".replace("'", '"'), flush=True)
    return True
