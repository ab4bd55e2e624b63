"""The default bandwidth for several columns.

The kernel takes the shape of the gaps between neighbouring rows, which maximises the leave-one-out
likelihood, and not that of the whole table, which says little about its clusters. In two or three
columns it then moves halfway to the plug-in matrix: likelihood blurs peaks for the sake of the
tails, the plug-in does the opposite, and the middle measured best.
"""

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray
from localmethods.bandwidth.lines import Line
from localmethods.bandwidth.matrix import matrix_power, normal_factor, plug_in
from localmethods.bandwidth.safe import CHANCE_COPIES, ROUNDING_FLOOR, safe_bandwidth, untied
from localmethods.sums.spread import Spread
from localmethods.tables.observations import Distinct, Observations, merged

_PLUG_IN_COLUMNS = 3
_MATRIX_COLUMNS = 50
_SAMPLE_ROWS = 5000
_ROUNDS = 10
_LONGEST_STEP = 100.0
_TRIMMED = 0.01
_SHAPE_NOISE = 8
_RIDGE = 1e-6
_FARTHEST = 1e6
_POINT_MASS = 0.03


def joint_bandwidth(rows: Observations, is_diagonal: bool) -> FloatArray:
    """Return a Gaussian kernel's covariance, or its standard deviations if it is diagonal."""
    sample, n_columns = rows.distinct.sample(_SAMPLE_ROWS), rows.cells.shape[1]
    lines = [_line(rows, sample, at) for at in range(n_columns)]
    floors = np.array([_floor(line) for line in lines])
    units = np.maximum([line.scale() for line in lines], floors)
    floors /= units
    is_diagonal |= bool(abs(np.log10(units)).max() > 140)  # Their squares would not be floats.
    points = (sample.points - [line.quartiles[1] for line in lines]) / units
    sample = sample._replace(points=points.clip(-_FARTHEST, _FARTHEST))
    # Copies of one row would each call for a spike.
    size = rows.size / sample.size
    sample = sample if floors.all() else _without_copies(sample)
    size *= sample.size
    is_diagonal |= n_columns > _MATRIX_COLUMNS or len(points) < 3 * n_columns + 4
    has_plug_in = n_columns <= _PLUG_IN_COLUMNS and len(points) >= 10
    shape = _local_shape(sample.sample(1024 if has_plug_in else 2048), floors, is_diagonal)
    matrix = shape * normal_factor(n_columns, size) ** 2
    if has_plug_in:
        sides = np.sqrt(np.diag(shape))
        root = sides[:, None] * matrix_power(shape / sides / sides[:, None], 0.5)
        sphered = sample._replace(points=sample.points @ np.linalg.inv(root))
        refined = plug_in(sphered, size, rows.threads, is_diagonal)
        matrix = root @ matrix_power(refined, 0.5) @ root.T * normal_factor(n_columns, size)
    matrix = _at_least(matrix, floors, is_diagonal)
    return np.asarray(
        np.sqrt(np.diag(matrix)) * units if is_diagonal else matrix * units * units[:, None]
    )


def least_factor(rows: Observations, spread: Spread) -> float:
    """Return the factor below which a kernel would show a column's rounding or point masses."""
    sample = rows.distinct.sample(_SAMPLE_ROWS)
    floors = [_floor(_line(rows, sample, at)) for at in range(len(spread.widths))]
    return float(max(floors / spread.slice_widths))


def _line(rows: Observations, sample: Distinct, column: int) -> Line:
    distinct = merged(sample.points[:, column, None], sample.counts, sample.weights)
    return Line(distinct if len(distinct.points) > 1 else rows.column(column))


def _floor(line: Line) -> float:
    """Return the least bandwidth that a column's rounding or point masses allow."""
    column = untied(line)
    counts = line.distinct.counts
    kept = column.line.distinct.counts if column.step else np.minimum(counts, CHANCE_COPIES)
    removed = 1 - kept.sum() / counts.sum()
    return (
        safe_bandwidth(column)
        if removed >= _POINT_MASS or column.is_heaped
        else ROUNDING_FLOOR * column.step
    )


def _without_copies(sample: Distinct) -> Distinct:
    return sample._replace(counts=np.broadcast_to(1.0, len(sample.points)))


