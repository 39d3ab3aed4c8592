"""Stack dwarfs into limits, by MADHAT's method."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.emission.dark_matter.spectra import Spectra
from skycounts.limits.dwarfs import DwarfData
from skycounts.limits.madhat.weighted_sum import WeightedSum
from skycounts.limits.method import Method
from skycounts.limits.results import Limits, MassLimit
from skycounts.limits.signal import contributions


@dataclass(frozen=True)
class Madhat(Method):
    name, ideal = "madhat", True
    weights: str = "optimal"

    def stack(self, dwarfs: Sequence[DwarfData]) -> "MadhatStack":
        return MadhatStack(dwarfs, self)

    def notes(self, dwarfs: Sequence[DwarfData], limits: Limits) -> list[str]:
        return [
            "MADHAT's method treats energy bins as independent, and counts every photon of a dwarf "
            "as inside its aperture. Its p-values are too small and its limits too tight: use it "
            "only to compare with published limits."
        ]


class MadhatStack:
    def __init__(self, dwarfs: Sequence[DwarfData], method: Madhat) -> None:
        self._dwarfs, self._method = dwarfs, method
        self._observed = np.concatenate([data.observed for data in dwarfs])
        width = max(data.pmf.shape[1] for data in dwarfs)
        pmf = np.concatenate([np.pad(d.pmf, ((0, 0), (0, width - d.pmf.shape[1]))) for d in dwarfs])
        self._pmf = pmf[:, : np.flatnonzero(pmf.any(axis=0))[-1] + 1]

    def limit(self, mass: float, photons: Floats, signal: Floats) -> MassLimit:
        dwarfs, observed, pmf, method = self._dwarfs, self._observed, self._pmf, self._method
        mean, square = (pmf @ np.arange(pmf.shape[1]) ** power for power in (1, 2))
        down, up = np.exp(np.transpose([data.dwarf.log_errors for data in dwarfs]))[..., None]
        shares, equal = np.tile(photons, len(dwarfs)), method.weights == "equal"
        total = WeightedSum(observed, pmf, signal.ravel(), shares, equal)
        strength, low_j, high_j = (
            total.limit(s.ravel(), method.confidence) for s in (signal, signal / down, signal * up)
        )
        weights = total.weights.astype(float)
        cells = weights * [signal.ravel(), observed - mean, weights * (square - mean**2)]
        gain, excess, variance = cells.reshape(3, *signal.shape).sum(axis=2)
        pulls = excess / np.sqrt(variance + 1e-300)
        rows = contributions(dwarfs, gain / gain.sum(), pulls, signal, strength)
        remark = None if strength else "the counts are so low that even no signal is excluded."
        envelope = {"low_j": low_j, "high_j": high_j}
        return MassLimit(mass, photons.sum(), strength, total.p_value, remark, {}, envelope, rows)

    def global_p_value(self) -> None:
        return None


def madhat_limits(
    dwarfs: Sequence[DwarfData],
    spectra: Spectra | None,
    confidence: float = Method.confidence,
    equal_weights: bool = False,
) -> Limits:
    """MADHAT's limits, with real-valued weights. Use them only to compare with published ones.

    Parameters
    ----------
    dwarfs
        From `dwarfs_from_madhat` or `dwarf_from_photons`, with ``ideal=True``.
    spectra
        The photons of each mass. With None, data in one bin give the model-independent limit.
    confidence
        From 0.6 to 0.999.
    equal_weights
        Count all photons alike, in place of weighting each bin by signal over background.
    """
    return Madhat(confidence, "equal" if equal_weights else "optimal").limits(dwarfs, spectra)
