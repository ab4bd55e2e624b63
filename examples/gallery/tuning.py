"""What a self-tuning classifier chose on a mixed table, and why it answers as it does."""

from pathlib import Path

import polars as pl
from matplotlib import pyplot as plt

import localmethods as lm

penguins = pl.read_csv(Path(__file__).parents[1] / "penguins.csv", null_values="NA")
new = pl.read_csv(Path(__file__).parents[1] / "new-penguins.csv")
model = lm.KNNClassifier().fit(penguins.drop("species"), penguins["species"])
print(model.predict(new), model.predict_set(new), model.typicality(new), model.explain(new[0]))
print(lm.theory.check_bayes_error(model), lm.theory.check_locality(model))

_, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.9), layout="constrained")
lm.plot.loo_curve(model, ax=left)
lm.plot.feature_weights(model, ax=middle)
lm.plot.neighbors(model, new[0], ax=right)
plt.savefig("tuning.png", dpi=100)
