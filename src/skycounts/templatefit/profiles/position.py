"""The likelihood of a source's position, on a grid that adapts to its error circle."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from skycounts.core.arrays import Floats
from skycounts.lat.folding.local_response import RING_AREAS, containment_radius
from skycounts.lat.folding.point_images import PointImage
from skycounts.sky.sphere import local_axes
from skycounts.templatefit.field import BinnedField
from skycounts.templatefit.tsmap import best_amplitude

_FINE = np.linspace(-1, 1, 81)
_OFFSETS = np.array(np.meshgrid(_FINE, _FINE, indexing="ij"))
_PASSES = 9
_DEEPEST = 9.0  # the fall of ln L at which a peak ends
_WIDTH_IN_RADII = 2.0  # the grid's half-width, in 95% radii


@dataclass(frozen=True, eq=False)
class PositionMap:
    """ln L[east, north] on a square about `center`. Offsets are in its half-widths."""

    center: Floats
    half_width: float  # rad
    log_likelihood: Floats
    is_ratio: bool  # ln L is relative to no source, and so levels off at 0 far from the peak

    @cached_property
    def posterior(self) -> Floats:
        """Of a ratio only the highest peak counts: the rest of the sky has no end."""
        top = self.log_likelihood.max()
        weights = np.exp(self.log_likelihood - top)
        if self.is_ratio and top > 0:
            peaks, _ = ndimage.label(self.log_likelihood > max(top - _DEEPEST, top / 4))
            weights *= peaks == peaks.flat[self.log_likelihood.argmax()]
        return np.asarray(weights / weights.sum())

    @property
    def mean(self) -> Floats:
        return np.asarray((_OFFSETS * self.posterior).sum(axis=(1, 2)))

    @property
    def peak(self) -> Floats:
        return np.asarray(_OFFSETS.reshape(2, -1)[:, self.log_likelihood.argmax()])

    @property
    def fits_the_source(self) -> bool:
        """Whether the square holds the posterior, and resolves it."""
        wanted = _WIDTH_IN_RADII * self.radius(self.mean, 0.95)
        return bool(0.55 < wanted < 1.1 and np.hypot(*self.mean) < 0.25)

    def direction(self, offset: Floats) -> Floats:
        return _direction(local_axes(self.center), *(offset * self.half_width))

    def radius(self, about: Floats, share: float, axes: Floats | None = None) -> float:
        """Of the circle that holds `share` of the posterior; or the scale of the ellipse `axes`."""
        offsets = _OFFSETS.reshape(2, -1) - about[:, None]
        distances = np.hypot(*(offsets if axes is None else np.linalg.solve(axes, offsets)))
        order = np.argsort(distances)
        return float(np.interp(share, self.posterior.ravel()[order].cumsum(), distances[order]))

    def ellipse(self, about: Floats, share: float) -> Floats:
        """The semi-axes, minor first, as columns: shaped by the moments, and holding `share`."""
        offsets = _OFFSETS.reshape(2, -1) - about[:, None]
        variances, directions = np.linalg.eigh((offsets * self.posterior.ravel()) @ offsets.T)
        axes = directions * np.sqrt(np.maximum(variances, 1e-6))
        return np.asarray(axes * self.radius(about, share, axes))


def _direction(axes: Floats, east: float, north: float) -> Floats:
    return np.asarray(np.array([east, north, np.sqrt(1 - east**2 - north**2)]) @ axes)


def map_position(
    field: BinnedField,
    image: PointImage,
    counts: Floats,
    rest: Floats,
    *,
    free_norm: bool = False,
    nodes: int = 11,
) -> PositionMap:
    """Move `image`, which has `counts` in each plane, over a model that expects `rest`.

    `rest` is in the voxels that hold photons. `nodes` trial positions lie along each side.
    """
    mean_psf = np.average(image.density * RING_AREAS, 0, counts + 1e-300)
    psf_radius, pixels = float(containment_radius(mean_psf, 0.68)), field.fitted_cells
    # Only this patch of the field is asked, its empty pixels included.
    voxels, reach = field.voxels, max(np.clip(3 * psf_radius, 1, 4), 1.5 * psf_radius * free_norm)
    patch = np.cos(np.radians(reach) + 2 * pixels.size)
    pixels = pixels.take(np.flatnonzero(image.center @ pixels.centers > patch))
    near = np.flatnonzero(image.center @ voxels.cells.centers > patch)
    cells, planes, photons = voxels.cells.take(near), voxels.planes[near], voxels.counts[near]
    scale, single = counts[planes] / np.maximum(rest[near], 1e-18), photons.astype(np.float32)

    def log_likelihood(direction: Floats) -> float:
        moved = image.moved(direction)
        ratios, total = scale * moved.at(cells, planes), float(counts @ moved.total(pixels))
        norm = best_amplitude(ratios.astype(np.float32), single, total)[0] if free_norm else 1.0
        return float(np.einsum("v,v", photons, np.log1p(norm * ratios)) - norm * total)

    center, widest = image.center, np.radians(np.clip(2 * psf_radius, 0.5, 2))
    width = min(max(np.radians(psf_radius) / 3, field.fitted_cells.size), widest)
    for _ in range(_PASSES):
        axes, steps = local_axes(center), np.linspace(-width, width, nodes)
        values = [[log_likelihood(_direction(axes, x, y)) for y in steps] for x in steps]
        fine = ndimage.zoom(values, len(_FINE) / nodes, mode="nearest")
        scan = PositionMap(center, width, fine, free_norm)
        if scan.fits_the_source:
            break
        wanted = _WIDTH_IN_RADII * scan.radius(scan.mean, 0.95)
        center, at_edge = scan.direction(scan.mean), abs(scan.mean).max() > 0.8
        width = min(width * (2 if at_edge else np.clip(1.15 * wanted, 0.15, 2)), widest)
    return scan
