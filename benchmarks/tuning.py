"""Times the self-tuned fit on a long table and on a wide one."""

import time
from typing import Any

import numpy as np

import localmethods as lm
from benchmarks import datasets
from benchmarks.racing import MissingPeerError, duration


def _long() -> tuple[Any, Any, Any]:
    X, Q = datasets.points("normal", 1_000_000, 10, 10_000)
    noise = np.random.default_rng(1).normal(size=len(X))
    return X, np.sin(3 * X[:, 0]) * X[:, 1] + noise > 0, Q


def _wide() -> tuple[Any, Any, Any]:
    X, Q = datasets.fashion()
    return X, datasets.fashion_labels(), Q


def run() -> bool:
    """Print a Markdown table."""
    print("| `KNNClassifier()` on | Fit | 10,000 predictions |\n|---|--:|--:|")
    for name, data in ("1,000,000 × 10", _long), ("Fashion-MNIST, 60,000 × 784", _wide):
        try:
            X, y, Q = data()
        except MissingPeerError as error:
            print(f"| {name} | skipped: {error} | |")
            continue
        lm.KNNClassifier().fit(X[:5000], y[:5000]).predict(Q[:10])
        began = time.perf_counter()
        model = lm.KNNClassifier().fit(X, y)
        fitted = time.perf_counter()
        model.predict(Q)
        print(f"| {name} | {duration(fitted - began)} | {duration(time.perf_counter() - fitted)} |")
    return True
