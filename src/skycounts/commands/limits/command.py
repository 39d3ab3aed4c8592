"""`skycounts limits`: what do these dwarfs allow for dark matter?"""

from pathlib import Path

import numpy as np
from astropy import units as u
from astropy.table import Table

from skycounts.commands.limits.settings import (
    FileLimitsConfig,
    PhotonLimitsConfig,
    SpectrumSettings,
)
from skycounts.commands.run import Outcome, Run, start_run
from skycounts.core.errors import InputError, about
from skycounts.core.progress import progress
from skycounts.emission.dark_matter.pppc import read_pppc
from skycounts.limits import inputs, spectra
from skycounts.limits.dwarfs import DwarfData
from skycounts.limits.madhat import files as madhat_files
from skycounts.limits.response import TYPICAL, guard_radius
from skycounts.limits.results import Limits
from skycounts.report.limits.limits import limits_report
from skycounts.sky.targets import read_targets


def run_limits(
    config: FileLimitsConfig | PhotonLimitsConfig, out: Path, overwrite: bool = False
) -> Outcome:
    with start_run("limits", config, out, overwrite) as run:
        decay, simulated = config.process == "decay", False
        with about("spectrum"):
            emitted = _spectra(config.spectrum, decay) if config.spectrum else None
        if decay and not emitted:
            raise InputError("a limit on decay needs a spectrum. Add one.")
        if isinstance(config, FileLimitsConfig):
            dwarfs, notes = _from_files(config)
        else:
            dwarfs, notes, simulated = _from_photons(config, run)
        limits = config.build().limits(dwarfs, emitted)
        run.write_table("limits.ecsv", _table(limits))
        result = {"process": config.process, "n_dwarfs": len(dwarfs), **limits.to_dict()}
        return run.finish(result, limits_report(limits, notes, simulated))


def _spectra(settings: SpectrumSettings, decay: bool) -> spectra.Spectra:
    if settings.binned:
        return spectra.read_binned_spectra(settings.binned, decay)
    if settings.dnde:
        return spectra.read_tabulated_spectra(settings.dnde, decay)
    masses = settings.masses * u.GeV
    if settings.table and settings.channel and settings.channel != "line":
        return spectra.ChannelSpectra(read_pppc(settings.table), settings.channel, masses, decay)
    return spectra.LineSpectra(masses, decay)


def _from_files(config: FileLimitsConfig) -> tuple[list[DwarfData], list[str]]:
    files, ideal = config.data, config.build().ideal
    names = madhat_files.read_dwarf_names(files.names) if files.names else None
    listed = madhat_files.read_dwarf_set(config.dwarfs, names)
    data = madhat_files.read_madhat(files.observed, files.pmf, None if ideal else files.total_pmf)
    if not ideal and data.total_pmf is None:
        raise InputError(
            "the default method needs the distribution of each dwarf's total count, for the "
            "correlation between bins. Name MADHAT's one-bin file in data.total_pmf."
        )
    with about(files.observed):
        setup = data.checked_setup(files.energy, files.aperture_radius)
    with about(config.dwarfs):
        dwarfs = inputs.dwarfs_from_madhat(
            data,
            listed,
            ideal=ideal,
            decay=config.process == "decay",
            energy=files.energy,
            aperture_radius=files.aperture_radius,
        )
    notes = [] if ideal else [TYPICAL]
    return dwarfs, notes if data.setup else [*notes, f"The files are taken to hold {setup}."]


def _from_photons(config: PhotonLimitsConfig, run: Run) -> tuple[list[DwarfData], list[str], bool]:
    from skycounts.backgrounds.models.recommended import Recommended
    from skycounts.commands.background.target_data import TargetReader

    if isinstance(config.dwarfs, Path):
        targets = read_targets(config.dwarfs)
        with about(config.dwarfs):
            listed = [inputs.dwarf_of_target(target) for target in targets]
    else:
        targets = [dwarf.build() for dwarf in config.dwarfs]
        listed = [dwarf.dwarf() for dwarf in config.dwarfs]
    inputs.require_apart(targets, config.sampling.aperture_radius)
    reader, dwarfs, notes = TargetReader(config), [], list[str]()
    ideal, decay = config.build().ideal, config.process == "decay"
    reader.prepare(targets, run.checkpoints())
    with progress("Modelling the backgrounds", len(targets)) as advance:
        for target, dwarf in zip(targets, listed, strict=True):
            with about(f"dwarf '{dwarf.name}'"):
                data, model = reader.around(target), Recommended(guard_radius=guard_radius(dwarf))
                assert data.instrument is not None
                measured = dwarf, data.samples, model.at_target(data.samples), data.instrument
                dwarfs.append(inputs.dwarf_from_photons(*measured, ideal=ideal, decay=decay))
            notes += [*data.notes, *model.notes(data.samples)]
            advance(1)
    return dwarfs, list(dict.fromkeys(notes)), reader.simulated


def _table(limits: Limits) -> Table:
    """A cell without a limit is empty."""
    rows = limits.to_dict()["limits"]
    columns = {key: [row[key] for row in rows] for key in ("mass_gev", limits.quantity, "p_value")}
    for group in "expected", "j_envelope":
        keys = dict.fromkeys(key for row in rows for key in row[group])
        columns |= {f"{group}_{key}": [row[group].get(key) for row in rows] for key in keys}
    return Table(
        {key: np.ma.masked_invalid(np.array(v, dtype=float)) for key, v in columns.items()}
    )
