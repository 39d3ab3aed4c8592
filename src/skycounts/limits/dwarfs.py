"""A dwarf galaxy, and what was measured at its position."""

import math
from dataclasses import dataclass

import numpy as np

from skycounts.backgrounds.models.distributions import CountDistribution
from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError
from skycounts.core.units import scalar_in


@dataclass(frozen=True)
class Dwarf:
    """A dwarf galaxy's dark-matter halo, as seen from here.

    Parameters
    ----------
    name
        For the results.
    log10_j
        The J-factor in GeV2 / cm5 within `j_angle`; for decay, the D-factor in GeV / cm2.
    error_up, error_down
        Its errors in dex, both positive.
    scale_angle
        The NFW scale radius over the distance, as an angle or in deg. Without it, a point.
    j_angle
        An angle, or in deg.

    Examples
    --------
    >>> Dwarf("Draco", 18.83, 0.12, 0.12, scale_angle="30 arcmin").scale_angle
    0.5
    """

    name: str
    log10_j: float
    error_up: float = 0.0
    error_down: float = 0.0
    scale_angle: float | None = None
    j_angle: float = 0.5

    def __post_init__(self) -> None:
        for key in "scale_angle", "j_angle":
            if (angle := getattr(self, key)) is not None:
                object.__setattr__(self, key, scalar_in("deg", angle))
        if not 5 < self.log10_j < 30:
            raise InputError(f"{self.name}: expected log10 of the J-factor, not {self.log10_j:g}.")
        if not (0 <= self.error_up <= 5 and 0 <= self.error_down <= 5):
            raise InputError(f"{self.name}: the errors of log10 J must lie between 0 and 5.")
        if not all(0 < angle < 30 for angle in (self.j_angle, self.scale_angle or 1)):
            raise InputError(f"{self.name}: its angles must lie between 0 and 30 deg.")

    @property
    def log_errors(self) -> tuple[float, float]:
        """Down and up, in the natural logarithm."""
        return self.error_down * math.log(10), self.error_up * math.log(10)


@dataclass(frozen=True, eq=False)
class Response:
    """From photons / cm2 in bins of true energy (edges in MeV) to counts in the aperture."""

    true_edges: Floats
    matrix: Floats  # cm2 s, shape (true bins, measured bins)
    smooth: bool = True  # in true energy; False for one that steps at the edges


@dataclass(frozen=True, eq=False)
class DwarfData:
    dwarf: Dwarf
    edges: Floats  # of the measured bins, MeV
    observed: Ints
    response: Response
    pmf: Floats  # the background's chance of 0, 1, ... counts in each bin, shape (bins, counts)
    background: CountDistribution | None = None  # with the correlation between bins

    @property
    def notes(self) -> list[str]:
        reach = np.minimum(self.observed, self.pmf.shape[1] - 1)
        chances = np.where(reach == self.observed, self.pmf[np.arange(len(reach)), reach], 0)
        if chances.all():
            return []
        bins = ", ".join(str(index + 1) for index in np.flatnonzero(chances == 0))
        return [
            f"{self.dwarf.name}: no background sample has the count that was observed in bins "
            f"{bins}. Look for a source in its aperture."
        ]
