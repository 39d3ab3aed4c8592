"""`skycounts paper flux-pdf`: the figures and numbers of the flux-PDF paper, recomputed."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from astropy.table import Table

from skycounts.commands.fluxpdf.sky_models import ANALYTIC_NOTE
from skycounts.commands.run import Outcome, start_run
from skycounts.core.errors import InputError, about
from skycounts.core.progress import progress
from skycounts.emission.diffuse import band as sky_diffuse
from skycounts.emission.galaxy.sightlines import Brightness
from skycounts.fluxpdf.mocks.calibration import JEFFREYS
from skycounts.papers.flux_pdf import setup as paper
from skycounts.papers.flux_pdf.figures import BENCHMARK, bayes_factor_sections, figure_sections
from skycounts.papers.flux_pdf.settings import PaperConfig, PaperSettings
from skycounts.papers.flux_pdf.setup import PaperSky, TypicalResult
from skycounts.report.page import Report, Section, TextTable
from skycounts.sky.maps.healpix import HealpixMap
from skycounts.sky.maps.healpix_files import read_healpix

_OTHER_LEVELS = (0.5, 0.75, 1.25, 1.6)  # times the chosen one


def paper_sky(settings: PaperSettings) -> tuple[PaperSky, list[str]]:
    """The paper's sky with the chosen diffuse background, and notes on it."""
    level, faintest = settings.background_level, settings.min_luminosity
    if not faintest < min(settings.luminosity_cutoffs):
        raise InputError(f"min_luminosity, {faintest:g}, must be below every luminosity cutoff.")
    if not settings.diffuse:
        return PaperSky(sky_diffuse.AnalyticDiffuse(), False, level, faintest), [ANALYTIC_NOTE]
    kinds = {sky_diffuse.has_energies(term.file) for term in settings.diffuse}
    if len(kinds) > 1:
        raise InputError("the diffuse parts must be all single maps, or all cubes in energy.")
    [cubes] = kinds
    parts: list[Brightness] = [
        sky_diffuse.DiffuseBand(term.file, paper.ENERGY)
        if cubes
        else _flux_map(term.file, settings.diffuse_exposure)
        for term in settings.diffuse
    ]
    summed = sky_diffuse.SummedBrightness(parts, [term.weight for term in settings.diffuse])
    with about("diffuse"):
        return PaperSky(summed, not cubes, level, faintest), []


def _flux_map(path: Path, exposure: Path | None) -> Brightness:
    counts = read_healpix(path, frame="galactic", ordering="ring")
    if exposure is None:
        return sky_diffuse.MapBrightness(counts)
    divisor = read_healpix(exposure, frame="galactic", ordering="ring")
    if divisor.grid != counts.grid:
        raise InputError(f"{path} has {counts.grid}, but its exposure has {divisor.grid}.")
    flux = counts.values / np.where(divisor.values > 0, divisor.values, np.nan)
    return sky_diffuse.MapBrightness(HealpixMap(flux, frame=counts.grid.frame, ordering="ring"))


