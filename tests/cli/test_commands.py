import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import localmethods as lm

EXAMPLES = Path(__file__).parents[2] / "examples"
TABLE, NEW = EXAMPLES / "penguins.csv", EXAMPLES / "new-penguins.csv"


def read(text):
    return pd.read_csv(io.StringIO(text))


def test_predict_writes_the_rows_then_the_librarys_answer(penguins):
    arguments = [sys.executable, "-m", "localmethods", "predict", TABLE, NEW, "--target", "species"]
    text = subprocess.run(arguments, check=True, capture_output=True, text=True).stdout
    for given, written in zip(NEW.read_text().splitlines(), text.splitlines(), strict=True):
        assert written.startswith(given + ",")
    model = lm.KNNClassifier().fit(penguins.drop(columns="species"), penguins.species)
    assert read(text).prediction.tolist() == model.predict(pd.read_csv(NEW)).tolist()
    assert_allclose(
        read(text)[["p_Adelie", "p_Chinstrap", "p_Gentoo"]], model.predict_proba(pd.read_csv(NEW))
    )


def test_regression_gives_an_interval_and_counts_rows_without_a_target(command, penguins, tmp_path):
    output = tmp_path / "out.csv"
    printed = command(
        "predict",
        TABLE,
        NEW,
        "-t",
        "Body Mass g",
        "--ignore",
        "species",
        "--level",
        0.8,
        "--typicality",
        "-o",
        output,
    )
    assert (printed.out, printed.err) == (
        "",
        "Left out 2 of 344 rows, which have no 'body_mass_g'.\n",
    )
    known, new = penguins.dropna(subset="body_mass_g"), pd.read_csv(NEW)
    model = lm.KNNRegressor().fit(known.drop(columns=["species", "body_mass_g"]), known.body_mass_g)
    written = pd.read_csv(output)
    assert_allclose(written.prediction, model.predict(new))
    assert_allclose(written[["lower", "upper"]], model.predict_interval(new, 0.8))
    assert_allclose(written.typicality, model.typicality(new))


def test_named_k_is_the_textbook_with_its_tie_rule(command, tmp_path):
    (tmp_path / "a.csv").write_text("x,prediction\n0,z\n10,m\n")
    (tmp_path / "b.csv").write_text("x,prediction\n1,?\n")
    printed = command(
        "predict", tmp_path / "a.csv", tmp_path / "b.csv", "-t", "prediction", "-k", 2
    )
    assert printed.out == "x,prediction,prediction_,p_m,p_z\n1,?,z,0.5,0.5\n"


def test_fit_shows_settings_weights_and_scores(command, penguins):
    model = lm.KNNClassifier().fit(penguins.drop(columns="species"), penguins.species)
    lines = [line.split() for line in command("fit", TABLE, "-t", "species").out.splitlines()]
    assert ["neighbours", str(model.n_neighbors_)] in lines
    weights = lines[lines.index(["Column", "weights"]) + 1 :][:7]
    expected = pd.Series(model.feature_weights_, model.feature_names_in_).sort_values(
        ascending=False
    )
    assert [line[:2] for line in weights] == [
        [name, f"{each:.2f}"] for name, each in expected.items()
    ]
    assert {line[0] for line in weights[-2:]} == {"sex", "year"}
    assert ["accuracy", f"{model.loo_scores_['accuracy']['model']:.4f}", "0.4419"] in lines


def test_a_few_whole_numbers_are_classes_unless_told(command):
    printed = command("fit", TABLE, "-t", "year")
    assert "3 classes" in printed.out
    assert "--task regress" in printed.err
    assert "RMS error" in command("fit", TABLE, "-t", "year", "--task", "regress").out


def test_identifiers_are_left_out_and_unseen_categories_named_once(command, penguins, tmp_path):
    penguins.assign(tag=[f"N{row}" for row in penguins.index]).to_csv(
        tmp_path / "a.csv", index=False
    )
    (tmp_path / "b.csv").write_text(NEW.read_text().replace("Dream", "Ross"))
    notes = command(
        "predict", tmp_path / "a.csv", tmp_path / "b.csv", "-t", "species", "--typicality"
    ).err
    assert notes.count("Left out 'tag'") == notes.count("'Ross' in column 'island'") == 1


def test_explain_numbers_rows_as_the_files_do(command, penguins):
    arguments = ["-t", "sex", "-k", 3, "--columns", "bill_length_mm,bill_depth_mm", "--row", 5]
    lines = read(command("explain", TABLE, NEW, *arguments).out)
    assert lines["query"].tolist() == [5, 5, 5]
    assert (
        lines.bill_length_mm.tolist()
        == penguins.bill_length_mm[lines.row - 1].tolist()
        == [59.6, 58, 55.9]
    )


