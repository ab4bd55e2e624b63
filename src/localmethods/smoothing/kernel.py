"""`NadarayaWatson` and `LocalPolynomial`."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from localmethods.arrays import BoolArray, FloatArray
from localmethods.decisions.losses import read_loss
from localmethods.density.settings import by_column, is_method, is_single, read_length
from localmethods.records import Record
from localmethods.smoothing.base import Smoother
from localmethods.smoothing.choosing import cross_validated, plugged_in
from localmethods.smoothing.kernel_curve import KernelCurve
from localmethods.smoothing.sharded import ShardedSites, for_all_rows
from localmethods.smoothing.sites import CRITERIA, Curve, Sites
from localmethods.sums.kernels import Kernel, KernelLike
from localmethods.sums.summation import check_rtol
from localmethods.tables.columns import Category
from localmethods.tables.schema import Schema, listed

METHODS = ("auto", *CRITERIA, "plugin")

_UNMERGED_ROWS = 3000
_FLAT = 4.0


def check_degree(degree: Any, most: int) -> int:
    """Return a checked degree."""
    if isinstance(degree, bool) or not isinstance(degree, Integral) or not 0 <= int(degree) <= most:
        raise ValueError(f"degree must be a whole number from 0 to {most}; got {degree!r}.")
    return int(degree)


class KernelSmoother(Smoother):
    """A local polynomial under a product kernel, with Aitchison and Aitken's for categories."""

    bandwidth: Any
    kernel: KernelLike
    rtol: float
    _curve: KernelCurve

    def _label_columns(self, schema: Schema) -> BoolArray:
        return ~schema.is_scalable

    def _kernel_curve(self, sites: Sites, degree: int, state: Record | None) -> KernelCurve:
        self._degree, self._kernel, self._rtol = degree, Kernel(self.kernel), check_rtol(self.rtol)
        self._refuse_few(
            sites, degree + 1 if sites.n_numbers else 1, f"A polynomial of degree {degree}"
        )
        is_named = is_method(self.bandwidth)
        if is_named and self.bandwidth not in METHODS:
            raise ValueError(f"Unknown bandwidth method {self.bandwidth!r}. Use {listed(METHODS)}.")
        given = np.full(len(self._columns), np.nan) if is_named else self._read_widths(sites)
        self._n_tuned = int(np.isnan(given).sum())
        if state:
            is_label = np.argsort(self._columns) >= sites.n_numbers
            ends = np.where(is_label, -1e-300, 1e-307), np.where(is_label, 1.0, np.inf)
            given = state.floats("bandwidth", len(given), low=ends[0], high=ends[1])[self._columns]
        pilot = sites.take(np.arange(len(sites))) if isinstance(sites, ShardedSites) else sites
        widths = self._chosen(pilot, given, self.bandwidth if is_named else "auto")
        if isinstance(sites, ShardedSites):
            widths = for_all_rows(sites, widths, np.isnan(given), self._make)
        self._widths = widths
        others = self._other_levels()
        shown = widths.copy()
        shown[sites.n_numbers :] *= others / (1 + others * widths[sites.n_numbers :])
        self.bandwidth_ = shown[np.argsort(self._columns)]
        return self._make(sites, widths)

    def _obstacle(self) -> str:
        loss = getattr(self, "loss", "squared")
        return f"loss={loss!r}" * (loss != "squared")

    def _smoothness(self) -> dict[str, Any]:
        return {"bandwidth": self._widths[np.argsort(self._columns)]}

    def _make(self, sites: Sites, widths: FloatArray) -> KernelCurve:
        return KernelCurve(sites, self._kernel, widths, self._degree, self._rtol, self._threads)

    def _other_levels(self) -> FloatArray:
        """Return one less than the number of levels of each category."""
        columns = [self._rows.table.schema.columns[at] for at in self._columns[self._n_numbers :]]
        return np.array(
            [max(len(each.codes) - 1, 1) if isinstance(each, Category) else 1 for each in columns],
            float,
        )

    def _read_widths(self, sites: Sites) -> FloatArray:
        """Return the widths in the curve's order, with NaN for those left open."""
        schema = self._rows.table.schema
        given, widths = by_column(self.bandwidth, schema, "bandwidth"), []
        others = iter(self._other_levels())
        for place, at in enumerate(self._columns):
            value, column = given[at], schema.columns[at]
            count = next(others) if place >= sites.n_numbers else 0.0
            if (
                value is None
                or (isinstance(value, str) and value == "auto")
                or (count and is_single(self.bandwidth) and sites.n_numbers)
            ):
                widths.append(np.nan)
            elif not count:
                widths.append(read_length(value, column, "bandwidth", sites.spans[place]))
            elif isinstance(value, Real) and 0 <= float(value) <= count / (count + 1) + 1e-12:
                widths.append(min(float(value) / (count * (1 - float(value))), 1.0))
            else:
                raise ValueError(
                    f"The bandwidth of the category {column.name!r} is the weight given to its "
                    f"other levels, from 0 to {count / (count + 1):.3g}; got {value!r}."
                )
        return np.array(widths)

    def _chosen(self, sites: Sites, given: FloatArray, method: str) -> FloatArray:
        if not np.isnan(given).any():
            return given
        self._refuse_few(sites, 2, "Choosing a bandwidth")
        if method != "plugin":
            return cross_validated(sites, self._make, given, "loo" if method == "auto" else method)
        if len(given) > 1 or not sites.n_numbers or self._degree > 1:
            raise ValueError("'plugin' is for one column of numbers and degree 0 or 1. Use 'loo'.")
        rows = self._rows
        if rows.is_merged and rows.total <= _UNMERGED_ROWS and not self._has_copies:
            # The rule cuts the rows into blocks, which may part tied ones.
            points = sites.points[rows.sites_of(np.arange(len(rows)))]
            sites = Sites(
                points, rows.masses, self._standardized(), 0 * rows.masses, rows.weights, 1
            )
        return np.array([plugged_in(sites, self._kernel, self._threads)])

    def _sharper_curve(self, share: float) -> Curve:
        sites, widths = self._curve.sites, self._curve.widths.copy()
        numbers, ratios = widths[: sites.n_numbers], widths[sites.n_numbers :]
        # The variance grows alike in any number of columns.
        factor = share ** (1 / max(int((numbers < sites.spans).sum()), 1))
        np.minimum(numbers, _FLAT * sites.spans, out=numbers, where=sites.spans > 0)
        numbers *= factor
        ratios *= np.where(ratios < 1, share**2, min(2 * share, 1.0) ** 2)
        # A local constant is biased at the edges and wherever x is uneven.
        degree = self._degree or int(0 < sites.n_numbers <= 20)
        return KernelCurve(sites, self._kernel, widths, degree, self._rtol, self._threads)


