"""The figures of limits, each on axes that the caller gives."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator

from skycounts.core.arrays import Floats
from skycounts.limits.curves import Curve
from skycounts.limits.excess import Excess
from skycounts.limits.results import Limits
from skycounts.report.figures import GREY, color, literal, log_axis

THERMAL_RELIC = 2.2e-26  # cm3 / s, for masses above about 10 GeV (Steigman, Dasgupta, Beacom 2012)
LABELS = {
    "sigma_v_cm3_per_s": "sigma v (cm³ / s)",
    "lifetime_s": "lifetime (s)",
    "phi_pp_cm3_per_s_gev2": "Phi_PP (cm³ / s / GeV²)",
}


def _log_axis(axis: Axis) -> None:
    """Call it after drawing. Where the data span few decades, it gets more ticks."""
    log_axis(axis)
    low, high = axis.get_view_interval()
    if high < 50 * low:
        axis.set_major_locator(LogLocator(subs=(1, 3) if high > 15 * low else (1, 2, 5)))


def _values(limits: Limits, strengths: Iterable[float | None]) -> Floats:
    return np.array([limits.value(strength) for strength in strengths], dtype=float)


def _style(index: int, points: int) -> dict[str, object]:
    return {"color": color(index) if index else "black", "marker": "o" * (points < 30), "ms": 4}


def draw_limits(axes: Axes, methods: Sequence[Limits], curves: Mapping[str, Curve]) -> None:
    """One spectrum's limits by each method, with the first one's bands, and other `curves`."""
    first = methods[0]
    rows = sorted(first.by_mass, key=lambda row: row.mass)
    masses = np.array([row.mass for row in rows])
    across = masses if len(masses) > 1 else masses * [0.9, 1.1]

    def band(key: str) -> Floats:
        edges = ({**row.expected, **row.j_envelope}.get(key) for row in rows)
        return np.resize(_values(first, edges), len(across))

    if any(row.j_envelope for row in rows):
        label = "all J-factors moved by 1 sigma"
        axes.fill_between(across, band("low_j"), band("high_j"), color=GREY, lw=0, label=label)
    if any(row.expected for row in rows):
        for level, shade in ("95", "#f5d76e"), ("68", "#7fc98f"):
            edges = band(f"low_{level}"), band(f"high_{level}")
            axes.fill_between(across, *edges, color=shade, lw=0, label=f"expected, {level}%")
        axes.plot(across, band("median"), "k:", label="expected, median")
    for index, limits in enumerate(methods):
        found = sorted(limits.by_mass, key=lambda row: row.mass)
        label = limits.method if methods[1:] or curves else "observed"
        observed = _values(limits, (row.strength for row in found))
        axes.plot(masses, observed, label=label, **_style(index, len(masses)))  # type: ignore[arg-type]
    for index, (label, curve) in enumerate(curves.items(), len(methods)):
        axes.plot(curve.masses, curve.values, "-.", color=color(index), label=literal(label))
    if not first.decay:
        axes.axhline(THERMAL_RELIC, color="#666666", ls="--", label="thermal relic")
    _log_axis(axes.xaxis)
    _log_axis(axes.yaxis)
    axes.set(ylabel=LABELS[first.quantity], xlim=(across[0] / 1.2, across[-1] * 1.2))
    axes.legend(loc="upper right" if first.decay else "upper left", fontsize="small")


def draw_p_values(axes: Axes, methods: Sequence[Limits]) -> None:
    """The local p-value against mass."""
    for index, limits in enumerate(methods):
        rows = sorted((row.mass, row.p_value.value) for row in limits.by_mass if row.p_value)
        axes.plot(*np.transpose(rows), **_style(index, len(rows)))  # type: ignore[arg-type]
    _log_axis(axes.xaxis)
    log_axis(axes.yaxis)
    axes.set(xlabel="mass (GeV)", ylabel="local p", ylim=(min(axes.get_ylim()[0], 0.008), 1.3))


def draw_ts(axes: Axes, excess: Excess) -> None:
    """TS against mass."""
    axes.plot(excess.masses, excess.ts_by_mass, **_style(0, len(excess.masses)))  # type: ignore[arg-type]
    _log_axis(axes.xaxis)
    axes.set(xlabel="mass (GeV)", ylabel="TS")


def draw_contours(axes: Axes, limits: Limits, excess: Excess) -> None:
    """The masses and strengths that fit the excess."""
    for percent, alpha in (95, 0.3), (68, 0.7):
        low, high = (_values(limits, edge) for edge in excess.contours[percent].T)
        shade = {"color": color(0), "alpha": alpha, "label": f"{percent}%"}
        axes.fill_between(excess.masses, low, high, **shade)  # type: ignore[arg-type]
    axes.plot(excess.mass, _values(limits, [excess.strength]), "k+", ms=10, label="best")
    if len(excess.masses) > 1 and np.divide(*axes.get_xlim()[::-1]) > 10:
        _log_axis(axes.xaxis)
    _log_axis(axes.yaxis)
    ends = _values(limits, [excess.strength]) * [0.5, 2]
    axes.set_ylim(min(axes.get_ylim()[0], ends[0]), max(axes.get_ylim()[1], ends[1]))
    axes.set(xlabel="mass (GeV)", ylabel=LABELS[limits.quantity])
    axes.legend(loc="upper left", fontsize="small")


def draw_counts(axes: Axes, limits: Limits, rows: Sequence[int]) -> None:
    """Each dwarf's photons over its background, from the top down."""
    counted = [(y, counts) for y, row in enumerate(rows) if (counts := limits.dwarfs[row].counts)]
    places, observed, mean, spread = np.transpose(
        [(y, c.observed.sum(), c.background.sum(), c.spread) for y, c in counted]
    )
    axes.hlines(places, 1 - spread / mean, 1 + spread / mean, color=GREY, lw=7)
    axes.plot(observed / mean, places, "ko", ms=4)
    axes.set_xlabel("photons / background")


def draw_dwarf_limits(axes: Axes, limits: Limits, rows: Sequence[int]) -> None:
    """At the reference mass: each dwarf's own limit, and the limit without it."""
    assert limits.headline is not None
    dwarfs, places = [limits.headline.dwarfs[row] for row in rows], np.arange(len(rows))
    axes.axvline(_values(limits, [limits.headline.strength])[0], color="black", label="all")
    axes.plot(_values(limits, (d.alone for d in dwarfs)), places, "o", ms=4, label="alone")
    axes.plot(_values(limits, (d.without for d in dwarfs)), places, "x", ms=5, label="without it")
    _log_axis(axes.xaxis)
    axes.set(xlabel=LABELS[limits.quantity], ylim=(len(rows) - 0.5, -0.5))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.99), ncols=3, frameon=False)
