"""Diffuse Galactic emission in one band of energy, in photons / cm2 / s / sr."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.units import QuantityLike
from skycounts.emission.diffuse.cubes import read_map_cube
from skycounts.emission.galaxy.sightlines import Brightness
from skycounts.sky.frames import rotate
from skycounts.sky.io.fitsfile import open_fits
from skycounts.sky.maps.healpix import HealpixMap
from skycounts.sky.photons.photon_list import as_energy_range
from skycounts.sky.sphere import PositionLike, directions_of


class AnalyticDiffuse(Brightness):
    """A stand-in for use with no download: a slab that is brightest towards the centre.

    It has roughly the shape and level of the real sky at 2 to 12 GeV. It is not fitted to data.
    """

    def intensity(self, directions: PositionLike) -> Floats:
        """In 1 / (cm2 s sr), at a `SkyCoord` or Galactic unit vectors of shape (3, n)."""
        x, y, z = directions_of(directions, "galactic")
        inner = np.exp(-0.5 * (np.degrees(np.arctan2(y, x)) / 40) ** 2)
        return np.asarray(2.5e-7 * (0.2 + 0.8 * inner) / np.hypot(z, np.radians(0.7)))


class DiffuseBand(Brightness):
    """A Fermi map cube or a GALPROP HEALPix file, integrated over `energy`.

    Parameters
    ----------
    energy
        The band's two ends, with units.
    """

    def __init__(self, path: str | Path, energy: QuantityLike) -> None:
        self.energy = as_energy_range(energy)
        self.cube = read_map_cube(path)

    def intensity(self, directions: PositionLike) -> Floats:
        """In 1 / (cm2 s sr), at a `SkyCoord` or Galactic unit vectors of shape (3, n)."""
        icrs = rotate(directions_of(directions, "galactic"), "galactic", "icrs")
        return self.cube.integral(icrs, self.energy)


@dataclass(frozen=True, eq=False)
class MapBrightness(Brightness):
    """A HEALPix map of flux, constant within each pixel."""

    map: HealpixMap

    def intensity(self, directions: PositionLike) -> Floats:
        grid = self.map.grid
        values = self.map.values[grid.pixels_at(rotate(directions, "galactic", grid.frame))]
        return values * grid.size / (4 * np.pi)


@dataclass(frozen=True, eq=False)
class SummedBrightness(Brightness):
    parts: Sequence[Brightness]
    weights: Sequence[float]

    def intensity(self, directions: PositionLike) -> Floats:
        terms = [term.intensity(directions) for term in self.parts]
        return np.asarray(np.average(terms, 0, self.weights) * sum(self.weights))


def has_energies(path: Path) -> bool:
    """Whether a file is a map cube or GALPROP output, and not a single map."""
    if path.suffix.lower() == ".npy":
        return False
    with open_fits(path) as hdus:
        return "ENERGIES" in hdus or hdus[0].header["NAXIS"] == 3
