"""A photon list that stands in for a cube of counts."""

from dataclasses import replace

import numpy as np
from astropy import units as u

from skycounts.core.errors import InputError
from skycounts.core.units import QuantityLike, in_unit, unit_factor
from skycounts.sky.energy import EnergyBins
from skycounts.sky.intervals import Intervals
from skycounts.sky.maps.cubes import Cube
from skycounts.sky.photons.coverage import Coverage
from skycounts.sky.photons.photon_list import Photons
from skycounts.sky.sphere import Cone, separation

MAX_PHOTONS = 40_000_000
_EDGE_TOLERANCE = 0.01


def cube_bins(cube: Cube, energy: QuantityLike, count: int | None = None) -> EnergyBins:
    """The cube's own bins within `energy`, in MeV, give or take 1%; merged into `count` bins."""
    if not cube.binned:
        raise InputError("it holds maps at single energies, not counts in bins. An exposure?")
    energy = in_unit("MeV", energy)
    low, high = energy[0] * (1 - _EDGE_TOLERANCE), energy[1] * (1 + _EDGE_TOLERANCE)
    edges = cube.energy[(cube.energy >= low) & (cube.energy <= high)]
    if len(edges) < 2 or not np.allclose(edges[[0, -1]], energy, rtol=_EDGE_TOLERANCE):
        listed = ", ".join(f"{edge / 1e3:.4g}" for edge in cube.energy)
        raise InputError(f"the energy range must start and end on edges of its bins: {listed} GeV.")
    if count and (len(edges) - 1) % count:
        raise InputError(
            f"its {len(edges) - 1} bins in the energy range cannot be merged into {count}. "
            "Leave out energy_bins, or give a divisor."
        )
    return EnergyBins(edges[:: (len(edges) - 1) // count if count else 1] * u.MeV)


class CubePhotons:
    """The counts of a cube within `bins`, each put at a random place in its pixel.

    Counts in a circle are then Poisson about the circle's exact share of each pixel, and are the
    same on every run.
    """

    def __init__(self, cube: Cube, bins: EnergyBins) -> None:
        if unit_factor(cube.unit, "") != 1:
            raise InputError(f"its values are in {cube.unit}, not counts.")
        first, last = np.searchsorted(cube.energy, np.multiply(bins.range, 1 - 1e-9))
        counts, grid = np.asarray(cube.values[first:last]).reshape(last - first, -1), cube.grid
        blank = ~np.isfinite(counts).all(axis=0)
        planes, pixels = np.nonzero((counts != 0) & ~blank)
        numbers = counts[planes, pixels]
        if (numbers < 0).any() or (numbers % 1).any():
            raise InputError("its values are not whole counts. Is it a model or an exposure?")
        if numbers.sum(dtype=float) > MAX_PHOTONS:
            raise InputError(f"a cube is limited to {MAX_PHOTONS:,} counts in the energy range.")
        planes, pixels = (np.repeat(index, numbers.astype(int)) for index in (planes, pixels))
        dx, dy = np.random.default_rng(0).random((2, len(pixels)))
        directions = grid.directions_in(pixels, dx, dy)
        beyond = np.c_[grid.directions_in(np.flatnonzero(blank)), grid.rim]
        self.pixel_size, self._beyond = grid.pixel_size, beyond[:, np.isfinite(beyond[0])]
        self.grid = grid
        energy = cube.centers[first + planes]
        cuts = replace(cube.cuts, energy=bins.range)
        self.coverage = Coverage(
            "the cube", cuts, cube.times or Intervals.merged([0], [1]), cube.simulated
        )
        self._photons = Photons(directions, energy, (self.coverage,))

    def require_coverage(self, cone: Cone) -> None:
        """Raise unless the cube's pixels cover `cone`."""
        room = separation(self._beyond, cone.center).min(initial=360) - self.pixel_size / 2
        if not self.grid.contains(cone.center[:, None])[0]:
            room = 0
        # A tenth of a pixel lets a field be as wide as a cube that a projection has squeezed.
        if room < cone.radius - self.pixel_size / 10:
            remedy = f"A radius of {int(room * 10) / 10:g} deg would fit" if room > 0 else "Move it"
            raise InputError(f"the field ({cone}) reaches past the cube's pixels. {remedy}.")

    def photons(self, cone: Cone) -> Photons:
        """Those inside `cone`, which the cube must cover."""
        self.require_coverage(cone)
        inside = self._photons.where(cone.contains(self._photons.directions))
        filled = self.coverage.cuts.cone
        cuts = replace(
            self.coverage.cuts, cone=filled if filled and not filled.covers(cone) else cone
        )
        return replace(inside, coverage=(replace(self.coverage, cuts=cuts),))
