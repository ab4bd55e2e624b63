"""Four smoothers with their bands, a curve for each group, and a surface."""

from pathlib import Path

import polars as pl
from matplotlib import pyplot as plt

import localmethods as lm

penguins = pl.read_csv(Path(__file__).parents[1] / "penguins.csv", null_values="NA")
known = penguins.drop_nulls()
x, y = known["bill_length_mm"], known["body_mass_g"]

_, axes = plt.subplots(2, 3, figsize=(13, 7.6), layout="constrained")
models = [lm.NadarayaWatson(), lm.LocalPolynomial(), lm.Loess(), lm.SmoothingSpline()]
for model, ax in zip(models, axes.flat, strict=False):
    lm.plot.smooth(model.fit(x, y), ax=ax).set_title(type(model).__name__)

groups = known.sort("species").partition_by("species")
curves = {
    each["species"][0]: lm.SmoothingSpline().fit(each[x.name], each["bill_depth_mm"])
    for each in groups
}
lm.plot.smooth(curves, ax=axes[1, 1])
surface = lm.KNNRegressor().fit(known["bill_length_mm", "bill_depth_mm"], y)
lm.plot.decision_regions(surface, ax=axes[1, 2])
plt.savefig("smoothers.png", dpi=100)
