"""Open a table in any of the formats that people save, and give its cells as text.

Typed cells become text too, so that one reader decides what every column holds.
"""

import datetime as dt
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from localmethods.cli import sizes
from localmethods.cli.layout import Layout, frame_layout, grid_layout, text_layout
from localmethods.storage.archive import begins_model
from localmethods.tables.schema import listed

STANDARD_INPUT = Path("-")

_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# JSON has no NaN, but Python writes one.
_JSON_NAN = re.compile(r'(?<=": )NaN(?=[,}])|(?<=":)NaN(?=[,}])')
_PEEKED = 100_000
_BYTES_AT_ONCE = 2**24
_USUAL_PACKING = 30
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def shown(path: Path) -> Path:
    """Return what to call a file in messages."""
    return Path("standard input") if path == STANDARD_INPUT else path


def read_layout(path: Path, encoding: str | None, sheet: str | None) -> Layout:
    """Return the table in a file, whose first bytes tell its format."""
    content, name = _read_bytes(path), shown(path)
    if content.startswith(b"PAR1") and content[4:5] < b" ":
        return _read_frame(partial(_parquet, name=name), content, "Parquet", name)
    if begins_model(content):
        raise ValueError(f"{name} is a model. Give its own file, not packed or piped, as TABLE.")
    if content.startswith(_WORKBOOKS):
        return _read_workbook(content, sheet, name)
    text, notes = _decode(content, encoding, name)
    del content
    start = "".join(text[:200].split())
    if start.startswith(('{"', '[{"')):
        sizes.check_keys(text, name, is_array=start[0] == "[")
        layout = _read_json(text, pl.read_ndjson if start[0] == "{" else pl.read_json, name)
    else:
        layout = text_layout(text, name)
    return replace(layout, notes=[*notes, *layout.notes])


def _read_bytes(path: Path) -> bytes:
    name = shown(path)
    try:
        if path == STANDARD_INPUT:
            content = _joined(_pieces(sys.stdin.buffer.read, name))
        elif path.is_file():
            sizes.check_bytes(path.stat().st_size, name)
            content = path.read_bytes()
        else:
            with path.open("rb") as stream:
                content = _joined(_pieces(stream.read, name))
    except OSError as error:
        raise ValueError(f"Cannot read {name}: {error.strerror}.") from None
    return _unpacked(content, name) if content.startswith(b"\x1f\x8b") else content


def _pieces(read: Callable[[int], bytes], name: Path) -> Iterator[bytes]:
    """Yield a stream of unknown length, up to the limit for one file."""
    n_bytes = 0
    while piece := read(_BYTES_AT_ONCE):
        sizes.check_bytes(n_bytes := n_bytes + len(piece), name)
        yield piece


def _joined(pieces: Iterator[bytes]) -> bytes:
    """Join pieces without holding them twice."""
    whole = io.BytesIO()
    whole.writelines(pieces)
    return whole.getvalue()


def _unpacked(content: bytes, name: Path) -> bytes:
    kept, most_kept = io.BytesIO(), max(_USUAL_PACKING * len(content), _BYTES_AT_ONCE)
    try:
        with gzip.open(io.BytesIO(content)) as stream:
            # What swells more than tables do is only measured, and unpacked again if it fits.
            for piece in _pieces(stream.read, name):
                if stream.tell() <= most_kept:
                    kept.write(piece)
            if stream.tell() == kept.tell():
                return kept.getvalue()
            kept.close()
            stream.seek(0)
            return _joined(_pieces(stream.read, name))
    except (OSError, EOFError, zlib.error):
        raise ValueError(f"{name} is a gzip file that is cut off or damaged.") from None


def _decode(content: bytes, encoding: str | None, name: Path) -> tuple[str, list[str]]:
    from bs4 import UnicodeDammit

    if encoding:
        try:
            text, notes = content.decode(encoding), []
        except UnicodeError:
            raise ValueError(f"{name} is not {encoding} text. Try without --encoding.") from None
        except LookupError:
            raise ValueError(f"Unknown --encoding {encoding!r}. Try cp1250 or shift_jis.") from None
    else:
        decoded = UnicodeDammit(
            content or b"\n", user_encodings=["utf-8", "windows-1252", "latin-1"]
        )
        text, used = decoded.unicode_markup or "", decoded.original_encoding or "utf"
        notes = [f"{name}: read as {used} text. If letters look wrong, name its --encoding."]
        notes *= "utf" not in used
    if "\0" in (text[:2000] if notes else text[:2000].partition("\n")[0]):
        raise ValueError(
            f"{name} is not a table in text, Excel, Parquet or JSON Lines. If it is text, name its "
            "encoding, such as --encoding utf-16-le."
        )
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\ufeff"), notes


