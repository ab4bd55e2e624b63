import contextlib
import datetime as dt
import gzip
import io
import sys

import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from localmethods.cli.reading import read_table

CLEAN = pl.DataFrame(
    {
        "café": ["crème", "thé €", None, "crème"],
        "mass": [3.125, 1.234, 0.1 + 0.2, None],
        "count": [1, 2, 3, 4000],
        "day": [dt.date(2024, 1, 2 + n) for n in range(4)],
        "seen": [dt.datetime(2024, 1, 2, 3, 4, n) for n in range(4)],
        "paid": [True, False, None, True],
    }
).with_columns(pl.col("mass").round(12))


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def parquet(frame):
    frame.write_parquet(stream := io.BytesIO())
    return stream.getvalue()


ROWS = [CLEAN.columns, *CLEAN.rows()]
FILES = {
    "gzip": gzip.compress(CLEAN.write_csv(separator="\t").encode()),
    "windows": CLEAN.write_csv(line_terminator="\r\n").encode("cp1252"),
    "utf-16": CLEAN.write_csv(separator="\t").encode("utf-16"),
    "parquet": parquet(CLEAN),
    "parquet with categories": parquet(CLEAN.cast({"café": pl.Categorical})),
    "json lines": CLEAN.write_ndjson().encode(),
    "gzipped json": gzip.compress(CLEAN.write_json().encode()),
    "excel": workbook(data=ROWS),
    "excel with a title": workbook(data=[["Survey"], [], *([None, *row] for row in ROWS)]),
}


@pytest.fixture
def read(tmp_path):
    def call(content, **options):
        (tmp_path / "table").write_bytes(content)
        return read_table(tmp_path / "table", **options)

    return call


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_clean_table(read, name, monkeypatch):
    assert read(FILES[name]).values.equals(CLEAN)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FILES[name])))
    assert read_table("-").values.equals(CLEAN)


def test_a_guessed_encoding_is_named(read):
    assert "windows-1252" in read(FILES["windows"]).notes[0]
    assert read("я,b\n1,2\n".encode("cp1251"), encoding="cp1251").values.columns == ["я", "b"]


def test_typed_numbers_do_not_settle_numbers_typed_as_text(read):
    book = workbook(data=[["a", "b"], [1.234, "3.750"], [2.5, "4.100"]])
    with pytest.raises(ValueError, match=r"'b'.*--decimal"):
        read(book)
    assert read(book, decimal=",").values.rows() == [(1.234, 3750), (2.5, 4100)]


def test_a_sheet_is_named_where_there_are_several(read):
    book = workbook(old=[["a"], [1]], new=[["a"], [2]])
    with pytest.raises(ValueError, match=r"'old', 'new'.*--sheet"):
        read(book)
    assert read(book, sheet="NEW").values.item() == 2
    with pytest.raises(ValueError, match="no sheet 'x'"):
        read(book, sheet="x")


@pytest.mark.parametrize("name", ["gzip", "parquet", "excel", "json lines"])
def test_a_cut_off_file_is_an_error(read, name):
    with pytest.raises(ValueError, match=r"damaged|Cannot read"):
        read(FILES[name][:-20])


PIECES = [
    *'",;\t\n\r \0-.e$%(',
    "1",
    "3.750",
    "1/2/24",
    "NA",
    "é",
    "sep=",
    '{"',
    '":',
    "}",
    "Total",
]


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(PIECES), max_size=30)
    | st.tuples(
        st.sampled_from(list(FILES)), st.floats(0, 1, exclude_max=True), st.binary(max_size=3)
    )
)
def test_any_bytes_give_a_table_or_a_clear_error(tmp_path_factory, recipe):
    if isinstance(recipe, list):
        content = "".join(recipe).encode()
    else:
        whole, at = FILES[recipe[0]], int(recipe[1] * len(FILES[recipe[0]]))
        content = whole[:at] + recipe[2] + whole[at + 1 :]
    (path := tmp_path_factory.getbasetemp() / "fuzzed").write_bytes(content)
    with contextlib.suppress(ValueError):
        file = read_table(path)
        assert file.values.shape == file.text.shape


ROWS_OF_TEXT = "".join(f"k{n % 3},{n},{n / 4}\n" for n in range(8))


@pytest.mark.parametrize(
    "footer",
    ["Total,28,7\nSource: ONS,,", "Total,28,7\nAverage,3.5,0.9", "Total sales,28,7", ",28,7"],
)
def test_totals_are_not_rows(read, footer):
    assert read(f"k,a,b\n{ROWS_OF_TEXT}{footer}\n".encode()).values.height == 8
    assert read(f"k,a,b\n{ROWS_OF_TEXT}Total Recall,28,9\n".encode()).values.height == 9


@pytest.mark.parametrize(
    ("content", "names", "last"),
    [
        ("length, mm;mass, g\n1,5;2,5\n2,5;3,5\n3,5;4,5\n", ["length, mm", "mass, g"], (3.5, 4.5)),
        ("Exported by,Bob\nDate,2024-01-01\n\nx,y\n1,2\n3,4\n5,6\n", ["x", "y"], (5, 6)),
        ("land,2019\nFR,1\nLY,n.d.\nIT,3\n", ["land", "2019"], ("IT", "3")),
        ('{"a": 1, "b": NaN}\n{"a": "NA", "b": 1}\n{"a": 2.125, "b": 2}\n', ["a", "b"], (2.125, 2)),
    ],
)
def test_the_header_and_separator_are_not_misled(read, content, names, last):
    values = read(content.encode(), categorical=["2019"] * ("2019" in content)).values
    assert (values.columns, values.row(-1)) == (names, last)


def test_numbers_that_may_mean_something_else_are_refused(read):
    assert read(workbook(s=[["a"], [950], ["4.250"]]), decimal=",").values["a"].to_list() == [
        950,
        4250,
    ]
    with pytest.raises(ValueError, match=r"line 3: '4\.250' is text among numbers"):
        read(workbook(s=[["a"], [9.5], ["4.250"]]))
    with pytest.raises(ValueError, match="same format"):
        read(workbook(s=[["a"], [0.1]]), like=read(b"a\n10%\n20%\n").habits(["a"]))


def test_dashes_under_the_header_are_no_row(read):
    assert read(b"day,a,b\n,-,-\nMon,1,2\nTue,-,-\n").values.rows() == [
        ("Mon", 1, 2),
        ("Tue", None, None),
    ]
