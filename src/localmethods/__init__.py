"""Fast, exact, self-tuning nearest neighbours, densities and smoothers for tables as they come."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from localmethods import plot, theory
    from localmethods.bandwidth.selection import select_bandwidth
    from localmethods.bayes.joint import KernelDensityClassifier
    from localmethods.bayes.naive import NaiveBayes
    from localmethods.density.histogram import Histogram
    from localmethods.density.kernel import KernelDensity
    from localmethods.density.knn import KNNDensity
    from localmethods.neighbors.bayesian import BayesianKNNClassifier
    from localmethods.neighbors.knn import KNNClassifier, KNNRegressor
    from localmethods.neighbors.prototypes import condense, edit
    from localmethods.neighbors.radius import RadiusClassifier, RadiusRegressor
    from localmethods.neighbors.transformer import NeighborsTransformer
    from localmethods.progress import show_progress
    from localmethods.search.index import NeighborIndex
    from localmethods.search.pairwise import pairwise_distances
    from localmethods.smoothing.kernel import LocalPolynomial, NadarayaWatson
    from localmethods.smoothing.loess import Loess
    from localmethods.smoothing.spline import SmoothingSpline
    from localmethods.storage.models import load, save
    from localmethods.sums.kernels import Kernel

__version__ = "0.3.0"

__all__ = [
    "BayesianKNNClassifier",
    "Histogram",
    "KNNClassifier",
    "KNNDensity",
    "KNNRegressor",
    "Kernel",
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
    "condense",
    "edit",
    "load",
    "pairwise_distances",
    "plot",
    "save",
    "select_bandwidth",
    "show_progress",
    "theory",
]

# Names load on first use, so `--help` and `NeighborIndex` do not wait for scikit-learn.
_MODULES = {
    "BayesianKNNClassifier": "neighbors.bayesian",
    "Histogram": "density.histogram",
    "KNNClassifier": "neighbors.knn",
    "KNNDensity": "density.knn",
    "KNNRegressor": "neighbors.knn",
    "Kernel": "sums.kernels",
    "KernelDensity": "density.kernel",
    "KernelDensityClassifier": "bayes.joint",
    "LocalPolynomial": "smoothing.kernel",
    "Loess": "smoothing.loess",
    "NadarayaWatson": "smoothing.kernel",
    "NaiveBayes": "bayes.naive",
    "NeighborIndex": "search.index",
    "NeighborsTransformer": "neighbors.transformer",
    "RadiusClassifier": "neighbors.radius",
    "RadiusRegressor": "neighbors.radius",
    "SmoothingSpline": "smoothing.spline",
    "condense": "neighbors.prototypes",
    "edit": "neighbors.prototypes",
    "load": "storage.models",
    "pairwise_distances": "search.pairwise",
    "save": "storage.models",
    "select_bandwidth": "bandwidth.selection",
    "show_progress": "progress",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("plot", "theory"):
            return import_module(f"{__name__}.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
