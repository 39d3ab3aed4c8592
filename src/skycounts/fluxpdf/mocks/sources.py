"""Draw the sources of one population for many mock skies at once."""

from typing import NamedTuple

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError
from skycounts.emission.galaxy.galactic_sources import GalacticSources
from skycounts.emission.galaxy.source_counts import SourceCounts
from skycounts.fluxpdf.model.projection import galactic_directions
from skycounts.fluxpdf.observation import Observation

FAINTEST = 0.02
"""Sources below this S are drawn as smooth emission: 1 in 100 of their photons has a sibling."""
_MOST_SOURCES = 2e6  # on one sky; FAINTEST is raised to keep to this
_MOST_PIXELS_IN_SPACE = 100_000


class Drawn(NamedTuple):
    sky: Ints  # which mock each source belongs to
    place: Ints  # its index among the surrounding pixels
    counts: Floats  # S, at the region's mean exposure
    distance: Floats  # kpc; NaN if the model has none


def _cells(cumulative: Floats, skies: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The sky and the cell of Poisson sources, given the cumulative means of the cells."""
    size = rng.poisson(cumulative[-1] * skies)
    steps = np.cumsum(rng.standard_exponential(size + 1))  # sorted, so that the search is quick
    cells = np.searchsorted(cumulative, steps[:-1] * (cumulative[-1] / steps[-1]))
    return rng.integers(skies, size=size), cells


class PowerLawSources:
    """Sources that follow dN/dS, with `density` as each pixel's share of those in the region."""

    def __init__(self, counts: SourceCounts, density: Floats) -> None:
        self._counts, self.density = counts, density
        crowded = counts.counts_at_rank(np.array([_MOST_SOURCES / density.sum()]))[0]
        self.faintest = max(FAINTEST, crowded)
        self._number = float(counts.number(self.faintest))
        self._cumulative = np.cumsum(density * self._number)
        self.number = float(self._cumulative[-1])

    def draw(self, skies: int, rng: np.random.Generator) -> Drawn:
        sky, place = _cells(self._cumulative, skies, rng)
        counts = self._counts.counts_at_rank((1 - rng.random(len(sky))) * self._number)
        return Drawn(sky, place, counts, np.full(len(sky), np.nan))


def require_room_in_space(pixels: int) -> None:
    if pixels > _MOST_PIXELS_IN_SPACE:
        raise InputError(
            f"sources in space are simulated on at most {_MOST_PIXELS_IN_SPACE:,} pixels, and "
            f"this region needs {pixels:,}. Narrow it, or give a population by its dN/dS."
        )


class SourcesInSpace:
    """Sources with distances and luminosities, which give the sum of S `counts` in each pixel."""

    def __init__(
        self, sources: GalacticSources, counts: Floats, region: Observation, pixels: Ints
    ) -> None:
        require_room_in_space(len(pixels))
        self._luminosity, self._shells = sources.luminosity, sources.density.shells[0]
        self._scale = sources.counts_per_luminosity(region.mean_exposure)
        numbers = sources.numbers(galactic_directions(region, pixels), counts, region.mean_exposure)
        self._share = self._luminosity.moment_above(0, FAINTEST / self._scale)
        self._cumulative = np.cumsum(numbers * self._share)
        self.number = float(self._cumulative[-1])
        bright = self._luminosity.moment_above(1, FAINTEST / self._scale) * self._scale
        self.faint_counts: Floats = np.maximum(counts - np.sum(numbers * bright, axis=1), 0)

    def draw(self, skies: int, rng: np.random.Generator) -> Drawn:
        sky, cells = _cells(self._cumulative, skies, rng)
        place, shell = np.divmod(cells, len(self._shells))
        luminosity = self._luminosity.brightest((1 - rng.random(len(sky))) * self._share[shell])
        return Drawn(sky, place, luminosity * self._scale[shell], self._shells[shell])
