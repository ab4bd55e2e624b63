"""Distances that become Euclidean after a change of coordinates, and so share its indexes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from localmethods.arrays import BoolArray, FloatArray
from localmethods.engine.metrics import Metric, Numbers, Squares
from localmethods.engine.threads import serial_blas
from localmethods.search.distances import Distance, rounding_error
from localmethods.tables.training import TrainingTable

_SINGULAR = 1e-12
"""A direction with less than this share of the largest variance has none but rounding."""


class Embedding(Distance):
    """Euclidean distance between embedded rows. A missing value is taken as the column's mean."""

    power = 2.0
    _offset = 0.0
    """The size, in embedded units, of what centring took off. Its rounding stays behind."""

    def __init__(self, table: TrainingTable, factors: FloatArray) -> None:
        self._means = table.moments.mean
        self.filter_factors = factors
        self.metric = Metric(Numbers(factors), Squares())

    def column_factors(self, table: TrainingTable) -> FloatArray:
        return table.scaling("standard").factors

    def _filled(self, cells: FloatArray) -> FloatArray:
        return np.where(np.isnan(cells), self._means, cells)

    def rounding(self, points: FloatArray, is_whole: BoolArray) -> FloatArray:
        sizes = np.abs(points) + self._offset
        return rounding_error(sizes, self.metric.columns.factors * self.unit)


class Mahalanobis(Embedding):
    """Whitens by the symmetric root of the correlations, so each coordinate is still a column's."""

    def __init__(
        self, table: TrainingTable, weights: FloatArray, params: Mapping[str, Any]
    ) -> None:
        super().__init__(table, np.sqrt(weights))
        with serial_blas():
            if "VI" in params:
                precision = _given_matrix(params, "VI", len(weights))
                self._scales = np.sqrt(np.diag(precision)) * (weights > 0)
                self._whitener = _correlation_power(precision, _inverse(self._scales), 0.5)
            elif "V" in params:
                covariance = _given_matrix(params, "V", len(weights))
                self._scales = _inverse(np.sqrt(np.diag(covariance))) * (weights > 0)
                self._whitener = _correlation_power(covariance, self._scales, -0.5)
            else:
                self._scales = _inverse(table.moments.sd) * (weights > 0)
                self._whitener = _correlation_power(table.correlations, 1.0 * (weights > 0), -0.5)
        self._offset = float(
            np.abs(self._means * self._scales) @ np.abs(self._whitener).sum(axis=1)
        )

    def embed(self, cells: FloatArray) -> FloatArray:
        with serial_blas():
            return ((self._filled(cells) - self._means) * self._scales) @ self._whitener  # type: ignore[no-any-return]

    def log_volume(self, radii: FloatArray) -> FloatArray:
        stretches = np.linalg.eigvalsh(self._whitener)
        if stretches[0] <= _SINGULAR * stretches[-1]:
            return np.full(len(radii), np.inf)
        return super().log_volume(radii) - float(np.log(stretches * self._scales).sum())


class Cosine(Embedding):
    """One minus the cosine, which is half the squared distance between unit vectors.

    A row of zeros has no direction. It gets an axis of its own, at distance 1 from all others.
    """

    def __init__(self, table: TrainingTable, weights: FloatArray, scale: str | None) -> None:
        super().__init__(table, np.ones(len(weights) + 1))
        self._centers, factors = table.scaling(scale)
        self._scales = factors * np.sqrt(weights)
        self._offset = float(np.abs(self._centers) @ self._scales)

    def embed(self, cells: FloatArray) -> FloatArray:
        points = np.zeros((len(cells), cells.shape[1] + 1))
        scaled = np.subtract(self._filled(cells), self._centers, out=points[:, :-1])
        scaled[np.abs(scaled) <= 1e-13 * np.abs(self._centers)] = 0.0  # The centre, up to rounding.
        scaled *= self._scales
        largest = np.maximum(scaled.max(axis=1), -scaled.min(axis=1))
        points[:, -1] = largest == 0
        points /= np.where(largest == 0, 1.0, largest)[:, None]
        points /= np.sqrt(np.vecdot(points, points))[:, None]
        return points

    def finish(self, surrogates: FloatArray) -> FloatArray:
        return surrogates / 2

    def surrogate(self, distances: FloatArray) -> FloatArray:
        return distances * 2

    def stretch(self, ratio: float) -> float:
        return float(np.sqrt(ratio))

    def terms(self, points: FloatArray, queries: FloatArray) -> FloatArray:
        return (points - queries)[:, :-1] ** 2


