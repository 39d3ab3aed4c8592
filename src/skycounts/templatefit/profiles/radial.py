"""The image of a disk or a Gaussian as a radial table, which is quick to move and to resize."""

from functools import cache

import numpy as np
from scipy.special import i0e

from skycounts.core.arrays import Floats, Ints
from skycounts.emission.sources.spatial_forms import Disk, Placed, RadialGaussian
from skycounts.lat.folding.local_response import RADII, RING_AREAS, containment_radius
from skycounts.lat.folding.point_images import PointImage
from skycounts.sky.sphere import ring_share

_SIGMAS = 5.0  # where a Gaussian ends
_SPREAD_SHARE = 0.999  # of the widest PSF. Its tail beyond is too smooth to change.


@cache
def _edges() -> Floats:
    """Of the rings, in deg."""
    return np.hstack([0, ((np.sqrt(RADII[1:]) + np.sqrt(RADII[:-1])) / 2) ** 2, 180])


def reach(shape: Placed) -> float:
    """The radius that holds all of a shape, in deg."""
    if isinstance(shape, RadialGaussian):
        return _SIGMAS * shape.sigma
    return shape.radius if isinstance(shape, Disk) else 0.0


def _disk_within(circle: Floats, distance: Floats, radius: float) -> Floats:
    """The area that a disk has in common with a circle about a point `distance` away."""
    sectors = circle**2 * ring_share(circle, distance, radius)
    sectors += radius**2 * ring_share(radius, distance, circle)  # type: ignore[arg-type]
    kite = ((circle + radius) ** 2 - distance**2) * (distance**2 - (circle - radius) ** 2)
    return np.asarray(np.pi * sectors - np.sqrt(np.maximum(kite, 0)) / 2)


def _in_rings(shape: Placed, distances: Floats, rings: Ints) -> Floats:
    """The shape's flux, up to a factor, in rings about points `distances` deg from its centre."""
    if isinstance(shape, RadialGaussian):
        x, y = distances / shape.sigma, RADII[rings] / shape.sigma
        return np.asarray(np.exp(-0.5 * (x - y) ** 2) * i0e(x * y) * RING_AREAS[rings])
    inner, outer = (_disk_within(_edges()[rings + k], distances, reach(shape)) for k in (0, 1))
    return np.maximum(outer - inner, 0)


def spread(point: PointImage, shape: Placed, core: float) -> PointImage:
    """The image of `shape`, from that of a point. The exposure is that of the point all over it."""
    if not (extent := reach(shape)):
        return point.moved(shape.center)
    shares = (point.density * RING_AREAS).astype(np.float32)
    last = max(containment_radius(shares, _SPREAD_SHARE).max(), 3 * extent)
    n_from, n_to = np.searchsorted(RADII, np.minimum([last, last + extent], 179))
    origins = RADII[1:n_from, None]
    touched = (origins > _edges()[:n_to] - extent) & (origins < _edges()[1 : n_to + 1] + extent)
    rows, rings = np.nonzero(touched)
    chances = np.zeros(touched.shape, np.float32)
    chances[rows, rings] = _in_rings(shape, RADII[rows + 1], rings)
    moved = (shares[:, 1:n_from] / chances.sum(axis=1)) @ chances
    shares[:, :n_from] = 0
    shares[:, :n_to] += moved
    return PointImage(shape.center, shares, core)
