"""`RadiusClassifier` and `RadiusRegressor`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.neighbors.answering import LocalEstimator
from localmethods.neighbors.classifying import Classifying
from localmethods.neighbors.finding import Window
from localmethods.neighbors.regressing import Regressing
from localmethods.neighbors.tuning import AUTO_KS, auto_radii
from localmethods.search.naming import MetricLike
from localmethods.tables.rows import Sample


class _ByRadius(LocalEstimator):
    """The neighbourhood of the rows at a distance below the radius."""

    radius: Any

    _size_name = "radius"

    def _given_sizes(self, n_rows: float) -> FloatArray:
        radii = np.asarray(self.radius).ravel()
        if radii.dtype.kind not in "iuf" or not len(radii) or not (radii > 0).all():
            raise ValueError(
                f"radius must be 'auto', a positive number or a list of them; got {self.radius!r}."
            )
        return np.unique(radii.astype(np.float64))

    def _auto_sizes(self, sample: Sample, window: Window) -> FloatArray:
        return auto_radii(self._finder, sample, window.drops_copies, self._threads)

    def _typical_k(self) -> int:
        def median_count() -> int:
            sample = self._rows.sample(500)
            cells = self._rows.cells_of(sample.rows)
            (sizes,) = self._collect(cells, lambda hoods: (hoods.cuts.sizes,), sample.rows)
            return int(
                np.clip(np.median(np.repeat(sizes, sample.counts.astype(np.intp))), 1, AUTO_KS[-1])
            )

        return self._once("k", median_count)


class RadiusClassifier(_ByRadius, Classifying):
    """Classification by the vote of the rows within a radius.

    A query with no such row gets the class prior, and a warning. The other parameters, and tuning,
    are as in `KNNClassifier`; a kernel for ``weights`` reaches zero at the radius.

    Parameters
    ----------
    radius : float, list of float or "auto", default="auto"
        In scaled units. A row votes if its distance is below this.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    radius_ : float
    feature_weights_ : ndarray of shape (n_columns,)
    best_params_ : dict

    Examples
    --------
    >>> model = RadiusClassifier(2.0, scale=None).fit([0, 1, 2, 9], ["a", "a", "b", "b"])
    >>> model.predict([0, 8]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        radius: float | Iterable[float] | str = "auto",
        metric: MetricLike = "auto",
        scale: str | None = "standard",
        *,
        feature_weights: Any = "auto",
        ranked_columns: Any = "auto",
        weights: str = "auto",
        smoothing: float | str = "auto",
        sharpness: float | str = "auto",
        loss: Any = "zero_one",
        class_weight: Any = None,
        categorical: Any = None,
        index: Any = "auto",
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = -1,
        random_state: int | None = 0,
    ) -> None:
        self._keep(locals())


class RadiusRegressor(_ByRadius, Regressing):
    """Regression on the rows within a radius.

    A query with no such row gets NaN, and a warning. ``radius`` is as in `RadiusClassifier`, and
    the other parameters are as in `KNNRegressor`.

    Attributes
    ----------
    radius_ : float
    feature_weights_ : ndarray of shape (n_columns,)
    best_params_ : dict

    Examples
    --------
    >>> RadiusRegressor(2.0, scale=None).fit([0, 1, 2, 9], [1, 2, 6, 7]).predict([0])
    array([1.5])
    """

    def __init__(
        self,
        radius: float | Iterable[float] | str = "auto",
        metric: MetricLike = "auto",
        scale: str | None = "standard",
        *,
        feature_weights: Any = "auto",
        ranked_columns: Any = "auto",
        weights: str = "auto",
        degree: int | str = "auto",
        ridge: float | str = "auto",
        slope_columns: Any = "auto",
        loss: Any = "squared",
        quantile: float = 0.5,
        categorical: Any = None,
        index: Any = "auto",
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = -1,
        random_state: int | None = 0,
    ) -> None:
        self._keep(locals())
