"""What all methods share: the signal that a spectrum gives in each dwarf."""

from collections.abc import Sequence

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.emission.dark_matter.spectra import Spectra, flux_per_strength
from skycounts.limits.dwarfs import DwarfData
from skycounts.limits.spectra import BinnedSpectra


def any_spectrum(dwarfs: Sequence[DwarfData]) -> Spectra:
    edges = dwarfs[0].edges
    if len(edges) != 2:
        raise InputError("a limit without a spectrum needs data in one bin. Give a spectrum.")
    return BinnedSpectra(np.ones(1), np.ones((1, 1)), energy=(edges[0], edges[1]))


def signal_counts(dwarfs: Sequence[DwarfData], spectra: Spectra) -> Floats:
    """Expected counts for a strength of 1, shape (masses, dwarfs, bins)."""
    if not dwarfs or any(not np.array_equal(data.edges, dwarfs[0].edges) for data in dwarfs):
        raise InputError("give at least one dwarf, and the same energy bins for all.")
    spectra._require_bins(dwarfs[0].edges)
    factors = np.array([flux_per_strength(mass, spectra.decay) for mass in spectra.masses])
    responses = {data.response.true_edges.tobytes(): data.response for data in dwarfs}
    photons = {
        key: (spectra.folding_weights if response.smooth else spectra.photons)(response.true_edges)
        for key, response in responses.items()
    }
    counts = [
        photons[d.response.true_edges.tobytes()] @ d.response.matrix * 10**d.dwarf.log10_j
        for d in dwarfs
    ]
    return np.asarray(np.maximum(np.stack(counts, axis=1), 0) * factors[:, None, None])


def contributions(
    dwarfs: Sequence[DwarfData], shares: Floats, pulls: Floats, signal: Floats, limit: float | None
) -> list[dict[str, object]]:
    photons = [limit and limit * counts.sum() for counts in signal]
    return [
        {"name": data.dwarf.name, "share": share, "pull": pull, "photons_at_limit": count}
        for data, share, pull, count in zip(dwarfs, shares, pulls, photons, strict=True)
    ]
