"""The diffuse light of a field on a grid of cells, and its level around any place."""

import numpy as np

from skycounts.backgrounds.sampling import ApertureSamples, clear_of
from skycounts.core.arrays import Bools, Floats
from skycounts.core.errors import InputError
from skycounts.core.kernels import kernel
from skycounts.sky.sphere import local_axes, project, unproject

_MAX_CELLS_ACROSS = 128
_SOURCE_MASK = 0.4  # deg: around every source, however faint
_MAX_SOURCE_LIGHT = 0.3  # of the background, in a cell that is used
_RING_EDGES = np.array([0, 0.7, 1.5, 2.7, 5])  # beyond the guard, in aperture diameters
_STEADYING = 10.0  # photons at the field's level that every ring is given


class DiffuseMap:
    """Cells of equal area that are clear of sources and of left-out apertures.

    `spectrum` holds the diffuse photons of each bin in an aperture with the exposure of the
    field's centre. `levels` compares the sky around a place with it.
    """

    def __init__(self, samples: ApertureSamples, guard: float, exposure: bool) -> None:
        field, radius = samples.field, samples.sampling.aperture_radius
        self._samples, self._axes = samples, local_axes(field.center)
        half = 2 * np.sin(np.radians(field.radius) / 2)
        across = min(int(np.ceil(4 * field.radius / radius)), _MAX_CELLS_ACROSS)
        side = 2 * half / across
        east, north = (np.indices((across, across)).reshape(2, -1) + 0.5) * side - half
        whole = np.flatnonzero(np.hypot(east, north) < half - side * 0.71)
        cells, margin = unproject(self._axes, east[whole], north[whole]), np.degrees(side) * 0.75
        light = samples.source_light.in_circles(cells, np.degrees(side) / np.sqrt(np.pi))
        background = samples.source_light.background.sum() * np.degrees(side) ** 2
        used = self._unmasked(cells, margin) & (light.sum(axis=1) < _MAX_SOURCE_LIGHT * background)
        if not used.any():
            raise InputError("bright sources outshine the whole field. Widen field_radius.")

        offsets = project(self._axes, samples.photons.directions) + half
        column, row = np.clip(offsets // side, 0, across - 1)
        slots = (column * across + row).astype(int) * len(samples.bins) + samples.labels
        counts = np.bincount(slots, minlength=across**2 * len(samples.bins))
        diffuse = counts.reshape(across**2, -1)[whole[used]] - light[used]
        self._uses_exposure = exposure
        self._cells = np.ascontiguousarray(cells[:, used])
        aperture = 4 * np.pi * np.sin(np.radians(radius) / 2) ** 2
        sizes = self.exposure(self._cells) * side**2 / aperture
        self.n_apertures = float(used.sum() * side**2 / aperture)
        self.spectrum = _steadied(diffuse.sum(axis=0), sizes.sum(axis=0), samples.bins.centers)
        self._found, self._expected = diffuse.sum(axis=1), sizes @ self.spectrum
        self.edges: Floats = max(guard, radius) + margin + 2 * radius * _RING_EDGES

    def _unmasked(self, cells: Floats, margin: float) -> Bools:
        samples = self._samples
        masks = samples.left_out
        radii = np.full(masks.shape[1], samples.sampling.aperture_radius + margin)
        if (catalog := samples.catalog) is not None:
            sizes = np.where(catalog.extent > 0, catalog.extent + 2 * _SOURCE_MASK, _SOURCE_MASK)
            reach = np.radians(np.minimum(samples.field.radius + sizes, 180))
            near = samples.field.center @ catalog.directions > np.cos(reach)
            masks, radii = np.c_[masks, catalog.directions[:, near]], np.r_[radii, sizes[near]]
        return clear_of(cells, masks, radii)

    def exposure(self, directions: Floats) -> Floats:
        """As a share of that at the field's centre, shape (directions, bins); 1 if unknown."""
        samples, instrument = self._samples, self._samples.instrument
        known = instrument and (instrument.livetime or instrument.exposure_cube)
        if not (self._uses_exposure and instrument and known):
            return np.ones((directions.shape[1], len(samples.bins)))
        places = np.c_[samples.field.center, directions]
        values = instrument.exposure(places, samples.bins.centers).T
        if not (values > 0).all():
            raise InputError("part of the field has no exposure. Use a longer time.")
        return np.asarray(values[1:] / values[0])

    def levels(self, centers: Floats) -> Floats:
        """The brightness from the guard out to each of the `edges`, over the field's: (n, edges).

        The last column is the whole field's own, 1.
        """
        rows, cosines = np.ascontiguousarray(centers.T), np.cos(np.radians(self.edges.clip(0, 180)))
        sums = _ring_sums(rows, self._cells, self._found, self._expected, cosines)
        found, expected = np.moveaxis(sums[:, 1:] - sums[:, :1], 2, 0) + _STEADYING
        return np.column_stack([np.maximum(found / expected, 0.05), np.ones(len(sums))])


def _steadied(counts: Floats, sizes: Floats, energy: Floats) -> Floats:
    """`counts` over `sizes`, with nearly empty bins drawn towards the likeliest power law."""
    counts = np.maximum(counts, 0) + 0.5 / len(counts)
    laws = sizes * (energy / energy[0]) ** np.linspace(-4, 2, 121)[:, None]
    laws *= counts.sum() / laws.sum(axis=1, keepdims=True)
    law = laws[np.argmax(np.log(laws) @ counts)]
    weight = 1 / (law + 1)  # a prior of at most one photon
    return np.asarray((counts + weight * law) / (1 + weight) / sizes)


@kernel
def _ring_sums(
    centers: Floats, cells: Floats, found: Floats, expected: Floats, cosines: Floats
) -> Floats:
    """`found` and `expected` within each radius of each centre, shape (centres, radii, 2)."""
    sums = np.zeros((len(centers), len(cosines), 2))
    near = np.empty(len(found))
    for center in range(len(centers)):
        x, y, z = centers[center, 0], centers[center, 1], centers[center, 2]
        for cell in range(len(near)):
            near[cell] = x * cells[0, cell] + y * cells[1, cell] + z * cells[2, cell]
        for radius in range(len(cosines)):
            first, second, limit = 0.0, 0.0, cosines[radius]
            for cell in range(len(near)):
                inside = 1.0 if near[cell] > limit else 0.0
                first += inside * found[cell]
                second += inside * expected[cell]
            sums[center, radius, 0], sums[center, radius, 1] = first, second
    return sums
