"""The response of P8R3_SOURCE, for analyses that are given none."""

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.units import QuantityLike, in_unit, scalar_in
from skycounts.sky.psf import RadialPSF

# Fits to the containment of P8R3_SOURCE_V3, front and back: a King profile from 0.3 to 0.8 deg,
# and beyond that a factor (1 + (distance / width)^2)^-power, without which the wings are too high.
_CORE_RADIUS = 0.8
_ENERGY = (100.0, 316.0, 1e3, 3162.0, 1e4, 31623.0, 1e5)
_SIGMA = (1.244, 0.464, 0.188, 0.0808, 0.0433, 0.0448, 0.0506)
_GAMMA = (1.47, 1.47, 1.57, 1.62, 1.65, 1.83, 2.02)
_WIDTH = (11.0, 4.57, 2.31, 1.21, 0.314, 0.102, 0.05)
_POWER = (1.57, 1.37, 1.14, 0.943, 0.519, 0.233, 0.159)


class _TypicalPSF(RadialPSF):
    def __init__(self, energy: float) -> None:
        place = np.log(energy), np.log(_ENERGY)
        self._sigma, self._width = (np.exp(np.interp(*place, np.log(x))) for x in (_SIGMA, _WIDTH))
        self._gamma, self._power = np.interp(*place, _GAMMA), np.interp(*place, _POWER)

    def outside(self, radius: QuantityLike) -> Floats:
        angle = in_unit("deg", radius)
        king = (1 + angle**2 / (2 * self._gamma * self._sigma**2)) ** (1 - self._gamma)
        beyond = np.maximum(angle - _CORE_RADIUS, 0) / self._width
        return np.asarray(king * (1 + beyond**2) ** -self._power)


def typical_psf(energy: QuantityLike) -> RadialPSF:
    """At an energy (a plain number is in MeV), held constant beyond 0.1 and 100 GeV."""
    return _TypicalPSF(scalar_in("MeV", energy))
