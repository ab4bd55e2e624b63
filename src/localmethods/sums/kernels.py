"""`Kernel`: the named kernels and the user's own, each stretched to unit variance."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from localmethods.arrays import FloatArray
from localmethods.engine.kernels import (
    GAUSSIAN_GAP,
    MILLS_CENTER,
    ORDER,
    Compact,
    Gaussian,
    GaussianIntegral,
    RadialTricube,
)
from localmethods.engine.votes import SHAPES
from localmethods.sums.profiles import Profile, own_profile
from localmethods.tables.schema import listed

NAMES = ("gaussian", *SHAPES)
KernelLike: TypeAlias = "str | Callable[..., Any] | Kernel"

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_LEAST_ROUGHNESS = 3 / (5 * math.sqrt(5))
_TAYLOR_TERMS = 30


class Kernel:
    """A symmetric density with variance 1, so that a bandwidth is its standard deviation.

    Parameters
    ----------
    kernel : str or callable, default="gaussian"
        "gaussian", "uniform", "triangular", "epanechnikov", "biweight", "triweight", "tricube",
        "cosine" or "optcosine"; or a function of an array, on any scale, that is finite, not
        negative and symmetric, has a variance, and integrates to 1.
    normalize : bool, default=False
        Whether to accept a function with any area, and divide by that.

    Attributes
    ----------
    name : str
    half_width : float
        How many bandwidths it reaches to each side. Infinite for the Gaussian.
    roughness : float
        R(K), the integral of its square.
    efficiency : float
        The share of its rows with which Epanechnikov's kernel would be as accurate.

    Examples
    --------
    >>> kernel = Kernel("epanechnikov")
    >>> round(kernel.half_width**2, 9), round(kernel.efficiency, 9)
    (5.0, 1.0)
    >>> round(Kernel(lambda u: np.exp(-abs(u)) / 2).efficiency, 3)
    0.759
    """

    def __init__(self, kernel: KernelLike = "gaussian", *, normalize: bool = False) -> None:
        self._profile: Profile | None = None
        self.name, self.half_width, self.roughness = "gaussian", math.inf, 0.5 / math.sqrt(math.pi)
        self._is_named = isinstance(kernel, str)
        if isinstance(kernel, Kernel):
            vars(self).update(vars(kernel))
        elif callable(kernel):
            self._adopt(getattr(kernel, "__name__", "function"), *own_profile(kernel, normalize))
        elif not isinstance(kernel, str) or kernel not in NAMES:
            raise ValueError(f"Unknown kernel {kernel!r}. Use {listed(NAMES, 9)}, or a function.")
        elif kernel != "gaussian":
            self._adopt(kernel, _named_profile(kernel), is_bounded=True)

    def _adopt(self, name: str, profile: Profile, is_bounded: bool) -> None:
        self.name, self._profile, self.roughness = name, profile, profile.roughness
        self.half_width = profile.reach / profile.sd if is_bounded else math.inf

    def __repr__(self) -> str:
        return f"Kernel({self.name!r})" if self._is_named else f"Kernel({self.name})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kernel) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> object:
        return self.name if self._is_named else self._profile

    @property
    def efficiency(self) -> float:
        return _LEAST_ROUGHNESS / self.roughness

    @property
    def is_gaussian(self) -> bool:
        """Whether this is the named Gaussian kernel."""
        return self._profile is None

    def pdf(self, u: Any) -> FloatArray:
        """Return the kernel's height at ``u``, in bandwidths from its centre."""
        if (profile := self._profile) is None:
            return np.exp(self.logpdf(u))
        distances = np.abs(np.asarray(u, np.float64)) * profile.sd
        heights = np.maximum(profile.function(np.minimum(distances, profile.reach)), 0.0)
        inside = np.heaviside(profile.reach - distances, 1.0)
        return np.asarray(heights * inside * (profile.sd / profile.area))[()]

    def logpdf(self, u: Any) -> FloatArray:
        """Return the logarithm of `pdf`."""
        with np.errstate(divide="ignore", over="ignore"):
            if self._profile is None:
                return np.asarray(-0.5 * np.square(u, dtype=np.float64) - _LOG_ROOT_TWO_PI)[()]
            return np.log(self.pdf(u))

    def cdf(self, u: Any) -> FloatArray:
        """Return the kernel's mass up to ``u``."""
        u = np.asarray(u, np.float64)
        if self._profile is None:
            return np.asarray(special.ndtr(u))[()]
        tails = self._profile.tail(np.abs(u) * self._profile.sd)
        return np.where(u > 0, 1 - tails, tails)[()]

    def ppf(self, q: Any) -> FloatArray:
        """Return the point up to which the mass is ``q``, to within about 1e-7 of that mass."""
        q = np.asarray(q, np.float64)
        if self._profile is None:
            return np.asarray(special.ndtri(q))[()]
        distances = self._profile.distance_at(np.minimum(q, 1 - q)) / self._profile.sd
        return np.where((q >= 0) & (q <= 1), np.copysign(distances, q - 0.5), np.nan)[()]


