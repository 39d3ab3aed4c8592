"""A catalogue's sources as a mask and as a template, both following the PSF."""

from pathlib import Path

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import pieces, thread_map
from skycounts.core.units import QuantityLike, degrees
from skycounts.emission.sources.source import Source, catalog_sources, catalog_spectrum
from skycounts.fluxpdf.model.components import Template
from skycounts.fluxpdf.model.projection import blurred, lattice, radial
from skycounts.fluxpdf.observation import LazyMap, Observation
from skycounts.inference.parameters import Value
from skycounts.sky.catalog import Catalog
from skycounts.sky.frames import rotate
from skycounts.sky.maps.healpix import HealpixGrid, HealpixMap
from skycounts.sky.photons.photon_list import as_energy_range
from skycounts.sky.psf import RadialPSF

CONTAINMENT = 0.95
_REACH = 0.9999  # of the PSF: a source adds nothing farther out
# A source is thrown as a power of two of points: about 16 for each of its photons.
_FEWEST_POINTS, _MOST_POINTS = 2**10, 2**19


def catalog_fluxes(catalog: Catalog, rows: Ints, energy: QuantityLike) -> Floats:
    """Of the sources in `rows`, between two energies, in photons / cm2 / s."""
    band = as_energy_range(energy)
    return np.array([catalog_spectrum(catalog, int(row)).flux(band) for row in rows])


def catalog_mask(
    catalog: Catalog,
    grid: HealpixGrid,
    psf: RadialPSF | None,
    *,
    containment: float = CONTAINMENT,
    radius: QuantityLike = None,
) -> HealpixMap:
    """A mask for the `exclude` of a `sky.Region`: 1 at the catalogue's sources, and 0 elsewhere.

    It covers each source's own pixel, and those with centres within a radius of it. An extended
    source adds its semi-major axis to that radius.

    Parameters
    ----------
    catalog
        From `sky.read_catalog` or `sky.Catalog.from_positions`.
    grid
        The pixels of the counts.
    psf, containment
        The radius is that which holds this share of the PSF.
    radius
        An angle to use in its place.

    Examples
    --------
    >>> from astropy.coordinates import SkyCoord
    >>> from skycounts import fluxpdf, sky
    >>> vela = sky.Catalog.from_positions(SkyCoord([128.84], [-45.18], unit="deg"))
    >>> mask = fluxpdf.catalog_mask(vela, sky.HealpixGrid(64), sky.GaussianPSF("0.01 deg"))
    >>> int(mask.values.sum())
    1
    """
    from scipy.spatial import KDTree

    if not 0 < containment < 1:
        raise InputError(f"containment is a share between 0 and 1, not {containment:g}.")
    reach = float(psf.containment_radius(containment)) if psf else 0.0
    reach = reach if radius is None else degrees(radius)
    sources, masked = rotate(catalog.directions, "icrs", grid.frame), np.zeros(grid.size)
    masked[grid.pixels_at(sources)] = 1
    chords = [grid.chord(reach + extent) for extent in catalog.extent]
    for piece in pieces(grid.size, 2**20):
        centers = grid.vectors(np.arange(piece.start, piece.stop)).T
        tree = KDTree(centers, 64, compact_nodes=False, balanced_tree=False)
        masked[piece][[at for near in tree.query_ball_point(sources.T, chords) for at in near]] = 1
    return HealpixMap(masked, frame=grid.frame, ordering="ring")


class _CatalogMap(LazyMap):
    """The flux in each pixel. A source is added when a pixel in its reach is first asked for."""

    def __init__(
        self, catalog: Catalog, observation: Observation, energy: QuantityLike, folder: Path | None
    ) -> None:
        self._catalog, self._energy, self._folder = catalog, as_energy_range(energy), folder
        self._grid, self._psf = observation.healpix, radial(observation.psf)
        self._exposure, self._lattice = observation.mean_exposure, lattice(_MOST_POINTS, 3)
        self._flux, self._covered = np.zeros(self._grid.size), np.zeros(self._grid.size, bool)
        self._added = np.zeros(len(catalog), bool)

    def values_at(self, pixels: Ints) -> Floats:
        from scipy.spatial import KDTree

        if len(new := pixels[~self._covered[pixels]]):
            chord = KDTree(self._grid.directions_in(new).T).query(self._catalog.directions.T)[0]
            reach = self._psf.containment_radius(_REACH) if self._psf else 0
            near = reach + 2 * (self._catalog.extent + self._grid.pixel_size)
            [rows] = ((np.degrees(chord) < near) & ~self._added).nonzero()
            sources = catalog_sources(self._catalog, rows.tolist(), self._folder)
            spread = thread_map(self._spread, sources)
            for landed, flux in spread:  # pixels that were handed out keep their values
                self._flux[landed] += flux * ~self._covered[landed]
            self._added[rows] = self._covered[new] = True
        return self._flux[pixels]

    def _spread(self, source: Source) -> tuple[Ints, Floats]:
        flux = source.spectrum.flux(self._energy)
        wanted = np.clip(16 * flux * self._exposure, _FEWEST_POINTS, _MOST_POINTS)
        share, turns, rank = self._lattice[:, : 2 ** int(np.ceil(np.log2(wanted)))]
        if cloud := getattr(source.spatial, "cloud", None):
            chosen = np.searchsorted(np.cumsum(cloud.shares)[:-1], rank)
            origins = cloud.directions[:, chosen]
        else:
            origins = np.reshape(getattr(source.spatial, "center", ()), (3, 1))
        origins = rotate(origins, "icrs", self._grid.frame)
        landed = self._grid.pixels_at(blurred(self._grid, self._psf, origins, share, turns))
        pixels, points = np.unique(landed, return_counts=True)
        return pixels, flux * points / len(landed)


def catalog_template(
    catalog: Catalog,
    observation: Observation,
    energy: QuantityLike,
    norm: Value = 1.0,
    *,
    extended_sources: str | Path | None = None,
) -> Template:
    """The catalogue's sources as a template: each with its own spectrum, through the PSF.

    Parameters
    ----------
    catalog
        From `sky.read_catalog`.
    observation
        On a HEALPix grid, with an exposure.
    energy
        The two ends of the band of the counts, such as `["2 GeV", "20 GeV"]`.
    norm
        A number or a prior. At 1 the sources have the catalogue's fluxes.
    extended_sources
        The folder of the catalogue's extended-source archive, if such a source is near the region.
    """
    folder = None if extended_sources is None else Path(extended_sources)
    return Template(_CatalogMap(catalog, observation, energy, folder), norm, units="flux")
