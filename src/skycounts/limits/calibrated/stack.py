"""Stack dwarfs into limits, by the default method."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError
from skycounts.core.parallel.threads import thread_map
from skycounts.emission.dark_matter.spectra import Spectra
from skycounts.inference.error_rates import p_value
from skycounts.inference.posterior import QUANTILES
from skycounts.limits.calibrated.construction import Construction, construct
from skycounts.limits.calibrated.score import Summary
from skycounts.limits.dwarfs import DwarfData
from skycounts.limits.method import Method
from skycounts.limits.results import Limits, MassLimit
from skycounts.limits.signal import contributions

MAX_MOCK_COUNTS = 1_000_000_000


@dataclass(frozen=True)
class Calibrated(Method):
    name, least_confidence = "calibrated", 0.9  # below it, the power constraint can be 0
    mocks: int = 40_000
    seed: int = 0

    def stack(self, dwarfs: Sequence[DwarfData]) -> "CalibratedStack":
        return CalibratedStack(dwarfs, self)

    def notes(self, dwarfs: Sequence[DwarfData], limits: Limits) -> list[str]:
        notes, least = [], min(limit.p_value or 1 for limit in limits.by_mass)
        if points := sum(data.dwarf.scale_angle is None for data in dwarfs):
            notes.append(f"{points} of the dwarfs have no scale_angle, and are taken to be points.")
        if exact := sum(data.dwarf.error_down == 0 for data in dwarfs):
            notes.append(f"The J-factors of {exact} of the dwarfs count as exact.")
        if limits.model_independent:
            notes.append("The loss of photons to the PSF is that of a spectrum that falls as E^-2.")
        if least < 1.5 / self.mocks:
            notes.append(f"No mock reached the excess, so p = {least:.1g} is only an upper bound.")
        return notes


class CalibratedStack:
    """Dwarfs with their mock backgrounds, ready to be tested against any counts."""

    def __init__(self, dwarfs: Sequence[DwarfData], method: Calibrated) -> None:
        if not 2000 <= method.mocks <= MAX_MOCK_COUNTS / sum(len(d.observed) for d in dwarfs):
            raise InputError(f"give 2,000 mocks or more, but {MAX_MOCK_COUNTS:,} counts at most.")
        self._dwarfs, self._method = dwarfs, method
        self._local_p_values: list[Floats] = []  # of the data and each mock, for each mass

        def draw(index: int) -> tuple[Ints, Floats, Floats]:
            data, rng = dwarfs[index], np.random.default_rng((method.seed, 0, index))
            if data.background is None:
                raise InputError(f"{data.dwarf.name} needs the distribution of its total count.")
            counts = data.background.draw(method.mocks, rng)
            return counts.astype(np.int32), counts.mean(axis=0), np.atleast_2d(np.cov(counts.T))

        self._backgrounds = thread_map(draw, range(len(dwarfs)))

    def test(self, signal: Floats, observed: Ints) -> Construction:
        """`signal` has the shape (dwarfs, bins), and `observed` (skies, dwarfs, bins)."""
        summaries, sums, method = [], [], self._method
        for index, (mocks, mean, covariance) in enumerate(self._backgrounds):
            errors = self._dwarfs[index].dwarf.log_errors
            summaries.append(summary := Summary.of(mean, covariance, signal[index], errors))
            sums.append(np.r_[observed[:, index] @ summary.weights, mocks @ summary.weights])
        rng = np.random.default_rng((method.seed, 1))
        return construct(summaries, sums, len(observed), method.mocks // 2, method.confidence, rng)

    def limit(self, mass: float, photons: Floats, signal: Floats) -> MassLimit:
        found = self.test(signal, np.array([[data.observed for data in self._dwarfs]]))
        [strength], bands = constrained(found, 1)
        low = "the counts fluctuated low, so the limit is held at its expected 16% quantile."
        remark = low if strength > found.limits[0] else None
        scores = found.discovery
        local = 1 - np.searchsorted(np.sort(scores), scores - 1e-9 * abs(scores)) / len(scores)
        self._local_p_values.append(local.astype(np.float32))
        rows = contributions(self._dwarfs, found.shares, found.pulls, signal, strength)
        return MassLimit(mass, photons.sum(), strength, local[0], remark, bands, {}, rows)

    def global_p_value(self) -> float | None:
        least = np.min(self._local_p_values, axis=0, initial=1)
        return p_value(-least[1:], -least[0]).value if self._local_p_values else None


def constrained(found: Construction, n_observed: int) -> tuple[Floats, dict[str, float]]:
    """The observed limits and the expected bands, none tighter than the expected 16% quantile."""
    expected = found.limits[n_observed:]
    floor = np.quantile(expected, QUANTILES["low_68"], method="higher")
    bands = np.maximum(np.quantile(expected, list(QUANTILES.values()), method="higher"), floor)
    limits = np.maximum(found.limits[:n_observed], floor)
    return limits, dict(zip(QUANTILES, bands.tolist(), strict=True))


def calibrated_limits(
    dwarfs: Sequence[DwarfData],
    spectra: Spectra | None,
    confidence: float = Method.confidence,
    *,
    mocks: int = Calibrated.mocks,
    seed: int = Calibrated.seed,
) -> Limits:
    """Limits on backgrounds that keep the correlation between bins, with J-factor uncertainties.

    Parameters
    ----------
    dwarfs
        From `dwarfs_from_madhat` or `dwarf_from_photons`.
    spectra
        The photons of each mass. With None, data in one bin give the model-independent limit.
    confidence
        From 0.9 to 0.999.
    mocks
        Skies without a signal. They give the bands, and p-values down to 1 / `mocks`.
    seed
        Of the mocks.
    """
    return Calibrated(confidence, mocks, seed).limits(dwarfs, spectra)
