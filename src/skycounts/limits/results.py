"""Limits against mass."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from skycounts.core.arrays import Floats
from skycounts.core.display import html_summary
from skycounts.emission.dark_matter.spectra import Spectra, flux_per_strength
from skycounts.limits.dwarfs import DwarfData
from skycounts.limits.excess import Excess

_LEAST_P = 1e-300
_DETECTED = 25.0  # the TS from which the answer speaks of an excess


class PValue(NamedTuple):
    value: float
    is_bound: bool = False  # the true one may be far smaller

    @classmethod
    def of_ts(cls, ts: float) -> Self:
        """By the asymptotic law for one strength that cannot be negative."""
        value = math.erfc(math.sqrt(ts / 2)) / 2
        return cls(max(value, _LEAST_P), value < _LEAST_P)

    def __str__(self) -> str:
        return f"p {'<' if self.is_bound else '='} {self.value:.2g}"


class Contribution(NamedTuple):
    """One dwarf's part in a limit."""

    share: float  # of the sensitivity
    pull: float  # its excess, in standard deviations
    alone: float | None = None  # its own limit
    without: float | None = None  # the limit of the others


@dataclass(frozen=True)
class MassLimit:
    """Strengths are sigma v in cm3 / s, or the decay rate in 1 / s. None means no limit."""

    mass: float = math.nan  # GeV
    photons: float = 0.0  # of one annihilation or decay, in the data's energies
    strength: float | None = None
    p_value: PValue | None = None  # local, for an excess with this spectrum
    ts: float | None = None
    remark: str | None = None
    expected: Mapping[str, float] = field(default_factory=dict)  # quantiles without a signal
    j_envelope: Mapping[str, float | None] = field(default_factory=dict)
    dwarfs: Mapping[int, Contribution] = field(default_factory=dict)  # those that get a signal


