"""Held-out loss and coverage of the self-tuned estimators on real tables.

Losses are log loss or root mean square error, as multiples of that of scikit-learn's grid-searched
kNN, averaged over five splits of up to 3,000 training and 1,500 test rows.
"""

import warnings
from typing import Any

import numpy as np

import localmethods as lm
from benchmarks.datasets import real_table

_SPLITS = 5

# None of these tables had a part in choosing the tuning's recipe or its constants.
REGRESSIONS = [
    ("AER", "CASchools", "math", ("district", "school", "read")),
    ("AER", "TeachingRatings", "eval", ()),
    ("AER", "PSID1982", "wage", ()),
    ("ISLR", "Credit", "Balance", ("ID",)),
    ("ISLR", "Weekly", "Volume", ()),
    ("MASS", "cpus", "perf", ("name", "estperf")),
    ("ggplot2", "txhousing", "median", ("volume",)),
    ("mosaicData", "SaratogaHouses", "price", ()),
    ("mosaicData", "Gestation", "wt", ("id", "date")),
    ("openintro", "bdims", "wgt", ()),
]
CLASSIFICATIONS = [
    ("AER", "SwissLabor", "participation", ()),
    ("AER", "HealthInsurance", "insurance", ()),
    ("AER", "BankWages", "job", ()),
    ("ISLR", "Default", "default", ()),
    ("MASS", "biopsy", "class", ("ID",)),
    ("MASS", "crabs", "sex", ("index",)),
    ("carData", "Arrests", "released", ()),
    ("Ecdat", "Fishing", "mode", ("price", "catch")),
    ("Ecdat", "Heating", "depvar", ("idcase",)),
    ("carData", "Womenlf", "partic", ()),
]


def log_loss(model: Any, X: Any, y: Any) -> float:
    given = (model.predict_proba(X) * (model.classes_ == np.asarray(y)[:, None])).sum(axis=1)
    return float(-np.log(np.maximum(given, np.finfo(float).eps)).mean())


def rmse(model: Any, X: Any, y: Any) -> float:
    return float(np.sqrt(np.mean((model.predict(X) - y) ** 2)))


def _coverage(model: Any, X: Any, y: Any, has_classes: bool) -> float:
    if has_classes:
        return float(
            (model.predict_set(X, 0.9) & (model.classes_ == y[:, None])).any(axis=1).mean()
        )
    low, high = model.predict_interval(X, 0.9).T
    return float(np.mean((low <= y) & (y <= high)))


def _one_split(X: Any, y: Any, has_classes: bool, seed: int) -> list[float]:
    """Return the losses of the grid search, of ours and of boosting, and our coverage."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    from benchmarks.peers import knn_grid

    order = np.random.default_rng(seed).permutation(len(y))
    train, test = np.split(order, [min(3000, int(0.7 * len(y)))])
    test = test[:1500]
    loss = log_loss if has_classes else rmse
    grid = knn_grid(has_classes, lambda *scored: -loss(*scored))
    ours = (lm.KNNClassifier if has_classes else lm.KNNRegressor)()
    boosting = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
    boosted = boosting(early_stopping=True, max_iter=500, random_state=0)
    typed = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    losses = [
        loss(model.fit(table.iloc[train], y[train]), table.iloc[test], y[test])
        for model, table in [(grid, X), (ours, X), (boosted, typed)]
    ]
    return [*losses, _coverage(ours, X.iloc[test], y[test], has_classes)]


def run() -> bool:
    """Print a Markdown table, and return whether loss and coverage were within their limits."""
    warnings.filterwarnings("ignore", "Categories not seen")
    print("| Table: target | Rows | Classes | Ours | Boosting | Coverage at 90% |")
    print("|---|--:|--:|--:|--:|--:|")
    results = []
    for source in [*REGRESSIONS, *CLASSIFICATIONS]:
        X, y = real_table(*source)
        has_classes = source in CLASSIFICATIONS
        splits = [_one_split(X, y.to_numpy(), has_classes, seed) for seed in range(_SPLITS)]
        grid, ours, boosted, coverage = np.mean(splits, axis=0)
        results.append([ours / grid, boosted / grid, coverage])
        classes = y.nunique() if has_classes else ""
        print(
            f"| {source[1]}: {source[2]} | {len(y):,} | {classes} | {_figures(results[-1])} |",
            flush=True,
        )
    ratios, _, coverages = np.transpose(results)
    print(f"| **Mean** | | | {_figures(np.mean(results, axis=0))} |")
    is_covered = coverages.min() >= 0.87 and coverages.max() <= 0.93
    return bool(ratios.mean() <= 0.88 and ratios.max() <= 1.05 and is_covered)


def _figures(result: Any) -> str:
    return f"{result[0]:.3f} | {result[1]:.3f} | {result[2]:.1%}"
