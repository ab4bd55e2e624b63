"""What the page of limits promises: a request past one is refused before its memory is taken."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import localmethods as lm
from localmethods.arrays import thinned
from localmethods.neighbors.voronoi import MOST_SITES

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(70_000, 2))
FEW, HUGE = X[:50], 10**12
ENDLESS = np.broadcast_to(0.0, (2**31, 1))
WIDE = RANDOM.normal(size=(120, 109))

REQUESTS = {
    "rows of an index": (lambda: lm.NeighborIndex(ENDLESS), "limit is 2,147,418,112"),
    "rows of a density": (lambda: lm.KernelDensity().fit(ENDLESS), "limit is 2,147,418,112"),
    "rows of a smoother": (lambda: lm.Loess().fit(ENDLESS, ENDLESS), "limit is 2,147,418,112"),
    "query": (lambda: lm.NeighborIndex(X).query(X, len(X)), "limit is 4,294,967,296"),
    "kneighbors": (
        lambda: lm.KNNRegressor(3).fit(X, X[:, 0]).kneighbors(X, len(X)),
        "limit is 4,294,967,296",
    ),
    "query_radius": (lambda: lm.NeighborIndex(X).query_radius(X, 99), "limit is 4,294,967,296"),
    "explain a radius": (
        lambda: lm.RadiusRegressor(99.0).fit(X[:8000], X[:8000, 0]).explain(X),
        "about 8,000 rows for each of 70,000 queries; the limit is 477,218,588",
    ),
    "explain a smoother": (
        lambda: lm.NadarayaWatson(9.0).fit(X[:8000], X[:8000, 0]).explain(X[:5000]),
        "limit is 33,554,432",
    ),
    "k": (lambda: lm.KNNRegressor(HUGE).fit(FEW, FEW[:, 0]), "more than the number of training"),
    "grid": (lambda: lm.KernelDensity(1.0).fit(FEW).grid(2**13 + 1), "limit is 67,108,864"),
    "sample": (lambda: lm.KernelDensity(1.0).fit(FEW).sample(2**28 + 1), "limit is 536,870,912"),
    "bins": (lambda: lm.Histogram(10**7 + 1).fit(FEW), "from 1 to 10,000,000"),
    "bins in all": (lambda: lm.Histogram(10**7).fit(WIDE), "from 1 to 10,000,000"),
    "edges": (lambda: lm.Histogram(range(HUGE)).fit(FEW), "from 1 to 10,000,000"),
    "degree": (lambda: lm.LocalPolynomial(degree=HUGE).fit(FEW, FEW[:, 0]), "degree must be"),
    "moments": (lambda: lm.LocalPolynomial(1.0).fit(WIDE, WIDE[:, 0]), "too many terms"),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_past_a_limit_is_refused_early(name):
    request, message = REQUESTS[name]
    with pytest.raises(ValueError, match=message):
        request()
    # Imports and compiling are done by now, and tracing would slow them.
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            request()
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


def test_a_few_long_lists_in_the_sample_are_no_reason_to_refuse():
    radii = np.zeros(len(X))
    radii[thinned(np.arange(len(X)), 16)[:7]] = 99
    wide = np.tile(X, (4, 1))
    found = lm.NeighborIndex(wide).query_radius(X, radii)[1]
    assert list(map(len, found)) == np.where(radii > 0, len(wide), 4).tolist()


@pytest.mark.parametrize("n_columns", [5, 6, 7, 8])
def test_voronoi_condensing_is_refused_one_row_past_its_limit(n_columns):
    rows = RANDOM.normal(size=(MOST_SITES[n_columns] + 1, n_columns))
    with pytest.raises(ValueError, match="too many for Voronoi"):
        lm.condense(rows, rows[:, 0] > 0, method="voronoi")


def test_an_endless_range_of_k_stops_at_the_table():
    assert max(lm.KNNRegressor(range(1, HUGE)).fit(FEW, FEW[:, 0]).loo_curve_) <= len(FEW)


@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
def test_empty_columns_of_a_sparse_matrix_take_no_memory(metric):
    dense = RANDOM.normal(size=(12, 30)) * (RANDOM.random((12, 30)) < 0.15)
    narrow = sparse.csr_array(dense)
    wide = sparse.csr_array(
        (narrow.data, narrow.indices * np.int64(10**10), narrow.indptr), (12, HUGE)
    )
    np.testing.assert_allclose(
        lm.NeighborIndex(wide[:5], metric).query(wide, 5)[0],
        lm.NeighborIndex(dense[:5], metric).query(dense, 5)[0],
        atol=1e-12,
    )
