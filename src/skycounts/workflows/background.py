"""`skycounts background`: which background model describes the sky around each target?"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from skycounts.backgrounds.comparison import BackgroundComparison, compare_backgrounds
from skycounts.backgrounds.sampling import FieldSamples, sample_field
from skycounts.backgrounds.template import FT
from skycounts.core.errors import about
from skycounts.core.progress import progress
from skycounts.emission.model_xml import write_model_xml
from skycounts.lat.instrument import Instrument
from skycounts.report.background import background_report, target_section
from skycounts.report.template_fit import template_sections
from skycounts.sky.catalog import read_catalog
from skycounts.sky.sphere import Cone
from skycounts.templatefit.residuals import FieldMaps
from skycounts.templatefit.result import TemplateFit
from skycounts.workflows.config.background import BackgroundConfig
from skycounts.workflows.lat_data import open_observation
from skycounts.workflows.run import Outcome, Run, start_run
from skycounts.workflows.template_inputs import SkyModel, TemplateFitter, selection_for

_TARGETS_WITH_FIGURES = 8


def run_background(config: BackgroundConfig, out: Path, overwrite: bool = False) -> Outcome:
    with start_run("background", config, out, overwrite) as run:
        catalog = None if config.catalog == "none" else read_catalog(config.catalog)
        settings, bins, sampling = config.models.FT, config.bins(), config.sampling.build()
        selection = selection_for(config.selection, settings) if settings else config.selection
        observation, fitter = open_observation(config.data, selection), None
        if settings:
            fitter = TemplateFitter(
                observation, SkyModel(config, settings, catalog), settings, bins
            )
        centers = {target.name: target.coordinate() for target in config.targets}
        cones = {
            name: fitter.exposure_cone(center)
            if fitter
            else Cone.around(center, sampling.aperture_radius)
            for name, center in centers.items()
        }
        observation.prepare(list(cones.values()))
        comparisons, sections = {}, []
        extras: dict[str, dict[str, Any]] = {}
        notes: list[str] = []
        simulated = False
        with progress("Comparing the models", len(centers)) as advance:
            for number, (name, center) in enumerate(centers.items()):
                with about(f"target '{name}'"):
                    photons = observation.photons(Cone.around(center, sampling.field_radius))
                    simulated |= photons.simulated
                    samples = sample_field(
                        photons, center, bins, catalog, sampling, seed=config.seed
                    )
                    extras[name] = {}
                    if config.data.has_exposure:
                        instrument, remarks = observation.checked_instrument(cones[name])
                        extras[name] = exposure_at(instrument, samples)
                        notes += remarks
                    models = {
                        key: each.build() for key, each in config.models if each and key != "FT"
                    }
                    fit = None
                    if fitter:
                        field = fitter.field(center)
                        procedure = fitter.settings.fit.build()
                        models["FT"] = ft = FT(field, fitter.sources(field.grid), procedure)
                        fit = ft.fit
                        _store_fit(run, number, fit)
                    comparisons[name] = comparison = compare_backgrounds(samples, models)
                if number < _TARGETS_WITH_FIGURES:
                    sections.append(target_section(name, comparison, samples))
                    if fit:
                        title, radius = f"The template model at {name}", sampling.aperture_radius
                        sections += template_sections(fit, FieldMaps.of(fit), title, radius)
                advance(1)
        result = store_backgrounds(run, comparisons)
        for target in result["targets"]:
            target |= extras[target["name"]]
        return run.finish(result, background_report(comparisons, sections, notes, simulated))


def exposure_at(instrument: Instrument, samples: FieldSamples) -> dict[str, Any]:
    """The exposure at the target, at the geometric centre of each bin."""
    edges = samples.bins.edges
    exposure = instrument.exposure(samples.field.center[:, None], np.sqrt(edges[1:] * edges[:-1]))
    return {"exposure_cm2_s": exposure[:, 0], "exposure_is_approximate": instrument.approximate}


def _store_fit(run: Run, number: int, fit: TemplateFit) -> None:
    run.write_table(f"target-{number + 1}-sources.ecsv", fit.table())
    remark = "" if fit.converged else "THE FIT DID NOT CONVERGE."
    write_model_xml(fit.sources, run.folder.file(f"target-{number + 1}-model.xml"), remark)


def store_backgrounds(run: Run, comparisons: Mapping[str, BackgroundComparison]) -> dict[str, Any]:
    """Write the tables of `comparisons`, and return their part of `result.json`."""
    scores = [
        (target, model, score.log_likelihood, score.n_free, result.bic(model), result.aic(model))
        for target, result in comparisons.items()
        for model, score in result.scores.items()
    ]
    columns = "target", "model", "log_likelihood", "n_free", "bic", "aic"
    table = Table(rows=scores, names=columns)
    table["converged"] = [
        score.details.get("converged", True)
        for result in comparisons.values()
        for score in result.scores.values()
    ]
    run.write_table("scores.ecsv", table)
    distributions = [
        (target, index + 1, count, result.histograms[index, count] / result.n_samples)
        for target, result in comparisons.items()
        for index, count in zip(*np.nonzero(result.histograms), strict=True)
    ]
    columns_of_counts = "target", "bin", "count", "probability"
    run.write_table("distributions.ecsv", Table(rows=distributions, names=columns_of_counts))
    return {
        "energy_edges_gev": next(iter(comparisons.values())).bins.edges / 1e3,
        "targets": [{"name": name, **result.to_dict()} for name, result in comparisons.items()],
    }
