"""Diffuse Galactic emission in one band of energy, in photons / cm2 / s / sr."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import astropy_healpix
import numpy as np
from astropy import units as u

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.core.units import QuantityLike
from skycounts.emission.diffuse.cubes import (
    FAINTEST,
    MapCube,
    Singles,
    read_map_cube,
    require_energies,
)
from skycounts.emission.galaxy.sightlines import Brightness
from skycounts.sky.frames import rotate
from skycounts.sky.io.fitsfile import extension, open_fits
from skycounts.sky.maps.healpix import HealpixGrid, HealpixMap, as_ordering
from skycounts.sky.photons.cuts import Range
from skycounts.sky.photons.photon_list import as_energy_range
from skycounts.sky.sphere import PositionLike, directions_of, lon_lat


class AnalyticDiffuse(Brightness):
    """A stand-in for use with no download: a slab that is brightest towards the centre.

    It has roughly the shape and level of the real sky at 2 to 12 GeV. It is not fitted to data.
    """

    def intensity(self, directions: PositionLike) -> Floats:
        """In 1 / (cm2 s sr), at a `SkyCoord` or Galactic unit vectors of shape (3, n)."""
        x, y, z = directions_of(directions, "galactic")
        inner = np.exp(-0.5 * (np.degrees(np.arctan2(y, x)) / 40) ** 2)
        return np.asarray(2.5e-7 * (0.2 + 0.8 * inner) / np.hypot(z, np.radians(0.7)))


@dataclass(frozen=True, eq=False)
class _HealpixCube(MapCube):
    """GALPROP's layout: `data` is (energy, pixel), Galactic."""

    ordering: str = "ring"

    def require_coverage(self, directions: Floats, energy: Range) -> None:
        require_energies(self.path, self.energies, energy)

    def _planes(self, directions: Floats, first: int, stop: int) -> Callable[[slice], Singles]:
        lon, lat = lon_lat(rotate(directions, "icrs", "galactic")) * u.deg
        nside = astropy_healpix.npix_to_nside(self.data.shape[1])
        pixels, weights = astropy_healpix.bilinear_interpolation_weights(
            lon, lat, nside, self.ordering
        )
        planes = [np.sum(plane[pixels] * weights, axis=0) for plane in self.data[first:stop]]
        values = np.maximum(np.array(planes, dtype=np.float32), FAINTEST)
        return lambda part: values[:, part]


class DiffuseBand(Brightness):
    """A Fermi map cube or a GALPROP HEALPix file, integrated over `energy`.

    Parameters
    ----------
    energy
        The band's two ends, with units.
    """

    def __init__(self, path: str | Path, energy: QuantityLike) -> None:
        self.energy = as_energy_range(energy)
        self.cube = _read_galprop(Path(path)) or read_map_cube(path)

    def intensity(self, directions: PositionLike) -> Floats:
        """In 1 / (cm2 s sr), at a `SkyCoord` or Galactic unit vectors of shape (3, n)."""
        icrs = rotate(directions_of(directions, "galactic"), "galactic", "icrs")
        return self.cube.integral(icrs, self.energy)


def _read_galprop(path: Path) -> MapCube | None:
    """One vector column or one column for each energy, per MeV. None if it is no HEALPix file."""
    with open_fits(path) as hdus:
        if "SKYMAP" not in hdus:
            return None
        table = extension(hdus, "SKYMAP")
        grid = HealpixGrid(int(table.header.get("NSIDE", 0)))
        energies = np.ravel(extension(hdus, "ENERGIES").data.field(0)).astype(float)
        planes = np.column_stack([table.data[name] for name in table.data.names]).T
        if planes.shape != (len(energies), grid.size) or not (np.diff(energies) > 0).all():
            raise InputError("its table is not one all-sky map for each of its rising energies.")
        if not np.isfinite(planes).all():
            raise InputError("it has blank pixels. Use the whole model.")
        ordering = as_ordering(table.header.get("ORDERING", "ring"))
        return _HealpixCube(path, energies, grid, planes, ordering)  # type: ignore[arg-type]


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
