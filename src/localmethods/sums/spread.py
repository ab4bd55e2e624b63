"""How far a kernel spreads in each direction: a bandwidth for each column, or a matrix."""

from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, frozen
from localmethods.engine.whitening import Whitening, whiten
from localmethods.records import Record
from localmethods.sums.kernels import Kernel

_LEAST_VARIANCE_SHARE = 1e-13


class Spread:
    """A kernel with its bandwidth.

    Parameters
    ----------
    kernel : Kernel
    bandwidth : ndarray of shape (n_columns,) or (n_columns, n_columns)
        Standard deviations, or a covariance.

    Attributes
    ----------
    widths : ndarray of shape (n_columns,)
        The kernel's standard deviation in each column.
    root : ndarray or None
        Takes the standard kernel to this one. None if the columns are independent.
    units : ndarray of shape (n_columns,)
        One bandwidth in each column of `whiten`'s result.
    """

    def __init__(self, kernel: Kernel, bandwidth: FloatArray) -> None:
        self.kernel, self.bandwidth = kernel, bandwidth
        self.root: FloatArray | None = None
        self.widths = self.units = bandwidth if bandwidth.ndim == 1 else _widths_of(bandwidth)
        if not (np.isfinite(self.widths) & (self.widths > 1e-307)).all():
            raise ValueError(f"A bandwidth must be positive and finite; got {bandwidth.tolist()}.")
        self.log_volume = float(np.log(self.widths).sum())
        if bandwidth.ndim == 2 and np.count_nonzero(bandwidth) > len(bandwidth):
            self._factor(bandwidth)

    def _factor(self, matrix: FloatArray) -> None:
        correlations = matrix / self.widths / self.widths[:, None]
        if abs(correlations - correlations.T).max() > 1e-9:
            raise ValueError("A bandwidth matrix is the kernel's covariance, so must be symmetric.")
        variances, axes = np.linalg.eigh(correlations)
        if variances[0] <= _LEAST_VARIANCE_SHARE:
            raise ValueError(
                "A bandwidth matrix is the kernel's covariance, so must be positive definite. "
                "This one has no width in some direction."
            )
        self.root = self.widths[:, None] * ((axes * np.sqrt(variances)) @ axes.T)
        self._inverse = (axes / np.sqrt(variances)) @ axes.T / self.widths
        if not self.kernel.is_gaussian:
            # Every root gives the same Gaussian. Other kernels are defined by the symmetric one.
            left, _, right = np.linalg.svd(self.root)
            self.root, self._inverse = self.root @ (left @ right).T, left @ right @ self._inverse
        self._inverse = np.ascontiguousarray(self._inverse)
        self.log_volume += 0.5 * float(np.log(variances).sum())
        self.units = np.ones(len(matrix))

    @property
    def matrix(self) -> FloatArray:
        """The kernel's covariance."""
        return np.diag(self.widths**2) if self.root is None else self.root @ self.root.T

    @property
    def slice_widths(self) -> FloatArray:
        """The kernel's width along each column when the others are held still."""
        return self.widths if self.root is None else 1 / np.hypot.reduce(self._inverse, axis=0)

    @property
    def extents(self) -> FloatArray:
        """How far one bandwidth in every direction of the kernel's own reaches in each column."""
        if self.root is None or self.kernel.is_gaussian:
            return self.widths
        return np.asarray(abs(self.root).sum(axis=1))

    def whiten(self, points: FloatArray, center: Any = 0.0) -> FloatArray:
        """Return coordinates in which the kernel is a product over the columns."""
        if self.root is None:
            return points
        result = np.empty(points.shape)
        whiten(self.whitening(center), frozen(np.ascontiguousarray(points)), result)
        return result

    def whitening(self, center: Any) -> Whitening:
        """Return `whiten` for the engine."""
        matrix = np.empty((0, 0)) if self.root is None else self._inverse
        return Whitening(center + 0 * self.widths, matrix)

    def color(self, draws: FloatArray) -> FloatArray:
        """Turn draws from the standard kernel into draws from this one."""
        return draws * self.widths if self.root is None else draws @ self.root.T

    def logpdf(self, offsets: FloatArray) -> FloatArray:
        """Return the log of the kernel at offsets of shape (n_offsets, n_columns)."""
        logs = self.kernel.logpdf(self.whiten(offsets) / self.units)
        return np.asarray(np.einsum("ij->i", logs) - self.log_volume)


def read_spread(part: Record, n_columns: int) -> FloatArray:
    """Return a saved ``bandwidth``: one for each column, or a matrix."""
    is_matrix = np.ndim(part.get("bandwidth", np.ndarray)) == 2
    return part.floats("bandwidth", *[n_columns] * (1 + is_matrix))


def _widths_of(matrix: FloatArray) -> FloatArray:
    if not (np.isfinite(matrix).all() and (np.diag(matrix) > 0).all()):
        raise ValueError(
            "A bandwidth matrix is the kernel's covariance, so must be finite and positive "
            f"definite; its diagonal is {np.diag(matrix).tolist()}."
        )
    return np.sqrt(np.diag(matrix))
