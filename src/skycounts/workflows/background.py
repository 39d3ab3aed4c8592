"""`skycounts background`: which background model describes the sky around each target?"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units as u
from astropy.table import Table

from skycounts.backgrounds.comparison import BackgroundComparison, compare_backgrounds
from skycounts.backgrounds.sampling import sample_field
from skycounts.core.errors import about
from skycounts.core.progress import progress
from skycounts.report.background import background_report, target_section
from skycounts.sky.catalog import read_catalog
from skycounts.sky.ft1 import read_photons
from skycounts.workflows.config.background import BackgroundConfig
from skycounts.workflows.run import Outcome, Run, start_run

_TARGETS_WITH_FIGURES = 8


def run_background(config: BackgroundConfig, out: Path, overwrite: bool = False) -> Outcome:
    with start_run("background", config, out, overwrite) as run:
        photons = read_photons(
            config.data.events,
            energy=config.selection.energy * u.MeV,
            max_zenith=config.selection.max_zenith,
        )
        catalog = None if config.catalog == "none" else read_catalog(config.catalog)
        models = {name: model.build() for name, model in config.models if model is not None}
        bins, sampling = config.bins(), config.sampling.build()
        comparisons, sections = {}, []
        with progress("Sampling apertures", len(config.targets)) as advance:
            for number, target in enumerate(config.targets):
                with about(f"target '{target.name}'"):
                    samples = sample_field(
                        photons, target.coordinate(), bins, catalog, sampling, seed=config.seed
                    )
                    comparisons[target.name] = comparison = compare_backgrounds(samples, models)
                if number < _TARGETS_WITH_FIGURES:
                    sections.append(target_section(target.name, comparison, samples))
                advance(1)
        return run.finish(
            store_backgrounds(run, comparisons), background_report(comparisons, sections)
        )


def store_backgrounds(run: Run, comparisons: Mapping[str, BackgroundComparison]) -> dict[str, Any]:
    """Write the tables of `comparisons`, and return their part of `result.json`."""
    scores = [
        (target, model, score.log_likelihood, score.n_free, result.bic(model), result.aic(model))
        for target, result in comparisons.items()
        for model, score in result.scores.items()
    ]
    columns = "target", "model", "log_likelihood", "n_free", "bic", "aic"
    run.write_table("scores.ecsv", Table(rows=scores, names=columns))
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