def run_paper_flux_pdf(config: PaperConfig, out: Path, overwrite: bool = False) -> Outcome:
    with start_run("paper flux-pdf", config, out, overwrite) as run:
        sky, notes = paper_sky(config)
        cutoffs, scans = sorted(config.luminosity_cutoffs), {}
        levels = sorted(sky.level * factor for factor in (1, *_OTHER_LEVELS))
        with progress("Bayes factors of typical skies", len(levels)) as advance:
            for level in levels:
                scans[level] = [sky.typical(cutoff, level, config.seed) for cutoff in cutoffs]
                advance(1)
        rows = []
        for level, scan in scans.items():
            for r in scan:
                fit = r.source_counts.amplitude, r.source_counts.breaks, r.source_counts.slopes
                rows.append(np.hstack([level, r.cutoff, *fit, r.one_parameter, r.four_parameters]))
        columns = "background_level", "l_max", "amplitude", "break", "n_1", "n_2"
        names = (*columns, "log_b_1", "log_b_1_error", "log_b_4", "log_b_4_error")
        run.write_table("bayes_factors.ecsv", Table(rows=rows, names=names))
        numbers = _numbers(sky, scans[sky.level])
        with progress("Simulating the figures' skies"):
            sections = [
                _comparison(numbers),
                *figure_sections(sky, config.seed),
                *bayes_factor_sections(scans, sky.level),
            ]
        answer = (
            f"With {sky.level:g} diffuse counts in a pixel, a typical sky of sources gives "
            f"substantial evidence from L_max = {_luminosity(numbers['substantial_from_1'])} with "
            f"one free parameter, and from {_luminosity(numbers['substantial_from_4'])} with four. "
            "The paper finds about 6e36 photons / s."
        )
        notes.append(
            "The paper's GALPROP map is not public, and the answer depends on the background."
        )
        result = {**numbers, "scan": [dict(zip(names, row, strict=True)) for row in rows]}
        return run.finish(
            result,
            Report("The flux-PDF paper, recomputed", answer, sections, notes, simulated=True),
        )


def _luminosity(value: float) -> str:
    return f"{value / 1e36:.2g}e36" if math.isfinite(value) else "no cutoff in the scan"


def _crossing(scan: Sequence[TypicalResult], values: Sequence[float], level: float) -> float:
    """The cutoff at which ln B first passes `level`, interpolated in its logarithm."""
    above = np.flatnonzero(np.array(values) > level)
    if not len(above):
        return math.inf
    pair = slice(max(above[0] - 1, 0), above[0] + 1)
    return float(np.exp(np.interp(level, values[pair], np.log([r.cutoff for r in scan[pair]]))))


def _numbers(sky: PaperSky, scan: Sequence[TypicalResult]) -> dict[str, float]:
    one, four = [r.one_parameter[0] for r in scan], [r.four_parameters[0] for r in scan]
    faint = [max(r.one_parameter[0], r.four_parameters[0]) for r in scan if r.cutoff <= 2e36]
    return {
        "n_pixels": len(sky.observation),
        "photons_in_region": sky.excess,
        "photons_within_10_deg": float(paper.DARK_MATTER.flux_within(10)) * paper.EXPOSURE,
        "excess_share": sky.excess / (sky.excess + sky.level * len(sky.observation)),
        "n_2": float(sky.source_counts(BENCHMARK).slopes[1]),
        "highest_bayes_factor_to_2e36": math.exp(max(faint, default=math.nan)),
        "substantial_from_1": _crossing(scan, one, JEFFREYS["substantial"]),
        "substantial_from_4": _crossing(scan, four, JEFFREYS["substantial"]),
    }


def _comparison(ours: dict[str, float]) -> Section:
    share, faint = ours["excess_share"], ours["highest_bayes_factor_to_2e36"]
    one, four = (_luminosity(ours[f"substantial_from_{count}"]) for count in (1, 4))
    rows = [
        ("Pixels in the region", "882", f"{ours['n_pixels']}"),
        ("Excess photons in the region", "about 650", f"{ours['photons_in_region']:.0f}"),
        ("Excess photons within 10 deg", "about 3,500", f"{ours['photons_within_10_deg']:,.0f}"),
        ("The excess as a share of all photons", "about 10%", f"{share:.1%} (set by the level)"),
        ("Slope n_2 below the break, at L_max = 5e36", "about 1.4", f"{ours['n_2']:.2f}"),
        ("Highest Bayes factor up to L_max = 2e36", "about 1", f"{faint:.2f}"),
        ("Substantial evidence from L_max, 1 parameter", "about 6e36", one),
        ("Substantial evidence from L_max, 4 parameters", "about 6e36", four),
    ]
    table = TextTable(("Quantity", "Paper", "Here"), rows)
    return Section("The paper's numbers, and ours", [table])
