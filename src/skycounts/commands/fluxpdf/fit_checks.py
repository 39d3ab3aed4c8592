"""The `checks` of `skycounts fit`: the same fit again, with something changed."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from skycounts.commands.fluxpdf.settings.fit import FitConfig
from skycounts.commands.fluxpdf.sky_models import SkyModels
from skycounts.core.errors import InputError, about
from skycounts.fluxpdf.checks.injection import inject, recoveries
from skycounts.fluxpdf.checks.robustness import Robustness, check_comparison
from skycounts.fluxpdf.fit import ModelComparison
from skycounts.fluxpdf.likelihoods.joint import JointModel

Fitter = Callable[[Mapping[str, JointModel]], ModelComparison]


def prepare_checks(
    config: FitConfig, sky: SkyModels, fit: Fitter
) -> Callable[[ModelComparison], Robustness]:
    """Build the models of all checks. The returned function fits them, given the first fit."""
    checks, variants, signals = config.checks, {}, {}
    if checks.hemispheres:
        with about("checks.hemispheres"):
            variants["north and south apart"] = sky.models(config.model_lists, checks.hemispheres)
    for name, changed in checks.diffuse_models.items():
        with about(f"checks.diffuse_models.{name}"):
            added = [key for key in changed.component_names if key not in config.component_names]
            lists = {model: [*names, *added] for model, names in config.model_lists.items()}
            variants[f"diffuse model {name}"] = SkyModels(changed).models(lists)
    component = checks.inject.component if checks.inject else ""
    if checks.inject:
        with about("checks.inject"):
            for label, model in sky.model([component]).bins.items():
                if not model.template_names:
                    raise InputError(f"'{component}' is not smooth. Name a template.")
                signals[label] = model.counts_map(component, model.observation)

    def run(baseline: ModelComparison) -> Robustness:
        injections, found = {}, []
        if not baseline.converged:
            return check_comparison(baseline, skies=checks.predictive_skies, seed=config.seed)
        for index, norm in enumerate(checks.inject.norms if checks.inject else ()):
            real = {label: band.observation.counts for label, band in sky.bands.items()}
            counts = {
                label: inject(real[label], norm * signal, (config.seed, index, number))
                for number, (label, signal) in enumerate(signals.items())
            }
            models = {
                name: sky.model(names, injected={component: norm}).with_counts(counts)
                for name, names in config.model_lists.items()
            }
            after = fit(models)
            injections[f"{component} injected at norm {norm:g}"] = after
            found += recoveries(baseline, after, component)
        fitted = {label: fit(models) for label, models in variants.items()}
        checked = check_comparison(
            baseline, fitted, skies=checks.predictive_skies, seed=config.seed
        )
        return replace(checked, injections=injections, recoveries=found)

    return run
