"""Energy bins."""

from typing import Self

import numpy as np

from skycounts.core.arrays import Floats, Ints, frozen
from skycounts.core.errors import InputError
from skycounts.core.units import QuantityLike, mev
from skycounts.sky.photons.cuts import Range


class EnergyBins:
    """Adjacent bins. Each holds low < energy <= high, as gtselect cuts."""

    def __init__(self, edges: QuantityLike) -> None:
        self.edges: Floats = frozen(mev(edges))  # MeV
        rising = self.edges.ndim == 1 and len(self.edges) > 1 and (np.diff(self.edges) > 0).all()
        if not rising or self.edges[0] <= 0:
            raise InputError("energy bins need at least two edges, positive and rising.")

    @classmethod
    def logarithmic(cls, low: QuantityLike, high: QuantityLike, count: int) -> Self:
        from astropy import units as u

        first, last = mev([low, high])
        if not 0 < first < last or count < 1:
            raise InputError("energy bins need 0 < low < high and a positive count.")
        return cls(np.geomspace(first, last, count + 1) * u.MeV)

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def range(self) -> Range:
        return float(self.edges[0]), float(self.edges[-1])

    @property
    def centers(self) -> Floats:
        """The geometric mean of each bin's edges, in MeV."""
        return np.asarray(np.sqrt(self.edges[1:] * self.edges[:-1]))

    def index(self, energy: Floats) -> Ints:
        """The bin of each energy in MeV, or -1 outside all bins."""
        index = np.searchsorted(self.edges, energy) - 1
        return np.where(index < len(self), index, -1)
