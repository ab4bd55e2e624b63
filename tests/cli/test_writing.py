import csv
import io
import os
import stat
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from localmethods.cli.terminal import note, plain
from localmethods.cli.writing import write_table

FRAME = pl.DataFrame({"code": ["007", None], "prediction": [-0.123456789, 2.0]})
CSV = "code,prediction\n007,-0.123456789\n,2.0\n"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and pipes")


@pytest.fixture
def show(capsys, monkeypatch):
    def show(frame: pl.DataFrame, **options) -> tuple[str, str]:
        monkeypatch.setenv("COLUMNS", "80")
        monkeypatch.setenv("TERM", "dumb")
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        write_table(frame, None, **options)
        return capsys.readouterr()

    return show


def writer(n_rows: int, output: str) -> list[str]:
    script = (
        "import pathlib, polars; from localmethods.cli.writing import write_table;"
        f"write_table(polars.DataFrame({{'x': range({n_rows})}}), {output})"
    )
    return [sys.executable, "-c", script]


def test_pipe_gets_csv_at_full_precision(capsys):
    write_table(FRAME, None)
    assert capsys.readouterr() == (CSV, "")


def test_file_is_replaced_and_nothing_is_left_beside_it(tmp_path):
    output = tmp_path / "out.csv"
    output.write_text("old")
    write_table(FRAME, output)
    assert output.read_text() == CSV
    assert list(tmp_path.iterdir()) == [output]


def test_failure_leaves_the_existing_file_untouched(tmp_path):
    output = tmp_path / "out.csv"
    output.write_text("old")
    with pytest.raises(pl.exceptions.PolarsError):
        write_table(pl.DataFrame({"nested": [[1]]}), output)
    assert output.read_text() == "old"
    assert list(tmp_path.iterdir()) == [output]


@pytest.mark.parametrize("name", ["absent/out.csv", "."])
def test_unwritable_output_is_named(tmp_path, name):
    with pytest.raises(ValueError, match=f"Cannot write .*{tmp_path.name}"):
        write_table(FRAME, tmp_path / name)


@posix_only
def test_permissions_and_links_are_those_of_an_ordinary_write(tmp_path):
    ordinary, output, link = tmp_path / "ordinary", tmp_path / "out.csv", tmp_path / "link.csv"
    ordinary.touch()
    write_table(FRAME.head(1), output)
    assert output.stat().st_mode == ordinary.stat().st_mode
    output.chmod(0o640)
    link.symlink_to(output)
    write_table(FRAME, link)
    assert stat.S_IMODE(output.stat().st_mode) == 0o640
    assert output.read_text() == CSV


@posix_only
def test_dev_stdout_appends_to_a_redirected_file(tmp_path: Path):
    log = tmp_path / "log"
    log.write_text("before\n")
    with log.open("a") as stream:
        subprocess.run(writer(1, "pathlib.Path('/dev/stdout')"), stdout=stream, check=True)
    assert log.read_text() == "before\nx\n0\n"


@posix_only
def test_closed_pipe_ends_quietly():
    pipe = subprocess.PIPE
    with subprocess.Popen(writer(300_000, "None"), stdout=pipe, stderr=pipe) as process:
        assert process.stdout.readline() == b"x\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize("text", ["=1+1", "@x", "+cmd", "-1+2", " =A1", "\tx", "-1\n+A1"])
def test_formulas_are_made_safe_in_cells_and_headers(capsys, text, dtype):
    frame = pl.DataFrame({text: pl.Series([text, "fine"], dtype=dtype)})
    write_table(frame, None)
    rows = list(csv.reader(io.StringIO(capsys.readouterr().out)))
    assert rows == [["'" + text], ["'" + text], ["fine"]]
    assert frame[0, 0] == text


@pytest.mark.parametrize("text", ["-3.5", "-3,5", "+1e-3", "-1.234,5 €", "-5%", "-", "a=b"])
def test_signed_numbers_are_left_alone(capsys, text):
    write_table(pl.DataFrame({"x": [text]}), None)
    assert list(csv.reader(io.StringIO(capsys.readouterr().out))) == [["x"], [text]]


def test_names_that_look_like_patterns_are_only_names(capsys, show):
    frame = pl.DataFrame({"^a$": ["=x"], "*": [0.5]})
    write_table(frame, None)
    assert capsys.readouterr().out == "^a$,*\n'=x,0.5\n"
    assert show(frame)[0].split()[-2:] == ["=x", "0.500"]


def test_terminal_rounds_floats(show):
    out, err = show(
        pl.DataFrame({"p": [0.98765, 1e-9], "q": [0.01235, None], "g": [3750.12, None]})
    )
    assert out.split()[-4:] == ["0.988", "0.012", "3750", "0.000"]
    assert err == ""


def test_terminal_drops_other_columns_to_show_the_answer(show):
    frame = pl.DataFrame({f"feature_{i}": [i] for i in range(30)} | {"prediction": ["Gentoo"]})
    out, err = show(frame, keep=["prediction"])
    assert max(map(len, out.splitlines())) <= 80
    assert out.split()[-7:] == ["0", "1", "2", "3", "4", "5", "Gentoo"]
    assert "No room for feature_6" in err


def test_terminal_shows_every_answer_however_many(show):
    frame = pl.DataFrame({f"probability_of_class_{i}": [i / 100] for i in range(10, 30)})
    out, _ = show(frame, keep=frame.columns)
    assert max(map(len, out.splitlines())) <= 80
    assert all(f"0.{i}0" in out for i in range(10, 30))


def test_terminal_says_how_to_get_all_rows(show):
    out, err = show(pl.DataFrame({"x": range(1000)}))
    assert out.split()[-1] == "39"
    assert "first 40 of 1,000 rows" in err
    assert "-o FILE" in err


def test_markup_and_escapes_are_inert_on_the_terminal(show):
    out, _ = show(pl.DataFrame({"[red]": ["[/bold] :smile:", "\x1b[2J"]}))
    assert all(text in out for text in ("[red]", "[/bold] :smile:", r"\x1b[2J"))
    assert "\x1b" not in out


def test_note_is_one_plain_line_on_stderr(capsys):
    note("[red]café\n\x1b[0m")
    assert capsys.readouterr() == ("", "[red]café\\n\\x1b[0m\n")


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(categories=["Cc", "Zl", "Zp", "Ll"])))
def test_plain_text_is_printable(text):
    assert plain(text).isprintable()
