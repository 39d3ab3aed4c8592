"""`skycounts lat fit` and `lat model`: the template model of one field."""

from pathlib import Path

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table

from skycounts.commands.lat.observation import open_observation
from skycounts.commands.lat.settings.template_fit import TemplateFitConfig
from skycounts.commands.lat.template_inputs import (
    ConfiguredSources,
    TemplateFitter,
    model_files,
    selection_for,
)
from skycounts.commands.run import Outcome, Run, start_run
from skycounts.commands.settings.lat import Selection
from skycounts.commands.settings.position import Position
from skycounts.core.errors import InputError
from skycounts.emission.sources.model_xml import write_model_xml
from skycounts.report.lat.template_fit import template_sections
from skycounts.report.page import Report
from skycounts.sky.maps.cubes import Cube, write_cube
from skycounts.sky.sphere import Cone, lon_lat
from skycounts.templatefit.procedure import SourceSearch
from skycounts.templatefit.residuals import ResidualMaps
from skycounts.templatefit.result import TemplateFit


def run_template_fit(
    config: TemplateFitConfig, out: Path, overwrite: bool = False, *, fitted: bool = True
) -> Outcome:
    """Without `fitted`, the model is compared with the photons as it is given."""
    with start_run("lat fit" if fitted else "lat model", config, out, overwrite) as run:
        sky = ConfiguredSources(config, config)
        if config.center:
            center = config.center.coordinate()
        else:
            center = SkyCoord(*lon_lat(sky.direction_of(str(config.target))), unit="deg")
        observation = open_observation(config.data, _selection(config, center))
        fitter = TemplateFitter(observation, sky, config, config.bins())
        if fitted:
            fit = fitter.fit(center)
        else:
            field = fitter.field(center)
            fit = TemplateFit.as_given(field, fitter.sources(field.grid))
        maps = ResidualMaps.of(fit, (config.fit.find_sources or SourceSearch).index)
        cone = fitter.exposure_cone(center)
        simulated = observation.coverage(cone).simulated
        instrument, notes = observation.checked_instrument(cone)
        marks: dict[str, object] = {"APPROX": True} if instrument.approximate else {}
        marks |= {"SIMULATE": True} if simulated else {}
        marks |= {"FITTED": fitted, "CONVERGD": fit.converged}
        result = _store(run, fit, maps, marks)
        result["model_files"] = model_files(fit.sources, config.input_files())
        report = Report(
            "The template model of a field",
            _answer(fit, maps, fitted),
            template_sections(fit, maps, "The fitted model" if fitted else "The model as given"),
            list(dict.fromkeys([*fit.notes, *notes, *config.remarks])),
            simulated,
        )
        summary = {"fitted": fitted, "approximate": instrument.approximate}
        return run.finish(summary | result, report)


def _selection(config: TemplateFitConfig, center: SkyCoord) -> Selection:
    selection = selection_for(config.selection, config)
    if config.photon_radius and selection.radius:
        raise InputError("give either photon_radius or selection.radius.")
    # fermipy's cone, which matters only to roi_cut.
    usual = config.width / np.sqrt(2) + 0.5 if selection.roi_cut and not selection.radius else None
    if radius := config.photon_radius or usual:
        cone = Cone.around(center, radius)
        position = Position(ra=cone.ra, dec=cone.dec)
        return selection.model_copy(update={"center": position, "radius": cone.radius})
    return selection


def _answer(fit: TemplateFit, maps: ResidualMaps, fitted: bool) -> str:
    highest = f"The highest TS of one more source is {np.nanmax(maps.ts):.1f}."
    if fitted:
        return f"{fit} {highest}"
    expected = fit.counts_spectrum().sum()
    return (
        f"The model of {len(fit.results)} sources expects {expected:,.0f} photons where "
        f"{fit.field.counts_spectrum.sum():,.0f} were seen, with ln L = {fit.log_likelihood:.2f}. "
        f"{highest}"
    )


def _store(
    run: Run, fit: TemplateFit, maps: ResidualMaps, marks: dict[str, object]
) -> dict[str, object]:
    """Write the maps, tables and XML, each with `marks`; return their part of `result.json`."""
    field, edges = fit.field, fit.field.bins.edges
    counts = field.by_bin(field.counts).astype(np.int32)
    for name, values in ("counts", counts), ("model", fit.model_cube):
        write_cube(run.folder.file(f"{name}.fits"), Cube(field.grid, values, edges), keywords=marks)
    for name, image in ("residual", maps.residual), ("ts_map", maps.ts):
        hdu = fits.PrimaryHDU(image.astype(np.float32), field.grid.header())
        hdu.header.update(marks)
        hdu.writeto(run.folder.file(f"{name}.fits"))
    spectrum = {"observed": field.counts_spectrum.astype(int), "expected": fit.counts_spectrum()}
    limits = {"low_gev": edges[:-1] / 1e3, "high_gev": edges[1:] / 1e3}
    for name, table in ("sources", fit.table()), ("spectrum", Table(limits | spectrum)):
        table.meta = dict(marks)
        run.write_table(f"{name}.ecsv", table)
    remarks = ["" if fit.converged else "THE FIT DID NOT CONVERGE."]
    remarks += ["The exposure is approximate."] * ("APPROX" in marks)
    remarks += ["The photons are simulated."] * ("SIMULATE" in marks)
    write_model_xml(fit.sources, run.folder.file("model.xml"), " ".join(remarks).strip())
    summary = {"energy_edges_gev": edges / 1e3, **spectrum, "max_ts": np.nanmax(maps.ts)}
    return summary | fit.to_dict()
