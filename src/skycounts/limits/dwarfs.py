"""A dwarf galaxy, and what was measured at its position."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError


@dataclass(frozen=True)
class Dwarf:
    """`log10_j` is the J-factor in GeV2 / cm5 within `j_angle` deg; for decay, the D-factor.

    Its errors are in dex, and positive. `scale_angle` is the NFW scale radius over the distance,
    in deg; without it the halo counts as a point.
    """

    name: str
    log10_j: float
    error_up: float = 0.0
    error_down: float = 0.0
    scale_angle: float | None = None
    j_angle: float = 0.5

    def __post_init__(self) -> None:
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


class Background(Protocol):
    """The distribution of the background counts in all bins together."""

    def draw(self, size: int, rng: np.random.Generator) -> Ints:
        """Counts of shape (size, bins)."""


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
    background: Background | None = None  # with the correlation between bins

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
