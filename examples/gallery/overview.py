"""A classifier, a density and a smoother, each choosing its own settings."""

from pathlib import Path

import polars as pl
from matplotlib import pyplot as plt

import localmethods as lm

penguins = pl.read_csv(Path(__file__).parents[1] / "penguins.csv", null_values="NA")
known = penguins.drop_nulls()
_, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.9), layout="constrained")

model = lm.KNNClassifier().fit(known["bill_length_mm", "bill_depth_mm"], known["species"])
lm.plot.decision_regions(model, ax=left)

lm.plot.density(known["flipper_length_mm"], by=known["species"], ax=middle)

curve = lm.LocalPolynomial().fit(known["flipper_length_mm"], known["body_mass_g"])
lm.plot.smooth(curve, ax=right)
plt.savefig("overview.png", dpi=100)
