"""Write results to a file, a pipe or a terminal, and keep the user's text inert in each."""

import contextlib
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import BinaryIO

import polars as pl

from localmethods.cli.preview import show_table
from localmethods.cli.terminal import silence
from localmethods.files import replacing
from localmethods.storage.archive import is_model_file

_OTHER_FORMATS = (
    ".png",
    ".svg",
    ".pdf",
    ".jpg",
    ".html",
    ".xlsx",
    ".xls",
    ".ods",
    ".parquet",
    ".json",
    ".jsonl",
    ".gz",
    ".zip",
)
_SUFFIXES = {"plot": (".png", ".svg", ".pdf", ".jpg"), "report": (".html", ".htm")}
_ROWS_PER_WRITE = 100_000
_STREAM_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
_FORMULA = r"^\s*[-+=@]|^[\t\r]"
# A signed number, perhaps with a currency or unit, or a bare sign, can call nothing.
_HARMLESS = (
    r"(?i)^ *([-+]\p{Sc}?[.,]?\d[\d.,'’\s]*(e[-+]?\d+)?\s?[%°\p{Sc}]?\p{L}*|[-+]+|[-+]inf) *$"
)


def check_outputs(inputs: Collection[Path | None], **outputs: Path | None) -> None:
    """Raise, before any work is done, if writing these options' files would fail or lose data."""
    taken = {path.resolve(): "an input" for path in inputs if path}
    for option, path in outputs.items():
        if path is None or path.parent in _STREAM_FOLDERS:
            continue
        name, suffix, target = f"--{option} {path}", path.suffix.lower(), path.resolve()
        for other, what in taken.items():
            if target == other or (path.is_file() and other.exists() and path.samefile(other)):
                raise ValueError(f"{name} would overwrite {what}. Choose another name.")
        taken[target] = f"the file of --{option}"
        if option == "output" and suffix in _OTHER_FORMATS:
            raise ValueError(f"-o writes CSV or TSV, not {suffix}. End the name with .csv.")
        if option in _SUFFIXES and suffix not in _SUFFIXES[option]:
            raise ValueError(f"{name} must end with {' or '.join(_SUFFIXES[option])}.")
        if option == "save" and path.is_file() and path.stat().st_size and not is_model_file(path):
            raise ValueError(
                f"{name} would overwrite a file that is not a model. Choose another name."
            )
        if path.is_dir() or not target.parent.is_dir():
            raise ValueError(f"Cannot write {path}: it is not a file in a folder that exists.")


def write_table(
    frame: pl.DataFrame, output: Path | None = None, *, keep: Collection[str] = ()
) -> None:
    """Write CSV to `output` or a pipe, or show a table on a terminal.

    The columns in `keep` are the answer: on a terminal, others make room for them.
    """
    if output is not None:
        try:
            _write_file(frame, output)
        except BrokenPipeError:
            pass
        except OSError as error:
            raise ValueError(f"Cannot write {output}: {error.strerror}.") from None
    elif sys.stdout.isatty():
        show_table(frame, keep)
    else:
        _write_pipe(frame)


def write_report(
    show: Callable[[], None], values: Callable[[], pl.DataFrame], output: Path | None
) -> None:
    """Print a summary, and write values to a file or a pipe. A pipe gets the values alone."""
    is_piped = output is None and not sys.stdout.isatty()
    frame = values() if is_piped or output else None
    with contextlib.redirect_stdout(sys.stderr if is_piped else sys.stdout):
        show()
    if frame is not None:
        write_table(frame, output)


def _write_file(frame: pl.DataFrame, output: Path) -> None:
    # Appending respects a shell's >> behind /dev/stdout.
    with output.open("ab") if output.parent in _STREAM_FOLDERS else replacing(output) as stream:
        _write_csv(frame, stream, "\t" if output.suffix.lower() == ".tsv" else ",")


def _write_pipe(frame: pl.DataFrame) -> None:
    try:
        sys.stdout.flush()
        _write_csv(frame, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    except OSError as error:
        silence(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise ValueError(f"Cannot write to standard output: {error.strerror}.") from None


def _write_csv(frame: pl.DataFrame, stream: BinaryIO, separator: str = ",") -> None:
    header = pl.DataFrame(
        [_defuse(pl.Series(frame.columns, dtype=pl.String)).to_list()], orient="row"
    )
    stream.write(header.write_csv(include_header=False, separator=separator).encode())
    safe = pl.DataFrame({str(i): _defuse(column) for i, column in enumerate(frame)})
    # Python does the writing, so that a failure arrives as the OSError that it is.
    for rows in safe.iter_slices(_ROWS_PER_WRITE):
        stream.write(rows.write_csv(include_header=False, separator=separator).encode())


def _defuse(column: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.alias("").cast(pl.String)
    signed = text.str.contains(_FORMULA).arg_true()
    rows = signed.filter(~text.gather(signed).str.contains(_HARMLESS))
    return text.clone().scatter(rows, "'" + text.gather(rows)) if len(rows) else text
