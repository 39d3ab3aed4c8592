"""Find the peaks that sampled points hint at, however little weight they have as yet."""

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.inference.sampler.mixture import Mixture

_MOST_PEAKS = 4


def scouts(points: Floats, heights: Floats, shape: Floats) -> Mixture | None:
    """One component around each point that is higher than its neighbours and far from a higher one.

    The highest point is left out. Distances are measured against the Cholesky factor `shape`.
    """
    dimensions = points.shape[1]
    neighbours = 2 * dimensions + 4
    if len(points) <= neighbours:
        return None
    ordered = points[np.argsort(-heights, kind="stable")]
    white = np.linalg.solve(shape, (ordered - ordered[0]).T).T
    lengths = np.sum(white**2, axis=1)
    distances = lengths + lengths[:, None] - 2 * white @ white.T
    to_higher = np.min(
        distances, axis=1, where=np.tri(len(points), k=-1, dtype=bool), initial=np.inf
    )
    peaks = np.flatnonzero(np.sum(distances < to_higher[:, None], axis=1) > neighbours / 2)[1:]
    if not len(peaks):
        return None
    peaks = peaks[np.argsort(-to_higher[peaks])[:_MOST_PEAKS]]
    reach = np.sqrt(np.sort(distances[peaks], axis=1)[:, neighbours // 2] / dimensions + 1e-12)
    return Mixture(
        np.full(len(peaks), 1 / len(peaks)), ordered[peaks], reach[:, None, None] * shape
    )
