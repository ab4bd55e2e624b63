"""The engine is the same program when NumPy stands in for the lanes, and when they are narrower."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
import localmethods as lm

random = np.random.default_rng(0)
X, Q = np.split(random.integers(4, size=(410, 20)).astype(float), [400])
truth = cdist(Q, X)
for method in "kd_tree", "scan", "cover_tree":
    for k in 3, 20:
        _, rows = lm.NeighborIndex(X, method=method).query(Q, k)
        assert (rows == np.argsort(truth, kind="stable")[:, :k]).all()
for method in "scan", "lsh":
    found, rows = lm.NeighborIndex(X[:90], method=method, recall=0.7).query(Q, 2)
    assert np.allclose(found, np.take_along_axis(truth, rows, axis=1))
assert np.allclose(lm.NeighborIndex(csr_array(X)).query(Q, 3)[0], np.sort(truth)[:, :3])
images = lm.NeighborIndex(X, "tangent", metric_params={"shape": (4, 5), "shortlist": 3})
assert images.query(X[7], 1)[1] == 7
assert lm.BayesianKNNClassifier(5).fit(X[:30], X[:30, 0] > 1).posterior_k_.max() < 1
assert len(lm.condense(X[:60, :3], X[:60, 0] > 1)) < 40
model = lm.KNNRegressor(60, degree=1).fit(X, X.sum(axis=1))
assert np.allclose(model.predict(Q), Q.sum(axis=1))

X, Q = np.split(random.normal(size=(1230, 2)) * [1, 0.2], [1100])
squares = cdist(Q, X, "sqeuclidean")
density = lm.KernelDensity(1.0).fit(X)
assert np.allclose(density.pdf(Q), np.exp(-squares / 2).mean(axis=1) / (2 * np.pi), 1e-6, 0)
assert 0.2 < lm.select_bandwidth(X[:, 0]) < 0.3
assert 0.1 < lm.select_bandwidth(X[:60])[0, 0] < 0.5
assert (lm.Histogram(9).fit(X).counts_ == np.histogramdd(X, 9)[0]).all()

x, q = X[:150, 0], Q[:9, 0] / 2
for smoother in lm.LocalPolynomial(0.5), lm.Loess(0.5, 1), lm.SmoothingSpline(0.1):
    assert np.allclose(smoother.fit(x, 2 * x + 1).predict(q), 2 * q + 1)
"""


@pytest.mark.parametrize(
    "settings",
    [{"NUMBA_DISABLE_JIT": "1"}, {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"}],
    ids=["without the JIT", "on a plain processor, with bounds checked"],
)
def test_answers_are_right(settings, tmp_path):
    environment = os.environ | settings | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, env=environment)
