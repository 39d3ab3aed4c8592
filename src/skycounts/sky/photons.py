"""Photon lists."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from skycounts.core.arrays import Bools, Floats
from skycounts.core.errors import InputError
from skycounts.core.units import QuantityLike, mev
from skycounts.sky.coverage import Coverage, require_coverage
from skycounts.sky.cuts import Cuts, Range
from skycounts.sky.intervals import Intervals
from skycounts.sky.sphere import Cone, vectors_of

if TYPE_CHECKING:
    from astropy.coordinates import SkyCoord


@dataclass(frozen=True, eq=False)
class Photons:
    """Directions and energies, with the sky and energies that the list is complete for.

    Get one from `read_photons` or `Photons.from_arrays`.
    """

    directions: Floats  # ICRS unit vectors, shape (3, n)
    energy: Floats  # MeV
    coverage: tuple[Coverage, ...]
    max_zenith: float | None = None  # deg

    @classmethod
    def from_arrays(
        cls,
        positions: "SkyCoord",
        energies: QuantityLike,
        *,
        cone: Cone | None = None,
        energy_range: QuantityLike = None,
    ) -> Self:
        """A list that is complete within `cone` and `energy_range` (default: everywhere)."""
        directions, energy = vectors_of(positions), mev(energies)
        if energy.ndim != 1 or directions.shape != (3, len(energy)):
            raise InputError("give one energy for each position, both as 1-D arrays.")
        if not np.isfinite(directions).all():
            raise InputError("some photon positions are not finite. Remove those photons.")
        cuts = Cuts(cone=cone)
        if energy_range is not None:
            cuts = replace(cuts, energy=as_energy_range(energy_range))
        coverage = Coverage("the photon list", cuts, Intervals.merged([0], [1]))
        return cls(directions, energy, (coverage,))

    def __len__(self) -> int:
        return len(self.energy)

    def where(self, keep: Bools) -> Self:
        return replace(self, directions=self.directions[:, keep], energy=self.energy[keep])

    def require_coverage(self, field: Cone, energy: Range) -> None:
        """Raise, saying what would fit, unless the list is complete in `field` and `energy`."""
        require_coverage(self.coverage, field, energy, self.max_zenith)


def as_energy_range(energy: QuantityLike) -> Range:
    """A pair of energies, in MeV."""
    limits = mev(energy)
    if limits.shape != (2,) or not 0 < limits[0] < limits[1]:
        raise InputError("an energy range is [low, high] with 0 < low < high.")
    return float(limits[0]), float(limits[1])
