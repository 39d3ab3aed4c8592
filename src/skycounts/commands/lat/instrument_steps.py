"""`skycounts lat livetime`, `exposure` and `psf`: the steps that work on the instrument."""

from pathlib import Path
from typing import Any

import numpy as np

from skycounts.commands.lat.observation import describe, open_observation
from skycounts.commands.lat.settings.steps import StepConfig
from skycounts.commands.run import Outcome, start_run
from skycounts.core.errors import InputError
from skycounts.core.runs.results import checksum
from skycounts.lat.pointing.livetime import write_livetime
from skycounts.lat.response.dispersion_files import DispersionMatrix, write_dispersion
from skycounts.lat.response.energy_psf import write_psf
from skycounts.lat.response.instrument import Instrument
from skycounts.report.lat import steps as pages
from skycounts.sky.maps.cubes import write_cube
from skycounts.sky.photons.coverage import Coverage
from skycounts.sky.sphere import ALL_SKY, Cone


def run_livetime(config: StepConfig, out: Path, overwrite: bool = False) -> Outcome:
    with start_run("lat livetime", config, out, overwrite) as run:
        observation = open_observation(config.data, config.selection)
        settings = config.livetime_cube
        coverage, notes = observation.coverage(), tuple[str, ...]()
        if config.data.nominal_exposure:
            instrument, notes = observation.checked_instrument()
            livetime = instrument.livetime
            assert livetime is not None
        else:
            cone = coverage.cuts.cone if settings.sky == "field" else ALL_SKY
            if cone is None:
                raise InputError("livetime_cube.sky: a field needs selection.center and radius.")
            livetime = observation.own_livetime([cone], settings.nside, settings.cos_theta_bins)
        write_livetime(run.folder.file("livetime.fits"), livetime)
        result = {
            "approximate": livetime.approximate,
            "n_pixels": np.isfinite(livetime.seconds[0, :, 0]).sum(),
            "selection": describe(coverage),
        }
        return run.finish(result, pages.livetime_report("livetime.fits", livetime, coverage, notes))


def run_exposure(config: StepConfig, out: Path, overwrite: bool = False) -> Outcome:
    with start_run("lat exposure", config, out, overwrite) as run:
        observation = open_observation(config.data, config.selection)
        coverage = observation.coverage()
        grid, energy = config.grid(coverage.cuts), config.bins(coverage.cuts).edges
        instrument, notes = observation.checked_instrument(grid.cone)
        cube = instrument.exposure_map(grid, energy)
        write_cube(run.folder.file("exposure.fits"), cube, unit="cm2 s")
        mean = np.nanmean(cube.values.reshape(len(energy), -1), axis=1)
        result = {"energy_gev": energy / 1e3, "mean_exposure_cm2_s": mean}
        page = pages.exposure_report("exposure.fits", cube, mean, coverage, notes)
        return run.finish(result | _provenance(instrument, coverage), page)


def run_psf(config: StepConfig, out: Path, overwrite: bool = False) -> Outcome:
    with start_run("lat psf", config, out, overwrite) as run:
        observation = open_observation(config.data, config.selection)
        coverage = observation.coverage()
        place, bins = Cone.around(config.center(coverage.cuts), 1e-3), config.bins(coverage.cuts)
        (instrument, notes), edges = observation.checked_instrument(place), bins.edges
        psf, dispersion = instrument.psf(place.center, edges), None
        write_psf(run.folder.file("psf.fits"), psf)
        if instrument.livetime:
            matrix = instrument.dispersion(place.center, bins.centers, edges)
            dispersion = DispersionMatrix(edges, matrix, instrument.cuts, instrument.approximate)
            write_dispersion(run.folder.file("dispersion.fits"), dispersion)
        result = {
            "energy_gev": edges / 1e3,
            "exposure_cm2_s": psf.exposure,
            "radius_68_deg": psf.containment_radius(0.68),
            "radius_95_deg": psf.containment_radius(0.95),
        }
        page = pages.psf_report("psf.fits", psf, dispersion, coverage, notes)
        return run.finish(result | _provenance(instrument, coverage), page)


def _provenance(instrument: Instrument, coverage: Coverage) -> dict[str, Any]:
    files = instrument.responses.files if instrument.responses else ()
    return {
        "approximate": instrument.approximate,
        "irfs": instrument.cuts.irfs,
        "response_files": [{"path": str(path), "sha256": checksum(path)} for path in files],
        "selection": describe(coverage),
    }
