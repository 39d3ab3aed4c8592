"""The brightness of a source in or beside an aperture, from the light that falls outside it."""

import numpy as np

from skycounts.core.arrays import Floats, Ints, frozen

_TILTS = frozen(np.linspace(-1.2, 1.8, 21))  # how much harder than the field a source is
_LOG_TILT_PRIOR = frozen(-0.5 * ((_TILTS - 0.3) / 0.4) ** 2)
_BIN_SCATTER = 0.3  # of a source's photons in a bin, about the field's tilted spectrum
_PSF_ERROR = 0.15  # of the light at some distance: once in each bin, and once for all together
_UNEVENNESS = 0.04  # of the diffuse light, between the core and the ring


class HiddenSource:
    """The excess of a core that reaches past the aperture, over the ring around it.

    `core` holds that excess, its variance, and the share of the source's photons that enter it,
    shape (3, bins). A neighbour's light enters it as a sum over `probes` with `weights`, and
    `shares` is the share of that light on a probe at each distance. `total` holds the field's
    photons, and `typical` those of a typical catalogue source.
    """

    def __init__(
        self,
        core: Floats,
        probes: Floats,
        weights: Floats,
        shares: Floats,
        total: Ints,
        energy: Floats,
        typical: float,
    ) -> None:
        self.probes, self.weights, self.shares, self._typical = probes, weights, shares, typical
        self._excess, variance, self._share = core.copy()
        diffuse = _UNEVENNESS * np.maximum(variance - 1 - np.maximum(self._excess, 0), 0)
        self._covariance = np.diag(variance) + np.outer(diffuse, diffuse)
        spectra = (total + 0.5) * (energy / energy[0]) ** _TILTS[:, None]
        self._spectra = spectra / spectra.sum(axis=1, keepdims=True)

    def allow_for(self, light: Floats) -> None:
        """Take a neighbour's part out of the excess. It is negative for one in the ring."""
        self._excess -= light
        self._covariance += _PSF_ERROR**2 * (np.diag(light**2) + np.outer(light, light))

    def estimate(self) -> tuple[Floats, float]:
        """The photons of each bin over the whole sky, and the relative error of their sum.

        It is a mean over brightness and spectrum, with no threshold, so it changes smoothly with
        the source's place. As in catalogues, bright sources get rarer as S^-2.
        """
        excess, share, typical = self._excess, self._share, self._typical
        covariance = self._covariance + np.diag((_PSF_ERROR * np.maximum(excess, 0)) ** 2)
        signal = self._spectra * share
        filters = np.linalg.solve(covariance, signal.T).T
        weight, overlap = np.maximum((filters * signal).sum(axis=1), 1e-12), filters @ excess
        most = np.max((np.maximum(overlap, 0) + 5 * np.sqrt(weight)) / weight)
        totals = np.geomspace(typical / 30, max(most, 30 * typical), 600)[:, None]
        logs = totals * overlap - totals**2 * weight / 2
        logs += _LOG_TILT_PRIOR + np.log(totals / (totals + typical) ** 2)
        chances = np.exp(logs - logs.max())
        chances /= chances.sum()
        smooth = (chances * totals).sum(axis=0) @ self._spectra
        error = np.sqrt((chances * (totals / smooth.sum() - 1) ** 2).sum())
        # Where a bin is well measured, it need not follow the smooth spectrum.
        freedom = (_BIN_SCATTER * smooth) ** 2 * share
        pulls = np.linalg.solve(covariance + np.diag(freedom * share), excess - share * smooth)
        return np.maximum(smooth + freedom * pulls, 0.1 * smooth), float(error)
