"""`skycounts lat fit` and `lat model`: the template model of one field."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table

from skycounts.commands.lat.field_inputs import ConfiguredField
from skycounts.commands.lat.settings.template_fit import TemplateFitConfig
from skycounts.commands.lat.template_inputs import (
    model_files,
)
from skycounts.commands.run import Outcome, Run, start_run
from skycounts.emission.sources.model_xml import write_model_xml
from skycounts.report.lat.template_fit import template_sections
from skycounts.report.page import Report
from skycounts.sky.maps.cubes import Cube, write_cube
from skycounts.templatefit.procedure import SourceSearch
from skycounts.templatefit.residuals import ResidualMaps
from skycounts.templatefit.result import TemplateFit


def run_template_fit(
    config: TemplateFitConfig, out: Path, overwrite: bool = False, *, fitted: bool = True
) -> Outcome:
    """Without `fitted`, the model is compared with the photons as it is given."""
    with start_run("lat fit" if fitted else "lat model", config, out, overwrite) as run:
        given = ConfiguredField(config)
        fit = given.fit() if fitted else TemplateFit.as_given(given.field, given.sources)
        maps = ResidualMaps.of(fit, (config.fit.find_sources or SourceSearch).index)
        simulated, notes = given.simulated, given.notes
        marks: dict[str, object] = {"APPROX": True} if given.approximate else {}
        marks |= {"SIMULATE": True} if simulated else {}
        marks |= {"FITTED": fitted, "CONVERGD": fit.converged}
        result = _store(run, fit, maps, marks)
        result["model_files"] = model_files(fit.sources, config.input_files())
        report = Report(
            "The template model of a field",
            " ".join([_answer(fit, maps, fitted), *given.remarks]),
            template_sections(fit, maps, "The fitted model" if fitted else "The model as given"),
            list(dict.fromkeys([*fit.notes, *notes])),
            simulated,
        )
        summary = {"fitted": fitted, "approximate": given.approximate}
        return run.finish(summary | result, report)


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
