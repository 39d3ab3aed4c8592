"""The report of limits."""

import numpy as np

from skycounts.limits.results import Limits
from skycounts.report.figures import color, log_axis, new_figure
from skycounts.report.page import Plot, Report, Section, TextTable, number

THERMAL_RELIC = 2.2e-26  # cm3 / s, for masses above about 10 GeV (Steigman, Dasgupta, Beacom 2012)
_MOST_DWARFS = 15
_LABELS = {
    "sigma_v_cm3_per_s": "sigma v (cm³ / s)",
    "lifetime_s": "lifetime (s)",
    "phi_pp_cm3_per_s_gev2": "Phi_PP (cm³ / s / GeV²)",
    "phi_pp_per_s_gev": "Phi_PP (1 / s / GeV)",
}


def _cell(value: float | None, style: str = ".3g") -> str:
    return "none" if value is None else number(value, style)


def limits_report(limits: Limits, notes: list[str], simulated: bool) -> Report:
    rows = limits.to_dict()["limits"]
    extras = list(next((r["expected"] or r["j_envelope"] for r in rows if r["p_value"]), ()))
    titles = [key.replace("_", " ") for key in extras]
    table = TextTable(
        ("Mass (GeV)", _LABELS[limits.quantity], "Local p", *titles),
        [
            (
                _cell(row["mass_gev"], "g"),
                _cell(row[limits.quantity]),
                _cell(row["p_value"], ".2g"),
                *(_cell({**row["expected"], **row["j_envelope"]}.get(key)) for key in extras),
            )
            for row in rows
        ],
    )
    limit = limits.headline
    figures = [_curve(limits)] if limit and not limits.model_independent else []
    sections = [Section("Limits", [*figures, table])]
    if limit:
        dwarfs = [
            (d["name"], f"{d['share']:.1%}", number(d["pull"], ".1f"), _cell(d["photons_at_limit"]))
            for d in sorted(limit.dwarfs, key=lambda row: -row["share"])[:_MOST_DWARFS]
        ]
        header = "Dwarf", "Share of the sensitivity", "Excess (sigma)", "Photons at the limit"
        where = "" if limits.model_independent else f" at {limit.mass:g} GeV"
        sections.append(Section(f"The dwarfs that matter most{where}", [TextTable(header, dwarfs)]))
    remarks = [f"At {limit.mass:g} GeV, {limit.remark}" for limit in limits.by_mass if limit.remark]
    title = "What do these dwarfs allow for dark matter?"
    return Report(title, limits.verdict, sections, [*notes, *limits.notes, *remarks], simulated)


def _curve(limits: Limits) -> Plot:
    figure, [[axes]] = new_figure(size=(7.5, 4.8))
    rows = sorted(limits.to_dict()["limits"], key=lambda row: row["mass_gev"])
    masses = np.array([row["mass_gev"] for row in rows])
    across = masses if len(masses) > 1 else masses * [0.9, 1.1]

    def series(group: str, key: str) -> np.ndarray:
        return np.resize(np.array([row[group].get(key) for row in rows], dtype=float), len(across))

    if any(row["j_envelope"] for row in rows):
        band = series("j_envelope", "low_j"), series("j_envelope", "high_j")
        axes.fill_between(
            across, *band, color=color(0), alpha=0.2, lw=0, label="all J-factors moved by 1 sigma"
        )
    else:
        for level, shade in ("95", "#f5d76e"), ("68", "#7fc98f"):
            band = series("expected", f"low_{level}"), series("expected", f"high_{level}")
            axes.fill_between(across, *band, color=shade, lw=0, label=f"expected, {level}%")
        axes.plot(across, series("expected", "median"), "k:", label="expected, median")
    observed = np.array([row[limits.quantity] for row in rows], dtype=float)
    axes.plot(masses, observed, "o-", color="black", ms=4, label="observed")
    if not limits.decay:
        axes.axhline(THERMAL_RELIC, color=color(1), ls="--", label="thermal relic")
    log_axis(axes.xaxis)
    log_axis(axes.yaxis)
    axes.set(xlabel="mass (GeV)", ylabel=_LABELS[limits.quantity])
    axes.set_xlim(across[0] / 1.2, across[-1] * 1.2)
    axes.legend(loc="best")
    side = "below" if limits.decay else "above"
    caption = f"Values {side} the curve are excluded at {100 * limits.confidence:g}% confidence."
    return Plot("limits", figure, caption)
