import naive_density as naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_density import normal_scores, r_cases
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, owens_t

from localmethods import KernelDensity

RANDOM = np.random.default_rng(0)
INSIDE = RANDOM.beta(1.2, 2, size=(60, 3))
WEIGHTS = RANDOM.random(60) + 0.1
TILT = np.array([[1, 0.6, -0.3], [0.6, 2, 0.2], [-0.3, 0.2, 1.5]]) / 100
SUPPORTS = [
    {},
    {"bounds": (0, 1)},
    {"bounds": (0, None)},
    {"bounds": (None, 1)},
    {"period": 1},
    {"transform": "log"},
    {"transform": "log", "bounds": (-0.5, 1)},
    {"transform": "logit", "bounds": (-0.5, 1.5)},
]
forms = (
    st.sampled_from(naive.KERNELS),
    st.sampled_from(SUPPORTS),
    st.sampled_from([None, None, "abramson", "breiman"]),
)


def midpoints(model, size):
    """Points that cover a density evenly, and the volume that each stands for."""
    axes = model.grid(2)[0] if model.n_features_in_ > 1 else [model.grid(2)[0]]
    if "period" in repr(model):
        axes = [(0, 1)] * len(axes)
    ticks = [low + (high - low) * (np.arange(size) + 0.5) / size for low, high in axes]
    points = np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1).reshape(-1, len(axes))
    return points, np.prod(np.diff(axes) / size)


@pytest.mark.parametrize(("case", "X"), r_cases("density"))
def test_agrees_with_r(case, X):
    params = case["params"]
    bandwidth = np.reshape(params["H"], (2, 2)) if "H" in params else params["bw"]
    kernel = params.get("kernel", "gaussian").replace("rectangular", "uniform")
    model = KernelDensity(bandwidth, kernel).fit(X, sample_weight=case["weights"])
    found = model.pdf(np.column_stack([case["query"][name] for name in case["x"]]))
    assert_allclose(found, case["expected"]["density"], **case["tolerance"]["density"])


def test_far_tail():
    random = np.random.default_rng(0)
    X, Q = random.normal(size=(500, 4)), 2 * random.normal(size=(50, 4))
    assert_allclose(KernelDensity(0.1).fit(X).logpdf(Q)[26], -254.8474198, atol=1e-7)
    assert_allclose(KernelDensity(1).fit([0.0]).logpdf([1e100, 1e200]), [-5e199, -np.inf])


def test_small_cases():
    narrow = KernelDensity(5**-0.5, "epanechnikov").fit([0, 1, 5])
    assert_allclose(narrow.pdf([0, 3]), [0.25, 0], atol=1e-15)
    assert_allclose(narrow.ppf([0, 2 / 3, 1]), [-1, 2, 6], atol=1e-7)
    assert_allclose(KernelDensity(1).fit([0, 1, 5]).ppf([0.5, 0.99]), [1.26207489, 6.88079364])
    assert_allclose(KernelDensity(1).fit([0.1] * 7).pdf(0.1), 0.39894, atol=1e-5)
    x, density = KernelDensity(5000).fit(5000 * np.array([-1.5, 0, 1.5])).grid(101)
    assert_allclose([x[50], 5000 * density[50]], [0, 0.2193258239], atol=1e-10)
    flat = KernelDensity(bounds=(0, 1)).fit((np.arange(1000) + 0.5) / 1000)
    assert_allclose(flat.pdf([-0.01, 0, 0.5, 1, 1.01]), [0, 1, 1, 1, 0], atol=1e-7)


def test_an_outlier_leaves_the_peak_alone():
    model = KernelDensity().fit(np.append(normal_scores(9999), 1e4))
    assert_allclose([model.pdf(0)[0], model.grid()[1].max()], 0.4, atol=0.01)
    assert_allclose(model.modes(), [0], atol=1e-3)