class Haversine(Embedding):
    """The great-circle distance, from the chord between points on the unit sphere."""

    def __init__(self, table: TrainingTable, params: Mapping[str, Any]) -> None:
        super().__init__(table, np.ones(3))
        if table.cells.shape[1] != 2:
            raise ValueError(
                "metric='haversine' needs two columns, latitude then longitude; "
                f"the table has {table.cells.shape[1]}."
            )
        self._latitude = table.schema.names[0]
        self._to_radians = np.pi / 180 if params.get("degrees", False) else 1.0
        self.unit = float(params.get("radius", 1.0))
        if not 0 < self.unit < np.inf:
            raise ValueError(f"The sphere's radius must be a positive number; got {self.unit}.")

    def embed(self, cells: FloatArray) -> FloatArray:
        latitude, longitude = self._filled(cells).T * self._to_radians
        if (np.abs(latitude) > np.pi / 2 * (1 + 1e-6)).any():
            hint = ", in radians unless metric_params={'degrees': True}" * (self._to_radians == 1)
            raise ValueError(
                f"Column {self._latitude!r} goes beyond the poles. metric='haversine' takes "
                f"latitude then longitude{hint}."
            )
        ring = np.cos(latitude)
        return np.column_stack(
            [ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]
        )

    def finish(self, surrogates: FloatArray) -> FloatArray:
        arcs = 2 * self.unit * np.arcsin(np.minimum(np.sqrt(surrogates) / 2, 1.0))
        return np.where(surrogates == np.inf, np.inf, arcs)

    def surrogate(self, distances: FloatArray) -> FloatArray:
        angles = distances / self.unit
        return np.where(angles < np.pi, (2 * np.sin(np.minimum(angles, np.pi) / 2)) ** 2, 5.0)

    def stretch(self, ratio: float) -> float:
        # Chords tell arcs apart least well at the far side of the sphere.
        return float(1 / np.sin(np.pi / 2 / ratio))

    def log_volume(self, radii: FloatArray) -> FloatArray:
        chords = 2 * self.unit * np.sin(np.minimum(radii / self.unit, np.pi) / 2)
        return np.asarray(np.log(np.pi) + 2 * np.log(chords))

    def terms(self, points: FloatArray, queries: FloatArray) -> FloatArray:
        rings = np.hypot(*points[:, :2].T) - np.hypot(*queries[:, :2].T)
        north = rings**2 + (points[:, 2] - queries[:, 2]) ** 2
        return np.column_stack(
            [north, np.maximum(((points - queries) ** 2).sum(axis=1) - north, 0)]
        )


def _inverse(values: FloatArray) -> FloatArray:
    return (values > 0) / np.where(values > 0, values, 1.0)


def _given_matrix(params: Mapping[str, Any], name: str, n_columns: int) -> FloatArray:
    matrix = np.asarray(params[name], float)
    if (
        matrix.shape != (n_columns, n_columns)
        or not np.isfinite(matrix).all()
        or np.diag(matrix).min() < 0
    ):
        raise ValueError(
            f"metric_params[{name!r}] must be a finite {n_columns} × {n_columns} matrix with no "
            "negative variance."
        )
    return (matrix + matrix.T) / 2  # type: ignore[no-any-return]


def _correlation_power(matrix: FloatArray, scales: FloatArray, power: float) -> FloatArray:
    """Raise a rescaled symmetric matrix to a power, without the directions of no variance."""
    values, vectors = np.linalg.eigh(matrix * scales * scales[:, None])
    if values[0] < -1e-6 * values[-1]:
        raise ValueError("The matrix for metric='mahalanobis' is not positive semi-definite.")
    kept = values > _SINGULAR * values[-1]
    return (vectors[:, kept] * values[kept] ** power) @ vectors[:, kept].T  # type: ignore[no-any-return]
