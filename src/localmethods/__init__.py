"""Fast, exact, self-tuning nearest-neighbour methods for tables as they come."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from localmethods.neighbors.knn import KNNClassifier, KNNRegressor
    from localmethods.neighbors.radius import RadiusClassifier, RadiusRegressor
    from localmethods.progress import show_progress
    from localmethods.search.index import NeighborIndex, pairwise_distances

__version__ = "0.1.0"

__all__ = [
    "KNNClassifier",
    "KNNRegressor",
    "NeighborIndex",
    "RadiusClassifier",
    "RadiusRegressor",
    "pairwise_distances",
    "show_progress",
]

# Names load on first use, so `--help` and `NeighborIndex` do not wait for scikit-learn.
_MODULES = {
    "KNNClassifier": "neighbors.knn",
    "KNNRegressor": "neighbors.knn",
    "NeighborIndex": "search.index",
    "RadiusClassifier": "neighbors.radius",
    "RadiusRegressor": "neighbors.radius",
    "pairwise_distances": "search.index",
    "show_progress": "progress",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
