"""Point sources in the Galaxy: a density in space and a luminosity function. Lengths are in kpc."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import xlogy

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import pieces
from skycounts.core.units import QuantityLike, scalar_in
from skycounts.emission.galaxy import sightlines
from skycounts.emission.galaxy.luminosity import LuminosityFunction
from skycounts.emission.galaxy.sightlines import KPC, Brightness, galactic_vectors
from skycounts.emission.galaxy.source_counts import SourceCounts
from skycounts.sky.sphere import PositionLike

_SHELLS = 256


@dataclass(frozen=True, kw_only=True)
class SourceDensity(Brightness, ABC):
    """The number of sources per volume, up to a factor, out to `radius` from the centre."""

    radius: QuantityLike
    distance: QuantityLike = sightlines.SUN_DISTANCE
    _LENGTHS: ClassVar[tuple[str, ...]] = "radius", "distance"

    def __post_init__(self) -> None:
        for key in self._LENGTHS:
            object.__setattr__(self, key, scalar_in("kpc", getattr(self, key)))
            if not getattr(self, key) > 0:
                raise InputError(f"{key} must be positive, not {getattr(self, key):g} kpc.")

    @abstractmethod
    def _at(self, x: Floats, y: Floats, z: Floats) -> Floats:
        """At positions about the Galactic centre."""

    @property
    def shells(self) -> tuple[Floats, Floats]:
        """The middles and the depths of shells about the Sun. They are thinner near it."""
        near, far = max(self.distance - self.radius, 0), self.distance + self.radius
        edges = near + (far - near) * np.linspace(0, 1, _SHELLS + 1) ** 1.5
        return (edges[1:] + edges[:-1]) / 2, np.diff(edges)

    def _flux_by_shell(self, directions: Floats) -> Floats:
        """Each shell's part of the intensity, shape (directions, shells)."""
        middles, depths = self.shells
        x, y, z = directions[..., None] * middles
        return self._at(x - self.distance, y, z) * depths

    def intensity(self, directions: PositionLike) -> Floats:
        """The density's integral along each line of sight, in kpc."""
        vectors = galactic_vectors(directions)
        parts = pieces(vectors.shape[1], 2048)
        return np.concatenate([self._flux_by_shell(vectors[:, at]).sum(axis=1) for at in parts])

    def brightness(self) -> Brightness:
        """The flux of the sources per solid angle, up to a factor."""
        return self


@dataclass(frozen=True, kw_only=True)
class SphericalDensity(SourceDensity):
    """A sphere of sources about the Galactic centre, whose density falls as r^-slope.

    Parameters
    ----------
    slope
        From 0 to below 3.
    radius, distance
        Where the sphere ends, and how far its centre is from the Sun. Plain numbers are in kpc.
    """

    slope: float = 2.5
    radius: QuantityLike = 10.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.slope < 3:
            raise InputError(f"slope {self.slope:g} is outside [0, 3). From 3 the flux diverges.")

    def _at(self, x: Floats, y: Floats, z: Floats) -> Floats:
        squared = x**2 + y**2 + z**2
        density = np.maximum(squared, 1e-8) ** (-self.slope / 2)
        return np.where(squared <= self.radius**2, density, 0)

    def brightness(self) -> Brightness:
        return sightlines.SphericalBrightness(
            lambda r: r**-self.slope, self.radius, self.distance, 1
        )


@dataclass(frozen=True, kw_only=True)
class DiskDensity(SourceDensity):
    """A disk of sources, whose density is exp(-R / scale_radius - |z| / scale_height).

    Parameters
    ----------
    scale_radius, scale_height
        Plain numbers are in kpc, here and below.
    radius, distance
        How far from the centre the disk ends, and how far the Sun is.
    """

    scale_radius: QuantityLike = 5.0
    scale_height: QuantityLike = 1.0
    radius: QuantityLike = 20.0
    _LENGTHS = "radius", "distance", "scale_radius", "scale_height"

    def _at(self, x: Floats, y: Floats, z: Floats) -> Floats:
        across = np.sqrt(x**2 + y**2)
        density = np.exp(-across / self.scale_radius - np.abs(z) / self.scale_height)
        return np.where(across**2 + z**2 <= self.radius**2, density, 0)


