"""`skycounts fit`: evidences, Bayes factors and posteriors."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from skycounts.commands.fluxpdf.fit_checks import prepare_checks
from skycounts.commands.fluxpdf.settings.fit import FitConfig
from skycounts.commands.fluxpdf.sky_models import SkyModels
from skycounts.commands.run import Outcome, Run, start_run
from skycounts.core.errors import InputError, about
from skycounts.core.progress import progress
from skycounts.fluxpdf.checks.predictive import Predictive, posterior_predictive
from skycounts.fluxpdf.fit import ModelComparison, ModelFit, compare_models
from skycounts.fluxpdf.likelihoods.joint import JointModel
from skycounts.report.fluxpdf.fit import fit_sections
from skycounts.report.fluxpdf.fit_checks import checks_sections, components_section
from skycounts.report.page import Report, Section
from skycounts.sky.maps.healpix_files import write_healpix
from skycounts.sky.regions import Region

_POOR_FIT = 0.01


def run_fit(config: FitConfig, out: Path, overwrite: bool = False) -> Outcome:
    with start_run("fit", config, out, overwrite) as run:
        sky = SkyModels(config, config.report_region)
        models, elsewhere = sky.models(config.model_lists), None
        if config.report_region:
            with about("report_region"):
                elsewhere = next(iter(sky.bands.values())).region(config.report_region)
                for model in models.values():
                    _require_maps(model, elsewhere)
        numbers = count()

        def fit(models: Mapping[str, JointModel]) -> ModelComparison:
            slow = config.likelihood.build().slow
            folder = run.checkpoints() / f"fit-{next(numbers)}" if slow else None
            return compare_as_configured(config, models, folder)

        checks = prepare_checks(config, sky, fit)
        comparison = fit(models)
        checked = checks(comparison)
        skies = config.checks.predictive_skies
        result, sections, notes = describe_fit(run, comparison, skies, config.seed)
        sections += checks_sections(checked)
        if elsewhere:
            sections.append(components_section(comparison, elsewhere))
            for name, fitted in comparison.fits.items():
                result["models"][name]["components_in_report_region"] = fitted.components(elsewhere)
        notes = [*sky.notes, *notes, *checked.notes]
        title = "Is this emission smooth, or point sources?"
        report = Report(title, comparison.verdict, sections, notes, sky.simulated)
        return run.finish({**result, "checks": checked.to_dict()}, report)


def _require_maps(joint: JointModel, region: Region) -> None:
    for model in joint.bins.values():
        where = model.observation.elsewhere(region)
        for name in model.components:
            with about(name):
                model.counts_map(name, where)


def compare_as_configured(
    config: FitConfig, models: Mapping[str, JointModel], checkpoints: Path | None = None
) -> ModelComparison:
    kind, sampler = config.likelihood.build(), dict(config.sampler)
    return compare_models(models, kind, seed=config.seed, checkpoints=checkpoints, **sampler)


def describe_fit(
    run: Run, comparison: ModelComparison, skies: int, seed: int
) -> tuple[dict[str, Any], list[Section], list[str]]:
    """Write a fit's tables. Returns its part of `result.json`, of the report, and its notes."""
    first = next(iter(comparison.fits.values()))
    result, notes = {**_describe_data(first), **comparison.to_dict()}, comparison.notes
    predictive: dict[str, Mapping[str, Predictive]] = {}
    with progress("Drawing skies from the posteriors", len(comparison.fits)) as advance:
        for number, (name, fit) in enumerate(comparison.fits.items(), 1):
            _store_model(run, number, name, fit)
            try:
                predictive[name] = posterior_predictive(fit, skies, seed)
            except InputError as error:
                predictive[name] = posterior_predictive(fit, 0)
                notes.append(f"No mock sky could be drawn from '{name}': {error}")
            if p_values := [pdf.p_value for pdf in predictive[name].values() if len(pdf.mocks)]:
                least = min(min(p_values) * len(p_values), 1)  # allowing for several bins
                result["models"][name]["predictive_p_value"] = least
                if least < _POOR_FIT and name == comparison.best:
                    notes.append(
                        f"Even the best model, '{name}', does not reproduce the observed flux PDF "
                        f"(p = {least:.2g}). A mismodelled background can look like point sources."
                    )
            advance(1)
    if dropped := result.get("n_pixels_above_max_count"):
        notes.append(f"{dropped} pixels are above max_count, and are left out of the histogram.")
    return result, fit_sections(comparison, predictive), notes


def _describe_data(fit: ModelFit) -> dict[str, Any]:
    bins = {label: likelihood.describe() for label, likelihood in fit.likelihood.parts.items()}
    pixels = np.unique(np.concatenate([m.observation.pixels for m in fit.model.bins.values()]))
    described = {"likelihood": fit.likelihood.method.name, "n_pixels": len(pixels)}
    if list(bins) == [""]:
        return described | bins[""]
    for key in sorted({"n_photons", "n_pixels_above_max_count"}.intersection(*bins.values())):
        described[key] = sum(facts[key] for facts in bins.values())
    return described | {"energy_bins": bins}


def _store_model(run: Run, number: int, name: str, fit: ModelFit) -> None:
    if fit.model.parameters:
        table = Table(fit.draws, names=fit.model.parameters.names, meta={"model": name})
        run.write_table(f"posterior-{number}.ecsv", table)
    for index, (label, model) in enumerate(fit.model.bins.items(), 1):
        file = run.folder.file(f"maps-{number}" + (f"_{index}" if label else "") + ".fits")
        write_healpix(file, model.observation.healpix, fit.maps(label), model.observation.pixels)
