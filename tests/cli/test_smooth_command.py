import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import localmethods as lm

EXAMPLES = Path(__file__).parents[2] / "examples"
TABLE, NEW = EXAMPLES / "penguins.csv", EXAMPLES / "new-penguins.csv"
AXES = ["--x", "flipper_length_mm", "--y", "body_mass_g"]


def read(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("", lm.LocalPolynomial()),
        ("--bandwidth 4 --degree 2", lm.LocalPolynomial(4, degree=2)),
        ("--method nadaraya-watson --bandwidth GCV", lm.NadarayaWatson("gcv")),
        ("--robust --degree 1", lm.Loess(degree=1, robust=True)),
        ("--df 4", lm.SmoothingSpline(df=4)),
    ],
)
def test_each_group_gets_the_librarys_curve_and_bands(command, penguins, options, model):
    printed = command("smooth", TABLE, *AXES, "--by", "species", "--level", 0.9, *options.split())
    values = read(printed.out)
    assert values.species.value_counts().tolist() == [200] * 3
    rows = penguins[penguins.species == "Gentoo"].dropna(subset=AXES[1::2])
    curve, x = values[values.species == "Gentoo"], np.linspace(203, 231, 200)
    model.fit(rows.flipper_length_mm, rows.body_mass_g)
    expected = [
        x,
        model.predict(x),
        model.confidence_interval(x, 0.9),
        model.predict_interval(x, 0.9),
    ]
    assert_allclose(curve.iloc[:, 1:], np.column_stack(expected), rtol=1e-7)
    assert "90% confidence band" in printed.err
    assert f"{model.df_:.1f}" in printed.err


def test_x_may_be_dates_and_y_truth_values(command, tmp_path):
    days = pd.date_range("2024-01-01", periods=90)
    pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "fit": days.month > 2}).to_csv(
        tmp_path / "t.csv", index=False
    )
    options = "-x day -y fit --bandwidth 3d --limits 2024-01-11, --points 80"
    printed = command("smooth", tmp_path / "t.csv", *options.split(), "-o", tmp_path / "out.csv")
    values = pd.read_csv(tmp_path / "out.csv", parse_dates=["day"])
    assert (values.day.dt.round("s") == days[10:]).all()
    assert_allclose(values.fit[[0, 79]], [0, 1], atol=1e-6)
    assert "3.00 d" in printed.out
    assert "2024-02" in printed.out


@pytest.mark.parametrize(
    ("method", "target", "model"),
    [
        ("radius", "species", lm.RadiusClassifier()),
        ("kernel-density", "species", lm.KernelDensityClassifier()),
        ("naive-bayes", "species", lm.NaiveBayes()),
        ("radius", "body_mass_g", lm.RadiusRegressor()),
        ("nadaraya-watson", "body_mass_g", lm.NadarayaWatson()),
        ("local-polynomial", "body_mass_g", lm.LocalPolynomial()),
        ("loess", "body_mass_g", lm.Loess()),
        ("spline", "body_mass_g", lm.SmoothingSpline()),
    ],
)
def test_every_predictor_fits_predicts_and_explains(command, penguins, method, target, model):
    names = ["flipper_length_mm", "island"][: 1 if method in ("loess", "spline") else 2]
    options = ["-t", target, "--method", method, "--columns", ",".join(names)]
    rows = penguins.dropna(subset=target)
    expected = model.fit(rows[names], rows[target]).predict(pd.read_csv(NEW))
    found = read(command("predict", TABLE, NEW, *options).out).prediction
    assert found.tolist() == (
        expected.tolist() if target == "species" else pytest.approx(expected, nan_ok=True)
    )
    assert "Leave-one-out" in command("fit", TABLE, *options).out
    if method != "kernel-density":
        assert set(read(command("explain", TABLE, NEW, *options, "--row", 2).out)["query"]) == {2}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("smooth -x species -y year", "holds text"),
        ("smooth -x year -y year", "different columns"),
        ("smooth -x year -y body_mass_g --df 9", "df must be from 2 to"),
        ("smooth -x year -y body_mass_g --span 0", "span must be"),
        ("smooth -x year -y body_mass_g --degree 3", "at least 4 distinct x"),
        ("smooth -x year -y body_mass_g --df 3 --robust", "No method takes --df with --robust"),
        ("smooth -x year -y body_mass_g -m loess --bandwidth 3", "does not take --bandwidth"),
        ("smooth -x year -y body_mass_g --limits 2020,", "no stretch"),
        ("fit -t species -m loess", "needs numbers"),
        ("fit -t bill_length_mm -m naive-bayes", "predicts classes"),
        ("fit -t species -m naive-bayes -k 3", "-k is for"),
        ("fit -t body_mass_g -m spline", "holds categories"),
    ],
)
def test_errors_name_the_cause(command, arguments, cause):
    name, *options = arguments.split()
    assert cause in command(name, TABLE, *options, status=1).err


def test_a_group_may_end_before_an_open_limit_begins(command):
    options = "-x", "flipper_length_mm", "-y", "body_mass_g", "--by", "species", "--df", 3
    printed = command("smooth", TABLE, *options, "--limits", "220,", "--points", 2)
    assert pd.read_csv(io.StringIO(printed.out)).flipper_length_mm.tolist() == [220, 231] * 3
