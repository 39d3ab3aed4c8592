"""The photons of one annihilation or decay, for a list of masses."""

from abc import ABC, abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy import units as u

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError, about
from skycounts.core.text_tables import read_numbers
from skycounts.core.units import QuantityLike, in_unit, values_in
from skycounts.emission.dark_matter.pppc import PPPCTable, integrals_between
from skycounts.sky.energy import EnergyBins

MADHAT_RANGE = (1e3, 1e5)  # MeV
MAX_MASSES = 1000


class Spectra(ABC):
    masses: Floats  # GeV
    decay: bool = False

    @abstractmethod
    def photons(self, edges: QuantityLike) -> Floats:
        """Between consecutive true energies (plain numbers are in MeV), shape (masses, bins)."""

    def folding_weights(self, edges: QuantityLike) -> Floats:
        """What multiplies a smooth response that is known at the centres of these true bins."""
        return self.photons(edges)

    def _require_bins(self, edges: Floats) -> None:  # noqa: B027
        """Raise unless the spectra can be given in these measured bins."""


def _masses(masses: QuantityLike) -> Floats:
    values = np.atleast_1d(values_in("GeV", masses))
    if not (1 <= len(values) <= MAX_MASSES and values.min() > 0):
        raise InputError(f"give between 1 and {MAX_MASSES} masses, all positive.")
    return values


class ChannelSpectra(Spectra):
    """A channel of PPPC 4 DM ID. A decay gives what an annihilation at half the mass gives."""

    def __init__(
        self, table: PPPCTable, channel: str, masses: QuantityLike, decay: bool = False
    ) -> None:
        self.masses, self.decay = _masses(masses), decay
        self._table, self._channel = table, channel
        with about("with half of the decaying mass for each particle") if decay else nullcontext():
            self.photons(np.array(MADHAT_RANGE))

    def photons(self, edges: QuantityLike) -> Floats:
        masses, edges = self.masses / (2 if self.decay else 1), in_unit("MeV", edges) * u.MeV
        return np.array([self._table.photons(self._channel, m * u.GeV, edges) for m in masses])


class LineSpectra(Spectra):
    """Two photons, each with the mass as its energy; in a decay, with half of it.

    Examples
    --------
    >>> LineSpectra(["5 GeV", "50 GeV"]).photons(["1 GeV", "10 GeV", "100 GeV"]).tolist()
    [[2.0, 0.0], [0.0, 2.0]]
    """

    def __init__(self, masses: QuantityLike, decay: bool = False) -> None:
        self.masses, self.decay = _masses(masses), decay

    @property
    def _energies(self) -> Floats:
        return 1e3 * self.masses / (2 if self.decay else 1)

    def photons(self, edges: QuantityLike) -> Floats:
        energy, edges = self._energies[:, None], in_unit("MeV", edges)
        return np.where((edges[:-1] < energy) & (energy <= edges[1:]), 2.0, 0.0)

    def folding_weights(self, edges: QuantityLike) -> Floats:
        """They interpolate the response to the line's own energy."""
        from scipy.interpolate import CubicSpline

        centers = np.log(EnergyBins(in_unit("MeV", edges) * u.MeV).centers)
        spline = CubicSpline(centers, np.eye(len(centers)), extrapolate=False)
        return np.asarray(2 * np.nan_to_num(spline(np.log(self._energies))))


@dataclass(eq=False)
class BinnedSpectra(Spectra):
    """Photons in logarithmic bins, as MADHAT gives them. Within a bin they fall as E^-2."""

    masses: Floats
    binned: Floats  # shape (masses, bins)
    decay: bool = False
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
        return BinnedSpectra(_masses(rows[:, 0] * u.GeV), rows[:, 1:2] * shares, decay)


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
        return TabulatedSpectra(_masses(masses * u.GeV), curves, decay)