class NadarayaWatson(KernelSmoother):
    """The kernel-weighted mean of the targets, or the value with the least weighted loss.

    Parameters
    ----------
    bandwidth : str, float, sequence or dict, default="auto"
        The kernel's standard deviation in the data's units, for all columns or for each. For a
        category it is the weight that goes to its other levels. Whatever is not given is chosen:
        by "loo" (which "auto" is), "gcv" or "plugin".
    kernel : str, callable or Kernel, default="gaussian"
    rtol : float, default=1e-6
        The greatest error of a prediction, as a share of the target's spread, or 0 for none.
    loss : {"squared", "absolute", "pinball"} or callable, default="squared"
        A function takes arrays of targets and of guesses. The bandwidth is chosen for squared loss.
    quantile : float, default=0.5
        For "pinball".
    categorical : list, optional
        Columns to treat as categories although they hold numbers.
    n_jobs : int, default=-1

    Attributes
    ----------
    bandwidth_ : ndarray of shape (n_columns,)
    df_ : float

    Examples
    --------
    >>> x = np.arange(10.0)
    >>> NadarayaWatson(1.0).fit(x, 2 * x + 1).predict([4.5, 60.0])
    array([10., 19.])
    """

    loss: Any
    quantile: float

    def __init__(
        self,
        bandwidth: Any = "auto",
        kernel: KernelLike = "gaussian",
        rtol: float = 1e-6,
        *,
        loss: Any = "squared",
        quantile: float = 0.5,
        categorical: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self._keep(locals())

    def _fit_curve(self, sites: Sites, state: Record | None) -> Curve:
        self._loss = read_loss(self.loss, self.quantile)
        return self._kernel_curve(sites, 0, state)


class LocalPolynomial(KernelSmoother):
    """A polynomial fitted around each query by kernel-weighted least squares.

    Where the rows in reach cannot support the degree, as in a gap or past the data, it is lowered.

    Parameters
    ----------
    bandwidth, kernel, rtol, categorical, n_jobs
        As for `NadarayaWatson`.
    degree : {0, 1, 2, 3}, default=1
        In the numeric columns together, with their products.

    Attributes
    ----------
    bandwidth_ : ndarray of shape (n_columns,)
    df_ : float

    Examples
    --------
    >>> x = np.arange(10.0)
    >>> LocalPolynomial(1.0, degree=2).fit(x, x**2).derivative([3.0, 9.0])
    array([ 6., 18.])
    """

    degree: int

    def __init__(
        self,
        bandwidth: Any = "auto",
        kernel: KernelLike = "gaussian",
        rtol: float = 1e-6,
        degree: int = 1,
        *,
        categorical: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self._keep(locals())

    def _fit_curve(self, sites: Sites, state: Record | None) -> Curve:
        return self._kernel_curve(sites, check_degree(self.degree, 3), state)
