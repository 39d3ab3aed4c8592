"""HEALPix grids and maps. In memory every map is in RING order."""

import math
from dataclasses import dataclass
from typing import Literal

import astropy_healpix
import numpy as np
from numpy.typing import ArrayLike

from skycounts.core.arrays import Bools, Complexes, Floats, Ints, frozen
from skycounts.core.errors import InputError, unknown
from skycounts.sky.frames import Frame as Frame
from skycounts.sky.frames import rotate
from skycounts.sky.sphere import ALL_SKY, Cone, local_axes, unit_vectors

Ordering = Literal["ring", "nested"]

MAX_NSIDE = 2048
_SQUARE = (0, 0), (1, 0), (1, 1), (0, 1)
_UNSEEN = -1.6375e30  # HEALPix's mark for a pixel without data


def as_frame(name: str) -> Frame:
    """The frame that a configuration or a FITS header means by `name`."""
    if name.lower() in ("galactic", "gal", "g"):
        return "galactic"
    if name.lower() in ("icrs", "equatorial", "celestial", "cel", "equ", "c", "q", "fk5"):
        return "icrs"
    raise unknown("frame", name, ["galactic", "icrs", "equatorial"])


def as_ordering(name: str) -> Ordering:
    if name.lower() == "ring":
        return "ring"
    if name.lower() in ("nested", "nest"):
        return "nested"
    raise unknown("ordering", name, ["ring", "nested"])


@dataclass(frozen=True)
class HealpixGrid:
    """The pixels of one resolution in one frame."""

    nside: int
    frame: Frame = "galactic"

    def __post_init__(self) -> None:
        if not 1 <= self.nside <= MAX_NSIDE or self.nside & (self.nside - 1):
            raise InputError(f"nside must be a power of two up to {MAX_NSIDE}, not {self.nside}.")
        object.__setattr__(self, "frame", as_frame(self.frame))

    def __str__(self) -> str:
        return f"nside {self.nside} ({self.size} pixels, {self.frame})"

    @property
    def shape(self) -> tuple[int]:
        return (self.size,)

    @property
    def cone(self) -> Cone:
        return ALL_SKY

    @property
    def rim(self) -> Floats:
        return np.empty((3, 0))

    @property
    def directions(self) -> Floats:
        return self.directions_in(np.arange(self.size))

    def directions_in(
        self, pixels: Ints, dx: ArrayLike = 0.5, dy: ArrayLike = 0.5, frame: str = "icrs"
    ) -> Floats:
        return rotate(self.vectors(pixels, dx, dy), self.frame, frame)

    def pixels_of(self, lon: Floats, lat: Floats) -> Ints:
        return self.pixels_at(unit_vectors(lon, lat))

    def nearest_pixels(self, directions: Floats) -> Ints:
        return self.pixels_at(rotate(directions, "icrs", self.frame))

    def contains(self, directions: Floats) -> Bools:
        return np.asarray(np.isfinite(directions[0]))

    def inside(self, cone: Cone | None) -> Bools:
        inside = np.ones(self.size, dtype=bool)
        for corner in _SQUARE if cone else ():
            corners = self.directions_in(np.flatnonzero(inside), *corner)
            inside[inside.copy()] = (cone or ALL_SKY).contains(corners)
        return inside

    @property
    def size(self) -> int:
        return 12 * self.nside**2

    @property
    def pixel_size(self) -> float:
        """The square root of a pixel's area, in deg."""
        return math.degrees(math.sqrt(4 * math.pi / self.size))

    def vectors(self, pixels: Ints, dx: ArrayLike = 0.5, dy: ArrayLike = 0.5) -> Floats:
        """Unit vectors, shape (3, ...), of the point (dx, dy) of each pixel's unit square."""
        return np.array(astropy_healpix.healpix_to_xyz(pixels, self.nside, dx, dy, order="ring"))

    def pixels_at(self, vectors: Floats) -> Ints:
        return np.asarray(astropy_healpix.xyz_to_healpix(*vectors, self.nside, order="ring"))

    def displaced(self, vectors: Floats, angle: Floats, turns: Floats) -> Floats:
        """Each vector moved by `angle` deg, in a direction given as a share of a full turn."""
        x, y, z = vectors
        across = np.maximum(np.sqrt(x**2 + y**2), 1e-150)
        x, y = np.where(across > 1e-150, x / across, 1), y / across
        step, azimuth = np.sin(np.radians(angle)), 2 * np.pi * turns
        east, north = step * np.cos(azimuth), step * np.sin(azimuth)
        sideways = np.array([-east * y - north * z * x, east * x - north * z * y, north * across])
        return np.asarray(vectors * np.cos(np.radians(angle)) + sideways)

    def chord(self, angle: float) -> float:
        """The distance between two `vectors` that are `angle` deg apart."""
        return 2 * math.sin(math.radians(min(angle, 180)) / 2)

    def outlines(self, pixels: Ints) -> Complexes:
        """The corners of each pixel around its centre, as east + i north, shape (pixels, 4)."""
        corners = np.array([self.vectors(pixels, dx, dy) for dx, dy in _SQUARE])
        east, north, _ = np.einsum("axp,cxp->apc", local_axes(self.vectors(pixels)), corners)
        return np.asarray(np.degrees(east) + 1j * np.degrees(north))

    def ring_index(self, pixels: Ints, ordering: str) -> Ints:
        """The RING numbers of pixels that are numbered in `ordering`."""
        if as_ordering(ordering) == "ring":
            return pixels
        return np.asarray(astropy_healpix.HEALPix(self.nside).nested_to_ring(pixels))


def require_healpix(grid: object, job: str) -> HealpixGrid:
    """`grid`, for a `job` that only HEALPix maps allow."""
    if not isinstance(grid, HealpixGrid):
        raise InputError(f"{job} needs HEALPix maps.")
    return grid


class HealpixMap:
    """One value for each pixel of the sky; NaN where there are no data.

    Parameters
    ----------
    values
        12 nside^2 numbers. They are copied.
    frame, ordering
        "galactic" or "icrs"; "ring" or "nested". An array does not say, so there is no default.
    """

    def __init__(
        self, values: ArrayLike, *, frame: str, ordering: str, simulated: bool = False
    ) -> None:
        self.simulated = simulated
        shape = np.shape(values)
        nside = math.isqrt(math.prod(shape) // 12)
        if shape != (12 * nside**2,) or nside == 0:
            raise InputError(f"a HEALPix map is one row of 12 nside^2 values, not shape {shape}.")
        self.grid = HealpixGrid(nside, as_frame(frame))
        given: Floats = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
        ring = np.empty(self.grid.size)
        ring[self.grid.ring_index(np.arange(self.grid.size), ordering)] = given
        ring[ring < _UNSEEN * 0.999] = np.nan
        self.values: Floats = frozen(ring)

    def __repr__(self) -> str:
        return f"<HealpixMap of {self.grid}>"
