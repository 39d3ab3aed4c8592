"""What both methods share: the signal that a spectrum gives in each dwarf."""

from collections.abc import Sequence

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.limits.dwarfs import DwarfData
from skycounts.limits.results import flux_per_strength
from skycounts.limits.spectra import BinnedSpectra, Spectra

NO_PHOTONS = "this mass gives no photon in the data's energies."
FAINTEST = 1e-9  # photons of one annihilation that count as none


def any_spectrum(dwarfs: Sequence[DwarfData]) -> Spectra:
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
    responses = {each.response.true_edges.tobytes(): each.response for each in dwarfs}
    photons = {
        key: (spectra.folding_weights if each.smooth else spectra.photons)(each.true_edges)
        for key, each in responses.items()
    }
    counts = [
        photons[d.response.true_edges.tobytes()] @ d.response.matrix * 10**d.dwarf.log10_j
        for d in dwarfs
    ]
    return np.asarray(np.maximum(np.stack(counts, axis=1), 0) * factors[:, None, None])


def require_confidence(confidence: float, least: float) -> None:
    if not least <= confidence <= 0.999:
        raise InputError(f"confidence must lie between {least} and 0.999, not {confidence:g}.")


def contributions(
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
