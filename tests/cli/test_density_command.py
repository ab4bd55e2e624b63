import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from naive_density import normal_scores
from numpy.testing import assert_allclose

import localmethods as lm

TABLE = Path(__file__).parents[2] / "examples" / "penguins.csv"


def read(text):
    return pd.read_csv(io.StringIO(text))


@pytest.fixture
def written(tmp_path):
    def write(**columns):
        pd.DataFrame(columns).to_csv(tmp_path / "table.csv", index=False)
        return tmp_path / "table.csv"

    return write


def test_a_pipe_gets_each_groups_values_and_the_rest_goes_to_standard_error(command, penguins):
    printed = command("density", TABLE, "--columns", "Body_Mass_G", "--by", "species")
    values = read(printed.out)
    assert list(values) == ["species", "body_mass_g", "density"]
    for species, curve in values.groupby("species"):
        model = lm.KernelDensity().fit(penguins.body_mass_g[penguins.species == species].dropna())
        assert_allclose(curve.density, model.pdf(curve.body_mass_g), rtol=1e-6)
        assert_allclose(np.trapezoid(curve.density, curve.body_mass_g), 1, atol=1e-4)
        assert f"{model.bandwidth_[0]:.0f}" in printed.err
    assert "Left out 2 of 344 rows" in printed.err


def test_with_a_file_the_summary_and_the_map_are_printed(command, penguins, tmp_path):
    names, output = ["bill_length_mm", "flipper_length_mm"], tmp_path / "out.csv"
    printed = command("density", TABLE, "-c", ",".join(names), "--points", 40, "-o", output)
    model, values = lm.KernelDensity().fit(penguins[names].dropna()), pd.read_csv(output)
    assert len(values) == 1600
    assert_allclose(values.density, model.pdf(values), atol=1e-3 * values.density.max())
    assert "({:.1f}, {:.1f})".format(*model.modes().iloc[0]) in printed.out
    assert "The mass within each shade" in printed.out


def test_options_reach_the_estimate(command, written):
    hours, share, weights = [23.0, 1, 2, 12], [0.1, 0.2, 0.9, 0.4], [1, 2, 0, 4]
    options = "--period hour=24 --bounds share=0,1 --bandwidth 2,0.2 --kernel biweight --weights w"
    path = written(hour=hours, share=share, w=weights)
    values = read(command("density", path, "-c", "hour,share", *options.split()).out)
    model = lm.KernelDensity([2, 0.2], "biweight", bounds={1: (0, 1)}, period={0: 24})
    truth = model.fit(np.column_stack([hours, share]), None, weights).pdf(values.to_numpy()[:, :2])
    assert_allclose(values.density, truth, atol=1e-3 * truth.max())


def test_dates_stay_dates(command, written):
    path = written(day=["2024-03-09", "2024-03-10", "2024-03-10", "2024-03-11"])
    printed = command("density", path, "-c", "day", "--bandwidth", "2d", "--bounds", "2024-01-01,")
    assert "2.00 d" in printed.err
    assert "2024-03-10" in printed.err
    assert pd.to_datetime(read(printed.out).day).is_monotonic_increasing


def test_times_of_day_are_hours(command, written):
    printed = command(
        "density",
        written(t=["23:30", "12:30 AM", "11:00:36 pm", "1:15"]),
        "-c",
        "t",
        "--period",
        24,
    )
    values, model = read(printed.out), lm.KernelDensity(period=24).fit([23.5, 0.5, 23.01, 1.25])
    assert_allclose(values.density, model.pdf(values.t), rtol=1e-6)


def test_a_duration_for_plain_numbers_is_not_silently_hours(command, written):
    printed = command("density", written(day=[1, 5, 30]), "-c", "day", "--bandwidth", "7d")
    assert "Taking 'day' to be in hours, so that --bandwidth 7d is 168." in printed.err
    printed = command("density", written(t=["9:30", "11:00"]), "-c", "t", "--bandwidth", "30min")
    assert "Taking" not in printed.err


def test_a_log_scale_is_drawn_and_labeled_as_one(command, written):
    x = np.exp(2 * normal_scores(999) + 4) * 1.6e8
    printed = command("density", written(x=x), "-c", "x", "--transform", "log")
    assert re.search(r"log scale\)  1\.[0-6]e\+08\n", printed.err)
    assert "not the peaks drawn" in printed.err
    assert len(read(printed.out)) == 1024


def test_an_outlier_does_not_hide_the_shape(command, written):
    printed = command("density", written(x=[*np.linspace(0, 1, 99), 900]), "-c", "x")
    assert "1.0% of the mass lies beyond" in printed.err
    assert read(printed.out).x.max() > 900


def test_a_group_too_small_is_named_and_labels_stay_text(command, written):
    path = written(x=[1, 2, 4, 5], density=["=1+1\x1b[2J"] * 3 + ["lone"])
    printed = command("density", path, "-c", "x", "--by", "density")
    assert "Left out 'lone'" in printed.err
    assert "\x1b" not in printed.err
    assert read(printed.out).iloc[0, 0].startswith("'=")
    assert len(set(read(printed.out))) == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-c species", "holds text such as 'Adelie'"),
        ("-c mass", "body_mass_g"),
        ("-c year,body_mass_g,bill_depth_mm", "one column or two"),
        ("-c year --by year", "both"),
        ("-c year --bandwidth wide", "'sj'"),
        ("-c year --bandwidth 0", "positive"),
        ("-c year --bandwidth 0,5", "decimals"),
        ("-c year --bounds 2008", "LOW,HIGH"),
        ("-c year --bounds 2008, --by sex", "outside the bounds"),
        ("-c year --period sex=3", "not in --columns"),
        ("-c year --points 100000000", "too large"),
    ],
)
def test_errors_name_the_cause(command, options, cause):
    assert cause in command("density", TABLE, *options.split(), status=1).err