@given(st.sampled_from(naive.KERNELS), st.integers(2, 3), st.sampled_from([0, 1.7e9]))
def test_a_matrix_is_the_kernels_covariance(kernel, n_columns, offset):
    X, H = INSIDE[:, :n_columns] + offset, TILT[:n_columns, :n_columns]
    model = KernelDensity(H, kernel).fit(X, sample_weight=WEIGHTS)
    assert_allclose(model.logpdf(X + 0.05), naive.logpdf(X, X + 0.05, H, kernel, WEIGHTS), 0, 1e-9)
    assert_allclose(model.bandwidth_matrix_, H)
    assert_allclose(model.bandwidth_, np.diag(H) ** 0.5)
    draws = KernelDensity(H, kernel).fit(X[:1] - offset).sample(40_000, 0)
    assert_allclose(np.cov(draws.T), H, atol=4e-4)


@pytest.mark.filterwarnings("ignore:The grid is too coarse")
@given(*forms, st.sampled_from([0.15, 0.6]))
def test_one_column_is_a_density_with_its_cdf_quantiles_and_draws(kernel, support, adaptive, h):
    model = KernelDensity(h, kernel, adaptive, **support).fit(INSIDE[:, 0], sample_weight=WEIGHTS)
    levels = np.array([1e-5, 0.1, 0.5, 0.8, 1 - 1e-5])
    quantiles = model.ppf(levels)
    assert_allclose(model.cdf(quantiles), levels, atol=1e-10)
    x = np.interp(
        np.linspace(0, 200, 40_001), np.arange(201), model.ppf(np.linspace(*levels[::4], 201))
    )
    assert_allclose(np.trapezoid(model.pdf(x), x), 1 - 2e-5, atol=2e-4)
    assert_allclose(np.trapezoid(model.pdf(x[:20_001]), x[:20_001]), 0.5 - 1e-5, atol=1e-4)
    assert stats.kstest(model.sample(4000, 0), model.cdf).pvalue > 1e-3
    assert_allclose(model.cdf([-1e30, 1e30]), [0, 1], atol=1e-10)


@pytest.mark.filterwarnings("ignore:The grid is too coarse")
@given(*forms, st.booleans())
def test_two_columns_integrate_to_one_and_to_their_cdf(kernel, support, adaptive, is_tilted):
    X = INSIDE[:20, :2] / 2 + 0.3 if "transform" in support else INSIDE[:20, :2]
    bandwidth = TILT[:2, :2] if is_tilted else [0.1, 0.15]
    model = KernelDensity(bandwidth, kernel, adaptive, **support).fit(X)
    points, volume = midpoints(model, 240)
    masses = model.pdf(points) * volume
    assert_allclose(masses.sum(), 1, atol=3e-3)
    corner = (points[130 * 240 + 110] + points[131 * 240 + 111]) / 2
    assert_allclose(model.cdf([corner]), masses[(points < corner).all(axis=1)].sum(), atol=3e-3)


@pytest.mark.parametrize("correlation", [-0.99999, -0.6, 0.01, 0.95])
def test_cdf_of_two_tilted_columns_is_exact(correlation):
    Q, residual = 4 * INSIDE[:, :2] - 1.5, (1 - correlation**2) ** 0.5
    truth = -0.5 * (Q.prod(axis=1) < 0)
    for a, b in Q.T, Q.T[::-1]:
        truth += stats.norm.cdf(a) / 2 - owens_t(a, (b / a - correlation) / residual)
    model = KernelDensity([[4, 6 * correlation], [6 * correlation, 9]]).fit([[0, 0]])
    assert_allclose(model.cdf(Q * [2, 3]), truth, rtol=0, atol=1e-10)


@pytest.mark.parametrize("n_columns", [2, 3])
def test_cdf_with_a_matrix_agrees_with_scipy(n_columns):
    X, H = INSIDE[:4, :n_columns], TILT[:n_columns, :n_columns]
    Q = np.vstack([X[:2], INSIDE[4:8, :n_columns]])
    truth = np.mean([stats.multivariate_normal(row, H, seed=0).cdf(Q) for row in X], axis=0)
    assert_allclose(KernelDensity(H).fit(X).cdf(Q), truth, atol=2e-5 if n_columns == 2 else 1e-4)


