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
from skycounts.sky.maps.wcs import WcsGrid
from skycounts.sky.photons.coverage import ALL_SKY, Coverage
from skycounts.sky.sphere import Cone


def run_livetime(config: StepConfig, out: Path, overwrite: bool = False) -> Outcome:
    with start_run("lat livetime", config, out, overwrite) as run:
        observation, settings = (
            open_observation(config.data, config.selection),
            config.livetime_cube,
        )
        held, notes = observation.held(), tuple[str, ...]()
        if config.data.nominal_exposure:
            instrument, notes = observation.checked_instrument()
            livetime = instrument.livetime
            assert livetime is not None
        else:
            cone = held.cuts.cone if settings.sky == "field" else ALL_SKY
            if cone is None:
                raise InputError("livetime_cube.sky: a field needs selection.center and radius.")
            livetime = observation.own_livetime([cone], settings.nside, settings.cos_theta_bins)
        write_livetime(run.folder.file("livetime.fits"), livetime)
        result = {
            "approximate": livetime.approximate,
            "n_pixels": np.isfinite(livetime.seconds[0, :, 0]).sum(),
            "selection": describe(held),
        }
        return run.finish(result, pages.livetime_report("livetime.fits", livetime, held, notes))


def run_exposure(config: StepConfig, out: Path, overwrite: bool = False) -> Outcome:
    with start_run("lat exposure", config, out, overwrite) as run:
        observation = open_observation(config.data, config.selection)
        held = observation.held()
        grid, energy = config.grid(held.cuts), config.bins(held.cuts).edges
        field = grid.cone if isinstance(grid, WcsGrid) else ALL_SKY
        instrument, notes = observation.checked_instrument(field)
        cube = instrument.exposure_map(grid, energy)
        write_cube(run.folder.file("exposure.fits"), cube, unit="cm2 s")
        mean = np.nanmean(cube.values.reshape(len(energy), -1), axis=1)
        result = {"energy_gev": energy / 1e3, "mean_exposure_cm2_s": mean}
        page = pages.exposure_report("exposure.fits", cube, mean, held, notes)
        return run.finish(result | _provenance(instrument, held), page)


def run_psf(config: StepConfig, out: Path, overwrite: bool = False) -> Outcome:
    with start_run("lat psf", config, out, overwrite) as run:
        observation = open_observation(config.data, config.selection)
        held = observation.held()
        place, edges = Cone.around(config.center(held.cuts), 1e-3), config.bins(held.cuts).edges
        instrument, notes = observation.checked_instrument(place)
        psf, dispersion = instrument.psf(place.center, edges), None
        write_psf(run.folder.file("psf.fits"), psf)
        if instrument.livetime:
            matrix = instrument.dispersion(place.center, np.sqrt(edges[1:] * edges[:-1]), edges)
            dispersion = DispersionMatrix(edges, matrix, instrument.cuts, instrument.approximate)
            write_dispersion(run.folder.file("dispersion.fits"), dispersion)
        result = {
            "energy_gev": edges / 1e3,
            "exposure_cm2_s": psf.exposure,
            "radius_68_deg": psf.containment_radius(0.68),
            "radius_95_deg": psf.containment_radius(0.95),
        }
        page = pages.psf_report("psf.fits", psf, dispersion, held, notes)
        return run.finish(result | _provenance(instrument, held), page)


def _provenance(instrument: Instrument, held: Coverage) -> dict[str, Any]:
    files = instrument.responses.files if instrument.responses else ()
    return {
        "approximate": instrument.approximate,
        "irfs": instrument.cuts.irfs,
        "response_files": [{"path": str(path), "sha256": checksum(path)} for path in files],
        "selection": describe(held),
    }