@dataclass(frozen=True, eq=False)
class GalacticSources:
    """Point sources in space. `fluxpdf.galactic_population` makes a component of them.

    Parameters
    ----------
    density
        A `SphericalDensity` or a `DiskDensity`.
    luminosity
        A `PowerLawLuminosity` or a `LogNormalLuminosity`.

    Examples
    --------
    >>> from skycounts import emission
    >>> pulsars = emission.GalacticSources(
    ...     emission.DiskDensity(scale_height="300 pc"), emission.LogNormalLuminosity(1e35, 0.5)
    ... )
    >>> pulsars.density.scale_height
    0.3
    """

    density: SourceDensity
    luminosity: LuminosityFunction

    def counts_per_luminosity(self, exposure: QuantityLike) -> Floats:
        """S over L in each shell, for an exposure in cm2 s."""
        return scalar_in("cm2 s", exposure) / (4 * np.pi * (self.density.shells[0] * KPC) ** 2)

    def numbers(self, directions: PositionLike, counts: Floats, exposure: QuantityLike) -> Floats:
        """The sources in each shell, (directions, shells), that give `counts` in each direction."""
        flux = self.density._flux_by_shell(galactic_vectors(directions))
        share = flux / np.maximum(flux.sum(axis=1, keepdims=True), 1e-300)
        per_source = self.luminosity.mean * self.counts_per_luminosity(exposure)
        return np.asarray(counts[:, None] * share / per_source)


@dataclass(frozen=True, eq=False)
class MeanSourceCounts:
    """The dN/dS that a luminosity function gives at many distances, averaged over all skies."""

    luminosity: LuminosityFunction
    numbers: Floats  # of sources in each shell
    counts_per_luminosity: Floats

    def moment(self, order: int, above: Floats) -> Floats:
        """The sum of S^order over the sources brighter than each of `above`."""
        scale = self.counts_per_luminosity
        per_source = self.luminosity.moment_above(order, above[:, None] / scale) * scale**order
        return np.asarray(np.sum(per_source * self.numbers, axis=1))

    def broken_power_law(self) -> SourceCounts:
        """The once-broken power law that fits best, with the same total counts.

        It maximises the likelihood of the sources, from those that give the faintest 5% of the
        photons upward: fainter ones matter little, and show the low cutoff.
        """
        from scipy.optimize import minimize

        counts = np.geomspace(1e-12, 1e12, 24 * 24 + 1)
        brighter = self.moment(1, counts)
        total, left = brighter[0], brighter / brighter[0]
        edges = counts[(left < 0.95) & (left > 1e-6)]
        if len(edges) < 4:
            raise InputError("these sources are all too alike, faint or bright for a power law.")
        numbers = -np.diff(np.r_[self.moment(0, edges), 0])

        def shape(values: Floats) -> SourceCounts:
            return SourceCounts(np.ones(()), np.exp(values[:1]), values[1:])

        def misfit(values: Floats) -> float:
            expected = shape(values).moment(0, edges, np.r_[edges[1:], np.inf])
            return float(
                -xlogy(numbers, np.maximum(expected / expected.sum(), 1e-300)).sum() / numbers.sum()
            )

        start = [np.log(counts[np.argmax(left < 0.3)]), 4, 1]
        bounds = [np.log(edges[[0, -1]]), (2.01, 30), (-5, 1.99)]
        best = shape(
            minimize(misfit, start, bounds=bounds, options={"ftol": 1e-14, "gtol": 1e-9}).x
        )
        return best.scaled(total / best.total_counts())
