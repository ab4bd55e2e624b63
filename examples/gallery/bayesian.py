"""The posterior of k and β, and why neighbourhoods stop being local in many columns."""

import polars as pl
from matplotlib import pyplot as plt
from sklearn.datasets import load_iris

import localmethods as lm

iris = load_iris()
flowers = pl.DataFrame(iris.data, iris.feature_names)
species = pl.Series("species", iris.target_names[iris.target])
model = lm.BayesianKNNClassifier().fit(flowers, species)
print(model.predict_proba(flowers[70]), model.credible_interval(flowers[70]))

_, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.9), layout="constrained")
lm.plot.posterior_k(model, ax=left)
lm.plot.posterior_beta(model, ax=middle)
lm.plot.neighborhood_size(ax=right)
plt.savefig("bayesian.png", dpi=100)
