"""How many of a dwarf's photons are counted in its aperture, in each measured bin."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from astropy import units as u
from scipy.special import ndtr

from skycounts.core.arrays import Floats
from skycounts.emission.dark_matter.halos import NFW
from skycounts.emission.galaxy.sightlines import SphericalBrightness
from skycounts.lat.response.instrument import Instrument
from skycounts.lat.response.typical import typical_psf
from skycounts.limits.dwarfs import Dwarf, Response
from skycounts.sky.psf import RadialPSF
from skycounts.sky.sphere import ring_share

TYPICAL = (
    "The files give no response, so a typical one of P8R3_SOURCE is assumed: its PSF, an energy "
    "resolution of 8%, and an exposure that does not depend on energy."
)
_RESOLUTION = 0.08
_STEP = np.log(10) / 32  # of the true energies
_RINGS, _QUANTILES = 96, 128


@cache
def _typical_psfs(energies: tuple[float, ...]) -> list[RadialPSF]:
    return [typical_psf(energy) for energy in energies]


def _true_energies(edges: Floats) -> tuple[Floats, Floats]:
    """Edges and centres of fine bins, which reach past the measured ones."""
    count = np.ceil(np.log(edges[-1] / edges[0]) / _STEP - 1e-6)
    logs = np.log(edges[0]) + np.log(edges[-1] / edges[0]) / count * np.arange(-8, count + 9)
    return np.exp(logs), np.exp((logs[1:] + logs[:-1]) / 2)


def containment(dwarf: Dwarf, psfs: Sequence[RadialPSF], aperture: float, decay: bool) -> Floats:
    """For each PSF, the photons in the aperture over those that the halo emits within `j_angle`."""
    if dwarf.scale_angle is None:
        return np.array([1 - psf.outside(np.array(aperture)) for psf in psfs])
    scale = np.radians(dwarf.scale_angle)
    halo = NFW(scale_radius=scale)
    brightness = SphericalBrightness(
        lambda r: halo.density(r) ** (1 if decay else 2), min(100 * scale, 0.9), 1, 1
    )
    rings = np.r_[
        np.geomspace(1e-3, 1, _RINGS) * aperture, aperture * np.geomspace(1, 10, _RINGS // 2)[1:]
    ]
    flux = np.diff(brightness.flux_within(rings), prepend=0) / brightness.flux_within(dwarf.j_angle)
    offset = ((rings + np.r_[0, rings[:-1]]) / 2)[:, None]
    shares = []
    for psf in psfs:
        blur = psf.containment_radius((np.arange(_QUANTILES) + 0.5) / _QUANTILES)
        shares.append(flux @ ring_share(blur, offset, aperture).mean(axis=1))
    return np.array(shares)


def guard_radius(dwarf: Dwarf) -> float:
    """How far from a dwarf, in deg, photons must be to count as its background."""
    return float(np.clip(2 * (dwarf.scale_angle or 0), 1, 3))


def ideal_response(edges: Floats, exposure: Floats | float) -> Response:
    """MADHAT's: every photon is counted, at its true energy."""
    return Response(edges, np.eye(len(edges) - 1) * exposure, smooth=False)


def typical_response(
    dwarf: Dwarf, edges: Floats, exposure: Floats | float, aperture: float, decay: bool
) -> Response:
    """For data that come with an exposure in cm2 s, and nothing else. See `TYPICAL`."""
    true_edges, energies = _true_energies(edges)
    dispersion = np.diff(ndtr(np.log(edges / energies[:, None]) / _RESOLUTION))
    kept = containment(dwarf, _typical_psfs(tuple(energies)), aperture, decay)
    return Response(true_edges, kept[:, None] * dispersion * exposure)


def instrument_response(
    dwarf: Dwarf,
    edges: Floats,
    instrument: Instrument,
    direction: Floats,
    aperture: float,
    decay: bool,
) -> Response:
    """With the exposure, PSF and energy dispersion at the ICRS unit vector `direction`."""
    true_edges, energies = _true_energies(edges)
    psf = instrument.psf(direction, energies)
    kept = containment(dwarf, [psf.at(energy * u.MeV) for energy in energies], aperture, decay)
    exposure = instrument.exposure(direction[:, None], energies)[:, 0]
    return Response(
        true_edges, (kept * exposure)[:, None] * instrument.dispersion(direction, energies, edges)
    )
