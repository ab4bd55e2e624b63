"""Every row's cell, the few that editing and condensing keep, and one neighbourhood."""

from pathlib import Path

import polars as pl
from matplotlib import pyplot as plt

import localmethods as lm

penguins = pl.read_csv(Path(__file__).parents[1] / "penguins.csv", null_values="NA")
known = penguins.drop_nulls()
bills, species = known["bill_length_mm", "bill_depth_mm"], known["species"]
print(
    len(lm.edit(bills, species)),
    "rows survive editing, and",
    len(lm.condense(bills, species)),
    "condensing",
)

_, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.9), layout="constrained")
lm.plot.voronoi(lm.KNNClassifier(1).fit(bills, species), ax=left)
few = lm.KNNClassifier(1, prototypes=["wilson", "hart"]).fit(bills, species)
lm.plot.voronoi(few, bills, species, ax=middle)
query = {"bill_length_mm": 45.0, "bill_depth_mm": 16.8}
lm.plot.neighbors(lm.KNNClassifier(15).fit(bills, species), query, ax=right)
plt.savefig("prototypes.png", dpi=100)
