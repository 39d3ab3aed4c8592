"""Spectra of dark matter from the user's own files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy import units as u

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError, about
from skycounts.core.text_tables import read_numbers
from skycounts.core.units import QuantityLike, in_unit
from skycounts.emission.dark_matter.spectra import ChannelSpectra as ChannelSpectra
from skycounts.emission.dark_matter.spectra import LineSpectra as LineSpectra
from skycounts.emission.dark_matter.spectra import Spectra as Spectra
from skycounts.emission.dark_matter.spectra import checked_masses
from skycounts.emission.dark_matter.tables import integrals_between

MADHAT_RANGE = (1e3, 1e5)  # MeV


@dataclass(eq=False)
class BinnedSpectra(Spectra):
    """Photons in logarithmic bins, as MADHAT gives them. Within a bin they fall as E^-2."""

    masses: Floats
    binned: Floats  # shape (masses, bins)
    decay: bool = False
    channel: str = "a table"
    energy: tuple[float, float] = MADHAT_RANGE

    @property
    def edges(self) -> Floats:
        return np.geomspace(*self.energy, self.binned.shape[1] + 1)

    def _require_bins(self, edges: Floats) -> None:
        if not np.isclose(edges[:, None], self.edges, rtol=1e-4).any(axis=1).all():
            ours, theirs = (
                f"{len(e) - 1} from {e[0] / 1e3:g} to {e[-1] / 1e3:g} GeV"
                for e in (self.edges, edges)
            )
            raise InputError(
                f"the energy bins differ: the spectrum has {ours}, and the data have {theirs}. "
                "Use a spectrum in the data's bins, or a channel or a table of dN/dE."
            )

    def photons(self, edges: QuantityLike) -> Floats:
        edges = in_unit("MeV", edges)
        below = np.cumsum(np.c_[np.zeros(len(self.masses)), self.binned], axis=1)
        return np.diff([np.interp(-1 / edges, -1 / self.edges, row) for row in below])


@dataclass(eq=False)
class TabulatedSpectra(Spectra):
    """dN/dE against energy for each mass: linear in ln E as E dN/dE, and zero beyond the table."""

    masses: Floats
    curves: list[tuple[Floats, Floats]]  # energies in GeV, and dN/dE per GeV
    decay: bool = False
    channel: str = "a table"

    def photons(self, edges: QuantityLike) -> Floats:
        logs = np.log(in_unit("MeV", edges) / 1e3)
        return np.array([integrals_between(np.log(e), e * dnde, logs) for e, dnde in self.curves])


def read_binned_spectra(path: str | Path, decay: bool = False) -> BinnedSpectra:
    """MADHAT's model file: the mass in GeV, the photons in 1 to 100 GeV, and each bin's share."""
    with about(path):
        rows = read_numbers(path, columns=2)
        shares = rows[:, 2:] if rows.shape[1] > 2 else np.ones((len(rows), 1))
        if (rows < 0).any() or (np.abs(shares.sum(axis=1) - 1) > 0.02)[rows[:, 1] > 0].any():
            raise InputError(
                "expected the mass, the photons, and shares of them that sum to 1. For rows of "
                "mass, energy and dN/dE, write `spectrum: {dnde: FILE}`."
            )
        return BinnedSpectra(
            checked_masses(rows[:, 0] * u.GeV), rows[:, 1:2] * shares, decay, Path(path).name
        )


def read_tabulated_spectra(path: str | Path, decay: bool = False) -> TabulatedSpectra:
    """Rows of the mass in GeV, the energy in GeV, and dN/dE per GeV, in any order."""
    with about(path):
        rows = read_numbers(path, columns=3, titles=("m", "e", "dn"))
        if rows.shape[1] != 3 or rows[:, :2].min() <= 0 or rows[:, 2].min() < 0:
            raise InputError("expected three columns: mass and energy in GeV, and dN/dE per GeV.")
        rows = rows[np.lexsort(rows.T[1::-1])]
        masses, first = np.unique(rows[:, 0], return_index=True)
        curves = [(curve[:, 1], curve[:, 2]) for curve in np.split(rows, first[1:])]
        for mass, (energy, _) in zip(masses, curves, strict=True):
            if len(energy) < 2 or not np.diff(energy).all() or energy[0] > mass:
                raise InputError(f"the mass {mass:g} needs 2 or more distinct energies, in GeV.")
        return TabulatedSpectra(checked_masses(masses * u.GeV), curves, decay, Path(path).name)
