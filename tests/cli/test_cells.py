from datetime import date, datetime
from math import inf
from types import SimpleNamespace

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from localmethods.cli.cells import Source, type_columns

quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)


def typed(cells, *, beside=None, separator=";", **options):
    text = pl.DataFrame({"x": pl.Series(cells, dtype=pl.String)})
    if beside:
        text = text.with_columns(other=pl.lit(beside))
    source = Source("table.csv", pl.Series(range(2, len(cells) + 2)), separator)
    habits, notes = type_columns(text, source, **options)
    return SimpleNamespace(values=pl.DataFrame(habits.columns), notes=notes)


def values(cells, **options) -> list:
    return typed(cells, **options).values["x"].to_list()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " 2 ", "+3"], [1, 2, 3]),
        (["12.0", "1e3"], [12, 1000]),
        (["9007199254740993", "NA"], [9007199254740993, None]),
        (["1.5", "inf", "-Infinity"], [1.5, inf, -inf]),
        (["1,5", "3,750"], [1.5, 3.75]),
        (["0.125", "3.750"], [0.125, 3.75]),
        (["1.234,5", "3.750"], [1234.5, 3750]),
        (["1,234.5", "3,750"], [1234.5, 3750]),
        (["1.000.000", "3.750"], [1_000_000, 3750]),
        (["1\u202f234,5", "12\xa0000"], [1234.5, 12000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["−1.5", "(2.5)", "3.5-", "\uff14"], [-1.5, -2.5, -3.5, 4]),
        (["$1,200.50", "-$3"], [1200.5, -3]),
        (["12,5 %", "3%"], [12.5, 3]),
        (["1"] * 100 + ["2.5"], [1] * 100 + [2.5]),
        (["1"] * 100 + ["2,5"], [1] * 100 + [2.5]),
    ],
)
def test_numbers_are_read_as_people_write_them(cells, expected):
    column = typed(cells).values["x"]
    assert column.to_list() == expected
    assert column.dtype == pl.Series(expected, strict=False).dtype


@quick
@given(st.lists(st.integers(-(10**10), 10**10), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_grouped_numbers_are_read_back(cents, marks):
    cells = [f"{each / 100:,.2f}".translate(str.maketrans(",.", marks)) for each in cents]
    assert values(cells) == [each / 100 for each in cents]


@pytest.mark.parametrize("gap", [None, "", " ", "NA", "n/a", "NaN", "None", "-", "?", "#DIV/0!"])
def test_gaps_are_null(gap):
    assert values(["1.5", gap]) == [1.5, None]
    assert values(["2024-01-05", gap]) == [date(2024, 1, 5), None]
    assert values(["TRUE", gap, "false"]) == [True, None, False]


@pytest.mark.parametrize("separator", ";\t")
def test_possible_thousands_are_never_guessed(separator):
    message = r"'x' has '3.750' \(line 3\).*--decimal \. for 3.75 or --decimal , for 3750"
    with pytest.raises(ValueError, match=message):
        typed(["850", "3.750"], separator=separator)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"chosen": [","]}, 3750),
        ({"chosen": ["."]}, 3.75),
        ({"beside": "39,1"}, 3750),
        ({"beside": "39.1"}, 3.75),
        ({"beside": "39.1", "chosen": [","]}, 3750),
    ],
)
def test_option_or_other_columns_settle_the_decimal_mark(options, expected):
    assert values(["3.750"], **options) == [expected]


def test_comma_separated_file_has_decimal_points_with_a_note():
    result = typed(["3.750"], separator=",")
    assert result.values.item() == 3.75
    assert "--decimal , if it means 3750" in result.notes[0]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["39.1", "approx 40", "NA", "41", "42"], r"numbers except for 'approx 40' \(line 3\)"),
        (["1,5", "2,5", "3.5", "4.5", "5.5"], r"numbers except for '1,5' \(line 2\)"),
        ([*map(str, range(999)), "many"], r"numbers except for 'many' \(line 1001\)"),
        (["2024-01-05", "2024-01-06", "2024-02-30"], r"dates except for '2024-02-30'"),
    ],
)
def test_column_that_nearly_fits_is_an_error(cells, message):
    with pytest.raises(ValueError, match=f"column 'x' is {message}.*--categorical x"):
        typed(cells)


def test_categorical_column_is_left_as_typed():
    cells = ["007", "7", "3+", "Aa", "AA"]
    assert values([*cells, "NA"], categorical=["x"]) == [*cells, None]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31",
        "2024/1/31",
        "31/01/2024",
        "1/31/24",
        "31.01.2024",
        "31-Jan-24",
        "31 January 2024",
        "Wed, Jan 31st, 2024",
        "2024-01-31 00:00:00",
    ],
)
def test_dates_are_read_as_people_write_them(cell):
    assert values([cell]) == [date(2024, 1, 31)]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T00:30:00",
        "2024-01-31 00:30",
        "1/31/2024 12:30 AM",
        "2024-01-31T00:30:00.000Z",
        "2024-01-31T06:00:00+05:30",
        "30 Jan 2024 7:30 pm -0500",
    ],
)
def test_times_are_read_in_utc(cell):
    assert values([cell]) == [datetime(2024, 1, 31, 0, 30)]


@quick
@given(st.lists(st.dates(date(1900, 1, 1), date(2100, 1, 1)), min_size=1), st.booleans())
def test_dates_are_read_back_in_the_chosen_order(days, day_first):
    layout, order = ("%d/%m/%Y", "dmy") if day_first else ("%m/%d/%Y", "mdy")
    assert values([day.strftime(layout) for day in days], chosen=[order]) == days


def test_order_of_day_and_month_is_never_guessed():
    with pytest.raises(ValueError, match="--dates dmy for 2024-02-01 or --dates mdy for 2024-01"):
        typed(["01/02/2024"])


def test_other_dates_or_dots_settle_the_order():
    assert values(["01/02/2024", "13/02/2024"])[0] == date(2024, 2, 1)
    assert values(["01/02/2024"], beside="02/13/2024") == [date(2024, 1, 2)]
    assert values(["01.02.2024"]) == [date(2024, 2, 1)]


@pytest.mark.parametrize(
    "cells",
    [
        ["None", "Mild", "Severe"],
        ["NA", "DE", "FR"],
        ["Na", "K", "Cl"],
        ["+", "-"],
        ["yes", "no"],
        ["1.2.10", "1.3.11"],
        ["18-25", "26-35"],
        ["1", "2", "A", "B"],
        ["1st", "2nd", "3rd"],
    ],
)
def test_categories_that_resemble_something_else_are_kept(cells):
    assert values(cells) == cells


def test_na_among_ordinary_categories_is_a_gap():
    assert values(["male", "NA", "n/a", " ", None]) == ["male", None, None, None, None]


def test_spellings_of_a_category_take_the_commonest():
    result = typed(["CAFÉ", "Café", " Café ", "cafe\u0301.", "Tea"])
    assert result.values["x"].to_list() == ["Café"] * 4 + ["Tea"]
    assert "'CAFÉ' and 'Café'" in result.notes[0]


def test_spelling_ignores_row_order():
    assert values(["male", "Male"]) == values(["Male", "male"])


@pytest.mark.parametrize("cells", [[None, None], ["NA", None], ["NaN", "NaN"]])
def test_column_without_values_is_null_and_noted(cells):
    result = typed(cells)
    assert result.values["x"].to_list() == [None, None]
    assert "has no values" in result.notes[0]
