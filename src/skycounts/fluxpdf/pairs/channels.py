"""Photons in channels, each with one PSF, and the smooth emission that is fitted to each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError, unknown
from skycounts.core.units import QuantityLike, in_unit
from skycounts.fluxpdf.likelihoods.joint import JointModel
from skycounts.fluxpdf.model.sky_model import SkyModel
from skycounts.sky.psf import RadialPSF
from skycounts.sky.sphere import PositionLike, directions_of

_SAME_MAP = 0.998  # the cosine between two maps, above which a fit cannot split their photons


@dataclass(frozen=True, eq=False, init=False)
class PhotonGroup:
    """Photons that share a PSF, such as those of one event type in a narrow range of energy.

    Parameters
    ----------
    positions
        A `SkyCoord`, or ICRS unit vectors of shape (3, n). Give those around the region too, and
        those of masked sources: they show where the wings of bright sources fall.
    psf
        Of these photons.
    share
        Of a source's photons that fall in this group, up to a factor common to all groups. It is
        the source's spectrum times the exposure, summed over the group's energies.
    label
        Groups with one label make one point of the measured spectrum.
    energy_bin
        The bin of a `JointModel` whose templates describe these photons.
    times
        When each arrived, for the search for variable sources. Plain numbers are in s.
    """

    directions: Floats
    psf: RadialPSF
    share: float
    label: str
    energy_bin: str
    times: Floats | None

    def __init__(
        self,
        positions: PositionLike,
        psf: RadialPSF,
        share: float = 1.0,
        *,
        label: str = "",
        energy_bin: str = "",
        times: QuantityLike = None,
    ) -> None:
        directions = directions_of(positions).reshape(3, -1)
        seconds = None if times is None else in_unit("s", times)
        if not np.isfinite(directions).all():
            raise InputError("some photon positions are not finite. Remove those photons.")
        if seconds is not None and not (
            seconds.shape == directions.shape[1:] and np.isfinite(seconds).all()
        ):
            raise InputError("give one finite time for each photon.")
        self.__dict__.update(directions=directions, psf=psf, share=share, label=label)
        self.__dict__.update(energy_bin=energy_bin, times=seconds)


class Channel(NamedTuple):
    energy_bin: str
    label: str
    psf: RadialPSF
    share: float  # of a source's photons


def channels_of(
    model: JointModel, photons: Sequence[PhotonGroup] | None, shares: Mapping[str, float]
) -> list[Channel]:
    """One for each group of photons or, without photons, for each energy bin's map."""
    if photons is None:
        given = [
            (k, k, sky.observation.psf, shares.get(k, np.nan)) for k, sky in model.bins.items()
        ]
    else:
        given = [(group.energy_bin, group.label, group.psf, group.share) for group in photons]
    total, channels = sum(share for *_, share in given), []
    for energy_bin, label, psf, share in given:
        if energy_bin not in model.bins:
            raise unknown("energy bin", energy_bin, model.bins)
        if not isinstance(psf, RadialPSF):
            raise InputError(
                "pairs are told from diffuse structure by the PSF, and none was given. "
                "Give its radial profile, such as a Gaussian or a King profile."
            )
        if not (share >= 0 and 0 < total < np.inf):
            raise InputError("give a source's share of each bin: at least 0, and not 0 in all.")
        channels.append(Channel(energy_bin, label, psf, share / total))
    if not channels:
        raise InputError("there is no group of photons.")
    return channels


def common_pixels(model: JointModel) -> Ints:
    """Pairs join energy bins, so they need the pixels that all bins have."""
    return reduce(np.intersect1d, [sky.observation.pixels for sky in model.bins.values()])


class SmoothFit:
    """The maps of one bin's components on `pixels`, with norms that are fitted freely.

    A population's map stands for its mean emission. If a template has the same shape, the two are
    one map. Isotropic emission is always among the maps.
    """

    def __init__(self, model: SkyModel, region: Ints, pixels: Ints) -> None:
        observation = model.observation
        self.places = np.searchsorted(observation.pixels, pixels)
        self.exposure = observation.relative_exposure[self.places]
        whole = np.searchsorted(observation.pixels, region)
        self.densities = {  # as shares of the sources in `region`
            term.name: term.density[self.places] / (term.density[whole].sum() or 1)
            for term in model.populations
        }
        shapes = [density * self.exposure for density in self.densities.values()]
        candidates = np.array([*model.templates[:, self.places], *shapes, self.exposure])
        candidates /= np.maximum(np.linalg.norm(candidates, axis=1, keepdims=True), 1e-300)
        cosines, n_templates = candidates @ candidates.T, len(model.templates)
        alike = (
            cosines > np.where(np.arange(len(cosines)) < n_templates, 1 - 1e-9, _SAME_MAP)[:, None]
        )
        kept = ~np.tril(alike, -1).any(axis=1) & candidates.any(axis=1)
        self.maps = candidates[kept] / candidates[kept].sum(axis=1, keepdims=True)
        # Which maps hold each population's photons.
        self.members = {
            name: cosines[n_templates + index, kept] > _SAME_MAP
            for index, name in enumerate(self.densities)
        }

    def mean(self, counts: Floats) -> Floats:
        """In each pixel: Poisson's fit, by reweighted least squares."""
        from scipy.optimize import nnls

        photons, mean = np.zeros(len(self.maps)), np.ones(len(counts))
        for _ in range(4 if counts.any() else 0):
            weighted = self.maps / (mean + 1e-3 * mean.mean())
            curvature = weighted @ self.maps.T
            root = np.linalg.cholesky(curvature + 1e-10 * np.diag(curvature.diagonal()))
            target = np.linalg.solve(root, weighted @ counts)
            photons = nnls(root.T, target, maxiter=100 * len(root))[0]
            mean = photons @ self.maps
        return np.asarray(photons @ self.maps)

    def influence(self, name: str, mean: Floats) -> Floats:
        """By how much one more photon in each pixel raises a population's fitted photons."""
        weighted = self.maps / (mean + 1e-3 * mean.mean() + 1e-300)
        inverse = np.linalg.pinv(weighted @ self.maps.T, 1e-12, hermitian=True)
        return np.asarray(self.members[name] @ inverse @ weighted)
