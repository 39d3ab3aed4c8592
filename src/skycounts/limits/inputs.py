"""From MADHAT's files, or from photons, to the data of each dwarf."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from difflib import get_close_matches

import numpy as np

from skycounts.backgrounds.models.distributions import CountDistribution
from skycounts.backgrounds.sampling import ApertureSamples
from skycounts.core.errors import InputError, about, unknown
from skycounts.core.units import QuantityLike
from skycounts.lat.response.instrument import Instrument
from skycounts.limits.dwarfs import Dwarf, DwarfData
from skycounts.limits.madhat.files import MadhatData
from skycounts.limits.madhat.joint_background import MatchedBackground
from skycounts.limits.response import ideal_response, instrument_response, typical_response
from skycounts.sky.sphere import separation
from skycounts.sky.targets import Target


def dwarfs_from_madhat(
    data: MadhatData,
    dwarfs: Mapping[int, Dwarf],
    *,
    ideal: bool = False,
    decay: bool = False,
    energy: QuantityLike = None,
    aperture_radius: QuantityLike = None,
) -> list[DwarfData]:
    """The counts, background and response of each dwarf of a set, from MADHAT's files.

    Parameters
    ----------
    data
        From `read_madhat`.
    dwarfs
        By their IDs, as from `read_dwarf_set`.
    ideal
        Count every photon, as `madhat_limits` needs. Otherwise a typical response is applied.
    decay
        Whether the halos shine by decay, which makes them wider.
    energy, aperture_radius
        The range of the logarithmic bins and the aperture; plain numbers are in MeV and deg.
        Default: what the files state, or else MADHAT's 1 to 100 GeV and 0.5 deg.
    """
    (low, high), radius = data.checked_setup(energy, aperture_radius)
    edges, found = np.geomspace(low, high, data.observed.shape[1] + 1), []
    for number, dwarf in dwarfs.items():
        with about(dwarf.name):
            if not 1 <= number <= len(data.observed):
                raise InputError(f"unknown dwarf. The data have the IDs 1 to {len(data.observed)}.")
            row = number - 1
            observed, exposure, pmf = data.observed[row], data.exposure[row], data.pmf[row]
            response = (
                ideal_response(edges, exposure)
                if ideal
                else typical_response(dwarf, edges, exposure, radius, decay)
            )
            total = None if data.total_pmf is None else data.total_pmf[row]
            background = None if total is None else MatchedBackground(pmf, total)
            found.append(DwarfData(dwarf, edges, observed, response, pmf, background))
    return found


def dwarf_from_photons(
    dwarf: Dwarf,
    samples: ApertureSamples,
    background: CountDistribution,
    instrument: Instrument,
    *,
    ideal: bool = False,
    decay: bool = False,
) -> DwarfData:
    """The counts, background and response of the dwarf at the centre of `samples`.

    Parameters
    ----------
    dwarf
        Its J-factor and extent.
    samples
        From `backgrounds.sample_field`.
    background
        Such as ``backgrounds.Recommended().at_target(samples)``.
    instrument
        Gives the exposure, PSF and energy dispersion.
    ideal
        Count every photon, as `madhat_limits` needs, with the exposure at each bin's centre.
    decay
        Whether the halo shines by decay, which makes it wider.
    """
    edges, center = samples.bins.edges, samples.field.center
    if ideal:
        exposure = instrument.exposure(center[:, None], samples.bins.centers)
        response = ideal_response(edges, exposure[:, 0])
    else:
        response = instrument_response(
            dwarf, edges, instrument, center, samples.sampling.aperture_radius, decay
        )
    pmf = samples.histograms / len(samples.counts)
    return DwarfData(dwarf, edges, samples.observed, response, pmf, background)


def dwarf_of_target(target: Target) -> Dwarf:
    """From a row with the columns log10_j, and optionally the other fields of `Dwarf`.

    `error` stands for both errors.
    """
    known = [field.name for field in fields(Dwarf)][1:]
    for column in target.columns:
        alike = column.startswith((*known, "error")) or get_close_matches(column, known, cutoff=0.7)
        if alike and column not in (*known, "error"):
            raise unknown("column", column, [*known, "error"])
    given = {key: (target.angle if "angle" in key else target.number)(key) for key in known}
    values = {key: number for key, number in given.items() if number is not None}
    if "log10_j" not in values:
        raise InputError(f"{target.name} has no log10_j. Add that column, or fill its cell.")
    both = target.number("error") or 0.0
    errors = {key: abs(values.get(key, both)) for key in ("error_up", "error_down")}
    return Dwarf(target.name, **{**values, **errors})


def require_apart(targets: Sequence[Target], aperture_radius: float) -> None:
    """Stacking counts each photon once, so no two apertures may overlap."""
    centers = np.transpose([target.cone(1).center for target in targets])
    for index, target in enumerate(targets[1:], 1):
        distance = separation(centers[:, :index], centers[:, index])
        if distance.min() < 2 * aperture_radius:
            raise InputError(
                f"the apertures of {targets[int(distance.argmin())].name} and {target.name} "
                "overlap, so their photons would count twice. Keep one of them."
            )
