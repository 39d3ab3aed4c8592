"""Geometry on the unit sphere. Angles are in deg; vectors have x, y, z on their first axis."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from skycounts.core.arrays import Bools, Floats
from skycounts.core.errors import InputError
from skycounts.core.units import QuantityLike, degrees, strip_units

if TYPE_CHECKING:
    from astropy.coordinates import SkyCoord

# A `SkyCoord` in any frame, or ICRS unit vectors of shape (3, ...).
PositionLike: TypeAlias = "SkyCoord | Floats"

# Headers state centres and radii to four decimals or more.
_HEADER_ROUNDING = 1e-4


def unit_vectors(longitude: ArrayLike, latitude: ArrayLike) -> Floats:
    """Vectors of shape (3, ...), in double precision whatever the input."""
    lon, lat = np.radians(longitude, dtype=float), np.radians(latitude, dtype=float)
    across = np.cos(lat)
    return np.array([across * np.cos(lon), across * np.sin(lon), np.sin(lat)])


def lon_lat(vectors: Floats) -> tuple[Floats, Floats]:
    """Longitude in [0, 360) and latitude."""
    x, y, z = vectors
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


def vectors_of(position: "SkyCoord", frame: str = "icrs") -> Floats:
    """The unit vectors of `position` in the frame "icrs" or "galactic"."""
    spherical = position.transform_to(frame).spherical
    return unit_vectors(spherical.lon.deg, spherical.lat.deg)


def directions_of(position: PositionLike, frame: str = "icrs") -> Floats:
    """Unit vectors in `frame`, shape (3, ...). Those that are given as such pass untouched."""
    if hasattr(position, "transform_to"):
        return vectors_of(position, frame)
    if hasattr(position, "unit") or np.shape(position)[:1] != (3,):
        raise InputError("a position is a SkyCoord, or ICRS unit vectors of shape (3, ...).")
    return np.asarray(position, dtype=float)


def separation(vectors: Floats, center: Floats) -> Floats:
    """The angle between each of `vectors` and the one vector `center`."""
    distance = np.linalg.norm(vectors.T - center, axis=-1).T
    return np.asarray(np.degrees(2 * np.arcsin(np.minimum(distance / 2, 1))))


def local_axes(center: Floats) -> Floats:
    """Unit vectors east, north and outward at `center`, shape (3, 3, ...). Right at the poles."""
    lon, lat = lon_lat(center)
    return np.array([unit_vectors(lon + 90, 0 * lat), unit_vectors(lon, lat + 90), center])


def project(axes: Floats, directions: Floats) -> Floats:
    """x and y in Lambert's equal-area projection about `axes[2]`, in rad."""
    local = axes @ directions
    return np.asarray(local[:2] * np.sqrt(2 / np.maximum(1 + local[2], 1e-12)))


def unproject(axes: Floats, x: Floats, y: Floats) -> Floats:
    quarter = np.minimum((x * x + y * y) / 4, 1)
    shrink = np.sqrt(1 - quarter)
    return np.asarray(axes.T @ np.array([x * shrink, y * shrink, 1 - 2 * quarter]))


def ring_share(ring: Floats, distance: Floats, radius: float) -> Floats:
    """The share of a small ring that lies in a circle of `radius`, centred `distance` away."""
    ring, distance = np.maximum(ring, 1e-9), np.maximum(distance, 1e-9)
    cosine = (ring**2 + distance**2 - radius**2) / (2 * ring * distance)
    return np.asarray(np.arccos(np.clip(cosine, -1, 1)) / np.pi)


@dataclass(frozen=True)
class Cone:
    """A circle on the sky.

    Parameters
    ----------
    ra, dec, radius
        The ICRS centre and the radius: quantities, or numbers in deg. 180 deg is the whole sky.

    Examples
    --------
    >>> from astropy import units as u
    >>> from astropy.coordinates import SkyCoord
    >>> cone = Cone.around(SkyCoord(83.63, 22.01, unit="deg"), 30 * u.arcmin)
    >>> print(cone)
    0.5 deg around RA 83.63, Dec 22.01
    >>> cone.contains(SkyCoord([83.63, 83.63], [22.4, 22.6], unit="deg")).tolist()
    [True, False]
    """

    ra: float
    dec: float
    radius: float

    def __post_init__(self) -> None:
        strip_units(self, ra="deg", dec="deg", radius="deg")
        if not (np.isfinite(self.ra) and abs(self.dec) <= 90 and self.radius > 0):
            raise InputError(f"a cone needs |dec| <= 90 deg and a positive radius, not {self}.")

    @classmethod
    def around(cls, center: PositionLike, radius: QuantityLike) -> Self:
        """The cone about a position in any frame. A plain `radius` is in deg."""
        ra, dec = lon_lat(directions_of(center))
        return cls(float(ra), float(dec), degrees(radius))

    def __str__(self) -> str:
        return f"{self.radius:g} deg around RA {self.ra:g}, Dec {self.dec:g}"

    @property
    def center(self) -> Floats:
        """An ICRS unit vector, shape (3,)."""
        return unit_vectors(self.ra, self.dec)

    @property
    def solid_angle(self) -> float:
        """In sr."""
        return float(4 * np.pi * np.sin(np.radians(min(self.radius, 180)) / 2) ** 2)

    def contains(self, position: PositionLike) -> Bools:
        """Whether each position, a `SkyCoord` or ICRS unit vectors (3, ...), is inside."""
        (x, y, z), vectors = self.center, directions_of(position)
        cosine = x * vectors[0] + y * vectors[1] + z * vectors[2]
        return np.asarray((cosine > np.cos(np.radians(self.radius))) | (self.radius >= 180))

    def room_around(self, center: PositionLike) -> float:
        """The radius in deg of the widest cone about `center` in this one; negative outside it."""
        if self.radius >= 180:
            return 180.0
        return self.radius - float(separation(directions_of(center), self.center))

    def covers(self, other: "Cone") -> bool:
        """Whether all of `other` is inside, give or take the 1e-4 deg to which headers round."""
        return self.room_around(other.center) >= min(other.radius, 180) - _HEADER_ROUNDING

    def touches(self, other: "Cone") -> bool:
        """Whether the two cones overlap."""
        return self.room_around(other.center) > -other.radius

    def spiral(self, count: int, shift: Floats, among: slice = slice(None)) -> Floats:
        """`count` evenly spread directions in the cone, or those `among` them: a Fibonacci spiral.

        With `shift` drawn uniformly from the unit square, the points are uniform on the sphere.
        """
        index = np.arange(*among.indices(count))
        depth = (index + shift[0]) * (self.solid_angle / (2 * np.pi * count))  # 1 - cos(angle)
        turns = index * ((np.sqrt(5) - 1) / 2) + shift[1]
        azimuth = 2 * np.pi * (turns - np.floor(turns))
        across = np.sqrt(depth * (2 - depth))
        local = np.array([across * np.cos(azimuth), across * np.sin(azimuth), 1 - depth])
        return np.asarray(np.einsum("ax,an->xn", local_axes(self.center), local))


ALL_SKY = Cone(0.0, 0.0, 180.0)
