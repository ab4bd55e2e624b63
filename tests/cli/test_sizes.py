import gzip
import io
import json
import sys
import tracemalloc
import zipfile

import openpyxl
import polars as pl
import pytest

from localmethods.cli import sizes
from localmethods.cli.reading import read_table

WIDE = ",".join(f"c{n}" for n in range(2000)) + "\n" + ("1," * 1999 + "1\n") * 30


@pytest.fixture
def read(tmp_path):
    def call(content, **options):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "table", **options).values

    return call


def workbook(n_rows=2, stray=None, styled=None):
    book = openpyxl.Workbook()
    for sheet in book.active, book.create_sheet("other"):
        for row in [["a"], *([n] for n in range(n_rows))]:
            sheet.append(row)
    if stray:
        book["other"][stray] = 1
    if styled:
        book["other"][styled].number_format = "0.0"
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def test_a_swelling_gzip_file_is_refused_without_being_held(read, monkeypatch):
    monkeypatch.setattr(sizes, "MOST_BYTES", 2**28)
    content = gzip.compress(bytes(2**20)) * (2**8 + 1)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="the limit for one file"):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()


def test_a_swelling_gzip_file_within_the_limit_is_read(read, monkeypatch):
    monkeypatch.setattr("localmethods.cli.formats._BYTES_AT_ONCE", 1000)
    assert read(gzip.compress(b"a\n" + b"1\n" * 50_000)).shape == (50_000, 1)


def test_every_source_keeps_the_limit_on_bytes(read, monkeypatch):
    monkeypatch.setattr(sizes, "MOST_BYTES", 20_000)
    text, book = b"a\n" + b"1\n" * 10_000, workbook(500)
    pl.DataFrame({"a": [1] * 10_000}).write_parquet(parquet := io.BytesIO())
    assert max(len(book), parquet.tell()) < 20_000
    for content in text, book, parquet.getvalue():
        with pytest.raises(ValueError, match=r"^\S+ holds over .* the limit for one file"):
            read(content)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    with pytest.raises(ValueError, match="standard input holds over"):
        read_table("-")


@pytest.mark.parametrize("cell", ["XFD5000", "Z1048576", "XFD1048576"])
def test_a_far_cell_is_named_and_spares_the_other_sheets(read, cell):
    book = workbook(stray=cell)
    assert sizes.sheet_extent(book, "other") == openpyxl.utils.coordinate_to_tuple(cell)
    with pytest.raises(ValueError, match=r"sheet 'other', spreads over .* Delete the cells"):
        read(book, sheet="other")
    assert read(book, sheet="Sheet").height == 2


def test_empty_columns_before_a_stray_cell_are_dropped(read):
    assert read(workbook(stray="XFD2"), sheet="other").rows() == [(0, 1), (1, None)]


def test_empty_rows_before_a_stray_cell_are_counted(tmp_path):
    (tmp_path / "book").write_bytes(workbook(stray="A9000"))
    file = read_table(tmp_path / "book", sheet="other")
    assert file.lines.to_list() == [2, 3, 9000]
    assert "skipped 8,996 empty rows" in file.notes[0]


def test_a_far_format_does_no_harm(read):
    assert read(workbook(styled="XFD1048576"), sheet="other").height == 2


def test_a_far_cell_is_found_where_cells_have_no_address(read):
    with (
        zipfile.ZipFile(io.BytesIO(workbook(stray="A1048576"))) as old,
        zipfile.ZipFile(stream := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            far = b"<c><v>1</v></c>" * 16 + b"<c"
            new.writestr(name, old.read(name).replace(b'<c r="A1048576"', far))
    with pytest.raises(ValueError, match="1,048,576 rows and 17 columns"):
        read(stream.getvalue(), sheet="other")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a," * 2**17 + "a\n1", "131,073 columns; the limit"),
        (WIDE + "1\n" * 40_000, "2,000 columns or more, with too many empty cells"),
        ("".join(f'{{"k{n}": 1}}\n' for n in range(10_000)), "the same keys"),
        (json.dumps([{f"k{n}": 1} for n in range(10_000)]), "the same keys"),
        ('{"a": ' + "[ " * 500 + "1" + " ]" * 500 + "}", "brackets over 100 deep"),
        ("a" * 10**6, "too long for a name"),
    ],
    ids=["wide", "short rows", "lines of keys", "array of keys", "deep", "one word"],
)
def test_text_that_would_swell_is_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "shape"),
    [
        ('{"a": "sad :-[ \\"{"}\n' * 200, (200, 1)),
        ("a,b\nhttp://a.b/" + "a." * 50_000 + ",1\nx,3\n", (2, 2)),
        ("a" * 10**5 + ";b\n1;2\n", (1, 2)),
        ("\n" * 3000 + "a;b\n1;2\n", (1, 2)),
        ("a,b,c\n" + ('"' + "\n" * 20 + 'x",1,2\n') * 5, (5, 3)),
    ],
    ids=["brackets in text", "long address", "long name", "empty lines", "breaks in quotes"],
)
def test_text_that_only_looks_large_is_read(read, content, shape, monkeypatch):
    monkeypatch.setattr(sizes, "MOST_EMPTY_CELLS", 10)
    assert read(content).shape == shape


def test_repeated_names_are_numbered_around_those_taken(read):
    assert read("a,a,a_3,a,a\n1,2,3,4,5\n").columns == ["a", "a_2", "a_3", "a_4", "a_5"]
