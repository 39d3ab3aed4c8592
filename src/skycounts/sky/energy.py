"""Energy bins."""

from typing import Self

import numpy as np
from astropy import units as u

from skycounts.core.arrays import Floats, Ints, frozen
from skycounts.core.errors import InputError
from skycounts.core.units import QuantityLike, in_unit, mev
from skycounts.sky.photons.cuts import Range


class EnergyBins:
    """Adjacent bins. Each holds low < energy <= high, as gtselect cuts.

    Parameters
    ----------
    edges
        Rising energies with a unit. The attribute `edges` holds them in MeV.

    Examples
    --------
    >>> bins = EnergyBins.logarithmic("1 GeV", "100 GeV", 2)
    >>> bins.centers.round().tolist(), bins.index([5, 50, 500] * u.GeV).tolist()
    ([3162.0, 31623.0], [0, 1, -1])
    """

    def __init__(self, edges: QuantityLike) -> None:
        self.edges: Floats = frozen(mev(edges))  # MeV
        rising = self.edges.ndim == 1 and len(self.edges) > 1 and (np.diff(self.edges) > 0).all()
        if not rising or self.edges[0] <= 0:
            raise InputError("energy bins need at least two edges, positive and rising.")

    @classmethod
    def logarithmic(cls, low: QuantityLike, high: QuantityLike, count: int) -> Self:
        """`count` bins of equal ratio between two energies with units."""
        first, last = mev([low, high])
        if not 0 < first < last or count < 1:
            raise InputError("energy bins need 0 < low < high and a positive count.")
        return cls(np.geomspace(first, last, count + 1) * u.MeV)

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def range(self) -> Range:
        """The first and the last edge, in MeV."""
        return float(self.edges[0]), float(self.edges[-1])

    @property
    def centers(self) -> Floats:
        """The geometric mean of each bin's edges, in MeV."""
        return np.asarray(np.sqrt(self.edges[1:] * self.edges[:-1]))

    def index(self, energy: QuantityLike) -> Ints:
        """The bin of each energy, or -1 outside all bins. Plain numbers are in MeV."""
        index = np.searchsorted(self.edges, in_unit("MeV", energy)) - 1
        return np.where(index < len(self), index, -1)
