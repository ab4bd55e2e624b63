"""The command line. Heavy imports wait inside the commands, so that `--help` is quick."""

import gc
import io
import sys
import warnings

import typer

from localmethods import __version__
from localmethods.cli.compare import compare
from localmethods.cli.density import density
from localmethods.cli.explain import explain
from localmethods.cli.fit import fit
from localmethods.cli.neighbors import neighbors
from localmethods.cli.predict import predict
from localmethods.cli.smooth import smooth

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in fit, predict, explain, compare, neighbors, density, smooth:
    app.command()(_command)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _about(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version."
    ),
) -> None:
    """Tuned, explained predictions, densities and smooth curves from a table."""


def _note(text: str) -> None:
    from localmethods.cli.terminal import note

    note(text)


def main() -> None:
    """Run the command that the process was given."""
    # Imports make a great many objects that live on. Sifting them for garbage again and again, and
    # once more at exit, would take a third of a short run.
    gc.set_threshold(1_000_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        run(sys.argv[1:])
    finally:
        gc.freeze()


def run(arguments: list[str]) -> None:
    """Run a command. A warning becomes a note, said once, and bad input one line of error."""
    said = set()

    def show(message: object, *_: object, **__: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            _note(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        try:
            app(arguments, prog_name="localmethods")
        except OSError as error:
            _note(f"Error: cannot use {error.filename}: {error.strerror}.")
            sys.exit(1)
        except (ValueError, MemoryError) as error:
            _note(f"Error: {str(error) or 'There is not enough memory for this table.'}")
            sys.exit(1)
