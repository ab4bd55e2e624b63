"""The fastest peer that was found for each path. Each function returns a job."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import neighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.peers import knn_pipeline
from benchmarks.racing import Timed, run_r
from benchmarks.wide.tables import Data

Job = Callable[[Data], Any]


def pykdtree(k: int) -> Job:
    """Return a search for k neighbours."""

    def job(data: Data) -> Any:
        from pykdtree.kdtree import KDTree

        return KDTree(data.X).query(data.Q, k)

    return job


def faiss(data: Data) -> Any:
    """Search for ten neighbours, in float32."""
    import faiss

    return faiss.knn(data.Q.astype(np.float32), data.X.astype(np.float32), 10)


def scipy_tree(method: str, *arguments: Any, **settings: Any) -> Job:
    """Return a search by SciPy's k-d tree, built in its quickest way."""

    def job(data: Data) -> Any:
        from scipy.spatial import KDTree

        tree = KDTree(data.X, balanced_tree=False, compact_nodes=False)
        return getattr(tree, method)(data.Q, *arguments, workers=-1, **settings)

    return job


def nearest_neighbors(**settings: Any) -> Job:
    """Return scikit-learn's search for ten neighbours."""
    model = neighbors.NearestNeighbors(n_neighbors=10, n_jobs=-1, **settings)
    return lambda data: model.fit(data.X).kneighbors(data.Q)


def scaled(kind: str, *arguments: Any, **settings: Any) -> Job:
    """Return one of scikit-learn's neighbour estimators on standardised columns."""
    model = getattr(neighbors, kind)(*arguments, n_jobs=-1, **settings)
    pipeline = make_pipeline(StandardScaler(), model)
    return lambda d: pipeline.fit(d.X, d.y if "Regr" in kind else d.classes).predict(d.Q)


def pipeline(data: Data) -> Any:
    """Predict by scikit-learn's kNN behind imputing, scaling and one-hot encoding."""
    import pandas as pd

    model = knn_pipeline(False).set_params(knn__n_neighbors=15, knn__n_jobs=-1)
    return model.fit(pd.DataFrame(data.X), data.y).predict(pd.DataFrame(data.Q))


def sklearn_density(kernel: str, width: float, is_weighted: bool = False) -> Job:
    """Return scikit-learn's kernel density, to the same tolerance as ours."""
    model = neighbors.KernelDensity(bandwidth=width, kernel=kernel, rtol=1e-6)
    return lambda d: model.fit(d.X, None, d.weights if is_weighted else None).score_samples(d.Q)


def scipy_density(ask: Callable[[Any, Data], Any]) -> Job:
    """Return a question to SciPy's ``gaussian_kde``."""
    from scipy.stats import gaussian_kde

    return lambda data: ask(gaussian_kde(data.X.T), data)


def statsmodels_regression(kind: str) -> Job:
    """Return a local constant ("lc") or line ("ll") under a bandwidth of 0.2."""

    def job(data: Data) -> Any:
        from statsmodels.nonparametric.kernel_regression import KernelReg

        n_columns = data.X.shape[1]
        return KernelReg(data.y, data.X, "c" * n_columns, kind, [0.2] * n_columns).fit(data.Q)

    return job


def in_r(expression: str) -> Job:
    """Return R code, timed within R, on the matrices ``x`` and ``q`` and the vector ``y``."""

    def job(data: Data) -> Any:
        arrays = {"x": data.X, "y": data.y[:, None], "q": data.Q}
        reading = "".join(
            f'{name} <- drop(matrix(readBin("{name}", "double", {a.size}), {len(a)}, byrow = T))\n'
            for name, a in arrays.items()
        )
        script = f"{reading}cat(system.time({{{expression}}})[['elapsed']])"
        return Timed(run_r(script, {name: a.tobytes() for name, a in arrays.items()})[-1], None)

    return job
