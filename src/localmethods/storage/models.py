"""`save` and `load`."""

import os
import tokenize
import warnings
import zipfile
from pathlib import Path
from typing import Any

import localmethods
from localmethods.records import Record
from localmethods.storage.archive import Archive, is_model_file, write_archive
from localmethods.storage.values import decode, encode

FORMAT = "localmethods"
VERSION = 1

MODELS = (
    "BayesianKNNClassifier",
    "Histogram",
    "KNNClassifier",
    "KNNDensity",
    "KNNRegressor",
    "KernelDensity",
    "KernelDensityClassifier",
    "LocalPolynomial",
    "Loess",
    "NadarayaWatson",
    "NaiveBayes",
    "NeighborIndex",
    "NeighborsTransformer",
    "RadiusClassifier",
    "RadiusRegressor",
    "SmoothingSpline",
)
_DAMAGE = (
    tokenize.TokenError,
    zipfile.BadZipFile,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)
"""What reading arbitrary bytes as a model can raise."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator or a `NeighborIndex` to a file that every later release can read.

    The file holds the parameters, what was learned, and the training rows, which in a local method
    are the model. It holds no code, so a model that was given a function cannot be saved. If
    writing fails, a file that was already there stays as it was.

    Examples
    --------
    >>> import tempfile
    >>> model = localmethods.KNNRegressor(2).fit([0, 1, 5], [0.0, 2.0, 9.0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, f"{folder}/prices.lm")
    ...     load(f"{folder}/prices.lm").predict([0.5])
    array([1.])
    """
    write_model(model, path, {})


def write_model(model: Any, path: str | os.PathLike[str], reading: dict[str, Any]) -> None:
    """Save a model, with how the command line read its table."""
    name = type(model).__name__
    if name not in MODELS or type(model) is not getattr(localmethods, name):
        raise TypeError(f"save(model, path) takes a model of localmethods; got a {name}.")
    params, state = model._saved()
    arrays: dict[str, Any] = {}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": localmethods.__version__,
        "model": name,
        "params": encode(params, "params", arrays),
        "state": encode(state, "state", arrays),
        "reading": encode(reading, "reading", arrays),
    }
    write_archive(Path(path), document, arrays)


def load(path: str | os.PathLike[str], *, mmap: bool = False) -> Any:
    """Return the model that `save` wrote. Nothing in the file is run, and nothing is tuned again.

    Parameters
    ----------
    path : str or path
    mmap : bool, default=False
        Whether to leave a large training table in the file, where processes share it, and to
        stream over it for each call.

    Raises
    ------
    ValueError
        If the file is cut off, damaged, not a model, or of a newer format.
    """
    return read_model(Path(path), mmap)[0]


def read_model(path: Path, mmap: bool = False) -> tuple[Any, Record]:
    """Return a model, and how the command line read its table."""
    with path.open("rb") as stream:
        try:
            archive = Archive(stream, mmap)
            document = archive.document()
        except _DAMAGE:
            if is_model_file(path):
                raise ValueError(f"{path} is cut off or damaged. Copy or save it again.") from None
            document = None
        _check_format(document, path)
        try:
            content = Record(decode(document, archive.array))
            kind = getattr(localmethods, MODELS[MODELS.index(content.get("model"))])
            with warnings.catch_warnings(action="ignore"):  # Fitting has said all that.
                model = kind._loaded(content.get("params", dict), content.part("state"))
            return model, content.part("reading")
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged: {str(error).rstrip('.')}.") from error


def _check_format(document: Any, path: Path) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(
            f"{path} is not a localmethods model file. Write one with localmethods.save, or with "
            "fit --save."
        )
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"{path} is damaged: it has no format version.")
    if version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, which is newer than the {VERSION} that "
            f"localmethods {localmethods.__version__} reads. Upgrade localmethods."
        )
