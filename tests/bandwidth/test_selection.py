import naive
import naive_density
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_density import normal_scores, r_cases
from numpy.testing import assert_allclose
from scipy import fft, optimize, stats
from scipy.special import logsumexp

import localmethods as lm
from localmethods.bandwidth import matrix
from localmethods.bandwidth.lines import Line
from localmethods.bandwidth.selection import METHODS
from localmethods.tables.observations import merged

quietly = pytest.mark.filterwarnings("ignore:.*(end of its range|ties|tied)")
RANDOM = np.random.default_rng(0)
TWO_BUMPS = np.append(RANDOM.normal(size=150), RANDOM.normal(4, 0.5, size=100))
TILTED = np.column_stack([TWO_BUMPS, TWO_BUMPS + RANDOM.normal(size=250)])


def distinct(X, weights=None):
    ones = np.ones(len(X))
    return merged(np.reshape(X, (len(X), -1)), ones, ones if weights is None else weights)


@pytest.mark.parametrize(("case", "X"), r_cases("bandwidth"))
def test_agrees_with_r(case, X):
    ((name, expected),) = ((k, v) for k, v in case["expected"].items() if k != "at_end")
    params, names = case["params"], {"nrd0": "silverman", "nrd": "normal", "Hns": "normal"}
    method = (names | {"dpik": "plugin"}).get(case["method"], case["method"])
    method = "dpi" if params.get("method") == "dpi" else method
    if method == "Hpi":
        root = matrix.matrix_power(np.cov(X.T), 0.5)
        sphered = distinct(X @ np.linalg.inv(root))
        found = root @ matrix.plug_in(sphered, len(X), 2, stages=params["nstage"]) @ root
    elif params.get("kernel") == "epanech":
        found = lm.select_bandwidth(X, method, "epanechnikov") * 5**0.5
    elif case["expected"].get("at_end"):
        with pytest.warns(UserWarning, match="end of its range"):
            found = lm.select_bandwidth(X, method)
    else:
        found = lm.select_bandwidth(X, method)
    assert_allclose(found, expected, **case["tolerance"][name])


def test_first_fifty_flippers(penguins):
    flippers = penguins.flipper_length_mm.dropna()[:50]
    assert [round(lm.select_bandwidth(flippers, way), 3) for way in ("sj", "auto")] == [2.778] * 2


def test_isj_agrees_with_botevs_cosine_transform():
    x, size, span = TWO_BUMPS, 2**14, 60.0
    counts, _ = np.histogram(x, size, (-span / 2, span / 2))
    squares, k = (fft.dct(counts / len(x))[1:] / 2) ** 2, np.arange(1.0, size) ** 2

    def norm(s, t):
        return 2 * np.pi ** (2 * s) * (k**s * squares * np.exp(-k * np.pi**2 * t)).sum()

    def excess(t):
        f = norm(7, t)
        for s in range(6, 1, -1):
            peak = np.prod(np.arange(1, 2 * s, 2)) / np.sqrt(2 * np.pi)
            f = norm(s, (2 * (1 + 0.5 ** (s + 0.5)) / 3 * peak / len(x) / f) ** (2 / (3 + 2 * s)))
        return t - (2 * len(x) * np.sqrt(np.pi) * f) ** -0.4

    expected = span * optimize.brentq(excess, (0.1 / span) ** 2, (0.8 / span) ** 2) ** 0.5
    assert_allclose(lm.select_bandwidth(x, "isj"), expected, rtol=2e-3)


@pytest.mark.parametrize("X", [TWO_BUMPS[:, None], TILTED, np.vstack([TILTED, TILTED[:30]])])
def test_mlcv_maximizes_the_weighted_likelihood(X):
    weights = np.random.default_rng(1).integers(1, 3, len(X)) * 1.0

    def loss(logs):
        terms = naive_density.log_terms(X, X, np.exp(logs)) + np.log(weights)
        np.fill_diagonal(terms, -np.inf)
        return -weights @ logsumexp(terms, axis=1)

    best = optimize.minimize(loss, np.full(X.shape[1], -1.0), method="Nelder-Mead", tol=1e-6)
    assert_allclose(lm.select_bandwidth(X, "mlcv", sample_weight=weights), np.exp(best.x), 1e-4)


