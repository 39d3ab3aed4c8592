"""Luminosity functions. Luminosities are in photons / s, in the energy range of interest."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import exprel, ndtr, ndtri

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError


class LuminosityFunction(ABC):
    @abstractmethod
    def moment_above(self, order: int, luminosity: Floats | float) -> Floats:
        """The mean of L^order over all sources, counting only those above `luminosity`."""

    @abstractmethod
    def brightest(self, share: Floats) -> Floats:
        """The luminosity that `share` of the sources exceed."""

    @property
    def mean(self) -> float:
        """The mean luminosity, in photons / s."""
        return float(self.moment_above(1, 1e-300))


@dataclass(frozen=True)
class PowerLawLuminosity(LuminosityFunction):
    """dN/dL falls as L^-index between two cutoffs.

    Parameters
    ----------
    index
        From -10 to 10.
    minimum, maximum
        In photons / s, in the energy range of the maps.

    Examples
    --------
    >>> from skycounts import emission
    >>> round(emission.PowerLawLuminosity(0, 1e35, 3e35).mean / 1e35, 6)
    2.0
    """

    index: float
    minimum: float
    maximum: float

    def __post_init__(self) -> None:
        if not 0 < self.minimum < self.maximum < np.inf:
            raise InputError(
                f"the minimum luminosity, {self.minimum:g}, must be positive and below the "
                f"maximum, {self.maximum:g}."
            )
        if not abs(self.index) <= 10:
            raise InputError(f"the index must lie between -10 and 10, not {self.index:g}.")

    def _integral(self, order: int, luminosity: Floats | float) -> Floats:
        """Of (L / maximum)^(order - index), from `luminosity` to the maximum."""
        width = np.log(self.maximum / np.clip(luminosity, self.minimum, self.maximum))
        return np.asarray(width * exprel((self.index - 1 - order) * width))

    def moment_above(self, order: int, luminosity: Floats | float) -> Floats:
        return self.maximum**order * self._integral(order, luminosity) / self._integral(0, 0.0)

    def brightest(self, share: Floats) -> Floats:
        number, power = share * self._integral(0, 0.0), self.index - 1
        width = np.log1p(np.maximum(power * number, -1 + 1e-16)) / power if power else number
        return np.asarray(np.maximum(self.maximum * np.exp(-width), self.minimum))


@dataclass(frozen=True)
class LogNormalLuminosity(LuminosityFunction):
    """log10 L is Gaussian.

    Parameters
    ----------
    median
        In photons / s, in the energy range of the maps.
    sigma
        The standard deviation of log10 L, up to 3.
    """

    median: float
    sigma: float

    def __post_init__(self) -> None:
        if not (0 < self.median < np.inf and 0 < self.sigma <= 3):
            raise InputError("a log-normal needs a positive median, and 0 < sigma <= 3 dex.")

    def moment_above(self, order: int, luminosity: Floats | float) -> Floats:
        width = self.sigma * np.log(10)
        pull = (np.log(luminosity) - np.log(self.median)) / width
        whole = self.median**order * np.exp((order * width) ** 2 / 2)
        return np.asarray(whole * ndtr(order * width - pull))

    def brightest(self, share: Floats) -> Floats:
        return np.asarray(self.median * 10 ** (-self.sigma * ndtri(share)))
