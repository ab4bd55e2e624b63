import base64
import io
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import localmethods as lm

EXAMPLES = Path(__file__).parents[2] / "examples"
TABLE, NEW = EXAMPLES / "penguins.csv", EXAMPLES / "new-penguins.csv"
BILLS = "--columns", "bill_length_mm,bill_depth_mm"


def frame(printed):
    return pl.read_csv(io.StringIO(printed.out))


@pytest.mark.parametrize(
    "options",
    [("-t", "sex"), ("-t", "species", "-m", "naive-bayes"), ("-t", "year", "-m", "loess", *BILLS)],
)
def test_a_saved_model_answers_as_the_table_does(command, tmp_path, options):
    command("fit", TABLE, *options, "--save", tmp_path / "m")
    for name, *more in ("predict",), ("explain", "--row", 7):
        assert (
            command(name, tmp_path / "m", TABLE, *more).out
            == command(name, TABLE, TABLE, *options, *more).out
        )


def test_a_model_remembers_how_its_table_was_written(command, tmp_path):
    rows = "".join(f"{3 + n / 10:.3f} g;{n + 10}/01/2024;{'ab'[n > 4]}\n" for n in range(10))
    (tmp_path / "t").write_text(f"Mass;day;kind\n{rows}")
    (tmp_path / "new").write_text("code;mass;day\n007;3.900 g;01/02/2024\n")
    command(
        "fit", tmp_path / "t", "-t", "kind", "-k", 1, "--decimal", ",", "--save", tmp_path / "m"
    )
    assert "007,3.900 g,01/02/2024,b," in command("predict", tmp_path / "m", tmp_path / "new").out


def test_a_model_from_python_serves_the_command(command, tmp_path, penguins):
    model = lm.KNNClassifier(5, categorical=["year"]).fit(
        penguins.drop(columns="species"), penguins["species"]
    )
    lm.save(model, tmp_path / "m")
    assert frame(command("predict", tmp_path / "m", TABLE))["prediction"].to_list() == list(
        model.predict(penguins)
    )
    assert "already fitted" in command("predict", tmp_path / "m", NEW, "-k", 3, status=1).err
    (tmp_path / "m").write_bytes((tmp_path / "m").read_bytes()[:999])
    assert "cut off" in command("predict", tmp_path / "m", NEW, status=1).err


def test_no_output_overwrites_what_it_should_not(command, tmp_path):
    (other := tmp_path / "notes.txt").write_text("mine")
    for option, path, message in [
        ("--save", TABLE, "overwrite an input"),
        ("--save", other, "not a model"),
        ("--plot", other, ".png"),
        ("--report", tmp_path / "absent/r.html", "folder"),
    ]:
        assert message in command("fit", TABLE, "-t", "sex", option, path, status=1).err
    assert other.read_text() == "mine"


def test_compare_ranks_methods_whatever_the_row_order(command, tmp_path, penguins):
    penguins[::-1].to_csv(tmp_path / "t", index=False)
    scores, again = (
        frame(command("compare", each, "-t", "species", *BILLS)) for each in (TABLE, tmp_path / "t")
    )
    assert_frame_equal(scores.drop("seconds"), again.drop("seconds"))
    assert scores["log_loss"].is_sorted()
    assert scores["method"].n_unique() == 6
    shares = penguins["species"].value_counts(normalize=True)
    assert scores.row(-1)[1:3] == (
        "baseline",
        pytest.approx(-(shares * np.log(shares)).sum(), abs=1e-3),
    )


def test_compare_finds_nothing_in_noise_even_with_copies(command, tmp_path):
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(120, 2)), ["x", "y"])
    pl.concat([noise] * 3).write_csv(tmp_path / "t")
    printed = command("compare", tmp_path / "t", "-t", "y")
    assert "No method is clearly better" in printed.err
    assert set(frame(printed)["method"]) >= {"knn", "loess", "spline", "local-polynomial"}
    assert frame(printed)["rmse"].min() > 0.97 * noise["y"].std()


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names, self.sources, self.text = set(), [], []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.names.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


