"""The report of a fit's checks."""

from typing import Any

from skycounts.fluxpdf.checks.robustness import Robustness
from skycounts.fluxpdf.fit import ModelComparison
from skycounts.report.fluxpdf.fit import component_blocks, interval
from skycounts.report.page import Plot, Section, TextTable, number


def components_section(comparison: ModelComparison, region: Any) -> Section:
    blocks: list[str | TextTable | Plot] = []
    for name, fit in comparison.fits.items():
        blocks += [f"Model '{name}':", *component_blocks(fit, region)]
    return Section("In the report region", blocks)


def checks_sections(checked: Robustness) -> list[Section]:
    fits = {"as configured": checked.baseline, **checked.variants, **checked.injections}
    if len(fits) == 1:
        return []
    evidences = [
        (label, name, number(fit.log_evidence), number(comparison.log_bayes_factor(name)[0]))
        for label, comparison in fits.items()
        for name, fit in comparison.fits.items()
    ]
    shares = [
        (label, name, component, interval(values["flux_fraction"], 100))
        for label, comparison in fits.items()
        for name, fit in comparison.fits.items()
        for component, values in fit.components().items()
        if values["counts"]["low_95"] < values["counts"]["high_95"]
    ]
    blocks = [
        TextTable(("Fit", "Model", "ln Z", "ln B"), evidences),
        TextTable(("Fit", "Model", "Free component", "% of observed photons"), shares),
    ]
    if checked.recoveries:
        rows = []
        for r in checked.recoveries:
            photons = f"{r.injected:.0f}", interval(r.before), interval(r.after)
            rows.append((r.model, r.component, *photons, "yes" if r.recovered else "NO"))
        header = "Model", "Component", "Photons injected", "Before", "After", "Recovered"
        blocks.append(TextTable(header, rows))
    return [Section("Checks against a mismodelled background", blocks)]
