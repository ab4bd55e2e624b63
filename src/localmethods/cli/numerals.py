"""Read numbers as people write them, under either decimal mark."""

import re

import polars as pl

_MARKS = ("?", ".", "-", "--", "\u2013", "\u2014")
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
#: What stands for a missing value in any column, in lower case.
TEXT_GAPS = ("", "na", "n/a", "n.a.", "<na>", "nan", "null", "\\n", *_MARKS, *_SPREADSHEET_ERRORS)
#: The same among numbers, dates and booleans, where these words cannot be categories.
GAPS = frozenset((*TEXT_GAPS, "none", "nil", "missing", "nat", ".."))

_GAPS = sorted(GAPS)
_PEEK = 64
_NUMBER_OR_DATE = re.compile(r"[-+]?[\d.,][-+\d.,/: eETZ]*")
_UNIT = r"(\p{Sc}|%$|°[CF]?$| \p{L}[\p{L}/23]{0,7}$|(?:[kmc]m|[km]g|ml)$)"
_COULD_BE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def is_word(cell: str) -> bool:
    """Tell whether a trimmed cell is neither a gap, a number nor a date."""
    return cell.lower() not in GAPS and not _NUMBER_OR_DATE.fullmatch(cell)


def is_gap(cells: pl.Series) -> pl.Series:
    """Mark the cells that are empty or say that the value is missing."""
    return cells.str.strip_chars().str.to_lowercase().is_in(_GAPS).fill_null(True)


def is_complete(cells: pl.Series, values: pl.Series) -> bool:
    """Tell whether every cell but the gaps has a value."""
    if values.null_count() == cells.null_count():
        return True
    unread = cells.filter(values.is_null()).drop_nulls()
    return is_gap(unread.head(_PEEK)).all() and is_gap(unread.unique()).all()


def plain_numbers(cells: pl.Series) -> dict[str, pl.Series]:
    """Read a column at the cost of a cast, by decimal mark; return {} if it needs more care."""
    peek = [cell for cell in cells.head(_PEEK) if cell]
    if any(cell != cell.strip() for cell in peek):
        cells = cells.str.strip_chars()
    sample = "".join(peek)
    if "." not in sample and "," not in sample:
        whole = cells.cast(pl.Int64, strict=False)
        if is_complete(cells, whole):
            return {".": whole, ",": whole}
    mark = "," if "," in sample else "."
    if mark == ",":
        if cells.str.contains(".", literal=True).any():
            return {}
        numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    else:
        numbers = cells.cast(pl.Float64, strict=False)
    if not is_complete(cells, numbers):
        return {}
    return {mark: numbers.fill_nan(None)} if _shows_decimal_mark(cells, mark) else {}


def _shows_decimal_mark(cells: pl.Series, mark: str) -> bool:
    """Tell whether some number has the mark where it cannot be a mark of thousands."""
    marked = rf"\d[{mark}]|[{mark}]\d"
    # The first cells usually tell, and a wide table is spared a query for each column.
    peek = filter(None, cells.head(_PEEK))
    if any(re.search(marked, each) and not re.match(_COULD_BE_THOUSANDS, each) for each in peek):
        return True
    certain = pl.first().str.contains(marked) & ~pl.first().str.contains(_COULD_BE_THOUSANDS)
    return bool(cells.to_frame().select(certain.any()).item())


def shared_unit(cells: pl.Series) -> str:
    """Return the currency or unit that most cells carry, or ''."""
    units = cells.str.extract(_UNIT).str.strip_chars().fill_null("")
    unit: str = units.mode().sort()[0]
    return unit if (units == unit).sum() > len(cells) / 2 else ""


def parse_numbers(cells: pl.Series, unit: str = "") -> dict[str, pl.Series]:
    """Read trimmed cells under each decimal mark, with null where a cell is no such number."""
    text = pl.first()
    if unit:
        text = text.str.replace(unit, "", literal=True).str.strip_chars()
    # Typographic minus signs, accountants' brackets, and the trailing minus of ledgers.
    text = text.str.replace("^[−\u2013-] ?", "-").str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")
    signed = cells.to_frame().select(text)
    return {mark: signed.select(_number(mark)).to_series() for mark in ".,"}


def _number(mark: str) -> pl.Expr:
    group = r"[, '’]" if mark == "." else r"[. '’]"
    thousands = rf"[1-9]\d{{0,2}}({group}\d{{3}})+"
    lakhs = rf"[1-9]\d?({group}\d\d)+,\d{{3}}"
    grouped = rf"{thousands}|{lakhs}" if mark == "." else thousands
    pattern = rf"(?i)^[-+]?(({grouped}|\d*)([{mark}]\d*)?(e[-+]?\d+)?|inf|infinity)$"
    text = pl.first()
    number = text.str.replace_all(group, "").str.replace(",", ".", literal=True)
    return pl.when(text.str.contains(pattern)).then(number.cast(pl.Float64, strict=False))


def narrowest(numbers: pl.Series) -> pl.Series:
    """Return whole numbers as integers, so that 12.0 and 12 give the same column."""
    if numbers.dtype != pl.Float64 or any(value % 1 for value in numbers.head(8) if value):
        return numbers
    whole = numbers.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.Float64).equals(numbers) else numbers
