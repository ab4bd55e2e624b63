"""One small model of each kind, with what it answers.

`python tests/saved_models.py` writes them in the present format version, unless that is done.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl

import localmethods as lm
from localmethods.storage.models import VERSION

FOLDER = Path(__file__).parent / "storage"
METHODS = ("predict_proba", "predict", "logpdf", "transform", "query")


def penguins():
    table = pl.read_csv(Path(__file__).parents[1] / "examples/penguins.csv", null_values="NA")
    return table[3::5], table.drop_nulls()[::60]


def models():
    table, _ = penguins()
    known, two = table.drop_nulls(), ["bill_length_mm", "body_mass_g"]
    species = table.drop("species"), table["species"]
    mass = known.drop("body_mass_g"), known["body_mass_g"]
    line = known.select("flipper_length_mm"), known["body_mass_g"]
    return {
        "KNNClassifier": lm.KNNClassifier().fit(*species),
        "KNNClassifier-prototypes": lm.KNNClassifier(1, scale="robust", prototypes="hart").fit(
            *species
        ),
        "KNNRegressor": lm.KNNRegressor(ranked_columns=["bill_depth_mm"]).fit(*mass),
        "RadiusClassifier": lm.RadiusClassifier(4.0).fit(*species),
        "RadiusRegressor": lm.RadiusRegressor([3.0, 4.0]).fit(*mass),
        "BayesianKNNClassifier": lm.BayesianKNNClassifier(8).fit(*species),
        "NeighborIndex": lm.NeighborIndex(table, "gower"),
        "NeighborsTransformer": lm.NeighborsTransformer(2, scale="standard").fit(table),
        "KernelDensity": lm.KernelDensity(adaptive="abramson", transform={two[1]: "log"}).fit(
            known[two]
        ),
        "Histogram": lm.Histogram(2).fit(known[two]),
        "KNNDensity": lm.KNNDensity().fit(known[two]),
        "NadarayaWatson": lm.NadarayaWatson().fit(known["sex", two[0]], mass[1]),
        "LocalPolynomial": lm.LocalPolynomial(degree=2).fit(*line),
        "Loess": lm.Loess(robust=True).fit(*line),
        "SmoothingSpline": lm.SmoothingSpline().fit(*line),
        "KernelDensityClassifier": lm.KernelDensityClassifier().fit(*species),
        "NaiveBayes": lm.NaiveBayes().fit(*species),
        "NaiveBayes-histogram": lm.NaiveBayes("histogram").fit(*species),
    }


def answers(model, queries=None):
    method = next(name for name in METHODS if callable(getattr(model, name, None)))
    found = getattr(model, method)(penguins()[1] if queries is None else queries)
    return np.asarray(found.toarray() if method == "transform" else found, float)


if __name__ == "__main__":
    folder = FOLDER / f"version-{VERSION}"
    folder.mkdir()
    expected = {}
    for name, model in models().items():
        lm.save(model, folder / f"{name}.lm")
        expected[name] = answers(model).tolist()
    (folder / "answers.json").write_text(json.dumps(expected) + "\n")
