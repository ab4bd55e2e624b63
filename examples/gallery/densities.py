"""A density as a sum of bumps, beside its rivals, and in two columns."""

from pathlib import Path

import polars as pl
from matplotlib import pyplot as plt

import localmethods as lm

penguins = pl.read_csv(Path(__file__).parents[1] / "penguins.csv", null_values="NA")
known = penguins.drop_nulls()
flippers, masses = known["flipper_length_mm"], known["body_mass_g"]
print({way: lm.select_bandwidth(flippers, way) for way in ("silverman", "sj", "ucv")})

_, axes = plt.subplots(2, 3, figsize=(13, 7.6), layout="constrained")
lm.plot.density(flippers.gather_every(25), bumps=True, bandwidth=4, ax=axes[0, 0])
lm.plot.density(flippers, histogram=True, ax=axes[0, 1])
rivals = [lm.Histogram(), lm.KNNDensity(60), lm.KernelDensity(adaptive="abramson")]
lm.plot.density({repr(each): each.fit(masses) for each in rivals}, rug=False, ax=axes[0, 2])
lm.plot.density(masses, by=known["sex"], transform="log", ax=axes[1, 0])
lm.plot.contours(known["flipper_length_mm", "body_mass_g"], ax=axes[1, 1])
lm.plot.contours(known["bill_length_mm", "bill_depth_mm"], by=known["species"], ax=axes[1, 2])
plt.savefig("densities.png", dpi=100)
