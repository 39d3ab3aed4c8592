"""Emission of the Galaxy, summed along lines of sight. Lengths are in kpc, and angles in deg."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.core.units import QuantityLike, in_unit
from skycounts.sky.sphere import PositionLike, separation, vectors_of

KPC = 3.0856775814913673e21  # cm
SUN_DISTANCE = 8.5
GALACTIC_CENTER = np.array([1.0, 0.0, 0.0])

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(96)


def galactic_vectors(position: PositionLike) -> Floats:
    """Galactic unit vectors, shape (3, n), of a `SkyCoord`. An array is taken to be such."""
    if isinstance(position, np.ndarray):
        return position
    return vectors_of(position, "galactic").reshape(3, -1)


class Brightness(ABC):
    """Emission per solid angle, before any PSF."""

    @abstractmethod
    def intensity(self, directions: PositionLike) -> Floats:
        """Per sr, shape (n,), at a `SkyCoord` or at Galactic unit vectors of shape (3, n)."""


class SphericalBrightness(Brightness):
    """An emissivity that depends only on the distance from the Galactic centre, out to `radius`.

    The intensity is `scale` times the emissivity's integral over kpc.
    """

    def __init__(
        self, emissivity: Callable[[Floats], Floats], radius: float, distance: float, scale: float
    ) -> None:
        if not (radius > 0 and distance > 0):
            raise InputError("the outer radius and the distance to the centre must be positive.")
        self._emissivity, self._scale = emissivity, scale
        self._radius, self._distance = radius, distance

    def profile(self, angle: QuantityLike) -> Floats:
        """The intensity at each angle from the centre, by quadrature.

        With r = b cosh(u) for the impact parameter b, the integrand stays smooth at the cusp.
        """
        psi = np.radians(in_unit("deg", angle))[..., None]
        impact = np.maximum(self._distance * np.sin(psi), 1e-30)
        edge = np.arccosh(np.maximum(self._radius / impact, 1))
        start = np.clip(np.arcsinh(-self._distance * np.cos(psi) / impact), -edge, edge)
        total = 0.0
        for low, high in (np.minimum(start, 0), 0), (np.maximum(start, 0), edge):
            radius = impact * np.cosh(low + (high - low) * (_NODES + 1) / 2)
            total += np.sum(
                self._emissivity(radius) * radius * _WEIGHTS * (high - low) / 2, axis=-1
            )
        return np.asarray(self._scale * total)

    @cached_property
    def _table(self) -> tuple[Floats, Floats, Floats]:
        """ln of the angle, of the intensity, and of the flux within the angle."""
        from scipy.integrate import cumulative_simpson

        angle = np.geomspace(1e-9, 180, 4001)
        intensity, log_angle = np.maximum(self.profile(angle), 1e-300), np.log(angle)
        per_log = 2 * np.pi * intensity * np.sin(np.radians(angle)) * np.radians(angle)
        # Inside the first angle the cusp is a power law.
        core = per_log[0] * (log_angle[1] - log_angle[0]) / np.log(per_log[1] / per_log[0])
        flux = np.maximum.accumulate(core + cumulative_simpson(per_log, x=log_angle, initial=0))
        return log_angle, np.log(intensity), np.log(flux)

    def intensity_at(self, angle: QuantityLike) -> Floats:
        """`profile`, interpolated."""
        log_angle, log_intensity, _ = self._table
        wanted = np.log(np.maximum(in_unit("deg", angle), 1e-9))
        return np.asarray(np.exp(np.interp(wanted, log_angle, log_intensity)))

    def intensity(self, directions: PositionLike) -> Floats:
        return self.intensity_at(separation(galactic_vectors(directions), GALACTIC_CENTER))

    def flux_within(self, angle: QuantityLike) -> Floats:
        """The intensity, integrated over the cone of each half-angle about the centre."""
        log_angle, _, log_flux = self._table
        return np.asarray(np.exp(np.interp(np.log(in_unit("deg", angle)), log_angle, log_flux)))
