"""Where a source's photons come from. Angles are in deg, positions in ICRS."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from skycounts.core.arrays import Floats, frozen
from skycounts.core.errors import InputError
from skycounts.core.units import QuantityLike, scalar_in
from skycounts.emission.diffuse.cubes import MapCube
from skycounts.sky.io.fitsfile import open_fits
from skycounts.sky.maps.wcs import WcsGrid
from skycounts.sky.sphere import (
    Cone,
    PositionLike,
    directions_of,
    lon_lat,
    separation,
    unit_vectors,
)

_SPACING = 0.02  # between the points of a cloud: finer than the sharpest PSF
_MAX_POINTS = 300_000
_MAX_EXTENT = 30.0
_LARGEST = {"radius": _MAX_EXTENT, "sigma": _MAX_EXTENT / 5}


@dataclass(frozen=True, eq=False)
class Cloud:
    """An extended source as points, each with its share of the flux."""

    directions: Floats
    shares: Floats

    @classmethod
    def of(cls, directions: Floats, weights: Floats) -> Self:
        return cls(frozen(directions), frozen(weights / weights.sum()))


@dataclass(frozen=True)
class Placed:
    """A shape about one position. Its arguments are angles; plain numbers are in deg."""

    ra: float
    dec: float

    def __post_init__(self) -> None:
        vars(self).update({name: scalar_in("deg", angle) for name, angle in vars(self).items()})
        for name, most in _LARGEST.items():
            if not 0 < (size := vars(self).get(name, most)) <= most:
                raise InputError(f"{name} must be above 0 and at most {most:g} deg, not {size:g}.")
        if not (np.isfinite(self.ra) and abs(self.dec) <= 90):
            raise InputError(f"RA {self.ra:g}, Dec {self.dec:g} is no position on the sky.")

    @classmethod
    def at(cls, position: PositionLike, *size: QuantityLike) -> Self:
        """At a `SkyCoord` in any frame. A disk or a Gaussian takes its size too."""
        return cls(*map(float, lon_lat(directions_of(position))), *size)

    @property
    def center(self) -> Floats:
        """The ICRS unit vector."""
        return unit_vectors(self.ra, self.dec)


@dataclass(frozen=True)
class Point(Placed):
    """A point source at `ra` and `dec` (ICRS), as angles or in deg.

    Examples
    --------
    >>> from astropy.coordinates import SkyCoord
    >>> round(Point.at(SkyCoord(0, 0, unit="deg", frame="galactic")).dec, 2)
    -28.94
    """


@dataclass(frozen=True)
class Disk(Placed):
    """Uniform within `radius` of `ra` and `dec` (ICRS). Plain numbers are in deg."""

    radius: float

    @cached_property
    def cloud(self) -> Cloud:
        count = int(np.clip(np.pi * (self.radius / _SPACING) ** 2, 2000, _MAX_POINTS))
        points = Cone(self.ra, self.dec, self.radius).spiral(count, np.array([0.5, 0.0]))
        return Cloud.of(points, np.ones(count))


@dataclass(frozen=True)
class RadialGaussian(Placed):
    """With the standard deviation `sigma` along each axis: 68% lies within 1.51 `sigma`."""

    sigma: float

    @cached_property
    def cloud(self) -> Cloud:
        points = Disk(self.ra, self.dec, 5 * self.sigma).cloud.directions
        return Cloud.of(points, np.exp(-0.5 * (separation(points, self.center) / self.sigma) ** 2))


@dataclass(frozen=True, eq=False)
class SpatialMap:
    """An image of brightness, scaled to a total of 1. Get one from `read_template`."""

    path: Path
    cloud: Cloud

    @cached_property
    def center(self) -> Floats:
        """The mean direction of the flux."""
        return unit_vectors(*lon_lat(self.cloud.directions @ self.cloud.shares))


def read_template(path: str | Path) -> SpatialMap:
    """Read a FITS image. Each pixel is uniform; blank and negative pixels emit nothing."""
    with open_fits(path) as hdus:
        if hdus[0].data is None or np.squeeze(hdus[0].data).ndim != 2:
            raise InputError("a template's first HDU must be an image with two axes.")
        image = np.nan_to_num(np.squeeze(hdus[0].data).astype(float), posinf=0)
        grid = WcsGrid.from_header(hdus[0].header)
        rows, columns = np.nonzero(image > 0)
        if not len(rows):
            raise InputError("the template has no pixel above 0.")
        split = max(1, int(min(grid.pixel_size / _SPACING, (_MAX_POINTS / len(rows)) ** 0.5)))
        across, up = (np.indices((split, split)).reshape(2, -1, 1) + 0.5) / split - 0.5
        points = grid.directions_at(columns + across, rows + up).reshape(3, -1)
        weights = np.tile(image[rows, columns] * grid.solid_angle[rows, columns], split**2)
        template = SpatialMap(Path(path), Cloud.of(points, weights))
        if not separation(points, template.center).max() <= _MAX_EXTENT:
            raise InputError(
                f"a template may reach {_MAX_EXTENT:g} deg from its centre. "
                "Give a wider one as a map cube."
            )
        return template


@dataclass(frozen=True)
class Isotropic:
    """The same in all directions. Its spectrum is a brightness, per sr."""


Extended = Disk | RadialGaussian | SpatialMap
Diffuse = MapCube | Isotropic
Spatial = Point | Extended | Diffuse
