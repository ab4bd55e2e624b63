"""Find the table in delimited text or on a sheet: its header, its rows and the line of each."""

import contextlib
import csv
import io
import re
from dataclasses import dataclass
from itertools import compress, islice
from operator import itemgetter
from pathlib import Path

import clevercsv
import polars as pl

from localmethods.cli import sizes
from localmethods.cli.footers import height_above_footer
from localmethods.cli.numerals import is_word
from localmethods.text import counted

_HEAD_ROWS = 30
_SNIFFED_CHARACTERS = 2000
_MOST_SNIFFED_CHARACTERS = 50_000
_LONG_WORD = re.compile(r'([^,;\t|"\n]{200})[^,;\t|"\n]+')
# The parsers want a separator even for a single column, so they get one that nobody types.
_NO_SEPARATOR = "\x1f"
_RULE = re.compile(r"(\s*-){2,}\s*")
_SEPARATOR_LINE = re.compile(r'"?sep=([ -~\t])"?[,;\t]*\n', re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """A file's table as text, with one column of `cells` for each name in `header`."""

    header: list[str]
    cells: pl.DataFrame
    lines: pl.Series
    separator: str
    notes: list[str]
    has_numbers: list[bool]
    """Which columns were saved as numbers, not as text, and so have a decimal point."""


def text_layout(text: str, path: Path) -> Layout:
    """Return the table without titles, totals, empty rows and empty unnamed columns."""
    if declared := _SEPARATOR_LINE.match(text):
        # An empty line in its place keeps the line numbers true.
        separator, text = declared[1], text[declared.end() - 1 :]
    else:
        separator = _sniff_separator(text)

    head = _head(text, separator)
    if not head:
        is_long = len(text.strip(f' \t\n"{separator}')) > csv.field_size_limit()
        problem = "begins with a quote that never closes, or with a cell too long for a name"
        raise ValueError(f"{path} {problem if is_long else 'is empty'}.")
    sizes.check_columns(max(map(len, head.values())), path)
    first_line = min(head)
    header_line = _header_line(head)
    if separator == "," and _is_one_column_of_decimals(head):
        separator, header_line = _NO_SEPARATOR, first_line
    header = head[header_line]
    body = text.split("\n", header_line - 1)[-1]
    # Polars pads short rows unseen. The slower way can tell a new row from a break within quotes.
    may_swell = sizes.is_mostly_empty(body.count("\n") * len(header), len(body))
    cells, lines = (_split_typed_rows if may_swell else _split)(body, separator, header_line, path)
    found = Layout(header, cells[1:], lines[1:], separator, [], [False] * len(header))
    return _trimmed(found, found.lines, path, header_line * (header_line > first_line))


def grid_layout(rows: dict[int, list[str]], has_numbers: list[bool], path: Path) -> Layout:
    """Return `text_layout` for the rows of a sheet by their lines. Absent ones are empty."""
    # One stray cell can add thousands of empty columns. The first few help to tell a footnote.
    is_kept = [at < 3 or any(map(itemgetter(at), rows.values())) for at in range(len(has_numbers))]
    if not all(is_kept):
        rows = {line: list(compress(row, is_kept)) for line, row in rows.items()}
        has_numbers = list(compress(has_numbers, is_kept))
    stripped = ((line, [cell.strip() for cell in row]) for line, row in rows.items())
    head = dict(islice((each for each in stripped if any(each[1])), _HEAD_ROWS))
    if not head:
        raise ValueError(f"{path} is empty.")
    header_line = _header_line(head)
    schema = {str(at): pl.String for at in range(len(has_numbers))}
    below = {line: row for line, row in rows.items() if line > header_line}
    cells = pl.DataFrame(list(below.values()), schema, orient="row").select(
        pl.all().replace("", None)
    )
    lines = pl.Series(list(below), dtype=pl.Int64)
    every_line = pl.int_range(header_line + 1, max(rows) + 1, eager=True)
    found = Layout(head[header_line], cells, lines, "", [], has_numbers)
    return _trimmed(found, every_line, path, header_line * (header_line > min(head)))


def frame_layout(
    header: list[str], cells: pl.DataFrame, has_numbers: list[bool], path: Path
) -> Layout:
    """Return the table of a format that has no room for titles or totals. A line is a row."""
    if cells.is_empty():
        raise ValueError(f"{path} has no rows.")
    return Layout(header, cells, pl.int_range(1, cells.height + 1, eager=True), "", [], has_numbers)


def _trimmed(found: Layout, every_line: pl.Series, path: Path, line_below_title: int) -> Layout:
    header = found.header
    cells, lines = _without_empty_rows(found.cells, found.lines)
    if cells.is_empty():
        raise ValueError(f"{path} has a header but no rows.")

    notes = []
    if cells.height > 1 and _RULE.fullmatch("".join(each or "" for each in cells.row(0))):
        notes.append(f"{path}: skipped line {lines[0]}, which has only dashes.")
        cells, lines, every_line = cells[1:], lines[1:], every_line[1:]
    if n_empty := int((every_line <= lines[-1]).sum()) - len(lines):
        notes.append(f"{path}: skipped {counted(n_empty, 'empty row')}.")
    if line_below_title:
        notes.append(
            f"{path}: took line {line_below_title} as the header and skipped what is above."
        )
    height = height_above_footer(cells, lines)
    if height < cells.height:
        notes.append(f"{path}: skipped the total or footnote from line {lines[height]} on.")
    cells, lines = cells[:height], lines[:height]

    used = [i for i, name in enumerate(header) if name or not _blank(cells[:, i]).all()]
    names, has_numbers = [header[i] for i in used], [found.has_numbers[i] for i in used]
    return Layout(names, cells[:, used], lines, found.separator, notes, has_numbers)


def _sniff_separator(text: str) -> str:
    text = text.lstrip("\n")
    end = text.find("\n", _SNIFFED_CHARACTERS)
    sample = (text if end < 0 else text[:end]).replace("\0", "")
    # Commas abound in names, text and numbers. A mark that every line has alike is no accident.
    lines = [line for line in sample.split("\n") if line.strip()] or [""]
    steady = [
        mark
        for mark in "\t;"
        if {line.count(mark) for line in lines} == {lines[0].count(mark) or -1}
    ]
    # The sniffer's time grows faster than the length of a cell.
    sample = _LONG_WORD.sub(r"\1", sample)[:_MOST_SNIFFED_CHARACTERS]
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=steady[:1] or [",", ";", "\t", "|"])
    return "," if dialect is None else dialect.delimiter or _NO_SEPARATOR


