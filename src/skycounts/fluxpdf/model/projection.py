"""Physical models of the sky as components: averaged over pixels, and through the PSF."""

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import pieces, thread_map
from skycounts.emission.galaxy.galactic_sources import GalacticSources, MeanSourceCounts
from skycounts.emission.galaxy.sightlines import GALACTIC_CENTER, Brightness, SphericalBrightness
from skycounts.fluxpdf.model.components import Population, Template
from skycounts.fluxpdf.observation import LazyMap, Observation
from skycounts.inference.parameters import Value
from skycounts.sky.frames import rotate
from skycounts.sky.maps.healpix import require_healpix
from skycounts.sky.psf import RadialPSF
from skycounts.sky.sphere import separation

_CUSP_PIXELS = 4  # the radius, in pixels, within which a cusp is treated apart
_CUSP_RINGS, _CUSP_POINTS = 2**10, 2**20


def _lattice(size: int, dimensions: int) -> Floats:
    """Evenly spread points of the unit cube, shape (dimensions, size)."""
    from scipy.stats import qmc

    return np.asarray(qmc.Sobol(dimensions, rng=0).random(size).T)


class FluxMap(LazyMap):
    """The flux of a `Brightness` in each pixel, after the PSF if there is one.

    Each pixel is a quasi-random mean over points in it, moved by the PSF. That would miss a cusp,
    so the flux above the level at a few pixels from the centre is thrown outward instead.
    """

    def __init__(self, brightness: Brightness, grid: object, psf: object = None) -> None:
        if not isinstance(psf, RadialPSF | None):
            raise InputError("a physical model needs a radial PSF, or none.")
        self.brightness, self.psf = brightness, psf
        self.grid = require_healpix(grid, "a physical model")
        self._cusp_radius = min(_CUSP_PIXELS * self.grid.pixel_size, 60)
        self._known = np.full(self.grid.size, np.nan)
        self._cusp: Floats | None = None

    def values_at(self, pixels: Ints) -> Floats:
        new = pixels[np.isnan(self._known[pixels])]
        if len(new):
            nodes = _lattice(8 if self.psf is None else 128, 4)
            # Opposite pairs of points cancel the gradient across the pixel.
            nodes = np.c_[nodes, [1 - nodes[0], 1 - nodes[1], nodes[2], nodes[3] + 0.5]]
            parts = pieces(len(new), 2**17 // nodes.shape[1])
            flux = np.concatenate(thread_map(lambda at: self._mean(new[at], nodes), parts))
            self._known[new] = flux * (4 * np.pi / self.grid.size) + self._cusp_flux(new)
        return self._known[pixels]

    def _blurred(self, vectors: Floats, share: Floats, turns: Floats) -> Floats:
        if self.psf is None:
            return vectors
        return self.grid.displaced(vectors, self.psf.containment_radius(share), turns)

    def _mean(self, pixels: Ints, nodes: Floats) -> Floats:
        dx, dy, share, turns = nodes
        points = self._blurred(self.grid.vectors(pixels[:, None], dx, dy), share, turns)
        directions = rotate(points.reshape(3, -1), self.grid.frame, "galactic")
        if isinstance(self.brightness, SphericalBrightness):
            angle = np.maximum(separation(directions, GALACTIC_CENTER), self._cusp_radius)
            intensity = self.brightness.intensity_at(angle)
        else:
            intensity = self.brightness.intensity(directions)
        return np.asarray(intensity.reshape(len(pixels), -1).mean(axis=1))

    def _cusp_flux(self, pixels: Ints) -> Floats | float:
        if not isinstance(self.brightness, SphericalBrightness):
            return 0.0
        center = rotate(GALACTIC_CENTER[:, None], "galactic", self.grid.frame)
        reach = 0 if self.psf is None else float(self.psf.containment_radius(1 - 1 / _CUSP_POINTS))
        nearest = separation(self.grid.vectors(pixels), center[:, 0]).min()
        if nearest > self._cusp_radius + reach + 2 * self.grid.pixel_size:
            return 0.0
        if self._cusp is None:
            angle = np.geomspace(1e-9, self._cusp_radius, _CUSP_RINGS)
            level = self.brightness.intensity_at(angle[-1:])
            flat = level * 4 * np.pi * np.sin(np.radians(angle) / 2) ** 2
            within = np.maximum.accumulate(self.brightness.flux_within(angle) - flat)
            rank, turns, share, blur_turns = _lattice(_CUSP_POINTS, 4)
            points = self.grid.displaced(center, np.interp(rank * within[-1], within, angle), turns)
            landed = self.grid.pixels_at(self._blurred(points, share, blur_turns))
            self._cusp = np.bincount(landed, minlength=self.grid.size) * within[-1] / _CUSP_POINTS
        return self._cusp[pixels]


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
    flux = observation.take(FluxMap(sources.density.brightness(), observation.grid))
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
    fitted = mean_source_counts(sources, observation).broken_power_law()
    return Population(
        FluxMap(sources.density.brightness(), observation.grid),
        units="flux",
        total_counts=total_counts,
        breaks=fitted.breaks.tolist(),
        slopes=fitted.slopes.tolist(),
        in_space=sources,
    )
