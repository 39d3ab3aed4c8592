"""The light that catalogue sources spread over a field, measured from the field's own photons.

Catalogue fluxes would need an exposure, and are wrong for a source that varies.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from skycounts.backgrounds.apertures import count_in_apertures
from skycounts.backgrounds.models.hidden_source import HiddenSource
from skycounts.core.arrays import Floats, frozen
from skycounts.lat.response.typical import typical_psf
from skycounts.sky.catalog import Catalog
from skycounts.sky.energy import EnergyBins
from skycounts.sky.photons.photon_list import Photons
from skycounts.sky.sphere import Cone, lon_lat, ring_share

if TYPE_CHECKING:
    from skycounts.lat.response.instrument import Instrument

LIGHT_ERROR = 0.25  # of a source's light at some distance, mostly from the PSF's

_RING_EDGES = frozen(np.r_[0, np.geomspace(0.01, 40, 256)])  # deg from a source
_RINGS = frozen((_RING_EDGES[1:] + _RING_EDGES[:-1]) / 2)
_DISTANCES = frozen(np.r_[0, np.geomspace(0.05, 40, 96)])
_LEAST_SIGNIFICANCE = 3.0
_MEDIAN_SIGNIFICANCE = 8.0  # of a catalogue's sources, as in 4FGL
_PROBES = 3000  # over the core and ring of a hidden source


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
    directions: Floats, cores: Floats, spill: Floats, hidden: Mapping[int, HiddenSource]
) -> tuple[Floats, Floats]:
    """Each source's photons and relative error, brightest first, its light taken from the others.

    `cores` holds each core's excess, its variance, and the share of the source's photons that enter
    it. `spill` is the share that enters the excess of a source at each distance.
    """
    excess, variance, share = cores.copy()
    counts, errors = np.zeros_like(excess), np.zeros(len(excess))
    for row in np.argsort(-excess.sum(axis=1), kind="stable"):
        if row in hidden:
            counts[row] = hidden[row].estimate()[0]
        elif excess[row].sum() > _LEAST_SIGNIFICANCE * np.sqrt(variance[row].sum()):
            # Each bin is shrunk by its own noise, which would otherwise pass for light.
            trusted = np.clip(1 - variance[row] / np.maximum(excess[row], 1e-9) ** 2, 0, 1)
            np.divide(excess[row] * trusted, share[row], out=counts[row], where=share[row] > 0.01)
        else:
            continue
        light = _at(spill * counts[row], angles_between(directions, directions[:, [row]])[:, 0])
        excess -= np.maximum(light, 0)
        variance += (LIGHT_ERROR * light) ** 2
        for other in (source for place, source in hidden.items() if place != row):
            distances = angles_between(other.probes, directions[:, [row]])[:, 0]
            other.allow_for(other.weights @ _at(other.shares * counts[row], distances))
    for row, source in hidden.items():  # again, now that the fainter neighbours are known
        counts[row], errors[row] = source.estimate()
    return counts, errors


def _probes(
    direction: Floats, size: float, field: Cone, holes: Floats, hole_radius: float
) -> tuple[Floats, Floats, float]:
    """Even points on the visible core and ring, their weights in the excess, and their radius."""
    ra, dec = map(float, lon_lat(direction))
    points = Cone(ra, dec, 3 * size).spiral(_PROBES, np.full(2, 0.5))
    clear = (angles_between(points, holes) > hole_radius).all(axis=1)
    points = points[:, clear & field.contains(points)]
    distances = angles_between(points, direction[:, None])[:, 0]
    core, ring = distances < size, distances > 1.5 * size
    return points, core - ring * core.sum() / max(ring.sum(), 1), 3 * size / np.sqrt(_PROBES)


@dataclass(frozen=True, eq=False)
class SourceLight:
    """Point sources, with their photons in each bin."""

    directions: Floats  # (3, sources)
    counts: Floats  # (sources, bins), over the whole sky
    errors: Floats  # (sources,): relative, of those that an aperture hides; 0 for the others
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

        The apertures at `holes` hold no photons. The core of a source inside one is widened to
        reach past its edge. A source that is clear of them, and not seen at 3 sigma, is dropped.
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

        def within(rows: slice, radius: float) -> Floats:
            """The photons, the area, and the share of the source's light: (3, sources, bins)."""
            last = np.searchsorted(_RING_EDGES, radius)
            edge, rings = float(_RING_EDGES[last]), visible[rows, :last]
            found = count_in_apertures(
                photons.directions, labels, len(bins), directions[:, rows], edge
            )
            area = rings @ np.diff(np.pi * _RING_EDGES[: last + 1] ** 2)
            return np.array(np.broadcast_arrays(found, area[:, None], rings @ psf[:, :last].T))

        def cores_of(rows: slice, size: float) -> Floats:
            core, ring = within(rows, size), within(rows, 3 * size) - within(rows, 1.5 * size)
            ratio = core[1] / np.maximum(ring[1], 1e-9)
            excess, _, share = core - ratio * ring
            return np.array([excess, core[0] + ratio**2 * ring[0] + 1, share])

        size = max(float(_RING_EDGES[np.argmax(outside[0] < 0.55)]), 0.3)
        cores, total = cores_of(slice(None), size), np.bincount(labels, minlength=len(bins))
        typical = _MEDIAN_SIGNIFICANCE * np.sqrt(
            total.sum() * (hole_radius / field.radius) ** 2 + 1
        )
        to_hole, hidden = angles_between(directions, holes).min(axis=1, initial=180), {}
        for row in np.flatnonzero(to_hole < 2 * hole_radius).tolist():
            wider = min(size + max(hole_radius - to_hole[row], 0), _RING_EDGES[-1] / 3.01)
            cores[:, row] = cores_of(slice(row, row + 1), wider)[:, 0]
            points, weights, radius = _probes(directions[:, row], wider, field, holes, hole_radius)
            probes = points, weights, _shares(psf, radius)
            hidden[row] = HiddenSource(cores[:, row], *probes, total, energy, typical)
        inner, middle, outer = (_shares(psf, size * factor) for factor in (1, 1.5, 3))
        spill = inner - (outer - middle) / (3**2 - 1.5**2)
        counts, errors = _deblended(directions, cores, spill, hidden)
        bright = counts.any(axis=1)
        rest = np.maximum(
            total - (counts * (visible @ psf.T))[bright].sum(axis=0), 0.1 * total + 0.5
        )
        area = field.solid_angle * np.degrees(1) ** 2 - holes.shape[1] * np.pi * hole_radius**2
        return cls(directions[:, bright], counts[bright], errors[bright], psf, rest / area)

    def _scaled(self, factors: Floats) -> Self:
        kept = factors > 0
        counts = self.counts[kept] * factors[kept, None]
        return replace(
            self, directions=self.directions[:, kept], counts=counts, errors=self.errors[kept]
        )

    def uncertain_part(self) -> Self:
        """The sources, each as bright as its error."""
        return self._scaled(self.errors)

    def only(self, direction: Floats) -> Self:
        """The source at this very place."""
        return self._scaled((direction == self.directions.T).all(axis=1).astype(float))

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
