import csv
import io
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from localmethods.cli.reading import TableFile, identifier_columns, read_table

CLEAN = "kind,length,mass\nAdelie,39.1,3750\nGentoo,46.5,\nAdelie,40.25,850\n"
GERMAN = "kind;length;mass\nAdelie;39,1;3.750\nGentoo;46,5;\nAdelie;40,25;850\n"
EXPECTED = pl.DataFrame(
    {
        "kind": ["Adelie", "Gentoo", "Adelie"],
        "length": [39.1, 46.5, 40.25],
        "mass": [3750, None, 850],
    }
)


def habits(file):
    return file.habits(file.text.columns)


@pytest.fixture
def read(tmp_path):
    def read(content: str | bytes, **options) -> TableFile:
        path = tmp_path / ("new.csv" if "like" in options else "table.csv")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


SAME_TABLE = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", "|"),
    "german": GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "title": "Penguins\n\n" + CLEAN,
    "padded title": "Penguins, 2024;;\n;;\n" + GERMAN,
    "export details": "Exported,2024-01-05\nBy,Ann\n\n" + CLEAN,
    "group names": "Bird,Size,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\nG", "\n\n  \n,,\nG") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",39.1", ', "39.1"'),
    "short row": CLEAN.replace("46.5,", "46.5"),
    "long row": CLEAN.replace("3750", "3750,,"),
    "nul padding": CLEAN.replace("Gentoo", "Gentoo\0"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "total and footnote": CLEAN + "Total,125.85,4600\n\nSource: field notes\n",
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_file_as_people_save_it_gives_the_clean_table(read, content):
    table = read(content)
    assert_frame_equal(table.values, EXPECTED)
    assert table.text.shape == EXPECTED.shape


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(
        st.tuples(st.text('ab ,;"\n', max_size=5).map("x{}x".format), st.integers(-99, 9999)),
        min_size=3,
        max_size=6,
    ),
    separator=st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator):
    content = io.StringIO()
    csv.writer(content, delimiter=separator).writerows([("label", "size"), *rows])
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_bytes(content.getvalue().encode())
    table = read_table(path)
    assert list(zip(table.text["label"], table.values["size"], strict=True)) == rows


def test_clean_file_needs_no_notes(read):
    assert read(CLEAN).notes == []


def test_skipped_lines_are_noted(read):
    above, below = read("Penguins\n\n" + CLEAN + "Total,125.85,4600\n").notes
    assert "line 3 as the header" in above
    assert "from line 7" in below


def test_total_is_a_row_where_it_is_a_category(read):
    assert read("fuel,price\nTotal,1\nShell,2\nTotal,3\n").values.height == 3


def test_text_keeps_cells_as_typed(read):
    table = read("code,kind\n007, a \n1.50,NA\n")
    assert table.text.rows() == [("007", " a "), ("1.50", "NA")]
    assert table.values.rows() == [(7, "a"), (1.5, None)]


@pytest.mark.parametrize("last", ["z,3", "z,3,"])
def test_lines_count_titles_empty_rows_and_breaks_in_cells(read, last):
    table = read(f'sep=,\nTitle\n\na,b\n"x\nx",1\n\ny,2\n{last}\n')
    assert table.lines.to_list() == [5, 8, 9]


def test_inch_marks_are_not_quotes(read):
    table = read('part,n\n5" pipe,1\nvalve,2\n6" pipe,3\n')
    assert table.values["part"].to_list() == ['5" pipe', "valve", '6" pipe']


def test_one_column_may_have_decimal_commas(read):
    assert read("x\n1,5\n2,25\n3\n").values.to_dict(as_series=False) == {"x": [1.5, 2.25, 3]}


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ('"","x"\n"1",5\n"2",6\n', ["column_1", "x"]),
        (",x,y\nann,a,b\nbob,c,d\n", ["column_1", "x", "y"]),
        ("x,,y\na,b,c\nd,e,f\n", ["x", "column_2", "y"]),
        ("By,Ann\n\nx,y,z\na,b,c\nd,e,f\n", ["x", "y", "z"]),
        ("x,x,x_2\n1,2,3\n", ["x", "x_3", "x_2"]),
        ("land,2019,2020\nPeru,1,2\nChad,3,4\n", ["land", "2019", "2020"]),
        ("*,^a.*$,[red]\n1.5,b,2024-01-05\n", ["*", "^a.*$", "[red]"]),
    ],
)
def test_every_column_gets_its_own_name(read, content, names):
    table = read(content)
    assert table.values.columns == table.text.columns == names
    assert read(content, like=table.habits(names[1:])).values.columns == names


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n,,\n", "is empty"),
        ("a,b\n", "header but no rows"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not a table"),
        (b"PK\x03\x04\0\0abc", "not a workbook"),
        ("a,b\ncafé,1\n".encode("utf-16-le"), "--encoding"),
        ("a,b\n1,2\n3,4,5\n", "line 3: 3 cells, but the header has 2"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 2: 4 cells, but the header has 2"),
        ('a,b\n1,2\n3,"x\n4,5\n', "line 3: a quote opens"),
    ],
)
def test_unreadable_content_gets_one_clear_message(read, content, message):
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        read(content)


