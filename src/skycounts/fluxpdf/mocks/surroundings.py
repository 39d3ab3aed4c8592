"""A region with the pixels around it, from which the PSF carries photons in."""

from collections.abc import Sequence

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import pieces
from skycounts.fluxpdf.model.sky_model import SkyModel
from skycounts.fluxpdf.model.source_terms import SourceTerm
from skycounts.fluxpdf.observation import Observation
from skycounts.sky.psf import RadialPSF

_CONTAINMENT = 0.9995


def surrounding_pixels(observations: Sequence[Observation]) -> Ints:
    """The pixels whose sources can be seen in any of these regions, in rising order."""
    from scipy.spatial import KDTree

    pixels, grid = np.unique(np.concatenate([o.pixels for o in observations])), observations[0].grid
    if any(not isinstance(o.psf, RadialPSF | None) for o in observations):
        raise InputError("mock skies place photons, so they need a radial PSF and not just rho(f).")
    radii = [
        o.psf.containment_radius(_CONTAINMENT) for o in observations if isinstance(o.psf, RadialPSF)
    ]
    if grid is None or not radii:
        return pixels
    tree, reach = KDTree(grid.vectors(pixels).T), grid.chord(float(max(radii)) + grid.pixel_size)
    near = [
        tree.query(grid.vectors(np.arange(at.start, at.stop)).T, distance_upper_bound=reach)[0]
        for at in pieces(grid.size, 2**20)
    ]
    return np.flatnonzero(np.isfinite(np.concatenate(near)))


class Surroundings:
    """One model's exposure and source densities on `pixels`, which reach past its region.

    Where a map has no usable value, the nearest pixel of the region stands in.
    """

    def __init__(self, model: SkyModel, pixels: Ints) -> None:
        self._model, self.pixels = model, pixels
        region = model.observation
        self._nearest = np.minimum(np.searchsorted(region.pixels, pixels), len(region) - 1)
        if region.grid is not None and len(pixels) > len(region):
            from scipy.spatial import KDTree

            tree = KDTree(region.grid.vectors(region.pixels).T)
            self._nearest = tree.query(region.grid.vectors(pixels).T)[1]
        self._slots = np.full(np.prod(region.shape) + 1, -1, dtype=np.int32)
        self._slots[region.pixels] = np.arange(len(region))
        exposure = np.ones(len(pixels))
        if region.exposure_map is not None:
            exposure = region.values_at(region.exposure_map, pixels) / region.mean_exposure
        self._exposed = np.isfinite(exposure) & (exposure > 0)
        self.exposure = np.where(self._exposed, exposure, region.relative_exposure[self._nearest])

    def slot(self, pixels: Ints) -> Ints:
        """Each pixel's place in the region, or -1."""
        return self._slots[pixels]

    def density(self, term: SourceTerm) -> Floats:
        """Each pixel's sources, as a share of those in the region."""
        source = 1.0 if term.component.map is None else term.component.map
        values = self._model.observation.values_at(source, self.pixels)
        counts = self._model.with_exposure(term.name, values, self.exposure)
        density = counts / self.exposure / term.density_unit
        usable = self._exposed & np.isfinite(density) & (density >= 0)
        return np.where(usable, density, term.density[self._nearest])
