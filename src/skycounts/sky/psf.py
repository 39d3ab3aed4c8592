"""Radial point-spread functions (PSFs), in the small-angle approximation."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.core.units import QuantityLike, degrees, in_unit, values_in


class RadialPSF(ABC):
    """The distribution of the angle between a photon and its source."""

    @abstractmethod
    def outside(self, radius: QuantityLike) -> Floats:
        """The share of the photons beyond each radius. Plain numbers are in deg."""

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        radius = np.r_[0, np.geomspace(1e-7, 180, 8192)]
        return 1 - self.outside(radius), radius

    def containment_radius(self, share: ArrayLike) -> Floats:
        """The radius in deg that holds `share` of the photons."""
        inside, radius = self._table
        return np.asarray(np.interp(np.asarray(share, dtype=float), inside, radius))


class GaussianPSF(RadialPSF):
    """A two-dimensional Gaussian with the standard deviation `sigma` along each axis.

    Parameters
    ----------
    sigma
        An angle; a plain number is in deg. 68% of the photons lie within 1.51 sigma.

    Examples
    --------
    >>> from astropy import units as u
    >>> round(float(GaussianPSF(0.5).outside(30 * u.arcmin)), 3)
    0.607
    """

    def __init__(self, sigma: QuantityLike) -> None:
        self.sigma = degrees(sigma)
        if self.sigma <= 0:
            raise InputError(f"the PSF's sigma must be positive, not {self.sigma:g} deg.")

    def outside(self, radius: QuantityLike) -> Floats:
        return np.exp(-0.5 * (in_unit("deg", radius) / self.sigma) ** 2)


class KingPSF(RadialPSF):
    """One King profile, (1 + r^2 / (2 gamma sigma^2))^-gamma, or a sum of several.

    This is the LAT team's convention: a large gamma gives a Gaussian of that sigma along each axis.

    Parameters
    ----------
    sigma
        The width of each profile, as an angle on the sky. Plain numbers are in deg.
    gamma
        The slope of each profile's tail, above 1.
    fraction
        Each profile's share of the photons, not of the peak. The last share may be left out.

    Examples
    --------
    >>> round(float(KingPSF("0.1 deg", gamma=2).containment_radius(0.5)), 3)
    0.2
    """

    def __init__(self, sigma: QuantityLike, gamma: ArrayLike, fraction: ArrayLike = ()) -> None:
        self.sigma = np.atleast_1d(values_in("deg", sigma, bare=True))
        self.gamma = np.atleast_1d(np.asarray(gamma, dtype=float))
        shares = np.atleast_1d(np.asarray(fraction, dtype=float))
        self.fraction = np.r_[shares, 1 - shares.sum()] if len(shares) < len(self.sigma) else shares
        if not self.sigma.shape == self.gamma.shape == self.fraction.shape:
            raise InputError("give one sigma, gamma and fraction for each King profile.")
        if not ((self.sigma > 0) & (self.gamma > 1) & np.isfinite(self.gamma)).all():
            raise InputError("a King profile needs sigma > 0 and gamma > 1.")
        if not ((self.fraction >= 0).all() and abs(self.fraction.sum() - 1) < 1e-6):
            raise InputError("the fractions of the King profiles must be shares that sum to 1.")

    def outside(self, radius: QuantityLike) -> Floats:
        total = np.zeros_like(radius := in_unit("deg", radius))
        for sigma, gamma, fraction in zip(self.sigma, self.gamma, self.fraction, strict=True):
            total += fraction * (1 + radius**2 / (2 * gamma * sigma**2)) ** (1 - gamma)
        return total


class TabulatedPSF(RadialPSF):
    """Brightness per solid angle against radius, in any unit: it is normalised here.

    The brightness is interpolated by a monotone cubic, and is zero beyond the last radius.

    Parameters
    ----------
    radius
        At least 3 rising angles. Plain numbers are in deg.
    density
        The brightness at each: dP/dOmega, not dP/dr.
    """

    def __init__(self, radius: QuantityLike, density: ArrayLike) -> None:
        from scipy.interpolate import PchipInterpolator

        radii, brightness = values_in("deg", radius, bare=True), np.asarray(density, dtype=float)
        if radii.ndim != 1 or radii.shape != brightness.shape or len(radii) < 3:
            raise InputError("a PSF table needs at least 3 radii, with one density for each.")
        if radii[0] < 0 or (np.diff(radii) <= 0).any():
            raise InputError("the radii of a PSF table must rise, from 0 or more.")
        if not (np.isfinite(brightness).all() and brightness.min() >= 0 < brightness.max()):
            raise InputError("the densities of a PSF table must be finite, >= 0 and not all 0.")
        knots = np.union1d([0], radii)
        steps = np.linspace(0, len(knots) - 1, 16 * (len(knots) - 1) + 1)
        fine = np.interp(steps, np.arange(len(knots)), knots)
        profile = PchipInterpolator(radii, brightness)(np.maximum(fine, radii[0]))
        inside = PchipInterpolator(fine, profile * fine).antiderivative()
        self._inside, self._last_radius = inside, float(radii[-1])

    def outside(self, radius: QuantityLike) -> Floats:
        inside = self._inside(np.minimum(in_unit("deg", radius), self._last_radius))
        return np.asarray(1 - inside / self._inside(self._last_radius))
