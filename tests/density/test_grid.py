import naive
import naive_density
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import localmethods as lm
from localmethods import KernelDensity
from localmethods.sums import grids
from localmethods.sums.folds import Fold, Images
from localmethods.sums.spread import Spread

KERNELS = st.one_of(st.just("gaussian"), st.sampled_from(naive_density.KERNELS))
SHAPES = st.sampled_from(["normal", "clustered", "skewed", "duplicated"])
coarse = pytest.mark.filterwarnings("ignore:The grid is too coarse")


def points_of(axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


@settings(max_examples=100)
@given(KERNELS, SHAPES, st.sampled_from([1, 1, 2, 2, 3]), st.integers(0, 999))
def test_each_way_is_within_its_tolerance_wherever_it_is_sure(kernel, shape, n_columns, seed):
    random = np.random.default_rng(seed)
    X = naive.points(shape, random.choice([3, 400]), n_columns, seed).astype(float)
    X /= X.std() or 1.0
    weights, center = random.random(len(X)), X[0] + random.normal(size=n_columns)
    axes = [np.linspace(each - 2, each + 2, [200, 40, 16][n_columns - 1]) for each in center]
    steps = np.diff(axes)[:, 0]
    bandwidth = steps * np.exp(random.uniform(-1.5, 2) + random.normal(size=n_columns) / 4)
    if n_columns == 2 and seed % 3 == 0:
        bandwidth = np.outer(bandwidth, bandwidth) * [[1, 0.7], [0.7, 1]]
    truth = KernelDensity(bandwidth, kernel, rtol=0).fit(X, None, weights).pdf(points_of(axes))
    ends = X.min(axis=0), X.max(axis=0)
    rows = grids.GridRows(X, weights / weights.sum(), *ends, Images([Fold()] * n_columns, *ends))
    for way in grids._spreading, grids._binning:
        plan = way(rows, Spread(lm.Kernel(kernel), bandwidth), axes, steps)
        if plan and plan.nanoseconds < 5e7:
            values, is_unsure = plan.run(2)
            assert (abs(values.ravel() - truth) <= 1e-3 * truth.max())[~is_unsure.ravel()].all()
            assert values.min() >= 0


@coarse
@given(
    KERNELS,
    SHAPES,
    st.integers(1, 2),
    st.sampled_from(["open", "outlier", "bounds", "period", "tail", "tilted"]),
    st.sampled_from([0.01, 0.1]),
)
def test_grid_is_the_estimate_at_its_points(kernel, shape, n_columns, case, h):
    X = naive.points(shape, 60_000, n_columns, 0).astype(float)
    X = (X - X.min(axis=0)) / X.std(axis=0)
    X[0] += 1e5 * (case == "outlier")
    support = {"bounds": {"bounds": (0, None)}, "period": {"period": 3}}.get(case, {})
    bandwidth = h * h * (np.eye(n_columns) + 1) if case == "tilted" else h
    model = KernelDensity(bandwidth, kernel, **support).fit(X)
    limits = {"tail": (X.max() + 5 * h, X.max() + 9 * h), "bounds": (-1, 4)}.get(case)
    axes, values = model.grid(1024 if n_columns == 1 else [100, 90], limits)
    truth = model.pdf(points_of([axes] if n_columns == 1 else axes)).reshape(values.shape)
    assert_allclose(values, truth, rtol=0, atol=1e-3 * truth.max())
    assert_array_equal(model.set_params(n_jobs=1).fit(X).grid(values.shape, limits)[1], values)


def test_grid_warns_when_it_is_too_coarse_and_by_default_is_not():
    model = KernelDensity(0.1).fit([0.0, 0.3, 1000.0])
    with pytest.warns(UserWarning, match="too coarse.*ask for 10,009 points"):
        model.grid(512)
    x, density = model.grid()
    assert_allclose(np.trapezoid(density, x), 1, atol=1e-4)


@pytest.mark.parametrize("limits", [None, (0, 5e3)])
def test_a_transformed_column_is_evenly_spaced_on_its_own_scale(limits):
    model = KernelDensity(0.2, transform="log").fit([1e-3, 2e-3, 1e3])
    x, density = model.grid(1000, limits)
    assert_allclose(np.diff(np.log(x[1:]), 2), 0, atol=1e-12)
    assert_allclose(np.trapezoid(density, x), 1, atol=1e-3)
    assert limits is None or (x[0], x[-1]) == limits


@coarse
def test_far_tails_of_folds_and_huge_offsets_keep_the_tolerance():
    X = np.random.default_rng(0).normal(size=(50_000, 2)) * [0.01, 5]
    folded = KernelDensity(1.0, bounds={0: (0, None)}).fit(abs(X))
    axes, values = folded.grid(64, [(7.5, 70), (-30, 30)])
    assert_allclose(values.ravel(), folded.pdf(points_of(axes)), atol=1e-3 * values.max())
    for x in 1_700_000_000_000_000_000 + (X[:, 1] * 600).astype(int), 1.7e9 + X[:, 0] / 100:
        model = KernelDensity().fit(x)
        points, values = model.grid()
        assert_allclose(values, model.pdf(points), atol=1e-3 * values.max())


def test_default_limits_follow_the_support():
    def ends(X, **support):
        return KernelDensity(1, **support).fit(X).grid()[0][[0, -1]].tolist()

    assert ends([5, 6]) == [1, 10]
    assert ends([5, 6], bounds=(0, 1000)) == [0, 10]
    assert ends([22, 3], period=24) == [0, 24]
    assert ends([-100, 100], period=360) == [-180, 180]
    assert ends([178, -177], period=360) == [174, 187]
