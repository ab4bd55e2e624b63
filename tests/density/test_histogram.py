import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_density import normal_scores, r_cases
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from localmethods import Histogram
from localmethods.bandwidth.bins import MOST_BINS, RULES

SHAPES = st.sampled_from(["normal", "clustered", "skewed", "duplicated"])


@pytest.mark.parametrize(("case", "X"), r_cases("histogram"))
def test_agrees_with_r(case, X):
    edges = Histogram(case["method"].replace("dpih", "wand")).fit(X).edges_
    ((name, expected),) = case["expected"].items()
    found = len(edges) - 1 if name == "bins" else np.diff(edges)
    assert_allclose(found, expected, **case["tolerance"][name])


@pytest.mark.filterwarnings("ignore:Left out")
@given(SHAPES, st.integers(1, 3), st.integers(1, 30), st.sampled_from("nle"), st.booleans())
def test_counts_and_density_are_numpys(shape, n_columns, n_bins, way, is_weighted):
    X = naive.points(shape, 2000, n_columns, n_bins).astype(float)
    X = ((X - X[0]) / X.std(axis=0)).round(1)  # Many values then fall on an edge.
    weights = np.random.default_rng(0).random(len(X)) if is_weighted else np.ones(len(X))
    limits = [(-1, 2)] * n_columns if way == "l" else None
    bins = [np.array([-2, -0.3, 0, 0.1, 1.7])] * n_columns if way == "e" else n_bins
    model = Histogram(bins, limits).fit(X, sample_weight=weights)
    counts, edges = np.histogramdd(X, bins, limits, weights=weights / weights.mean())
    assert_allclose(model.counts_, counts)
    assert_array_equal(np.ravel(model.edges_), np.ravel(edges))
    centers = np.meshgrid(*[(each[1:] + each[:-1]) / 2 for each in edges], indexing="ij")
    truth, _ = np.histogramdd(X, bins, limits, True, weights)
    assert_allclose(model.pdf(np.reshape(centers, (n_columns, -1)).T), truth.ravel())
    assert_array_equal(model.pdf(np.full((2, n_columns), [[-99], [99]])), 0)


@pytest.mark.filterwarnings("ignore:Left out")
@given(
    SHAPES,
    st.sampled_from(RULES),
    st.integers(1, 2),
    st.sampled_from([0, 1e5, -1e300]),
    st.booleans(),
)
def test_every_rule_covers_the_rows_with_a_bounded_number_of_bins(shape, rule, d, outlier, is_cut):
    X = naive.points(shape, 500, d, 0).astype(float)
    X[0, 0] += outlier
    limits = (np.median(X) - 1, np.median(X) + 2) if is_cut else None
    model = Histogram(rule, limits).fit(X)
    for edges in [model.edges_] if d == 1 else model.edges_:
        assert len(edges) <= 1001
        assert (np.diff(edges) > 0).all()
        assert not is_cut or (edges[0], edges[-1]) == limits
    assert is_cut or model.counts_.sum() == 500
    assert np.isfinite(model.logpdf(model.sample(50, 0))).all()


def test_a_vanishing_interquartile_range_gives_a_handful_of_bins():
    x = [0, 3, 3, 3 + 1e-15, 3 + 1e-15, 3 + 1e-15, 7]
    assert all(len(Histogram(rule).fit(x).counts_) <= 7 for rule in RULES)
    heavy = np.random.default_rng(0).standard_cauchy(10**6) ** 3
    assert len(Histogram("fd").fit(heavy).counts_) <= MOST_BINS


@pytest.mark.parametrize("rule", ["auto", "fd", "wand"])
@pytest.mark.parametrize("outlier", [1e4, -1e30])
def test_an_outlier_leaves_the_peak_alone(rule, outlier):
    model = Histogram(rule).fit(np.append(normal_scores(9999), outlier))
    assert_allclose(model.pdf([0, 1]), stats.norm.pdf([0, 1]), atol=0.03)


@pytest.mark.parametrize("n_rows", [300, 100_000])
def test_auto_shows_no_comb_on_rounded_rows(n_rows):
    model = Histogram().fit(normal_scores(n_rows).round(1))
    assert_allclose(model.edges_ * 10 % 1, 0.5)
    peak = model.counts_.argmax()
    assert np.diff(model.counts_[2:peak]).min() >= 0 >= np.diff(model.counts_[peak:-2]).max()


def test_cv_has_the_least_leave_one_out_risk():
    x = np.random.default_rng(0).gamma(3, size=300)

    def risk(n_bins):
        shares, width = np.histogram(x, n_bins)[0] / 300, np.ptp(x) / n_bins
        return (2 - 301 * shares @ shares) / (299 * width)

    assert len(Histogram("cv").fit(x).counts_) == min(range(1, 100), key=risk)


def test_many_columns_store_only_the_occupied_bins():
    X = np.random.default_rng(0).random((300, 30))
    model = Histogram(10, (0, 1)).fit(np.vstack([X, X[:1]]))
    assert model.occupied_.shape == (300, 30)
    assert_allclose(model.pdf([X[0], X[1], 1 - X[1]]), np.array([2, 1, 0]) / 301 * 1e30)
    assert (model.pdf(model.sample(20, 0)) > 0).all()


def test_draws_follow_the_bins():
    model = Histogram([0, 1, 1.5, 4, 5]).fit([0.5, 1.2, 1.3, 4.5])
    truth = stats.rv_histogram(([1, 2, 0, 1], model.edges_), density=False)
    assert stats.kstest(model.sample(5000, 0), truth.cdf).pvalue > 0.01


def test_rows_beyond_the_limits_are_counted_aloud():
    with pytest.warns(UserWarning, match="Left out 1 of 3 rows"):
        assert_allclose(Histogram(2, (0, 2)).fit([0, 2, 9]).pdf([0, 2]), 0.5)


@pytest.mark.parametrize(
    ("settings", "X", "cause"),
    [
        ({}, [2, 2, 2], "constant"),
        ({"bins": 5}, [2], "one row"),
        ({"bins": 0}, [1, 2], "bins must be"),
        ({"bins": 10**12}, [1, 2], "memory"),
        ({"bins": "doane"}, [1, 2], "'sturges'"),
        ({"bins": [0, 2, 1]}, [1, 2], "increase"),
        ({"bins": [0, 3], "limits": (0, 1)}, [1, 2], "no limits"),
        ({"limits": (5, 6)}, [1, 2], "No row lies"),
        ({"bins": 1000}, [1, 1 + 1e-14], "too little"),
    ],
)
def test_errors_name_the_cause(settings, X, cause):
    with pytest.raises(ValueError, match=cause):
        Histogram(**settings).fit(X)