def test_weighted_sheather_jones_solves_its_equation():
    x, w = TWO_BUMPS, np.random.default_rng(1).random(250)
    w, line = w / w.sum(), Line(distinct(x, w))
    n, gaps, scale = 1 / (w @ w), x[:, None] - x, line.scale()

    def functional(order, g):
        heights = np.polynomial.hermite_e.hermeval(gaps / g, [0] * order + [1])
        return w @ (heights * stats.norm.pdf(gaps / g)) @ w / g ** (order + 1) * n / (n - 1)

    ratio = -functional(4, 1.24 * scale * n ** (-1 / 7)) / functional(
        6, 1.23 * scale / n ** (1 / 9)
    )
    h = lm.select_bandwidth(x, "sj", sample_weight=w)
    curvature = functional(4, 1.357 * ratio ** (1 / 7) * h ** (5 / 7))
    assert_allclose(h, (2 * np.sqrt(np.pi) * n * curvature) ** -0.2, rtol=1e-5)
    assert_allclose(line.sd, np.sqrt(np.cov(x, aweights=w)))


@given(st.lists(st.integers(-9, 9), min_size=2, max_size=40), st.floats(0, 1))
def test_quantiles_are_numpys(values, level):
    x = np.array([*values, 10.0])
    assert_allclose(Line(distinct(x)).quantiles(level), np.quantile(x, level), atol=1e-5)


@quietly
@pytest.mark.parametrize("X", [TWO_BUMPS, TWO_BUMPS.round(1), TILTED], ids=["1", "rounded", "2"])
@pytest.mark.parametrize("method", METHODS)
def test_no_accident_changes_a_bandwidth(method, X):
    random, select = np.random.default_rng(2), lm.select_bandwidth
    expected = select(X, method)
    power = max(np.ndim(expected), 1)
    for unit in 1e-9, 1e9:
        assert_allclose(select(X * unit, method), expected * unit**power, rtol=2e-6)
    assert_allclose(select(X + 1.7e9, method), expected, rtol=1e-4)
    assert_allclose(select(random.permutation(X), method, n_jobs=1), expected, rtol=1e-12)
    counts = random.integers(3, size=len(X))
    repeated = select(np.repeat(X, counts, axis=0), method)
    assert_allclose(select(X, method, counts=counts), repeated, rtol=1e-9)
    weights = random.random(len(X))
    padded = select(
        np.concatenate([X, X + 100]), method, sample_weight=np.append(weights, 0 * weights)
    )
    assert_allclose(select(X, method, sample_weight=weights * 1e-30), padded, rtol=1e-6)


def test_sampled_rows_do_not_depend_on_their_order_or_units():
    X = naive.points("clustered", 20_000, 2, 0)
    units, expected = np.array([1e-6, 1e5]), lm.select_bandwidth(X)
    found = lm.select_bandwidth(X[::-1] * units) / np.outer(units, units)
    assert_allclose(np.linalg.solve(expected, found), np.eye(2), atol=1e-7)


def test_auto_does_not_collapse_on_rounded_values():
    x = np.repeat(np.arange(5.0), [4, 8, 12, 8, 4])
    assert lm.select_bandwidth(x) >= 0.5
    with pytest.warns(UserWarning, match="ties"):
        assert lm.select_bandwidth(x, "mlcv") > 0.1
    stars = np.repeat(np.arange(1, 11) / 2, np.array([1, 3, 2, 7, 5, 20, 13, 27, 8, 14]) * 1000)
    assert_allclose(lm.select_bandwidth(np.append(stars, [3.7, 3.71, 4.01])), 0.3)
    with pytest.warns(UserWarning, match="collapsed"):
        assert lm.select_bandwidth(stars, "sj") < 0.01
    both = lm.KernelDensity().fit(np.column_stack([stars, stars[::-1] * 10]))
    assert np.linalg.eigvalsh(both.bandwidth_matrix_ / [[1, 10], [10, 100]])[0] >= 0.3**2 - 1e-9


def test_auto_is_sheather_jones_where_rounding_is_harmless():
    random = np.random.default_rng(0)
    for x in random.normal(size=700).round(2), np.log(np.rint(random.lognormal(6, 0.5, 30_000))):
        assert_allclose(lm.select_bandwidth(x), lm.select_bandwidth(x, "sj"), rtol=0.01)
    logs = np.log(random.geometric(0.2, 30_000))
    assert_allclose(lm.select_bandwidth(logs), 0.6 * np.log(2))


def test_heaps_widen_the_bandwidth_no_further_than_the_rule_of_thumb():
    random = np.random.default_rng(0)
    celsius = np.append(random.normal(3, 4, 12_000), random.normal(22, 4, 12_000))
    uneven = np.where(
        random.random(24_000) < 0.1, celsius.round(), (np.rint(celsius * 1.8) / 1.8).round(1)
    )
    assert 0.3 < lm.select_bandwidth(uneven) <= lm.select_bandwidth(uneven, "normal") * 1.01


