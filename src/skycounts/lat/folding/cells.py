"""The small patches of sky in which a model's counts are wanted: pixels, or quadrature points."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.sky.maps.wcs import WcsGrid
from skycounts.sky.sphere import local_axes

MAX_ORDER = 48
_APERTURE_SPACING = 0.025  # deg: about the sharpest PSF's width


def _gauss_rules() -> Floats:
    rules = np.zeros((MAX_ORDER + 1, 2, MAX_ORDER))
    for order in range(1, MAX_ORDER + 1):
        rules[order, :, :order] = np.divide(np.polynomial.legendre.leggauss(order), 2)
    return rules


GAUSS_RULES = _gauss_rules()  # [order] holds the nodes and the weights on (-1/2, 1/2)


@dataclass(frozen=True, eq=False)
class Cells:
    """Parallelograms on the sphere. All vectors are in ICRS, with shape (3, n)."""

    centers: Floats
    across: Floats  # the two sides, in rad
    up: Floats
    solid_angles: Floats

    @classmethod
    def of_pixels(cls, grid: WcsGrid) -> Self:
        """All pixels of a grid, row by row."""
        up, across = np.gradient(grid.directions, axis=(1, 2), edge_order=2)
        vectors = (np.array(x, order="C").reshape(3, -1) for x in (grid.directions, across, up))
        return cls(*vectors, grid.solid_angle.flatten())  # type: ignore[call-arg]

    @classmethod
    def of_sides(cls, centers: Floats, across: Floats, up: Floats) -> Self:
        area = np.linalg.norm(np.cross(across, up, axis=0), axis=0)
        return cls(np.ascontiguousarray(centers), across, up, area)

    @classmethod
    def of_apertures(cls, centers: Floats, radius: float) -> Self:
        """Points that integrate over circles of `radius` deg: the same number for each in turn."""
        rings = max(12, int(np.ceil(radius / _APERTURE_SPACING)))
        x, w = np.polynomial.legendre.leggauss(rings)
        angle, spokes = np.radians(radius) * (x[:, None] + 1) / 2, 4 * rings
        turn = np.arange(spokes) * (2 * np.pi / spokes)
        local = np.sin(angle) * np.cos(turn), np.sin(angle) * np.sin(turn), np.cos(angle + 0 * turn)
        points = np.einsum("axn,ap->xnp", local_axes(centers), np.reshape(local, (3, -1)))
        areas = np.repeat(w * np.sin(angle[:, 0]) * (np.radians(radius) * np.pi / spokes), spokes)
        flat = np.ascontiguousarray(points.reshape(3, -1))
        return cls(flat, np.zeros_like(flat), np.zeros_like(flat), np.tile(areas, centers.shape[1]))

    def __len__(self) -> int:
        return len(self.solid_angles)

    def take(self, index: Ints | slice) -> "Cells":
        vectors = (np.ascontiguousarray(x[:, index]) for x in (self.centers, self.across, self.up))
        return Cells(*vectors, self.solid_angles[index])  # type: ignore[call-arg]

    @cached_property
    def size(self) -> float:
        """The longest side, in rad."""
        squares = (np.einsum("xn,xn->n", x, x).max(initial=0) for x in (self.across, self.up))
        return float(np.sqrt(max(squares)))
