import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage
from sklearn.datasets import load_digits

import localmethods as lm


def tangents(image):
    padded = np.pad(image, 1, "edge")
    across, down = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    y, x = np.indices(image.shape)
    moves = [
        across,
        down,
        y * across - x * down,
        x * across + y * down,
        x * across - y * down,
        y * across + x * down,
        across**2 + down**2,
    ]
    return np.reshape(moves, (7, -1)).T


def plain_distance(one, other):
    planes, gap = np.hstack([tangents(one), tangents(other)]), (one - other).ravel()
    return np.linalg.norm(gap - planes @ np.linalg.lstsq(planes, gap)[0])


def test_it_is_the_least_distance_between_the_two_planes():
    images = np.random.default_rng(0).random((12, 7, 10))
    images[0], images[1] = 0, 1
    params = {"shape": (7, 10), "blur": 0}
    found = lm.pairwise_distances(images.reshape(12, -1), metric="tangent", metric_params=params)
    assert_allclose(found, [[plain_distance(a, b) for b in images] for a in images], atol=1e-7)


def test_images_are_smoothed_first():
    images = np.pad(np.random.default_rng(0).random((3, 6, 6)), [(0, 0), (7, 7), (7, 7)])
    smooth = ndimage.gaussian_filter(images, (0, 0.8, 0.8), truncate=8)
    found = lm.pairwise_distances(
        images.reshape(3, -1), metric="tangent", metric_params={"blur": 0.8}
    )
    assert_allclose(
        found[0, 1:], [plain_distance(smooth[0], each) for each in smooth[1:]], rtol=1e-6
    )


def test_only_the_shortlist_is_measured_unless_it_is_none():
    X, Q = np.split(load_digits().data[:420], [400])
    truth = lm.pairwise_distances(X, Q, "tangent", metric_params={"blur": 0}).T
    nearest = lm.NeighborIndex(X).query(Q, 7)[1]
    for size, expected in [(7, np.take_along_axis(truth, nearest, axis=1)), (None, truth)]:
        index = lm.NeighborIndex(X, "tangent", metric_params={"shortlist": size, "blur": 0})
        assert_allclose(index.query(Q, 2)[0], np.sort(expected)[:, :2])
    short = lm.NeighborIndex(X, "tangent", metric_params={"shortlist": 4, "blur": 0})
    assert len(short.query_radius(Q[0], truth[0].max())[1][0]) == 400


@pytest.mark.parametrize("zoom", [1, 2])
def test_it_beats_euclid_on_shifted_and_rotated_digits(zoom):
    X, y = load_digits(return_X_y=True)
    random = np.random.default_rng(0)

    def moved(image):
        image = np.pad(ndimage.zoom(image, zoom, order=1), 2 * zoom - 2)
        image = ndimage.rotate(image, random.uniform(-15, 15), reshape=False, order=1)
        return ndimage.shift(image, zoom * random.uniform(-0.7, 0.7, 2), order=1).ravel()

    X = np.array([moved(image) for image in X.reshape(-1, 8, 8)])
    errors = [
        1 - lm.KNNClassifier(1, metric, None).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
        for metric in ("tangent", "euclidean")
    ]
    assert errors[0] < 0.7 * errors[1]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({}, r"12 columns are not a square.*'shape': \(height, width\)"),
        ({"shape": (4, 4)}, r"not an image of shape \(4, 4\)"),
        ({"shape": (2, 2, 3)}, "one grey image"),
        ({"shape": (3, 4), "shortlist": 0}, "shortlist must be"),
        ({"shape": (3, 4), "blur": -1}, "blur must be"),
    ],
)
def test_a_wrong_shape_or_setting_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        lm.NeighborIndex(np.ones((5, 12)), "tangent", metric_params=params)