def test_explain_on_a_terminal_fits_it_and_keeps_text_inert(command, monkeypatch, tmp_path):
    (tmp_path / "a.csv").write_text(TABLE.read_text().replace("Adelie", "[red]\x1b[2J"))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.chdir(EXAMPLES)
    text = command("explain", tmp_path / "a.csv", NEW.name, "-t", "species", "--row", 1).out
    assert text.startswith("Row 1 of new-penguins.csv: species = [red]\\x1b[2J (probability 1.000)")
    assert "\x1b" not in text
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (None, [], "Cannot read"),
        ("x,y\n", [], "no rows"),
        ("x,y\n1,\n2,\n", [], "nothing to learn"),
        ("y\na\nb\n", [], "no column left"),
        ("x,z\n1,a\n", [], "no column 'y'"),
        ("w,y\n1,a\n", [], "lacks 'w'"),
        ("x,y\n1,a\ninf,b\n", [], "line 3: column 'x' holds infinity"),
        ("x,y\n1,a\n2,b\n", ["-k", 3], "-k 3 is more than the 2 training rows"),
        ("x,y\n1,a\n2,b\n", ["--metric", "taxi"], "Unknown metric 'taxi'"),
        ("x,y\n1,a\n2,b\n", ["--task", "regress"], "needs numbers"),
        ("x,y\n1,a\n2,b\n", ["--level", 90], "level must be between"),
    ],
)
def test_bad_input_is_one_line_and_spares_the_output(command, tmp_path, table, options, message):
    path, new, output = (tmp_path / name for name in ("a.csv", "b.csv", "out.csv"))
    if table:
        path.write_text(table)
    new.write_text("x\n1\n")
    output.write_text("precious")
    last = command(
        "predict", path, new, "-t", "y", "-o", output, *options, status=1
    ).err.splitlines()[-1]
    assert last.startswith("Error: ")
    assert message in last
    assert output.read_text() == "precious"


def test_output_never_replaces_an_input_or_poses_as_another_format(command, tmp_path):
    table = tmp_path / "a.csv"
    table.write_text(TABLE.read_text())
    arguments = ["predict", table, NEW, "-t", "species", "-o"]
    assert "overwrite an input" in command(*arguments, table, status=1).err
    assert table.read_text() == TABLE.read_text()
    assert "not .xlsx" in command(*arguments, tmp_path / "b.xlsx", status=1).err
    command(*arguments, tmp_path / "b.tsv")
    assert pd.read_csv(tmp_path / "b.tsv", sep="\t").prediction[0] == "Adelie"


@pytest.mark.parametrize("name", ["fit", "predict", "explain"])
def test_odd_column_names_are_only_names(command, tmp_path, name):
    path = tmp_path / "a.csv"
    path.write_text('^x.*$,*,"a,b",^y$\n1,p,9,AA\n2,q,8,Aa\n3,p,,aa\n4,q,6,AA\n')
    files = [path] * (1 if name == "fit" else 2)
    text = command(name, *files, "-t", "^y$", "--ignore", '"a,b"').out
    assert "^x.*$" in text
    assert ("3 classes" if name == "fit" else "Aa") in text


def test_rows_of_new_are_kept_or_accounted_for(command, tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n0,a\n1,b\n")
    (tmp_path / "b.csv").write_text("x,z\n0.1,p\n,\n0.2,q\n0.9,Total\n")
    printed = command("predict", tmp_path / "a.csv", tmp_path / "b.csv", "-t", "y", "-k", 1)
    assert read(printed.out).prediction.tolist() == ["a", "a", "b"]
    assert "skipped 1 empty row." in printed.err


def test_haversine_takes_degrees_and_gives_kilometres(command, tmp_path):
    (tmp_path / "a.csv").write_text("lon,lat,y\n179.5,0,a\n0,0,b\n")
    (tmp_path / "b.csv").write_text("lat,lon\n0,-179.5\n")
    options = ["-t", "y", "-k", 1, "--metric", "haversine", "--columns", "lat,lon"]
    lines = read(command("explain", tmp_path / "a.csv", tmp_path / "b.csv", *options).out)
    assert lines.distance.tolist() == [pytest.approx(111.195, abs=1e-3)]


@pytest.mark.parametrize(
    "line",
    ["density -c x", "smooth --x x --y y", "fit -t y --columns x", "neighbors --ignore odd,day"],
)
def test_a_column_that_is_not_used_may_hold_anything(command, tmp_path, line):
    rows = [f"{at},{at * at % 7.5},{at or 'rotary'},1/{at % 9 + 1}/2024" for at in range(30)]
    (table := tmp_path / "t.csv").write_text("\n".join(["x,y,odd,day", *rows]))
    name, *options = line.split()
    command(name, table, *options)
    assert "rotary" in command("fit", table, "-t", "y", "--ignore", "day", status=1).err
