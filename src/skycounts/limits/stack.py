"""Stack dwarfs into limits."""

from collections.abc import Sequence

import numpy as np

from skycounts.core.arrays import Floats, Ints
from skycounts.core.errors import InputError, about
from skycounts.core.progress import progress
from skycounts.core.threads import single_threaded_blas, thread_map
from skycounts.inference.error_rates import p_value
from skycounts.limits.calibrated import BANDS, Construction, construct
from skycounts.limits.dwarfs import DwarfData
from skycounts.limits.madhat import WeightedSum
from skycounts.limits.results import Limits, MassLimit, flux_per_strength
from skycounts.limits.score import Summary
from skycounts.limits.spectra import BinnedSpectra, Spectra

MAX_MOCK_COUNTS = 1_000_000_000
_NO_PHOTONS = "this mass gives no photon in the data's energies."
_FAINTEST = 1e-9  # photons of one annihilation that count as none
_INDEPENDENT = (
    "MADHAT's method treats energy bins as independent, and counts every photon of a dwarf as "
    "inside its aperture. Its p-values are too small and its limits too tight: use it only to "
    "compare with published limits."
)


def _any_spectrum(dwarfs: Sequence[DwarfData]) -> Spectra:
    edges = dwarfs[0].edges
    if len(edges) != 2:
        raise InputError(
            "a limit without a spectrum needs data in one energy bin. Give a spectrum."
        )
    return BinnedSpectra(np.ones(1), np.ones((1, 1)), energy=(edges[0], edges[1]))


def signal_counts(dwarfs: Sequence[DwarfData], spectra: Spectra) -> Floats:
    """Expected counts for a strength of 1, shape (masses, dwarfs, bins)."""
    if not dwarfs or any(not np.array_equal(each.edges, dwarfs[0].edges) for each in dwarfs):
        raise InputError("give at least one dwarf, and the same energy bins for all.")
    spectra.require_bins(dwarfs[0].edges)
    factors = np.array([flux_per_strength(mass, spectra.decay) for mass in spectra.masses])
    axes = {each.response.true_edges.tobytes(): each.response.true_edges for each in dwarfs}
    photons = {key: spectra.photons(edges) * factors[:, None] for key, edges in axes.items()}
    counts = [
        photons[d.response.true_edges.tobytes()] @ d.response.matrix * 10**d.dwarf.log10_j
        for d in dwarfs
    ]
    return np.stack(counts, axis=1)


def _require_confidence(confidence: float) -> None:
    if not 0.5 < confidence <= 0.999:
        raise InputError(f"confidence must lie above 0.5 and up to 0.999, not {confidence:g}.")


def madhat_limits(
    dwarfs: Sequence[DwarfData],
    spectra: Spectra | None,
    confidence: float = 0.95,
    equal_weights: bool = False,
) -> Limits:
    """MADHAT's limits, with real-valued weights. Without `spectra`, the model-independent one."""
    _require_confidence(confidence)
    chosen = spectra or _any_spectrum(dwarfs)
    signals, photons = signal_counts(dwarfs, chosen), chosen.photons(dwarfs[0].edges)
    observed = np.concatenate([each.observed for each in dwarfs])
    longest = max(each.pmf.shape[1] for each in dwarfs)
    pmf = np.concatenate([np.pad(d.pmf, ((0, 0), (0, longest - d.pmf.shape[1]))) for d in dwarfs])
    pmf = pmf[:, : np.flatnonzero(pmf.any(axis=0))[-1] + 1]
    mean, square = (pmf @ np.arange(pmf.shape[1]) ** power for power in (1, 2))
    down, up = np.exp(np.transpose([each.dwarf.log_errors for each in dwarfs]))[..., None]

    def one(index: int) -> MassLimit:
        mass, signal = float(chosen.masses[index]), signals[index]
        if photons[index].sum() < _FAINTEST:
            return MassLimit(mass, 0.0, None, None, _NO_PHOTONS)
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
        parts = _contributions(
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


def _contributions(
    dwarfs: Sequence[DwarfData],
    shares: Floats,
    pulls: Floats,
    signal: Floats,
    strength: float | None,
) -> list[dict[str, object]]:
    return [
        {
            "name": each.dwarf.name,
            "share": share,
            "pull": pull,
            "photons_at_limit": strength and strength * counts.sum(),
        }
        for each, share, pull, counts in zip(dwarfs, shares, pulls, signal, strict=True)
    ]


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
    floor = np.quantile(expected, BANDS["low_68"], method="higher")
    bands = np.maximum(np.quantile(expected, list(BANDS.values()), method="higher"), floor)
    return np.maximum(found.limits[:n_observed], floor), dict(
        zip(BANDS, bands.tolist(), strict=True)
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
    _require_confidence(confidence)
    chosen = spectra or _any_spectrum(dwarfs)
    signals, photons = signal_counts(dwarfs, chosen), chosen.photons(dwarfs[0].edges).sum(axis=1)
    stack, observed = Stack(dwarfs, mocks, seed), np.array([[each.observed for each in dwarfs]])

    def one(index: int) -> tuple[MassLimit, Floats | None]:
        mass = float(chosen.masses[index])
        if photons[index] < _FAINTEST:
            return MassLimit(mass, 0.0, None, None, _NO_PHOTONS), None
        found = stack.test(signals[index], observed, confidence)
        [strength], bands = constrained(found, 1)
        remark = None
        if strength > found.limits[0]:
            remark = "the counts fluctuated low, so the limit is held at its expected 16% quantile."
        ordered = np.sort(found.discovery)
        local = 1 - np.searchsorted(ordered, found.discovery - 1e-9 * abs(found.discovery)) / len(
            ordered
        )
        parts = _contributions(dwarfs, found.shares, found.pulls, signals[index], strength)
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
