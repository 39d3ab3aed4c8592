"""FITS images, such as those of the stellar bulge, on the pixels of an observation."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError, about
from skycounts.core.units import unit_factor
from skycounts.emission.galaxy.sightlines import Brightness, galactic_vectors
from skycounts.fluxpdf.model.components import Template, Units
from skycounts.fluxpdf.model.map_units import INTENSITY, is_counts, is_flux
from skycounts.fluxpdf.model.projection import (
    FluxMap,
    ScaledMap,
    blurred,
    lattice,
    radial,
    shape_template,
)
from skycounts.fluxpdf.observation import LazyMap, Observation
from skycounts.inference.parameters import Value
from skycounts.sky.frames import rotate
from skycounts.sky.io.fitsfile import open_fits
from skycounts.sky.maps.healpix import HealpixGrid
from skycounts.sky.maps.wcs import WcsGrid
from skycounts.sky.psf import RadialPSF
from skycounts.sky.sphere import PositionLike

_PEAK_PIXELS, _PEAK_POINTS = 200, 2**19


@dataclass(frozen=True, eq=False)
class _Image(Brightness):
    grid: WcsGrid
    values: Floats

    def intensity(self, directions: PositionLike) -> Floats:
        x, y = self.grid.position_of(rotate(galactic_vectors(directions), "galactic", "icrs"))
        framed = np.pad(self.values, 1)
        row, column = (
            np.clip(np.nan_to_num(position + 1.5), 0, size - 1).astype(int)
            for position, size in zip((y, x), framed.shape, strict=True)
        )
        return np.asarray(framed[row, column])


class ImageMap(LazyMap):
    """A FITS image of brightness, integrated over each HEALPix pixel.

    Each pixel of the image is uniform. Blank and negative ones, and the sky outside, emit nothing.
    As the map of a `Population`, give it without a PSF and with `units="flux"`.

    Parameters
    ----------
    path
        A file with a 2-D image in any projection, Galactic or equatorial.
    grid
        The pixels of the observation.
    psf
        To blur it with.
    """

    def __init__(self, path: str | Path, grid: HealpixGrid, psf: RadialPSF | None = None) -> None:
        with open_fits(path) as hdus:
            hdu = next((hdu for hdu in hdus if hdu.is_image and hdu.data is not None), None)
            if hdu is None or np.squeeze(hdu.data).ndim != 2:
                raise InputError(
                    "it holds neither a HEALPix map nor an image with two axes. A cube with "
                    "energies goes under `diffuse`."
                )
            image, self.stated_unit = (
                WcsGrid.from_header(hdu.header),
                str(hdu.header.get("BUNIT") or ""),
            )
            values = np.maximum(np.nan_to_num(np.squeeze(hdu.data).astype(float), posinf=0), 0)
        # A mean over points in each pixel would miss a sharp peak, so that is thrown outward.
        ranked = np.sort(values, axis=None)[::-1]
        rank = int(_PEAK_PIXELS * (grid.pixel_size / image.pixel_size) ** 2)
        level = ranked[rank] if rank < len(ranked) else 0
        self._base = FluxMap(_Image(image, np.minimum(values, level)), grid, psf) if level else None
        peak = np.nan_to_num(np.maximum(values - level, 0) * image.solid_angle).ravel()
        self._peak = _thrown(image, peak, grid, psf) if peak.any() else np.zeros(grid.size)

    def values_at(self, pixels: Ints) -> Floats:
        """The image's values times sr, in each of these RING pixels."""
        return self._peak[pixels] + (self._base.values_at(pixels) if self._base else 0)


def _thrown(image: WcsGrid, flux: Floats, grid: HealpixGrid, psf: RadialPSF | None) -> Floats:
    [lit] = flux.nonzero()
    within = np.r_[0, np.cumsum(flux[lit])]
    rank, dy, share, turns = lattice(_PEAK_POINTS, 4)
    index, dx = np.divmod(np.interp(rank * within[-1], within, np.arange(len(within))), 1)
    points = image.directions_in(lit[index.astype(int)], dx, dy, grid.frame)
    landed = grid.pixels_at(blurred(grid, psf, points, share, turns))
    return np.asarray(np.bincount(landed, minlength=grid.size) * within[-1] / _PEAK_POINTS)


def image_template(
    path: str | Path, observation: Observation, norm: Value = 1.0, *, units: Units = "counts"
) -> Template:
    """A FITS image as a template, with the observation's PSF and exposure applied.

    Parameters
    ----------
    path
        See `ImageMap`.
    observation
        On a HEALPix grid.
    norm
        A number or a prior.
    units
        With "counts" the image is a shape, and `norm` is its counts in the region's mean pixel.
        With "flux" it is in photons / cm2 / s / sr, or in the unit that its header states.
    """
    image = ImageMap(path, observation.healpix, radial(observation.psf))
    with about(path):
        if units == "flux":
            factor = unit_factor(image.stated_unit, INTENSITY)
            return Template(ScaledMap(image, factor, observation), norm, units="flux")
        if is_flux(image.stated_unit):
            raise InputError(
                f"its unit is '{image.stated_unit}', which is a flux. Set units to flux."
            )
        if is_counts(image.stated_unit):
            raise InputError(
                f"its unit is '{image.stated_unit}', so it has an exposure and a PSF in it. "
                "Give an image of brightness."
            )
        return shape_template(image, observation, norm)
