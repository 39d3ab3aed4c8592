"""The report of a fit's tests and checks."""

from skycounts.fluxpdf.checks.robustness import Robustness
from skycounts.report.fluxpdf.fit import Block, evidence_cells, interval
from skycounts.report.page import Section, TextTable


def checks_sections(checked: Robustness) -> list[Section]:
    blocks = [*_goodness(checked), *_refits(checked), *_recoveries(checked)]
    return [Section("Tests of the answer", blocks)] if blocks else []


def _goodness(checked: Robustness) -> list[Block]:
    rows = [
        (
            name,
            f"{tests['predictive_p_value']:.2g}",
            "{chi_square:.0f} for {n_cells} cells".format(**tests["spatial_fit"]),
            f"{tests['spatial_fit']['p_value']:.2g}",
        )
        for name, tests in checked.goodness.items()
        if "spatial_fit" in tests
    ]
    reading = (
        "Each model is set against mock skies from its posterior. The map is tested in large "
        "cells. Below p = 0.01 a model does not describe the counts."
    )
    header = "Model", "p of the flux PDF", "Chi-square of the map", "p of the map"
    return [TextTable(header, rows), reading] if rows else []


def _refits(checked: Robustness) -> list[Block]:
    fits = {"as configured": checked.baseline, **checked.variants, **checked.injections}
    if len(fits) == 1:
        return []
    evidences = [
        (label, name, *evidence_cells(comparison, name)[:2])
        for label, comparison in fits.items()
        for name in comparison.fits
    ]
    shares = [
        (label, name, component, interval(values["flux_fraction"], 100))
        for label, comparison in fits.items()
        for name, fit in comparison.fits.items()
        for component, values in (fit.components() if fit.evidence.converged else {}).items()
        if values["counts"]["low_95"] < values["counts"]["high_95"]
    ]
    return [
        TextTable(("Fit", "Model", "ln Z", "ln B"), evidences),
        TextTable(("Fit", "Model", "Free component", "% of observed photons"), shares),
    ]


def _recoveries(checked: Robustness) -> list[Block]:
    rows = [
        (
            recovery.model,
            f"{recovery.injected:.0f} as {recovery.component}",
            f"{recovery.share:.0%} ± {recovery.share_error:.0%}",
            recovery.destinations,
            "too few photons" if recovery.too_few else "yes" if recovery.recovered else "NO",
        )
        for recovery in checked.recoveries
    ]
    header = "Model", "Photons injected", "Share recovered", "The rest", "Passes"
    return [TextTable(header, rows)] if rows else []
