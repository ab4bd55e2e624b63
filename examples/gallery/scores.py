"""Models among scikit-learn's tools: scored by cross-validation, clustered, and saved."""

import polars as pl
from matplotlib import pyplot as plt
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_iris
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score

import localmethods as lm

iris = load_iris()
flowers = pl.DataFrame(iris.data, iris.feature_names)
species = pl.Series("species", iris.target_names[iris.target])

print(lm.NeighborIndex(flowers).query(flowers[0], 3), lm.pairwise_distances(flowers[:3]))
graph = lm.NeighborsTransformer(radius=0.5).fit_transform(flowers)
print(DBSCAN(0.5, metric="precomputed").fit_predict(graph))
lm.save(lm.NaiveBayes().fit(flowers, species), "iris.lm")
print(lm.load("iris.lm").explain(flowers[70]))

folds = KFold(5, shuffle=True, random_state=0)
others, widths = flowers.drop("petal width (cm)"), flowers["petal width (cm)"]
_, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.9), layout="constrained")
shares = cross_val_predict(
    lm.KNNClassifier(), flowers[:, :2], species, cv=folds, method="predict_proba"
)
lm.plot.calibration(species, shares, iris.target_names, ax=left)
lm.plot.residuals(widths, cross_val_predict(lm.KNNRegressor(), others, widths, cv=folds), ax=middle)
errors = {}
for model in lm.KNNRegressor(), lm.RadiusRegressor(1.5, degree=1), lm.LocalPolynomial():
    each = -cross_val_score(model, others, widths, cv=folds, scoring="neg_root_mean_squared_error")
    errors[type(model).__name__] = each.mean(), each.std(ddof=1) / 5**0.5
lm.plot.losses(errors, "RMS error", ax=right)
plt.savefig("scores.png", dpi=100)