@pytest.mark.parametrize("name", ["absent.csv", "."])
def test_missing_file_or_directory_is_named(tmp_path, name):
    with pytest.raises(ValueError, match=f"Cannot read .*{tmp_path.name}"):
        read_table(tmp_path / name)


@pytest.mark.parametrize("option", ["decimal", "dates", "encoding"])
def test_bad_option_is_named(read, option):
    with pytest.raises(ValueError, match=f"--{option}.*'nonsense'"):
        read(CLEAN, **{option: "nonsense"})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_is_followed(read, encoding):
    assert read("a,b\ncafé,1\n".encode(encoding), encoding=encoding).values.row(0) == ("café", 1)


def test_column_is_found_whatever_its_case(read):
    table = read("Body Mass,x,X\n1,2,3\n")
    assert [table.column(name) for name in (" body_mass ", "x", "X")] == ["Body Mass", "x", "X"]


def test_unknown_column_names_the_closest_and_the_rest(read):
    with pytest.raises(ValueError, match=r"'lenght'. Did you mean 'length'\?.*'kind', 'length'"):
        read(CLEAN).column("lenght")


def test_new_rows_take_the_training_names_kinds_and_spellings(read):
    new = read("Extra,MASS,Length,KIND\n007,,40, adelie\n", like=habits(read(CLEAN)))
    assert new.values.rows() == [("007", None, 40, "Adelie")]
    assert new.values.schema == {"Extra": pl.String, **EXPECTED[:, ::-1].schema}
    assert new.text.row(0) == ("007", None, "40", " adelie")


def test_new_rows_keep_codes_and_unseen_categories(read):
    train = read("zip,land\n007,NA\n010,DE\n", categorical=["ZIP"])
    new = read("zip,land\n007,NA\n99,n/a\n", like=habits(train))
    assert new.values.rows() == [("007", "NA"), ("99", None)]


def test_new_rows_may_have_fractions_where_training_had_integers(read):
    assert read("mass\n3750.5\n", like=habits(read(CLEAN))).values.item() == 3750.5


def test_new_rows_follow_the_training_conventions(read):
    train = read("mass;day;paid\n3,5;31/01/2024;true\n")
    new = read("mass;day;paid\n3.750;01/02/2024;no\n", like=habits(train))
    assert new.values.row(0) == (3750, date(2024, 2, 1), False)


def test_conventions_do_not_carry_over_to_another_sort_of_file(read):
    with pytest.raises(ValueError, match="--decimal"):
        read("kind;length\nAdelie;3.750\n", like=habits(read(CLEAN)))


def test_possible_thousands_among_training_integers_are_noted(read):
    assert "--decimal" in read("kind,mass\nAdelie,3.750\n", like=habits(read(CLEAN))).notes[0]


def test_new_cell_that_does_not_fit_is_named(read):
    with pytest.raises(ValueError, match=r"new.csv, line 3: 'heavy' does not fit column 'mass'"):
        read("kind,mass\nAdelie,1\nAdelie,heavy\n", like=habits(read(CLEAN)))


def test_new_rows_must_use_the_training_unit(read):
    train = read("x,mass\n1,500 g\n2,750 g\n")
    assert read("x,mass\n1,20 g\n2,30\n", like=habits(train)).values["mass"].to_list() == [20, 30]
    with pytest.raises(ValueError, match="'4 kg' does not fit"):
        read("x,mass\n1,4 kg\n", like=habits(train))


def test_columns_left_out_of_training_may_hold_anything(read):
    new = read("kind,mass\nAdelie,heavy\n", like=read(CLEAN).habits(["kind"]))
    assert new.values.row(0) == ("Adelie", "heavy")


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("name", [f"bird {i}" for i in range(30)], True),
        ("obs", list(range(1, 31)), True),
        ("column_1", [1, 2, 5], True),
        ("PassengerId", [7, 3, 5], True),
        ("colour", ["red", "green", "blue"], False),
        ("day", list(range(1, 31)), False),
        ("paid", [7, 3, 5], False),
        ("site_id", [1, 1, 2], False),
        ("price", list(range(100, 130)), False),
    ],
)
def test_only_labels_and_row_numbers_are_identifiers(name, column, expected):
    values = pl.DataFrame({name: column}).with_columns(x=1.5, y=pl.lit("a"))
    assert identifier_columns(values) == ([name] if expected else [])


def test_example_penguins_are_read_as_polars_reads_them():
    path = Path(__file__).parents[2] / "examples" / "penguins.csv"
    assert_frame_equal(read_table(path).values, pl.read_csv(path, null_values="NA"))
