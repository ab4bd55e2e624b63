"""Finds the sites whose Voronoi cells touch another class's. Only those shape the 1-NN rule."""

import numpy as np
from scipy.spatial import Delaunay, KDTree

from localmethods.arrays import BoolArray, FloatArray, IntArray, thinned
from localmethods.engine.threads import serial_blas

MOST_SITES = {2: 2_000_000, 3: 500_000, 4: 100_000, 5: 15_000, 6: 3000, 7: 600, 8: 200}
"""By dimension. The cells' corners grow about sixfold with each."""
_FINEST = 1e-6


def bordering(points: FloatArray, codes: IntArray) -> BoolArray:
    """Return which Euclidean points border another class. A code of −1 differs from all."""
    centered = points - points.mean(axis=0)
    with serial_blas():
        left, sizes, _ = np.linalg.svd(centered, full_matrices=False)
    rank = int(np.count_nonzero(sizes > 1e-10 * sizes[0]))
    if len(points) <= rank + 1:
        return np.ones(len(points), bool)
    if rank > 1 and len(points) > MOST_SITES.get(rank, 0):
        limits = ", ".join(f"{most:,} in {columns}" for columns, most in MOST_SITES.items())
        raise ValueError(
            f"{rank} columns are too many for Voronoi condensing of {len(points):,} distinct rows. "
            f"The most rows for so many columns are {limits}. Use 'fcnn' or 'hart'."
        )
    if points.shape[1] > 1:
        gap = np.median(KDTree(centered).query(thinned(centered, 1000), 2)[0][:, 1])
        if gap < _FINEST * np.ptp(centered, axis=0).max():
            raise ValueError(
                "Voronoi cells cannot be found when neighbours are a million times nearer than the "
                "table is wide. Scale the columns or drop the outlier, or use 'fcnn' or 'hart'."
            )
    flat, is_kept = left[:, :rank] * (sizes[:rank] / sizes[0]), codes < 0
    if rank <= 1:
        order = np.argsort(left[:, 0])
        corners = np.column_stack([order[:-1], order[1:]])
        faces = np.arange(len(corners))
    else:
        mesh = Delaunay(flat)
        corners, codes = mesh.simplices, codes.copy()
        # Points on one sphere all meet at its centre, however Qhull has cut their face up.
        equations = np.ascontiguousarray(mesh.equations)
        keys = equations.view(f"V{equations.strides[0]}").ravel()
        faces = np.unique(keys, return_inverse=True)[1]
        # Qhull leaves out a point that it cannot tell from another.
        is_kept[mesh.coplanar[:, 0]], codes[mesh.coplanar[:, 2]] = True, -1
    low, high = np.full((2, faces.max() + 1), [[codes.max()], [-1]])
    np.minimum.at(low, faces, codes[corners].min(axis=1))
    np.maximum.at(high, faces, codes[corners].max(axis=1))
    is_kept[corners[((low < high) | (low < 0))[faces]]] = True
    return np.asarray(is_kept)
