import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import make_pipeline

import localmethods as lm


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_graph_is_scikit_learns(mode):
    X, Q = np.split(naive.points("normal", 230, 3, 0), [200])
    ours, theirs = (
        kind(n_neighbors=4, mode=mode).fit(X)
        for kind in (lm.NeighborsTransformer, KNeighborsTransformer)
    )
    for rows in X, Q:
        assert_array_equal(ours.transform(rows).indices, theirs.transform(rows).indices)
        assert_allclose(ours.transform(rows).data, theirs.transform(rows).data, atol=1e-12)


def test_dbscan_finds_the_same_clusters_through_a_radius_graph():
    X = naive.points("normal", 600, 2, 0)
    piped = make_pipeline(lm.NeighborsTransformer(radius=0.15), DBSCAN(0.15, metric="precomputed"))
    assert_array_equal(piped.fit_predict(X), DBSCAN(0.15).fit_predict(X))


def test_tsne_lays_out_a_mixed_table_by_species(penguins):
    layout = make_pipeline(
        lm.NeighborsTransformer(3 * 10 + 1, "gower"),
        TSNE(perplexity=10, metric="precomputed", init="random", max_iter=300, random_state=0),
    ).fit_transform(penguins.drop(columns=["species", "year"]))
    assert lm.KNNClassifier(1).fit(layout, penguins.species).loo_scores_["accuracy"]["model"] > 0.9


def test_scaling_is_that_of_the_estimators(penguins):
    X = penguins.drop(columns="species")
    graph = lm.NeighborsTransformer(2, scale="standard").fit_transform(X)
    assert_allclose(
        graph.data, lm.KNNClassifier(3).fit(X, penguins.species).kneighbors(X)[0].ravel()
    )
