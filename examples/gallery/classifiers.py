"""Six classifiers on the sepals of Fisher's irises, where two species overlap."""

import polars as pl
from matplotlib import pyplot as plt
from sklearn.datasets import load_iris

import localmethods as lm

iris = load_iris()
flowers = pl.DataFrame(iris.data, iris.feature_names)
species = pl.Series("species", iris.target_names[iris.target])
sepals = flowers["sepal length (cm)", "sepal width (cm)"]
models = [
    lm.KNNClassifier(1),
    lm.KNNClassifier(),
    lm.RadiusClassifier(),
    lm.BayesianKNNClassifier(),
    lm.KernelDensityClassifier(),
    lm.NaiveBayes(),
]
_, axes = plt.subplots(2, 3, figsize=(13, 7.6), layout="constrained")
for model, ax in zip(models, axes.flat, strict=True):
    lm.plot.decision_regions(model.fit(sepals, species), ax=ax).set_title(type(model).__name__)
axes[0, 0].set_title("KNNClassifier(1)")
plt.savefig("classifiers.png", dpi=100)