@pytest.mark.parametrize("name", ["fit", "compare"])
def test_a_report_is_self_contained_and_keeps_text_inert(command, tmp_path, name):
    x = np.arange(60.0)
    labels = np.where(x < 30, "<script>", "=1+1")
    labels[7] = "=1+1"
    columns = {
        "who": [f"person {n}" for n in x],
        "$x$": x / 7,
        "[red]<b>": x % 4 / 3,
        "<img>": labels,
    }
    pl.DataFrame(columns).write_csv(tmp_path / "t")
    command(name, tmp_path / "t", "-t", "<img>", "--report", tmp_path / "r.html")
    page = Tags((tmp_path / "r.html").read_text("utf-8"))
    assert not page.names & {"script", "b"}
    assert all(source.startswith("data:") for source in page.sources)
    assert {"$x$", "[red]<b>", "<script>"} <= set(page.text)
    assert page.text[page.text.index("probability of the truth") + 3] == "8"
    assert "person" not in "".join(page.text)
    pictures = b"".join(base64.b64decode(each.partition(",")[2]) for each in page.sources)
    assert re.search(rb">\$x\$<", pictures)
    assert b"<script" not in pictures


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (("fit", TABLE, "-t", "sex"), "neighbours k"),
        (("fit", TABLE, "-t", "sex", "--columns", "island", "-k", 9), "predicted probability"),
        (("predict", TABLE, NEW, "-t", "species"), "new rows"),
        (("explain", TABLE, NEW, "-t", "species"), "query"),
        (("neighbors", TABLE, "-k", 3), "its 3 neighbours"),
        (("compare", TABLE, "-t", "body_mass_g", "--columns", "year"), "baseline"),
        (("density", TABLE, "-c", "body_mass_g", "--by", "island"), "island"),
        (
            ("density", TABLE, "-c", "body_mass_g,bill_depth_mm", "--limits", "body_mass_g=3000,"),
            "mass",
        ),
        (
            ("smooth", TABLE, "-x", "body_mass_g", "-y", "bill_depth_mm", "--by", "sex"),
            "bill_depth_mm",
        ),
    ],
)
def test_commands_draw(command, tmp_path, arguments, text):
    command(*arguments, "--plot", tmp_path / "p.svg")
    assert f">{text}" in (tmp_path / "p.svg").read_text("utf-8")


def test_a_saved_models_costs_and_bins_are_followed(command, tmp_path, penguins):
    known = penguins.dropna()
    X = known[["bill_depth_mm"]].assign(size=pd.cut(known["body_mass_g"], 3))
    costs = pd.DataFrame({1: [9, 0], 0: [0, 1]})
    for y, loss in (known["year"] % 2, costs), (pd.cut(known["bill_length_mm"], 2), "zero_one"):
        lm.save(model := lm.KNNClassifier(15, loss=loss).fit(X, y), tmp_path / "m")
        X.to_csv(tmp_path / "new", index=False)
        found = frame(command("predict", tmp_path / "m", tmp_path / "new"))["prediction"]
        assert list(map(str, found)) == list(map(str, model.predict(X)))


def test_codes_come_out_as_typed(command, tmp_path):
    (tmp_path / "t").write_text(
        "x,y\n" + "".join(f"{n}.5,{'007' if n < 6 else '010'}\n" for n in range(12))
    )
    assert (
        "0.5,007,007," in command("predict", tmp_path / "t", tmp_path / "t", "-t", "y", "-k", 1).out
    )


def test_one_outlier_does_not_blind_the_verdict(command, tmp_path):
    x = np.append(60, np.random.default_rng(0).normal(size=99))
    pl.DataFrame({"x": x, "y": 2 * x + np.sin(99 * x) / 100}).write_csv(tmp_path / "t")
    assert "The best is" in command("compare", tmp_path / "t", "-t", "y").err


def test_the_band_drawn_is_that_of_the_level_written(command, tmp_path):
    path = tmp_path / "band.svg"
    options = "-t", "body_mass_g", "--columns", "bill_length_mm", "-k", 20, "--level", 0.8
    command("predict", TABLE, NEW, *options, "--plot", path)
    assert "80% band for new rows" in path.read_text("utf-8")