def _read_frame(read: Any, content: bytes, kind: str, name: Path, **settings: Any) -> Layout:
    try:
        frame: pl.DataFrame = read(io.BytesIO(content), **settings)
        sizes.check_columns(frame.width, name)
        cells = pl.DataFrame({str(at): _as_text(each.alias("")) for at, each in enumerate(frame)})
    except sizes.TooLargeError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"Cannot read {name} as {kind}: {cause}") from None
    return frame_layout(frame.columns, cells, [each.is_numeric() for each in frame.dtypes], name)


def _read_json(text: str, read: Any, name: Path) -> Layout:
    text = _JSON_NAN.sub("null", text) if "NaN" in text else text
    sizes.check_nesting(content := text.encode(), name)
    layout = _read_frame(read, content, "JSON Lines", name, infer_schema_length=None)
    # One "NA" makes Polars take a column of numbers for text.
    keys = (re.escape(json.dumps(each, ensure_ascii=False)) for each in layout.header)
    has_numbers = [bool(re.search(rf"{key}\s*:\s*-?\d", text[:_PEEKED])) for key in keys]
    return replace(
        layout, has_numbers=[a or b for a, b in zip(layout.has_numbers, has_numbers, strict=True)]
    )


def _parquet(stream: io.BytesIO, name: Path) -> pl.DataFrame:
    # On some damaged files, Polars's own reader ends the process.
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(stream)
    groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
    sizes.check_columns(file.metadata.num_columns, name)
    # A run of one value takes no room in the file, even uncompressed, but 8 bytes each in memory.
    sizes.check_bytes(
        sum(max(each.total_byte_size, 8 * each.num_rows * each.num_columns) for each in groups),
        name,
    )
    table = file.read()
    table.validate(full=True)
    return pl.DataFrame(table)


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        dumped = [
            None if each is None else json.dumps(each, default=str) for each in column.to_list()
        ]
        return pl.Series(dumped, dtype=pl.String)
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    text = column.cast(pl.String)
    return text.str.replace(r"\.0+([-+Z]|$)", "$1") if column.dtype == pl.Datetime else text


def _read_workbook(content: bytes, sheet: str | None, name: Path) -> Layout:
    import python_calamine as calamine

    sizes.check_bytes(n_bytes := sizes.unpacked_size(content), name)
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        titles = [each.name for each in book.sheets_metadata if "Hidden" not in str(each.visible)]
        if sheet is not None:
            titles = [each for each in book.sheet_names if each.casefold() == sheet.casefold()]
            if not titles:
                raise ValueError(
                    f"{name} has no sheet {sheet!r}. It has {listed(book.sheet_names)}."
                )
        filled = []
        for title in titles:
            check = partial(sizes.check_sheet, n_bytes=n_bytes, name=f"{name}, sheet {title!r},")
            check(*sizes.sheet_extent(content, title))
            found = book.get_sheet_by_name(title, load_merged_cells=False)
            if found.end is not None:
                check(found.end[0] + 1, found.end[1] + 1)
                filled.append(found)
    except calamine.CalamineError:
        raise ValueError(
            f"{name} is not a workbook that can be read: it is damaged, has a password, or is "
            "another kind of ZIP file."
        ) from None
    if len(filled) > 1:
        raise ValueError(
            f"{name} has the sheets {listed(each.name for each in filled)}. Name one with --sheet."
        )
    every_row = filled[0].to_python(skip_empty_area=False) if filled else []
    rows = {line: row for line, row in enumerate(every_row, start=1) if row.count("") < len(row)}
    columns = zip(*rows.values(), strict=True)
    has_numbers = [_has_fractions(column, rows.keys(), name) for column in columns]
    texts = {line: list(map(_cell_text, row)) for line, row in rows.items()}
    return grid_layout(texts, has_numbers, name)


def _has_fractions(column: tuple[Any, ...], lines: Iterable[int], name: Path) -> bool:
    """Return whether the decimal point is certain, or raise if it is so for only some cells."""
    if not any(type(cell) is float and cell % 1 for cell in column):
        return False
    for line, cell in zip(lines, column, strict=True):
        if type(cell) is str and _AMBIGUOUS.fullmatch(cell.strip()):
            raise ValueError(
                f"{name}, line {line}: {cell!r} is text among numbers, and can be read in two "
                "ways. Convert it to a number."
            )
    return True


def _cell_text(value: Any) -> str:
    if isinstance(value, dt.timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value).upper() if isinstance(value, bool) else str(value)
