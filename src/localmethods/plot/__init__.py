"""Pictures of fitted models, on Matplotlib. Each function takes an ``ax`` and returns it.

Axes have the data's own names and units, colours are safe for colour-blind readers, and a few
distant rows are left off the axes and counted in a corner.
"""

from localmethods.plot.curves import smooth
from localmethods.plot.densities import density, kernels
from localmethods.plot.maps import contours
from localmethods.plot.regions import decision_regions, voronoi
from localmethods.plot.scores import calibration, losses, residuals
from localmethods.plot.settings import (
    feature_weights,
    loo_curve,
    neighborhood_size,
    posterior_beta,
    posterior_k,
)
from localmethods.plot.voters import neighbors

__all__ = [
    "calibration",
    "contours",
    "decision_regions",
    "density",
    "feature_weights",
    "kernels",
    "loo_curve",
    "losses",
    "neighborhood_size",
    "neighbors",
    "posterior_beta",
    "posterior_k",
    "residuals",
    "smooth",
    "voronoi",
]
