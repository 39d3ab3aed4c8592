"""Simulated photons in groups, thrown one by one, for the tests of pairs."""

from dataclasses import dataclass

import numpy as np

from skycounts import sky
from skycounts.emission import SourceCounts
from skycounts.fluxpdf import Observation, PhotonGroup, Population, SkyModel, Template
from skycounts.sky.frames import rotate

GRID, FINE = sky.HealpixGrid(128), sky.HealpixGrid(512)
YEAR = 3.156e7


@dataclass(frozen=True)
class Group:
    psf: sky.RadialPSF
    source_share: float
    smooth_share: float
    label: str = ""


class PhotonSky:
    """`smooth` photons and a `density` of sources, in the pixels `fine` of the grid FINE."""

    def __init__(self, observation, fine, smooth, density, groups):
        self.observation, self.groups, self.smooth = observation, groups, smooth
        self.coarse = GRID.pixels_at(FINE.vectors(fine))
        self.inside = np.isin(self.coarse, observation.pixels)
        self.density = density / density[self.inside].sum()
        corner, *others = (FINE.directions_in(fine, *at) for at in ((0, 0), (1, 0), (0, 1)))
        self._corners = np.array([corner, *(other - corner for other in others)]).transpose(2, 0, 1)

    def binned(self, values):
        return np.bincount(self.coarse, values, GRID.size)

    def _scattered(self, places, rng):
        corners, (dx, dy) = self._corners[places], rng.random((2, len(places), 1))
        points = corners[:, 0] + dx * corners[:, 1] + dy * corners[:, 2]
        return (points / np.linalg.norm(points, axis=1, keepdims=True)).T

    def _places(self, means, rng):
        return np.repeat(np.arange(len(means)), rng.poisson(means))

    def draw(self, rng, total=0.0, knee=1.0, flaring=0.0):
        """The groups, and the sum of S^2 in the region. A `flaring` source shines for one day.

        With a break `knee` of 0, the sources' `total` photons are smooth emission.
        """
        counts, glow = SourceCounts.of(1, [knee or 1], [5, -0.5]), total * (not knee) * self.density
        counts = counts.scaled(max(total * bool(knee), 1e-9) / counts.total_counts())
        number = float(counts.number(1e-3 * (knee or 1)))
        places = self._places(number * self.density, rng)
        brightness = counts.counts_at_rank(number * (1 - rng.random(len(places))))
        positions, groups = self._scattered(places, rng), []
        flares = np.where(
            rng.random(len(places)) < flaring, rng.uniform(0, YEAR, len(places)), np.nan
        )
        for group in self.groups:
            source = self._places(brightness * group.source_share, rng)
            share, turns = rng.random((2, len(source)))
            thrown = GRID.displaced(
                positions[:, source], group.psf.containment_radius(share), turns
            )
            means = self.smooth * group.smooth_share + glow * group.source_share
            smooth = self._scattered(self._places(means, rng), rng)
            times = rng.uniform(0, YEAR, len(source) + smooth.shape[1])
            burst = flares[source] + rng.uniform(0, 86400, len(source))
            times[: len(source)] = np.where(np.isnan(burst), times[: len(source)], burst)
            photons = np.hstack([thrown, smooth])
            groups.append(
                PhotonGroup(photons, group.psf, group.source_share, label=group.label, times=times)
            )
        return groups, float(np.sum(brightness[self.inside[places]] ** 2))

    def model(self, *templates):
        """With the true smooth emission, unless other maps are given."""
        maps = templates or [self.binned(self.smooth)]
        components = {f"smooth {i}": Template(values) for i, values in enumerate(maps)}
        sources = Population(self.binned(self.density), total_counts=1, breaks=[1], slopes=[5, 0])
        return SkyModel(self.observation, components | {"sources": sources})


def fine_pixels(center, radius):
    """Those of FINE in the pixels of GRID within `radius` of a SkyCoord."""
    coarse = np.flatnonzero(sky.Region(center=center, radius=radius).mask(GRID))
    dx, dy = (np.indices((4, 4)).reshape(2, -1) + 0.5) / 4
    return FINE.pixels_at(GRID.vectors(coarse[:, None], dx, dy)).ravel()


def small_field(center, radius=5.0, exclude=()):
    """600 photons a square degree, rising to the north, in four groups of very different PSFs."""
    region = sky.Region(center=center, radius=radius, exclude=exclude)
    fine = fine_pixels(center, radius + 2)
    middle = rotate(sky.Cone.around(center, 1).center[:, None], "icrs", "galactic")
    offsets = np.degrees(FINE.vectors(fine) - middle)
    smooth = 600 * FINE.pixel_size**2 * np.exp(offsets[2] / 8)
    groups = [
        Group(sky.KingPSF(0.35, 2.5), 0.35, 0.42, "low"),
        Group(sky.KingPSF(0.15, 3.0), 0.35, 0.42, "low"),
        Group(sky.KingPSF(0.12, 2.5), 0.15, 0.08, "high"),
        Group(sky.KingPSF(0.05, 3.0), 0.15, 0.08, "high"),
    ]
    density = 1 / (1 + np.sum(offsets**2, axis=0) / 16)
    return PhotonSky(Observation(GRID, psf=None, region=region), fine, smooth, density, groups)
