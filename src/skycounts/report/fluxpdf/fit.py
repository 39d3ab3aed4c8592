"""The report of a fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skycounts.fluxpdf.checks.predictive import Predictive
from skycounts.fluxpdf.fit import ModelComparison, ModelFit
from skycounts.fluxpdf.likelihoods.joint import in_bin
from skycounts.fluxpdf.summaries import source_count_bands
from skycounts.inference.criteria import jeffreys_strength
from skycounts.report.figures import color, literal, log_axis, new_figure
from skycounts.report.fluxpdf.posteriors import corner_plot, source_count_plot
from skycounts.report.fluxpdf.sky_maps import map_row
from skycounts.report.page import Plot, Section, TextTable, number

_READING = (
    "Z is the Bayesian evidence, and B its ratio to that of the first model. The likelihood treats "
    "pixels as independent, which the PSF makes untrue, so intervals can be too narrow. In our "
    "mock skies, the 95% interval of a population's photons held the truth in 80% to 100% of "
    "pixel fits: least often with few free parameters and several energy bins. The command "
    "skycounts calibrate measures this for your model, and how often such a Bayes factor arises "
    "by chance."
)


def interval(summary: Mapping[str, float], scale: float = 1) -> str:
    """The median and the 68% interval."""
    low, median, high = (
        number(summary[key] * scale, ".4g") for key in ("low_68", "median", "high_68")
    )
    return median if low == high else f"{median} ({low} to {high})"


def evidence_table(comparison: ModelComparison) -> TextTable:
    rows = []
    for index, (name, fit) in enumerate(comparison.fits.items()):
        value, error = comparison.log_bayes_factor(name)
        words = f"{jeffreys_strength(value)}, {'for' if value > 0 else 'against'}"
        rows.append(
            (
                name,
                len(fit.model.parameters),
                f"{number(fit.log_evidence)} ± {fit.evidence.error:.2f}",
                f"{number(value)} ± {error:.2f}" if index else "",
                (words if index else "") if fit.evidence.converged else "NOT CONVERGED",
            )
        )
    return TextTable(("Model", "Free parameters", "ln Z", "ln B", "Jeffreys' scale"), rows)


def component_blocks(fit: ModelFit, region: Any = None) -> list[TextTable | Plot]:
    """The photons and flux of each component, and dN/dF, in the fitted region or another."""
    columns = {
        "counts": "Photons",
        "flux_fraction": "% of observed",
        "intensity": "Photons / cm² / s / sr",
    }
    components = fit.components(region)
    keys = [key for key in columns if all(key in sizes for sizes in components.values())]
    rows = [
        (name, *(interval(sizes[key], 100 if key == "flux_fraction" else 1) for key in keys))
        for name, sizes in components.items()
    ]
    populations = source_count_bands(fit.model, fit.draws, region)
    table = TextTable(("Component", *(columns[key] for key in keys)), rows)
    return [table, source_count_plot(populations, "intensity" in keys)] if populations else [table]


def fit_sections(
    comparison: ModelComparison, predictive: Mapping[str, Mapping[str, Predictive]]
) -> list[Section]:
    best = comparison.best
    labels = comparison[best].model.bins
    sections = [
        Section("Evidence", [evidence_table(comparison), _READING]),
        Section("Maps", [_maps(best, comparison[best], label) for label in labels]),
        Section("Flux PDF", [_flux_pdf(predictive, label) for label in labels]),
    ]
    for index, (name, fit) in enumerate(comparison.fits.items()):
        blocks: list[str | TextTable | Plot] = []
        if fit.model.parameters:
            rows = [
                (key, interval(summary), number(fit.best.values[key], ".4g"))
                for key, summary in fit.posterior.summary().items()
            ]
            blocks.append(TextTable(("Parameter", "Median (68% interval)", "Best fit"), rows))
            blocks.append(corner_plot(fit.posterior, fit.model.parameters, color(index)))
        sections.append(Section(f"Posterior of {name}", [*blocks, *component_blocks(fit)]))
    return sections


def _maps(name: str, fit: ModelFit, label: str) -> Plot:
    maps = fit.maps(label)
    pull = maps["RESIDUAL"] / np.sqrt(np.maximum(maps["MODEL"], 1e-300))
    panels = {"Counts": maps["COUNTS"], "Model": maps["MODEL"], "Residual / √model": pull}
    styles: dict[str, dict[str, Any]] = {
        "Residual / √model": {"cmap": "coolwarm", "vmin": -4, "vmax": 4}
    }
    if "LOGLIKE" in maps:
        panels["ln L"] = maps["LOGLIKE"]
        styles["ln L"] = {"vmin": np.percentile(maps["LOGLIKE"], 0.2)}
    caption = f"The counts, and the mean of the best fit of '{in_bin(name, label)}'."
    return map_row(fit.model.bins[label].observation, panels, caption, styles)


def _flux_pdf(predictive: Mapping[str, Mapping[str, Predictive]], label: str) -> Plot:
    figure, [[axes], [below]] = new_figure(2, 1, (8, 5.2), sharex=True, height_ratios=(3, 1.2))
    figure.subplots_adjust(hspace=0.05)
    for index, (name, bins) in enumerate(predictive.items()):
        observed, expected, mocks = bins[label].observed, bins[label].expected, bins[label].mocks
        if expected is None:
            continue
        k, legend = np.arange(len(observed)), literal(name)
        if len(mocks):
            low, high = np.quantile(mocks, [0.025, 0.975], axis=0)
            axes.fill_between(k, low, high, step="mid", color=color(index), alpha=0.18, lw=0)
            legend += f" (p = {bins[label].p_value:.2g})"
        axes.plot(k, expected, color=color(index), label=legend)
        residual = 2 * (np.sqrt(observed + 0.375) - np.sqrt(expected + 0.375))
        below.plot(k, residual, color=color(index))
    axes.plot(observed, "o", color="black", ms=3.5, label="observed")
    log_axis(axes.yaxis)
    axes.set(ylabel="pixels", ylim=(0.2, observed.max() * 2.5), title=literal(label))
    axes.legend(loc="upper right")
    below.axhline(0, color="black", lw=0.6)
    below.set(xlabel="photons in the pixel", ylabel="residual (sigma)")
    caption = (
        "The flux PDF against each model. Bands hold 95% of the mock skies drawn from its "
        "posterior, and p is the share of them that deviate more than the data."
    )
    return Plot("flux-pdf", figure, caption)
