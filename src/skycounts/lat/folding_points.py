"""The image of a point source: the PSF on the sphere, integrated over each cell."""

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.kernels import kernel
from skycounts.emission.diffuse import Singles
from skycounts.lat.folding_cells import GAUSS_RULES, MAX_ORDER, Cells
from skycounts.lat.folding_response import LAST_RING, RING_AREAS

# Beyond this many cell sizes, the PSF at a cell's centre is within 0.4% of its mean in the cell.
_NEAR = 16.0


class PointImage:
    """The share of a source's photons of each plane that falls in a cell."""

    def __init__(self, center: Floats, ring_shares: Floats, core: float) -> None:
        self.center, self.ring_shares, self._core = center, ring_shares, core
        # Per sr, shape (rings, planes). The first ring has no area, and the last is repeated.
        density = (ring_shares[:, 1:] / RING_AREAS[1:]).T
        self._table = np.concatenate([density[:1], density, density[-1:]], dtype=np.float32)
        self._table = np.ascontiguousarray(self._table)

    def moved(self, center: Floats) -> "PointImage":
        image = object.__new__(PointImage)
        image.__dict__.update(self.__dict__, center=center)
        return image

    def _samples(self, cells: Cells) -> tuple[Floats, Floats, Ints]:
        geometry = cells.centers, cells.across, cells.up, cells.solid_angles
        return _samples(*geometry, cells.size, self.center, self._core, GAUSS_RULES)

    def add_to(self, cube: Singles, cells: Cells, counts: Floats) -> None:
        """Add the image, scaled to `counts` in each plane, to `cube[cell, plane]`."""
        _add_all_planes(*self._samples(cells), self._table * counts.astype(np.float32), cube)

    def at(self, cells: Cells, planes: Ints) -> Singles:
        """The share in each cell, each in its own plane."""
        return _in_own_plane(*self._samples(cells), self._table, planes)

    def total(self, cells: Cells) -> Floats:
        """The share in all cells together, for each plane."""
        rings, weights, _ = self._samples(cells)
        return np.asarray(_ring_weights(rings, weights) @ self._table)


@kernel
def _ring(x: float, y: float, z: float) -> float:
    """The fractional index of the chord (x, y, z). Single precision is ample, and faster."""
    root = np.sqrt(np.sqrt(np.float32((x * x + y * y + z * z) / 4)))
    return float(LAST_RING * min(root, np.float32(1)))


@kernel
def _samples(
    centers: Floats,
    across: Floats,
    up: Floats,
    solid_angles: Floats,
    size: float,
    source: Floats,
    core: float,
    rules: Floats,
) -> tuple[Floats, Floats, Ints]:
    """Quadrature points: their rings and weights, and the cells of those after the first n.

    The first n are the cells' centres. A cell near the source gets a Gauss rule instead.
    """
    n = len(solid_angles)
    x, y, z = source[0], source[1], source[2]
    xs, ys, zs = centers[0], centers[1], centers[2]
    middle = np.empty(n)
    for cell in range(n):
        middle[cell] = _ring(xs[cell] - x, ys[cell] - y, zs[cell] - z)
    limit = _ring(_NEAR * size, 0.0, 0.0) if core < _NEAR * size else 0.0
    near, orders = np.empty(n + 1, np.int64), np.empty(n, np.int64)
    n_near = extra = 0
    for cell in range(n):
        if middle[cell] < limit:
            scale = max(2 * (middle[cell] / LAST_RING) ** 2 - 0.7 * size, core)
            near[n_near], orders[n_near] = cell, min(2 + int(2 * size / scale), MAX_ORDER)
            extra += orders[n_near] ** 2
            n_near += 1
    rings, weights, owners = np.empty(n + extra), np.empty(n + extra), np.empty(extra, np.int64)
    for cell in range(n):
        rings[cell], weights[cell] = middle[cell], solid_angles[cell]
    point = n
    for index in range(n_near):
        cell, rule = near[index], rules[orders[index]]
        weights[cell] = 0.0
        for i in range(orders[index]):
            for j in range(orders[index]):
                a, b = rule[0, i], rule[0, j]
                rings[point] = _ring(
                    xs[cell] + a * across[0, cell] + b * up[0, cell] - x,
                    ys[cell] + a * across[1, cell] + b * up[1, cell] - y,
                    zs[cell] + a * across[2, cell] + b * up[2, cell] - z,
                )
                weights[point] = rule[1, i] * rule[1, j] * solid_angles[cell]
                owners[point - n] = cell
                point += 1
    return rings, weights, owners


@kernel
def _add_all_planes(
    rings: Floats, weights: Floats, owners: Ints, table: Singles, cube: Singles
) -> None:
    n = len(rings) - len(owners)
    for point in range(len(rings)):
        cell, ring = np.uint64(point if point < n else owners[point - n]), np.uint64(rings[point])
        outer = np.float32(weights[point] * (rings[point] - ring))
        inner = np.float32(weights[point]) - outer
        for plane in range(table.shape[1]):
            cube[cell, plane] += (
                inner * table[ring, plane] + outer * table[ring + np.uint64(1), plane]
            )


@kernel
def _in_own_plane(
    rings: Floats, weights: Floats, owners: Ints, table: Singles, planes: Ints
) -> Singles:
    n = len(planes)
    shares = np.zeros(n, np.float32)
    for point in range(len(rings)):
        cell, ring = point if point < n else owners[point - n], int(rings[point])
        inner, outer = table[ring, planes[cell]], table[ring + 1, planes[cell]]
        shares[cell] += weights[point] * (inner + (rings[point] - ring) * (outer - inner))
    return shares


@kernel
def _ring_weights(rings: Floats, weights: Floats) -> Floats:
    """The solid angle that falls to each node of the table."""
    # Neighbouring cells share their rings; four sets of sums keep them from waiting on each other.
    sums = np.zeros((LAST_RING + 2, 4, 2))
    for point in range(len(rings)):
        ring = np.uint64(rings[point])
        sums[ring, point & 3, 0] += weights[point]
        sums[ring, point & 3, 1] += weights[point] * (rings[point] - ring)
    nodes = np.zeros(LAST_RING + 2)
    for node in range(LAST_RING + 1):
        for lane in range(4):
            nodes[node] += sums[node, lane, 0] - sums[node, lane, 1]
            nodes[node + 1] += sums[node, lane, 1]
    return nodes
