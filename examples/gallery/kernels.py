"""The bandwidth matters far more than the kernel."""

from pathlib import Path

import polars as pl
from matplotlib import pyplot as plt

import localmethods as lm

penguins = pl.read_csv(Path(__file__).parents[1] / "penguins.csv", null_values="NA")
print(lm.Kernel("uniform").efficiency)
lm.plot.kernels(penguins["flipper_length_mm"].drop_nulls())
plt.savefig("kernels.png", dpi=100)
