"""Stack dwarfs into limits, by the default method."""

from collections.abc import Sequence

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError, about
from skycounts.core.parallel.threads import single_threaded_blas, thread_map
from skycounts.core.progress import progress
from skycounts.inference.error_rates import p_value
from skycounts.inference.posterior import QUANTILES
from skycounts.limits.calibrated.construction import Construction, construct
from skycounts.limits.calibrated.score import Summary
from skycounts.limits.dwarfs import DwarfData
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

MAX_MOCK_COUNTS = 1_000_000_000


class Stack:
    """Dwarfs with their mock backgrounds, ready to be tested against any counts."""

    def __init__(self, dwarfs: Sequence[DwarfData], mocks: int = 40_000, seed: int = 0) -> None:
        if not 2000 <= mocks <= MAX_MOCK_COUNTS / max(sum(len(d.observed) for d in dwarfs), 1):
            raise InputError(
                f"give at least 2,000 mocks, and {MAX_MOCK_COUNTS:,} counts in all at most."
            )
        self.dwarfs, self.mocks, self.seed = dwarfs, mocks, seed

        def draw(index: int) -> tuple[Ints, Floats, Floats]:
            each = dwarfs[index]
            with about(each.dwarf.name):
                if each.background is None:
                    raise InputError("the distribution of its total count is needed too.")
                counts = each.background.draw(mocks, np.random.default_rng((seed, 0, index)))
            return counts.astype(np.int32), counts.mean(axis=0), np.atleast_2d(np.cov(counts.T))

        with single_threaded_blas():
            self._backgrounds = thread_map(draw, range(len(dwarfs)))

    def test(self, signal: Floats, observed: Ints, confidence: float) -> Construction:
        """`signal` has the shape (dwarfs, bins), and `observed` (skies, dwarfs, bins)."""
        summaries, sums = [], []
        for index, (mocks, mean, covariance) in enumerate(self._backgrounds):
            summary = Summary.of(
                mean, covariance, signal[index], self.dwarfs[index].dwarf.log_errors
            )
            summaries.append(summary)
            sums.append(np.r_[observed[:, index] @ summary.weights, mocks @ summary.weights])
        rng = np.random.default_rng((self.seed, 1))
        return construct(summaries, sums, len(observed), self.mocks // 2, confidence, rng)


def constrained(found: Construction, n_observed: int) -> tuple[Floats, dict[str, float]]:
    """The observed limits and the expected bands, none tighter than the expected 16% quantile."""
    expected = found.limits[n_observed:]
    floor = np.quantile(expected, QUANTILES["low_68"], method="higher")
    bands = np.maximum(np.quantile(expected, list(QUANTILES.values()), method="higher"), floor)
    return np.maximum(found.limits[:n_observed], floor), dict(
        zip(QUANTILES, bands.tolist(), strict=True)
    )


def calibrated_limits(
    dwarfs: Sequence[DwarfData],
    spectra: Spectra | None,
    confidence: float = 0.95,
    *,
    mocks: int = 40_000,
    seed: int = 0,
) -> Limits:
    """Limits on backgrounds that keep the correlation between bins, with J-factor uncertainties.

    `mocks` skies without a signal give the bands, and p-values down to 1 / `mocks`.
    """
    require_confidence(confidence, 0.9)  # below it, the power constraint can be 0
    chosen = spectra or any_spectrum(dwarfs)
    signals, photons = signal_counts(dwarfs, chosen), chosen.photons(dwarfs[0].edges).sum(axis=1)
    stack, observed = Stack(dwarfs, mocks, seed), np.array([[each.observed for each in dwarfs]])

    def one(index: int) -> tuple[MassLimit, Floats | None]:
        mass = float(chosen.masses[index])
        if photons[index] < FAINTEST:
            return MassLimit(mass, 0.0, None, None, NO_PHOTONS), None
        found = stack.test(signals[index], observed, confidence)
        [strength], bands = constrained(found, 1)
        remark = None
        if strength > found.limits[0]:
            remark = "the counts fluctuated low, so the limit is held at its expected 16% quantile."
        ordered = np.sort(found.discovery)
        local = 1 - np.searchsorted(ordered, found.discovery - 1e-9 * abs(found.discovery)) / len(
            ordered
        )
        parts = contributions(dwarfs, found.shares, found.pulls, signals[index], strength)
        advance(1)
        return MassLimit(
            mass, photons[index], strength, local[0], remark, bands, {}, parts
        ), local.astype(np.float32)

    with single_threaded_blas(), progress("Testing masses", len(signals)) as advance:
        masses, locals_ = zip(*thread_map(one, range(len(signals))), strict=True)
    notes, overall = [note for each in dwarfs for note in each.notes], None
    if points := sum(each.dwarf.scale_angle is None for each in dwarfs):
        notes.append(f"{points} of the dwarfs have no scale_angle, and are taken to be points.")
    if exact := sum(each.dwarf.error_down == 0 for each in dwarfs):
        notes.append(
            f"{exact} of the dwarfs have no error on their J-factor, so it counts as exact."
        )
    if spectra is None:
        notes.append("The loss of photons to the PSF is that of a spectrum that falls as E^-2.")
    if tested := [each for each in locals_ if each is not None]:
        least = np.min(tested, axis=0)
        overall = p_value(-least[1:], -least[0]).value
        if least[0] < 1.5 / mocks:
            notes.append(
                f"No mock reached the excess, so p = {least[0]:.1g} is only an upper bound."
            )
    return Limits("calibrated", confidence, chosen.decay, masses, overall, notes, spectra is None)
