"""The response of P8R3_SOURCE, for analyses that are given none."""

import numpy as np

from skycounts.sky.psf import KingPSF, RadialPSF

# King profiles that fit the containment of P8R3_SOURCE_V3, front and back, from 0.3 to 0.8 deg.
_KING_ENERGY = (316.0, 1e3, 3162.0, 1e4, 31623.0, 1e5)
_KING_SIGMA = (0.464, 0.188, 0.0808, 0.0433, 0.0448, 0.0506)
_KING_GAMMA = (1.47, 1.57, 1.62, 1.65, 1.83, 2.02)


def typical_psf(energy: float) -> RadialPSF:
    """At an energy in MeV, held constant beyond 0.3 and 100 GeV."""
    place = np.log(energy), np.log(_KING_ENERGY)
    return KingPSF(np.exp(np.interp(*place, np.log(_KING_SIGMA))), np.interp(*place, _KING_GAMMA))