@given(st.sampled_from(naive.KERNELS), st.sampled_from([0.004, 0.05, 0.7]), st.booleans())
def test_folding_sums_over_every_image(kernel, h, is_tilted):
    X, Q = INSIDE[:, :2], np.random.default_rng(1).random((30, 2))
    bandwidth = TILT[:2, :2] * 100 * h * h if is_tilted else h
    model = KernelDensity(bandwidth, kernel, bounds={0: (0, 1)}, period={1: 1}).fit(X)
    images = [
        naive.logpdf(X, Q * [sign, 1] + [2 * across, around], bandwidth, kernel)
        for sign in (1, -1)
        for across in range(-3, 4)
        for around in range(-7, 8)
    ]
    with np.errstate(divide="ignore"):
        assert_allclose(
            model.logpdf(np.add(Q, [0, 3])), logsumexp(images, axis=0), rtol=1e-11, atol=1e-6
        )


def test_many_bounded_columns_are_folded_one_by_one():
    X, Q = np.split(np.random.default_rng(0).random((50, 14)), [40])
    shifts = 2 * np.arange(-3, 4)[:, None, None, None]
    heights = sum(stats.norm.pdf(s * Q[:, None] + shifts, X, 0.3).sum(axis=0) for s in (1, -1))
    model = KernelDensity(0.3, bounds=(0, 1)).fit(X)
    assert_allclose(model.pdf(Q), heights.prod(axis=2).mean(axis=1), rtol=1e-6)


@pytest.mark.parametrize("adaptive", [None, "abramson", "breiman", "balloon"])
@pytest.mark.parametrize("n_columns", [1, 2])
def test_where_a_circle_is_cut_changes_nothing(n_columns, adaptive):
    X = np.random.default_rng(0).normal([180, 0], [25, 3], size=(300, 2))[:, :n_columns]
    east = KernelDensity(adaptive=adaptive, period={0: 360}).fit(X)
    wrapped = X - np.eye(n_columns)[0] * 360 * (X[:, :1] > 180)
    west = KernelDensity(adaptive=adaptive, period={0: 360}).fit(wrapped)
    assert_allclose(west.logpdf(X), east.logpdf(X), atol=1e-5)
    assert_allclose(west.bandwidth_[0], KernelDensity().fit(X).bandwidth_[0], rtol=0.1)


def test_a_transform_carries_its_jacobian():
    x, Q = INSIDE[:, 0], np.array([0.01, 0.4, 0.97])
    model = KernelDensity(transform="log").fit(x)
    assert_allclose(model.pdf(Q), KernelDensity().fit(np.log(x)).pdf(np.log(Q)) / Q)
    logits = KernelDensity().fit(np.log(x / (1 - x))).pdf(np.log(Q / (1 - Q)))
    assert_allclose(KernelDensity(transform="logit").fit(x).pdf(Q), logits / Q / (1 - Q))
    assert_array_equal(model.pdf([-1, 0]), 0)


@pytest.mark.parametrize("form", ["abramson", "breiman", "balloon"])
def test_adaptive_forms_follow_their_definitions(form):
    X, Q, h = INSIDE[:, :2], INSIDE[:, 1:], np.array([0.1, 0.2])

    def over_geometric_mean(values, own):
        return values / np.exp(np.average(np.log(own), weights=WEIGHTS))

    pilot = np.exp(naive.logpdf(X, X, h, weights=WEIGHTS)) ** -0.5
    own, others = np.sort(cdist(X / h, X / h))[:, 5], np.sort(cdist(Q / h, X / h))[:, 4:5]
    scales = {"abramson": (pilot, pilot), "breiman": (own, own), "balloon": (others, own)}[form]
    truth = naive.logpdf(X, Q, h, weights=WEIGHTS, scales=over_geometric_mean(*scales))
    model = KernelDensity(h, adaptive=form, n_neighbors=5).fit(X, sample_weight=WEIGHTS)
    assert_allclose(model.logpdf(Q), truth, atol=1e-9)