@pytest.mark.parametrize("seed", range(8))
def test_auto_bears_very_uneven_weights_on_a_column_of_zeros(seed):
    random = np.random.default_rng(seed)
    z = random.normal(size=(700, 3))
    X = np.column_stack([z[:, 0], z[:, 1] * (random.random(700) < 0.1), z[:, 2].round()])
    H = lm.select_bandwidth(X, sample_weight=random.exponential(size=700) ** 5)
    assert np.linalg.eigvalsh(H)[0] > 1e-6


BODY = normal_scores(1000)


@pytest.mark.parametrize(
    "x",
    [
        np.append(BODY, 1e12),
        np.append(BODY, [-1e300, 1e300]),
        np.append(BODY, np.zeros(20_000)),
        np.append(BODY, np.repeat([-3.5, 3.5], 3000)),
        np.append(BODY, np.repeat(np.arange(-3.0, 4), 50)),
        np.append(BODY, BODY + 1e6),
        np.repeat(np.random.default_rng(0).normal(size=500), 40),
    ],
    ids=["outlier", "huge", "zeros", "capped", "heaped", "clusters", "copies"],
)
def test_auto_sees_the_body_past_what_is_awkward(x):
    assert 0.14 < lm.select_bandwidth(x) < 0.45
    other = np.random.default_rng(0).normal(size=len(x))
    assert 0.14 < lm.KernelDensity().fit(np.column_stack([x, other])).bandwidth_[0] < 0.6


@given(st.integers(2, 12), st.integers(1, 4), st.integers(0, 99))
def test_auto_is_usable_on_very_few_rows(n_rows, n_columns, seed):
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    ratios = lm.KernelDensity().fit(X).bandwidth_ / X.std(axis=0, ddof=1)
    assert ((ratios > 0.02) & (ratios < 3)).all()


def test_auto_follows_the_clusters_and_not_the_line_between_them():
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, -0.8], [-0.8, 1]], 2000)
    X[:1000] += 50
    H = lm.select_bandwidth(X)
    assert -0.9 < H[0, 1] / np.sqrt(H[0, 0] * H[1, 1]) < -0.7
    assert_allclose(np.sqrt(np.diag(H)), 1000 ** (-1 / 6), rtol=0.25)


def test_columns_that_are_constant_among_neighbors():
    random = np.random.default_rng(0)
    X = np.column_stack(
        [np.arange(4000) // 8, np.arange(4000) % 8, random.random((4000, 4)) < 0.02]
    )
    assert (lm.KernelDensity().fit(X).bandwidth_ >= 0.6 - 1e-9).all()


def test_a_column_that_is_a_function_of_another():
    X = np.column_stack([BODY, 2 * BODY])
    assert np.isfinite(lm.KernelDensity().fit(X).logpdf([[0, 0], [0, 1]])).all()
    with pytest.raises(ValueError, match="linear function"):
        lm.select_bandwidth(X, "plugin")


@pytest.mark.parametrize("n_columns", [2, 3])
def test_plugin_is_near_the_best_for_normal_rows(n_columns):
    X = np.random.default_rng(0).normal(size=(20_000, n_columns)) @ np.tri(n_columns)
    ratios = np.linalg.solve(lm.select_bandwidth(X, "normal"), lm.select_bandwidth(X, "plugin"))
    assert_allclose(np.linalg.eigvals(ratios), 1, atol=0.15)


@pytest.mark.parametrize(
    ("X", "settings", "cause"),
    [
        ([0.1] * 7, {}, "constant"),
        ([0.1 + 0.2, 0.3, 0.3], {}, "constant"),
        ({"a": [1, 2, 3], "b": [5, 5, 5]}, {}, "'b' is constant"),
        ([3.0], {}, "one row"),
        ([1.0, 2.0], {"sample_weight": [0, 0]}, "weight or count of zero"),
        ([1.0, 2.0], {"sample_weight": [1, 1e-30]}, "all the weight"),
        ([1.0, 2.0], {"method": "scott"}, "Unknown bandwidth method"),
        ({"a": ["x", "y"]}, {}, "'a' holds categories"),
        ({"a": [1, np.inf]}, {}, "'a' contains infinity"),
        ([np.nan, np.nan], {}, "Every row has a missing"),
    ],
)
def test_errors_name_the_cause(X, settings, cause):
    with pytest.raises(ValueError, match=cause):
        lm.select_bandwidth(X, **settings)
