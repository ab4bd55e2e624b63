import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.colors import to_rgb
from matplotlib.path import Path
from numpy.testing import assert_allclose

import localmethods as lm
from localmethods import plot

BILLS = ["bill_length_mm", "bill_depth_mm"]
HOSTILE = ["$x$", r"$\broken{$", "_hidden", "<script>"]


@pytest.fixture
def known(penguins):
    return penguins.dropna()


def drawn(ax):
    """Render the figure, and return all its text."""
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(stream := io.StringIO(), format="svg")
    return stream.getvalue()


def test_regions_are_the_probabilities_blended(known):
    model = lm.NaiveBayes().fit(known[BILLS], known["species"])
    _, ax = plt.subplots()
    assert plot.decision_regions(model, ax=ax) is ax
    assert [ax.get_xlabel(), ax.get_ylabel()] == BILLS
    corners = ax.collections[0].get_coordinates()
    centers = np.asarray(corners[:-1, :-1] + corners[1:, 1:]).reshape(-1, 2) / 2
    blend = model.predict_proba(centers) @ [to_rgb(each) for each in plot.style.COLORS[:3]]
    assert_allclose(ax.collections[0].get_array().reshape(-1, 3), 0.58 + 0.42 * blend, atol=1e-6)


def test_each_voronoi_cell_holds_the_points_nearest_its_site(known):
    model = lm.KNNClassifier(1, prototypes="hart").fit(known[BILLS], known["species"])
    cells = plot.voronoi(model, known[BILLS], known["species"]).collections[0].get_paths()
    points = np.random.default_rng(0).uniform([33, 14], [58, 21], (200, 2))
    sites = known[BILLS].to_numpy()[model.kneighbors(points, 1)[1][:, 0]]
    inside = np.array([cell.contains_points(np.vstack([points, sites])) for cell in cells])
    assert len(cells) == len(model.prototype_indices_)
    assert (inside[:, :200] == inside[:, 200:]).all()


def test_spokes_lead_to_the_neighbours(known):
    model, query = lm.KNNRegressor(7).fit(known[BILLS], known["year"]), [[44.03, 17.01]]
    ends = plot.neighbors(model, query).lines[0].get_xydata()[1::3]
    assert_allclose(ends, known[BILLS].to_numpy()[model.kneighbors(query)[1][0]])


@pytest.mark.parametrize("settings", [{}, {"transform": "log"}, {"adaptive": "abramson"}])
def test_bumps_add_up_to_a_curve_of_area_one(known, settings):
    curve, *bumps = plot.density(known["body_mass_g"][::9], bumps=True, **settings).lines
    x, y = curve.get_xydata().T
    assert_allclose(np.nansum([bump.get_ydata() for bump in bumps], axis=0), y, atol=3e-3 * y.max())
    assert np.trapezoid(y, np.log(x) if "transform" in settings else x) == pytest.approx(
        1, abs=0.01
    )


def test_a_contour_holds_its_mass(known):
    model = lm.KernelDensity().fit(known[BILLS])
    outline = plot.contours(model, mass=[0.7], points=False).collections[1].get_paths()[0]
    draws = model.sample(20_000, 0)
    crossings = sum(Path(ring).contains_points(draws) for ring in outline.to_polygons())
    assert np.mean(crossings % 2) == pytest.approx(0.7, abs=0.015)


def test_groups_of_dates_are_placed_on_one_calendar():
    days = {
        n: pd.Series(pd.date_range(start, periods=40), name="day")
        for n, start in [(1, "2020"), (2, "2020-06")]
    }
    densities = plot.density({n: lm.KernelDensity("9d").fit(each) for n, each in days.items()})
    curves = plot.smooth(
        {n: lm.Loess(0.5).fit(each, np.sin(range(40))) for n, each in days.items()}
    )
    for each, peak, curve in zip(days.values(), densities.lines, curves.lines, strict=True):
        assert abs(peak.get_xdata()[peak.get_ydata().argmax()] - each.mean()) < pd.Timedelta("1D")
        assert curve.get_xdata()[0] == each.min()


def test_one_outlier_does_not_hide_the_shape(known):
    table = known[BILLS].copy()
    table.iloc[0] = 1e6
    x, y = (table[name] for name in BILLS)
    for ax in (
        plot.density(x),
        plot.contours(table),
        plot.smooth(lm.Loess(0.5).fit(x, y)),
        plot.decision_regions(lm.KNNClassifier(5, scale="robust").fit(table, known["species"])),
        plot.residuals(y, x),
    ):
        assert 20 < ax.get_xlim()[0] < ax.get_xlim()[1] < 80
        assert "beyond the axes" in ax.get_title("right")