@pytest.mark.parametrize("form", ["abramson", "breiman", "balloon"])
def test_adaptive_forms_do_not_spike_on_rounded_rows(form):
    model = KernelDensity(adaptive=form).fit(np.rint(2 * normal_scores(5000)))
    assert_allclose(model.pdf([0, 0.5, 1]), stats.norm.pdf([0, 0.5, 1], scale=2), rtol=0.1)


@given(*forms, st.booleans())
def test_joint_is_marginal_times_conditional(kernel, support, adaptive, is_tilted):
    bandwidth = TILT * 4 if is_tilted and kernel == "gaussian" else [0.2, 0.3, 0.25]
    frame = pd.DataFrame(INSIDE, columns=list("abc"))
    model = KernelDensity(bandwidth, kernel, adaptive, **support).fit(frame, sample_weight=WEIGHTS)
    Q = frame[:9].assign(b=frame.b[0])
    parts = model.marginal("b").pdf(Q.b) * model.conditional({"b": frame.b[0]}).pdf(Q)
    assert_allclose(parts, model.pdf(Q), rtol=3e-6)
    parts = model.marginal(["c", "a"]).pdf(Q[:1]) * model.conditional(
        dict(Q.loc[0, ["c", "a"]])
    ).pdf(Q.b[0])
    assert_allclose(parts, model.pdf(Q[:1]), rtol=3e-6)
    assert_allclose(model.marginal("a").cdf(1e9), 1)


def test_quantiles_follow_mass_across_a_seam_and_back_from_a_bound():
    wrapped = KernelDensity(0.5, "epanechnikov", period=24).fit([0.2, 5])
    tilted = KernelDensity([[1, 0.9], [0.9, 1]], bounds={1: (0, None)}).fit([[0, 0.1], [0, 0.2]])
    for model in wrapped, tilted.conditional({0: -1.5}), tilted.conditional({0: -12}):
        assert_allclose(
            model.cdf(model.ppf([0, 0.01, 0.9, 0.99, 1])), [0, 0.01, 0.9, 0.99, 1], atol=1e-9
        )
        assert_allclose(np.trapezoid(*model.grid()[::-1]), 1, atol=1e-3)


@pytest.mark.parametrize("form", ["abramson", "breiman", "balloon"])
def test_an_outlier_cannot_widen_a_kernel_past_a_period(form):
    X, weights = np.vstack([INSIDE[:, :2], [0.5, 1e9]]), np.append(WEIGHTS, 1e-30)
    model = KernelDensity(adaptive=form, period={0: 1}).fit(X, sample_weight=weights)
    assert (model.pdf(X)[:-1] > 0.01).all()


def test_a_labeled_matrix_goes_by_its_labels_and_likely_slips_are_named():
    frame = pd.DataFrame(INSIDE * [1, 10, 100], columns=list("abc"))
    assert_allclose(KernelDensity(frame[list("cab")].cov()).fit(frame).bandwidth_, frame.std())
    with pytest.warns(UserWarning, match="transpose"):
        KernelDensity().fit(INSIDE.T)
    days = np.arange("2024-01", "2024-03", dtype="M8[D]")
    with pytest.warns(UserWarning, match="in seconds"):
        KernelDensity(7).fit(days)
    assert_allclose(KernelDensity("7d").fit(days).pdf("2024-01-31") * 86400, 1 / 60, rtol=1e-4)


def test_levels_enclose_their_mass():
    masses = np.array([0.1, 0.5, 0.95])
    normal = KernelDensity(1).fit([[0.0, 0.0]])
    assert_allclose(normal.levels(masses) * 2 * np.pi, 1 - masses, atol=1e-3)
    model = KernelDensity(0.4, transform="log").fit(INSIDE[:, 0])
    heights = model.pdf(model.sample(100_000, 0))
    assert_allclose((heights[:, None] >= model.levels(masses)).mean(axis=0), masses, atol=5e-3)


