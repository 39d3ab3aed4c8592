"""The light that catalogue sources spread over a field, measured from the field's own photons.

Catalogue fluxes would need an exposure, and are wrong for a source that varies.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from skycounts.backgrounds.apertures import count_in_apertures
from skycounts.core.arrays import Floats, frozen
from skycounts.lat.response.typical import typical_psf
from skycounts.sky.catalog import Catalog
from skycounts.sky.energy import EnergyBins
from skycounts.sky.photons.photon_list import Photons
from skycounts.sky.sphere import Cone, ring_share

if TYPE_CHECKING:
    from skycounts.lat.response.instrument import Instrument

LIGHT_ERROR = 0.25  # of a source's light at some distance, mostly from the PSF's

_RING_EDGES = frozen(np.r_[0, np.geomspace(0.01, 40, 256)])  # deg from a source
_RINGS = frozen((_RING_EDGES[1:] + _RING_EDGES[:-1]) / 2)
_DISTANCES = frozen(np.r_[0, np.geomspace(0.05, 40, 96)])
_LEAST_SIGNIFICANCE = 3.0


def angles_between(first: Floats, second: Floats) -> Floats:
    """In deg, for unit vectors of shapes (3, m) and (3, n); shape (m, n)."""
    return np.asarray(np.degrees(np.arccos(np.clip(first.T @ second, -1, 1))))


def _arcs(distance: Floats, radius: float) -> Floats:
    """The share of each ring that lies in a circle of `radius` at each distance: (..., rings)."""
    return ring_share(_RINGS, distance[..., None], radius)


def _shares(psf: Floats, radius: float) -> Floats:
    """Of a source's photons, in a circle at each of the distances: (distances, bins)."""
    # The circle is cut into rings about the source, fine enough for the smallest circle.
    steps = (np.arange(32) + 0.5) / 32
    low, high = np.abs(_DISTANCES - radius)[:, None], (_DISTANCES + radius)[:, None]
    edges, middles = low + (high - low) * np.linspace(0, 1, 33), low + (high - low) * steps
    arcs, shares = ring_share(middles, _DISTANCES[:, None], radius), []
    for inside in np.cumsum(np.pad(psf, ((0, 0), (1, 0))), axis=1):
        enclosed = np.interp(edges, _RING_EDGES, inside)
        shares.append(
            enclosed[:, 0] * (radius > _DISTANCES) + (np.diff(enclosed) * arcs).sum(axis=1)
        )
    return np.transpose(shares)


def _at(table: Floats, distance: Floats) -> Floats:
    """Rows of a table against `_DISTANCES`, interpolated."""
    past, row = np.modf(np.interp(distance, _DISTANCES, np.arange(len(_DISTANCES))))
    rows = row.astype(int)
    return np.asarray(table[rows] + past[:, None] * np.diff(table, axis=0, append=0)[rows])


def _deblended(
    directions: Floats, excess: Floats, variance: Floats, share: Floats, spill: Floats
) -> Floats:
    """Each source's photons, brightest first, with its light taken from the others' `excess`.

    Of a source's photons, `share` enter its own excess, and `spill` that of one at a distance.
    """
    counts, excess, variance = np.zeros_like(excess), excess.copy(), variance.copy()
    for row in np.argsort(-excess.sum(axis=1), kind="stable"):
        if excess[row].sum() > _LEAST_SIGNIFICANCE * np.sqrt(variance[row].sum()):
            # Each bin is shrunk by its own noise, which would otherwise pass for light.
            trusted = np.clip(1 - variance[row] / np.maximum(excess[row], 1e-9) ** 2, 0, 1)
            np.divide(excess[row] * trusted, share[row], out=counts[row], where=share[row] > 0.01)
            light = _at(spill * counts[row], angles_between(directions, directions[:, [row]])[:, 0])
            excess -= np.maximum(light, 0)
            variance += (LIGHT_ERROR * light) ** 2
    return counts


