"""The tables of a fit's run folder, and its part of `result.json` and of the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy.table import Table

from skycounts.commands.run import Run
from skycounts.fluxpdf.checks.robustness import Robustness
from skycounts.fluxpdf.fit import ModelFit
from skycounts.fluxpdf.source_fluxes import source_count_table, sources_above
from skycounts.report.fluxpdf import fit as draw
from skycounts.report.fluxpdf.fit_checks import checks_sections
from skycounts.report.page import Section
from skycounts.sky.maps.healpix_files import write_healpix
from skycounts.sky.regions import Region


@dataclass(frozen=True)
class View:
    """A region for which fluxes and source counts are given."""

    region: Region | None = None  # None is the fitted one
    thresholds: Sequence[float] = ()
    catalog_counts: Mapping[str, Table] = field(default_factory=dict)  # by energy bin


def describe_fit(
    run: Run, checked: Robustness, simulated: bool, *views: View
) -> tuple[dict[str, Any], list[Section], list[str]]:
    """Write a fit's tables. Returns its part of `result.json`, of the report, and its notes."""
    comparison = checked.baseline
    result = _describe_data(next(iter(comparison.fits.values()))) | comparison.to_dict()
    sections = [*draw.overview(checked), *checks_sections(checked)]
    for number, (name, fit) in enumerate(comparison.fits.items(), 1):
        if not fit.evidence.converged:
            continue
        described = result["models"][name]
        described |= checked.goodness[name]
        _store_model(run, number, name, fit, simulated)
        for view in views or [View()]:
            key, stem = ("_in_report_region", "-report-region") if view.region else ("", "")
            described[f"components{key}"] = fit.components(view.region)
            blocks = draw.component_blocks(described[f"components{key}"])
            if any(model.populations for model in fit.model.bins.values()):
                table = source_count_table(fit, region=view.region)
                table.meta["model"] = name
                run.write_table(f"source-counts-{number}{stem}.ecsv", table)
                above = sources_above(fit, view.thresholds, view.region)
                described[f"sources_above{key}"] = above
                blocks += draw.source_blocks(table, above, view.catalog_counts)
            if view.region:
                sections.append(Section(f"{name} in the report region", blocks))
            else:
                blocks = [*draw.parameter_blocks(fit, number - 1), *blocks]
                sections.append(Section(f"Posterior of {name}", blocks))
    notes = [*comparison.notes, *checked.notes]
    if result["plain"] and (dropped := result.get("n_pixels_above_max_count")):
        notes.append(f"{dropped} pixels are above max_count, and are left out of the histogram.")
    return result | {"checks": checked.to_dict()}, sections, notes


def _describe_data(fit: ModelFit) -> dict[str, Any]:
    bins = {label: likelihood.describe() for label, likelihood in fit.likelihood.parts.items()}
    pixels = np.unique(np.concatenate([m.observation.pixels for m in fit.model.bins.values()]))
    kind = fit.likelihood.method
    described = {"likelihood": kind.name, "plain": kind.plain, "n_pixels": len(pixels)}
    if list(bins) == [""]:
        return described | bins[""]
    for key in sorted({"n_photons", "n_pixels_above_max_count"}.intersection(*bins.values())):
        described[key] = sum(facts[key] for facts in bins.values())
    return described | {"energy_bins": bins}


def _store_model(run: Run, number: int, name: str, fit: ModelFit, simulated: bool) -> None:
    if fit.model.parameters:
        table = Table(fit.draws, names=fit.model.parameters.names, meta={"model": name})
        run.write_table(f"posterior-{number}.ecsv", table)
    for index, (label, model) in enumerate(fit.model.bins.items(), 1):
        file = run.folder.file(f"maps-{number}" + (f"_{index}" if label else "") + ".fits")
        grid, pixels = model.observation.healpix, model.observation.pixels
        write_healpix(file, grid, fit.maps(label), pixels, simulated=simulated)
