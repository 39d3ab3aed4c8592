"""Read Fermi-LAT photon (FT1) files."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.errors import InputError
from skycounts.core.progress import progress
from skycounts.core.units import QuantityLike, degrees
from skycounts.sky.coverage import Coverage
from skycounts.sky.cuts import Cuts, Range
from skycounts.sky.filelists import FileNames, expand_files
from skycounts.sky.fitsfile import extension, open_fits
from skycounts.sky.intervals import Intervals
from skycounts.sky.photons import Photons, as_energy_range
from skycounts.sky.sphere import unit_vectors

_COLUMNS = ("TIME", "ENERGY", "RA", "DEC")


def read_photons(
    files: FileNames, *, energy: QuantityLike = None, max_zenith: QuantityLike = None
) -> Photons:
    """Read FT1 files, gzipped or not. A photon that is in several files is kept once.

    Parameters
    ----------
    files
        Paths, glob patterns or list files.
    energy
        Keep low < energy <= high.
    max_zenith
        Keep zenith angles up to this, which removes the Earth's limb.
    """
    energy_range = (0.0, np.inf) if energy is None else as_energy_range(energy)
    zenith = None if max_zenith is None else degrees(max_zenith)
    paths = expand_files(files)
    parts, coverage = [], []
    with progress("Reading photons", len(paths)) as advance:
        for path in paths:
            columns, covered = _read_file(path, energy_range, zenith)
            parts.append(columns)
            coverage.append(covered)
            advance(1)
    _, energies, ra, dec = _each_once(np.concatenate(parts, axis=1))
    return Photons(unit_vectors(ra, dec), energies.copy(), tuple(coverage), zenith)


def _read_file(path: Path, energy: Range, max_zenith: float | None) -> tuple[Floats, Coverage]:
    with open_fits(path) as hdus:
        events = extension(hdus, "EVENTS", *_COLUMNS, "ZENITH_ANGLE")
        if not str(version := events.header.get("PASS_VER", "P8")).startswith("P8"):
            raise InputError(f"these are {version} photons. Only Pass 8 is supported.")
        cuts = Cuts.from_header(events.header)
        good = extension(hdus, "GTI", "START", "STOP").data
        times = Intervals.merged(*np.clip([good["START"], good["STOP"]], *cuts.time))
        energies = np.asarray(events.data["ENERGY"], dtype=float)
        keep = (energies > energy[0]) & (energies <= energy[1])
        if max_zenith is not None:
            keep &= events.data["ZENITH_ANGLE"] <= max_zenith
        columns = np.array([events.data[name][keep] for name in _COLUMNS], dtype=float)
        if not (np.isfinite(columns).all() and np.isfinite(energies).all()):
            raise InputError("some photons have no finite time, energy or position.")
    held = max(energy[0], cuts.energy[0]), min(energy[1], cuts.energy[1])
    if held[0] >= held[1]:
        return columns, Coverage(path.name, cuts, Intervals.merged([], []))
    return columns, Coverage(path.name, replace(cuts, energy=held), times)


def _each_once(columns: Floats) -> Floats:
    """Photons in order of time, without those that repeat another in every column."""
    if (np.diff(columns[0]) > 0).all():
        return columns
    columns = columns[:, np.lexsort(columns[::-1])]
    return columns[:, np.r_[True, np.diff(columns, axis=1).any(axis=0)]]
