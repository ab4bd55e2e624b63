"""Columns whose line is folded: mirrored at a bound, or wrapped around a period.

A folded density at a point is the sum of the open one over all the point's *images*, the points
that fold onto it. No mass is lost, whatever the kernel.
"""

import math
from typing import NamedTuple

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray


class Fold(NamedTuple):
    """The interval onto which one column folds. An open end is infinite."""

    low: float = -math.inf
    high: float = math.inf
    is_periodic: bool = False

    @property
    def is_open(self) -> bool:
        """Whether nothing is folded."""
        return self.low == -math.inf and self.high == math.inf

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def turn(self) -> float:
        """The distance after which the images repeat."""
        return self.width if self.is_periodic else 2 * self.width

    @property
    def anchor(self) -> float:
        """A finite end."""
        return self.low if self.low > -math.inf else self.high

    def holds(self, values: FloatArray) -> BoolArray:
        """Return where a density can be above 0."""
        return np.asarray(self.is_periodic | ((values >= self.low) & (values <= self.high)))

    def apply(self, values: FloatArray) -> FloatArray:
        """Fold values onto the interval. Those inside it keep every digit."""
        if self.is_open:
            return values
        if self.width == math.inf:
            moved = self.anchor + (self.anchor - values)
        else:
            along = (values - self.low) % self.turn
            moved = self.low + np.where(along > self.width, self.turn - along, along)
        is_inside = (values >= self.low) & (values < self.high)
        return np.where(is_inside, values, np.clip(moved, self.low, self.high))

    def maps(self, low: float, high: float) -> tuple[FloatArray, FloatArray]:
        """Return the sign and shift of each image of the interval that meets this range.

        The interval itself comes first, whether it meets the range or not.
        """
        if self.is_open:
            return np.ones(1), np.zeros(1)
        if self.width == math.inf:
            count = 1 + (low <= self.low or high >= self.high)
            return np.array([1.0, -1.0])[:count], np.zeros(count)
        first, last = math.ceil((low - self.high) / self.width), (high - self.low) // self.width
        steps = np.arange(first, last + 1)
        steps = np.append(0, steps[steps != 0])
        is_mirrored = (steps % 2 == 1) & (not self.is_periodic)
        return np.where(is_mirrored, -1.0, 1.0), (steps + is_mirrored) * self.width

    def images(self, values: FloatArray, maps: tuple[FloatArray, FloatArray]) -> FloatArray:
        """Return each value under each map, shape (n_maps, n_values)."""
        signs, shifts = maps
        if signs.min() > 0:
            return values + shifts[:, None]
        mirrored = self.anchor + (self.anchor - values)
        return np.asarray(np.where(signs[:, None] > 0, values, mirrored) + shifts[:, None])


def folded(points: FloatArray, folds: list[Fold]) -> FloatArray:
    """Fold each column of some points."""
    if all(fold.is_open for fold in folds):
        return points
    return np.column_stack([fold.apply(each) for fold, each in zip(folds, points.T, strict=True)])


class Images:
    """Finds the images of points that lie in a box.

    Attributes
    ----------
    maps : list
        For each column, as `Fold.maps` gives them.
    most : int
        The most that one point can have, counting itself.
    """

    def __init__(self, folds: list[Fold], lows: FloatArray, highs: FloatArray) -> None:
        self.folds, self.lows, self.highs = folds, lows, highs
        self.maps = [fold.maps(*ends) for fold, *ends in zip(folds, lows, highs, strict=True)]
        self.most = math.prod(len(signs) for signs, _ in self.maps)

    def _others(self, column: int, values: FloatArray) -> tuple[FloatArray, BoolArray]:
        moved = self.folds[column].images(values, self.maps[column])[1:]
        return moved, (moved >= self.lows[column]) & (moved <= self.highs[column])

    def counts(self, points: FloatArray) -> FloatArray:
        """Return how many each point has, counting itself."""
        others = [self._others(*each)[1].sum(axis=0) for each in enumerate(points.T)]
        return np.asarray(np.prod(np.add(others, 1.0), axis=0))

    def of(self, points: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return which point each image is of, and the images, without the points themselves."""
        sources, found = np.arange(len(points)), points
        for column, (signs, _) in enumerate(self.maps):
            if len(signs) > 1:
                moved, is_kept = self._others(column, found[:, column])
                kept = is_kept.nonzero()[1]
                added = found[kept]
                added[:, column] = moved[is_kept]
                sources, found = np.append(sources, sources[kept]), np.concatenate([found, added])
        return sources[len(points) :], found[len(points) :]
