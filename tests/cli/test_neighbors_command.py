import io
from pathlib import Path

import pandas as pd
from numpy.testing import assert_allclose

import localmethods as lm

EXAMPLES = Path(__file__).parents[2] / "examples"
TABLE, NEW = EXAMPLES / "penguins.csv", EXAMPLES / "new-penguins.csv"


def read(printed):
    return pd.read_csv(io.StringIO(printed.out))


def test_it_lists_the_librarys_neighbours_with_their_cells(command, penguins):
    lines = read(command("neighbors", TABLE, NEW, "-k", 3, "--ignore", "species"))
    model = lm.KNNClassifier(3).fit(penguins.drop(columns="species"), penguins.species)
    assert_allclose(lines.distance, model.kneighbors(pd.read_csv(NEW))[0].ravel())
    assert lines["rank"].tolist() == [1, 2, 3] * 5
    assert lines.species.tolist() == penguins.species[lines.row - 1].tolist()


def test_without_new_rows_none_is_its_own_neighbour_and_names_come_along(command, tmp_path):
    path = tmp_path / "towns.csv"
    sizes = [1, 1, 1, *range(10, 280, 10)]
    path.write_text(
        "id,row,size\n" + "".join(f"t{at:02},x,{size}\n" for at, size in enumerate(sizes))
    )
    lines = read(command("neighbors", path, "-k", 1, "--scale", "none"))
    assert lines.columns.tolist() == [
        "query",
        "query_id",
        "rank",
        "row_",
        "distance",
        "id",
        "row",
        "size",
    ]
    assert lines.id[:4].tolist() == ["t01", "t00", "t00", "t00"]
    assert lines.distance[:4].tolist() == [0, 0, 0, 9]
    assert (lines.query_id != lines.id).all()


def test_mistakes_are_named(command):
    assert (
        "-k 344 is more than the 343 rows" in command("neighbors", TABLE, "-k", 344, status=1).err
    )
    assert "lacks 'species'" in command("neighbors", TABLE, NEW, status=1).err
    assert "at most 1" in command("neighbors", TABLE, "--recall", 95, status=1).err


def test_fit_reports_both_checks_of_the_table(command, penguins):
    model = lm.KNNClassifier().fit(penguins.drop(columns="species"), penguins.species)
    text = command("fit", TABLE, "-t", "species").out
    assert f"to {lm.theory.check_bayes_error(model).high:.1%} (Cover and Hart)" in text
    assert f"within {lm.theory.check_locality(model).distance_ratio:.0%} of" in text
    assert "strength β" in command("fit", TABLE, "-t", "sex", "-m", "bayesian-knn").out


def test_a_picture_of_a_folder_is_refused_before_it_is_read(command, tmp_path):
    printed = command("neighbors", tmp_path, NEW, "--plot", tmp_path / "near.png", status=1)
    assert "not a folder" in printed.err
