"""Draws from the posterior of k and β by Metropolis and Hastings's method, in several chains."""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.neighbors.likelihood import MOST_U
from localmethods.neighbors.posterior import Posterior

CHAINS = 20
_WARM_UP = 300


class Chains(NamedTuple):
    """The draws, in shape (steps, chains)."""

    places: IntArray
    u: FloatArray
    acceptance_rate: float


def run_chains(posterior: Posterior, n_draws: int, seed: int) -> Chains:
    """Walk in k and u = log(1 + β) together, starting evenly over the ks that are not negligible.

    A step in k is of any size, since its posterior is jagged, and takes u along the ridge.
    """
    random, n_ks = np.random.default_rng(seed), len(posterior.masses)
    centers, sds = posterior.centers()
    places = random.choice(posterior.places, CHAINS)
    u, stride = centers[places], np.median(sds[posterior.places])
    logs, widest = posterior.log_density(places, u), np.log(np.ptp(posterior.places) + 2)
    n_steps = -(-n_draws // CHAINS)
    chains = Chains(np.empty((n_steps, CHAINS), np.intp), np.empty((n_steps, CHAINS)), 0)
    accepted = 0
    for step in range(-_WARM_UP, n_steps):
        sizes = np.exp(random.uniform(-0.5, widest, CHAINS)).astype(np.intp)
        tried = places + sizes * random.choice([-1, 1], CHAINS)
        inside = tried.clip(0, n_ks - 1)
        moved = u + centers[inside] - centers[places] + stride * random.normal(size=CHAINS)
        found = posterior.log_density(inside, moved.clip(1e-12, MOST_U))
        is_allowed = (tried == inside) & (moved > 0) & (moved < MOST_U) & (found > -np.inf)
        with np.errstate(invalid="ignore"):
            is_taken = is_allowed & (-random.exponential(size=CHAINS) < found - logs)
        places, u, logs = (
            np.where(is_taken, *pair) for pair in [(tried, places), (moved, u), (found, logs)]
        )
        if step >= 0:
            chains.places[step], chains.u[step] = places, u
            accepted += int(is_taken.sum())
    return chains._replace(acceptance_rate=accepted / chains.u.size)


def effective_size(draws: FloatArray) -> float:
    """Return how many independent draws are worth these, by Geyer's initial positive sequence.

    Gaps are taken from the mean of all chains, so one that is stuck apart counts for little.
    """
    gaps, n_steps = draws - draws.mean(), len(draws)
    if not gaps.any():
        return float(draws.size)
    spectrum = np.abs(np.fft.rfft(gaps, 2 * n_steps, axis=0)) ** 2
    covariances = np.fft.irfft(spectrum.sum(axis=1))[: n_steps // 2 * 2]
    pairs = (covariances[::2] + covariances[1::2]) / np.square(gaps).sum()
    return float(draws.size / max(2 * pairs[np.cumsum(pairs <= 0) == 0].sum() - 1, 1.0))
