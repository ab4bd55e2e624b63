"""Read dates and times as people write them, day first and month first."""

import re

import polars as pl

from localmethods.cli.numerals import is_complete

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(?:\.\d+)?)?")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?<first>[0-9]{{4}}|[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?[-/. ]+"
    rf"(?<second>[0-9]{{1,2}}|{_MONTH})(?:st|nd|rd|th)?[-/., ]+"
    r"(?<third>[0-9]{4}|[0-9]{1,2})"
    r"(?:[t, ]+(?<hours>[01]?[0-9]|2[0-3]):(?<minutes>[0-5][0-9])"
    r"(?::(?<seconds>[0-5][0-9](?:\.[0-9]+)?))? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?<sign>[-+])(?<zone_hours>[0-9]{2}):?(?<zone_minutes>[0-9]{2})?)?)?$"
)
# 1.2.10 is a version and 1-2-10 a score or a code; as dates they would be padded with zeros.
_CODE = r"^(\d[-. ]\d\d?|\d\d[-. ]\d)[-. ]\d\d?$"


def plain_dates(cells: pl.Series) -> dict[str, pl.Series]:
    """Read a column of ISO 8601 dates in one pass; return {} if it needs more care."""
    iso = _ISO.fullmatch(next(filter(None, cells.head(64)), ""))
    if not iso:
        return {}
    layout = f"%Y-%m-%d{iso[1]}%H:%M:%S%.f" if iso[1] else "%Y-%m-%d"
    moments = cells.str.to_datetime(layout, time_unit="us", strict=False)
    # %Y would take the 01 of 01-02-03 for a year.
    if not is_complete(cells, moments) or (moments.dt.year() < 100).any():
        return {}
    return {"dmy": moments, "mdy": moments}


def parse_dates(cells: pl.Series) -> dict[str, pl.Series]:
    """Read trimmed cells in each order, with null for no date. Times with a zone become UTC."""
    text = pl.first().str.to_lowercase()
    parts = cells.to_frame().select(
        pl.when(~text.str.contains(_CODE)).then(text).str.extract_groups(_DATE).struct.unnest(),
        dotted=text.str.contains(r"^\d+\. ?\d+\."),
    )
    return {
        order: parts.select(_day(order).cast(pl.Datetime("us")) + _time_of_day()).to_series()
        for order in ("dmy", "mdy")
    }


def _day(order: str) -> pl.Expr:
    first, second, third = pl.col("first"), pl.col("second"), pl.col("third")
    # Two-digit years run from 1950 to 2049, as in Windows.
    century = pl.when(third < "50").then(pl.lit("20")).otherwise(pl.lit("19"))
    year = pl.when(third.str.len_bytes() == 2).then(century + third).otherwise(third)
    year_first = pl.when(first.str.contains(r"^\d{4}")).then(first + " " + second + " " + third)
    year_last = pl.when(year.str.len_bytes() == 4, ~first.str.contains(r"^\d{4}")).then(
        first.str.head(3) + " " + second.str.head(3) + " " + year
    )
    # Nobody writes the month first with dots.
    in_order = year_last if order == "dmy" else pl.when(~pl.col("dotted")).then(year_last)
    attempts = [
        (year_first, "%Y %m %d"),
        (year_first, "%Y %b %d"),
        (year_last, "%d %b %Y"),
        (year_last, "%b %d %Y"),
        (in_order, "%d %m %Y" if order == "dmy" else "%m %d %Y"),
    ]
    return pl.coalesce(text.str.to_date(layout, strict=False) for text, layout in attempts)


def _time_of_day() -> pl.Expr:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half")
    hours = (
        pl.when(half.is_null())
        .then(number("hours"))
        .otherwise(number("hours") % 12 + 12 * (half == "pm"))
    )
    zone = number("zone_hours") * 60 + number("zone_minutes")
    minutes = hours * 60 + number("minutes") + pl.when(sign="-").then(zone).otherwise(-zone)
    microseconds = ((minutes * 60 + number("seconds")) * 1e6).round().cast(pl.Int64)
    return microseconds.cast(pl.Duration("us"))


def narrowest(moments: pl.Series) -> pl.Series:
    """Return moments that all fall at midnight as dates."""
    days = moments.cast(pl.Date)
    return days if days.cast(moments.dtype).equals(moments) else moments