def test_users_text_stays_text(known):
    table = known[BILLS].set_axis(HOSTILE[:2], axis=1)
    labels = pd.Series(np.resize(HOSTILE, len(table)), name=HOSTILE[1])
    model = lm.KNNClassifier().fit(table, labels)
    for ax, texts in [
        (plot.decision_regions(model), HOSTILE),
        (plot.feature_weights(model), HOSTILE[:2]),
        (plot.density(table["$x$"], by=labels), HOSTILE),
        (plot.contours(table, by=labels), HOSTILE),
        (plot.smooth(lm.Loess(0.5).fit(table["$x$"], table[HOSTILE[1]])), HOSTILE[:2]),
        (plot.losses(dict.fromkeys(HOSTILE, (1.0, 0.1))), HOSTILE),
    ]:
        svg = drawn(ax)
        assert all(f">{text.replace('<', '&lt;').replace('>', '&gt;')}<" in svg for text in texts)


def test_curves_of_tuning_are_the_models_own(known):
    model = lm.KNNClassifier(range(1, 9)).fit(known[BILLS], known["sex"])
    assert dict(plot.loo_curve(model).lines[0].get_xydata()) == model.loo_curve_
    bayes = lm.BayesianKNNClassifier(20).fit(known[BILLS], known["sex"])
    assert_allclose(plot.posterior_k(bayes).patches[0].get_data().values, bayes.posterior_k_)
    assert plot.neighborhood_size([0.01], [2]).lines[0].get_ydata() == pytest.approx(0.1)


def test_calibrated_probabilities_lie_on_the_diagonal():
    random = np.random.default_rng(0)
    p = random.uniform(size=20_000)
    ax = plot.calibration(random.uniform(size=len(p)) < p, np.c_[1 - p, p], [False, True])
    assert_allclose(*ax.lines[-1].get_xydata().T, atol=0.03)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda t: plot.density(t[BILLS]), "contours for two"),
        (lambda t: plot.smooth(lm.KNNRegressor(3).fit(t[BILLS], t["year"])), "one column"),
        (lambda t: plot.voronoi(lm.KNNClassifier().fit(t[BILLS], t["sex"])), "Euclidean"),
        (lambda t: plot.decision_regions(lm.NaiveBayes().fit(t[["island"]], t["sex"])), "two col"),
        (lambda t: plot.loo_curve(lm.KNNRegressor()), "not fitted"),
    ],
)
def test_a_picture_that_cannot_be_drawn_says_why(known, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(known)


def test_a_small_distant_group_is_shown():
    points = np.random.default_rng(0).normal(size=(520, 2)) + 100 * (np.arange(520) < 20)[:, None]
    groups = np.arange(520) < 20
    assert plot.density(points[:, 0], by=groups).get_xlim()[1] > 101
    assert plot.decision_regions(lm.KNNClassifier(3).fit(points, groups)).get_xlim()[1] > 101


def test_a_querys_picture_has_axes_that_the_query_has(known):
    table = known[[*BILLS, "body_mass_g"]]
    model = lm.KNNClassifier(3).fit(table, known["species"])
    usual = plot.neighbors(model, table[:1]).get_xlabel()
    ax = plot.neighbors(model, table[:1].assign(**{usual: np.nan}))
    assert {ax.get_xlabel(), ax.get_ylabel()} == set(table) - {usual}


@pytest.mark.parametrize(
    "model",
    [lm.KernelDensity(1), lm.KernelDensity(1, adaptive="abramson"), lm.KNNDensity()],
    ids=["fixed", "adaptive", "knn"],
)
def test_the_share_beyond_the_axes_counts_repeated_rows(model):
    model.fit(np.arange(4.0), counts=[33, 33, 33, 1])
    assert plot.density(model, limits=(-1, 2.5)).get_title("right").startswith("1% of the rows")


def test_the_histogram_of_a_periodic_column_lies_under_its_curve():
    hours = np.linspace(22, 26, 200) % 24
    ax = plot.density(hours, period=24, histogram=True, rug=False, limits=(-6, 6))
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert ax.get_xlim()[0] < x.min() < x.max() < ax.get_xlim()[1]
    assert y.max() == pytest.approx(0.25, abs=0.03)


def test_limits_in_a_tail_set_the_height_and_the_small_print():
    ax = plot.density(np.linspace(0, 1, 99), histogram=True, bandwidth=1, limits=(3, 4))
    assert ax.get_ylim()[1] == pytest.approx(1.06 * ax.lines[0].get_ydata().max())
    assert ax.get_title("right").startswith("100% of the rows")