def test_modes_are_the_prominent_peaks_highest_first():
    x = np.concatenate([normal_scores(300) + 9, normal_scores(600), [40.0]])
    assert_allclose(KernelDensity(0.5).fit(x).modes(), [0, 9], atol=1e-4)
    assert_allclose(KernelDensity(0.5).fit(x).modes(0), [0, 9, 40], atol=1e-4)
    assert_allclose(KernelDensity(1, period=24).fit([23, 23.8, 0.6]).modes(), [23.8], atol=1e-4)
    assert_allclose(KernelDensity(1, bounds=(0, None)).fit([0.1, 0.5]).modes(), [0], atol=1e-4)
    far = KernelDensity(1).fit([[0, 0], [1e5, -1e5], [1e5, -1e5]]).modes()
    assert_allclose(far, [[1e5, -1e5], [0, 0]], atol=1e-3)


def test_times_come_back_as_times():
    start, hour = np.datetime64("2024-03-01T00:00", "us"), np.timedelta64(1, "h")
    hours = np.array([1, 2, 3, 5, 8, 47])
    times = pl.DataFrame({"when": start + hours * hour})
    model = KernelDensity(2 * hour, bounds=("2024-03-01", None)).fit(times)
    plain = KernelDensity(2, bounds=(0, None)).fit(hours)
    assert_allclose(model.pdf(times) * 3600, plain.pdf(hours))
    assert_allclose((model.ppf(0.5) - start) / hour, plain.ppf(0.5))
    assert_allclose((model.sample(5, 0)["when"].to_numpy() - start) / hour, plain.sample(5, 0))
    assert model.grid()[0][0] == start
    daily = KernelDensity(7200, period=24 * hour).fit(times)
    assert_allclose(daily.cdf(times[:5]), KernelDensity(2, period=24).fit(hours).cdf(hours[:5]))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"bandwidth": 0}, "positive"),
        ({"bandwidth": [1, -1]}, "positive.*'b'"),
        ({"bandwidth": np.nan}, "positive"),
        ({"bandwidth": {"a": 1}}, "none for 'b'"),
        ({"bandwidth": [1, 2, 3]}, "each of the 2 columns"),
        ({"bandwidth": [[1, 2], [2, 1]]}, "positive definite"),
        ({"bandwidth": [[1, 0], [0, 0]]}, "positive definite"),
        ({"bandwidth": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"bandwidth": np.eye(3)}, "shape"),
        ({"bandwidth": 1e6, "period": 9}, "own units"),
        ({"bounds": {"b": (1, 9)}}, "'b' has 1 of 3 rows, such as 0, outside the bounds"),
        ({"bounds": (5, 1)}, "low below high"),
        ({"bounds": {"c": (0, 1)}}, "not a column"),
        ({"transform": "log"}, "'b'.*strictly inside"),
        ({"transform": "sqrt"}, "Unknown transform"),
        ({"period": -1}, "period must be a positive"),
        ({"period": 9, "bounds": (0, 5)}, "has a period"),
        ({"adaptive": True}, "Unknown adaptive"),
        ({"adaptive": "breiman", "n_neighbors": 3}, "more than the 2 rows"),
        ({"rtol": -1}, "rtol"),
    ],
)
def test_bad_settings_name_the_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        KernelDensity(**settings).fit({"a": [1, 2, 4], "b": [0, 3, 2]})


@pytest.mark.parametrize(
    ("settings", "call", "cause"),
    [
        ({}, lambda model: model.ppf(0.5), "one column"),
        ({}, lambda model: model.marginal(0).ppf(50), "between 0 and 1"),
        ({}, lambda model: model.levels(95), "between 0 and 1"),
        ({}, lambda model: model.grid(10**4), "too large for memory"),
        ({}, lambda model: model.grid(1), "2 or more"),
        ({}, lambda model: model.sample(10**10), "too many for memory"),
        ({}, lambda model: model.conditional({0: 1, 1: 1, 2: 1}), "not for all"),
        ({"kernel": "uniform"}, lambda model: model.conditional({0: 9}), "density is 0"),
        ({"kernel": "cosine", "bandwidth": TILT}, lambda model: model.marginal(0), "Gaussian"),
        ({"adaptive": "balloon"}, lambda model: model.sample(), "does not integrate"),
    ],
)
def test_bad_calls_name_the_cause(settings, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(KernelDensity(**settings).fit(INSIDE))
