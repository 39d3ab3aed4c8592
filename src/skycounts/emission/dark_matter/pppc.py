"""Photons from dark matter, from the table of PPPC 4 DM ID (Cirelli et al. 2011)."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError, about, unknown
from skycounts.core.units import QuantityLike, values_in

CHANNELS = (
    *("eL", "eR", "e", "muL", "muR", "mu", "tauL", "tauR", "tau", "q", "c", "b", "t"),
    *("WL", "WT", "W", "ZL", "ZT", "Z", "g", "gamma", "h", "nu_e", "nu_mu", "nu_tau"),
    *("V->e", "V->mu", "V->tau"),
)
# The least mass, in GeV, that can annihilate to a pair of these.
_THRESHOLDS = {"t": 172.6, "W": 80.4, "Z": 91.2, "h": 125.2}


@dataclass(frozen=True, eq=False)
class PPPCTable:
    """dN/dlog10(x) of one annihilation, where x is energy over mass. See `read_pppc`."""

    masses: Floats  # GeV
    log_x: Floats
    spectra: Floats  # (channels, masses, x)

    def photons(self, channel: str, mass: QuantityLike, edges: QuantityLike) -> Floats:
        """The photons of one annihilation between consecutive energies `edges`.

        The table is linear in log10 x, and in the log of the mass at equal x.
        """
        if channel not in CHANNELS:
            raise unknown("channel", channel, CHANNELS)
        mass_gev, spectra = float(values_in("GeV", mass)), self.spectra[CHANNELS.index(channel)]
        lightest = max(self.masses[0], _THRESHOLDS.get(channel.rstrip("LT"), 0))
        if not lightest <= mass_gev <= self.masses[-1]:
            raise InputError(
                f"a mass of {mass_gev:g} GeV is outside the table, which has the channel "
                f"'{channel}' from {lightest:g} to {self.masses[-1]:g} GeV."
            )
        open_ = self.masses >= lightest  # just above a threshold, the first open mass serves
        place = np.interp(np.log(mass_gev), np.log(self.masses[open_]), np.flatnonzero(open_))
        below = min(int(place), len(self.masses) - 2)
        spectrum = spectra[below] + (place - below) * (spectra[below + 1] - spectra[below])
        return integrals_between(self.log_x, spectrum, np.log10(values_in("GeV", edges) / mass_gev))


def integrals_between(x: Floats, y: Floats, edges: Floats) -> Floats:
    """Of the broken line through (x, y), which is zero beyond its ends."""
    limits = np.clip(edges, x[0], x[-1])
    knots = np.union1d(x, limits)
    values = np.interp(knots, x, y)
    cumulative = np.r_[0, np.cumsum(np.diff(knots) * (values[1:] + values[:-1]) / 2)]
    return np.asarray(np.diff(cumulative[np.searchsorted(knots, limits)]))


def read_pppc(path: str | Path) -> PPPCTable:
    """Read `AtProduction_gammas.dat`, gzipped or not."""
    with about(path):
        try:
            rows = np.loadtxt(path, skiprows=1, ndmin=2, encoding="utf-8-sig")
            masses, log_x = np.unique(rows[:, 0]), np.unique(rows[:, 1])
            table = rows[np.lexsort(rows.T[1::-1])].reshape(
                len(masses), len(log_x), 2 + len(CHANNELS)
            )
        except (OSError, EOFError, ValueError, IndexError) as error:
            raise InputError(
                f"not the whole table AtProduction_gammas.dat of PPPC 4 DM ID ({error})."
            ) from error
        return PPPCTable(masses, log_x, np.moveaxis(table[..., 2:], -1, 0))
