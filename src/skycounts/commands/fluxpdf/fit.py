"""`skycounts fit`: evidences, Bayes factors and posteriors."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path

from skycounts.commands.fluxpdf.fit_checks import prepare_checks
from skycounts.commands.fluxpdf.fit_results import View, describe_fit
from skycounts.commands.fluxpdf.settings.fit import FitConfig
from skycounts.commands.fluxpdf.sky_models import SkyModels
from skycounts.commands.run import Outcome, start_run
from skycounts.commands.settings.physics import band_of
from skycounts.core.errors import InputError, about
from skycounts.fluxpdf.fit import ModelComparison, compare_models
from skycounts.fluxpdf.likelihoods.joint import JointModel
from skycounts.fluxpdf.source_fluxes import catalog_count_table
from skycounts.report.page import Report
from skycounts.sky.regions import Region


def run_fit(config: FitConfig, out: Path, overwrite: bool = False) -> Outcome:
    with start_run("fit", config, out, overwrite) as run:
        sky = SkyModels(config, config.report_region)
        models, numbers = sky.models(config.model_lists), count()
        views = _views(config, sky, models)

        def fit(models: Mapping[str, JointModel]) -> ModelComparison:
            slow = config.likelihood.build().slow
            folder = run.checkpoints() / f"fit-{next(numbers)}" if slow else None
            return compare_as_configured(config, models, folder)

        checks = prepare_checks(config, sky, fit)
        checked = checks(fit(models))
        result, sections, notes = describe_fit(run, checked, sky.simulated, *views)
        title = "Is this emission smooth, or point sources?"
        report = Report(title, checked.verdict, sections, [*sky.notes, *notes], sky.simulated)
        return run.finish(result, report)


def _views(config: FitConfig, sky: SkyModels, models: Mapping[str, JointModel]) -> list[View]:
    """The fitted region and the report region. What they lack is found here, before the fit."""
    first = next(iter(sky.bands.values()))
    if config.flux_thresholds and any(
        b.observation.exposure_map is None for b in sky.bands.values()
    ):
        raise InputError("flux_thresholds need an exposure. Give data.exposure.")
    regions: list[Region | None] = [None]
    if config.report_region:
        with about("report_region"):
            regions.append(region := first.region(config.report_region))
            for model in (model for joint in models.values() for model in joint.bins.values()):
                where = model.observation.elsewhere(region)
                for name in model.components:
                    with about(name):
                        model.basis(name, where)
    views = []
    for shown in regions:
        known = {
            label: catalog_count_table(
                band.catalog, shown or band.fitted_region, band.observation.healpix, band_of(energy)
            )
            for label, band in sky.bands.items()
            if band.band.catalog and (energy := band.band.data.band)
            if band.observation.exposure_map is not None
        }
        views.append(View(shown, config.flux_thresholds, known))
    return views


def compare_as_configured(
    config: FitConfig, models: Mapping[str, JointModel], checkpoints: Path | None = None
) -> ModelComparison:
    kind, sampler = config.likelihood.build(), dict(config.sampler)
    return compare_models(models, kind, seed=config.seed, checkpoints=checkpoints, **sampler)
