"""Each class's joint density, over whichever columns a query has."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray
from localmethods.bayes.base import Trial
from localmethods.bayes.members import ClassDensity
from localmethods.sums.kernels import Kernel
from localmethods.sums.sharded import without_means
from localmethods.sums.spread import Spread
from localmethods.sums.summation import Sums
from localmethods.tables.arranging import Block
from localmethods.tables.observations import part_of, times, total_of


@dataclass
class JointDensities:
    """The rows with their numeric columns first, and each class's members and bandwidth."""

    points: FloatArray
    masses: FloatArray
    members: list[IntArray]
    n_numbers: int
    kernel: Kernel
    threads: int
    matrices: list[FloatArray] = field(default_factory=list)
    ratios: FloatArray = field(default_factory=lambda: np.empty(0))
    """For each category, the weight of another level."""

    @property
    def stretch(self) -> FloatArray:
        return np.append(np.ones(self.n_numbers), self.ratios)

    @cached_property
    def complete(self) -> list[ClassDensity]:
        """The densities of all the columns."""
        return self.of(self.matrices, np.ones(self.points.shape[1], bool))

    def of(
        self, matrices: list[FloatArray], is_kept: BoolArray, trial: Trial | None = None
    ) -> list[ClassDensity]:
        """Return the densities of some columns, from all the rows or those of a trial."""
        n_categories, densities = int(is_kept[self.n_numbers :].sum()), []
        kept = np.flatnonzero(is_kept[: self.n_numbers])
        for code, (members, matrix) in enumerate(zip(self.members, matrices, strict=True)):
            if matrix.ndim == 1:
                bandwidth: FloatArray = np.append(matrix[kept], np.ones(n_categories))
            else:
                bandwidth = np.eye(len(kept) + n_categories)
                bandwidth[: len(kept), : len(kept)] = matrix[np.ix_(kept, kept)]
            names: IntArray = members
            masses = part_of(self.masses, members)
            if trial is not None and len(drawn := np.flatnonzero(trial.codes == code)):
                members, names, masses = trial.rows[drawn], drawn, trial.weights[drawn]
            elif trial is not None:
                names = -np.ones(len(members), np.intp)
            points, spread = self.points[members][:, is_kept], Spread(self.kernel, bandwidth)
            densities.append(
                ClassDensity(points, masses, names, spread, self.threads, n_categories)
            )
        return densities

    def by_gaps(
        self, points: FloatArray, ask: Callable[..., FloatArray], trial: Trial | None = None
    ) -> FloatArray:
        """Return ``ask(density, some, their points, stretch)`` for each class, without the gaps."""
        logs = np.zeros((len(self.members), len(points)))
        patterns, which = np.ones((1, points.shape[1]), bool), np.zeros(len(points), np.intp)
        # A kernel that is not tilted leaves out a missing column by itself.
        if any(matrix.ndim == 2 for matrix in self.matrices) and np.isnan(points).any():
            patterns, which = np.unique(~np.isnan(points), axis=0, return_inverse=True)
        for at, is_kept in enumerate(patterns):
            if is_kept.any():
                some = np.flatnonzero(which.ravel() == at)
                is_usual = is_kept.all() and trial is None
                densities = self.complete if is_usual else self.of(self.matrices, is_kept, trial)
                asked = points[some][:, is_kept], self.stretch[is_kept]
                logs[:, some] = [ask(each, some, *asked) for each in densities]
        return logs

    def logpdf(self, points: FloatArray) -> FloatArray:
        """Return shape (n_classes, n_points)."""
        return self.by_gaps(points, lambda each, _, *asked: each.logpdf(*asked))


class ShardOfClasses:
    """The densities of those classes that one shard has, under the kernels of ``like``."""

    def __init__(self, block: Block, columns: IntArray, like: JointDensities) -> None:
        codes, self._n_classes = block.targets[:, 0], len(like.members)
        self._present = np.unique(codes)
        self._densities = own = replace(
            like,
            points=block.cells[:, columns].astype(np.float64),
            masses=times(block.counts, block.weights),
            members=[np.flatnonzero(codes == code) for code in self._present],
            matrices=[like.matrices[code] for code in self._present],
        )
        self._logs = np.log([[total_of(part_of(own.masses, each))] for each in own.members])

    def log_sums(self, points: FloatArray) -> Sums:
        """Return the log of each class's density here, times its weight here."""
        logs = np.full((self._n_classes, len(points)), -np.inf)
        logs[self._present] = self._densities.logpdf(points) + self._logs
        return without_means(logs.T)