class Compiled(NamedTuple):
    """A kernel, or its distribution function, as the engine takes it."""

    steps: Any
    gap: float
    """The engine's gap for one bandwidth."""
    log_height: float
    """The log of what the engine's heights are multiplied by, for each column."""
    order: int
    """The Chebyshev points that a series needs on each side."""
    widest: float
    """The longest side, in bandwidths, of a box for which a series can be of use."""


def compiled_form(kernel: Kernel, is_integral: bool = False) -> Compiled | None:
    """Return a named kernel for the engine, which cannot call the user's own."""
    return _compiled(kernel.name, is_integral) if kernel._is_named else None


LOESS = Compiled(RadialTricube(), 1.0, 0.0, 0, 0.0)
"""For rows whose bandwidth is the radius of Loess's window."""


def reach_of(kernel: Kernel, depth: float) -> float:
    """Return how many bandwidths out the kernel has ended, or fallen by e to the ``depth``."""
    if kernel._profile is None:
        return math.sqrt(2 * depth)
    if kernel.half_width < math.inf:
        return kernel.half_width
    edges = kernel._profile.edges / kernel._profile.sd
    steps = np.geomspace(1.0, edges[-1], 2000)
    logs = kernel.logpdf(steps)
    return float(steps[max(np.flatnonzero(logs >= logs.max() - depth))])


def log_height_beyond(kernel: Kernel, gaps: FloatArray) -> FloatArray:
    """Return a bound on the log of the kernel at each distance, in bandwidths, and all greater."""
    gaps = gaps * (1 - 1e-9)
    if kernel._is_named:
        return kernel.logpdf(gaps)
    # The user's own may rise again anywhere within its support.
    return np.where(gaps > kernel.half_width, -np.inf, 700.0)


def _polynomial(name: str) -> Polynomial:
    """Return a named shape as a polynomial in the distance from its end."""
    inner, outer = SHAPES[name]
    if inner:
        return (1 - Polynomial([1, -1]) ** inner) ** outer
    powers = np.arange(_TAYLOR_TERMS)
    sine = np.array([0, 1, 0, -1])[powers % 4] * (np.pi / 2) ** powers / special.factorial(powers)
    return (Polynomial(sine) ** outer).cutdeg(_TAYLOR_TERMS).trim(1e-18)


def _descending(polynomial: Any) -> FloatArray:
    return np.array(polynomial.coef[::-1], np.float64)


def _from_end(coefficients: FloatArray, distances: FloatArray) -> FloatArray:
    return np.asarray(np.polyval(coefficients, 1 - distances))


@cache
def _named_profile(name: str) -> Profile:
    return Profile(partial(_from_end, _descending(_polynomial(name))), 1.0)


@cache
def _compiled(name: str, is_integral: bool) -> Compiled:
    if name == "gaussian":
        if is_integral:
            return Compiled(GaussianIntegral(_mills_polynomial()), GAUSSIAN_GAP, 0.0, ORDER, 4.0)
        return Compiled(Gaussian(), GAUSSIAN_GAP, -_LOG_ROOT_TWO_PI, ORDER, 4.0)
    (inner, outer), profile = SHAPES[name], _named_profile(name)
    polynomial = _polynomial(name) / profile.area
    polynomial = polynomial.integ() if is_integral else polynomial
    steps = Compact(
        _descending(polynomial),
        is_integral,
        has_corner=inner % 2 == 1 and outer > 0,
        frequency=0.0 if inner else outer * math.pi / 2,
    )
    log_height = 0.0 if is_integral else math.log(profile.sd)
    return Compiled(steps, profile.sd, log_height, min(len(polynomial), ORDER), 2 / profile.sd)


def _mills_polynomial() -> FloatArray:
    def scaled_ratio(t: FloatArray) -> FloatArray:
        gap = MILLS_CENTER * (1 + t) / (1 - t)
        return np.asarray(special.erfcx(gap * math.sqrt(math.log(2))) / 2 * (gap + MILLS_CENTER))

    series = Chebyshev.interpolate(scaled_ratio, 18, domain=[-1, 0.8])
    return _descending(series.convert(kind=Polynomial, domain=[-1, 1]))