@dataclass(frozen=True, repr=False, eq=False)
class Limits:
    """Limits against mass, from one method and one spectrum. It prints as its `verdict`.

    Attributes
    ----------
    by_mass
        For each mass: its `mass` in GeV, the limit's `strength` (sigma v in cm3 / s, or the decay
        rate in 1 / s; None where there is no limit), its `ts`, local `p_value` and `expected`
        quantiles.
    headline
        The one of those that is nearest to the reference mass, with each dwarf's own limit.
    calibrated
        Whether the p-values allow for sources that no catalogue lists.
    excess
        If TS reaches 9: the best `mass` and `strength`, with their intervals and contours.
    notes
        What must be read along with the limits.
    """

    method: str
    calibrated: bool
    confidence: float
    spectra: Spectra | None  # None for the model-independent limit
    dwarfs: Sequence[DwarfData]
    by_mass: Sequence[MassLimit]
    signal_photons: Floats  # for a strength of 1, shape (masses, dwarfs)
    headline: MassLimit | None
    global_p: PValue | None
    excess: Excess | None
    notes: Sequence[str]

    @property
    def global_p_value(self) -> float | None:
        """The chance, without a signal, of so small a local p-value at any of the masses."""
        return self.global_p.value if self.global_p else None

    @property
    def decay(self) -> bool:
        return bool(self.spectra and self.spectra.decay)

    @property
    def quantity(self) -> str:
        """The key, with its unit, under which `value` is stored."""
        if not self.spectra:
            return "phi_pp_cm3_per_s_gev2"
        return "lifetime_s" if self.decay else "sigma_v_cm3_per_s"

    def value(self, strength: float | None) -> float | None:
        """A strength as the `quantity`. For a lifetime, the limit is a lower one."""
        if strength is None:
            return None
        if not self.spectra:
            return self._flux_factor(self.by_mass[0], strength)
        return 1 / max(strength, 1e-300) if self.decay else strength

    def _flux_factor(self, limit: MassLimit, strength: float) -> float:
        """MADHAT's Phi_PP: the photon flux over the J-factor."""
        return strength * limit.photons * flux_per_strength(limit.mass, self.decay)

    def _words(self, strength: float, upper: bool) -> str:
        name, unit = ("the lifetime", "s") if self.decay else ("sigma v", "cm3 / s")
        name, unit = (name, unit) if self.spectra else ("Phi_PP", "cm3 / s / GeV2")
        return f"{name} {'<>'[self.decay] if upper else '='} {self.value(strength):.2g} {unit}"

    @property
    def verdict(self) -> str:
        """The answer in a few sentences."""
        title = f"{self.spectra.title}. " if self.spectra else ""
        if not (limit := self.headline):
            return f"{title}No limit could be set: {self.by_mass[0].remark}"
        at = f"At {limit.mass:g} GeV, " if self.spectra else ""
        if not limit.strength:
            return f"{title}{at}no limit could be set: {limit.remark}"
        bound = f"{self._words(limit.strength, True)} at {100 * self.confidence:g}% confidence"
        return f"{title}{at}{bound}. {self._on_the_excess()}{self._on_counterparts()}"

    def _on_counterparts(self) -> str:
        """Skies without a signal hold no source that is bright enough for the catalogue."""
        if not (excess := self.excess):
            return ""
        return "".join(
            f" But {data.dwarf.name} coincides with {data.counterpart}, which may be the cause. "
            "The p-values do not allow for that."
            for data, ts in zip(self.dwarfs, excess.ts_by_dwarf, strict=True)
            if data.counterpart and ts > 0.2 * excess.ts
        )

    def _on_the_excess(self) -> str:
        tested = [(m.p_value, -(m.ts or 0), m.mass) for m in self.by_mass if m.p_value]
        local, _, mass = min(tested)
        chances = f"a local {local}" + (f", and a global {self.global_p}" if self.global_p else "")
        if local.value >= 0.5:
            return f"There is no excess: the least local {local}."
        if not (excess := self.excess) or excess.ts < _DETECTED:
            where = f", at {mass:g} GeV," if self.spectra else ""
            return f"The largest excess{where} has {chances}."
        (low, high), best = excess.mass_interval, self._words(excess.strength, False)
        if len(excess.masses) > 1:
            best = f"{excess.mass:.4g} GeV ({low:.4g} to {high:.4g}) with {best}"
        if excess.at_edge:
            best += ", but that is at an end of the masses that were tested: add more beyond it"
        ordinary = (
            f"Skies with ordinary sources reach it with {chances}."
            if self.calibrated
            else "Whether an ordinary source could cause it was not tested."
        )
        return (
            f"There is an excess over a smooth background, with TS = {excess.ts:.1f} (a local "
            f"{math.sqrt(excess.ts):.1f} sigma). It fits {best}. {ordinary}"
        )

    def __repr__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        keys = "mass_gev", self.quantity, "ts", "p_value"
        rows = [[row[key] for key in keys] for row in self.to_dict()["limits"]]
        return html_summary(self.verdict, keys, rows, self.notes)

    def to_dict(self) -> dict[str, Any]:
        """The body of `result.json`."""
        return {
            "method": self.method,
            "channel": self.spectra and self.spectra.channel,
            "table": self.spectra and self.spectra.origin,
            "calibrated": self.calibrated,
            "n_dwarfs": len(self.dwarfs),
            "confidence": self.confidence,
            "quantity": self.quantity,
            "global_p_value": self.global_p_value,
            "global_p_value_is_bound": self.global_p and self.global_p.is_bound,
            "signal": self.excess and self._measured(self.excess),
            "limits": [
                self._row(*pair) for pair in zip(self.by_mass, self.signal_photons, strict=True)
            ],
        }

    def _row(self, limit: MassLimit, photons: Floats) -> dict[str, Any]:
        strength = limit.strength
        bands = [self.value(band) for band in limit.expected.values()]
        phi = "phi_pp_per_s_gev" if self.decay else "phi_pp_cm3_per_s_gev2"
        counts = [None if math.isnan(n) else n for n in (photons * (strength or np.nan)).tolist()]
        return {
            "mass_gev": limit.mass if self.spectra else None,
            "sigma_v_cm3_per_s": None,
            phi: strength and self._flux_factor(limit, strength),
            self.quantity: self.value(strength),
            "ts": limit.ts,
            "p_value": limit.p_value and limit.p_value.value,
            "p_value_is_bound": limit.p_value and limit.p_value.is_bound,
            "remark": limit.remark,
            # The inverse turns the bands of a lifetime around.
            "expected": dict(zip(limit.expected, bands[:: -1 if self.decay else 1], strict=True)),
            "j_envelope": {key: self.value(edge) for key, edge in limit.j_envelope.items()},
            "dwarfs": [
                {
                    "name": self.dwarfs[row].dwarf.name,
                    "share": dwarf.share,
                    "pull": dwarf.pull,
                    "photons_at_limit": counts[row],
                    "own_limit": self.value(dwarf.alone),
                    "limit_without": self.value(dwarf.without),
                }
                for row, dwarf in limit.dwarfs.items()
            ],
        }

    def _measured(self, excess: Excess) -> dict[str, Any]:
        def ends(pair: Sequence[float]) -> list[float | None] | None:
            values = [self.value(end) for end in pair][:: -1 if self.decay else 1]
            return None if math.isnan(pair[0]) else values

        return {
            "ts": excess.ts,
            "p_value_on_smooth_background": PValue.of_ts(excess.ts).value,
            "mass_gev": excess.mass if self.spectra else None,
            "mass_gev_68": excess.mass_interval if self.spectra else None,
            "mass_at_edge": excess.at_edge,
            self.quantity: self.value(excess.strength),
            f"{self.quantity}_68": ends(excess.strength_interval),
            "dwarfs": [
                {"name": data.dwarf.name, "ts": ts, "share": ts / excess.ts}
                for data, ts in zip(self.dwarfs, excess.ts_by_dwarf.tolist(), strict=True)
            ],
            "scan": [
                {"mass_gev": mass, "ts": excess.ts_by_mass[index]}
                | {f"contour_{key}": ends(c[index].tolist()) for key, c in excess.contours.items()}
                for index, mass in enumerate(excess.masses.tolist())
            ],
        }
