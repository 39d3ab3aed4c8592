"""What all methods share: the signal that a spectrum gives in each dwarf."""

from collections.abc import Sequence

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.emission.dark_matter.spectra import Spectra, flux_per_strength
from skycounts.limits.dwarfs import DwarfData
from skycounts.limits.spectra import BinnedSpectra

_FAINTEST = 1e-9  # photons of one annihilation that count as none


def any_spectrum(dwarfs: Sequence[DwarfData]) -> Spectra:
    edges = dwarfs[0].edges
    if len(edges) != 2:
        raise InputError("a limit without a spectrum needs data in one bin. Give a spectrum.")
    return BinnedSpectra(np.ones(1), np.ones((1, 1)), energy=(edges[0], edges[1]))


class Signals:
    """`by_dwarf[dwarf][mass, bin]` is the signal for a strength of 1 and the central J-factor."""

    def __init__(self, dwarfs: Sequence[DwarfData], spectra: Spectra) -> None:
        factors = np.array([[flux_per_strength(mass, spectra.decay)] for mass in spectra.masses])
        fluxes, inside, self.by_dwarf = {}, {}, []
        for data in dwarfs:
            response = (spectra.is_line and data.response.for_lines) or data.response
            if (key := (response.true_edges.tobytes(), data.edges.tobytes())) not in fluxes:
                spectra._require_bins(data.edges)
                weights = spectra.folding_weights if response.smooth else spectra.photons
                inside[key] = spectra.photons(data.edges[[0, -1]])
                fluxes[key] = weights(response.true_edges) * factors * (inside[key] >= _FAINTEST)
            signal = np.maximum(fluxes[key] @ response.matrix, 0) * 10**data.dwarf.log10_j
            self.by_dwarf.append(signal)
        self.masses = spectra.masses
        self.photons: Floats = np.max([*inside.values()], axis=0)[:, 0]  # of one annihilation
        self.totals: Floats = np.transpose([signal.sum(axis=1) for signal in self.by_dwarf])
        self.visible: list[int] = np.flatnonzero(self.totals.any(axis=1)).tolist()
        # Shape (masses, dwarfs). A table gives fluxes, and no counts.
        self.counted = np.where([data.counts is not None for data in dwarfs], self.totals, np.nan)

    def at(self, index: int) -> list[Floats]:
        """Of each dwarf, for one mass."""
        return [signal[index] for signal in self.by_dwarf]
