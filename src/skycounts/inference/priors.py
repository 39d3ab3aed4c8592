"""Priors of single parameters."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError


class Prior(ABC):
    """A normalised distribution between `low` and `high`."""

    low: float
    high: float

    @property
    def least_scale(self) -> float:
        """A change that is small for this parameter, even where its value is 0."""
        return float(np.ptp(self.quantile(np.array([0.01, 0.02]))))

    @abstractmethod
    def quantile(self, share: Floats) -> Floats:
        """The value below which `share` of the prior lies."""

    def scaled(self, factor: float) -> Self:
        """The prior of `factor` times the parameter."""
        return type(self)(**{key: factor * value for key, value in vars(self).items()})


@dataclass(frozen=True)
class Uniform(Prior):
    low: float
    high: float

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf:
            raise InputError(f"a uniform prior needs low < high, not [{self.low}, {self.high}].")

    def quantile(self, share: Floats) -> Floats:
        return self.low + (self.high - self.low) * share


@dataclass(frozen=True)
class LogUniform(Prior):
    """Uniform in the logarithm. The bounds are the values themselves, not their logarithms."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not 0 < self.low < self.high < math.inf:
            raise InputError(
                f"a log-uniform prior needs 0 < low < high, not [{self.low}, {self.high}]. "
                "Give the values, not their logarithms."
            )

    def quantile(self, share: Floats) -> Floats:
        return np.asarray(self.low * (self.high / self.low) ** share)


@dataclass(frozen=True)
class Gaussian(Prior):
    """Cut at `low` and `high`, and normalised between them."""

    mean: float
    sigma: float
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        if not (math.isfinite(self.mean) and 0 < self.sigma < math.inf and self.low < self.high):
            raise InputError("a Gaussian prior needs a finite mean, sigma > 0 and low < high.")
        if not self.low <= self.mean <= self.high:
            raise InputError(
                f"the mean {self.mean:g} of a Gaussian prior is outside the allowed values, "
                f"{self.low:g} to {self.high:g}."
            )

    def within(self, low: float, high: float) -> Self:
        return replace(self, low=max(self.low, low), high=min(self.high, high))

    @property
    def _cut_shares(self) -> tuple[float, float]:
        below, upto = ndtr((np.array([self.low, self.high]) - self.mean) / self.sigma)
        return float(below), float(upto - below)

    def quantile(self, share: Floats) -> Floats:
        below, inside = self._cut_shares
        pull = ndtri(np.clip(below + inside * share, 1e-16, 1 - 1e-16))
        return np.asarray(np.clip(self.mean + self.sigma * pull, self.low, self.high))