def _at_least(matrix: FloatArray, floors: FloatArray, is_diagonal: bool) -> FloatArray:
    """Widen a kernel just enough to cover the floors, and to have width in every direction."""
    if is_diagonal:
        return np.diag(np.maximum(np.diag(matrix), floors**2 + _RIDGE**3))
    root = np.linalg.cholesky(matrix + np.diag(_RIDGE * np.diag(matrix) + _RIDGE**3))
    needed = np.linalg.solve(root, np.diag(floors))
    values, vectors = np.linalg.eigh(needed @ needed.T)
    widened = root @ vectors * np.sqrt(np.maximum(values, 1.0))
    return np.asarray(widened @ widened.T)


def _local_shape(sample: Distinct, floors: FloatArray, is_diagonal: bool) -> FloatArray:
    """Return the covariance of normal rows that would call for the same kernel as these."""
    points, n_columns = sample.points, len(floors)
    size = sample.once().size
    factor = normal_factor(n_columns, size) ** 2
    if len(points) < 4:
        return np.eye(n_columns)
    n_queries = min(len(points), 256 * min(n_columns // 2, 4))
    queries = (2 * np.arange(n_queries) + 1) * len(points) // (2 * n_queries)
    matrix: FloatArray = np.eye(n_columns) * factor
    for _ in range(_ROUNDS):
        root = np.linalg.cholesky(matrix)
        whitened = sample._replace(points=points @ np.linalg.inv(root).T)
        gaps, is_usual = _neighbor_gaps(whitened, queries)
        # Going half as far again as the EM step about halves the rounds.
        values, vectors = np.linalg.eigh(np.diag(np.diag(gaps)) if is_diagonal else gaps)
        axes = root @ vectors * values.clip(1 / _LONGEST_STEP, _LONGEST_STEP) ** 0.75
        matrix = _at_least(axes @ axes.T, floors, is_diagonal)
    usual = queries[is_usual]
    spread = np.cov(points[usual].T, aweights=sample.masses[usual], ddof=0)
    overall = _at_least(spread, floors, is_diagonal)
    return _shrunk(matrix, overall, min(size, n_queries), is_diagonal) / factor


def _neighbor_gaps(sample: Distinct, queries: IntArray) -> tuple[FloatArray, BoolArray]:
    """Return the mean outer product of the gaps to other rows, weighted by a standard kernel.

    Also return which queries count: an outlier's distance from all others would decide the mean.
    """
    points, masses = sample.points, sample.masses
    squares, own = np.vecdot(points, points), points[queries]
    shares = own @ points.T
    shares += np.log(masses) - squares / 2
    shares[np.arange(len(queries)), queries] = -np.inf
    shares -= shares.max(axis=1, keepdims=True)
    np.exp(np.maximum(shares, -700.0, out=shares), out=shares)
    sums = shares @ np.column_stack([points, squares, np.ones(len(points))])
    means = sums[:, :-1] / sums[:, -1:]
    spans = means[:, -1] - 2 * np.vecdot(means[:, :-1], own) + squares[queries]
    ranked = np.sort(spans)
    limit = min(ranked[-1 - round(_TRIMMED * len(spans))], 25 * ranked[3 * (len(spans) - 1) // 4])
    is_usual = spans <= max(limit, ranked[len(spans) // 2]) * (1 + 1e-6)
    weights = masses[queries] * is_usual / (masses[queries] @ is_usual)
    cross = (own.T * weights) @ means[:, :-1]
    ends = (points.T * ((weights / sums[:, -1]) @ shares)) @ points + (own.T * weights) @ own
    return ends - cross - cross.T, is_usual


def _shrunk(matrix: FloatArray, overall: FloatArray, size: float, is_diagonal: bool) -> FloatArray:
    """Move a kernel's shape toward the table's, as far as noise could explain their difference."""
    root = np.linalg.cholesky(overall)
    inverse = np.linalg.inv(root)
    values, vectors = np.linalg.eigh(inverse @ matrix @ inverse.T)
    logs = np.log(np.maximum(values, values[-1] * 1e-15))
    noise = _SHAPE_NOISE * (2 if is_diagonal else len(values)) / size
    kept = max(0.0, 1 - noise / (logs.var() + 1e-300))
    axes = root @ vectors * np.exp((logs.mean() + kept * (logs - logs.mean())) / 2)
    return np.asarray(axes @ axes.T)
