"""Stack dwarfs into limits, by MADHAT's method."""

from collections.abc import Sequence

import numpy as np

from skycounts.core.parallel.threads import single_threaded_blas, thread_map
from skycounts.limits.dwarfs import DwarfData
from skycounts.limits.madhat.weighted_sum import WeightedSum
from skycounts.limits.results import Limits, MassLimit
from skycounts.limits.signal import (
    FAINTEST,
    NO_PHOTONS,
    any_spectrum,
    contributions,
    require_confidence,
    signal_counts,
)
from skycounts.limits.spectra import Spectra

_INDEPENDENT = (
    "MADHAT's method treats energy bins as independent, and counts every photon of a dwarf as "
    "inside its aperture. Its p-values are too small and its limits too tight: use it only to "
    "compare with published limits."
)


def madhat_limits(
    dwarfs: Sequence[DwarfData],
    spectra: Spectra | None,
    confidence: float = 0.95,
    equal_weights: bool = False,
) -> Limits:
    """MADHAT's limits, with real-valued weights. Without `spectra`, the model-independent one."""
    require_confidence(confidence, 0.6)
    chosen = spectra or any_spectrum(dwarfs)
    signals, photons = signal_counts(dwarfs, chosen), chosen.photons(dwarfs[0].edges)
    observed = np.concatenate([each.observed for each in dwarfs])
    longest = max(each.pmf.shape[1] for each in dwarfs)
    pmf = np.concatenate([np.pad(d.pmf, ((0, 0), (0, longest - d.pmf.shape[1]))) for d in dwarfs])
    pmf = pmf[:, : np.flatnonzero(pmf.any(axis=0))[-1] + 1]
    mean, square = (pmf @ np.arange(pmf.shape[1]) ** power for power in (1, 2))
    down, up = np.exp(np.transpose([each.dwarf.log_errors for each in dwarfs]))[..., None]

    def one(index: int) -> MassLimit:
        mass, signal = float(chosen.masses[index]), signals[index]
        if photons[index].sum() < FAINTEST:
            return MassLimit(mass, 0.0, None, None, NO_PHOTONS)
        total = WeightedSum(
            observed, pmf, signal.ravel(), np.tile(photons[index], len(dwarfs)), equal_weights
        )
        strength, low_j, high_j = (
            total.limit(s.ravel(), confidence) for s in (signal, signal / down, signal * up)
        )
        weights = total.weights.astype(float)
        gain, excess, variance = (
            each.reshape(signal.shape).sum(axis=1)
            for each in (
                weights * signal.ravel(),
                weights * (observed - mean),
                weights**2 * (square - mean**2),
            )
        )
        parts = contributions(
            dwarfs, gain / gain.sum(), excess / np.sqrt(variance + 1e-300), signal, strength
        )
        remark = None if strength else "the counts are so low that even no signal is excluded."
        envelope = {"low_j": low_j, "high_j": high_j}
        return MassLimit(
            mass, photons[index].sum(), strength, total.p_value, remark, {}, envelope, parts
        )

    with single_threaded_blas():
        masses = thread_map(one, range(len(signals)))
    notes = [_INDEPENDENT, *(note for each in dwarfs for note in each.notes)]
    return Limits("madhat", confidence, chosen.decay, masses, None, notes, spectra is None)