def _head(text: str, separator: str) -> dict[int, list[str]]:
    """Return the first rows that hold anything, by the line on which each starts."""
    lines = (match[0] for match in re.finditer(r".*\n?", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, line = {}, 1
    # A quote that never closes overruns the field limit; `_split` reports it with its line.
    with contextlib.suppress(csv.Error):
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                rows[line] = cells
            if len(rows) == _HEAD_ROWS:
                break
            line = reader.line_num + 1
    return rows


def _header_line(head: dict[int, list[str]]) -> int:
    """Return the line of the header, which titles, export details or group names may precede."""
    # The corner cell counts even when empty: R and pandas leave row names unnamed.
    filled = {line: 1 + sum(map(bool, row[1:])) for line, row in head.items()}
    # The second widest, so that one overlong row cannot make the header look like a title.
    width = sorted(filled.values())[-2:][0]
    wide = [line for line in head if filled[line] > width / 2]
    words = {line: sum(map(is_word, row)) for line, row in head.items()}
    first = wide[0]
    # Bare numbers right under a few names are overlong rows, to be reported as such.
    if not words[first] and words.get(first - 1, 0) > 1:
        return first - 1
    all_words = [line for line in wide if words[line] >= width]
    if not all_words:
        return first
    above, below = (
        [line for line in wide if side * line < side * all_words[-1]] for side in (1, -1)
    )
    is_apart = all_words[-1] - 1 not in head and head[all_words[-1]] != head[first]
    if is_apart and 1 < len(below) >= len(above):
        return all_words[-1]
    # A row of words with data just above it is a row of gaps in some other spelling.
    follows_data = (
        len(above) > 1
        and bool(below)
        and above[-1] == all_words[0] - 1
        and _kinds(head[above[-1]]) == _kinds(head[below[0]])
    )
    stands_out = len(all_words) == 1 and bool(below) and not follows_data
    set_apart = len(head[first]) < width and all_words[0] - 1 not in head
    return all_words[0] if stands_out or set_apart else first


def _kinds(row: list[str]) -> list[tuple[bool, bool]]:
    return [(bool(cell), is_word(cell)) for cell in row]


def _is_one_column_of_decimals(head: dict[int, list[str]]) -> bool:
    """Tell whether the commas are inside numbers, as under a lone name they must be."""
    first, *rest = head.values()
    return len(first) == 1 and not any(is_word(cell) for row in rest for cell in row)


def _split(
    body: str, separator: str, first_line: int, path: Path
) -> tuple[pl.DataFrame, pl.Series]:
    """Return every row from the header on, and the line on which each starts."""
    quoted = '"' in body
    # Polars takes a quote after a space literally, and refuses stray quotes and overlong rows.
    if quoted and f'{separator} "' in body:
        return _split_typed_rows(body, separator, first_line, path)
    try:
        cells = pl.read_csv(
            body.encode(), has_header=False, separator=separator, infer_schema=False
        )
    except pl.exceptions.PolarsError:
        return _split_typed_rows(body, separator, first_line, path)
    lines = pl.int_range(first_line, first_line + cells.height, eager=True)
    if quoted and body.count("\n", 0, -1) >= cells.height:
        breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
        lines += cells.select(breaks.cum_sum() - breaks).to_series()
    return cells, lines


def _split_typed_rows(
    body: str, separator: str, first_line: int, path: Path
) -> tuple[pl.DataFrame, pl.Series]:
    """Split rows as `_split` does, more slowly, allowing the liberties of a file typed by hand."""
    # An unclosed quote swallows the empty line added here, which gives it away.
    source = io.StringIO(body + "\n\n")
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    rows: list[list[str]] = []
    lines = [first_line]
    unclosed = "{}, line {}: a quote opens and never closes. Close it or remove it."
    try:
        for row in reader:
            rows.append(row)
            lines.append(first_line + reader.line_num)
            if sizes.is_mostly_empty(len(rows) * len(rows[0]), len(body)):
                way_out = "Delete the empty lines, or the columns that few rows have."
                raise sizes.mostly_empty(len(rows), len(rows[0]), path, way_out)
    except csv.Error:
        raise ValueError(unclosed.format(path, lines[-1])) from None
    if rows[-1]:
        raise ValueError(unclosed.format(path, lines[-2]))

    width = len(rows[0])
    for line, row in zip(lines, rows, strict=False):
        if "".join(row[width:]).strip():
            raise ValueError(
                f"{path}, line {line}: {len(row)} cells, but the header has {width}. "
                f"Put quotes around cells that contain {separator!r}, or name every column."
            )
    padded = [(row + [""] * width)[:width] for row in rows]
    cells = pl.DataFrame(padded, orient="row").select(pl.all().replace("", None))
    return cells, pl.Series(lines[:-1])


def _blank(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().fill_null("") == ""


def _without_empty_rows(cells: pl.DataFrame, lines: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    # Narrowing column by column usually ends at the first.
    empty = _blank(cells[:, 0]).arg_true()
    for column in islice(cells, 1, None):
        if empty.is_empty():
            return cells, lines
        empty = empty.filter(_blank(column.gather(empty)))
    kept = pl.repeat(True, cells.height, eager=True).scatter(empty, False)
    return cells.filter(kept), lines.filter(kept)
