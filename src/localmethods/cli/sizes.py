"""Refuse a small file that would become a huge table, before the memory for it is taken.

Polars and Calamine end the process when they run out of memory, so afterwards is too late.
"""

import contextlib
import io
import re
import zipfile
import zlib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

MOST_BYTES = 2**32
MOST_COLUMNS = 2**17
MOST_NESTING = 100
MOST_EMPTY_CELLS = 2**26
MOST_EMPTY_SHEET_CELLS = 2**24
"""Fewer, because each cell of a sheet becomes a Python object."""

_WINDOWS, _WINDOW = 64, 2**13
_JSON_KEY = re.compile(r'[{,]\s*"([^"]{0,200})"\s*:')
_JSON_TEXT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
_STEPS_IN_DEPTH = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_NEXT_OBJECT = re.compile(r"\}\s*,\s*\{")
_DIMENSION = re.compile(rb'<dimension ref="[A-Z0-9]+:([A-Z]{1,7})(\d{1,10})"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,7})(\d{1,10})"[^<>/]*><[^/]')
_ZIP_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ElementTree.ParseError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    ValueError,
)
"""Calamine has the last word on a file that raises these."""


class TooLargeError(ValueError):
    """A table is past a limit. Unlike a parser's errors, this one is shown as it is."""


def check_bytes(n_bytes: int, name: Path) -> None:
    """Raise if a file is too large once it is unpacked."""
    if n_bytes > MOST_BYTES:
        raise TooLargeError(
            f"{name} holds over {MOST_BYTES / 2**30:g} GiB, the limit for one file. Split it."
        )


def check_columns(n_columns: int, name: Path) -> None:
    """Raise if a table is too wide."""
    if n_columns > MOST_COLUMNS:
        raise TooLargeError(
            f"{name} has {n_columns:,} columns; the limit is {MOST_COLUMNS:,}. Put each row on a "
            "line of its own, or keep fewer columns."
        )


def is_mostly_empty(n_cells: int, n_bytes: int) -> bool:
    """Tell whether too many cells must be empty, given that any other takes a byte or more."""
    return n_cells - n_bytes > MOST_EMPTY_CELLS


def mostly_empty(n_rows: int, n_columns: int, name: Path | str, way_out: str) -> TooLargeError:
    """Return the error for a table that `is_mostly_empty`."""
    return TooLargeError(
        f"{name} spreads over {n_rows:,} rows and {n_columns:,} columns or more, with too many "
        f"empty cells to hold. {way_out}"
    )


def check_keys(text: str, name: Path, *, is_array: bool) -> None:
    """Raise if the rows have so many different keys that their table would be mostly empty."""
    starts = range(0, len(text), max(_WINDOW, len(text) // _WINDOWS))
    n_keys = len({key for at in starts for key in _JSON_KEY.findall(text, at, at + _WINDOW)})
    # No row is shorter than its braces.
    if not is_mostly_empty(len(text) // 2 * n_keys, len(text)):
        return
    n_rows = text.count("{" if is_array else "\n")
    if is_array and is_mostly_empty(n_rows * n_keys, len(text)):
        n_rows = sum(1 for _ in _NEXT_OBJECT.finditer(text))
    if is_mostly_empty(n_rows * n_keys, len(text)):
        raise mostly_empty(n_rows, n_keys, name, "Give the rows the same keys.")


def check_nesting(content: bytes, name: Path) -> None:
    """Raise if JSON is nested deeply: the parser's memory grows as the cube of the depth."""
    # Taking out the text is slow, and seldom matters.
    if _depth(content) > MOST_NESTING and _depth(_JSON_TEXT.sub(b"", content)) > MOST_NESTING:
        raise TooLargeError(
            f"{name} has brackets over {MOST_NESTING} deep. Close those that are left open, or "
            "flatten the values."
        )


def _depth(content: bytes) -> int:
    steps = np.frombuffer(content.translate(_STEPS_IN_DEPTH, _NOT_BRACKETS), np.int8)
    return int(steps.cumsum(dtype=np.int32).max(initial=0))


def unpacked_size(workbook: bytes) -> int:
    """Return the bytes of a workbook's parts."""
    with contextlib.suppress(*_ZIP_DAMAGE), zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        return sum(each.file_size for each in archive.infolist())
    return len(workbook)


def check_sheet(n_rows: int, n_columns: int, n_bytes: int, name: str) -> None:
    """Raise if a sheet's last cell lies far beyond what a workbook of this size could fill."""
    if n_rows * n_columns - n_bytes > MOST_EMPTY_SHEET_CELLS:
        raise mostly_empty(n_rows, n_columns, name, "Delete the cells that lie far from the table.")


def sheet_extent(workbook: bytes, title: str) -> tuple[int, int]:
    """Return the last row and column of an .xlsx sheet that may be huge, or else zeros."""
    with contextlib.suppress(*_ZIP_DAMAGE), zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        entry = archive.getinfo(_sheet_part(archive, title))
        with archive.open(entry) as part:
            piece = part.read(2**20)
            # A long sheet is taken at its word, unless that is large: formats alone can make it so.
            stated = _DIMENSION.search(piece) if entry.file_size > len(piece) else None
            if stated and int(stated[2]) * _column_number(stated[1]) <= entry.file_size:
                return 0, 0
            n_rows = n_columns = 0
            while piece:
                if cells := _FILLED_CELL.findall(piece):
                    letters, numbers = map(set, zip(*cells, strict=True))
                    n_rows = max(n_rows, *map(int, numbers))
                    n_columns = max(n_columns, *map(_column_number, letters))
                more = part.read(2**20)
                piece = more and piece[-200:] + more
            return n_rows, n_columns
    return 0, 0


def _sheet_part(archive: zipfile.ZipFile, title: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = {each.get("name"): each.attrib for each in sheets}[title]
    (link,) = (value for key, value in attributes.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters)))
