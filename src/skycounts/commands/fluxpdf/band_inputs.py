"""From the settings of one energy bin to its maps, PSF, region and observation."""

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from skycounts.commands.fluxpdf.settings.band import Band, PhotonMaps, PSFSettings, RegionSettings
from skycounts.commands.settings.values import MapFile
from skycounts.core.errors import InputError, about
from skycounts.core.text_tables import read_table
from skycounts.core.units import parse_unit
from skycounts.fluxpdf.model.known_sources import catalog_mask
from skycounts.fluxpdf.observation import Observation
from skycounts.lat.energy_band import BandMaps, band_maps
from skycounts.sky.catalog import Catalog, read_catalog
from skycounts.sky.io.fitsfile import open_fits
from skycounts.sky.maps.healpix import HealpixGrid, HealpixMap
from skycounts.sky.maps.healpix_files import healpix_hdu, read_healpix
from skycounts.sky.photons.footprint import require_filled_map
from skycounts.sky.psf import GaussianPSF, KingPSF, RadialPSF, TabulatedPSF
from skycounts.sky.regions import Region
from skycounts.sky.sphere import Cone

_RADIUS_TITLES = r"r|(?!.*(bright|dens|psf|prof)).*(radi|theta|angle|offset|sep|dist).*"
_BRIGHTNESS_TITLES = (
    r"(?!.*(cumul|contain|integr|frac|dr$|dtheta$))"
    r"(f|p|y|.*(bright|dens|psf|prof|pdf|value|intens|domega|prob|weight).*)"
)


class BandInputs:
    """The files of one energy bin, each read once."""

    def __init__(self, band: Band, also: RegionSettings | None = None) -> None:
        """Maps that are made from photons cover the region `also` too."""
        self.band, self._maps, data = band, dict[MapFile, HealpixMap](), band.data
        self.notes: list[str] = []
        counts = self.map(data.counts) if data.counts else None
        self._grid = (
            counts.grid if counts else HealpixGrid(data.nside or 0, data.frame or "galactic")
        )
        exposure = self.map(data.exposure) if isinstance(data.exposure, MapFile) else data.exposure
        self.simulated = bool(counts and counts.simulated)
        with about("psf"):
            self._psf = _psf(band.psf) if band.psf else None
        if data.photons:
            made = self._from_photons(data.photons, also)
            counts, exposure, self._psf = made.counts, made.exposure, made.psf
            self.notes, self.simulated = list(made.notes), made.simulated
        with about("region"):
            self.fitted_region = self.region(band.region)
        self.observation = Observation(
            counts or self._grid,
            psf=self._psf,
            exposure=exposure,
            region=self.fitted_region,
            check_maps=data.check_maps,
        )
        if data.counts and data.check_maps and not self.simulated:
            inside = np.full(self._grid.size, np.nan)
            inside[self.observation.pixels] = self.observation.counts
            cone = Cone.around(self.fitted_region.center, self.fitted_region.radius[1])
            with about(data.counts.file):
                require_filled_map(inside, self._grid, cone, setting="data.check_maps: false")

    def _from_photons(self, photons: PhotonMaps, also: RegionSettings | None) -> BandMaps:
        from skycounts.commands.lat.observation import open_observation

        with about("region"):
            pixels = self._unmasked_pixels(self.band.region)
        with about("data.photons"):
            self.lat_observation = open_observation(photons, photons.selection)
            maps_in = partial(band_maps, self.lat_observation, self._grid)
            made = maps_in(pixels, photons.spectral_index)
        if not also:
            return made
        with about("report_region"):
            both = np.union1d(pixels, self._unmasked_pixels(also))
            return replace(maps_in(both, photons.spectral_index), psf=made.psf)

    def _unmasked_pixels(self, region: RegionSettings) -> Any:
        """With the catalogue's sources left in, since their mask waits for the PSF."""
        unmasked = region.model_copy(update={"mask_sources": None})
        return np.flatnonzero(self.region(unmasked).mask(self._grid))

    @cached_property
    def catalog(self) -> Catalog:
        if self.band.catalog is None:
            raise InputError("this needs a catalogue. Name a 4FGL file under `catalog`.")
        return read_catalog(self.band.catalog.file)

    @staticmethod
    def is_image(source: MapFile) -> bool:
        if _is_array(source.file):
            return False
        with open_fits(source.file) as hdus:
            return healpix_hdu(hdus) is None

    def map(self, source: MapFile) -> HealpixMap:
        if source not in self._maps:
            self._maps[source] = read_healpix(
                source.file,
                frame=self.band.data.frame,
                ordering=self.band.data.ordering,
                column=source.column,
                # Beside bare arrays, the two settings are about those.
                must_agree=not any(map(_is_array, self.band.paths())),
            )
        return self._maps[source]

    def region(self, region: RegionSettings) -> Region:
        given: dict[str, Any] = dict(region, center=region.center and region.center.coordinate())
        given |= {key: list(map(self.map, given[key])) for key in ("exclude", "include")}
        if mask := given.pop("mask_sources"):
            with about("mask_sources"):
                given["exclude"].append(
                    catalog_mask(self.catalog, self._grid, self._psf, **dict(mask))
                )
        given["radius"] = [0, *region.radius][-2:]
        return Region(**given)


def _is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _psf(psf: PSFSettings) -> RadialPSF | None:
    if psf.gaussian:
        return GaussianPSF(psf.gaussian.sigma)
    if psf.king:
        return KingPSF(psf.king.sigma, psf.king.gamma, psf.king.fraction)
    return _read_psf_table(psf.table) if psf.table else None


def _read_psf_table(path: Path) -> RadialPSF:
    with about(path):
        table = read_table(path, columns=2)
        wanted = "the radius, and the brightness per solid angle"
        if table.rows.shape[1] > 2:
            raise InputError(f"a PSF table has two columns: {wanted}.")
        across, up = table.require_titles(_RADIUS_TITLES, _BRIGHTNESS_TITLES)
        radius, brightness = table.column(across, "deg"), table.rows[:, up]
        unit = parse_unit(table.units[up])
        peak = radius[brightness.argmax()]
        if (unit is not None and unit.is_equivalent("1/deg")) or brightness[
            0
        ] < brightness.max() / 2:
            raise InputError(
                f"its values, which peak at {peak:g} deg, look like photons in each ring or within "
                f"each radius. A PSF table has {wanted}."
            )
        return TabulatedPSF(radius, brightness)
