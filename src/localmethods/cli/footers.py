"""Finds where a table's rows end, and its totals and footnotes begin."""

import math
import re

import polars as pl

from localmethods.cli.numerals import is_word, parse_numbers

_MOST_FOOTER_ROWS = 30
_FEWEST_SUMMED_ROWS = 5
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)
_SUMMARY = re.compile(
    r"(average|avg|mean|median|min(imum)?|max(imum)?|count|mittelwert):?", re.IGNORECASE
)


def _row(cells: pl.DataFrame, index: int) -> list[str]:
    return [(cell or "").strip() for cell in cells.row(index)]


def height_above_footer(cells: pl.DataFrame, lines: pl.Series) -> int:
    """Return the number of rows above a closing code fence, footnotes, and rows of totals."""
    height = cells.height
    for index in range(height - 1, max(height - _MOST_FOOTER_ROWS, 0), -1):
        first, *rest = row = _row(cells, index)
        if is_word(first) and not any(rest):
            # Without an empty line or a total above it, a lone first cell may be a row of gaps.
            if first == "```" or (len(rest) > 1 and lines[index] > lines[index - 1] + 1):
                height = index
        elif index > 1 and rest and _is_total(cells, index):
            return index
        elif not _SUMMARY.fullmatch(next(filter(None, row), "")):
            break
    return height


def _is_total(cells: pl.DataFrame, index: int) -> bool:
    row = _row(cells, index)
    words = list(filter(is_word, row))
    if len(words) == 1 and _TOTAL.fullmatch(words[0]):
        # A label stands before the sums. After a number, it is a value like any other.
        place = row.index(words[0])
        return not any(row[:place]) and words[0] not in cells[:index, place]
    is_labeled = len(words) == 1 and _TOTAL.match(words[0]) and row[0] == words[0]
    if index < _FEWEST_SUMMED_ROWS or not (is_labeled or not (words or row[0])):
        return False
    sums = [at for at, cell in enumerate(row) if cell and not is_word(cell)]
    return any(row[at].strip("0.,") for at in sums) and all(
        _adds_up(cells[: index + 1, at]) for at in sums
    )


def _adds_up(column: pl.Series) -> bool:
    readings = parse_numbers(column.alias("").str.strip_chars()).values()
    return any(
        each[-1] is not None and math.isclose(each[-1], float(each[:-1].sum()), rel_tol=1e-4)
        for each in readings
    )