@dataclass(frozen=True, eq=False)
class SourceLight:
    """Point sources, with their photons in each bin."""

    directions: Floats  # (3, sources)
    counts: Floats  # (sources, bins), over the whole sky
    psf: Floats  # (bins, rings): the share of a source's photons in each ring
    background: Floats  # (bins,): the field's other photons in a square degree

    @classmethod
    def measured(
        cls,
        photons: Photons,
        bins: EnergyBins,
        field: Cone,
        catalog: Catalog | None,
        instrument: "Instrument | None",
        holes: Floats,
        hole_radius: float,
    ) -> Self:
        """By comparing the photons in each source's core with those in a ring around it.

        The apertures at `holes` hold no photons. A source that they hide, or that is not seen at
        3 sigma, is dropped.
        """
        energy, labels = bins.centers, bins.index(photons.energy)
        outside = np.array([typical_psf(center).outside(_RING_EDGES) for center in energy])
        if instrument and (instrument.responses or instrument.psf_table):
            outside = instrument.psf(field.center, energy).outside(_RING_EDGES)
        psf, directions = -np.diff(outside), np.empty((3, 0))
        if catalog is not None:
            points = field.contains(catalog.directions) & (catalog.extent == 0)
            directions = catalog.directions[:, points]
        visible = _arcs(angles_between(directions, field.center[:, None])[:, 0], field.radius)
        visible -= _arcs(angles_between(directions, holes), hole_radius).sum(axis=1)

        def within(radius: float) -> Floats:
            """The photons, the area, and the share of the source's light: (3, sources, bins)."""
            last = np.searchsorted(_RING_EDGES, radius)
            found = count_in_apertures(
                photons.directions, labels, len(bins), directions, float(_RING_EDGES[last])
            )
            area = visible[:, :last] @ np.diff(np.pi * _RING_EDGES[: last + 1] ** 2)
            share = visible[:, :last] @ psf[:, :last].T
            return np.array(np.broadcast_arrays(found, area[:, None], share))

        size = max(float(_RING_EDGES[np.argmax(outside[0] < 0.55)]), 0.3)
        core, ring = within(size), within(3 * size) - within(1.5 * size)
        ratio = core[1] / np.maximum(ring[1], 1e-9)
        excess, variance = core[0] - ratio * ring[0], core[0] + ratio**2 * ring[0] + 1
        inner, middle, outer = (_shares(psf, size * factor) for factor in (1, 1.5, 3))
        spill = inner - (outer - middle) / (3**2 - 1.5**2)
        counts = _deblended(directions, excess, variance, core[2] - ratio * ring[2], spill)
        bright = counts.any(axis=1)
        total = np.bincount(labels, minlength=len(bins))
        rest = np.maximum(
            total - (counts * (visible @ psf.T))[bright].sum(axis=0), 0.1 * total + 0.5
        )
        area = field.solid_angle * np.degrees(1) ** 2 - holes.shape[1] * np.pi * hole_radius**2
        return cls(directions[:, bright], counts[bright], psf, rest / area)

    def in_circles(self, centers: Floats, radius: float) -> Floats:
        """The sources' photons within `radius` deg of each centre, shape (centres, bins)."""
        table, light = _shares(self.psf, radius), np.zeros((centers.shape[1], len(self.psf)))
        for direction, counts in zip(self.directions.T, self.counts, strict=True):
            light += _at(table * counts, angles_between(centers, direction[:, None])[:, 0])
        return light

    def reach(self, radius: float, share: float) -> Floats:
        """How far each source adds `share` to the background of a circle in any bin, in deg."""
        light = _shares(self.psf, radius) * self.counts[:, None]
        excess = (light / (share * np.pi * radius**2 * self.background)).max(axis=2)
        # From the outside inward, so that it rises.
        rising = np.maximum.accumulate(np.log(np.maximum(excess[:, ::-1], 1e-300)), axis=1)
        return np.array([np.interp(0, row, _DISTANCES[::-1], left=180) for row in rising])
