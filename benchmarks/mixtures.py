"""The integrated squared error of default bandwidths on mixtures of normal densities."""

from typing import Any

import numpy as np
from scipy.stats import gaussian_kde, multivariate_normal, norm

import localmethods as lm

_SIZES = (100, 1000, 10_000)
_REPEATS = 10
_STEP = 0.25
_KDEPY_DEFAULT = 1.0

# Marron and Wand's (1992). Each component is a weight, a mean and a standard deviation.
MIXTURES: dict[str, Any] = {
    "Gaussian": [(1, 0, 1)],
    "Skewed": [(1 / 5, 0, 1), (1 / 5, 1 / 2, 2 / 3), (3 / 5, 13 / 12, 5 / 9)],
    "Strongly skewed": [(1 / 8, 3 * ((2 / 3) ** i - 1), (2 / 3) ** i) for i in range(8)],
    "Kurtotic": [(2 / 3, 0, 1), (1 / 3, 0, 1 / 10)],
    "Outlier": [(1 / 10, 0, 1), (9 / 10, 0, 1 / 10)],
    "Bimodal": [(1 / 2, -1, 2 / 3), (1 / 2, 1, 2 / 3)],
    "Separated bimodal": [(1 / 2, -3 / 2, 1 / 2), (1 / 2, 3 / 2, 1 / 2)],
    "Skewed bimodal": [(3 / 4, 0, 1), (1 / 4, 3 / 2, 1 / 3)],
    "Trimodal": [(9 / 20, -6 / 5, 3 / 5), (9 / 20, 6 / 5, 3 / 5), (1 / 10, 0, 1 / 4)],
    "Claw": [(1 / 2, 0, 1), *((1 / 10, i / 2 - 1, 1 / 10) for i in range(5))],
    "Double claw": [
        *((49 / 100, mean, 2 / 3) for mean in (-1, 1)),
        *((1 / 350, (i - 3) / 2, 1 / 100) for i in range(7)),
    ],
    "Asymmetric claw": [
        (1 / 2, 0, 1),
        *((2 ** (1 - i) / 31, i + 1 / 2, 2**-i / 10) for i in range(-2, 3)),
    ],
    "Asymmetric double claw": [
        *((46 / 100, mean, 2 / 3) for mean in (-1, 1)),
        *((1 / 300, -i / 2, 1 / 100) for i in (1, 2, 3)),
        *((7 / 300, i / 2, 7 / 100) for i in (1, 2, 3)),
    ],
    "Smooth comb": [(2 ** (5 - i) / 63, (65 - 96 / 2**i) / 21, 32 / 63 / 2**i) for i in range(6)],
    "Discrete comb": [
        *((2 / 7, (12 * i - 15) / 7, 2 / 7) for i in range(3)),
        *((1 / 21, 2 * i / 7, 1 / 21) for i in (8, 9, 10)),
    ],
}


def squared_error(x: Any, bandwidth: float, components: Any) -> float:
    """Return the exact integrated squared error of a Gaussian kernel density."""
    weights, means, sds = components
    own = lm.KernelDensity(bandwidth * 2**0.5, rtol=1e-9).fit(x).pdf(x).mean()
    cross = norm.pdf(x[:, None], means, np.hypot(sds, bandwidth)).mean(axis=0) @ weights
    truth = weights @ norm.pdf(means[:, None], means, np.hypot(sds[:, None], sds)) @ weights
    return float(own - 2 * cross + truth)


def _errors(components: Any, size: int, is_rounded: bool) -> Any:
    weights, means, sds = components
    step = _STEP * (weights @ (sds**2 + means**2) - (weights @ means) ** 2) ** 0.5
    errors = []
    for seed in range(_REPEATS):
        random = np.random.default_rng(seed)
        picks = random.choice(len(weights), size, p=weights)
        x = random.normal(means[picks], sds[picks])
        x = np.rint(x / step) * step if is_rounded else x
        widths = lm.select_bandwidth(x), gaussian_kde(x).covariance.item() ** 0.5, _KDEPY_DEFAULT
        errors.append([squared_error(x, width, components) for width in widths])
    return np.mean(errors, axis=0)


def _joint_ratio(n_columns: int, n_clusters: int, seed: int) -> float:
    """Return our error over SciPy's on 1,000 rows from tilted normal clusters of equal weight."""
    random = np.random.default_rng([seed, n_columns, n_clusters])
    means = random.normal(size=(n_clusters, n_columns)) * 3 / n_columns**0.5
    roots = (np.eye(n_columns) + random.normal(size=(n_clusters, n_columns, n_columns)) / 3) / 2
    picks = random.integers(n_clusters, size=1000)
    X = means[picks] + np.einsum("ijk,ik->ij", roots[picks], random.normal(size=(1000, n_columns)))
    parts = list(zip(means, roots @ roots.transpose(0, 2, 1), strict=True))
    truth = np.mean([multivariate_normal(a, A + B).pdf(b) for a, A in parts for b, B in parts])

    def error(matrix: Any) -> float:
        cross = np.mean([multivariate_normal(mean, C + matrix).pdf(X) for mean, C in parts])
        return float(lm.KernelDensity(2 * matrix).fit(X).pdf(X).mean() - 2 * cross + truth)

    return error(lm.select_bandwidth(X)) / error(gaussian_kde(X.T).covariance)


def run() -> bool:
    """Print Markdown tables, and return whether ours was lowest on average in one column."""
    print("| Columns | 1 cluster | 2 | 5 |\n|--:|--:|--:|--:|")
    for n_columns in (2, 3, 5):
        ratios = [[_joint_ratio(n_columns, k, seed) for seed in range(_REPEATS)] for k in (1, 2, 5)]
        print(f"| {n_columns} | {' | '.join(f'{each:.2f}' for each in np.median(ratios, 1))} |")
    print()
    print('| Rows | Values | `"auto"` | SciPy | KDEpy | Over SciPy\'s: typical, worst |')
    print("|--:|---|--:|--:|--:|---|")
    passed = True
    for is_rounded in (False, True):
        for size in _SIZES:
            errors = np.array(
                [_errors(np.transpose(each), size, is_rounded) for each in MIXTURES.values()]
            )
            means, ratios = errors.mean(axis=0), errors[:, 0] / errors[:, 1]
            passed &= means.argmin() == 0
            print(
                f"| {size:,} | {'rounded' if is_rounded else 'plain'} "
                f"| {' | '.join(f'{mean:.4f}' for mean in means)} "
                f"| {np.exp(np.log(ratios).mean()):.2f}, {ratios.max():.2f} "
                f"({list(MIXTURES)[ratios.argmax()].lower()}) |",
                flush=True,
            )
    return passed
