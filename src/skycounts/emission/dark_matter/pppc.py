"""The table of PPPC 4 DM ID."""

from pathlib import Path

from skycounts.core.errors import InputError
from skycounts.emission.dark_matter.tables import SpectraTable, read_spectra_table


def read_pppc(path: str | Path) -> SpectraTable:
    """As `read_spectra_table`, where only PPPC 4 DM ID's AtProduction_gammas.dat will do."""
    if "V->e" not in (table := read_spectra_table(path)).spectra:
        raise InputError(f"{path}: it is the table of {table.name}, not of PPPC 4 DM ID.")
    return table
