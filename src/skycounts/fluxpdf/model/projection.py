"""Physical models of the sky as components: averaged over pixels, and through the PSF."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import pieces, thread_map
from skycounts.emission.galaxy.galactic_sources import GalacticSources, MeanSourceCounts
from skycounts.emission.galaxy.sightlines import GALACTIC_CENTER, Brightness, SphericalBrightness
from skycounts.fluxpdf.model.components import Population, Template
from skycounts.fluxpdf.observation import LazyMap, Map, Observation
from skycounts.inference.parameters import Value
from skycounts.sky.frames import rotate
from skycounts.sky.maps.healpix import HealpixGrid, require_healpix
from skycounts.sky.psf import RadialPSF
from skycounts.sky.sphere import separation

_CUSP_PIXELS = 4  # the radius, in pixels, within which a cusp is treated apart
_CUSP_RINGS, _CUSP_POINTS = 2**10, 2**20


def lattice(size: int, dimensions: int) -> Floats:
    """Evenly spread points of the unit cube, shape (dimensions, size)."""
    from scipy.stats import qmc

    return np.asarray(qmc.Sobol(dimensions, rng=0).random(size).T)


def blurred(
    grid: HealpixGrid, psf: RadialPSF | None, vectors: Floats, share: Floats, turns: Floats
) -> Floats:
    """Each vector moved by the radius that holds `share` of the PSF."""
    return vectors if psf is None else grid.displaced(vectors, psf.containment_radius(share), turns)


def radial(psf: object) -> RadialPSF | None:
    if not isinstance(psf, RadialPSF | None):
        raise InputError("this needs a radial PSF or none, and not just rho(f).")
    return psf


@dataclass(frozen=True, eq=False)
class ScaledMap(LazyMap):
    source: Map
    factor: Map
    observation: Observation

    def values_at(self, pixels: Ints) -> Floats:
        source, factor = (self.observation.values_at(m, pixels) for m in (self.source, self.factor))
        return source * factor


def shape_template(flux: Map, observation: Observation, norm: Value) -> Template:
    """A flux map up to a factor, as a template whose `norm` is its counts in the mean pixel."""
    exposed = observation.exposure_map is not None
    mean = np.mean(observation.take(flux) * observation.relative_exposure)
    if not mean > 0:
        raise InputError("it is zero all over the region. Is it in the frame that it states?")
    factor = 1 / mean / (observation.mean_exposure if exposed else 1)
    return Template(
        ScaledMap(flux, factor, observation), norm, units="flux" if exposed else "counts"
    )


class FluxMaps:
    """The flux of several kinds of `Brightness` in each pixel, after the PSF if there is one.

    Each pixel is a quasi-random mean over points in it, moved by the PSF. That would miss a cusp,
    so the flux above the level at a few pixels from the centre is thrown outward instead. All kinds
    share those points, which makes more of them cheap, and their differences free of noise.
    """

    def __init__(self, kinds: Sequence[Brightness], grid: object, psf: object = None) -> None:
        self._kinds, self.psf = kinds, radial(psf)
        spheres = [kind for kind in kinds if isinstance(kind, SphericalBrightness)]
        self._spheres = spheres if len(spheres) == len(kinds) else []
        self.grid = require_healpix(grid, "a physical model")
        self._cusp_radius = min(_CUSP_PIXELS * self.grid.pixel_size, 60)
        self._center = rotate(GALACTIC_CENTER[:, None], "galactic", self.grid.frame)
        self._known = np.full((len(kinds), self.grid.size), np.nan)

    def row_at(self, row: int, pixels: Ints) -> Floats:
        new = pixels[np.isnan(self._known[0, pixels])]
        if len(new):
            nodes = lattice(8 if self.psf is None else 128, 4)
            # Opposite pairs of points cancel the gradient across the pixel.
            nodes = np.c_[nodes, [1 - nodes[0], 1 - nodes[1], nodes[2], nodes[3] + 0.5]]
            parts = pieces(len(new), 2**17 // nodes.shape[1])
            flux = np.hstack(thread_map(lambda at: self._means(new[at], nodes), parts))
            cusps = self._cusps[:, new] if self._spheres and self._sees_center(new) else 0
            self._known[:, new] = flux * (4 * np.pi / self.grid.size) + cusps
        return np.asarray(self._known[row, pixels])

    def _means(self, pixels: Ints, nodes: Floats) -> Floats:
        dx, dy, share, turns = nodes
        points = self.grid.vectors(pixels[:, None], dx, dy)
        points = blurred(self.grid, self.psf, points, share, turns).reshape(3, -1)
        directions = rotate(points, self.grid.frame, "galactic")
        if self._spheres:
            angle = np.maximum(separation(directions, GALACTIC_CENTER), self._cusp_radius)
            intensities = [sphere.intensity_at(angle) for sphere in self._spheres]
        else:
            intensities = [kind.intensity(directions) for kind in self._kinds]
        return np.asarray(np.reshape(intensities, (len(self._kinds), len(pixels), -1)).mean(axis=2))

    def _sees_center(self, pixels: Ints) -> bool:
        reach = 0 if self.psf is None else float(self.psf.containment_radius(1 - 1 / _CUSP_POINTS))
        nearest = separation(self.grid.vectors(pixels), self._center[:, 0]).min()
        return bool(nearest <= self._cusp_radius + reach + 2 * self.grid.pixel_size)

    @cached_property
    def _cusps(self) -> Floats:
        angle = np.geomspace(1e-9, self._cusp_radius, _CUSP_RINGS)
        cone = 4 * np.pi * np.sin(np.radians(angle) / 2) ** 2
        above = [s.flux_within(angle) - s.intensity_at(angle[-1:]) * cone for s in self._spheres]
        within = np.maximum.accumulate(np.maximum(above, 1e-300), axis=1)
        # The points follow the mean profile, and each kind gives them weights of its own.
        typical = np.mean(within / within[:, -1:], axis=0)
        rank, turns, share, blur_turns = lattice(_CUSP_POINTS, 4)
        points = self.grid.displaced(self._center, np.interp(rank, typical, angle), turns)
        landed = self.grid.pixels_at(blurred(self.grid, self.psf, points, share, blur_turns))
        ring = np.searchsorted(typical, rank)
        weights = np.diff(within, prepend=0) / np.maximum(np.diff(typical, prepend=0), 1e-300)
        thrown = [np.bincount(landed, row[ring], self.grid.size) for row in weights]
        return np.array(thrown) / _CUSP_POINTS


@dataclass(frozen=True, eq=False)
class FluxRow(LazyMap):
    maps: FluxMaps
    row: int

    def values_at(self, pixels: Ints) -> Floats:
        return self.maps.row_at(self.row, pixels)


class FluxMap(FluxRow):
    """The flux of one `Brightness` in each pixel: see `FluxMaps`."""

    def __init__(self, brightness: Brightness, grid: object, psf: object = None) -> None:
        super().__init__(FluxMaps([brightness], grid, psf), 0)


def smooth_emission(
    brightness: Brightness, observation: Observation, norm: Value = 1.0
) -> Template:
    """A physical model as a template: averaged over each pixel, and through the PSF.

    Parameters
    ----------
    brightness
        In photons / cm2 / s / sr, such as `emission.NFW().annihilation(...)`.
    observation
        On a HEALPix grid, with an exposure.
    norm
        A number or a prior that multiplies the model.

    Examples
    --------
    >>> from skycounts import emission, fluxpdf, sky
    >>> observation = fluxpdf.Observation(
    ...     sky.HealpixGrid(32), psf=None, exposure=4e10, region=sky.Region(radius=(5, 10))
    ... )
    >>> halo = emission.NFW().annihilation("35 GeV", "1.7e-26 cm3 / s", photons=1.7)
    >>> model = fluxpdf.SkyModel(observation, {"halo": fluxpdf.smooth_emission(halo, observation)})
    >>> model.mean_maps([])["halo"].shape == (len(observation),)
    True
    """
    return Template(FluxMap(brightness, observation.grid, observation.psf), norm, units="flux")


def galactic_directions(observation: Observation, pixels: Ints) -> Floats:
    return observation.healpix.directions_in(pixels, frame="galactic")


def mean_source_counts(
    sources: GalacticSources, observation: Observation, total_counts: float = 1.0
) -> MeanSourceCounts:
    """The mean dN/dS of the sources in the region, if they give `total_counts` photons there.

    Returns
    -------
    MeanSourceCounts
        Its `moment(order, above)` sums S^order over the brighter sources, and its
        `broken_power_law()` is the `emission.SourceCounts` that fits best.
    """
    return _mean_source_counts(
        sources, FluxMap(sources.density.brightness(), observation.grid), observation, total_counts
    )


def _mean_source_counts(
    sources: GalacticSources, density: FluxMap, observation: Observation, total_counts: float = 1.0
) -> MeanSourceCounts:
    flux = observation.take(density)
    if not flux.max() > 1e-200:
        raise InputError("none of these sources lies in the region. Raise their radius.")
    counts = flux * total_counts / np.sum(flux * observation.relative_exposure)
    directions = galactic_directions(observation, observation.pixels)
    exposure, parts = observation.mean_exposure, pieces(len(counts), 2048)
    numbers = [sources.numbers(directions[:, at], counts[at], exposure).sum(axis=0) for at in parts]
    scale = sources.counts_per_luminosity(exposure)
    return MeanSourceCounts(sources.luminosity, np.sum(numbers, axis=0), scale)


def galactic_population(
    sources: GalacticSources, observation: Observation, total_counts: Value
) -> Population:
    """Sources placed in space, which give `total_counts` photons in the region.

    Likelihoods use the broken power law that fits their mean dN/dS. Mock skies draw distances and
    luminosities.
    """
    density = FluxMap(sources.density.brightness(), observation.grid)
    fitted = _mean_source_counts(sources, density, observation).broken_power_law()
    return Population(
        density,
        units="flux",
        total_counts=total_counts,
        breaks=fitted.breaks.tolist(),
        slopes=fitted.slopes.tolist(),
        in_space=sources,
    )
